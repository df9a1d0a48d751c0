"""Lists the pairs of points that may be within a radius, a leaf against a leaf.

One walk of the tree then serves all the points of a leaf, and each pair is looked at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.kdtree.bounds import (
    accumulate,
    accumulate_lanes,
    as_keys,
    box_reach,
    last_key,
    to_block,
)
from metricspace.algorithms.kdtree.tables import (
    BLOCK,
    DEEPEST,
    NORM,
    RIGHT,
    STOP,
    Tables,
    span,
)
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors

_RUN = 8
_RUNS_A_PART = 16
_WORTH_HALVING = 100_000


@compiled(inline=True, allocates=False)
def _between_boxes(ours: np.ndarray, theirs: np.ndarray, norm: float) -> float:
    total = 0.0
    for axis in range(ours.shape[1]):
        below = np.float64(ours[0, axis]) - theirs[1, axis]
        above = np.float64(theirs[0, axis]) - ours[1, axis]
        total = accumulate(total, max(below, above, 0.0), norm)
    return total


@compiled(inline=True, allocates=False)
def _block_to_box(block: np.ndarray, box: np.ndarray, norm: float) -> Any:
    totals = lanes.splat(block.dtype.type(0), BLOCK)
    for axis in range(len(block)):
        values = lanes.load(block, axis * BLOCK, BLOCK)
        nearest = lanes.lesser(lanes.greater(values, box[0, axis]), box[1, axis])
        totals = accumulate_lanes(totals, values - nearest, norm)
    return as_keys(totals)


@compiled(inline=True, allocates=False)
def _join_block(
    tables: Tables, norm: float, block: int, leaf: int, limit: int, found: np.ndarray, count: int
) -> int:
    """Add the pairs of a block's points with the later points of a leaf; return the new count."""
    ids, one = tables.ids, np.uint64(1)
    first, last = span(tables, leaf)
    near = lanes.bits(_block_to_box(tables.blocks[block], tables.boxes[leaf], norm) <= limit)
    while near:
        place, near = trailing_zeros(near), near & (near - one)
        point, query = block * BLOCK + place, tables.blocks[block, :, place]
        for start in range(max(first, block), last, 2):
            close = lanes.bits(to_block(tables, start, query, norm) <= limit)
            if start + 1 < last:
                more = lanes.bits(to_block(tables, start + 1, query, norm) <= limit)
                close |= more << np.uint64(BLOCK)
            if start == block:
                close &= ~one << np.uint64(place)
            while close:
                other, close = start * BLOCK + trailing_zeros(close), close & (close - one)
                if other < len(ids) and count < len(found):
                    ours, theirs = (
                        np.uint64(ids[np.uint64(point)]),
                        np.uint64(ids[np.uint64(other)]),
                    )
                    found[np.uint64(count)] = min(ours, theirs) << np.uint64(32) | max(ours, theirs)
                    count += 1
    return count


@compiled(inline=True, allocates=False)
def _join_leaves(
    tables: Tables, norm: float, leaves: np.ndarray, radius: float, found: np.ndarray
) -> int:
    """Pair some leaves with themselves and all later ones, until `found` is full."""
    count: Any = np.int64(0)
    reach = box_reach(radius, norm)
    limit, nodes = last_key(reach, tables.blocks.shape[1]), stack(DEEPEST, np.int64)
    for leaf in leaves:
        first, last = span(tables, leaf)
        # What comes after a leaf lies under the right children that the way to it passes by.
        node: Any = 0
        waiting = 0
        while node != leaf:
            right = nodes[waiting] = node + np.int64(tables.nodes[node, RIGHT])
            node, waiting = (node + 1, waiting + 1) if leaf < right else (right, waiting)
        nodes[waiting], waiting = leaf, waiting + 1
        while waiting and count < len(found):
            waiting -= 1
            node = nodes[waiting]
            if _between_boxes(tables.boxes[leaf], tables.boxes[node], norm) > reach:
                continue
            if tables.nodes[node, RIGHT]:
                nodes[waiting], nodes[waiting + 1] = node + tables.nodes[node, RIGHT], node + 1
                waiting += 2
                continue
            for block in range(first, last):
                if count < len(found):
                    count = _join_block(tables, norm, block, node, limit, found, count)
    return count


@compiled(allocates=False)
def _join(tables: Tables, leaves: np.ndarray, radius: float, found: np.ndarray) -> int:
    wide_vectors()
    # Where it knows the width and the norm, the compiler unrolls every loop over the axes.
    if tables.blocks.shape[1] == tables.boxes.shape[2] == 3 and tables.norm[NORM] == 2.0:
        return _join_leaves(tables, 2.0, leaves, radius, found)
    return _join_leaves(tables, tables.norm[NORM], leaves, radius, found)


def close_pairs(
    space: ms.Space, tables: Tables, radius: float, most: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what `Algorithm.candidate_pairs` does."""
    leaves = np.flatnonzero((tables.nodes[:, RIGHT] == 0) & (tables.nodes[:, STOP] > 0))
    runs = np.arange(0, len(leaves), _RUN)[:, None] + np.arange(_RUN)
    # Each part takes runs of leaves from all over the tree, so too many pairs show in the first.
    parts = max(len(runs) // _RUNS_A_PART, 1)
    room = min(2 * most // parts, len(space) ** 2) + 1
    pieces: list[np.ndarray] = []
    total = np.zeros(parts, np.int64)

    def join_part(part: int) -> None:
        if total.max() < room and total.sum() <= most:
            found = np.empty(room, np.int64)
            places = runs[part::parts]
            total[part] = _join(tables, leaves[places[places < len(leaves)]], radius, found)
            pieces.append(found[: total[part]].copy())  # The next part can then reuse the room.

    space.in_parallel(join_part, parts)
    if total.max() == room or total.sum() > most:
        return None
    firsts = np.concatenate(pieces)
    keys = firsts.view(np.uint64)
    if len(keys) > _WORTH_HALVING:
        keys.partition(half := len(keys) // 2)
        space.in_parallel(lambda side: np.split(keys, [half])[side].sort(), 2)
    else:
        keys.sort()
    seconds = firsts & 0xFFFF_FFFF
    keys >>= np.uint64(32)
    return firsts, seconds  # The core would copy views.
