"""Sorts a few hundred 32-bit keys without a branch that depends on them (Batcher, 1968)."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.native import lanes
from metricspace.core.native.jit import compiled

LANES = 16


@compiled(inline=True, allocates=False)
def _ordered(some: Any, partners: Any, bit: int) -> Any:
    """Of each lane and its partner, give the lesser to the one whose place lacks `bit`."""
    is_first = lanes.places(LANES, np.int32) & bit == 0
    return lanes.choose(is_first, lanes.lesser(some, partners), lanes.greater(some, partners))


@compiled(inline=True, allocates=False)
def _merge_eights(some: Any) -> Any:
    some = _ordered(some, lanes.exchanged(some, 4), 4)
    some = _ordered(some, lanes.exchanged(some, 2), 2)
    return _ordered(some, lanes.exchanged(some, 1), 1)


@compiled(inline=True, allocates=False)
def sorted_lanes(some: Any) -> Any:
    some = _ordered(some, lanes.exchanged(some, 1), 1)
    some = _ordered(some, lanes.exchanged(some, 3), 2)
    some = _ordered(some, lanes.exchanged(some, 1), 1)
    some = _ordered(some, lanes.exchanged(some, 7), 4)
    some = _ordered(some, lanes.exchanged(some, 2), 2)
    some = _ordered(some, lanes.exchanged(some, 1), 1)
    return _merge_eights(_ordered(some, lanes.exchanged(some, 15), 8))


@compiled(inline=True, allocates=False)
def merge_runs(keys: np.ndarray, count: int) -> None:
    """Sort the first `count` keys, which are whole runs of `sorted_lanes`."""
    half = LANES
    while half < count:
        for high in range(half, count, LANES):
            if high & half:
                low = high ^ (2 * half - LANES)
                lows, highs = lanes.load(keys, low, LANES), lanes.load(keys, high, LANES)
                lanes.store(keys, low, lanes.lesser(lows, lanes.exchanged(highs, 15)))
                lanes.store(keys, high, lanes.greater(highs, lanes.exchanged(lows, 15)))
        gap = half // 2
        while gap >= LANES:
            for high in range(gap, count, LANES):
                if high & gap:
                    lows, highs = lanes.load(keys, high - gap, LANES), lanes.load(keys, high, LANES)
                    lanes.store(keys, high - gap, lanes.lesser(lows, highs))
                    lanes.store(keys, high, lanes.greater(lows, highs))
            gap //= 2
        for start in range(0, count, LANES):
            some = lanes.load(keys, start, LANES)
            lanes.store(keys, start, _merge_eights(_ordered(some, lanes.exchanged(some, 8), 8)))
        half *= 2
