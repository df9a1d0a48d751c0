"""The oracle cuts text with regular expressions and weighs it in dictionaries."""

import collections
import datetime
import itertools
import math
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import metricspace as ms
from metricspace.testing import Conformance, Scenario

TEXT = "acme north star bank of the trading co ltd inc 12 2007 viii ii ps-lx350h o'neil a"
WORDS = TEXT.split()
ROMAN = {"ii": 2, "viii": 8}


def names(rng, count):
    made = []
    for _ in range(count):
        words = [*rng.choice(WORDS, rng.integers(5))]
        words += ["".join(rng.choice(list("bcdefg"), rng.integers(2, 7)))] * rng.integers(2)
        made.append(" ".join(words) + " (old town)" * (bool(words) and rng.random() < 0.1))
    return made


def plain_terms(text):
    terms, words = collections.defaultdict(float), []

    def add(term, weight):
        terms[term] = max(terms[term], weight)

    for chunk in re.finditer(r"[^ ()]+", text):
        emphasis = 0.65 if "(" in text[: chunk.start()] else 1.0
        pieces = re.findall(r"[a-z]+|[0-9]+", chunk[0])
        words += [(piece, emphasis) for piece in pieces]
        whole, seams = "".join(pieces), list(itertools.accumulate(map(len, pieces)))[:-1]
        for size, factor in ((3, 1), (4, 0.65)):
            for word in pieces:
                for at in range(len(word) + 3 - size):
                    fading = (len(word) / 5 * (at + 1)) ** -0.2
                    add(f" {word} "[at : at + size], emphasis * factor * fading)
            for at in range(len(whole) + 1 - size):
                if any(at < seam < at + size for seam in seams):
                    add(whole[at : at + size], emphasis * factor * 0.85)
    for (first, one), (second, other) in itertools.pairwise(words):
        add((first, second), 0.4 * min(one, other))
    for word, emphasis in words:
        if word.isdigit() or word in ROMAN:
            add(ROMAN.get(word) or int(word), 0.7 * emphasis)
    major = [w for w, emphasis in words if w.isalpha() and emphasis == 1 and len(w) not in (2, 3)]
    initials = " " + "".join(word[0] for word in major)
    for at in range(len(initials) - 2):
        add(initials[at : at + 3], 0.5)
    return terms


def plain_distances(queries, items):
    counts = collections.Counter(term for item in items for term in plain_terms(item))

    def unit(text):
        terms = plain_terms(text)
        terms = {t: w * math.log1p(len(items) / max(counts[t], 1)) for t, w in terms.items()}
        length = math.hypot(*terms.values())
        return {term: weight / length for term, weight in terms.items()}

    def distance(query, item):
        shared = query.keys() & item.keys()
        likeness = sum(query[term] * item[term] for term in shared)
        if all(int in map(type, side.keys() - shared) for side in (query, item)):
            likeness *= 0.8
        return 1 - likeness

    units = list(map(unit, items))
    return np.array([[distance(query, item) for item in units] for query in map(unit, queries)])


def test_distances_agree_with_plain_arithmetic():
    rng = np.random.default_rng(0)
    items, queries = names(rng, 300), names(rng, 40)
    index = ms.Index(items, "tfidf")
    assert index.algorithm.name == "terms"
    expected = plain_distances(queries, items)
    for k in (1, 7, 300):
        distances, ids = index.nearest_batch(queries, k).to_arrays()
        np.testing.assert_allclose(distances, np.sort(expected)[:, :k], atol=5e-4)
        np.testing.assert_allclose(distances, np.take_along_axis(expected, ids, 1), atol=5e-4)


def test_skipping_terms_over_many_windows_loses_nothing():
    rng = np.random.default_rng(1)
    parts = names(rng, 400)
    items = [f"{parts[a]} {parts[b]}" for a, b in rng.integers(400, size=(35_000, 2))]
    items[-20:] = items[34_000:34_020]
    queries = [*names(rng, 25), *items[-10:], "", "zzz", " ".join(parts)]
    metric = ms.get_metric("tfidf").fitted(items[:2000])
    quick, full = (ms.Index(items, metric, name) for name in ("terms", "full"))
    for search in (
        lambda index: index.nearest_batch(queries, 1, ties=True),
        lambda index: index.nearest_batch(queries, 10, where=np.arange(len(items)) % 3 > 0),
        lambda index: index.within_batch(queries, 0.5),
    ):
        ours, theirs = search(quick), search(full)
        assert ours.ids.tolist() == theirs.ids.tolist()
        assert ours.distances.tolist() == theirs.distances.tolist()
    assert quick.nearest_batch(queries[:-1]).calls.mean() < len(items) / 500
    late = [(i, j) for i, j, _ in quick.pairs(0.02) if i >= 34_000]
    rows = enumerate(full.within_batch(items[34_000:34_050], 0.02), 34_000)
    expected = [(i, j) for i, found in rows for j in sorted(found.ids) if j > i]
    assert [pair for pair in late if pair[0] < 34_050] == expected


def test_texts_of_very_many_terms_are_searched_exactly():
    rng = np.random.default_rng(2)
    words = ["".join(word) for word in rng.choice(list("abcdefghijklmnop"), (3000, 6))]
    items = [" ".join(words[:stop]) for stop in (1, 30, 700, 900, 3000)]
    quick, full = (ms.Index(items, "tfidf", name) for name in ("terms", "full"))
    assert quick.nearest_batch(items, 2).ids.tolist() == full.nearest_batch(items, 2).ids.tolist()


class TestTerms(Conformance):
    algorithm = "terms"
    size = 80
    scenarios = (Scenario("names", ms.get_metric("tfidf").fitted(WORDS * 2), names),)


def test_folded_text_is_at_0_and_strangers_and_blanks_are_at_1():
    index = ms.Index(["Blue Door Café", "", None, float("nan"), "--", "北京大学", "C++"], "tfidf")
    assert index.nearest("BLUE  door cafe.").distances.tolist() == [0]
    for query in ("xyz", "", None, "--", "\ud800"):
        assert index.nearest(query, 7).distances.tolist() == [1] * 7
    assert index.nearest("北京大").ids.tolist() == [5]
    assert 0 < index.nearest("C#").distances[0] < 1


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("Henry 8", "Henry VIII", "Henry VII"),
        ("Sony PSLX350H", "Sony PS-LX350H", "Sony PSLX250"),
        ("IBM", "International Business Machines", "Intel"),
        ("Aurora (di Suvero)", "Aurora (sculpture)", "The Calling (di Suvero)"),
    ],
)
def test_what_plain_trigrams_get_wrong(query, right, wrong):
    assert ms.Index([wrong, right], "tfidf").nearest(query).items == [right]


def test_records_are_one_text_with_weighted_columns():
    people = pd.DataFrame({"name": ["ann", "bob", None], "town": ["york", "hull", "york"]})
    index = ms.Index(people, ms.get_metric("tfidf", weights={"name": 3, "town": 1}))
    found = index.nearest({"town": "kent", "name": "ann"})
    assert found.ids.tolist() == [0] and found.distances[0] == pytest.approx(0.25, abs=1e-3)
    assert index.nearest({"name": "hull", "town": "bob"}).ids.tolist() == [1]
    assert index.nearest({"name": None, "town": "york"}).distances[0] > 0.5


def test_rarity_is_learned_from_rows_spread_over_a_large_table(monkeypatch):
    monkeypatch.setattr("metricspace.metrics.tfidf._MOST_ITEMS_TO_LEARN_FROM", 50)
    table = pd.DataFrame({"name": names(np.random.default_rng(4), 150)})
    metric = ms.get_metric("tfidf", weights={"name": 1})
    learned = (ms.Index(rows, metric).metric.params["rarity"] for rows in (table, table[::3]))
    np.testing.assert_array_equal(*learned)


def test_numbers_and_dates_are_read_as_they_are_written():
    metric = ms.get_metric("tfidf", weights=[1, 1])
    assert metric((4223.0, datetime.datetime(1990, 1, 2)), ("4223", "1990-01-02")) == 0
    assert metric((2**70, "a"), (2**70 + 1, "a")) > 0


def test_a_saved_index_keeps_its_rarities_in_another_process(tmp_path):
    items = names(np.random.default_rng(3), 200)
    index = ms.Index(items[:150], "tfidf")
    index.update(add=[*items[150:], "quixotic zebra"], remove=range(20))
    index.save(tmp_path / "names")
    found = index.nearest("quixotic bank", 3)
    assert found.items[0] == "quixotic zebra"
    code = "import metricspace as ms; found = ms.load('names').nearest('quixotic bank', 3)"
    code += "; print(found.distances.tolist())"
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert shown.strip() == str(found.distances.tolist())
    assert pickle.loads(pickle.dumps(index.metric))("quixotic bank", found.items[0]) == found[0][1]


@pytest.mark.parametrize(
    ("items", "parameters", "message"),
    [
        (["a", b"b"], {}, "item 1 .* is not text"),
        ([("a", "b")], {}, "name the columns"),
        ([{"a": [1]}], {"weights": {"a": 1}}, "field 'a' that is not text"),
        ([], {"weights": [0]}, "at least one column"),
        ([], {"weights": {"a": -1}}, "weight of 'a'"),
        ([], {"rarity": [1]}, "what an index learned"),
    ],
)
def test_bad_input_is_named(items, parameters, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        ms.Index(items, ms.get_metric("tfidf", **parameters))


@pytest.mark.parametrize("weights", [pd.Series({"town": 1, "name": 3}), np.array([3, 1])])
def test_weights_may_be_a_series_or_an_array(weights, tmp_path):
    people = pd.DataFrame({"name": ["ann", "bob"], "town": ["york", "leeds"]})
    ms.Index(people, ms.get_metric("tfidf", weights=weights)).save(tmp_path / "people")
    found = ms.load(tmp_path / "people").nearest({"name": "ann", "town": "leeds"}, k=2)
    assert found.distances.tolist() == pytest.approx([1 / 4, 3 / 4], abs=0.01)
