"""A second test for short strings: are enough of their letters near the right places?

A string's *head* is seven bits of each of its first eight letters, in one word. It is compared with
the query at every shift that the radius allows, as in the shifted Hamming distance of Xin and
others (2015). A wider shift costs more edits, and so leaves fewer for letters that match at none.
Jaro-Winkler matches letters far apart, but needs a common prefix to come near.
"""

from __future__ import annotations

import numpy as np

from metricspace import lanes
from metricspace.algorithms.strings.buckets import ONE
from metricspace.kernels import compiled, low_bits, stack, trailing_zeros
from metricspace.views.bounds import detours_within, diagonals, fewest_within

_LETTERS = 8
_FARTHEST = 4
SHIFTS = 2 * _FARTHEST + 1
_SEVEN_BITS = np.uint64(0x7F7F7F7F7F7F7F7F)
_AT_ONCE = 8
_WORD = 64


@compiled(inline=True, allocates=False)
def _before(head: np.uint64, letters: np.ndarray, place: int) -> np.uint64:
    """Return the head that starts one place earlier than `head`."""
    letter = letters[np.uint64(place)] & 0x7F if 0 <= place < len(letters) else 0
    return (head << np.uint64(8)) | np.uint64(letter)


@compiled(inline=True, allocates=False)
def head_of(letters: np.ndarray) -> np.uint64:
    head = np.uint64(0)
    for place in range(min(len(letters), _LETTERS) - 1, -1, -1):
        head = _before(head, letters, place)
    return head


@compiled(inline=True, allocates=False)
def shift_heads(letters: np.ndarray, shifted: np.ndarray) -> None:
    """Fill `shifted` with the query's head at each shift."""
    head = head_of(letters[_FARTHEST + 1 :])
    for shift in range(_FARTHEST, -_FARTHEST - 1, -1):
        shifted[_FARTHEST + shift] = head = _before(head, letters, shift)


@compiled(inline=True, allocates=False)
def sieve_by_prefix(
    heads: np.ndarray, shifted: np.ndarray, prefix: int, places: np.ndarray, count: int
) -> int:
    """Keep those of `count` places that may share `prefix` letters with the query; say how many."""
    kept = 0
    for candidate in range(count):
        places[np.uint64(kept)] = place = places[candidate]
        kept += not (heads[place] ^ shifted[_FARTHEST]) & low_bits(8 * prefix)
    return kept


@compiled(allocates=False)
def sieve_by_shifts(
    rule: np.ndarray,
    heads: np.ndarray,
    shifted: np.ndarray,
    length: int,
    other: int,
    limit: float,
    places: np.ndarray,
    count: int,
) -> int:
    """Keep those of `count` places, of length `other`, that may be within `limit`; say how many."""
    most_detours = detours_within(rule, length, other, limit)
    low, high = diagonals(rule, length, other, most_detours)
    if max(-low, high) > _FARTHEST:
        return count
    low, high = _FARTHEST + low + most_detours, _FARTHEST + high - most_detours
    allowed, found = stack(SHIFTS, np.int64), stack(_WORD, np.uint64)
    for detours in range(most_detours + 1):
        enough = min(length, other) - detours + 1
        allowed[detours] = other - fewest_within(rule, length, other, enough, detours, limit)
    letters, kept = lanes.splat(low_bits(8 * other) & ~_SEVEN_BITS, _AT_ONCE), 0
    for first in range(0, count, _WORD):
        some, passed = min(count - first, _WORD), np.uint64(0)
        for lane in range(some):
            found[lane] = heads[places[np.uint64(first + lane)]]
        for lane in range(0, some, _AT_ONCE):
            theirs, unmatched = lanes.load(found, lane, _AT_ONCE), letters
            for shift in range(low, high + 1):
                # The sum carries into a byte's top bit unless the two letters are equal.
                unmatched &= (theirs ^ shifted[shift]) + _SEVEN_BITS
            near = lanes.reinterpret(lanes.popcounts(unmatched), np.int64) <= allowed[0]
            for detours in range(1, most_detours + 1):
                unmatched &= (theirs ^ shifted[low - detours]) + _SEVEN_BITS
                unmatched &= (theirs ^ shifted[high + detours]) + _SEVEN_BITS
                near |= lanes.reinterpret(lanes.popcounts(unmatched), np.int64) <= allowed[detours]
            passed |= lanes.bits(near) << np.uint64(lane)
        passed &= low_bits(some)
        while passed:
            places[np.uint64(kept)] = places[np.uint64(first + trailing_zeros(passed))]
            passed &= passed - ONE
            kept += 1
    return kept
