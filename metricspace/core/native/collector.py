"""Collects one query's neighbors, and keeps the limit that algorithms prune against.

A few neighbors are kept *ranked*, by insertion. Otherwise every item within the limit is logged
and sorted at the end, while a heap of the k best tightens the limit.
"""

from __future__ import annotations

import numpy as np

from metricspace.core.native import lanes
from metricspace.core.native.host import Probe, ask_host
from metricspace.core.native.jit import compiled, stack, view, wide_vectors
from metricspace.core.native.layout import UNLIMITED
from metricspace.core.native.measure import to_metric
from metricspace.core.native.objects import word_at
from metricspace.core.native.sorting import LANES, merge_runs, sorted_lanes

MAX_RANKED = 128
_RUN = 16
_MOST_CANDIDATES = 256
_ROOM = _MOST_CANDIDATES + LANES
_LAST_KEY = np.int32(2**31 - 1)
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
    probe.found = 0
    probe.ranked = probe.k <= MAX_RANKED and not probe.ties
    _tighten(probe, max_distance, UNLIMITED)


@compiled(inline=True)
def is_within(probe: Probe, distance: float, slot: int) -> bool:
    return _after(probe.limit, probe.last_slot, distance, slot)


@compiled(inline=True)
def collect(probe: Probe, distance: float, slot: int) -> None:
    if is_within(probe, distance, slot):
        if probe.ranked:
            _rank(probe, distance, slot)
        else:
            _log(probe, distance, slot)


@compiled(inline=True)
def collect_next(probe: Probe, distance: float, slot: int) -> None:
    """`collect` in a loop over items that mostly come in order, where a call would be felt."""
    if not probe.ranked:
        collect(probe, distance, slot)
    elif is_within(probe, distance, slot):
        _insert(probe, distance, slot)


@compiled(allocates=False)
def collect_block(probe: Probe, first_slot: int, row: np.ndarray) -> None:
    """`collect` the distances to a run of slots, passing over any NaN.

    Vector instructions pick the few that can be in the answer, and put them nearly in order, so
    that each is inserted at the end.
    """
    wide_vectors()
    bound, places, count = probe.limit, stack(_ROOM, np.int32), 0
    if probe.found < probe.k <= min(MAX_RANKED, len(row) // 2):
        bound = min(bound, _bound_on_the_best(row, probe.k))
    enough = min(4 * min(probe.k, MAX_RANKED) + LANES, _MOST_CANDIDATES - LANES)
    ties_lose = bound == probe.limit and probe.last_slot < first_slot
    for start in range(0, len(row), LANES):
        some = lanes.load_within(row, start, lanes.splat(np.nan, LANES))
        near = some < bound if ties_lose else some <= bound
        count += lanes.store_where(places, count, lanes.places(LANES, np.int32) + start, near)
        if count >= enough or start + LANES >= len(row):
            _collect_places(probe, first_slot, row, places[:count])
            count, bound = 0, min(bound, probe.limit)
            ties_lose = bound == probe.limit and probe.last_slot < first_slot + start + LANES


@compiled(inline=True, allocates=False)
def _bound_on_the_best(row: np.ndarray, k: int) -> float:
    """Return a distance that `k` of a row are within: the k-th least of the minima of its parts."""
    parts, minima = (k * 8 // 5 + LANES - 1) // LANES * LANES, stack(_ROOM, np.float32)
    for part in range(0, parts, LANES):
        least = far = lanes.splat(np.inf, LANES)
        for start in range(part, len(row), parts):
            least = lanes.lesser(lanes.load_within(row, start, far), least)
        if k == 1:
            return lanes.least(least)
        lanes.store(minima, part, sorted_lanes(lanes.convert(least, np.float32)))
    merge_runs(minima, parts)
    rounded = max(np.float64(minima[k - 1]), -1e38)
    return rounded + abs(rounded) * 1e-7 + 1e-37  # It covers the rounding to float32.


@compiled(inline=True, allocates=False)
def _collect_places(probe: Probe, first_slot: int, row: np.ndarray, places: np.ndarray) -> None:
    """Collect the items at some rising places of a row, which are within the limit."""
    keys, done = stack(_ROOM, np.int32), 0
    _make_keys(row, places, keys, probe.ranked and probe.k > 1 and len(places) > 1)
    if probe.ranked and not probe.found:
        (distances, slots), last = _found(probe), -np.inf
        while done < min(len(places), probe.k):
            place = np.uint64(places[np.uint8(keys[np.uint64(done)])])
            if row[place] < last:
                break
            distances[np.uint64(done)] = last = row[place]
            slots[np.uint64(done)] = first_slot + np.int64(place)
            done += 1
        _keep(probe, done)
    for at in range(done, len(places)):
        place = np.uint64(places[np.uint8(keys[np.uint64(at)])])
        collect(probe, row[place], first_slot + np.int64(place))


@compiled(inline=True, allocates=False)
def _make_keys(row: np.ndarray, places: np.ndarray, keys: np.ndarray, sort: bool) -> None:
    """Give each place its number in a key's lowest byte; `sort` by the distances' leading bits."""
    rounded = view(np.int64(keys.ctypes.data), _ROOM, np.float32)
    for at in range(len(places) if sort else 0):
        rounded[np.uint64(at)] = row[np.uint64(places[np.uint64(at)])]
    for at in range(0, len(places), LANES):
        numbers = lanes.places(LANES, np.int32) + at
        if sort:
            some = lanes.load_within(keys[: len(places)], at, lanes.splat(_LAST_KEY, LANES))
            some ^= (some >> 31) & _LAST_KEY  # Negative floats sort in reverse.
            numbers = sorted_lanes(some & -256 | numbers)
        lanes.store(keys, at, numbers)
    if sort:
        merge_runs(keys, (len(places) + LANES - 1) // LANES * LANES)


@compiled(inline=True)
def _keep(probe: Probe, count: int) -> None:
    """Note that so many neighbors are ranked."""
    probe.found = count
    if count == probe.k:
        distances, slots = _found(probe)
        _tighten(probe, distances[np.uint64(count - 1)], slots[np.uint64(count - 1)])


@compiled
def _rank(probe: Probe, distance: float, slot: int) -> None:
    _insert(probe, distance, slot)


@compiled(inline=True)
def _insert(probe: Probe, distance: float, slot: int) -> None:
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
    _keep(probe, min(probe.found + 1, probe.k))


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
    if probe.found >= probe.k and probe.k < probe.size:
        _push(probe, distance, slot)


@compiled(allocates=False)
def _push(probe: Probe, distance: float, slot: int) -> None:
    """Add the item last logged to the heap of the k best, whose root is the worst of them."""
    distances = view(probe.spare_distances, probe.capacity, np.float64)
    slots = view(probe.spare_slots, probe.capacity, np.int64)
    if probe.found == probe.k:
        # A log that is in order makes a heap when it is reversed.
        logged_distances, logged_slots = _found(probe)
        for back in range(probe.k):
            _sink(probe, probe.k - 1 - back, logged_distances[back], logged_slots[back])
    elif _after(distances[0], slots[0], distance, slot):
        _sink(probe, 0, distance, slot)
    _tighten(probe, distances[0], UNLIMITED if probe.ties else slots[0])


@compiled(inline=True)
def _sink(probe: Probe, place: int, distance: float, slot: int) -> None:
    """Put an item at this place of the heap, or as far below it as it belongs."""
    distances = view(probe.spare_distances, probe.capacity, np.float64)
    slots = view(probe.spare_slots, probe.capacity, np.int64)
    while 2 * place + 1 < probe.k:
        child = 2 * place + 1
        other = min(child + 1, probe.k - 1)
        child += _after(distances[other], slots[other], distances[child], slots[child])
        if _after(distance, slot, distances[child], slots[child]):
            break
        distances[place], slots[place] = distances[child], slots[child]
        place = child
    distances[place], slots[place] = distance, slot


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
            middle = start + run
            if _after(keys[middle], ties[middle], keys[middle - 1], ties[middle - 1]):
                continue
            for left in range(run):
                left_keys[left], left_ties[left] = keys[start + left], ties[start + left]
            left, right, place, stop = 0, middle, start, min(start + 2 * run, count)
            while left < run and right < stop:
                swap = _after(left_keys[left], left_ties[left], keys[right], ties[right])
                keys[place] = keys[right] if swap else left_keys[left]
                ties[place] = ties[right] if swap else left_ties[left]
                left, right, place = left + 1 - swap, right + swap, place + 1
            for rest in range(run - left):
                keys[place + rest] = left_keys[left + rest]
                ties[place + rest] = left_ties[left + rest]
        run *= 2
