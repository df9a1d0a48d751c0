"""The block form of the unit-cost edit distances and Jaro-Winkler, for 32 to 128 items at a time.

Each item is the pattern in one lane, as wide as its length needs, and each symbol of a query moves
all the lanes to the next column. The recurrences are those of `bitparallel` and `jaro`.
The queries' symbols are numbered from 1, so that the table of a group's patterns has few rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, low_bits, row_at, stack, view, wide_vectors
from metricspace.metrics.strings.bitparallel import advance
from metricspace.views.bounds import (
    EDITS,
    FORM,
    JARO,
    LONGEST_PREFIX,
    PER_LONGER,
    PREFIX_WEIGHT,
    SUBSTITUTION,
    TRANSPOSES,
)

LONGEST_ITEM = 512
_GROUP_BYTES = 256
"""Four of the widest registers, so that one's steps need not wait for the last."""
_STATE_WORDS = _GROUP_BYTES // 8 * LONGEST_ITEM // 64
_FEWEST_LONG_ITEMS = 6
_LONGEST_QUERY = 2**16 - 1
_LISTED, _RUN = 256, 16


@compiled(inline=True, allocates=False)
def _entry(numbers: np.ndarray, symbol: int) -> np.uint64:
    """Return where a symbol's number is, or would go. A hashed one is followed by its symbol."""
    if symbol < _LISTED:
        return np.uint64(symbol)
    slot, last = (np.int64(symbol) * 0x61C88647) >> 20, (len(numbers) - _LISTED) // 2 - 1
    while True:
        place = np.uint64(_LISTED + 2 * (slot & last))
        if not numbers[place] or numbers[place + np.uint64(1)] == symbol:
            return place
        slot += 1


@compiled(inline=True)
def _numbered(symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the table of numbers that `_entry` reads, each symbol's number, and the largest."""
    unlisted, slots, count = 0, 1, 0
    for place in range(len(symbols)):
        unlisted += symbols[place] >= _LISTED
    while slots < 4 * unlisted:
        slots *= 2
    numbers, asked = np.zeros(_LISTED + 2 * slots, np.uint32), np.empty(len(symbols), np.uint32)
    for place in range(len(symbols)):
        entry = _entry(numbers, symbols[place])
        if not numbers[entry]:
            numbers[entry] = count = count + 1
            if entry >= _LISTED:
                numbers[entry + np.uint64(1)] = symbols[place]
        asked[place] = numbers[entry]
    return numbers, asked, count


@compiled(inline=True, allocates=False)
def _count_for_jaro(query: np.ndarray, places: np.ndarray, mask: Any) -> Any:
    """Return the matches, the swaps among them and the common prefix, in 7, 6 and 3 bits."""
    none = mask ^ mask
    reach = lanes.greater(lanes.greater(lanes.popcounts(mask), len(query)) >> 1, 1) - 1
    first_window = lanes.choose(reach < lanes.popcounts(~none), (2 << reach) - 1, ~none)
    taken = unpaired = misplaced = none
    # Once all the matches are known, the query's n-th can be compared with the item's n-th.
    for is_second in range(2):
        window, unpaired, taken = first_window, taken, none
        for column in range(len(query)):
            equal = _matches(places, query[column])
            free = equal & window & ~taken
            taken |= free & (none - free)
            window = lanes.choose(reach > column, window << 1 | 1, window << 1)
            if is_second:
                paired = lanes.choose(free != 0, unpaired & (none - unpaired), none)
                misplaced = lanes.choose(paired & ~equal != 0, misplaced + 1, misplaced)
                unpaired ^= paired
    prefix, agrees = none, none + 1
    for column in range(min(len(query), LONGEST_PREFIX)):
        agrees &= _matches(places, query[column]) >> column
        prefix += agrees
    return lanes.popcounts(taken) << 9 | (misplaced >> 1) << 3 | prefix


@compiled(inline=True, allocates=False)
def _jaro_winkler(counts: Any, length: int, sizes: Any, rule: np.ndarray) -> Any:
    """`jaro_winkler_from` in lanes, given `_count_for_jaro`."""
    common, zero = lanes.convert(counts >> 9, np.float64), lanes.splat(0.0, _RUN)
    in_order = common - lanes.convert(counts >> 3 & 63, np.float64)
    shares = lanes.quotients(common, zero + length) + lanes.quotients(common, sizes)
    similarity = lanes.quotients(shares + lanes.quotients(in_order, common), zero + 3.0)
    boost = lanes.convert(counts & 7, np.float64) * rule[PREFIX_WEIGHT]
    boosted = lanes.lesser(similarity + boost * (1.0 - similarity), 1.0)
    distances = 1.0 - lanes.choose(similarity > 0.7, boosted, similarity)
    return lanes.choose(common > 0.0, distances, lanes.lesser(sizes + length, 1.0))


@compiled(inline=True, allocates=False)
def _write(
    rule: np.ndarray, counts: Any, length: int, sizes: np.ndarray, ids: np.ndarray, row: np.ndarray
) -> None:
    """Store a query's distances to a group of items, given what `_in_one_word` counted."""
    found, form = stack(_RUN, np.float64), int(rule[FORM])
    for start in range(0, len(ids), _RUN):
        some = lanes.convert(lanes.load(counts, start, _RUN), np.int32)
        distances = lanes.convert(some + length, np.float64)
        if form == JARO:
            distances = _jaro_winkler(some, length, lanes.load(sizes, start, _RUN), rule)
        elif form != EDITS:
            size = lanes.load(sizes, start, _RUN)
            whole = lanes.greater(size, length) if form == PER_LONGER else size + length
            distances = lanes.quotients(distances, lanes.greater(whole, 1.0))
        count, first = min(len(ids) - start, _RUN), ids[np.uint64(start)]
        if ids[np.uint64(start + count - 1)] - first == count - 1:
            lanes.store_within(view(row.ctypes.data + 8 * first, count, np.float64), 0, distances)
        else:
            lanes.store(found, 0, distances)
            for lane in range(count):
                row[np.uint64(ids[np.uint64(start + lane)])] = found[lane]


@compiled(inline=True, allocates=False)
def _in_one_word(rule: np.ndarray, query: np.ndarray, places: np.ndarray, masks: np.ndarray) -> Any:
    """Return the edits less the query's length. `masks` has a bit for each symbol of an item."""
    mask = _matches(masks, 0)
    if rule[FORM] == JARO:
        return _count_for_jaro(query, places, mask)
    up = level = mask | ~mask
    down = before = ~up
    if rule[SUBSTITUTION] == 2:
        for number in query:
            hits = up & _matches(places, number)
            up = (up + hits) | (up ^ hits)
        down = ~up
    elif rule[TRANSPOSES]:
        for number in query:
            equal = _matches(places, number)
            swapped, before = ((equal & ~level) << 1) & before, equal
            up, down, _, _, level = advance(equal | swapped, up, down, 1, 0)
    else:
        for number in query:
            up, down, _, _, _ = advance(_matches(places, number), up, down, 1, 0)
    return lanes.popcounts(up & mask) - lanes.popcounts(down & mask)


@compiled(inline=True, allocates=False)
def _matches(table: np.ndarray, row: int) -> Any:
    whole = view(table.ctypes.data, table.nbytes, np.uint8)
    return lanes.reinterpret(lanes.load(whole, row * _GROUP_BYTES, _GROUP_BYTES), table.dtype)


@compiled(inline=True, allocates=False)
def _in_many_words(
    rule: np.ndarray, query: np.ndarray, places: np.ndarray, masks: np.ndarray
) -> Any:
    """`_in_one_word` for items of several words, which `places` has in turn for each symbol."""
    ups, downs = stack(_STATE_WORDS, np.uint64), stack(_STATE_WORDS, np.uint64)
    levels, befores = stack(_STATE_WORDS, np.uint64), stack(_STATE_WORDS, np.uint64)
    total = none = lanes.splat(np.uint64(0), 32)
    words = len(masks) // 32
    for at in range(0, 32 * words, 32):
        lanes.store(ups, at, ~none)
        lanes.store(downs, at, none)
        lanes.store(levels, at, ~none)
        lanes.store(befores, at, none)
    indels, swaps = rule[SUBSTITUTION] == 2, rule[TRANSPOSES] != 0
    for number in query:
        grew, shrank, carried = none + 1, none, none
        for at in range(0, 32 * words, 32):
            equal, up = lanes.load(places, 32 * words * number + at, 32), lanes.load(ups, at, 32)
            if indels:
                hits = up & equal
                added = up + hits + carried
                carried = (hits | (up & ~added)) >> 63
                lanes.store(ups, at, added | (up ^ hits))
                continue
            if swaps:
                ready = equal & ~lanes.load(levels, at, 32)
                swapped, carried = (
                    ((ready << 1) | carried) & lanes.load(befores, at, 32),
                    ready >> 63,
                )
                lanes.store(befores, at, equal)
                equal |= swapped
            down = lanes.load(downs, at, 32)
            up, down, grew, shrank, level = advance(equal, up, down, grew, shrank)
            lanes.store(ups, at, up)
            lanes.store(downs, at, down)
            if swaps:
                lanes.store(levels, at, level)
    for at in range(0, 32 * words, 32):
        up, mask = lanes.load(ups, at, 32), lanes.load(masks, at, 32)
        down = ~up if indels else lanes.load(downs, at, 32)
        total += lanes.popcounts(up & mask) - lanes.popcounts(down & mask)
    return total


def _in_lanes(dtype: Any, signed: Any, walk: Callable[..., Any]) -> Callable[..., None]:
    """Compile what measures the items `ids` in lanes of this dtype."""
    count, are_long = _GROUP_BYTES // np.dtype(dtype).itemsize, walk is _in_many_words

    @compiled(allocates=False)
    def measure(asked: Any, stored: Any, ids: Any, room: Any, rule: Any, out: Any) -> None:
        wide_vectors()
        (numbered, starts, numbers, largest), (items, offsets) = asked, stored
        # The offsets count from the start of all the queries, not of these.
        skipped, width = starts[0] if len(starts) else 0, len(numbered) // len(out)
        symbols = view(numbered.ctypes.data - 4 * skipped, skipped + len(numbered), np.uint32)
        sizes, counts = stack(count, np.float64), stack(count, signed)
        for first in range(0, len(ids), count):
            group, words = ids[first : first + count], 1
            for id in group[: count * are_long]:
                words = max(words, (offsets[id + 1] - offsets[id] + 63) // 64)
            # For each number, the places that hold its symbol; then all the places.
            places = view(
                np.int64(room.ctypes.data) + 63 & -64, (largest + 2) * words * count, dtype
            )
            for place in range(len(places)):
                places[place] = 0
            masks = places[(largest + 1) * words * count :]
            for lane, id in enumerate(group):
                item = row_at(items, offsets, 0, id)
                sizes[lane] = len(item)
                for word in range(words):
                    part, at = item[64 * word : 64 * word + 64], word * count + lane
                    masks[at] = low_bits(len(part))
                    for place in range(len(part)):
                        cell = numbers[_entry(numbers, part[place])] * words * count + at
                        places[np.uint64(cell)] |= np.uint64(1) << np.uint64(place)
            for row in range(len(out)):
                query = row_at(symbols, starts, width, row)
                lanes.store(counts, 0, lanes.reinterpret(walk(rule, query, places, masks), signed))
                found = view(out.ctypes.data + row * out.strides[0], out.shape[1], np.float64)
                _write(rule, counts, len(query), sizes, group, found)
                if len(query) > _LONGEST_QUERY:  # The narrowest lanes cannot hold its length.
                    for id in group:
                        found[id] = np.nan

    return measure


_in_16_bits = _in_lanes(np.uint16, np.int16, _in_one_word)
_in_32_bits = _in_lanes(np.uint32, np.int32, _in_one_word)
_in_64_bits = _in_lanes(np.uint64, np.int64, _in_one_word)
_in_more_bits = _in_lanes(np.uint64, np.int64, _in_many_words)


@compiled(inline=True)
def _of_lengths(offsets: np.ndarray, above: int, most: int, ids: np.ndarray) -> np.ndarray:
    count = 0
    for start in range(0, len(offsets) - 1, _RUN):
        none = lanes.splat(np.int64(0), _RUN)
        ends = lanes.load_within(offsets, start + 1, none - 1)  # Spare lanes get no length.
        lengths = ends - lanes.load_within(offsets, start, none)
        some = lanes.places(_RUN, np.int32) + start
        count += lanes.store_where(ids, count, some, (lengths > above) & (lengths <= most))
    return ids[:count]


@compiled
def block(
    queries: np.ndarray,
    query_offsets: np.ndarray,
    items: np.ndarray,
    offsets: np.ndarray,
    rule: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> float:
    wide_vectors()
    first = query_offsets[0] if len(query_offsets) else 0
    numbers, numbered, largest = _numbered(queries[first:])
    asked, stored = (numbered, query_offsets, numbers, largest), (items, offsets)
    ids = np.empty(out.shape[1] + _RUN, np.int32)
    # A limit lets `bitparallel` leave out most of the work on a long item.
    long = len(_of_lengths(offsets, 64, LONGEST_ITEM, ids)) if limit == np.inf else 0
    longest = LONGEST_ITEM if long >= _FEWEST_LONG_ITEMS and rule[FORM] != JARO else 64
    room = np.empty((largest + 2) * longest // 64 * _GROUP_BYTES + 64, np.uint8)
    _in_16_bits(asked, stored, _of_lengths(offsets, -1, 16, ids), room, rule, out)
    _in_32_bits(asked, stored, _of_lengths(offsets, 16, 32, ids), room, rule, out)
    _in_64_bits(asked, stored, _of_lengths(offsets, 32, 64, ids), room, rule, out)
    _in_more_bits(asked, stored, _of_lengths(offsets, 64, longest, ids), room, rule, out)
    for id in _of_lengths(offsets, longest, len(items), ids):
        for row in range(len(out)):
            out[row, id] = np.nan
    return 0.0
