"""The search of ``terms``. Rows are scaled to length 1, so a sum of products is a cosine."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from metricspace import lanes
from metricspace.algorithms.heaps import heapify, pop
from metricspace.algorithms.terms.tables import BUCKETS, LEVELS, Tables, bucket_of, share_of
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    eligible,
    excludes,
    first_eligible,
    offer,
    query_row,
    radius,
    ranks,
    tolerance,
    visit,
    wanted,
)
from metricspace.views.terms import HEADER, HEAVIEST, slot_of

_WINDOW = 16384
_RUN = 64
_LARGEST_SUM = 0xFFFF
MOST_TERMS = 10_000
"""With more, rounding up would overflow a sum."""
_ROUNDING = 1e-4
_SKIPPED_SHARE = 0.75
"""How much of the cosine needed may be left to the lists that are skipped."""
_FEWEST_GUESSES, _MOST_GUESSES = 4, 256


class Lists(NamedTuple):
    """The query's terms that some item has, the rarest first."""

    cursors: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    buckets: np.ndarray


@compiled
def lists_of(tables: Tables, query: np.ndarray) -> Lists:
    terms, count = query[HEADER:], 0
    slots, order = np.empty(len(terms), np.int64), np.empty(len(terms), np.int64)
    for at, term in enumerate(terms):
        slot = slots[at] = slot_of(tables.terms, term)
        length = tables.starts[slots[at] + 1] - tables.starts[slot]
        # A list is worth skipping by its length over its squared weight.
        worth = np.float32(length / max(term & HEAVIEST, 1) ** 2)
        order[count] = np.int64(worth.view(np.int32)) << 32 | at
        count += length > 0
    heapify(order[:count])
    cursors, ends = np.empty(count, np.int64), np.empty(count, np.int64)
    lists = Lists(cursors, ends, np.empty(count), np.empty(count, np.int64))
    for rank in range(count):
        at = pop(order[:count], rank)
        cursors[rank], ends[rank] = tables.starts[slots[at]], tables.starts[slots[at] + 1]
        lists.shares[rank], lists.buckets[rank] = share_of(query, terms[at]), bucket_of(terms[at])
    return lists


@compiled(allocates=False)
def _offer_row(tables: Tables, probe: Probe, row: int, bound: float, is_whole: bool) -> None:
    """Offer the items that a row stands for. If it `is_whole` of each, they are equally far."""
    if not len(tables.members):
        if not excludes(probe, bound, row):
            offer(probe, row)
        return
    members, offered = tables.members[tables.member_starts[row] : tables.member_starts[row + 1]], 0
    for place, id in enumerate(members):
        # Once k copies are in, a later one can only win a place by its id.
        if excludes(probe, radius(probe) if offered >= wanted(probe) else bound, id):
            return
        if is_whole and not place and len(members) > 1:
            bound = visit(probe, id) * (1.0 - tolerance(probe))
        else:
            offer(probe, id)
        offered += is_whole and eligible(probe, id)


@compiled(allocates=False)
def _sketch(lists: Lists, first: int, lengths: np.ndarray) -> float:
    """Write the length in each bucket of the terms from `first` on; return their whole length."""
    lengths[:], total = 0.0, 0.0
    for at in range(first, len(lists.shares)):
        lengths[lists.buckets[at]] += lists.shares[at] ** 2
        total += lists.shares[at] ** 2
    for bucket in range(BUCKETS):
        lengths[bucket] = math.sqrt(lengths[bucket])
    return math.sqrt(total)


@compiled(inline=True)
def _sketched(tables: Tables, lengths: np.ndarray, id: int) -> float:
    """Bound what the terms in `lengths` add to an item's cosine."""
    theirs = lanes.convert(lanes.load(tables.sketches, id * BUCKETS, BUCKETS), np.float32)
    return lanes.total(lanes.load(lengths, 0, BUCKETS) * theirs) * (1.0 / LEVELS)


@compiled(inline=True)
def _expect_sketch(tables: Tables, id: int) -> None:
    prefetch(np.int64(tables.sketches.ctypes.data) + np.int64(id) * BUCKETS)


@compiled
def guess(tables: Tables, probe: Probe, lists: Lists, scale: float, is_whole: bool) -> None:
    """Offer the items of the rarest lists whose sketches fit best, to shrink the radius early."""
    wide_vectors()
    lengths, size = stack(BUCKETS, np.float32), len(tables.sketches) // BUCKETS
    _sketch(lists, np.int64(0), lengths)
    room = min(_MOST_GUESSES + 4 * wanted(probe), max(size // 64, _FEWEST_GUESSES))
    ids, fits, count = np.empty(room, np.int64), np.empty(room), 0
    for at in range(len(lists.ends)):
        for id in tables.ids[lists.cursors[at] : lists.ends[at]][: room - count]:
            _expect_sketch(tables, id)
            ids[count] = id
            count += 1
    for at in range(count):
        may_count = len(tables.members) or eligible(probe, ids[at])
        fits[at] = _sketched(tables, lengths, ids[at]) if may_count else 0.0
    for _ in range(min(wanted(probe), _MOST_GUESSES)):
        best, fit = 0, 0.0
        for at in range(count):
            if fits[at] > fit:
                best, fit = ids[at], fits[at]
        if not fit or excludes(probe, scale * (1.0 - fit), 0):
            return
        _offer_row(tables, probe, best, 0.0, is_whole)
        for at in range(count):
            fits[at] *= ids[at] != best


@compiled(inline=True)
def _lists_to_walk(lists: Lists, needed: float) -> int:
    """Return how many lists to walk. An item that is in none of them falls short of `needed`."""
    walked, skipped = len(lists.shares), 0.0
    while walked:
        skipped += lists.shares[walked - 1] ** 2
        if math.sqrt(skipped) >= _SKIPPED_SHARE * needed:
            break
        walked -= 1
    return walked


@compiled(inline=True)
def _query_levels(lists: Lists) -> float:
    """Return the most levels that the query's weights can be rounded up to without an overflow."""
    rounding = math.sqrt(len(lists.shares))
    return _LARGEST_SUM / (LEVELS + rounding) - rounding - 1.0


@compiled(allocates=False)
def _add_window(tables: Tables, lists: Lists, walked: int, stop: int, sums: np.ndarray) -> bool:
    """Add up the postings below `stop`, and tell whether there were any."""
    levels, added, ids = _query_levels(lists), False, tables.ids
    for at in range(walked):
        cursor, end = np.uint64(lists.cursors[at]), np.uint64(lists.ends[at])
        weight = math.ceil(lists.shares[at] * levels)
        while cursor < end and ids[cursor] < stop:
            sums[np.uint64(ids[cursor] & _WINDOW - 1)] += tables.weights[cursor] * weight
            cursor += np.uint64(1)
        added |= np.int64(cursor) > lists.cursors[at]
        lists.cursors[at] = cursor
    return added


@compiled(allocates=False)
def _places_above(sums: np.ndarray, least: int, places: np.ndarray) -> int:
    wide_vectors()
    count = 0
    for start in range(0, len(sums), _RUN):
        passed = lanes.bits(lanes.load(sums, start, _RUN) > least)
        while passed:
            places[count] = start + trailing_zeros(passed)
            count += 1
            passed &= passed - np.uint64(1)
    return count


@compiled
def walk(tables: Tables, probe: Probe, lists: Lists, scale: float, is_whole: bool) -> None:
    """Offer each item that shares a term with the query and is not ruled out.

    An item's distance must be at least `scale` times 1 less its row's cosine.
    """
    wide_vectors()
    lengths, are_items = stack(BUCKETS, np.float32), not len(tables.members)
    size, unit = len(tables.sketches) // BUCKETS, _query_levels(lists) * LEVELS
    # Forged ids are in bounds too: a window is never shorter than the items, unless it is whole.
    sums = np.zeros(min(_WINDOW, size + -size % _RUN), np.uint16)
    places, walked, skipped = np.empty(len(sums), np.int64), -1, 0.0
    first = first_eligible(probe) // _WINDOW * _WINDOW * are_items
    for at in range(len(lists.ends) if first else 0):
        lists.cursors[at] += np.searchsorted(tables.ids[lists.cursors[at] : lists.ends[at]], first)
    for base in range(first, size, _WINDOW):
        if excludes(probe, 0.0, base * are_items):
            return
        needed = 1.0 - radius(probe) / scale - _ROUNDING
        fewer = _lists_to_walk(lists, needed)
        if fewer != walked:
            walked, skipped = fewer, _sketch(lists, fewer, lengths)
        if not _add_window(tables, lists, walked, base + _WINDOW, sums):
            continue
        count = _places_above(sums, int(max(needed - skipped, 0.0) * unit), places)
        for place in places[:count]:
            _expect_sketch(tables, base + place)
        for place in places[:count]:
            id = min(base + place, size - 1)
            most = sums[place] / unit + min(_sketched(tables, lengths, id), skipped)
            bound = scale * max(1.0 - most - _ROUNDING, 0.0)
            if bound <= radius(probe):
                _offer_row(tables, probe, id, bound, is_whole)
        sums[:] = 0


@compiled
def search(tables: Tables, probe: Probe) -> None:
    query = query_row(probe, np.int64)
    unseen = 0.0
    if len(query) <= MOST_TERMS:
        lists = lists_of(tables, query)
        if ranks(probe):
            guess(tables, probe, lists, 1.0, np.bool_(True))
        walk(tables, probe, lists, 1.0, np.bool_(True))
        unseen = 1.0
    for id in range(first_eligible(probe), len(tables.members) or len(tables.sketches) // BUCKETS):
        if excludes(probe, unseen, id):
            return
        offer(probe, id)
