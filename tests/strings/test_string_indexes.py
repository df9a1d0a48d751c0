"""The string filters against a plain sort, and against Full Search on many blocks of items."""

import numpy as np
import pytest
from string_samples import ALPHABETS, CHINESE, family, mutated, random_string

import metricspace as ms
from metricspace.testing import SCENARIOS, Conformance, Scenario

COSTS = {("a", "b"): 0.3, ("c", ""): 0.5, ("", "c"): 0.7, ("中", "a"): 0.1}
METRICS = {
    name: ms.get_metric(name)
    for name in (
        *("levenshtein", "indel", "osa", "damerau_levenshtein", "jaro_winkler"),
        *("normalized_levenshtein", "normalized_indel"),
    )
} | {
    "pair costs": ms.get_metric("weighted_levenshtein", costs=COSTS),
    "asymmetric": ms.get_metric("weighted_levenshtein", insertion=3, substitution=2),
    "free insertions": ms.get_metric("weighted_levenshtein", insertion=0, deletion=0.1),
    "largest boost": ms.get_metric("jaro_winkler", prefix_weight=0.25),
}


def _tokens(rng, count):
    return [tuple(rng.zipf(1.5, size).tolist()) for size in rng.integers(9, size=count)]


class TestWords(Conformance):
    algorithm = "words"
    scenarios = (
        *(scenario for scenario in SCENARIOS if scenario.metric == "levenshtein"),
        Scenario("tokens", "osa", _tokens),
    )
    size = 120


class TestSubsequences(TestWords):
    algorithm = "subsequences"


def collections(rng):
    yield [random_string(rng, "abcd", size) for size in rng.integers(9, size=5000)], "abcd"
    yield [random_string(rng, "abcdefghijklmnop", 6) for _ in range(9000)], "abcdefghijklmnop"
    for letters in (*ALPHABETS, CHINESE):
        strings = [s for length in (5, 14, 40, 90) for s in family(rng, letters, length, 150)]
        yield rng.permutation(np.array(strings, object)).tolist(), letters


@pytest.fixture(scope="module")
def workloads():
    rng = np.random.default_rng(0)
    return [
        (items, ["", *(mutated(rng, item, letters, rng.integers(4)) for item in items[:20])])
        for items, letters in collections(rng)
    ]


def assert_same(found, expected):
    assert found.offsets.tolist() == expected.offsets.tolist()
    assert found.ids.tolist() == expected.ids.tolist()
    assert found.distances.tolist() == expected.distances.tolist()


def assert_like_full(items, queries, metric, algorithms=("words", "subsequences")):
    full = ms.Index(items, metric, "full")
    indexes = [ms.Index(items, metric, algorithm) for algorithm in algorithms]
    for k, ties in ((1, False), (3, True), (40, False), (400, False)):
        expected = full.nearest_batch(queries, k, ties=ties)
        radii = [found.distances[-1] for found in expected]
        inside = full.within_batch(queries, radii)
        for index in indexes:
            assert_same(index.nearest_batch(queries, k, ties=ties), expected)
            assert_same(index.nearest_batch(queries, k, ties=ties, max_distance=radii), expected)
            assert_same(index.within_batch(queries, radii), inside)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_on_many_blocks(name, workloads):
    metric = METRICS[name]
    algorithms = ("words",) if metric.name == "jaro_winkler" else ("words", "subsequences")
    for items, queries in workloads:
        assert_like_full(items, queries, metric, algorithms)
