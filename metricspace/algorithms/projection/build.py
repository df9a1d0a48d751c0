"""Builds a projection index: encodes the items, and sorts them into leaves of near neighbors."""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms.projection.encode import encode_rows
from metricspace.algorithms.projection.grid import plan_grid
from metricspace.algorithms.projection.tables import (
    CACHE_BYTES,
    NORM,
    PANEL,
    SIFTS,
    STAGE,
    Tables,
    aligned_zeros,
    as_panels,
    read_only,
    select,
    squares_of,
)
from metricspace.kernels import compiled, stack

_BOX = 2 * STAGE
_CHUNK_VALUES = 1 << 18
_GLIMPSE = 128
_TRIAL_QUERIES, _TRIAL_LEAVES = 32, 8
_SIFTING_COST = 400_000
"""What keeping a query's candidates costs, counted in coordinates compared."""


def build(space: ms.Space, rng: np.random.Generator) -> Tables:
    assert space.views is not None
    rows = space.rows
    assert isinstance(rows, np.ndarray)
    grid = Tables(*map(read_only, plan_grid(rows, *space.views["scaled_coordinates"], rng)))
    pairs, step = grid.leaves.shape[1] - 1, _CHUNK_VALUES // rows.shape[1]
    words = np.empty((len(rows), pairs), np.int32)

    def encode_chunk(number: int) -> None:
        some = slice(number * step, (number + 1) * step)
        encode_rows(grid, rows[some].astype(np.float64), words[some])

    space.in_parallel(encode_chunk, -(-len(rows) // step))
    leading = np.zeros((len(rows), _BOX), np.int16)
    leading[:, : 2 * pairs] = words.view(np.int16)[:, :_BOX]
    ids = _tree_order(leading).astype(np.uint32)
    codes, leading = words[ids].view(np.int16), leading[ids]
    del words

    leaves = as_panels(codes, spare_rows=1)
    if grid.facts[NORM] == 2:
        leaves[:, pairs:] = as_panels(squares_of(codes)[:, None].view(np.int16))
    low, high = _corners(leading, leading)
    facts = grid.facts.copy()
    facts[SIFTS] = _blocks_pay(codes, low, high, facts[NORM], rng)
    return grid._replace(facts=facts, leaves=leaves, ids=ids, boxes=_as_boxes(low, high))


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


def _corners(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the box around each 64 boxes."""
    starts = np.arange(0, len(low), PANEL)
    return np.minimum.reduceat(low, starts), np.maximum.reduceat(high, starts)


def _as_boxes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    levels = [np.stack([*map(as_panels, level)], 1) for level in ((low, high), _corners(low, high))]
    shape = (sum(map(len, levels)), *levels[0].shape[1:])
    return np.concatenate(levels, out=aligned_zeros(shape))


def _blocks_pay(
    codes: np.ndarray, low: np.ndarray, high: np.ndarray, norm: float, rng: np.random.Generator
) -> bool:
    """Tell whether the tree reads so much of the leaves that a batch had better read them all."""
    whole, width = len(codes) // PANEL, codes.shape[1]
    slowdown = 2 if codes.nbytes < CACHE_BYTES else 8
    if whole < _TRIAL_LEAVES or (slowdown - 1) * codes.size < _SIFTING_COST:
        return False
    leaves = codes[: whole * PANEL].reshape(whole, PANEL, width)
    starts = np.arange(0, width, _BOX)
    join = np.maximum if norm == np.inf else np.add

    def by_stage(gaps: np.ndarray) -> np.ndarray:
        terms = np.square(gaps, dtype=np.int32) if norm == 2 else np.abs(gaps, dtype=np.int32)
        return join.accumulate(join.reduceat(terms, starts[starts < gaps.shape[-1]], -1), -1)

    stages = 0
    for home in rng.integers(whole, size=_TRIAL_QUERIES):
        query, others = leaves[home, rng.integers(PANEL)], rng.integers(whole, size=_TRIAL_LEAVES)
        reach = np.sort(by_stage(leaves[home] - query)[:, -1])[1]
        corner = np.clip(query[:_BOX], low[others, :width], high[others, :width])
        reached = others[by_stage(corner - query[:_BOX])[:, 0] <= reach]
        alive = by_stage(leaves[reached] - query).min(axis=1)[:, :-1] <= reach
        stages += len(reached) + alive.sum()
    share = stages / (_TRIAL_QUERIES * _TRIAL_LEAVES * len(starts))
    import os
    if os.environ.get("SHOW"): print("share", share, codes.nbytes, width)
    if "SIFT" in os.environ: return os.environ["SIFT"] == "1"
    return bool(share * slowdown * codes.size > codes.size + _SIFTING_COST)
