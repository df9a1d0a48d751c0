"""`clusters` reaches the recall that is asked on dense vectors, with true distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.algorithms.quantized.codes import BITS

SIZE, QUERIES, WIDTH = 6000, 300, 40


def topics(rng, count=SIZE + QUERIES):
    centers = rng.normal(size=(80, WIDTH))
    return centers[rng.integers(80, size=count)] + 1.2 * rng.normal(size=(count, WIDTH))


def few_axes(rng):
    return rng.normal(size=(SIZE + QUERIES, 12)) @ rng.normal(size=(12, WIDTH))


def shapeless(rng):
    return rng.normal(size=(SIZE + QUERIES, WIDTH))


def spread_lengths(rng):
    return topics(rng) * rng.lognormal(0, 1, (SIZE + QUERIES, 1))


def finer_than_codes(rng):
    return topics(rng, 9)[rng.integers(9, size=SIZE + QUERIES)] + 1e-5 * shapeless(rng)


def sentinels(rng):
    points = topics(rng)
    points[:SIZE:100] = -1e30
    return points


def copies(rng):
    return topics(rng, 5)[rng.integers(5, size=SIZE + QUERIES)]


def true_distances(points, metric):
    items, queries = points[:SIZE].astype(float), points[SIZE:].astype(float)
    return -queries @ items.T if metric == "inner_product" else cdist(queries, items, metric)


def recall_of(found, rows, k):
    """Check that the distances are true, and return the share that are among the k least."""
    distances, ids = found.to_arrays()
    true = np.take_along_axis(rows, ids, axis=1)
    np.testing.assert_allclose(distances, true, rtol=1e-9, atol=1e-12)
    return np.mean(true <= np.partition(rows, k - 1)[:, k - 1 : k])


@pytest.fixture(scope="module")
def points():
    return few_axes(np.random.default_rng(0)).astype(np.float32)


@pytest.fixture(scope="module")
def rows(points):
    return true_distances(points, "cosine")


@pytest.fixture(scope="module")
def index(points):
    return ms.Index(points[:SIZE], "cosine", "clusters", recall=0.9)


@pytest.mark.parametrize(
    ("draw", "metric", "recall"),
    [
        (topics, "cosine", 0.99),
        (few_axes, "euclidean", 0.95),
        (shapeless, "euclidean", 0.9),
        (spread_lengths, "inner_product", 0.95),
        (spread_lengths, "euclidean", 0.95),
        (finer_than_codes, "euclidean", 0.95),
        (sentinels, "euclidean", 0.9),
        (copies, "cosine", 0.9),
    ],
)
def test_unseen_queries_get_the_recall_for_every_k(draw, metric, recall):
    points = draw(np.random.default_rng(0)).astype(np.float32)
    index = ms.Index(points[:SIZE], metric, "clusters", recall=recall)
    rows = true_distances(points, metric)
    for k in (1, 10, 100, 1100):
        asked = slice(QUERIES // (1 + k // 50))
        found = index.nearest_batch(points[SIZE:][asked], k)
        assert recall_of(found, rows[asked], k) >= recall - 0.02


def test_it_reads_only_some_clusters_and_says_so(points, rows, index):
    found = index.nearest_batch(points[SIZE:], 10)
    assert recall_of(found, rows, 10) < 0.97
    assert not found.exact.any()
    assert "Recall measured on 400 held-out items" in index.explain()


def test_a_query_alone_gets_what_it_gets_in_a_batch(points, index):
    queries = points[SIZE:]
    for query, found in zip(queries, index.nearest_batch(queries, 7), strict=True):
        assert np.array_equal(index.nearest(query, 7).ids, found.ids)


@pytest.mark.parametrize("kept", ["a tenth", "far from most"])
def test_masks_and_predicates_keep_the_recall(points, rows, index, kept):
    def wanted(item):
        return item[0] * 1000 % 1 < 0.1 if kept == "a tenth" else item[:9].sum() > 13

    mask = np.array([wanted(item) for item in points[:SIZE]])
    for where in mask, wanted:
        found = index.nearest_batch(points[SIZE:], 5, where=where)
        assert recall_of(found, np.where(mask, rows, np.inf), 5) >= 0.88


@pytest.mark.parametrize("share", [1e-5, 1e-3, 0.05, 0.4])
def test_a_radius_keeps_the_recall(points, rows, index, share):
    radius = np.quantile(rows, share)
    found = index.within_batch(points[SIZE:], radius)
    assert found.distances.max() <= radius
    assert len(found.ids) >= 0.88 * np.count_nonzero(rows <= radius)


def test_the_graph_leaves_each_item_out(points):
    rows = cdist(points[:2000], points[:2000], "cosine") + np.diag(np.full(2000, np.inf))
    index = ms.Index(points[:2000], "cosine", "clusters", recall=0.9)
    assert recall_of(index.graph(15), rows, 15) >= 0.88


@pytest.mark.parametrize("mmap", [False, True])
def test_updates_and_files_keep_the_recall(points, rows, tmp_path, mmap):
    index = ms.Index(points[:5400], "cosine", "clusters", recall=0.9)
    index.add(points[5400:5990])
    index.add(points[5990:SIZE])
    index.remove(range(0, SIZE, 3))
    rows = np.where(np.arange(SIZE) % 3, rows, np.inf)
    assert recall_of(index.nearest_batch(points[SIZE:], 5), rows, 5) >= 0.88

    index.save(tmp_path / "index")
    loaded = ms.load(tmp_path / "index", mmap=mmap).nearest_batch(points[SIZE:], 5)
    assert np.array_equal(loaded.ids, index.nearest_batch(points[SIZE:], 5).ids)
    assert recall_of(loaded, rows, 5) >= 0.88


def test_other_norms_are_refused(points):
    with pytest.raises(ms.GeometryError, match="clusters serves Euclidean"):
        ms.Index(points, "manhattan", "clusters", recall=0.9)


def test_a_filter_that_hides_the_querys_own_topic_keeps_the_recall():
    rng = np.random.default_rng(0)
    topic = rng.integers(60, size=SIZE + QUERIES)
    points = rng.normal(size=(60, WIDTH))[topic] + 1.2 * rng.normal(size=(len(topic), WIDTH))
    points, kept = points.astype(np.float32), topic[:SIZE] % 5 == 0
    index = ms.Index(points[:SIZE], "cosine", "clusters", recall=0.95)
    rows = np.where(kept, true_distances(points, "cosine"), np.inf)
    assert recall_of(index.nearest_batch(points[SIZE:], where=kept), rows, 1) >= 0.95


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("kind", ["far out", "of new topics", "between topics"])
def test_queries_unlike_the_items_keep_the_recall(metric, kind):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(80, WIDTH))
    points = centers[rng.integers(80, size=SIZE + QUERIES)] + 0.5 * shapeless(rng)
    points[SIZE:] = {
        "far out": points[SIZE:] + 100 * shapeless(rng)[SIZE:],
        "of new topics": shapeless(rng)[SIZE:],
        "between topics": (points[SIZE:] + points[:QUERIES]) / 2,
    }[kind]
    index = ms.Index(points[:SIZE], metric, "clusters", recall=0.95)
    assert "Recall measured" in index.explain()
    rows = true_distances(points, metric)
    for k in (1, 10):
        assert recall_of(index.nearest_batch(points[SIZE:], k), rows, k) >= 0.93


@pytest.mark.parametrize(
    ("width", "families", "rank", "bits"), [(301, 500, 100, 2), (200, 1, 14, 4), (41, 1, 5, 8)]
)
def test_codes_are_as_short_as_the_data_allows(width, families, rank, bits, tmp_path):
    rng = np.random.default_rng(0)
    centers = 3 * rng.normal(size=(families, rank))[np.arange(SIZE + QUERIES) % families]
    points = (centers + rng.normal(size=centers.shape)) @ rng.normal(size=(rank, width))
    ms.Index(points[:SIZE], "euclidean", "clusters", recall=0.95).save(tmp_path / "index")
    index = ms.load(tmp_path / "index")
    assert index._snapshot.segments[0].tables.facts[BITS] == bits
    found = index.nearest_batch(points[SIZE:], 10)
    assert recall_of(found, true_distances(points, "euclidean"), 10) >= 0.93
    assert found.calls.mean() < 60
