"""Searches a KD-tree.

Distances here are *reduced*: squared for the 2-norm. They only filter; each point that passes is
measured again by the metric, which decides.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.tables import BLOCK, FLAT, Tables, span
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros
from metricspace.probe import (
    Probe,
    confirm_row,
    excludes,
    first_eligible,
    offer,
    query_row,
    radius,
    ranks,
    tally,
    tolerance,
    visit,
)

_SHORT_ROW = 16
_WINDOW = 64
_PLACE_BITS = np.uint32(_WINDOW - 1)
_NEVER = np.uint32(0xFFFF_FFFF)
_UNDERFLOW = 1e-300


@compiled(inline=True, allocates=False)
def _accumulate(total: float, difference: float, norm: float) -> float:
    if norm == 2.0:
        return total + difference * difference
    return total + abs(difference) if norm == 1.0 else max(total, abs(difference))


@compiled(inline=True, allocates=False)
def _reach(probe: Probe, norm: float) -> float:
    """Return the reduced distance beyond which a point is ruled out, despite rounding."""
    limit = radius(probe) * (1.0 + tolerance(probe) + 1e-12)
    return _accumulate(_UNDERFLOW, limit, norm) if norm == 2.0 else limit


@compiled(inline=True, allocates=False)
def _to_box(tables: Tables, node: int, query: np.ndarray, norm: float) -> float:
    total, row = 0.0, np.uint64(node)
    for axis in range(len(query)):
        low, high = np.float64(tables.boxes[row, 0, axis]), np.float64(tables.boxes[row, 1, axis])
        total = _accumulate(total, query[axis] - min(max(query[axis], low), high), norm)
    return total


@compiled(inline=True, allocates=False)
def _to_block(tables: Tables, block: int, query: np.ndarray, norm: float) -> Any:
    totals = lanes.splat(0.0, BLOCK)
    for axis in range(len(query)):
        values = lanes.load(tables.blocks, (block * len(query) + axis) * BLOCK, BLOCK)
        differences = lanes.convert(values, np.float64) - query[axis]
        if norm == 2.0:
            totals = lanes.multiply_add(differences, differences, totals)
        elif norm == 1.0:
            totals += lanes.magnitude(differences)
        else:
            totals = lanes.greater(totals, lanes.magnitude(differences))
    return totals


@compiled(inline=True, allocates=False)
def _last_key(probe: Probe, norm: float) -> Any:
    bits = np.float64(_reach(probe, norm)).view(np.uint64)
    return np.uint32(np.uint32(bits >> np.uint64(32)) | _PLACE_BITS)


@compiled(inline=True, allocates=False)
def _confirm(tables: Tables, probe: Probe, point: Any) -> None:
    # A short row is gathered from the block, which is in the processor's cache.
    row, width = stack(_SHORT_ROW, tables.blocks.dtype), tables.blocks.shape[1]
    row = row[: width if width <= _SHORT_ROW else 0]
    for axis in range(len(row)):
        row[axis] = tables.blocks[point // np.uint64(BLOCK), axis, point % np.uint64(BLOCK)]
    confirm_row(probe, tables.ids[point], row)


@compiled(inline=True, allocates=False)
def _scan(
    tables: Tables, probe: Probe, first: int, last: int, query: np.ndarray, norm: float
) -> None:
    """Measure up to a window of blocks at once, then offer their points, nearest first."""
    # The leading bits of a distance sort as it does. With a point's place in the lowest of them,
    # one minimum finds both the next distance and whose it is.
    window = stack(_WINDOW, np.uint32)
    for block in range(last - first):
        bits = lanes.reinterpret(_to_block(tables, first + block, query, norm), np.uint64)
        lanes.store(window, block * BLOCK, lanes.convert(bits >> 32, np.uint32))
    start, places = first * BLOCK, lanes.places(_WINDOW, np.uint32)
    count = min(last * BLOCK, len(tables.ids)) - start
    keys = lanes.load(window, 0, _WINDOW) & ~_PLACE_BITS | places
    keys = lanes.choose(places < count, keys, _NEVER)
    tally(probe, count)
    if not ranks(probe):
        near = lanes.bits(keys <= _last_key(probe, norm))
        while near:
            point, near = np.uint64(start + trailing_zeros(near)), near & (near - np.uint64(1))
            if tables.ids[point] >= first_eligible(probe):
                _confirm(tables, probe, point)
        return
    key = lanes.least(keys)
    while key <= _last_key(probe, norm):
        # Keys up to this one wrap around to the top, so the minimum is the next.
        following = np.uint32(lanes.least(keys - (key + 1)) + key + 1)
        _confirm(tables, probe, np.uint64(start + (key & _PLACE_BITS)))
        if following <= key:
            break
        key = following


@compiled
def _offer_equals(probe: Probe, ids: np.ndarray) -> None:
    distance = visit(probe, ids[0])
    for id in ids[1:]:
        if excludes(probe, distance, id):
            break
        offer(probe, id)


@compiled(allocates=False)
def search(tables: Tables, probe: Probe) -> None:
    query, norm = query_row(probe, np.float64), tables.norm[0]
    depth = trailing_zeros(len(tables.axes))
    nodes, heights, bounds = stack(64, np.int64), stack(64, np.int64), stack(64, np.float64)
    nodes[0], heights[0], bounds[0], waiting = 1, depth, 0.0, 1
    reach = _reach(probe, norm)
    while waiting:
        waiting -= 1
        if bounds[waiting] > reach:
            continue
        node, height = nodes[waiting], heights[waiting]
        if reach < np.inf and _to_box(tables, node, query, norm) > reach:
            continue
        popped = node
        while height > 0 and tables.axes[np.uint64(node)] != FLAT:
            axis = np.uint64(tables.axes[np.uint64(node)])
            beyond = query[axis] - tables.splits[np.uint64(node)]
            node, height = 2 * node, height - 1
            if beyond >= 0.0:
                # The fetch also keeps this a branch, which sorted queries predict well.
                node += 1
                prefetch(tables.splits.ctypes.data + 8 * node * tables.splits.itemsize)
            bound = _accumulate(0.0, beyond, norm)
            nodes[waiting], heights[waiting], bounds[waiting] = node ^ 1, height, bound
            waiting += bound <= reach
        if node != popped and reach < np.inf and _to_box(tables, node, query, norm) > reach:
            continue
        first, last = span(tables, node, height, depth)
        if height:
            _offer_equals(probe, tables.ids[first * BLOCK : last * BLOCK])
        while first < last and not height:
            _scan(tables, probe, first, min(first + _WINDOW // BLOCK, last), query, norm)
            first += _WINDOW // BLOCK
        reach = _reach(probe, norm)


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
