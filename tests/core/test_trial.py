"""``explain`` reports the calls that queries really take, and its own calls are counted."""

import re

import numpy as np
import pytest

import metricspace as ms


def rehearsed(index):
    return float(re.search(r"takes ([\d,]+) calls a query", index.explain())[1].replace(",", ""))


def proteins(count):
    """Unrelated strings of varied lengths, which look nearly like a line to a small sample."""
    rng = np.random.default_rng(0)
    return [
        "".join(rng.choice(list("ACDEFGHIKLMNPQRSTVWY"), n)) for n in rng.integers(9, 90, count)
    ]


@pytest.mark.parametrize("algorithm", ["auto", "vptree", "pivots", "aesa", "orchard", "refine"])
def test_rehearsed_calls_are_near_those_of_new_queries(algorithm):
    items = proteins(560)
    index = ms.Index(items[60:], "levenshtein", algorithm, expected_queries=100_000)
    assert 0.5 < rehearsed(index) / index.nearest_batch(items[:60]).calls.mean() < 2


def test_it_counts_as_build_calls_once_and_asks_for_no_removed_item(counted):
    points = np.random.default_rng(0).random(300).tolist()
    index = ms.Index(points, ms.Metric(counted, geometry="metric"), "vptree", cache=False)
    index.remove(range(100))
    built = counted.calls
    assert index.explain() == index.explain()
    assert index.stats == ms.Stats(build_calls=counted.calls)
    asked = {query for query, _ in counted.pairs[built:]}
    assert len(asked) == 64 and asked <= set(points[100:])
    assert rehearsed(index) == round((counted.calls - built) / 64)


@pytest.mark.parametrize("spare", [0, 3, 40, 1000])
def test_it_stays_within_max_build_calls(spare, counted):
    points, metric = range(300), ms.Metric(counted, geometry="metric")
    index = ms.Index(points, metric, "annulus", cache=False, max_build_calls=300 + spare)
    assert ("too few calls" if spare < 4 else "Rehearsed on") in index.explain()
    assert index.stats.build_calls == counted.calls <= 300 + spare / 4


def test_a_scan_needs_no_rehearsal(counted):
    assert "Rehears" not in ms.Index(range(300), counted, "full").explain()
    assert not counted.calls


def test_a_function_that_takes_no_item_as_a_query_is_still_explained():
    metric = ms.Metric(lambda length, word: abs(length - len(word)), lower_bound=lambda a, b: 0)
    explanation = ms.Index(["a", "bc", "def"], metric, "refine").explain()
    assert "raised TypeError" in explanation and "refine was named" in explanation
