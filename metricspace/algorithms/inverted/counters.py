"""A counter for each place in a tile, sliced into bit planes.

Plane ``p`` is ``planes[p * WORDS : (p + 1) * WORDS]`` and holds bit ``p`` of every counter, so one
vector instruction works on hundreds of counters.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.inverted.tables import TILE, WORDS
from metricspace.kernels import compiled

PLANE_WORDS = 32 * WORDS
"""Room for counts below 2**32."""

GROUP = 4
"""How many bitmaps are added at once."""

_PART = 32


@compiled(inline=True)
def clear(planes: np.ndarray, largest: int) -> int:
    """Zero as many planes as counts up to `largest` need, and return how many that is."""
    depth = 0
    while depth < 2 or largest >> depth:
        lanes.store(planes, depth * WORDS, lanes.splat(np.int64(0), WORDS))
        depth += 1
    return depth


@compiled(inline=True)
def increment(planes: np.ndarray, place: int) -> None:
    word, carry = np.uint64((place & (TILE - 1)) >> 6), 1 << (place & 63)
    while carry:
        before = planes[word]
        planes[word] = before ^ carry
        carry &= before
        word += np.uint64(WORDS)


@compiled(inline=True)
def _add_two(total: Any, bitmaps: np.ndarray, first: int, second: int) -> tuple[Any, Any]:
    return _add_three(total, lanes.load(bitmaps, first, _PART), lanes.load(bitmaps, second, _PART))


@compiled(inline=True)
def _add_three(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """Return the low and the high bits of the bitwise sums."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


@compiled(inline=True)
def add_bitmaps(planes: np.ndarray, depth: int, bitmaps: np.ndarray, starts: np.ndarray) -> None:
    """Add the bitmaps at `starts`, a multiple of `GROUP`, with carry-save adders."""
    for part in range(0, WORDS, _PART):
        ones, twos = lanes.load(planes, part, _PART), lanes.load(planes, WORDS + part, _PART)
        for group in range(0, len(starts), GROUP):
            ones, some = _add_two(ones, bitmaps, starts[group] + part, starts[group + 1] + part)
            ones, more = _add_two(ones, bitmaps, starts[group + 2] + part, starts[group + 3] + part)
            twos, carry = _add_three(twos, some, more)
            for plane in range(2, depth):
                before = lanes.load(planes, plane * WORDS + part, _PART)
                lanes.store(planes, plane * WORDS + part, before ^ carry)
                carry = carry & before
        lanes.store(planes, part, ones)
        lanes.store(planes, WORDS + part, twos)


@compiled(inline=True)
def highest(planes: np.ndarray, depth: int, among: Any) -> tuple[int, Any]:
    """Return the highest count among the places with a bit in `among`, and those that have it."""
    count = 0
    for plane in range(depth - 1, -1, -1):
        higher = among & lanes.load(planes, plane * WORDS, WORDS)
        if lanes.bits(higher != 0):
            count, among = count | 1 << plane, higher
    return count, among
