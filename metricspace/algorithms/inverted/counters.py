"""A counter for each place in a tile, sliced into bit planes.

Plane ``p`` is ``planes[p * WORDS : (p + 1) * WORDS]`` and holds bit ``p`` of every counter, so one
vector instruction works on hundreds of counters.
"""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.inverted.tables import TILE, WORDS
from metricspace.kernels import compiled, stack

PLANE_WORDS = 32 * WORDS
"""Room for counts below 2**32."""

GROUP = 4
"""How many bitmaps are added at once."""


@compiled(inline=True)
def increment(planes: np.ndarray, place: int) -> None:
    word, carry = np.uint64((place & (TILE - 1)) >> 6), 1 << (place & 63)
    while carry:
        before = planes[word]
        planes[word] = before ^ carry
        carry &= before
        word += np.uint64(WORDS)


@compiled(inline=True)
def _add_three(a: int, b: int, c: int) -> tuple[int, int]:
    """Return the low and the high bits of the bitwise sums."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


@compiled(inline=True)
def add_bitmaps(planes: np.ndarray, depth: int, bitmaps: np.ndarray, starts: np.ndarray) -> None:
    """Add the bitmaps at `starts`, a multiple of `GROUP`, with carry-save adders."""
    fours = stack(WORDS, np.int64)
    for group in range(0, len(starts), GROUP):
        first, second = np.uint64(starts[group]), np.uint64(starts[group + 1])
        third, fourth = np.uint64(starts[group + 2]), np.uint64(starts[group + 3])
        for word in range(WORDS):
            at = np.uint64(word)
            ones, some = _add_three(planes[word], bitmaps[first + at], bitmaps[second + at])
            planes[word], more = _add_three(ones, bitmaps[third + at], bitmaps[fourth + at])
            planes[WORDS + word], fours[word] = _add_three(planes[WORDS + word], some, more)
        for plane in range(2, depth):
            for word in range(WORDS):
                at = np.uint64(plane * WORDS + word)
                planes[at], fours[word] = planes[at] ^ fours[word], planes[at] & fours[word]


@compiled(inline=True)
def mark_at_least(planes: np.ndarray, depth: int, least: int, marks: np.ndarray) -> None:
    """Set the bit in `marks` of each counter that has reached `least`, and clear the others."""
    for word in range(WORDS):
        marks[word] = -1
    for plane in range(depth):
        # From the lowest bit up: a counter needs the bits that `least` has, or a higher one.
        spare = (least >> plane & 1) - 1
        for word in range(WORDS):
            bits = planes[np.uint64(plane * WORDS + word)]
            marks[word] = (marks[word] & bits) | (spare & (marks[word] | bits))
