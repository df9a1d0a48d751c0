"""A heap of ids for choosing what to measure next. Keys are rounded, so it decides no answer.

An entry is one int64: the leading half of a float64 key, and then the id.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled

ID_BITS = 2**32 - 1
_MAGNITUDE_BITS = 2**63 - 1


@compiled(inline=True)
def entry_of(key: float, id: int) -> int:
    """Return a number that sorts as the key does, to six digits, and then as the id."""
    bits = np.float64(key).view(np.int64)
    return (bits ^ (bits >> 63 & _MAGNITUDE_BITS)) & ~ID_BITS | np.int64(id)


@compiled(allocates=False)
def sink(heap: np.ndarray, place: int) -> None:
    """Move an entry down to where it belongs."""
    entry, last = heap[place], len(heap) - 1
    while 2 * place < last:
        child = 2 * place + 1
        child += heap[np.uint64(min(child + 1, last))] < heap[np.uint64(child)]
        if entry <= heap[np.uint64(child)]:
            break
        heap[np.uint64(place)], place = heap[np.uint64(child)], child
    heap[place] = entry


@compiled
def heap_of(ids: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return a heap of `ids`, in which the one with the least ``keys[id]`` comes first."""
    heap = np.empty(len(ids), np.int64)
    for place, id in enumerate(ids):
        heap[place] = entry_of(keys[id], id)
    for place in range(len(heap) // 2 - 1, -1, -1):
        sink(heap, place)
    return heap


@compiled(allocates=False)
def pop(heap: np.ndarray, popped: int) -> int:
    """Remove and return the first id, from a heap that has already given `popped` of them."""
    first, rest = heap[0], heap[: len(heap) - popped - 1]
    if len(rest):
        rest[0] = heap[len(rest)]
        sink(rest, 0)
    return first & ID_BITS
