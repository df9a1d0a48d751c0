"""Groups the items by k-means, encodes each group, and calibrates the walk on held-out items."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

import metricspace as ms
from metricspace.algorithms import calibration
from metricspace.algorithms.clusters.walk import Tables, advance, begin, confidence, ranked
from metricspace.algorithms.heaps import ID_BITS, entry_of, key_in, retire, sink
from metricspace.algorithms.quantized.codes import ERROR, Grid, encode_items, grid_of, plan_grid
from metricspace.algorithms.quantized.products import PANEL
from metricspace.kernels import compiled
from metricspace.views import Vectors

TRAINING_ITEMS, ROUNDS = 32, 6
"""For each cluster; of k-means."""
REHEARSED_QUERIES = 400

_LEAST_SIZE, _FEWEST_CLUSTERS = 100, 8
_CHUNK_VALUES = 1 << 20
_FARTHEST = 1e12
"""On the grid: squares of this do not overflow in float32."""


def cluster_count(size: int) -> int:
    count = min(int(2 * math.sqrt(size)), size // _LEAST_SIZE)
    return count if count >= _FEWEST_CLUSTERS else 1


def build(space: ms.Space, rng: np.random.Generator) -> Tables:
    size, count = len(space), cluster_count(len(space))
    grid = plan_grid(Vectors.of(space), space.rows, rng)
    if count == 1:
        return _encode(space, grid, np.zeros((1, len(grid.center))), np.zeros(size, np.int64))
    held, others = np.split(rng.permutation(size), [min(REHEARSED_QUERIES, size // 8)])
    centers = _k_means(_points(space, grid, others[: TRAINING_ITEMS * count]), count)

    ks, mask = calibration.ks_for(len(others)), np.isin(np.arange(size), held, invert=True)
    homes, nearest = np.empty(size, np.int64), _NearestItems(space, grid, held, ks[-1])
    for chunk in _chunks(size, centers):
        points = _points(space, grid, chunk)
        homes[chunk] = _nearest_center(points, centers)
        nearest.consider(points, chunk.start, mask)
    used, homes = np.unique(homes, return_inverse=True)
    tables = _encode(space, grid, centers[used], homes)
    queries, (ids, scores) = space.rows[held].astype(np.float64), nearest.result()
    doubts = _rehearse(tables, queries, mask, ks, homes[ids], scores)
    assert space.recall is not None
    by_k, by_radius = (calibration.calibrate(each, ks, space.recall) for each in doubts)
    return tables._replace(calibration=by_k, radius_calibration=by_radius)


def _points(space: ms.Space, grid: Grid, which: np.ndarray | slice) -> np.ndarray:
    """Return where some items are on the grid, roughly."""
    points = Vectors.of(space).points(space.rows[which])
    with np.errstate(over="ignore"):
        points -= grid.center
        points *= grid.gains
        return np.clip(points.astype(np.float32), -_FARTHEST, _FARTHEST)


def _chunks(size: int, centers: np.ndarray) -> Iterator[slice]:
    step = max(_CHUNK_VALUES // max(*centers.shape, REHEARSED_QUERIES), PANEL)
    return (slice(start, start + step) for start in range(0, size, step))


def _squares(points: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", points, points)


def _nearest_center(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    likeness = points @ centers.T
    likeness -= _squares(centers) / 2
    return likeness.argmax(axis=1)


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    """Return the centers that Lloyd's rounds reach from the first points."""
    centers = points[:count].copy()
    for _ in range(ROUNDS):
        chunks = _chunks(len(points), centers)
        homes = np.concatenate([_nearest_center(points[chunk], centers) for chunk in chunks])
        _move_centers(points, homes, centers)
    return centers


@compiled
def _move_centers(points: np.ndarray, homes: np.ndarray, centers: np.ndarray) -> None:
    """Move each center to the mean of its points, if it has any."""
    counts = np.zeros(len(centers))
    for number, home in enumerate(homes):
        counts[home] += 1
        center, point, share = centers[home], points[number], np.float32(1 / counts[home])
        for column in range(len(point)):
            center[column] = (1 - share) * center[column] + share * point[column]


class _NearestItems:
    """Finds the true neighbors of the held-out items, as the others pass by."""

    def __init__(self, space: ms.Space, grid: Grid, held: np.ndarray, count: int) -> None:
        view = Vectors.of(space)
        self._is_product = view.products
        # The center adds the same to all of a query's products, so only items are moved by it.
        centered = grid._replace(center=0 * grid.center) if view.products else grid
        self._queries = _points(space, centered, held)
        self._heaps = np.full((len(held), count), entry_of(-np.inf, 0))

    def consider(self, points: np.ndarray, first: int, mask: np.ndarray) -> None:
        likeness = self._queries @ points.T
        if not self._is_product:
            likeness -= _squares(points) / 2
            likeness -= _squares(self._queries)[:, None] / 2
        _keep_greatest(likeness, first, mask, self._heaps)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbors' ids and their scores: a row for each query, the nearest first."""
        entries = np.ascontiguousarray(np.sort(self._heaps)[:, ::-1])
        scores, squares = -2 * _keys(entries), _squares(self._queries)[:, None]
        scores = scores / np.sqrt(squares + 1e-30) if self._is_product else scores - squares
        return entries & ID_BITS, scores


@compiled
def _keys(entries: np.ndarray) -> np.ndarray:
    keys = np.empty(entries.shape)
    for place, entry in enumerate(entries.flat):
        keys.flat[place] = key_in(entry)
    return keys


@compiled(allocates=False)
def _keep_greatest(values: np.ndarray, first: int, mask: np.ndarray, heaps: np.ndarray) -> None:
    for query in range(len(heaps)):
        heap, least = heaps[query], key_in(heaps[query, 0])
        for place, value in enumerate(values[query]):
            if value > least and mask[first + place]:
                heap[0] = entry_of(value, first + place)
                sink(heap, 0)
                least = key_in(heap[0])


def first_panels(sizes: np.ndarray) -> np.ndarray:
    """Return each cluster's first panel, and then the number of panels."""
    return np.r_[0, np.cumsum(-(-sizes // PANEL))]


def _encode(space: ms.Space, grid: Grid, centers: np.ndarray, homes: np.ndarray) -> Tables:
    sizes, width = np.bincount(homes), centers.shape[1]
    starts, members = first_panels(sizes), np.argsort(homes, kind="stable").astype(np.uint32)
    # A cluster's last panel is filled up with its own items, which are then never looked at.
    groups = zip(np.split(members, np.cumsum(sizes)[:-1]), np.diff(starts), strict=True)
    ids = np.concatenate([np.resize(group, panels * PANEL) for group, panels in groups])
    as_it_is = grid_of(Vectors(products=Vectors.of(space).products), np.zeros(width), 1.0)
    center_panels, center_terms, _ = encode_items(space, as_it_is, np.arange(len(sizes)), centers)
    center_terms[:, ERROR] = 0.0  # Centers rank by their likeliest scores, not by bounds.
    return Tables(
        *grid,
        *encode_items(space, grid, ids),
        *(ids, starts, sizes, center_panels, center_terms),
        *(calibration.uncalibrated(), calibration.uncalibrated()),
    )


@compiled
def _rehearse(
    tables: Tables,
    queries: np.ndarray,
    mask: np.ndarray,
    ks: np.ndarray,
    homes: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Walk to the end, and return the doubts of neighbors that have these clusters and scores.

    The first table is for a search by k, and the second for the radius that holds as many.
    """
    walk = begin(tables, queries, np.full(len(queries), np.inf), ks[-1], 4 * ks[-1])
    ranks = np.empty((len(queries), len(tables.sizes)), np.int64)
    for query in range(len(queries)):
        for rank in range(len(tables.sizes)):
            ranks[query, ranked(walk, query, rank) & ID_BITS] = rank
    doubts = np.full((2, len(queries), len(ks), ks[-1]), -np.inf)
    depth = advance(tables, walk, np.int64(0), mask, None)
    while depth:
        for query in range(len(queries)):
            uppers = walk.uppers[query].copy()
            for retired in range(len(uppers)):
                retire(uppers, retired)
            for row, k in enumerate(ks):
                limits = -key_in(uppers[k - 1]), scores[query, k - 1]
                for neighbor, home in enumerate(homes[query, :k]):
                    rank = ranks[query, home]
                    for kind in range(2 if rank >= depth else 0):
                        doubt = confidence(walk, query, rank, limits[kind])
                        doubts[kind, query, row, neighbor] = doubt
        depth = advance(tables, walk, depth, mask, None)
    return doubts
