"""Builds a KD-tree: each node is cut near the middle of its longest side, between two blocks.

Cutting at the median would leave a far point in every leaf of heavy-tailed data. A child still gets
an eighth of the points at least, which bounds the depth.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.copies import NO_COPIES
from metricspace.algorithms.kdtree.tables import (
    AXIS,
    BLOCK,
    DEEPEST,
    FIRST,
    LEFT,
    RIGHT,
    STOP,
    Tables,
    span,
)
from metricspace.kernels import compiled, popcount, stack, wide_vectors

_POINTS_A_THREAD = 32768
_PARALLEL_PARTS = 16
_DEEPEST_UNEVEN = DEEPEST - 32
_NEAR_MIDDLE = 48
"""How many of a node's keys, if they are spread evenly, count as near its middle."""


class _Work(NamedTuple):
    columns: np.ndarray
    """(axis, point): the coordinates, which are put in tree order."""
    scratch: np.ndarray
    spare_ids: np.ndarray
    marks: np.ndarray


@compiled(inline=True, allocates=False)
def _enclose(columns: np.ndarray, start: int, stop: int, box: np.ndarray) -> None:
    for axis in range(len(columns)):
        low = high = lanes.splat(columns[axis, start], BLOCK)
        for place in range(start, stop, BLOCK):
            values = lanes.load(columns[axis], place, BLOCK)
            low = lanes.lesser(low, values)
            high = lanes.choose(values < np.inf, lanes.greater(high, values), high)
        box[0, axis], box[1, axis] = lanes.least(low), -lanes.least(0 - high)


@compiled(inline=True, allocates=False)
def _select(values: np.ndarray, count: int, rank: int, scratch: np.ndarray) -> tuple[float, int]:
    """Return the value of this rank among the first `count`, and how many are below it.

    `values` must be whole blocks long. Only `scratch` is written to.
    """
    source, passed, state = values, 0, np.uint64(count)
    trio, places = stack(3, values.dtype), lanes.places(BLOCK, np.int32)
    while True:
        # The median of three random values, so that no order of the input is a bad one.
        for pick in range(3):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            trio[pick] = source[((state >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)]
        pivot = max(min(trio[0], trio[1]), min(max(trio[0], trio[1]), trio[2]))
        below = above = kept = 0
        for place in range(0, count, BLOCK):
            some, real = lanes.load(source, place, BLOCK), places < min(count - place, BLOCK)
            below += popcount(lanes.bits((some < pivot) & real))
            above += popcount(lanes.bits((some > pivot) & real))
        lower = rank < passed + below
        if not lower and rank < passed + count - above:
            return pivot, passed + below
        for place in range(0, count, BLOCK):
            some = lanes.load(source, place, BLOCK)
            keep = some < pivot if lower else some > pivot
            kept += lanes.store_where(scratch, kept, some, keep)
        passed += 0 if lower else count - above
        source, count = scratch, below if lower else above


@compiled(inline=True, allocates=False)
def _mark_left(keys: np.ndarray, split: float, ties_left: int, marks: np.ndarray) -> None:
    """Set a bit for each key below `split`, and for the first `ties_left` that equal it."""
    for block in range(len(keys) // BLOCK):
        some = lanes.load(keys, block * BLOCK, BLOCK)
        left, tied = np.int64(lanes.bits(some < split)), np.int64(lanes.bits(some == split))
        while tied and ties_left:
            left, tied, ties_left = left | (tied & -tied), tied & (tied - 1), ties_left - 1
        marks[block] = left


@compiled(allocates=False)
def _partition(values: np.ndarray, marks: np.ndarray, scratch: np.ndarray) -> None:
    """Move the marked values to the front. It is stable, so equal points stay in order of id."""
    wide_vectors()
    left, right, flags = 0, 0, 1 << lanes.places(BLOCK, np.uint16)
    for block in range(len(values) // BLOCK):
        some, marked = lanes.load(values, block * BLOCK, BLOCK), flags & marks[block]
        left += lanes.store_where(values, left, some, marked != 0)
        right += lanes.store_where(scratch, right, some, marked == 0)
    for place in range(0, right, BLOCK):
        lanes.store(values, left + place, lanes.load(scratch, place, BLOCK))


@compiled(inline=True, allocates=False)
def _cut(
    keys: np.ndarray, low: float, high: float, fewest: int, scratch: np.ndarray
) -> tuple[int, float, int]:
    """Cut between the two blocks nearest the middle of the range, leaving `fewest` on each side.

    Returns how many blocks go left, the least key that goes right, and how many are below it.
    """
    middle, margin = 0.5 * low + 0.5 * high, (0.5 * high - 0.5 * low) * (_NEAR_MIDDLE / len(keys))
    below_middle = passed = near = 0
    for place in range(0, len(keys), BLOCK):
        some = lanes.load(keys, place, BLOCK)
        below_middle += popcount(lanes.bits(some < middle))
        passed += popcount(lanes.bits(some < middle - margin))
        is_near = (some >= middle - margin) & (some <= middle + margin)
        near += lanes.store_where(scratch, near, some, is_near)
    left = min(max((below_middle + BLOCK // 2) // BLOCK, fewest), len(keys) // BLOCK - fewest)
    # The key of that rank is usually one of the few near the middle.
    among = scratch
    if not 0 <= left * BLOCK - passed < near:
        among, near, passed = keys, len(keys), 0
    split, below = _select(among, near, left * BLOCK - passed, scratch)
    return left, split, passed + below


@compiled(allocates=False)
def _grow(tables: Tables, work: _Work, root: int, depth: int, least: int, whole: bool) -> None:
    """Split `root`, whose range is set, and with `whole` its descendants; fill in the leaves.

    A leaf has `least` blocks or more, so a subtree takes under two nodes for each `least` blocks.
    """
    wide_vectors()
    # Each thread uses the part of the scratch that lies under its own root.
    columns, own = work.columns, np.int64(tables.nodes[root, FIRST])
    scratch, spare_ids = work.scratch[own * BLOCK :], work.spare_ids[own * BLOCK :]
    marks = work.marks[own:]
    nodes, depths, waiting = stack(DEEPEST, np.int64), stack(DEEPEST, np.int64), 1
    nodes[0], depths[0] = root, depth
    while waiting:
        waiting -= 1
        node, level = nodes[waiting], depths[waiting]
        first, last = span(tables, node)
        start, stop, box, longest = first * BLOCK, last * BLOCK, tables.boxes[node], 0
        _enclose(columns, start, stop, box)
        for axis in range(len(columns)):
            if box[1, axis] - box[0, axis] > box[1, longest] - box[0, longest]:
                longest = axis
        if last - first < 2 * least or box[0, longest] == box[1, longest]:
            for row in range(first * len(columns), last * len(columns)):
                block, axis = divmod(row, len(columns))
                lanes.store(
                    tables.blocks, row * BLOCK, lanes.load(columns[axis], block * BLOCK, BLOCK)
                )
            continue

        keys = columns[longest][start:stop]
        fewest = max(least, (last - first) // (8 if level < _DEEPEST_UNEVEN else 2))
        left, split, below = _cut(keys, box[0, longest], box[1, longest], fewest, scratch)
        _mark_left(keys, split, left * BLOCK - below, marks)
        for axis in range(len(columns)):
            _partition(columns[axis][start:stop], marks, scratch)
        _partition(tables.ids[start:stop], marks, spare_ids)

        right = node + 2 * (left // least)
        tables.nodes[node, AXIS], tables.nodes[node, LEFT] = longest, 1
        tables.nodes[node, RIGHT] = right - node
        tables.nodes[node + 1, FIRST], tables.nodes[node + 1, STOP] = first, first + left
        tables.nodes[right, FIRST], tables.nodes[right, STOP] = first + left, last
        tables.splits[node] = split
        if whole:
            nodes[waiting], nodes[waiting + 1] = right, node + 1
            depths[waiting] = depths[waiting + 1] = level + 1
            waiting += 2


def least_blocks(leaf_size: int) -> int:
    return max(leaf_size // BLOCK, 1)


def build(space: ms.Space, rows: np.ndarray, leaf_size: int, norm: np.ndarray) -> Tables:
    (size, width), blocks = rows.shape, -(-len(rows) // BLOCK)
    dtype = np.promote_types(rows.dtype, np.float32)
    least, padded = min(least_blocks(leaf_size), blocks), blocks * BLOCK
    count = 2 * (blocks // least) - 1
    work = _Work(
        columns=np.empty((width, padded), dtype),
        scratch=np.empty(padded, dtype),
        spare_ids=np.empty(padded, np.uint32),
        marks=np.empty(blocks, np.uint16),
    )
    # Infinite padding sorts last at every split, so it stays at the end.
    work.columns[:, :size], work.columns[:, size:] = rows.T, np.inf
    tables = Tables(
        blocks=aligned_zeros((blocks, width, BLOCK), dtype),
        ids=np.arange(padded, dtype=np.uint32),
        nodes=np.zeros((count, 5), np.uint32),
        splits=np.zeros(count, dtype),
        boxes=np.zeros((count, 2, width), dtype),
        norm=norm,
        copies=NO_COPIES,
    )
    tables.nodes[0, STOP] = blocks
    large = max(2 * _POINTS_A_THREAD, size // _PARALLEL_PARTS)

    def grow(roots: list[int], depth: int) -> list[int]:
        """Grow the small subtrees whole, split the others, and return the children of those."""
        ranges = (tables.nodes[node, FIRST:].tolist() for node in roots)
        small = [BLOCK * (stop - first) < large for first, stop in ranges]
        space.in_parallel(
            lambda i: _grow(tables, work, roots[i], depth, least, small[i]), len(roots)
        )
        split = [node for node, whole in zip(roots, small, strict=True) if not whole]
        return [
            child
            for node in split
            if (right := int(tables.nodes[node, RIGHT]))
            for child in (node + 1, node + right)
        ]

    roots, depth = [0], 0
    while roots := grow(roots, depth):
        depth += 1
    return tables._replace(ids=tables.ids[:size])
