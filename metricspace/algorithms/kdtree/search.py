"""Searches a KD-tree, the nearer child first.

The walk prunes by a guess at the k-th distance, which it makes from its own keys, and measures the
few candidates that are left at the end. If the guess proves short, it walks again without one.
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
    farthest,
    last_key,
    to_block,
    to_box,
)
from metricspace.algorithms.kdtree.candidates import (
    LENGTH,
    NEVER,
    ROOM,
    append,
    drop_beyond,
    near_kth,
    rank,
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
    span,
)
from metricspace.kernels import compiled, prefetch, stack, view, wide_vectors
from metricspace.probe import (
    Probe,
    confirm_row,
    excludes,
    first_eligible,
    most_ineligible,
    query_row,
    radius,
    ranks,
    tally,
    tolerance,
    visit,
    wanted,
)
from metricspace.views.dense import as_point

_SHORT_ROW = 16
_LARGEST_GUESSED_K = ROOM // 4
_FEW_INELIGIBLE = 4
_MOST_TIED = 32
_ORDER_LENGTH = LENGTH + BLOCK


class _Query(NamedTuple):
    point: np.ndarray
    norm: float
    drift: float
    """See `drift_of`."""


@compiled(inline=True, allocates=False)
def _limit(tables: Tables, probe: Probe) -> float:
    return radius(probe) * (1.0 + tolerance(probe)) + tables.norm[ERROR]


@compiled(inline=True, allocates=False)
def _confirm(tables: Tables, probe: Probe, width: int, point: Any, id: int) -> None:
    # A short row is gathered from its block, which is in the processor's cache.
    row = stack(_SHORT_ROW, tables.blocks.dtype)
    for axis in range(min(width, _SHORT_ROW)):
        row[axis] = tables.blocks[point // np.uint32(BLOCK), axis, point % np.uint32(BLOCK)]
    confirm_row(probe, id, row[: width if width <= _SHORT_ROW and not tables.norm[ERROR] else 0])


@compiled(allocates=False)
def _confirm_copies(tables: Tables, probe: Probe, points: np.ndarray) -> None:
    """Confirm the items of a few points that may tie. Taken in turns, their ids mostly rise."""
    distances, enough = stack(_MOST_TIED, np.float64), wanted(probe) + most_ineligible(probe)
    turn, goes_on = 0, True
    while goes_on:
        goes_on = False
        for place, point in enumerate(points):
            group = tables.ids[point]
            if tables.starts[group] + turn >= tables.starts[group + 1]:
                continue
            id = np.int64(tables.copies[tables.starts[group] + turn])
            if not turn:
                distances[place] = visit(probe, id)
            # Once k copies are in, a later one can only win a place by its id.
            elif excludes(probe, radius(probe) if turn >= enough else distances[place], id):
                continue
            elif id >= first_eligible(probe):
                tally(probe, 1)
                _confirm(tables, probe, tables.blocks.shape[1], point, id)
            goes_on = True
        turn += 1


@compiled(inline=True, allocates=False)
def _measure(
    tables: Tables, probe: Probe, query: _Query, keys: np.ndarray, points: np.ndarray, count: int
) -> None:
    """Confirm the candidates: nearest first, if that can rule out the rest."""
    order, tied = stack(_ORDER_LENGTH, np.uint32), stack(_MOST_TIED, np.uint32)
    in_order, held = ranks(probe) and count > 1, 0
    if in_order:
        rank(keys, count, order)
    for turn in range(count):
        place = order[turn] if in_order else np.uint32(turn)
        if in_order and keys[place] > _reaches(tables, probe, query, np.inf)[1] | (ROOM - 1):
            break
        point = points[place]
        if len(tables.starts):
            tied[held], held = point, held + 1
            ties = in_order and turn + 1 < count and keys[order[turn + 1]] ^ keys[place] < ROOM
            if not ties or held == _MOST_TIED:
                _confirm_copies(tables, probe, tied[:held])
                held = 0
        elif tables.ids[point] >= first_eligible(probe):
            _confirm(tables, probe, len(query.point), point, np.int64(tables.ids[point]))


@compiled(inline=True, allocates=False)
def _next_leaf(
    tables: Tables, query: _Query, reach: float, nodes: Any, bounds: Any, waiting: int
) -> tuple[int, int, int]:
    """Return the blocks of a leaf in reach, or none; and how many of `nodes` are still waiting."""
    point, norm = query.point, query.norm
    while waiting:
        waiting -= 1
        node = popped = nodes[waiting]
        if bounds[waiting] > reach or (
            reach < np.inf and to_box(tables, node, point, norm) > reach
        ):
            continue
        while tables.nodes[node, RIGHT]:
            beyond = point[tables.nodes[node, AXIS]] - tables.splits[node]
            node, other = node + np.uint64(1), node + tables.nodes[node, RIGHT]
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
def _guess(tables: Tables, query: _Query, key: Any) -> float:
    """Return a distance that the points of this key, and of lesser ones, are within."""
    limit = farthest(np.uint32(key).view(np.float32), len(query.point), query.norm)
    return limit + query.drift + 3.0 * tables.norm[ERROR]


@compiled(inline=True, allocates=False)
def _least_key(tables: Tables, query: _Query, first: int, stop: int) -> Any:
    leasts = lanes.splat(NEVER, BLOCK)
    for block in range(first, stop):
        leasts = lanes.lesser(leasts, to_block(tables, block, query.point, query.norm))
    return lanes.least(leasts)


@compiled(inline=True, allocates=False)
def _reaches(tables: Tables, probe: Probe, query: _Query, guess: float) -> tuple[float, Any]:
    """Return the reduced distance beyond which a box is ruled out, and the key for a point."""
    limit, norm = min(guess, _limit(tables, probe)), query.norm
    return box_reach(limit, norm), last_key(limit + query.drift, len(query.point), norm)


@compiled(inline=True, allocates=False)
def _walk(tables: Tables, probe: Probe, query: _Query, k: int) -> float:
    """Search within a guess at the k-th distance, unless `k` is 0, and return the guess."""
    nodes, bounds = stack(DEEPEST, np.uint64), stack(DEEPEST, np.float64)
    keys, points = stack(LENGTH, np.uint32), stack(LENGTH, np.uint32)
    nodes[0], bounds[0], waiting = 0, 0.0, 1
    guess, block, stop, count = np.inf, 0, 0, 0
    reach, last = _reaches(tables, probe, query, guess)
    while True:
        if block == stop:
            block, stop, waiting = _next_leaf(tables, query, reach, nodes, bounds, waiting)
            tally(probe, min(stop * BLOCK, len(tables.ids)) - block * BLOCK)
            if k == 1 and block < stop:
                # A look at the leaf's nearest point gives the guess, or saves listing any.
                least = _least_key(tables, query, block, stop)
                if least > last:
                    block = stop
                    continue
                guess = min(guess, _guess(tables, query, least))
                reach, last = _reaches(tables, probe, query, guess)
                count = drop_beyond(keys, points, count, last)
        is_last, before = block == stop, count
        while block < stop and count <= ROOM - BLOCK:
            prefetch(tables.ids.ctypes.data + 4 * BLOCK * block)
            their = lanes.places(BLOCK, np.uint32) + block * BLOCK
            some = to_block(tables, block, query.point, query.norm)
            some = lanes.choose(their < len(tables.ids), some, NEVER)
            count, block = append(keys, points, count, some, their, last), block + 1
        if count and (is_last or block < stop or not k):
            _measure(tables, probe, query, keys, points, count)
            (reach, last), count = _reaches(tables, probe, query, guess), 0
        elif count > before and count >= k > 1:
            guess = min(guess, _guess(tables, query, near_kth(keys, count, k)))
            reach, last = _reaches(tables, probe, query, guess)
            count = drop_beyond(keys, points, count, last)
        if is_last:
            return guess


@compiled(inline=True, allocates=False)
def _search(tables: Tables, probe: Probe, point: np.ndarray, norm: float) -> None:
    query = _Query(point, norm, drift_of(tables, point))
    k, spare = wanted(probe), most_ineligible(probe)
    if len(tables.copies):  # Each point stands for several items.
        k = min(k, math.ceil(2 * k * (len(tables.ids) / len(tables.copies))))
    guesses = ranks(probe) and tables.norm[IS_TIGHT] and spare <= _FEW_INELIGIBLE
    k = k + spare if guesses and k <= _LARGEST_GUESSED_K else 0
    while _walk(tables, probe, query, k) < _limit(tables, probe):
        k = 0


@compiled(allocates=False)
def _search_from(tables: Tables, probe: Probe, point: np.ndarray) -> None:
    wide_vectors()
    _search(tables, probe, point, tables.norm[NORM])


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
        _search(tables, probe, view(row.ctypes.data, 3, np.float64), 2.0)
    elif len(row) == 2 and norm == 2.0:
        _search(tables, probe, view(row.ctypes.data, 2, np.float64), 2.0)
    else:
        _search_from(tables, probe, row)
