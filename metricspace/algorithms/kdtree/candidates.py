"""The points that a search has yet to measure, each beside its key, in room on the stack.

Narrowing them down by their keys takes a few vector instructions, where measuring and ranking
takes a call for each. Keys are the bits of float32 reduced distances, as in `bounds`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.kdtree.tables import BLOCK
from metricspace.kernels import compiled, merge_runs, sorted_lanes, stack

ROOM = 1024
"""The most candidates that are held at once."""
LENGTH = ROOM + BLOCK
"""Of the arrays that hold them."""
PLACE = ROOM - 1
NEVER = np.uint32(0xFFFF_FFFF)
"""Above every key."""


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
def near_kth(keys: np.ndarray, count: int, k: int) -> np.uint32:
    """Return a key that at least `k` of the candidates are within, and few more.

    They are dealt into rather more than `k` parts, and it is the k-th least of the parts' minima.
    """
    parts, minima = -(-min(count, k * 8 // 5) // BLOCK) * BLOCK, stack(LENGTH, np.uint32)
    for part in range(0, parts, BLOCK):
        leasts, start = _block_at(keys, part, count), part + parts
        while start < count:
            leasts, start = lanes.lesser(leasts, _block_at(keys, start, count)), start + parts
        lanes.store(minima, part, sorted_lanes(leasts))
    merge_runs(minima, parts)
    return minima[np.uint64(k - 1)]


@compiled(inline=True, allocates=False)
def sort(keys: np.ndarray, count: int, numbered: bool) -> None:
    """Sort the keys. If `numbered`, each first gets its place in its lowest bits, `PLACE`."""
    for start in range(0, count, BLOCK):
        some, places = _block_at(keys, start, count), lanes.places(BLOCK, np.uint32) + start
        lanes.store(keys, start, sorted_lanes(some & ~PLACE | places if numbered else some))
    merge_runs(keys, -(-count // BLOCK) * BLOCK)
