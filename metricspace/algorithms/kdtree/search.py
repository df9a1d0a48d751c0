"""Searches a KD-tree, the nearer child first.

The walk prunes by a guess at the k-th distance, which it makes from its own keys, and measures the
few candidates that are left at the end. If the guess proves short, it walks again without one.
"""

from __future__ import annotations

import math
from typing import Any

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
from metricspace.kernels import compiled, prefetch, stack, wide_vectors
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


@compiled(inline=True, allocates=False)
def _limit(tables: Tables, probe: Probe) -> float:
    return radius(probe) * (1.0 + tolerance(probe)) + tables.norm[ERROR]


@compiled(inline=True, allocates=False)
def _confirm(tables: Tables, probe: Probe, point: Any, id: int) -> None:
    # A short row is gathered from its block, which is in the processor's cache.
    row, width = stack(_SHORT_ROW, tables.blocks.dtype), tables.blocks.shape[1]
    row = row[: width if width <= _SHORT_ROW and not tables.norm[ERROR] else 0]
    for axis in range(len(row)):
        row[axis] = tables.blocks[point // np.uint32(BLOCK), axis, point % np.uint32(BLOCK)]
    confirm_row(probe, id, row)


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
                _confirm(tables, probe, point, id)
            goes_on = True
        turn += 1


@compiled(inline=True, allocates=False)
def _measure(
    tables: Tables, probe: Probe, keys: np.ndarray, points: np.ndarray, count: int, drift: float
) -> None:
    """Confirm the candidates: nearest first, if that can rule out the rest."""
    order, tied = stack(_ORDER_LENGTH, np.uint32), stack(_MOST_TIED, np.uint32)
    in_order, held = ranks(probe) and count > 1, 0
    if in_order:
        rank(keys, count, order)
    for turn in range(count):
        place = order[turn] if in_order else np.uint32(turn)
        last = last_key(_limit(tables, probe) + drift, tables.blocks.shape[1], tables.norm[NORM])
        if in_order and keys[place] > last | (ROOM - 1):
            break
        point = points[place]
        if len(tables.starts):
            tied[held], held = point, held + 1
            ties = in_order and turn + 1 < count and keys[order[turn + 1]] ^ keys[place] < ROOM
            if not ties or held == _MOST_TIED:
                _confirm_copies(tables, probe, tied[:held])
                held = 0
        elif tables.ids[point] >= first_eligible(probe):
            _confirm(tables, probe, point, np.int64(tables.ids[point]))


@compiled(inline=True, allocates=False)
def _next_leaf(
    tables: Tables, query: np.ndarray, reach: float, nodes: Any, bounds: Any, waiting: int
) -> tuple[int, int, int]:
    """Return the blocks of a leaf in reach, or none; and how many of `nodes` are still waiting."""
    norm = tables.norm[NORM]
    while waiting:
        waiting -= 1
        node = popped = nodes[waiting]
        if bounds[waiting] > reach or (
            reach < np.inf and to_box(tables, node, query, norm) > reach
        ):
            continue
        while tables.nodes[node, RIGHT]:
            beyond = query[tables.nodes[node, AXIS]] - tables.splits[node]
            node, other = node + np.uint64(1), node + tables.nodes[node, RIGHT]
            if beyond > 0.0:
                # The fetch also keeps this a branch, which sorted queries predict well.
                node, other = other, node
                prefetch(tables.splits.ctypes.data + node * np.uint64(tables.splits.itemsize))
            bound = accumulate(0.0, beyond, norm)
            nodes[np.uint64(waiting)], bounds[np.uint64(waiting)] = other, bound
            waiting += bound <= reach
        if node == popped or reach == np.inf or not to_box(tables, node, query, norm) > reach:
            first, stop = span(tables, node)
            return first, stop, waiting
    return 0, 0, 0


@compiled(inline=True, allocates=False)
def _guess(tables: Tables, keys: np.ndarray, count: int, k: int, drift: float) -> float:
    """Return a distance that `k` of these keys' points are within."""
    kth = farthest(near_kth(keys, count, k), tables.blocks.shape[1], tables.norm[NORM])
    return kth + drift + 3.0 * tables.norm[ERROR]


@compiled(inline=True, allocates=False)
def _reaches(tables: Tables, probe: Probe, guess: float, drift: float) -> tuple[float, Any]:
    """Return the reduced distance beyond which a box is ruled out, and the key for a point."""
    limit, norm = min(guess, _limit(tables, probe)), tables.norm[NORM]
    return box_reach(limit, norm), last_key(limit + drift, tables.blocks.shape[1], norm)


@compiled(inline=True, allocates=False)
def _walk(tables: Tables, probe: Probe, query: np.ndarray, k: int) -> float:
    """Search within a guess at the k-th distance, unless `k` is 0, and return the guess."""
    norm, drift = tables.norm[NORM], drift_of(tables, query)
    nodes, bounds = stack(DEEPEST, np.uint64), stack(DEEPEST, np.float64)
    keys, points = stack(LENGTH, np.uint32), stack(LENGTH, np.uint32)
    nodes[0], bounds[0], waiting = 0, 0.0, 1
    guess, block, stop, count = np.inf, 0, 0, 0
    reach, last = _reaches(tables, probe, guess, drift)
    while True:
        if block == stop:
            block, stop, waiting = _next_leaf(tables, query, reach, nodes, bounds, waiting)
            tally(probe, min(stop * BLOCK, len(tables.ids)) - block * BLOCK)
        is_last, before = block == stop, count
        while block < stop and count <= ROOM - BLOCK:
            prefetch(tables.ids.ctypes.data + 4 * BLOCK * block)
            their = lanes.places(BLOCK, np.uint32) + block * BLOCK
            some = lanes.choose(
                their < len(tables.ids), to_block(tables, block, query, norm), NEVER
            )
            count, block = append(keys, points, count, some, their, last), block + 1
        if count and (is_last or block < stop or not k):
            _measure(tables, probe, keys, points, count, drift)
            (reach, last), count = _reaches(tables, probe, guess, drift), 0
        elif count > before and count >= k:
            guess = min(guess, _guess(tables, keys, count, k, drift))
            reach, last = _reaches(tables, probe, guess, drift)
            count = drop_beyond(keys, points, count, last)
        if is_last:
            return guess


@compiled(inline=True, allocates=False)
def _search(tables: Tables, probe: Probe, query: np.ndarray) -> None:
    k, spare = wanted(probe), most_ineligible(probe)
    if len(tables.copies):  # Each point stands for several items.
        k = min(k, math.ceil(2 * k * (len(tables.ids) / len(tables.copies))))
    guesses = ranks(probe) and tables.norm[IS_TIGHT] and spare <= _FEW_INELIGIBLE
    k = k + spare if guesses and k <= _LARGEST_GUESSED_K else 0
    while _walk(tables, probe, query, k) < _limit(tables, probe):
        k = 0


@compiled
def _search_by_direction(tables: Tables, probe: Probe) -> None:
    _search(tables, probe, as_point(query_row(probe, np.float64), True))


@compiled(allocates=False)
def search(tables: Tables, probe: Probe) -> None:
    wide_vectors()
    if tables.norm[ERROR]:
        _search_by_direction(tables, probe)
    else:
        _search(tables, probe, query_row(probe, np.float64))
