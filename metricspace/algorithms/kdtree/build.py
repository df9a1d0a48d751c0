"""Builds a KD-tree: each node is halved, to the nearest block, across its longest side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.kdtree.copies import NO_COPIES
from metricspace.algorithms.kdtree.tables import BLOCK, Tables, span
from metricspace.kernels import compiled, popcount, stack, trailing_zeros
from metricspace.views import Vectors

_POINTS_A_THREAD = 16384
_PARALLEL_LEVELS = 4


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
def _select(values: np.ndarray, rank: int, scratch: np.ndarray) -> tuple[float, int]:
    """Return the value of this rank, and how many are below it. `values` is left as it is."""
    source, count, passed, state = values, len(values), 0, np.uint64(len(values))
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
    left, right, flags = 0, 0, 1 << lanes.places(BLOCK, np.uint16)
    for block in range(len(values) // BLOCK):
        some, marked = lanes.load(values, block * BLOCK, BLOCK), flags & marks[block]
        left += lanes.store_where(values, left, some, marked != 0)
        right += lanes.store_where(scratch, right, some, marked == 0)
    for place in range(0, right, BLOCK):
        lanes.store(values, left + place, lanes.load(scratch, place, BLOCK))


@compiled(allocates=False)
def _grow(tables: Tables, work: _Work, root: int, height: int, levels: int) -> None:
    """Split `root` and its descendants down `levels` levels, and fill in the leaves reached."""
    columns, depth = work.columns, trailing_zeros(len(tables.axes))
    # Each thread uses the part of the scratch that lies under its own root.
    own = span(tables, root, height, depth)[0]
    scratch, spare_ids = work.scratch[own * BLOCK :], work.spare_ids[own * BLOCK :]
    marks = work.marks[own:]
    nodes, heights, waiting = stack(64, np.int64), stack(64, np.int64), 1
    nodes[0], heights[0] = root, height
    while waiting:
        waiting -= 1
        node, above = nodes[waiting], heights[waiting]
        first, last = span(tables, node, above, depth)
        start, stop, box = first * BLOCK, last * BLOCK, tables.boxes[node]
        _enclose(columns, start, stop, box)
        if above == 0:
            for row in range(first * len(columns), last * len(columns)):
                block, axis = divmod(row, len(columns))
                lanes.store(
                    tables.blocks, row * BLOCK, lanes.load(columns[axis], block * BLOCK, BLOCK)
                )
            continue

        longest = 0
        for axis in range(len(columns)):
            if box[1, axis] - box[0, axis] > box[1, longest] - box[0, longest]:
                longest = axis
        keys = columns[longest][start:stop]
        half = span(tables, 2 * node, above - 1, depth)[1] * BLOCK - start
        split, below = _select(keys, half, scratch)
        tables.axes[node] = longest
        tables.splits[node] = split
        _mark_left(keys, split, half - below, marks)
        for axis in range(len(columns)):
            _partition(columns[axis][start:stop], marks, scratch)
        _partition(tables.ids[start:stop], marks, spare_ids)
        if height - above + 1 < levels:
            nodes[waiting], nodes[waiting + 1] = 2 * node + 1, 2 * node
            heights[waiting] = heights[waiting + 1] = above - 1
            waiting += 2


def depth_for(size: int, leaf_size: int) -> int:
    """Return the depth at which leaves hold from `leaf_size` points to twice as many."""
    return max(size // max(leaf_size, BLOCK), 1).bit_length() - 1


def build(space: ms.Space, rows: np.ndarray, leaf_size: int, norm: np.ndarray) -> Tables:
    view = Vectors.of(space)
    rows = view.points(rows) if view.directions else rows
    (size, width), blocks = rows.shape, -(-len(rows) // BLOCK)
    dtype = np.promote_types(rows.dtype, np.float32)
    depth, padded = depth_for(size, leaf_size), blocks * BLOCK
    work = _Work(
        columns=np.empty((width, padded), dtype),
        scratch=np.empty(padded, dtype),
        spare_ids=np.empty(padded, np.uint32),
        marks=np.empty(blocks, np.uint16),
    )
    # Infinite padding sorts last at every split, so it stays at the end.
    work.columns[:, :size], work.columns[:, size:] = rows.T, np.inf
    tables = Tables(
        blocks=np.empty((blocks, width, BLOCK), dtype),
        ids=np.arange(padded, dtype=np.uint32),
        axes=np.zeros(1 << depth, np.int32),
        splits=np.zeros(1 << depth, dtype),
        boxes=np.zeros((2 << depth, 2, width), dtype),
        norm=norm,
        starts=NO_COPIES,
        copies=NO_COPIES,
    )

    def grow_level(level: int, levels: int) -> None:
        first, height = 1 << level, depth - level
        space.in_parallel(lambda node: _grow(tables, work, first + node, height, levels), first)

    shared = min(depth_for(size, _POINTS_A_THREAD), _PARALLEL_LEVELS, depth)
    for level in range(shared):
        grow_level(level, 1)
    grow_level(shared, depth + 1)
    return tables._replace(ids=tables.ids[:size])
