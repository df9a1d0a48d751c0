"""The search of ``terms``. Rows are scaled to length 1, so a sum of products is a cosine."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from metricspace import lanes
from metricspace.algorithms.terms.tables import BUCKETS, LEVELS, Tables, bucket_of, share_of
from metricspace.kernels import compiled, prefetch, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    eligible,
    excludes,
    first_eligible,
    offer,
    query_row,
    radius,
    ranks,
    wanted,
)
from metricspace.views.terms import HEADER, slot_of

_WINDOW = 16384
_RUN = 64
_LARGEST_SUM = 0xFFFF
_MOST_TERMS = 10_000
"""With more, rounding up would overflow a sum."""
_ROUNDING = 1e-4
_SKIPPED_SHARE = 0.75
"""How much of the cosine needed may be left to the lists that are skipped."""
_MOST_GUESSES = 256


class Lists(NamedTuple):
    """The query's terms that some item has, the rarest first."""

    cursors: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    buckets: np.ndarray


@compiled
def _lists_of(tables: Tables, query: np.ndarray) -> Lists:
    size = len(query) - HEADER
    cursors, ends = np.empty(size, np.int64), np.empty(size, np.int64)
    shares, buckets, count = np.empty(size), np.empty(size, np.int64), 0
    for term in query[HEADER:]:
        slot = np.int64(slot_of(tables.terms, term))
        start, end = tables.starts[slot], tables.starts[slot + 1]
        if start >= end:
            continue
        at, share = count, share_of(query, term)
        # A list is worth skipping by its length over its squared weight.
        while (
            at and (ends[at - 1] - cursors[at - 1]) * share**2 > (end - start) * shares[at - 1] ** 2
        ):
            cursors[at], ends[at] = cursors[at - 1], ends[at - 1]
            shares[at], buckets[at] = shares[at - 1], buckets[at - 1]
            at -= 1
        cursors[at], ends[at], shares[at], buckets[at] = start, end, share, bucket_of(term)
        count += 1
    return Lists(cursors[:count], ends[:count], shares[:count], buckets[:count])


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
def _guess(tables: Tables, probe: Probe, lists: Lists, lengths: np.ndarray) -> None:
    """Offer the items of the rarest lists whose sketches fit best, to shrink the radius early."""
    wide_vectors()
    _sketch(lists, np.int64(0), lengths)
    room = min(_MOST_GUESSES + 4 * wanted(probe), len(tables.sketches) // BUCKETS // 64)
    ids, fits, count = np.empty(room, np.int64), np.empty(room), 0
    for at in range(len(lists.ends)):
        for id in tables.ids[lists.cursors[at] : lists.ends[at]][: room - count]:
            _expect_sketch(tables, id)
            ids[count] = id
            count += 1
    for at in range(count):
        fits[at] = _sketched(tables, lengths, ids[at]) if eligible(probe, ids[at]) else 0.0
    for _ in range(min(wanted(probe), _MOST_GUESSES)):
        best, fit = 0, 0.0
        for at in range(count):
            if fits[at] > fit:
                best, fit = ids[at], fits[at]
        if not fit or excludes(probe, 1.0 - fit, 0):
            return
        offer(probe, best)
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
def _walk(tables: Tables, probe: Probe, lists: Lists, lengths: np.ndarray) -> None:
    """Offer each item that shares a term with the query and is not ruled out."""
    wide_vectors()
    size, unit = len(tables.sketches) // BUCKETS, _query_levels(lists) * LEVELS
    # Forged ids are in bounds too: a window is never shorter than the items, unless it is whole.
    sums = np.zeros(min(_WINDOW, size + -size % _RUN), np.uint16)
    places, walked, skipped = np.empty(len(sums), np.int64), -1, 0.0
    first = first_eligible(probe) // _WINDOW * _WINDOW
    for at in range(len(lists.ends) if first else 0):
        lists.cursors[at] += np.searchsorted(tables.ids[lists.cursors[at] : lists.ends[at]], first)
    for base in range(first, size, _WINDOW):
        if excludes(probe, 0.0, base):
            return
        needed = 1.0 - radius(probe) - _ROUNDING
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
            if not excludes(probe, max(1.0 - most - _ROUNDING, 0.0), id):
                offer(probe, id)
        sums[:] = 0


@compiled
def search(tables: Tables, probe: Probe) -> None:
    query = query_row(probe, np.int64)
    unseen = 0.0
    if len(query) <= _MOST_TERMS:
        lists, lengths = _lists_of(tables, query), np.empty(BUCKETS, np.float32)
        if ranks(probe):
            _guess(tables, probe, lists, lengths)
        _walk(tables, probe, lists, lengths)
        unseen = 1.0
    for id in range(first_eligible(probe), len(tables.sketches) // BUCKETS):
        if excludes(probe, unseen, id):
            return
        offer(probe, id)
