"""A heap of ids for choosing what to measure next. Its keys are rounded down.

An entry is one int64: the leading half of a float64 key, and then the id.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.kernels import compiled

ID_BITS = 2**32 - 1
_MAGNITUDE_BITS = 2**63 - 1
_MINUS_INFINITY = int(np.float64(-np.inf).view(np.int64)) ^ _MAGNITUDE_BITS


@compiled(inline=True)
def entry_of(key: float, id: int) -> int:
    """Return a number that sorts as the key does, to six digits, and then as the id."""
    bits = np.float64(key).view(np.int64)
    return int((bits ^ (bits >> 63 & _MAGNITUDE_BITS)) & ~ID_BITS | np.int64(id))


@compiled(inline=True)
def key_in(entry: int) -> float:
    """Return an entry's key, which is never above the one that it was made from."""
    bits = max(entry & ~ID_BITS, _MINUS_INFINITY)
    return np.int64(bits ^ (bits >> 63 & _MAGNITUDE_BITS)).view(np.float64)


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


@compiled(allocates=False)
def heapify(entries: np.ndarray) -> None:
    for place in range(len(entries) // 2 - 1, -1, -1):
        sink(entries, place)


@compiled
def heap_of(ids: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return a heap of `ids`, in which the one with the least ``keys[id]`` comes first."""
    heap = np.empty(len(ids), np.int64)
    for place, id in enumerate(ids):
        heap[place] = entry_of(keys[id], id)
    heapify(heap)
    return heap


@compiled(allocates=False)
def retire(heap: np.ndarray, retired: int) -> None:
    """Move the first entry behind the heap, before the `retired` ones that are already there."""
    rest = heap[: len(heap) - retired - 1]
    if len(rest):
        rest[0], heap[len(rest)] = heap[len(rest)], rest[0]
        sink(rest, 0)


@compiled(inline=True)
def pop(heap: np.ndarray, popped: int) -> int:
    """Remove and return the first id, from a heap that has already given `popped` of them."""
    first = heap[0]
    retire(heap, popped)
    return first & ID_BITS


@compiled(allocates=False)
def select(keys: np.ndarray, rank: int) -> None:
    """Move the `rank` least of some distinct keys to the front, and the next least after them."""
    low, high, luck = 0, len(keys) - 1, np.uint64(len(keys))
    while low < high:
        luck = luck * np.uint64(6364136223846793005) + np.uint64(1)
        chosen = low + np.int64(luck >> np.uint64(33)) % (high - low + 1)
        pivot, keys[chosen] = keys[chosen], keys[high]
        less = np.uint64(low)
        for place in range(np.uint64(low), np.uint64(high)):
            key = keys[place]
            keys[place], keys[less] = keys[less], key
            less += np.uint64(key < pivot)
        keys[high], keys[less] = keys[less], pivot
        middle: Any = np.int64(less)
        low, high = (
            (middle + 1 if middle <= rank else low),
            (middle - 1 if middle >= rank else high),
        )
