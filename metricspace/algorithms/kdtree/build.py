"""Builds a KD-tree: each node is halved, to the nearest block, across its longest side."""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms.kdtree.tables import BLOCK, FLAT, Tables, span
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors

_POINTS_A_THREAD = 8192
_PARALLEL_LEVELS = 4


@compiled(fastmath={"nnan", "nsz", "reassoc"})
def _enclose(columns: np.ndarray, start: int, stop: int, box: np.ndarray) -> None:
    wide_vectors()
    for axis in range(len(columns)):
        values = columns[axis, start:stop]
        low = high = values[0]
        for place in range(len(values)):
            low = values[place] if values[place] < low else low
            high = values[place] if values[place] > high else high
        box[0, axis], box[1, axis] = low, high


@compiled
def _select(values: np.ndarray, rank: int, scratch: np.ndarray) -> tuple[float, int]:
    """Return the value of this rank, and how many are below it. `values` is left as it is."""
    wide_vectors()
    source, count, passed, state = values, len(values), 0, np.uint64(len(values))
    while True:
        # The median of three random values, so that no order of the input is a bad one.
        trio = stack(3, values.dtype)
        for pick in range(3):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            trio[pick] = source[((state >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32)]
        pivot = max(min(trio[0], trio[1]), min(max(trio[0], trio[1]), trio[2]))
        below = above = 0
        for place in range(count):
            below += source[place] < pivot
            above += source[place] > pivot
        kept = np.uint64(0)
        if rank < passed + below:
            for place in range(count):
                scratch[kept] = value = source[place]
                kept += np.uint64(value < pivot)
        elif rank >= passed + count - above:
            passed += count - above
            for place in range(count):
                scratch[kept] = value = source[place]
                kept += np.uint64(value > pivot)
        else:
            return pivot, passed + below
        source, count = scratch, int(np.int64(kept))


@compiled(inline=True)
def _permute(values: np.ndarray, targets: np.ndarray, scratch: np.ndarray) -> None:
    for place in range(len(values)):
        scratch[targets[place]] = values[place]
    for place in range(len(values)):
        values[place] = scratch[place]


@compiled
def _grow(tables: Tables, columns: np.ndarray, root: int, height: int, levels: int) -> None:
    """Split `root` and its descendants down `levels` levels, and fill in the leaves reached."""
    depth, size = trailing_zeros(len(tables.axes)), len(tables.ids)
    first, last = span(tables, root, height, depth)
    scratch = np.empty((last - first) * BLOCK, columns.dtype)
    spare_ids, targets = np.empty((2, len(scratch)), np.uint32)
    nodes, heights, waiting = stack(64, np.int64), stack(64, np.int64), 1
    nodes[0], heights[0] = root, height
    while waiting:
        waiting -= 1
        node, above = nodes[waiting], heights[waiting]
        first, last = span(tables, node, above, depth)
        start, stop, box = first * BLOCK, min(last * BLOCK, size), tables.boxes[node]
        _enclose(columns, start, stop, box)
        if above == 0:
            for axis in range(len(columns)):
                for place in range(np.uint64(start), np.uint64(stop)):
                    block, lane = divmod(place, np.uint64(BLOCK))
                    tables.blocks[block, axis, lane] = columns[axis, place]
            continue

        longest = 0
        for axis in range(len(columns)):
            if box[1, axis] - box[0, axis] > box[1, longest] - box[0, longest]:
                longest = axis
        keys = columns[longest, start:stop]
        half = span(tables, 2 * node, above - 1, depth)[1] * BLOCK - start
        split, below = _select(keys, half, scratch)
        tables.axes[node] = longest if box[1, longest] > box[0, longest] else FLAT
        tables.splits[node] = split

        # A stable partition, which keeps equal points in order of id.
        left, right, spare = 0, half, half - below
        for place in range(len(keys)):
            tied = (keys[place] == split) & (spare > 0)
            goes_left = (keys[place] < split) | tied
            targets[place] = left if goes_left else right
            left, right, spare = left + goes_left, right + 1 - goes_left, spare - tied
        for axis in range(len(columns)):
            _permute(columns[axis, start:stop], targets, scratch)
        _permute(tables.ids[start:stop], targets, spare_ids)
        if height - above + 1 < levels:
            nodes[waiting], nodes[waiting + 1] = 2 * node + 1, 2 * node
            heights[waiting] = heights[waiting + 1] = above - 1
            waiting += 2


def depth_for(size: int, leaf_size: int) -> int:
    """Return the depth at which leaves hold from `leaf_size` points to twice as many."""
    return max(size // max(leaf_size, BLOCK), 1).bit_length() - 1


def build(space: ms.Space, leaf_size: int, norm: float) -> Tables:
    columns = np.array(np.transpose(space.rows), order="C")
    (width, size), dtype = columns.shape, columns.dtype
    depth = depth_for(size, leaf_size)
    tables = Tables(
        blocks=np.zeros((-(-size // BLOCK), width, BLOCK), dtype),
        ids=np.arange(size, dtype=np.uint32),
        axes=np.zeros(1 << depth, np.int32),
        splits=np.zeros(1 << depth, dtype),
        boxes=np.zeros((2 << depth, 2, width), dtype),
        norm=np.array([norm]),
    )

    def grow_level(level: int, levels: int) -> None:
        first, height = 1 << level, depth - level
        space.in_parallel(lambda node: _grow(tables, columns, first + node, height, levels), first)

    shared = min(depth_for(size, _POINTS_A_THREAD), _PARALLEL_LEVELS, depth)
    for level in range(shared):
        grow_level(level, 1)
    grow_level(shared, depth + 1)
    return tables
