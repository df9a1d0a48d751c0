"""Collects one query's neighbors, and keeps the limit that algorithms prune against.

A few neighbors are kept *ranked*, by insertion. Otherwise every item within the limit is logged
and sorted at the end, while a heap of the k best tightens the limit.
"""

from __future__ import annotations

import numpy as np

from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import compiled, view
from metricspace.core.native.layout import UNLIMITED
from metricspace.core.native.measure import to_metric, word_at

MAX_RANKED = 128
_RUN = 16
# A distance that is a square underflows where its root does not.
_ROOT_OF_TINY = 1e-150


@compiled(inline=True)
def _found(probe: Probe) -> tuple[np.ndarray, np.ndarray]:
    return (
        view(probe.found_distances, probe.capacity, np.float64),
        view(probe.found_slots, probe.capacity, np.int64),
    )


@compiled(inline=True)
def _after(first: float, first_tie: int, second: float, second_tie: int) -> bool:
    return (first > second) | ((first == second) & (first_tie > second_tie))


@compiled(inline=True)
def _tighten(probe: Probe, limit: float, last_slot: int) -> None:
    probe.limit, probe.last_slot = limit, last_slot
    if probe.monotone:
        limit = to_metric(probe, limit) * (1.0 + probe.tolerance) + _ROOT_OF_TINY
    probe.radius = probe.least if probe.stopped else limit + probe.slack


@compiled(inline=True)
def begin(probe: Probe, max_distance: float) -> None:
    probe.found = probe.heaped = 0
    probe.ranked = probe.k <= MAX_RANKED and not probe.ties
    _tighten(probe, max_distance, UNLIMITED)


@compiled(inline=True)
def collect(probe: Probe, distance: float, slot: int) -> None:
    if _after(probe.limit, probe.last_slot, distance, slot):
        if probe.ranked:
            _rank(probe, distance, slot)
        else:
            _log(probe, distance, slot)


@compiled
def _rank(probe: Probe, distance: float, slot: int) -> None:
    distances, slots = _found(probe)
    one = np.uint64(1)
    place = count = np.uint64(probe.found)
    while place and _after(distances[place - one], slots[place - one], distance, slot):
        distances[place], slots[place] = distances[place - one], slots[place - one]
        place -= one
    if place and slots[place - one] == slot:  # Collected before: close the gap again.
        while place < count:
            distances[place], slots[place] = distances[place + one], slots[place + one]
            place += one
        return
    distances[place], slots[place] = distance, slot
    probe.found = min(probe.found + 1, probe.k)
    if probe.found == probe.k:
        last = np.uint64(probe.k - 1)
        _tighten(probe, distances[last], slots[last])


@compiled
def _log(probe: Probe, distance: float, slot: int) -> None:
    seen = view(probe.seen, probe.size // 64 + 1, np.int64)
    word, bit = np.uint64(slot >> 6), 1 << (slot & 63)
    if seen[word] & bit:
        return
    seen[word] |= bit
    if probe.found == probe.capacity:
        ask_host(probe, probe.on_grow, 0, 0.0)
        if probe.stopped:
            return
    distances, slots = _found(probe)
    distances[probe.found], slots[probe.found] = distance, slot
    probe.found += 1
    if probe.k < probe.size:
        _push(probe, distance, slot)


@compiled(inline=True)
def _push(probe: Probe, distance: float, slot: int) -> None:
    """Add to the heap of the k best, whose root is the worst of them."""
    distances = view(probe.spare_distances, probe.capacity, np.float64)
    slots = view(probe.spare_slots, probe.capacity, np.int64)
    if probe.heaped < probe.k:
        place = probe.heaped
        probe.heaped += 1
        while place:
            parent = (place - 1) >> 1
            if _after(distances[parent], slots[parent], distance, slot):
                break
            distances[place], slots[place] = distances[parent], slots[parent]
            place = parent
    elif _after(distances[0], slots[0], distance, slot):
        place = 0
        while 2 * place + 1 < probe.k:
            child = 2 * place + 1
            other = min(child + 1, probe.k - 1)
            child += _after(distances[other], slots[other], distances[child], slots[child])
            if _after(distance, slot, distances[child], slots[child]):
                break
            distances[place], slots[place] = distances[child], slots[child]
            place = child
    else:
        return
    distances[place], slots[place] = distance, slot
    if probe.heaped == probe.k:
        _tighten(probe, distances[0], UNLIMITED if probe.ties else slots[0])


@compiled(inline=True)
def finish(probe: Probe) -> int:
    """Leave the neighbors in order in the workspace, with ids for slots; return how many."""
    if probe.stopped:
        probe.limit, probe.last_slot = probe.final_limit, probe.final_slot
    if not probe.ranked:
        _settle_log(probe)
    if probe.ids:
        _, slots = _found(probe)
        for place in range(probe.found):
            slots[place] = word_at(probe.ids, slots[place])
    return probe.found


@compiled
def _settle_log(probe: Probe) -> None:
    distances, slots = _found(probe)
    seen = view(probe.seen, probe.size // 64 + 1, np.int64)
    kept = 0
    for place in range(probe.found):
        distance, slot = distances[place], slots[place]
        seen[slot >> 6] = 0
        distances[kept], slots[kept] = distance, slot
        kept += not _after(distance, slot, probe.limit, probe.last_slot)
    probe.found = kept
    if probe.later_only:
        _sort(probe, probe.found_slots, probe.found_distances)
    else:
        _swap_order_of_negatives(probe)
        _sort(probe, probe.found_distances, probe.found_slots)
        _swap_order_of_negatives(probe)


@compiled(inline=True)
def _swap_order_of_negatives(probe: Probe) -> None:
    """Read as integers, the bits of floats sort as the floats do, but negative ones in reverse."""
    bits = view(probe.found_distances, probe.found, np.int64)
    for place in range(len(bits) if probe.least else 0):
        bits[place] ^= (bits[place] >> 63) & UNLIMITED


@compiled
def _sort(probe: Probe, keys_address: int, ties_address: int) -> None:
    """Merge-sort the log by two int64 columns."""
    count = probe.found
    keys, ties = view(keys_address, count, np.int64), view(ties_address, count, np.int64)
    for end in range(1, count):
        key, tie, place = keys[end], ties[end], end
        while place % _RUN and _after(keys[place - 1], ties[place - 1], key, tie):
            keys[place], ties[place] = keys[place - 1], ties[place - 1]
            place -= 1
        keys[place], ties[place] = key, tie
    left_keys = view(probe.spare_distances, count, np.int64)
    left_ties = view(probe.spare_slots, count, np.int64)
    run = _RUN
    while run < count:
        for start in range(0, count - run, 2 * run):
            for left in range(run):
                left_keys[left], left_ties[left] = keys[start + left], ties[start + left]
            left, right, place, stop = 0, start + run, start, min(start + 2 * run, count)
            while left < run and right < stop:
                swap = _after(left_keys[left], left_ties[left], keys[right], ties[right])
                keys[place] = keys[right] if swap else left_keys[left]
                ties[place] = ties[right] if swap else left_ties[left]
                left, right, place = left + 1 - swap, right + swap, place + 1
            for rest in range(run - left):
                keys[place + rest] = left_keys[left + rest]
                ties[place + rest] = left_ties[left + rest]
        run *= 2
