"""Builds a projection index: encodes the items, and sorts them into leaves of near neighbors."""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.heaps import select
from metricspace.algorithms.projection.encode import encode_rows
from metricspace.algorithms.projection.grid import plan_grid
from metricspace.algorithms.projection.search import to_boxes, to_leaf
from metricspace.algorithms.projection.tables import (
    FAR,
    LONGEST,
    PAIR,
    PANEL,
    SIFTS,
    STAGE,
    Tables,
    as_panels,
    fill_panels,
    longest_square,
    panels_for,
    read_only,
)
from metricspace.algorithms.projection.timings import scan_seconds, tree_seconds
from metricspace.kernels import compiled, stack
from metricspace.views import Vectors

_BOX = 2 * STAGE
_CHUNK_VALUES = 1 << 18
_GLIMPSE = 128
_TRIAL_QUERIES, _TRIAL_LEAVES = 32, 8


def build(space: ms.Space, rng: np.random.Generator) -> Tables:
    grid, rows = Tables(*map(read_only, plan_grid(space, rng))), space.rows
    view, pairs = Vectors.of(space), grid.leaves.shape[1] - 1
    # Chunks hold whole leaves, and no chunk starts a thread for too little.
    step = max(_CHUNK_VALUES // rows.shape[1] // PANEL, 1) * PANEL
    chunks = [slice(start, start + step) for start in range(0, len(rows), step)]
    codes = np.empty((len(rows), pairs), np.int32)

    def encode_chunk(number: int) -> None:
        encode_rows(grid, view.points(rows[chunks[number]]), codes[chunks[number]])

    space.in_parallel(encode_chunk, len(chunks))
    leading = np.zeros((len(rows), _BOX), np.int16)
    leading[:, : 2 * pairs] = codes.view(np.int16)[:, :_BOX]
    ids = _tree_order(leading).astype(np.uint32)
    leaves = aligned_zeros((panels_for(len(rows)), pairs + 1, PAIR), np.int16)

    def fill_chunk(number: int) -> None:
        panels = leaves[number * step // PANEL :][: step // PANEL]
        fill_panels(codes, ids[chunks[number]], panels.view(np.int32))

    space.in_parallel(fill_chunk, len(chunks))
    tables = Tables(*map(read_only, grid._replace(leaves=leaves, ids=ids, boxes=_boxes(leaves))))
    facts = grid.facts.copy()
    facts[SIFTS], facts[LONGEST] = _blocks_pay(tables, rng), longest_square(leaves)
    return tables._replace(facts=facts)


@compiled
def _tree_order(points: np.ndarray) -> np.ndarray:
    """Halve the points again and again along their widest axis; return their ids in that order.

    Cuts fall between groups of 64 leaves, and then between leaves, so that each is a subtree.
    """
    keys = np.empty(len(points), np.int64)
    for id in range(len(keys)):
        keys[id] = id
    starts, stops = stack(64, np.int64), stack(64, np.int64)
    sums, squares = stack(_BOX, np.float64), stack(_BOX, np.float64)
    starts[0], stops[0], waiting = 0, len(keys), 1
    while waiting:
        waiting -= 1
        start, stop = starts[waiting], stops[waiting]
        some = keys[start:stop]
        if len(some) <= PANEL:
            continue
        seen, widest = 0, 0
        for axis in range(_BOX):
            sums[axis] = squares[axis] = 0.0
        for place in range(0, len(some), 1 + len(some) // _GLIMPSE):
            seen += 1
            for axis in range(_BOX):
                value = np.float64(points[some[place] & 0xFFFF_FFFF, axis])
                sums[axis] += value
                squares[axis] += value * value
        for axis in range(_BOX):
            squares[axis] -= sums[axis] * sums[axis] / seen
            widest = axis if squares[axis] > squares[widest] else widest
        for place in range(len(some)):
            id = some[place] & 0xFFFF_FFFF
            some[place] = np.int64(points[id, widest]) << 32 | id
        unit = PANEL * PANEL if len(some) > PANEL * PANEL else PANEL
        half = (len(some) + unit - 1) // unit // 2 * unit
        select(some, half)
        stops[waiting], starts[waiting + 1], stops[waiting + 1] = start + half, start + half, stop
        waiting += 2
    return keys


def _boxes(leaves: np.ndarray) -> np.ndarray:
    """Return the panels of the leaves' boxes, and then those of the groups' boxes."""
    leading = leaves[:, :-1][:, :STAGE].reshape(len(leaves), -1, PANEL, 2)
    low, high = np.zeros((2, len(leaves), _BOX), np.int16)
    for half in (0, 1):
        used = np.s_[:, half : 2 * leading.shape[1] : 2]
        low[used], high[used] = leading[..., half].min(axis=2), leading[..., half].max(axis=2)
    starts = np.arange(0, len(leaves), PANEL)
    corners = (low, high), (np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts))
    levels = [np.stack([*map(as_panels, level)], 1) for level in corners]
    return np.concatenate(
        levels, out=aligned_zeros((sum(map(len, levels)), 2, STAGE, PAIR), np.int16)
    )


@compiled
def _pairs_read(tables: Tables, homes: np.ndarray, others: np.ndarray) -> int:
    """Count the pairs of `others` that a search would read for an item of each of `homes`."""
    pairs, read = tables.leaves.shape[1] - 1, 0
    code, bounds = np.zeros(pairs + STAGE, np.int32), stack(PANEL, np.int32)
    for trial, home in enumerate(homes):
        for pair in range(pairs):
            code[pair] = tables.leaves[home, pair].view(np.int32)[trial]
        near = to_leaf(tables, home, code, np.int64(FAR))[0]
        # A copy of an item is no guide to what a query needs.
        reach = np.int64(lanes.least(lanes.choose(near > 0, near, FAR)))
        for leaf in others[trial]:
            lanes.store(bounds, 0, to_boxes(tables, leaf // PANEL, code))
            if bounds[leaf % PANEL] <= reach:
                read += to_leaf(tables, leaf, code, reach)[1]
    return read


def _blocks_pay(tables: Tables, rng: np.random.Generator) -> bool:
    """Tell whether the tree reads so much of the leaves that a batch had better read them all."""
    size, width = len(tables.ids), 2 * (tables.leaves.shape[1] - 1)
    leaves, in_blocks = tables.leaves, scan_seconds(size, width)
    if tree_seconds(size, width) < in_blocks:
        return False
    homes = rng.integers(len(leaves), size=_TRIAL_QUERIES)
    others = rng.integers(len(leaves), size=(_TRIAL_QUERIES, _TRIAL_LEAVES))
    share = _pairs_read(tables, homes, others) / (others.size * leaves.shape[1])
    return share * tree_seconds(size, width) > in_blocks
