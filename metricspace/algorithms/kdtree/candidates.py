"""The points that a search has yet to measure, each beside its key, in room on the stack.

Narrowing them down by their keys takes a few vector instructions, where measuring and ranking
takes a call for each. Keys are the bits of float32 reduced distances, as in `bounds`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.tables import BLOCK
from metricspace.kernels import compiled, popcount

ROOM = 1024
"""The most candidates that are held at once."""
LENGTH = ROOM + BLOCK
"""Of the arrays that hold them."""
NEVER = np.uint32(0xFFFF_FFFF)
"""Above every key."""

_GUESSES = 6


@compiled(inline=True, allocates=False)
def append(
    keys: np.ndarray, points: np.ndarray, count: int, some: Any, their: Any, last: Any
) -> int:
    """Add those of a block of keys and their points that are up to `last`; return the new count."""
    kept = some <= last
    lanes.store_where(points, count, their, kept)
    return count + lanes.store_where(keys, count, some, kept)


@compiled(inline=True, allocates=False)
def _pad(keys: np.ndarray, count: int) -> None:
    lanes.store(keys, count, lanes.splat(NEVER, BLOCK))


@compiled(inline=True, allocates=False)
def drop_beyond(keys: np.ndarray, points: np.ndarray, count: int, last: Any) -> int:
    _pad(keys, count)
    kept = 0
    for start in range(0, count, BLOCK):
        some, their = lanes.load(keys, start, BLOCK), lanes.load(points, start, BLOCK)
        kept = append(keys, points, kept, some, their, last)
    return kept


@compiled(inline=True, allocates=False)
def _count_up_to(keys: np.ndarray, count: int, last: Any) -> int:
    total = 0
    for start in range(0, count, BLOCK):
        total += popcount(lanes.bits(lanes.load(keys, start, BLOCK) <= last))
    return total


@compiled(inline=True, allocates=False)
def near_kth(keys: np.ndarray, count: int, k: int) -> np.uint32:
    """Return a key that at least `k` of the candidates are within, and few more."""
    _pad(keys, count)
    leasts, greatests = lanes.splat(NEVER, BLOCK), lanes.splat(np.int32(0), BLOCK)
    for start in range(0, count, BLOCK):
        some = lanes.load(keys, start, BLOCK)
        leasts = lanes.lesser(leasts, some)
        greatests = lanes.greater(greatests, lanes.reinterpret(some, np.int32))
    low = np.uint32(lanes.least(leasts)).view(np.float32)
    high = np.int32(-lanes.least(0 - greatests)).view(np.float32)
    below, within, spare = 1, count, 2 + k // 8
    for _ in range(_GUESSES):
        if within <= k + spare:
            break
        # The count grows about in step with the reduced distance.
        guess = low + (high - low) * (
            np.float32(k + spare // 2 - below) / np.float32(within - below)
        )
        guess = np.float32(guess if guess < high else high)
        found = _count_up_to(keys, count, guess.view(np.uint32))
        low, below = (guess, found) if found < k else (low, below)
        high, within = (high, within) if found < k else (guess, found)
    return np.float32(high).view(np.uint32)


@compiled(inline=True, allocates=False)
def rank(keys: np.ndarray, count: int, order: np.ndarray) -> None:
    """Write the candidates' places to `order`, least key first. It is a block longer than `keys`.

    Each key gets its place in its lowest bits. It is then distinct, and its rank is how many are
    below it.
    """
    for start in range(0, count, BLOCK):
        places = lanes.places(BLOCK, np.uint32) + start
        lanes.store(keys, start, lanes.load(keys, start, BLOCK) & ~(ROOM - 1) | places)
    for start in range(0, count, BLOCK):
        some, ranks = lanes.load(keys, start, BLOCK), lanes.splat(np.uint32(0), BLOCK)
        for other in range(count):
            ranks = lanes.choose(some > keys[np.uint64(other)], ranks + 1, ranks)
        lanes.store(order, LENGTH, ranks)
        for lane in range(min(BLOCK, count - start)):
            order[order[np.uint64(LENGTH + lane)]] = start + lane
