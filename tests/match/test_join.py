import datetime
import decimal
import itertools
import logging
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from rapidfuzz.distance import Levenshtein

import metricspace as ms
from metricspace.match import find_matches, join

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
LEFT = {"name": ["ACME Ltd.", " ", "Zebra Travel", None, "Quux"], "n": [1, 2, 3, 4, 5]}
RIGHT = {"name": ["Zebra Travels", "", "Acme Ltd"], "id": [2**62 + 1, 2, 3], "ok": [True] * 3}


def columns(frame):
    table = ms.as_table(frame)
    return {name: table[name].tolist() for name in table.names}


def words(rng, count, letters="abc"):
    return ["".join(rng.choice(list(letters), rng.integers(2, 7))) for _ in range(count)]


def triples(matches):
    return list(zip(matches.left_rows, matches.right_rows, matches.distances, strict=True))


@pytest.mark.parametrize(("ours", "theirs"), list(itertools.product(LIBRARIES, repeat=2)))
def test_every_row_is_kept_and_no_value_changes(ours, theirs):
    left, right = LIBRARIES[ours](LEFT), LIBRARIES[theirs](RIGHT)
    joined = join(left, right, "name", max_distance="auto")
    assert type(joined) is type(left)
    found = columns(joined)
    assert list(found) == ["name", "n", "name_right", "id", "ok", "distance"]
    assert (found["name"], found["n"]) == (LEFT["name"], LEFT["n"])
    assert found["id"] == [3, None, 2**62 + 1, None, None]
    assert found["ok"] == [True, None, True, None, None]
    assert [distance is None for distance in found["distance"]] == [False, True, False, True, True]
    assert columns(join(left, right, "name", max_distance=0.5, how="inner"))["n"] == [1, 3]
    assert len(join(left[4:], right, "name", max_distance=0.5, how="inner")) == 0
    assert columns(left) == LEFT and columns(right) == RIGHT


def test_labels_lazy_tables_and_names_that_are_taken():
    left = pd.DataFrame({"a": ["ann", "bob"], "a_right": [1, 2]}, index=["x", "x"])
    right = pd.DataFrame({"b": ["bobby", "anne"], "a": [7, 8], "distance": [0, 1]}, index=[5, 3])
    joined = join(left, right, "a", right_on="b")
    assert joined.index.tolist() == ["x", "x"]
    assert list(joined) == ["a", "a_right", "b", "a_right_right", "distance_right", "distance"]
    assert joined["a_right_right"].tolist() == [8, 7]
    lazy = join(pl.LazyFrame({"a": ["ann"]}), [{"a": "bob"}, {"a": "anne"}], "a")
    assert lazy["a_right"].to_list() == ["anne"]


@pytest.mark.parametrize(("k", "limit"), [(1, None), (3, 2), (10**9, 1)])
def test_the_k_best_within_equal_blocks_match_a_sort(k, limit):
    rng = np.random.default_rng(0)
    left, right = (
        {"word": words(rng, size), "shelf": rng.choice(shelves, size).tolist()}
        for size, shelves in ((60, [1, 2, 3, None]), (80, [1, 2, 4, None]))
    )
    expected = []
    for i, (word, shelf) in enumerate(zip(*left.values(), strict=True)):
        rows = [j for j, other in enumerate(right["shelf"]) if shelf and other == shelf]
        best = sorted((Levenshtein.distance(word, right["word"][j]), j) for j in rows)[:k]
        expected += [(i, j, distance) for distance, j in best if distance <= (limit or math.inf)]
    found = find_matches(
        left, right, "word", metric="levenshtein", k=k, max_distance=limit, by="shelf"
    )
    assert triples(found) == expected
    assert found.blank_left.tolist() == [i for i, shelf in enumerate(left["shelf"]) if not shelf]


@pytest.mark.parametrize(("sizes", "limit"), [((90, 60), None), ((60, 90), 2), ((70, 70), None)])
def test_one_to_one_takes_the_nearest_pairs_first(sizes, limit):
    rng = np.random.default_rng(1)
    left, right = (
        words(rng, size, letters) for size, letters in zip(sizes, ("ab", "abcd"), strict=True)
    )
    pairs = itertools.product(enumerate(left), enumerate(right))
    expected = []
    for distance, i, j in sorted((Levenshtein.distance(a, b), i, j) for (i, a), (j, b) in pairs):
        if distance <= (limit or math.inf) and all(i != x and j != y for x, y, _ in expected):
            expected.append((i, j, distance))
    found = find_matches(
        {"w": left}, {"w": right}, "w", metric="levenshtein", max_distance=limit, one_to_one=True
    )
    assert triples(found) == sorted(expected)


def test_blocks_share_one_set_of_rarities():
    right = {"name": ["north bank", "south bank", "north star", "west bank"], "by": [1, 1, 2, 2]}
    found = find_matches({"name": ["north"], "by": [2]}, right, "name", metric="tfidf", by="by")
    whole = ms.Index(right["name"], "tfidf").nearest("north", where=[False, False, True, True])
    assert triples(found) == [(0, 2, whole.distances[0])]


@pytest.mark.parametrize("metric", ["auto", "great_circle"])
def test_the_nearest_shop_within_25_km(metric):
    homes = pd.DataFrame({"lon": [10.0, 30.0, 10.0], "lat": [60.0, 60.0, None]})
    shops = pd.DataFrame({"y": [10.0, 60.1], "x": [60.0, 10.0]})
    found = join(homes, shops, ["lon", "lat"], right_on=["x", "y"], metric=metric, max_distance=25)
    np.testing.assert_allclose(found["distance"], [11.1195, np.nan, np.nan], rtol=1e-4)


def test_functions_vectors_dates_and_several_columns_of_text():
    def distances(left, right, **options):
        return find_matches(left, right, list(left), **options).distances.tolist()

    assert distances({"a": [3]}, {"a": [9, 5]}, metric=lambda x, y: abs(x - y) * 2) == [4]
    assert distances({"a": [[0, 0]]}, {"a": [[3, 4], [9, 9]]}, metric="euclidean") == [5]
    days = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 31)]
    assert distances({"a": [datetime.datetime(2020, 2, 1, 12)]}, {"a": days}) == [1.5]
    names = {"a": ["ann"], "b": ["lee"]}, {"a": ["anne"], "b": ["lea"]}
    assert distances(*names, metric="levenshtein") == [2]
    assert 0 < distances(*names, metric="tfidf")[0] < 1


def test_what_was_chosen_is_logged(caplog):
    with caplog.at_level(logging.INFO, "metricspace"):
        join(pd.DataFrame(LEFT), pd.DataFrame(RIGHT), "name", max_distance="auto")
    assert caplog.messages == [
        "2 of 5 rows matched (2 blank), with metric=tfidf and max_distance=0.55"
    ]


@pytest.mark.parametrize("options", [{}, {"one_to_one": True, "max_distance": "auto"}])
def test_a_side_that_is_all_blank_matches_nothing(options):
    some, blank = pd.DataFrame({"a": ["x"], "b": ["y"]}), pd.DataFrame({"a": [None], "b": [""]})
    for left, right in ((some, blank), (blank, some)):
        assert join(left, right, ["a", "b"], **options)["distance"].isna().tolist() == [True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"on": "nam"}, r"left has no column 'nam'; it has \['name', 'n'\]"),
        ({"by": "n"}, "right has no column 'n'"),
        ({"on": []}, "at least one column"),
        ({"on": ["name", "name"]}, "each column once"),
        ({"right_on": ["name", "id"]}, "a column for each"),
        ({"right_on": "id"}, "'name' holds text in left, but 'id' holds numbers in right"),
        ({"right": pd.DataFrame({"name": ["a"], "n": ["1"]}), "by": "n"}, "'n' holds numbers"),
        ({"right": pd.DataFrame({"name": []})}, "right is empty"),
        ({"left": ["a"]}, "left must be a pandas, polars or Arrow table"),
        ({"left": pd.DataFrame({"name": ["a"], "distance": [1]})}, "'distance'.*rename it"),
        (
            {"right": pd.DataFrame({"name": [{1}]}), "left": pd.DataFrame({"name": [{1}]})},
            "jaccard",
        ),
        ({"how": "outer"}, "how must be"),
        ({"k": 0}, "k must be at least 1"),
        ({"k": 2, "one_to_one": True}, "k must be 1"),
        ({"max_distance": "near"}, "a number or 'auto'"),
        ({"max_distance": -1}, "max_distance must be 0 or more"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        join(**{"left": pd.DataFrame(LEFT), "right": pd.DataFrame(RIGHT), "on": "name", **changes})


def test_a_bad_value_is_named_by_its_row_in_the_table():
    good, bad = {"lat": [1.0], "lon": [1.0]}, {"lat": [None, 1.0, 99.0], "lon": [1.0] * 3}
    for side, tables in (("left", (bad, good)), ("right", (good, bad))):
        with pytest.raises(ms.InvalidValueError, match=f"^row 2 of {side} ") as caught:
            find_matches(*tables, ["lat", "lon"])
        assert (caught.value.position, caught.value.side) == (2, side)


def test_whole_numbers_from_another_library_become_nullable():
    left = pd.DataFrame({"name": ["acme", None]})
    right = pa.table({"name": ["acme"], "id": [2**62 + 1], "paid": [True]})
    joined = join(left, right, "name")
    assert [str(joined[name].dtype) for name in ("id", "paid")] == ["Int64", "boolean"]
    assert joined["id"].tolist() == [2**62 + 1, pd.NA]


def edits_in_bulk(queries, items):
    return list(map(Levenshtein.distance, queries, items))


@pytest.mark.parametrize(
    "metric", ["levenshtein", Levenshtein.distance, ms.Metric(batched=edits_in_bulk)]
)
@pytest.mark.parametrize(
    ("k", "limit", "one_to_one"), [(1, None, True), (1, 1, True), (7, 2, False)]
)
def test_copies_in_large_and_small_blocks_match_a_sort(metric, k, limit, one_to_one):
    rng = np.random.default_rng(2)
    left, right = (
        {"word": words(rng, size, "ab"), "shelf": rng.integers(-30, 12, size).clip(0).tolist()}
        for size in (260, 230)
    )
    rows = (enumerate(zip(*table.values(), strict=True)) for table in (left, right))
    every = sorted(
        (Levenshtein.distance(a, b), i, j)
        for (i, (a, ours)), (j, (b, theirs)) in itertools.product(*rows)
        if ours == theirs
    )
    counts, taken, expected = [0] * 260, set(), []
    for distance, i, j in every:
        if distance <= (limit or math.inf) and counts[i] < k and not (one_to_one and j in taken):
            counts[i] += 1
            taken.add(j)
            expected.append((i, distance, j))
    options = {"k": k, "max_distance": limit, "one_to_one": one_to_one}
    found = find_matches(left, right, "word", metric=metric, by="shelf", **options)
    assert triples(found) == [(i, j, distance) for i, distance, j in sorted(expected)]


def test_each_distinct_pair_of_a_block_is_measured_once():
    asked = []
    table = {"x": [1, 2, 3, 4] * 500, "shelf": [0, 0, 1, 1] * 500}
    find_matches(table, table, "x", metric=lambda *pair: asked.append(pair) or 1, by="shelf")
    assert sorted(asked) == [(a, b) for a in range(1, 5) for b in range(1, 5) if (a < 3) == (b < 3)]


@pytest.mark.parametrize(
    "values",
    [
        [decimal.Decimal("1.0"), decimal.Decimal("1.00")],
        [1, 1.0],
        [1, True],
        [0.0, -0.0],
        [datetime.datetime.fromisoformat(f"2020-01-01 {at}") for at in ("12:00Z", "13:00+01:00")],
    ],
)
def test_equal_values_that_are_written_differently_are_not_copies(values):
    table = {"name": ["x", "x"], "value": values}
    edits = Levenshtein.distance(*map(str, values))
    found = find_matches(table, table, ["name", "value"], metric="levenshtein", k=2)
    assert triples(found) == [(0, 0, 0), (0, 1, edits), (1, 1, 0), (1, 0, edits)]
