"""Searches a KD-tree.

Distances here are *reduced*: squared for the 2-norm. They only filter; each point that passes is
measured again by the metric, which decides.
"""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.kdtree.tables import BLOCK, FLAT, Tables, span
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    confirm,
    excludes,
    offer,
    query_row,
    radius,
    tally,
    tolerance,
    visit,
)

_WINDOW = 64
_PLACE_BITS = np.uint64(_WINDOW - 1)
_NEVER = np.uint64(0xFFFF_FFFF_FFFF_FFFF)
_UNDERFLOW = 1e-300


@compiled(inline=True)
def _accumulate(total: float, difference: float, norm: float) -> float:
    if norm == 2.0:
        return total + difference * difference
    return total + abs(difference) if norm == 1.0 else max(total, abs(difference))


@compiled(inline=True)
def _reach(probe: Probe, norm: float) -> float:
    """Return the reduced distance beyond which a point is ruled out, despite rounding."""
    limit = radius(probe) * (1.0 + tolerance(probe) + 1e-12)
    return _accumulate(_UNDERFLOW, limit, norm) if norm == 2.0 else limit


@compiled(inline=True)
def _to_box(tables: Tables, node: int, query: np.ndarray, norm: float) -> float:
    total, row = 0.0, np.uint64(node)
    for axis in range(len(query)):
        low, high = np.float64(tables.boxes[row, 0, axis]), np.float64(tables.boxes[row, 1, axis])
        total = _accumulate(total, query[axis] - min(max(query[axis], low), high), norm)
    return total


@compiled(inline=True)
def _scan(
    tables: Tables, probe: Probe, first: int, last: int, query: np.ndarray, norm: float
) -> None:
    """Measure up to a window of blocks at once, then offer their points, nearest first."""
    totals = stack(_WINDOW, np.float64)
    for lane in range(_WINDOW):
        totals[lane] = 0.0
    for block in range(last - first):
        sums = totals[block * BLOCK :]
        for axis in range(len(query)):
            values, target = tables.blocks[np.uint64(first + block), axis], query[axis]
            if norm == 2.0:
                for lane in range(BLOCK):
                    sums[lane] = _accumulate(sums[lane], values[lane] - target, 2.0)
            else:
                for lane in range(BLOCK):
                    sums[lane] = _accumulate(sums[lane], values[lane] - target, norm)
    ids = tables.ids[first * BLOCK : last * BLOCK]
    tally(probe, len(ids))

    # The bits of a distance sort as it does. With a point's place in the lowest of them, one
    # minimum finds both the next distance and whose it is.
    keys = stack(_WINDOW, np.uint64)
    for lane in range(_WINDOW):
        key = np.float64(totals[lane]).view(np.uint64) & ~_PLACE_BITS | np.uint64(lane)
        keys[lane] = key if lane < len(ids) else _NEVER
    least = np.uint64(0)
    for _ in range(len(ids)):
        step = _NEVER
        for lane in range(_WINDOW):
            step = min(step, keys[lane] - least)  # Those below `least` wrap around, and lose.
        key = least + step
        if key > np.float64(_reach(probe, norm)).view(np.uint64) | _PLACE_BITS:
            break
        confirm(probe, ids[key & _PLACE_BITS])
        least = key + np.uint64(1)


@compiled
def _offer_equals(probe: Probe, ids: np.ndarray) -> None:
    distance = visit(probe, ids[0])
    for id in ids[1:]:
        if excludes(probe, distance, id):
            break
        offer(probe, id)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    wide_vectors()
    query, norm = query_row(probe, np.float64), tables.norm[0]
    depth = trailing_zeros(len(tables.axes))
    nodes, heights, bounds = stack(64, np.int64), stack(64, np.int64), stack(64, np.float64)
    nodes[0], heights[0], bounds[0], waiting = 1, depth, 0.0, 1
    while waiting:
        waiting -= 1
        node, height, reach = nodes[waiting], heights[waiting], _reach(probe, norm)
        if bounds[waiting] > reach or _to_box(tables, node, query, norm) > reach:
            continue
        popped = node
        while height > 0 and tables.axes[np.uint64(node)] != FLAT:
            axis = np.uint64(tables.axes[np.uint64(node)])
            beyond = query[axis] - tables.splits[np.uint64(node)]
            node, height = 2 * node + (beyond >= 0.0), height - 1
            bound = _accumulate(0.0, beyond, norm)
            nodes[waiting], heights[waiting], bounds[waiting] = node ^ 1, height, bound
            waiting += bound <= reach
        if node != popped and reach < np.inf and _to_box(tables, node, query, norm) > reach:
            continue
        first, last = span(tables, node, height, depth)
        if height:
            _offer_equals(probe, tables.ids[first * BLOCK : last * BLOCK])
            continue
        while first < last:
            _scan(tables, probe, first, min(first + _WINDOW // BLOCK, last), query, norm)
            first += _WINDOW // BLOCK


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
                axis = np.uint32(max(tables.axes[node], 0))
                some[number] = 2 * node + (rows[number, axis] >= tables.splits[node])
    starts = np.zeros((2 << level) + 1, np.uint32)
    for node in nodes:
        starts[node + np.uint32(1)] += 1
    starts, order = np.cumsum(starts), np.empty(len(queries), np.int64)
    for number in range(len(nodes)):
        order[starts[nodes[number]]] = number
        starts[nodes[number]] += np.uint64(1)
    return order
