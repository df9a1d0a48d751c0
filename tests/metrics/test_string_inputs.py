"""Tokens, costs and bad input."""

import itertools
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from string_samples import family
from test_string_metrics import REFERENCES, assert_matches

import metricspace as ms


def weighted(**params):
    return ms.get_metric("weighted_levenshtein", **params)


def textbook(cost):
    """Return the Wagner-Fischer distance under ``cost(old, new)``."""

    def distance(query, item):
        row = [0, *itertools.accumulate(cost("", new) for new in item)]
        for old in query:
            above, row = row, [row[0] + cost(old, "")]
            for j, new in enumerate(item):
                change = above[j] + (old != new and cost(old, new))
                row.append(min(change, above[j + 1] + cost(old, ""), row[j] + cost("", new)))
        return row[-1]

    return distance


@pytest.mark.parametrize("name", REFERENCES)
def test_tokens_measure_as_the_characters_that_they_replace(name):
    # The hashes of -1 and -2 collide, and so do those of 0 and 2**61 - 1; 97 is not "a".
    tokens = dict(zip("abcdefgh", [-1, -2, 0, 2**61 - 1, 97, "a", "word", (1, 2)], strict=True))
    metric, strings = ms.get_metric(name), family(np.random.default_rng(0), "abcdefgh", 70, 8)
    for query, item in itertools.product(strings, repeat=2):
        assert metric([tokens[c] for c in query], [tokens[c] for c in item]) == metric(query, item)


def test_kinds_of_sequence_mix():
    index = ms.Index(["ab", ["a", "b"], b"ab", ("ab",), np.array([1, 2]), range(1, 3)], "indel")
    assert index.within("ab", 0).ids.tolist() == [0, 1, 2]
    assert index.within([1.0, 2], 0).ids.tolist() == [4, 5]
    assert ms.Index(np.array([[1, 2, 3], [4, 5, 6]]), "indel").nearest([5, 6]).ids == [1]
    assert ms.Index(pd.Series(["cat", "dog"]), "indel").nearest(np.str_("dot")).ids == [1]


def test_tokens_survive_updates_and_saving(tmp_path):
    index = ms.Index([["to", "be"], ["or", "not"]] * 40, "levenshtein", "words")
    assert index.nearest(["that", "is"]).distances == [2]
    with pytest.raises(ms.InvalidTypeError):
        index.add([["lost", "tokens"], None])
    index.add([[f"word{number}", "is", "it"] for number in range(100)])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert each.within(["word7", "is", "it"], 0).ids.tolist() == [87]


@pytest.mark.parametrize("bad", [None, math.nan, 7, {"a"}, {"a": 1}, [["a"]], [math.nan]])
def test_bad_items_and_queries_are_named(bad):
    with pytest.raises(ms.InvalidTypeError, match="item 1"):
        ms.Index(["cat", bad], "levenshtein")
    with pytest.raises(ms.InvalidTypeError, match="query"):
        ms.Index(["cat"], "levenshtein").nearest(bad)
    with pytest.raises(ms.InvalidTypeError, match="query"):
        ms.get_metric("levenshtein")(bad, "cat")


def test_a_table_is_not_taken_for_sequences_of_one_token():
    with pytest.raises(ms.InvalidTypeError, match="column"):
        ms.Index(pd.DataFrame({"name": ["cat", "dog"]}), "levenshtein")


@pytest.mark.parametrize("name", sorted(REFERENCES.keys() - {"jaro_winkler"}))
def test_long_similar_strings_take_linear_time(name):
    text = "".join(map(chr, np.random.default_rng(0).integers(0x4E00, 0x9000, 300_000)))
    scale = {"normalized_levenshtein": 300_000, "normalized_indel": 600_000}.get(name, 1)
    assert ms.Index([text], name).nearest(text[1:] + "x").distances == [2 / scale]


@pytest.mark.parametrize("seed", range(4))
def test_costs_match_the_textbook(seed):
    rng = np.random.default_rng(seed)
    insertion, deletion, substitution = rng.choice([0.0, 0.3, 1, 2.5], 3, p=[0.1, 0.3, 0.3, 0.3])
    pairs = list(itertools.permutations(["", "a", "b", "é", "中", "😀"], 2))
    costs = {pair: rng.random() * 2 for pair in pairs if rng.random() < 0.3}

    def cost(old, new):
        default = insertion if not old else deletion if not new else substitution
        return costs.get((old, new), costs.get((new, old), default))

    metric = weighted(
        insertion=insertion, deletion=deletion, substitution=substitution, costs=costs
    )
    for length, count in ((6, 25), (70, 6)):
        assert_matches(metric, textbook(cost), family(rng, "abcé中文😀", length, count))


@pytest.mark.parametrize(
    ("params", "geometry", "integer"),
    [
        ({}, "metric", True),
        ({"substitution": 5}, "metric", True),
        ({"substitution": 0}, "metric", True),
        ({"insertion": 0.5, "deletion": 0.5}, "metric", False),
        ({"insertion": 2}, "none", True),
        ({"costs": {("a", "b"): 0.2}}, "metric", False),
        ({"costs": {("a", "b"): 0.2, ("b", "a"): 0.3}}, "none", False),
        ({"costs": {("a", "b"): 0.2, ("b", "c"): 0.2}}, "symmetric", False),
        ({"costs": {("a", "b"): 0.1, ("b", "c"): 0.7, ("a", "c"): 0.8}}, "metric", False),
        ({"costs": {("a", ""): 0.2}}, "metric", False),
        ({"costs": {("a", ""): 0.2, ("a", "b"): 0.2}}, "symmetric", False),
        ({"costs": {("a", ""): 3}}, "symmetric", True),
    ],
)
def test_geometry_is_worked_out_from_the_costs(params, geometry, integer):
    metric = weighted(**params)
    assert (metric.geometry, metric.integer) == (geometry, integer)
    strings = ["".join(s) for n in range(3) for s in itertools.product("abcd", repeat=n)]
    table = np.array([[metric(a, b) for b in strings] for a in strings])
    triangle = (table[:, None] <= table[:, :, None] + table + 1e-12).all()
    assert geometry == (
        "none" if (table != table.T).any() else "metric" if triangle else "symmetric"
    )


def test_costs_may_name_tokens_and_are_saved(tmp_path):
    metric = weighted(costs={("St", "Street"): 0.1, ("the", ""): 0.25})
    ms.Index([["High", "Road"], ["High", "Street"]], metric).save(tmp_path / "index")
    found = ms.load(tmp_path / "index").nearest(["the", "High", "St"], 2)
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 0], [0.35, 1.25])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"insertion": -1}, "insertion"),
        ({"deletion": math.nan}, "deletion"),
        ({"substitution": math.inf}, "substitution"),
        ({"substitution": "1"}, "number"),
        ({"costs": [("a", "b")]}, "map pairs"),
        ({"costs": {"ab": 1}}, "two different symbols"),
        ({"costs": {("a", "a"): 1}}, "two different symbols"),
        ({"costs": {("a", "b"): -1}}, "'a', 'b'"),
        ({"costs": {(0, number): 1 for number in range(1, 1001)}}, "1001 symbols"),
    ],
)
def test_bad_costs(params, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        weighted(**params)


def test_a_cost_for_several_characters_is_not_ignored_on_strings():
    metric = weighted(costs={("rn", "m"): 0.1})
    with pytest.raises(ms.InvalidValueError, match="'rn'"):
        ms.Index(["modern"], metric)


@pytest.mark.parametrize("weight", [-0.1, 0.3, math.nan, "0.1"])
def test_bad_prefix_weight(weight):
    with pytest.raises(ms.InvalidValueError, match="prefix_weight"):
        ms.get_metric("jaro_winkler", prefix_weight=weight)
