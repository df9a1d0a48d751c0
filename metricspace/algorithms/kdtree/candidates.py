"""The points that a search has yet to measure, each beside its key, in room on the stack.

Narrowing them down by their keys takes a few vector instructions, where measuring and ranking
takes a call for each. Keys are the bits of float32 reduced distances, as in `bounds`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.tables import BLOCK
from metricspace.kernels import compiled, stack

ROOM = 1024
"""The most candidates that are held at once."""
LENGTH = ROOM + BLOCK
"""Of the arrays that hold them."""
PLACE = ROOM - 1
NEVER = np.uint32(0xFFFF_FFFF)
"""Above every key."""

_ROUNDS = 5


@compiled(inline=True, allocates=False)
def append(
    keys: np.ndarray, points: np.ndarray, count: int, some: Any, their: Any, last: Any
) -> int:
    """Add those of a block of keys and their points that are up to `last`; return the new count."""
    kept = some <= last
    lanes.store_where(points, count, their, kept)
    return count + lanes.store_where(keys, count, some, kept)


@compiled(inline=True, allocates=False)
def _block_at(keys: np.ndarray, start: int, count: int) -> Any:
    is_held = lanes.places(BLOCK, np.int32) < count - start
    return lanes.choose(is_held, lanes.load(keys, start, BLOCK), NEVER)


@compiled(inline=True, allocates=False)
def drop_beyond(keys: np.ndarray, points: np.ndarray, count: int, last: Any) -> int:
    kept = 0
    for start in range(0, count, BLOCK):
        some, their = _block_at(keys, start, count), lanes.load(points, start, BLOCK)
        kept = append(keys, points, kept, some, their, last)
    return kept


@compiled(inline=True, allocates=False)
def _count_up_to(keys: np.ndarray, count: int, lasts: Any) -> Any:
    """Count the keys up to each of a block of `lasts`. A few `NEVER` must follow the keys."""
    first = second = third = fourth = lanes.splat(np.uint32(0), BLOCK)
    for start in range(0, count, 4):
        four = keys[np.uint64(start) :]
        first = lanes.choose(lasts >= four[0], first + 1, first)
        second = lanes.choose(lasts >= four[1], second + 1, second)
        third = lanes.choose(lasts >= four[2], third + 1, third)
        fourth = lanes.choose(lasts >= four[3], fourth + 1, fourth)
    return (first + second) + (third + fourth)


@compiled(inline=True, allocates=False)
def near_kth(keys: np.ndarray, count: int, k: int) -> np.uint32:
    """Return a key that at least `k` of the candidates are within, and few more.

    Each round tries a block of keys at once: first the least of each lane, which will do for a
    small `k`, and then even steps between the two that came nearest.
    """
    tried, greatests = lanes.splat(NEVER, BLOCK), lanes.splat(np.uint32(0), BLOCK)
    for start in range(0, count, BLOCK):
        some = _block_at(keys, start, count)
        tried = lanes.lesser(tried, some)
        greatests = lanes.choose(some < NEVER, lanes.greater(greatests, some), greatests)
    lanes.store(keys, count, lanes.splat(NEVER, BLOCK))
    low, high = np.uint32(0), np.uint32(~lanes.least(~greatests))
    for _ in range(_ROUNDS):
        counts = _count_up_to(keys, count, tried)
        high = lanes.least(lanes.choose(counts >= k, lanes.lesser(tried, high), high))
        if lanes.bits(counts - k <= 3 + k // 8):
            break
        low = np.uint32(~lanes.least(~lanes.choose(counts < k, tried, low)))
        tried = (lanes.places(BLOCK, np.uint32) + 1) * ((high - low) // BLOCK) + low
    return high


@compiled(inline=True, allocates=False)
def sort(keys: np.ndarray, count: int, out: np.ndarray) -> None:
    """Write distinct keys to `out` in order. Each one's rank is how many are below it."""
    lanes.store(keys, count, lanes.splat(NEVER, BLOCK))
    ranks = stack(LENGTH, np.uint32)
    for start in range(0, count, BLOCK):
        lanes.store(ranks, start, _count_up_to(keys, count, lanes.load(keys, start, BLOCK)) - 1)
    for place in range(count):
        out[ranks[np.uint64(place)]] = keys[np.uint64(place)]


@compiled(inline=True, allocates=False)
def number(keys: np.ndarray, count: int) -> None:
    """Put each key's place in its lowest bits, those of `PLACE`."""
    for start in range(0, count, BLOCK):
        places = lanes.places(BLOCK, np.uint32) + start
        lanes.store(keys, start, lanes.load(keys, start, BLOCK) & ~PLACE | places)
