"""Searches a KD-tree, the nearer child first.

The walk prunes by a guess at the k-th distance, which it makes from its own keys, and measures the
few candidates that are left at the end. If that proves too few, because k is large or some are not
eligible, it walks again for the next *shell* of points.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.bounds import (
    accumulate,
    box_reach,
    drift_of,
    last_key,
    past_rounding,
    to_block,
    to_box,
    widened,
)
from metricspace.algorithms.kdtree.candidates import (
    LENGTH,
    NEVER,
    PLACE,
    ROOM,
    append,
    drop_beyond,
    near_kth,
    sort,
)
from metricspace.algorithms.kdtree.tables import (
    AXIS,
    BLOCK,
    DEEPEST,
    ERROR,
    IS_TIGHT,
    NORM,
    RIGHT,
    Tables,
    coordinate,
    field,
    span,
)
from metricspace.algorithms.kdtree.ties import MOST_TIED, confirm_groups
from metricspace.kernels import compiled, prefetch, stack, view, wide_vectors
from metricspace.probe import (
    Probe,
    confirm_rows,
    eligible,
    most_ineligible,
    query_row,
    radius,
    ranks,
    tally,
    tolerance,
    wanted,
)
from metricspace.views.dense import as_point

_SHORT_ROW = 16
_GATHERED = MOST_TIED * _SHORT_ROW
_LARGEST_SHELL, _MOST_IN_SHELLS = ROOM // 2, 16 * ROOM
_INFINITE = np.float32(np.inf).view(np.uint32)
_PIECE = 8
"""The most blocks of a leaf that are looked at together."""
_PIECE_LENGTH = (_PIECE + 1) * BLOCK


class _Query(NamedTuple):
    point: np.ndarray
    norm: float
    drift: float
    """See `drift_of`."""
    error: float


@compiled(inline=True, allocates=False)
def _reach(tables: Tables, probe: Probe, query: _Query) -> float:
    """Return the reduced distance beyond which the probe rules everything out."""
    return box_reach(radius(probe) * (1.0 + tolerance(probe)) + query.error, query.norm)


@compiled(inline=True, allocates=False)
def _last_key(query: _Query, reach: float) -> Any:
    return last_key(widened(reach, query.drift, query.norm), len(query.point))


@compiled(inline=True, allocates=False)
def _guess(query: _Query, key: Any) -> float:
    """Return a reach that takes in the points of this key, and of lesser ones."""
    reduced = past_rounding(np.float64(np.uint32(key).view(np.float32)), len(query.point))
    return widened(reduced, query.drift + 3.0 * query.error, query.norm)


@compiled(inline=True, allocates=False)
def _measure(
    tables: Tables,
    probe: Probe,
    query: _Query,
    keys: np.ndarray,
    points: np.ndarray,
    count: int,
) -> None:
    """Confirm the candidates a few at a time, nearest first, until the rest are ruled out."""
    ids, rows = stack(MOST_TIED, np.uint32), stack(_GATHERED, tables.blocks.dtype)
    width, turn, lacking = len(query.point), 0, wanted(probe)
    # A short row is gathered from its block, which is in the processor's cache.
    gathered = width if width <= _SHORT_ROW and not query.error else 0
    if count > 1:
        sort(keys, count, True)
    else:
        keys[0] &= ~PLACE
    while turn < count:
        held, stop = 0, min(turn + min(max(lacking, 1), MOST_TIED), count)
        if len(tables.copies):
            stop = turn + 1
            while stop < min(count, turn + MOST_TIED) and keys[stop] ^ keys[turn] <= PLACE:
                stop += 1
        for place in range(turn, stop):
            point = np.uint64(points[keys[np.uint64(place)] & np.uint32(PLACE)])
            if np.int64(point) < len(tables.ids):
                ids[np.uint64(held)] = tables.ids[point]
                for axis in range(gathered):
                    rows[np.uint64(held * gathered + axis)] = coordinate(tables, point, axis, width)
                held += 1
        if len(tables.copies):
            lacking = confirm_groups(tables.copies, probe, ids[:held], lacking)
        else:
            confirm_rows(probe, ids[:held], rows[: held * gathered])
            lacking -= held
        turn = stop
        if turn < count and keys[turn] > _last_key(query, _reach(tables, probe, query)) | PLACE:
            break


@compiled(inline=True, allocates=False)
def _next_leaf(
    tables: Tables, query: _Query, reach: float, nodes: Any, bounds: Any, waiting: int
) -> tuple[int, int, int]:
    """Return the blocks of a leaf in reach, or none; and how many of `nodes` are still waiting."""
    point, norm = query.point, query.norm
    while waiting:
        waiting -= 1
        node = popped = nodes[np.uint64(waiting)]
        if bounds[np.uint64(waiting)] > reach or (
            reach < np.inf and to_box(tables, node, point, norm) > reach
        ):
            continue
        while field(tables, node, RIGHT):
            beyond = point[field(tables, node, AXIS)] - tables.splits[node]
            node, other = node + np.uint64(1), node + field(tables, node, RIGHT)
            if beyond > 0.0:
                # The fetch also keeps this a branch, which sorted queries predict well.
                node, other = other, node
                prefetch(tables.splits.ctypes.data + node * np.uint64(tables.splits.itemsize))
            bound = accumulate(0.0, beyond, norm)
            nodes[np.uint64(waiting)], bounds[np.uint64(waiting)] = other, bound
            waiting += bound <= reach
        if node == popped or reach == np.inf or not to_box(tables, node, point, norm) > reach:
            first, stop = span(tables, node)
            return first, stop, waiting
    return 0, 0, 0


@compiled(inline=True, allocates=False)
def _screen(tables: Tables, probe: Probe, keys: Any, points: Any, start: int, stop: int) -> int:
    """Drop the candidates from `start` on that are not eligible; return the new count."""
    kept = start
    for place in range(start, stop):
        point = points[np.uint64(place)]
        keys[np.uint64(kept)], points[np.uint64(kept)] = keys[np.uint64(place)], point
        kept += int(point < len(tables.ids) and eligible(probe, tables.ids[point]))
    return kept


@compiled(inline=True, allocates=False)
def _walk(tables: Tables, probe: Probe, query: _Query, k: int, done: Any) -> Any:
    """Search within a guess at the k-th key, unless `k` is 0, and return the guess.

    The points whose keys are below `done` were dealt with by an earlier walk.
    """
    nodes, bounds = stack(DEEPEST, np.uint64), stack(DEEPEST, np.float64)
    keys, points = stack(LENGTH, np.uint32), stack(LENGTH, np.uint32)
    fresh = stack(_PIECE_LENGTH, np.uint32)
    nodes[0], bounds[0], waiting = 0, 0.0, 1
    kth, block, stop, count = _INFINITE, 0, 0, 0
    reach = _reach(tables, probe, query)
    last = _last_key(query, reach)
    while True:
        if block == stop:
            block, stop, waiting = _next_leaf(tables, query, reach, nodes, bounds, waiting)
            tally(probe, min(stop * BLOCK, len(tables.ids)) - block * BLOCK)
        first, block, leasts = block, min(block + _PIECE, stop), lanes.splat(NEVER, BLOCK)
        for each in range(first, block):
            prefetch(tables.ids.ctypes.data + 4 * BLOCK * each)
            some = to_block(tables, each, query.point, query.norm)
            some = lanes.choose(some < done, NEVER, some) if done else some
            lanes.store(fresh, (each - first) * BLOCK, some)
            leasts = lanes.lesser(leasts, some)
        if first < block:
            if not lanes.bits(leasts <= last):
                continue
            if 0 < k <= BLOCK and not done and (k == 1 or not count):
                # The guess comes first, so that few of a leaf are listed.
                size = (block - first) * BLOCK
                kth = min(kth, lanes.least(leasts) if k == 1 else near_kth(fresh, size, k))
                reach = min(reach, _guess(query, kth))
                last = _last_key(query, reach)
                count -= (count == 1) & (keys[0] > last)
            before = count
            for each in range(first, block):
                some = lanes.load(fresh, (each - first) * BLOCK, BLOCK)
                their = lanes.places(BLOCK, np.uint32) + each * BLOCK
                count = append(keys, points, count, some, their, last)
            if done and most_ineligible(probe) and not len(tables.copies):
                count = _screen(tables, probe, keys, points, before, count)
            if k and (k > 1 or done) and count >= (k if kth == _INFINITE else k + 6 + k // 4):
                kth = min(kth, near_kth(keys, count, k))
                reach = min(reach, _guess(query, kth))
                last = _last_key(query, reach)
                count = drop_beyond(keys, points, count, last)
            if count <= ROOM - _PIECE * BLOCK and (k or not ranks(probe)):
                continue
        _measure(tables, probe, query, keys, points, count)
        if first == block:
            return kth
        reach, count = min(reach, _reach(tables, probe, query)), 0
        last = _last_key(query, reach)


@compiled(inline=True, allocates=False)
def _search(tables: Tables, probe: Probe, point: np.ndarray, norm: float, error: float) -> None:
    query = _Query(point, norm, drift_of(tables, point), error)
    k, passed, done = wanted(probe), 0, np.uint32(0)
    if len(tables.copies):  # Each point stands for several items.
        k = min(k, math.ceil(2 * k * (len(tables.ids) / len(tables.copies))))
    k += min(most_ineligible(probe), 1 + k // 2)
    while True:
        more = 2 * passed + 4 if len(tables.copies) else wanted(probe)
        shell = min(k - passed if passed < k else more, _LARGEST_SHELL)
        guesses = ranks(probe) and tables.norm[IS_TIGHT] and max(k, passed) < _MOST_IN_SHELLS
        kth = _walk(tables, probe, query, shell if guesses else 0, done)
        if not _guess(query, kth) < _reach(tables, probe, query):
            return
        passed, done = passed + shell, np.uint32(kth + 1)


@compiled(allocates=False)
def _search_from(tables: Tables, probe: Probe, point: np.ndarray) -> None:
    wide_vectors()
    _search(tables, probe, point, tables.norm[NORM], tables.norm[ERROR])


@compiled
def _search_by_direction(tables: Tables, probe: Probe) -> None:
    _search_from(tables, probe, as_point(query_row(probe, np.float64), True))


@compiled(allocates=False)
def search(tables: Tables, probe: Probe) -> None:
    wide_vectors()
    row, norm = query_row(probe, np.float64), tables.norm[NORM]
    # Given a constant width and norm, the compiler unrolls every loop over the axes.
    if tables.norm[ERROR]:
        _search_by_direction(tables, probe)
    elif len(row) == 3 and norm == 2.0:
        _search(tables, probe, view(row.ctypes.data, 3, np.float64), 2.0, 0.0)
    elif len(row) == 2 and norm == 2.0:
        _search(tables, probe, view(row.ctypes.data, 2, np.float64), 2.0, 0.0)
    else:
        _search_from(tables, probe, row)
