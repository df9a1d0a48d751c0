"""How many calls `simplex` and `pivots` take, and the data that strains their bounds."""

import math

import numpy as np
import pytest
from Levenshtein import distance as edits
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import metricspace as ms

OPAQUE = ms.Metric(math.dist, geometry="hilbert")


def exact_calls(index, items, queries, k=1):
    """Check the answers against a sort, and return the mean calls."""
    found = index.nearest_batch(queries, k)
    for query, neighbors in zip(queries, found, strict=True):
        expected = sorted((index.metric(query, item), id) for id, item in enumerate(items))[:k]
        assert list(zip(neighbors.distances, neighbors.ids, strict=True)) == expected
    return found.calls.mean()


def flat(count, dimension, width=30):
    rng = np.random.default_rng(0)
    return rng.normal(size=(count, dimension)) @ rng.normal(size=(dimension, width))


def test_simplex_takes_far_fewer_calls_than_aesa_on_images():
    images = np.random.default_rng(0).permutation(load_digits().data)
    items, queries = images[40:], images[:40]
    index = ms.Index(items.tolist(), OPAQUE, "simplex", cache=False)
    aesa = ms.Index(items, "euclidean", "aesa").nearest_batch(queries).calls.mean()
    assert exact_calls(index, items.tolist(), queries.tolist()) < aesa / 2
    assert index.stats.build_calls <= 200 * len(items)
    assert index.table_bytes < 5 * index.stats.build_calls


@pytest.mark.parametrize("dimension", [1, 3, 10])
def test_simplex_stops_adding_pivots_once_they_span_the_data(dimension):
    points = flat(1020, dimension).tolist()
    index = ms.Index(points[20:], OPAQUE, "simplex", cache=False)
    assert index.stats.build_calls <= (2 * dimension + 4) * 1000
    assert exact_calls(index, points[20:], points[:20]) < 2 * dimension + 5


STRAINS = {
    "a plane, with queries off it": lambda p: np.r_[p[:15] + 0.1, p[15:]],
    "five distinct items": lambda p: p[np.arange(len(p)) % 5],
    "a thin slab": lambda p: p + np.random.default_rng(1).normal(0, 1e-7, p.shape),
    "two tight clusters far apart": lambda p: p * 1e-4 + 1e4 * (np.arange(len(p)) % 2)[:, None],
    "one far outlier": lambda p: np.r_[p[:-1], p[-1:] * 1e30],
    "far queries": lambda p: np.r_[p[:15] * 1e9, p[15:]],
    "tiny values": lambda p: p * 1e-150,
    "huge values": lambda p: p * 1e150,
}


@pytest.mark.parametrize("strain", STRAINS)
@pytest.mark.parametrize("name", ["simplex", "pivots"])
def test_many_dependent_pivots_lose_no_neighbor(name, strain):
    points = STRAINS[strain](flat(215, 2)).tolist()
    index = ms.Index(points[15:], OPAQUE, ms.get_algorithm(name, pivots=40))
    for k in (1, 7):
        exact_calls(index, points[15:], points[:15], k)


@pytest.mark.parametrize("scale", [1e-19, 1e-18, 1e-9, 1e19])
@pytest.mark.parametrize("name", ["simplex", "pivots", "aesa", "laesa"])
def test_stored_items_of_two_far_apart_scales_find_their_neighbors(name, scale):
    for seed in range(6):
        points = np.random.default_rng(seed).normal(size=(120, 5))
        points[:90] *= scale
        found = ms.Index(points, "euclidean", name, seed=seed).nearest_batch(points, 4)
        expected = np.sort(cdist(points, points))[:, :4]
        np.testing.assert_allclose(found.to_arrays()[0], expected, rtol=1e-12)


def test_simplex_allows_for_all_the_rounding_that_is_declared():
    def rough(query, item):
        wobble = hash(tuple(sorted((query, item)))) % 2 * 2 - 1
        return math.dist(query, item) * (1 + 0.99e-3 * wobble)

    points = list(map(tuple, flat(330, 3, 3).round(1).tolist()))
    metric = ms.Metric(rough, geometry="hilbert", tolerance=1e-3)
    index = ms.Index(points[30:], metric, ms.get_algorithm("simplex", pivots=30), cache=False)
    assert exact_calls(index, points[30:], points[:30], 3) < 100


def test_simplex_refuses_a_metric_that_is_not_hilbert():
    metric = ms.Metric(lambda a, b: np.abs(a - b).sum(), geometry="hilbert")
    with pytest.raises(ms.GeometryError, match="Declare geometry='metric'"):
        ms.Index(flat(300, 3, 3), metric, "simplex")


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    items = ["".join(rng.choice(list("abcdefghijkl"), rng.integers(4, 11))) for _ in range(1500)]
    return items, [word[:2] + "z" + word[3:] for word in items[::50]]


def test_pivots_take_far_fewer_calls_than_a_tree_on_words(words):
    metric = ms.Metric(edits, geometry="metric", integer=True)
    tree, index = (ms.Index(words[0], metric, name, cache=False) for name in ("vptree", "pivots"))
    assert exact_calls(index, *words) < exact_calls(tree, *words) / 10
    assert index.stats.build_calls <= 64 * len(words[0])


@pytest.mark.parametrize("k", [1, 10])
def test_batched_pivots_take_few_trips_and_few_more_calls(words, k):
    trips = []

    def in_bulk(queries, items):
        trips.append(len(queries))
        return list(map(edits, queries, items))

    metric = ms.Metric(edits, batched=in_bulk, geometry="metric", integer=True)
    index = ms.Index(words[0], metric, "pivots", cache=False)
    one_by_one = ms.Index(words[0], "levenshtein", "pivots").nearest_batch(words[1], k).calls.mean()
    assert exact_calls(index, *words, k) <= 1.3 * one_by_one + 10
    trips.clear()
    index.nearest(words[1][0], k)
    assert len(trips) <= 14


def test_a_cap_on_calls_leaves_pivots_most_of_the_neighbors(words):
    index = ms.Index(words[0], "levenshtein", "pivots")
    whole, capped = (index.nearest_batch(words[1], 10, max_calls=cap) for cap in (None, 200))
    assert whole.calls.mean() > 500
    assert np.mean(capped.to_arrays()[0] <= whole.to_arrays()[0][:, -1:]) > 0.9


def test_links_save_calls(words):
    plain, linked = (
        ms.Index(words[0], "levenshtein", ms.get_algorithm("pivots", pivots=24, links=links))
        .nearest_batch(words[1], k=3)
        .calls.mean()
        for links in (0, 24)
    )
    assert linked < 0.9 * plain


@pytest.mark.parametrize("name", ["simplex", "pivots"])
def test_the_build_follows_the_expected_queries_and_the_budget(name):
    points = np.random.default_rng(0).random((600, 12))

    def build_calls(algorithm=name, **options):
        return ms.Index(points, "euclidean", algorithm, **options).stats.build_calls

    assert build_calls(expected_queries=1) < 600 < build_calls(expected_queries=10) < build_calls()
    assert 2000 < build_calls(max_build_calls=3000) <= 3000
    with pytest.raises(ms.LimitError, match="max_build_calls"):
        build_calls(ms.get_algorithm(name, pivots=10), max_build_calls=3000)
