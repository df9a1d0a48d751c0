"""A hash table of the items' `variants`, which gives the items within one edit of a query.

Variants of one length have their own run of *bins*, so that they are entered within the cache and
on any thread. The top half of a variant's key picks its bin. Its *entry* there is the lower half,
with the item's id for its position.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.strings.buckets import ONE, Buckets, rows_of
from metricspace.algorithms.strings.variants import (
    TAGS,
    Holders,
    hash_ends,
    key_of,
    leave_out_each,
    pair_of,
    windows,
)
from metricspace.kernels import compiled, low_bits, prefetch, stack
from metricspace.probe import Probe, expect, offer, radius, wanted
from metricspace.views.bounds import (
    DELETION,
    EDITS,
    FORM,
    IN_ORDER,
    INSERTION,
    SUBSTITUTION,
    TRANSPOSES,
)

_HALF = np.uint64(32)
_LENGTHS = 40
"""Variants shorter than this are entered."""
_AT_ONCE = 16
_ENTRIES_A_BIN = 8
_KEYS_AT_ONCE = 1 << 21
_MOST_MATCHES = 256
_FOUND_ROOM = _MOST_MATCHES + _AT_ONCE
_FEWEST_ITEMS, _MOST_ITEMS = 2048, 1 << 24
# A query that uses the table saves about the time that this many items take to enter.
_ITEMS_A_QUERY_REPAYS = 16


class Table(NamedTuple):
    """Bin ``b`` is ``entries[bin_starts[b]:bin_starts[b + 1]]``. Without a table, all are empty."""

    first_bins: np.ndarray
    """Where each length's bins begin. The last of them only marks where the others end."""
    bin_starts: np.ndarray
    entries: np.ndarray
    """It ends with room for one vector."""


@compiled(inline=True, allocates=False)
def _id_mask(size: int) -> np.uint64:
    mask = np.uint64(size)
    for shift in (1, 2, 4, 8, 16):
        mask |= mask >> np.uint64(shift)
    return mask


@compiled(inline=True, allocates=False)
def _bin(first: int, stop: int, key: np.uint64) -> np.uint64:
    return np.uint64(first) + (((key >> _HALF) * np.uint64(stop - first - 1)) >> _HALF)


@compiled(allocates=False)
def _count(table: Table, keys: np.ndarray, length: int) -> None:
    first, stop = np.int64(table.first_bins[length]), np.int64(table.first_bins[length + 1])
    for key in keys:
        table.bin_starts[_bin(first, stop, key)] += 1


@compiled(allocates=False)
def _enter(table: Table, holders: Holders, keys: np.ndarray, length: int) -> None:
    """Put keys in their bins, whose starts move back from their ends."""
    (first_bins, starts, entries), mask = table, holders.mask
    first, stop = np.int64(first_bins[length]), np.int64(first_bins[length + 1])
    for key in keys:
        bin = _bin(first, stop, key)
        starts[bin] -= 1
        entries[starts[bin]] = (key & ~mask) | np.uint64(holders.ids[key & mask])


def planned(space: ms.Space, buckets: Buckets) -> tuple[Table, list[Callable[[], None]]]:
    """Return a blank table and the jobs that fill it; or an empty one, if it would not pay."""
    (rule, _, lengths, starts), rows, size = buckets, rows_of(space), len(space)
    most = min(_ITEMS_A_QUERY_REPAYS * space.expected_queries, _MOST_ITEMS)
    if rule[FORM] != EDITS or not rule[IN_ORDER] or not _FEWEST_ITEMS <= size <= most:
        return Table(*np.zeros((3, 0), np.uint32)), []
    counts = np.diff(starts[lengths.searchsorted(np.arange(_LENGTHS + 2))])
    rooms = counts[:-1] + counts[1:] * np.arange(1, _LENGTHS + 1)
    ends, largest_first = np.cumsum(rooms), np.argsort(-rooms).tolist()
    bins = rooms // _ENTRIES_A_BIN + 2
    table = Table(
        np.cumsum([0, *bins], dtype=np.uint32),
        np.zeros(bins.sum(), np.uint32),
        np.zeros(ends[-1] + _AT_ONCE, np.uint32),
    )

    def enter(length: int) -> None:
        parts = Holders.of(buckets, length).parts(_KEYS_AT_ONCE // (length + 1))

        @functools.lru_cache(1)
        def keys_of(part: int) -> np.ndarray:
            return next(windows(rows, parts[part], length, _LENGTHS))

        for part in range(len(parts)):
            _count(table, keys_of(part), length)
        own = table.bin_starts[table.first_bins[length] : table.first_bins[length + 1]]
        own[0] += ends[length] - rooms[length]
        own.cumsum(out=own)
        for part in reversed(range(len(parts))):
            _enter(table, parts[part], keys_of(part), length)

    return table, [functools.partial(enter, length) for length in largest_first if rooms[length]]


def restored(saved: ms.SavedTables, size: int) -> Table:
    entries = saved.array("entries", np.uint32, (None,))
    starts = saved.array("bin_starts", np.uint32, (None,), (0, len(entries) - _AT_ONCE + 1))
    shape = (_LENGTHS + 1 if len(entries) else 0,)
    first_bins = saved.array("first_bins", np.uint32, shape, (0, len(starts) + 1))
    saved.require((np.diff(first_bins.astype(np.int64)) >= 2).all(), "a length has no bins")
    ids = entries & np.uint32(_id_mask.py_func(size))
    saved.require(ids.max(initial=0) < size, "a variant has no item")
    return Table(first_bins, starts, entries)


@compiled(inline=True, allocates=False)
def _match(
    entries: np.ndarray,
    first: int,
    stop: int,
    key: np.uint64,
    mask: np.uint64,
    swaps: bool,
    ids: np.ndarray,
    count: int,
) -> int:
    """Append to `count` ids those in one vector of entries that agree with `key`; say how many."""
    tag_bits, some = (TAGS - ONE) * (mask + ONE), lanes.load(entries, first, _AT_ONCE)
    own, tags = key & tag_bits, some & tag_bits
    reach = np.uint64(swaps) * (mask + ONE) if own else tag_bits
    near = (tags == 0) | (tags + (reach - own) <= reach + reach)
    alike = (some ^ key) <= (tag_bits | mask)
    inside = lanes.places(_AT_ONCE, np.int32) < stop - first
    return lanes.store_where(ids, count, some & mask, near & alike & inside)


@compiled(allocates=False)
def pairs_in(table: Table, length: int, mask: np.uint64, swaps: bool, pairs: np.ndarray) -> int:
    """Write the `pair_of` one length's entries that agree; say how many.

    A pair may come more than once. Returns -1 if they do not fit.
    """
    first_bins, starts, entries = table
    owns, others = stack(_FOUND_ROOM, np.uint32), stack(_FOUND_ROOM, np.uint32)
    count = waiting = 0
    for bin in range(first_bins[length], first_bins[length + 1] - 1):
        stop = np.int64(starts[bin + 1])
        for place in range(starts[bin], stop - 1):
            key, first = np.uint64(entries[np.uint64(place)]), place + 1
            while first < stop:
                lanes.store(owns, waiting, lanes.splat(np.uint32(key & mask), _AT_ONCE))
                waiting += _match(entries, first, stop, key, mask, swaps, others, waiting)
                first += _AT_ONCE
                if waiting > _MOST_MATCHES:
                    if count + waiting > len(pairs):
                        return -1
                    count, waiting = _append(owns[:waiting], others, pairs, count), 0
    return _append(owns[:waiting], others, pairs, count) if count + waiting <= len(pairs) else -1


@compiled(inline=True, allocates=False)
def _append(owns: np.ndarray, others: np.ndarray, pairs: np.ndarray, count: int) -> int:
    for place in range(len(owns)):
        pairs[np.uint64(count)] = pair_of(owns[place], others[place])
        count += owns[place] != others[place]
    return count


@compiled(inline=True, allocates=False)
def _holds(found: np.ndarray, count: int, id: int) -> bool:
    for first in range(0, count, _AT_ONCE):
        if lanes.bits(lanes.load(found, first, _AT_ONCE) == id) & low_bits(count - first):
            return True
    return False


@compiled(allocates=False)
def offer_near(table: Table, rule: np.ndarray, size: int, probe: Probe, query: np.ndarray) -> bool:
    """Offer the items within one edit, if they may be all that is wanted; say whether they are."""
    first_bins, starts, entries = table
    cheapest = min(rule[SUBSTITUTION], rule[INSERTION], rule[DELETION])
    fewest = 0 if radius(probe) < 2 * cheapest else wanted(probe)
    if not len(entries) or fewest > _MOST_MATCHES or len(query) >= _LENGTHS:
        return False
    keys, bins, swaps = (
        stack(_LENGTHS, np.uint64),
        stack(_LENGTHS, np.uint64),
        rule[TRANSPOSES] != 0,
    )
    (whole, rest), mask, variants = hash_ends(query), _id_mask(size), 1
    keys[0] = key_of(whole, 0, mask, 0)
    if len(query) and radius(probe) >= cheapest:
        variants = leave_out_each(query, 0, rest, ONE, mask, 0, keys, 1)[0]
    for each in range(variants):
        length = np.uint64(len(query) - (each > 0))
        bins[each] = bin = _bin(first_bins[length], first_bins[length + ONE], keys[each])
        prefetch(entries.ctypes.data + 4 * np.int64(starts[bin]))
        prefetch(entries.ctypes.data + 4 * (np.int64(starts[bin]) + _AT_ONCE - 1))

    found, count = stack(_FOUND_ROOM, np.uint32), 0
    for each in range(variants):
        start, stop = np.int64(starts[bins[each]]), np.int64(starts[bins[each] + ONE])
        for first in range(start, stop, _AT_ONCE):
            count += _match(entries, first, stop, keys[each], mask, swaps, found, count)
            if count > _MOST_MATCHES:
                return False  # The filter deals better with many copies: it rules ties out.
    distinct = 0
    for id in found[:count]:
        expect(probe, id)
        is_new = not _holds(found, distinct, id)
        found[np.uint64(distinct)] = id
        distinct += is_new
    for id in found[: distinct if distinct >= fewest else 0]:
        offer(probe, id)
    return radius(probe) < 2 * cheapest
