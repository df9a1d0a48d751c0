"""Groups the items by k-means, encodes each group, and calibrates the walk on held-out items."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms import calibration
from metricspace.algorithms.clusters.walk import LEAST_GAP, Tables, rehearse
from metricspace.algorithms.copies import NO_COPIES
from metricspace.algorithms.heaps import ID_BITS, entry_of, key_in, sink
from metricspace.algorithms.quantized import codes
from metricspace.algorithms.quantized.codes import SCALE, SHARE, SQUARE, Grid
from metricspace.algorithms.quantized.products import PANEL
from metricspace.kernels import compiled
from metricspace.views.dense import Vectors, as_points

TRAINING_ITEMS, ROUNDS = 32, 6
"""For each cluster; of k-means."""
REHEARSED_QUERIES = 400

_USUAL_K = 10
_MOST_REACH = 0.35
"""Where queries need a greater share of the clusters, it is quicker to have none."""
_LEAST_SIZE, _FEWEST_CLUSTERS = 100, 8
_CHUNK_VALUES = 1 << 20
_NEAREST, _FARTHEST = 1e-12, 1e12
"""On the grid: squares of these neither underflow nor overflow in float32."""
_CODES_SHARE_OF_MISSES = 1 / 8
_LOST = {2: 0.365, 4: 0.108, 8: 0.01}
"""By bits, the length of what a code loses, as a share of its row's."""
_CODES_A_CALL = 75
"""How many eight-bit codes are compared in the time that a candidate takes."""


def cluster_count(size: int) -> int:
    count = min(int(2 * math.sqrt(size)), size // _LEAST_SIZE)
    return count if count >= _FEWEST_CLUSTERS else 1


def build(space: ms.Space, rng: np.random.Generator) -> Tables:
    view, (rows, copies) = Vectors.of(space), codes.distinct_rows(space, rng)
    (size, width), count = rows.shape, cluster_count(len(rows))
    if count == 1:
        return _in_one_cluster(space, rows, copies, rng)
    grid = codes.plan_grid(view, rows, rng)
    held, others = np.split(rng.permutation(size), [min(REHEARSED_QUERIES, size // 8)])
    centers = _k_means(_points(view, grid, rows[others[: TRAINING_ITEMS * count]]), count)

    ks, mask = calibration.ks_for(len(others)), np.isin(np.arange(size), held, invert=True)
    nearest = _NearestItems(view, grid, rows[held], ks[-1])
    homes, squares, strays = np.empty(size, np.int64), np.empty(size), np.empty(size)
    for chunk in _chunks(size, centers):
        points = _points(view, grid, rows[chunk])
        homes[chunk], squares[chunk] = _nearest_center(points, centers), _squares(points)
        strays[chunk] = _squares(points - centers[homes[chunk]])
        nearest.consider(points, squares[chunk], chunk.start, mask)
    used, homes = np.unique(homes, return_inverse=True)
    centers, (ids, scores) = centers[used], nearest.result()
    reach = nearest.reach(centers, homes[ids])
    if reach > _MOST_REACH:
        return _in_one_cluster(space, rows, copies, rng)

    assert space.recall is not None
    deviations = -statistics.NormalDist().inv_cdf((1 - space.recall) * _CODES_SHARE_OF_MISSES)
    share = min(deviations / math.sqrt(width), 1.0)
    errors = 2 * share * nearest.lengths[:, None] * np.sqrt(squares[ids])
    bits = _best_bits(reach * size, scores, errors)
    signs = rng.choice([-1.0, 1.0], width)
    grid = codes.grid_of(view, grid.center, grid.facts[SCALE], bits, share, signs)
    tables = _encode(space, grid, rows, centers, homes, strays, least_gap=deviations + 1)
    queries = rows[held].astype(np.float64)
    return _calibrated(space, tables, queries, mask, ks, homes[ids], scores)._replace(copies=copies)


def _best_bits(compared: float, scores: np.ndarray, errors: np.ndarray) -> int:
    """Weigh the codes that a query is `compared` with against the candidates that they leave.

    `scores` are those of some queries' neighbors, and `errors` what losing a whole row would add.
    """

    def cost(bits: int) -> float:
        is_candidate = scores - _LOST[bits] * errors <= scores[:, _USUAL_K - 1, None]
        # Where all the known neighbors are candidates, many more may be.
        calls = np.where(is_candidate.all(axis=1), compared, is_candidate.sum(axis=1))
        return compared * bits / 8 + _CODES_A_CALL * np.median(calls)

    return min(_LOST, key=lambda bits: (cost(bits), -bits))


def _calibrated(
    space: ms.Space,
    tables: Tables,
    queries: np.ndarray,
    mask: np.ndarray,
    ks: np.ndarray,
    homes: np.ndarray,
    scores: np.ndarray,
) -> Tables:
    """Rehearse queries whose neighbors have these `homes` and `scores`, by k and by radius."""
    doubts, remoteness = np.empty((2, len(queries), len(ks), ks[-1])), np.empty(len(queries))

    def work(number: int) -> None:
        row, by_radius = divmod(number, 2)
        k, cutoffs = 0 if by_radius else int(ks[row]), scores[:, ks[row] - 1].copy()
        of_clusters, remoteness[:] = rehearse(tables, queries, mask, k, cutoffs)
        doubts[by_radius, :, row] = np.take_along_axis(of_clusters, homes, axis=1)

    space.in_parallel(work, 2 * len(ks))
    assert space.recall is not None
    by_k, by_radius = (calibration.calibrate(each, ks, space.recall) for each in doubts)
    middle, high = np.quantile(remoteness, [0.5, 0.99], method="lower").tolist()
    limits = np.array([tables.limits[LEAST_GAP], high + (high - middle) / 2])
    return tables._replace(limits=limits, calibration=by_k, radius_calibration=by_radius)


def _points(view: Vectors, grid: Grid, rows: np.ndarray) -> np.ndarray:
    """Return where some rows are on the grid, roughly, and before it is turned."""
    points = view.points(rows)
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

    def __init__(self, view: Vectors, grid: Grid, rows: np.ndarray, count: int) -> None:
        self._is_product = view.products
        # A product's ranking depends only on the query's direction, and not on the center.
        self._queries = (
            as_points(rows, True).astype(np.float32) if view.products else _points(view, grid, rows)
        )
        self._heaps = np.full((len(rows), count), entry_of(-np.inf, 0))
        self.lengths = np.sqrt(_squares(self._queries))
        self._squares = self.lengths[:, None] ** 2 * (not view.products)

    def _likeness(self, points: np.ndarray, squares: np.ndarray) -> np.ndarray:
        likeness = self._queries @ points.T
        if not self._is_product:
            likeness -= squares.astype(np.float32) / 2
            likeness -= self._squares / 2
        return likeness

    def consider(self, points: Any, squares: np.ndarray, first: int, mask: np.ndarray) -> None:
        _keep_greatest(self._likeness(points, squares), first, mask, self._heaps)

    def reach(self, centers: np.ndarray, homes: np.ndarray) -> float:
        """Return the share of the clusters, nearest first, that holds most near neighbors."""
        ranks = np.argsort(np.argsort(-self._likeness(centers, _squares(centers))))
        near = np.take_along_axis(ranks, homes[:, :_USUAL_K], axis=1)
        return (np.quantile(near, 0.95) + 3) / len(centers)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbors' ids and their scores: a row for each query, the nearest first."""
        entries = np.ascontiguousarray(np.sort(self._heaps)[:, ::-1])
        return entries & ID_BITS, -2 * _keys(entries) - self._squares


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


def _encode(
    space: ms.Space,
    grid: Grid,
    rows: np.ndarray,
    centers: np.ndarray,
    homes: np.ndarray,
    strays: np.ndarray,
    least_gap: float,
) -> Tables:
    """Return uncalibrated tables. `strays` are the rows' squared distances from their centers."""
    sizes, members = np.bincount(homes), np.lexsort((strays, homes))
    firsts, starts = np.cumsum(sizes) - sizes, np.r_[0, np.cumsum(-(-sizes // PANEL))]
    # A cluster's last panel is filled up with its own items, which are then marked as spare.
    owners = np.repeat(np.arange(len(sizes)), np.diff(starts) * PANEL)
    places = np.arange(len(owners)) - starts[owners] * PANEL
    ids = members[firsts[owners] + places % sizes[owners]].astype(np.uint32)
    items = codes.encode_rows(space, grid, rows, ids)
    items.terms[:, SQUARE][(places >= sizes[owners]).reshape(-1, PANEL)] = np.nan
    # The middle item's distance, because one far outlier would make a mean say nothing of the rest.
    radii = np.sqrt(strays[members[firsts + sizes // 2]]).clip(_NEAREST)
    tables = codes.Tables(*grid, *items, ids, NO_COPIES)
    return _with_centers(space, tables, starts, centers, radii, least_gap)


def _in_one_cluster(
    space: ms.Space, rows: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> Tables:
    items = codes.exact_tables(space, rows, copies, rng)
    starts, center = np.array([0, len(items.panels)]), np.zeros((1, len(items.center)))
    return _with_centers(space, items, starts, center, np.ones(1), np.inf)


def _with_centers(
    space: ms.Space, items: codes.Tables, starts: Any, centers: Any, radii: Any, least_gap: float
) -> Tables:
    plain = Vectors(products=Vectors.of(space).products), np.zeros(centers.shape[1]), 1.0
    as_it_is = codes.grid_of(*plain, share=items.facts[SHARE], signs=items.signs)
    panels, terms, _ = codes.encode_rows(space, as_it_is, centers, np.arange(len(centers)))
    return Tables(
        *(*items, starts, panels, terms),
        radii=np.pad(radii.astype(np.float32), (0, -len(radii) % PANEL)),
        limits=np.array([least_gap, np.inf]),
        calibration=calibration.uncalibrated(),
        radius_calibration=calibration.uncalibrated(),
    )
