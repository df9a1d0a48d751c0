"""The KD-tree filters in float32 and pairs whole leaves; neither may change an answer."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from vector_checks import assert_agrees

import metricspace as ms
from metricspace.algorithms.kdtree import KDTree

METRICS = ["euclidean", "manhattan", "chebyshev", ms.get_metric("minkowski", p=3)]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("step", "offset"), [(1.0, 1e7), (1e-22, 0), (1e-44, 0), (1e19, 0), (1e37, 0)]
)
def test_queries_that_float32_points_cannot_hold(metric, step, offset):
    rng = np.random.default_rng(0)
    points = (offset + step * rng.integers(12, size=(1003, 3))).astype(np.float32)
    queries = offset + step * rng.uniform(0, 12, (40, 3))
    queries[0], queries[1] = 1e39, -1e200
    assert_agrees(ms.Index(points, metric, "kdtree"), ms.Index(points, metric, "full"), queries)


@pytest.mark.parametrize("metric", [*METRICS, "sqeuclidean", "cosine"])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.random((1501, 3), np.float32),
        lambda rng: 0.1 * rng.integers(1, 30, size=(1501, 2)),
        lambda rng: 1.7e9 + 1e-3 * rng.integers(9, size=(700, 4)),
        lambda rng: rng.normal(size=(700, 2)) * 10.0 ** rng.choice([-161, 0, 150], (700, 1)),
    ],
    ids=["uniform", "ties", "offset", "every scale"],
)
def test_pairs_agree_with_a_scan(metric, draw):
    points = draw(np.random.default_rng(0))
    index, scan = (ms.Index(points, metric, each) for each in ("kdtree", "full"))
    for radius in (0.0, scan.nearest(points[0], 5).distances[-1]):
        assert list(index.pairs(radius)) == list(scan.pairs(radius))


def test_every_pair_is_listed_once_at_an_infinite_radius():
    index = ms.Index(np.random.default_rng(0).random((203, 2)), "euclidean", "kdtree")
    found = [pair[:2] for pair in index.pairs(math.inf)]
    assert found == list(zip(*np.triu_indices(203, 1), strict=True))


def test_pairs_are_listed_unless_they_are_too_many():
    lists = []

    class Asked(KDTree):
        def build(self, space, rng):
            lists.extend(self.candidate_pairs(space, 1.0, most) for most in (200_000, 100_000, 9))
            return super().build(space, rng)

    side = np.arange(260.0)
    ms.Index(np.dstack(np.meshgrid(side, side)).reshape(-1, 2), "euclidean", Asked())
    (firsts, seconds), *refused = lists
    assert refused == [None, None]
    assert len(firsts) == 2 * 260 * 259 and set(seconds - firsts) == {1, 260}
    assert (np.diff(firsts * 260**2 + seconds) > 0).all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.integers(6, size=(4000, 3)),
        lambda rng: rng.integers(999, size=(4000, 3))[rng.zipf(1.5, 4000) % 4000],
        lambda rng: np.r_[np.ones((400, 3)), rng.integers(9999, size=(100_000, 3))][::-1],
    ],
    ids=["a grid", "a few of very many", "too few for a sample to show"],
)
def test_copies_are_met_in_order_and_only_as_many_as_needed(draw, tmp_path):
    points = draw(np.random.default_rng(0)).astype(float)
    ms.Index(points, "euclidean", "kdtree").save(tmp_path / "index")
    index, queries = ms.load(tmp_path / "index"), np.r_[points[-3:], points[-3:] + 0.5]
    true = cdist(queries, points)
    found = index.nearest_batch(queries, 100)
    assert (found.to_arrays()[1] == np.argsort(true, kind="stable")[:, :100]).all()
    assert found.calls.max() < 1500
    tied, odd = index.nearest(queries[0], 2, ties=True), np.arange(len(points)) % 2 == 1
    assert set(tied.ids) == set(np.flatnonzero(true[0] <= np.sort(true[0])[1]))
    expected = np.argsort(np.where(odd, true[0], np.inf), kind="stable")[:9]
    assert index.nearest(queries[0], 9, where=odd).ids.tolist() == expected.tolist()


def assert_nearest(found, true, k):
    """Compare a batch with a stable sort of a table, which is infinite for items left out."""
    order = np.argsort(true, kind="stable")[:, :k]
    distances, ids = found.to_arrays()
    assert (ids == order).all() and (distances == np.take_along_axis(true, order, 1)).all()


@pytest.mark.parametrize("order", ["shuffled", "by cell"])
@pytest.mark.parametrize(("side", "width"), [(2, 1), (4, 3), (2, 6), (14, 2)])
def test_groups_that_tie_give_their_lowest_ids(order, side, width):
    rng = np.random.default_rng(0)
    points = rng.integers(side, size=(3000, width)).astype(float)
    points = points[np.lexsort(points.T)] if order == "by cell" else points
    queries = np.r_[rng.integers(2 * side, size=(30, width)) / 2, np.full((1, width), 0.5)]
    index, true = ms.Index(points, "euclidean", "kdtree"), cdist(queries, points)
    for k in (1, 17, 100, 129, 700, 3000):
        assert_nearest(index.nearest_batch(queries, k), true, k)
    kept = rng.random(3000) < 0.4
    assert_nearest(index.nearest_batch(queries, 60, where=kept), np.where(kept, true, np.inf), 60)
    for found, limits in (
        (index.nearest_batch(queries, 100, ties=True), np.sort(true)[:, 99:100]),
        (index.within_batch(queries, 1.5), 1.5),
    ):
        order = np.argsort(true, kind="stable")
        assert found.ids.tolist() == order[np.sort(true) <= limits].tolist()


def test_a_group_of_copies_is_measured_once():
    points = np.tile(np.eye(3), (500, 1))
    found = ms.Index(points, "euclidean", "kdtree").nearest((0, 0, 0), 900, max_calls=3)
    assert found.exact and found.ids.tolist() == list(range(900))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("share", [1.0, 0.5, 0.1])
def test_every_k_on_pixels_of_which_some_are_left_out(dtype, share):
    rng = np.random.default_rng(0)
    points, queries = rng.integers(99, size=(6000, 2)), rng.integers(999, size=(40, 2)) / 8
    index, kept = ms.Index(points.astype(dtype), "euclidean", "kdtree"), rng.random(6000) < share
    true, where = np.where(kept, cdist(queries, points), np.inf), kept if share < 1 else None
    for k in (1, 2, 9, 15, 16, 17, 33, 64, 128, 170, 256, 513, 580):
        assert_nearest(index.nearest_batch(queries, k, where=where), true, k)


@pytest.mark.parametrize("removed", [0, 3, 500])
def test_a_guess_at_the_kth_distance_allows_for_items_that_are_left_out(removed):
    points = np.random.default_rng(0).random((1500, 2))
    index = ms.Index(points, "euclidean", "kdtree")
    index.remove(range(removed))
    true = cdist(points[removed:], points[removed:])
    for k in (1, 7, 250):
        assert (index.graph(k).to_arrays()[1] == removed + np.argsort(true)[:, 1 : k + 1]).all()


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", METRICS[-1]])
def test_a_tree_of_copies_agrees_with_a_scan(metric):
    rng = np.random.default_rng(0)
    points = rng.integers(1, 5, size=(1200, 3)).astype(float)
    index, scan = (ms.Index(points, metric, each) for each in ("kdtree", "full"))
    assert index.table_bytes < points.nbytes / 2
    for removed in ([], [0, 7]):
        index.remove(removed), scan.remove(removed)
        assert_agrees(index, scan, rng.integers(2, 10, size=(30, 3)) / 2)
        assert (index.graph(40).ids == scan.graph(40).ids).all()
        assert (index.groups(0.0) == scan.groups(0.0)).all()


@pytest.mark.parametrize("sigma", [2, 4])
def test_auto_takes_a_kdtree_for_heavy_tails_in_eight_dimensions(sigma):
    points = np.random.default_rng(0).lognormal(0, sigma, (50_000, 8))
    assert ms.Index(points, "euclidean").algorithm.name == "kdtree"


def test_heavy_tails_leave_most_leaves_unread():
    points = np.random.default_rng(0).lognormal(0, 4, (50_000, 8))
    found = ms.Index(points[50:], "euclidean", "kdtree").nearest_batch(points[:50], 10)
    assert (found.to_arrays()[1] == np.argsort(cdist(points[:50], points[50:]))[:, :10]).all()
    assert found.calls.mean() < 1500


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_nearest_point_where_the_middle_of_a_node_is_crowded_or_empty(width):
    rng = np.random.default_rng(0)
    for points in (rng.standard_cauchy((5200, width)), rng.beta(0.1, 0.1, (5200, width)).round(2)):
        found = ms.Index(points[200:], "euclidean", "kdtree").nearest_batch(points[:200])
        assert np.allclose(found.distances, cdist(points[:200], points[200:]).min(axis=1), 1e-12, 0)
