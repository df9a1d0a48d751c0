"""Searches a KD-tree, the nearer child first.

The walk prunes by a guess at the k-th distance, which it makes from its own keys, and measures the
few candidates that are left at the end. If the guess proves short, it walks again without one.
"""

from __future__ import annotations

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
from metricspace.algorithms.kdtree.tables import BLOCK, ERROR, IS_TIGHT, NORM, Tables, span
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    confirm_row,
    eligible,
    excludes,
    first_eligible,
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
_LARGEST_GUESSED_K = ROOM // 4
_FEW_INELIGIBLE = 4
_ORDER_LENGTH = LENGTH + BLOCK


@compiled(inline=True, allocates=False)
def _limit(tables: Tables, probe: Probe) -> float:
    return radius(probe) * (1.0 + tolerance(probe)) + tables.norm[ERROR]


@compiled(allocates=False)
def _confirm_copies(probe: Probe, ids: np.ndarray, row: np.ndarray) -> None:
    """Confirm equal items, whose ids rise. They tie, so once k are in, the rest can only lose."""
    passed = done = 0
    while done < len(ids):
        id = np.int64(ids[done])
        if passed >= wanted(probe) and excludes(probe, radius(probe), id):
            break
        if eligible(probe, id):
            passed += 1
            confirm_row(probe, id, row)
        done += 1
    tally(probe, max(passed - 1, 0))


@compiled(allocates=False)
def _measure(
    tables: Tables, probe: Probe, keys: np.ndarray, points: np.ndarray, count: int, drift: float
) -> None:
    """Confirm the candidates: nearest first, if that can rule out the rest."""
    wide_vectors()
    order, room = stack(_ORDER_LENGTH, np.uint32), stack(_SHORT_ROW, tables.blocks.dtype)
    width, in_order = tables.blocks.shape[1], ranks(probe) and count > 1
    # A short row is gathered from its block, which is in the processor's cache.
    row = room[: width if width <= _SHORT_ROW and not tables.norm[ERROR] else 0]
    if in_order:
        rank(keys, count, order)
    for turn in range(count):
        place = order[turn] if in_order else np.uint32(turn)
        last = last_key(_limit(tables, probe) + drift, width, tables.norm[NORM])
        if in_order and keys[place] > last | (ROOM - 1):
            break
        point = np.uint64(points[place])
        for axis in range(len(row)):
            row[axis] = tables.blocks[point // np.uint64(BLOCK), axis, point % np.uint64(BLOCK)]
        id = np.int64(tables.ids[point])
        if len(tables.starts):
            copies = tables.copies[tables.starts[id] : tables.starts[id + 1]]
            _confirm_copies(probe, copies, row)
        elif id >= first_eligible(probe):
            confirm_row(probe, id, row)


@compiled(allocates=False)
def _walk(tables: Tables, probe: Probe, query: np.ndarray, k: int) -> float:
    """Search within a guess at the k-th distance, unless `k` is 0, and return the guess."""
    wide_vectors()
    norm, depth, width = tables.norm[NORM], trailing_zeros(len(tables.axes)), len(query)
    nodes, heights, bounds = stack(64, np.int64), stack(64, np.int64), stack(64, np.float64)
    nodes[0], heights[0], bounds[0], waiting = 1, depth, 0.0, 1
    keys, points, count = stack(LENGTH, np.uint32), stack(LENGTH, np.uint32), 0
    guess, limit, drift = np.inf, _limit(tables, probe), drift_of(tables, query)
    reach, last = box_reach(limit, norm), last_key(limit + drift, width, norm)
    while waiting:
        waiting -= 1
        if bounds[waiting] > reach:
            continue
        node, height = nodes[waiting], heights[waiting]
        if reach < np.inf and to_box(tables, node, query, norm) > reach:
            continue
        popped = node
        while height > 0:
            axis = np.uint64(tables.axes[np.uint64(node)])
            beyond = query[axis] - tables.splits[np.uint64(node)]
            node, height = 2 * node, height - 1
            if beyond > 0.0:
                # The fetch also keeps this a branch, which sorted queries predict well.
                node += 1
                prefetch(tables.splits.ctypes.data + 8 * node * tables.splits.itemsize)
            bound = accumulate(0.0, beyond, norm)
            nodes[waiting], heights[waiting], bounds[waiting] = node ^ 1, height, bound
            waiting += bound <= reach
        if node != popped and reach < np.inf and to_box(tables, node, query, norm) > reach:
            continue

        first, stop = span(tables, node, 0, depth)
        tally(probe, min(stop * BLOCK, len(tables.ids)) - first * BLOCK)
        before = count
        for block in range(first, stop):
            if count > ROOM - BLOCK:
                _measure(tables, probe, keys, points, count, drift)
                count, before = 0, -1
            their = lanes.places(BLOCK, np.uint32) + block * BLOCK
            some = lanes.choose(
                their < len(tables.ids), to_block(tables, block, query, norm), NEVER
            )
            count = append(keys, points, count, some, their, last)
        if count == before or count < k:
            continue
        if k:
            kth = farthest(near_kth(keys, count, k), width, norm)
            guess = min(guess, kth + drift + 3.0 * tables.norm[ERROR])
        else:
            _measure(tables, probe, keys, points, count, drift)
            count = 0
        limit = min(guess, _limit(tables, probe))
        reach, last = box_reach(limit, norm), last_key(limit + drift, width, norm)
        count = drop_beyond(keys, points, count, last)
    _measure(tables, probe, keys, points, count, drift)
    return guess


@compiled
def search(tables: Tables, probe: Probe) -> None:
    query = as_point(query_row(probe, np.float64), tables.norm[ERROR] != 0)
    # Each point of a tree of copies stands for several items.
    points = -(-2 * wanted(probe) * len(tables.ids) // max(len(tables.copies), 1))
    k = min(wanted(probe), points) + most_ineligible(probe)
    guesses = ranks(probe) and tables.norm[IS_TIGHT] and most_ineligible(probe) <= _FEW_INELIGIBLE
    guess = _walk(tables, probe, query, k if guesses and k <= _LARGEST_GUESSED_K else 0)
    if _limit(tables, probe) > guess:
        _walk(tables, probe, query, 0)


@compiled
def leaf_order(tables: Tables, queries: np.ndarray) -> np.ndarray:
    """Sort queries by where they fall in the tree, to a depth that leaves a few in each node."""
    nodes, level = np.ones(len(queries), np.uint32), 0
    while 2 << level <= min(len(tables.axes), len(queries) // 2):
        level += 1
    for start in range(0, len(queries), 256):
        some, rows = nodes[start : start + 256], queries[start : start + 256]
        for _ in range(level):
            for number in range(len(some)):
                node = some[number]
                axis = np.uint32(tables.axes[node])
                some[number] = 2 * node + (rows[number, axis] >= tables.splits[node])
    starts = np.zeros((2 << level) + 1, np.uint32)
    for node in nodes:
        starts[node + np.uint32(1)] += 1
    starts, order = np.cumsum(starts), np.empty(len(queries), np.int64)
    for number in range(len(nodes)):
        order[starts[nodes[number]]] = number
        starts[nodes[number]] += np.uint64(1)
    return order
