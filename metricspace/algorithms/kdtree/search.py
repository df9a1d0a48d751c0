"""Searches a KD-tree, the nearer child first."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.bounds import (
    accumulate,
    box_reach,
    drift_of,
    last_key,
    to_block,
    to_box,
)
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
from metricspace.views.dense import as_point

_SHORT_ROW = 16
_WINDOW = 128
_PLACE_BITS = np.uint32(_WINDOW - 1)
_NEVER = np.uint32(0xFFFF_FFFF)


@compiled(inline=True, allocates=False)
def _limit(tables: Tables, probe: Probe) -> float:
    return radius(probe) * (1.0 + tolerance(probe)) + tables.norm[1]


@compiled(inline=True, allocates=False)
def _confirm(tables: Tables, probe: Probe, point: Any) -> None:
    # A short row is gathered from the block, which is in the processor's cache.
    row, width = stack(_SHORT_ROW, tables.blocks.dtype), tables.blocks.shape[1]
    row = row[: width if width <= _SHORT_ROW and not tables.norm[1] else 0]
    for axis in range(len(row)):
        row[axis] = tables.blocks[point // np.uint64(BLOCK), axis, point % np.uint64(BLOCK)]
    confirm_row(probe, np.int64(tables.ids[point]), row)


@compiled(inline=True, allocates=False)
def _scan_within(
    tables: Tables, probe: Probe, first: int, last: int, query: np.ndarray, drift: float
) -> None:
    """Offer the points of up to four blocks, in a search whose radius cannot shrink."""
    near, norm = np.uint64(0), tables.norm[0]
    limit = last_key(_limit(tables, probe) + drift, len(query), norm)
    for block in range(last - first):
        keys = to_block(tables, first + block, query, norm)
        near |= lanes.bits(keys <= limit) << np.uint64(block * BLOCK)
    while near:
        point, near = np.uint64(first * BLOCK + trailing_zeros(near)), near & (near - np.uint64(1))
        if point < np.uint64(len(tables.ids)) and tables.ids[point] >= first_eligible(probe):
            _confirm(tables, probe, point)


@compiled(inline=True, allocates=False)
def _scan_nearest(
    tables: Tables, probe: Probe, first: int, last: int, query: np.ndarray, drift: float
) -> None:
    """Measure up to a window of blocks at once, then offer their points, nearest first."""
    # With a point's place in the lowest bits of its key, one minimum finds both.
    window, leasts = stack(_WINDOW, np.uint32), lanes.splat(_NEVER, BLOCK)
    places, norm = lanes.places(BLOCK, np.uint32), tables.norm[0]
    for block in range(last - first):
        keys = to_block(tables, first + block, query, norm) & ~_PLACE_BITS | places + block * BLOCK
        lanes.store(window, block * BLOCK, keys)
        leasts = lanes.lesser(leasts, keys)
    key = lanes.least(leasts)
    while key <= last_key(_limit(tables, probe) + drift, len(query), norm) | _PLACE_BITS:
        point = first * BLOCK + np.int64(key & _PLACE_BITS)
        if point >= len(tables.ids):  # The padding comes last.
            break
        # Keys up to this one wrap around to the top, so the minimum is the next.
        leasts = lanes.splat(_NEVER, BLOCK)
        for block in range(last - first):
            leasts = lanes.lesser(leasts, lanes.load(window, block * BLOCK, BLOCK) - (key + 1))
        following = np.uint32(lanes.least(leasts) + key + 1)
        _confirm(tables, probe, np.uint64(point))
        if following <= key:
            break
        key = following


@compiled
def _offer_equals(probe: Probe, ids: np.ndarray, error: float) -> None:
    distance = visit(probe, np.int64(ids[0])) - 2.0 * error
    for place in range(1, len(ids)):
        id = np.int64(ids[place])
        if excludes(probe, distance, id):
            break
        offer(probe, id)


@compiled(allocates=False)
def _walk(tables: Tables, probe: Probe, query: np.ndarray) -> None:
    norm, depth = tables.norm[0], trailing_zeros(len(tables.axes))
    nodes, heights, bounds = stack(64, np.int64), stack(64, np.int64), stack(64, np.float64)
    nodes[0], heights[0], bounds[0], waiting = 1, depth, 0.0, 1
    reach, drift = box_reach(_limit(tables, probe), norm), drift_of(tables, query)
    while waiting:
        waiting -= 1
        if bounds[waiting] > reach:
            continue
        node, height = nodes[waiting], heights[waiting]
        if reach < np.inf and to_box(tables, node, query, norm) > reach:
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
            bound = accumulate(0.0, beyond, norm)
            nodes[waiting], heights[waiting], bounds[waiting] = node ^ 1, height, bound
            waiting += bound <= reach
        if node != popped and reach < np.inf and to_box(tables, node, query, norm) > reach:
            continue
        first, last = span(tables, node, height, depth)
        if height:
            _offer_equals(probe, tables.ids[first * BLOCK : last * BLOCK], tables.norm[1])
        else:
            tally(probe, min(last * BLOCK, len(tables.ids)) - first * BLOCK)
        while first < last and not height:
            if ranks(probe):
                stop = min(first + _WINDOW // BLOCK, last)
                _scan_nearest(tables, probe, first, stop, query, drift)
            else:
                stop = min(first + 4, last)
                _scan_within(tables, probe, first, stop, query, drift)
            first = stop
        reach = box_reach(_limit(tables, probe), norm)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    _walk(tables, probe, as_point(query_row(probe, np.float64), tables.norm[1] != 0))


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
