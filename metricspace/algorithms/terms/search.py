"""The search of ``terms``. *Likeness* is 1 less a distance, and rows are scaled to length 1."""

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

_WINDOW = 8192
_RUN = 16
_HALF = 0xFFFF
_MOST_TERMS = 10_000
"""With more, rounding up would overflow half of a sum."""
_ROUNDING = 1e-4
_SKIPPED_SHARE = 0.55
"""How much of the likeness needed may be left to the lists that are skipped."""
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
    """Write the length in each bucket of the terms from `first` on; return their squared length."""
    lengths[:], total = 0.0, 0.0
    for at in range(first, len(lists.shares)):
        lengths[lists.buckets[at]] += lists.shares[at] ** 2
        total += lists.shares[at] ** 2
    for bucket in range(BUCKETS):
        lengths[bucket] = math.sqrt(lengths[bucket])
    return total


@compiled(inline=True)
def _sketched(tables: Tables, lengths: np.ndarray, id: int) -> tuple[float, float]:
    """Bound what the terms in `lengths` add to an item's cosine, and to the share it covers."""
    theirs = lanes.convert(lanes.load(tables.sketches, id * BUCKETS, BUCKETS), np.float32)
    ours = lanes.load(lengths, 0, BUCKETS)
    covered = lanes.total(lanes.choose(theirs > 0, ours * ours, 0))
    return lanes.total(ours * theirs) * (1.0 / LEVELS), covered


@compiled(inline=True)
def _likeness(tables: Tables, cosine: float, covered: float) -> float:
    return cosine * math.sqrt(covered) if tables.directed[0] else cosine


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
        fits[at] = _sketched(tables, lengths, ids[at])[0] if eligible(probe, ids[at]) else 0.0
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
def _lists_to_walk(tables: Tables, lists: Lists, needed: float) -> int:
    """Return how many lists to walk. An item that is in none of them falls short of `needed`."""
    walked, skipped = len(lists.shares), 0.0
    while walked:
        skipped += lists.shares[walked - 1] ** 2
        if _likeness(tables, math.sqrt(skipped), skipped) >= _SKIPPED_SHARE * needed:
            break
        walked -= 1
    return walked


@compiled(inline=True)
def _units(lists: Lists) -> tuple[float, float]:
    """Return the largest scales for a query's weights and their squares that overflow no sum."""
    rounding = math.sqrt(len(lists.shares))
    return _HALF / (LEVELS + rounding) - rounding - 1.0, _HALF - len(lists.shares) - 1.0


@compiled(allocates=False)
def _add_window(tables: Tables, lists: Lists, walked: int, stop: int, sums: np.ndarray) -> bool:
    """Add up the postings below `stop`: cosines in the low halves, covered shares in the high."""
    (unit, square_unit), added, ids = _units(lists), False, tables.ids
    for at in range(walked):
        cursor, end = np.uint64(lists.cursors[at]), np.uint64(lists.ends[at])
        weight = math.ceil(lists.shares[at] * unit)
        covered = math.ceil(lists.shares[at] ** 2 * square_unit) << 16
        while cursor < end and ids[cursor] < stop:
            sums[np.uint64(ids[cursor] & _WINDOW - 1)] += tables.weights[cursor] * weight + covered
            cursor += np.uint64(1)
        added |= np.int64(cursor) > lists.cursors[at]
        lists.cursors[at] = cursor
    return added


@compiled(allocates=False)
def _sift_window(
    tables: Tables,
    lists: Lists,
    skipped: float,
    needed: float,
    sums: np.ndarray,
    kept: np.ndarray,
) -> int:
    """Clear `sums`. Write to `kept` the places, then the sums, that could reach `needed`."""
    wide_vectors()
    (unit, square_unit), count = _units(lists), 0
    # The test is of the squared likeness, in the units of the sums.
    more_cosine = math.sqrt(skipped) * unit * LEVELS
    more_covered = skipped * square_unit
    least = (max(needed, 0.0) * unit * LEVELS) ** 2 * square_unit
    least_covered = 0.0 if tables.directed[0] else square_unit
    for start in range(0, len(sums), _RUN):
        both = lanes.load(sums, start, _RUN)
        cosines = lanes.convert(lanes.reinterpret(both & _HALF, np.int32), np.float32) + more_cosine
        covered = lanes.convert(lanes.reinterpret(both >> 16, np.int32), np.float32) + more_covered
        reach = cosines * cosines * lanes.greater(covered, least_covered)
        passed = lanes.bits((reach >= least) & (both > 0))
        while passed:
            place = start + trailing_zeros(passed)
            kept[count], kept[count + 1] = place, sums[place]
            count += 2
            passed &= passed - np.uint64(1)
        lanes.store(sums, start, lanes.splat(np.uint32(0), _RUN))
    return count


@compiled
def _walk(tables: Tables, probe: Probe, lists: Lists, lengths: np.ndarray) -> None:
    """Offer each item that shares a term with the query and is not ruled out."""
    wide_vectors()
    size, (unit, square_unit) = len(tables.sketches) // BUCKETS, _units(lists)
    # Forged ids are in bounds too: a window is never shorter than the items, unless it is whole.
    sums = np.zeros(min(_WINDOW, size + -size % _RUN), np.uint32)
    kept, walked, skipped = np.empty(2 * len(sums), np.int64), -1, 0.0
    for base in range(0, size, _WINDOW):
        if excludes(probe, 0.0, base):
            return
        needed = 1.0 - radius(probe) - _ROUNDING
        fewer = _lists_to_walk(tables, lists, needed)
        if fewer != walked:
            walked, skipped = fewer, _sketch(lists, fewer, lengths)
        if not _add_window(tables, lists, walked, base + _WINDOW, sums):
            continue
        count = _sift_window(tables, lists, skipped, needed, sums, kept)
        for at in range(0, count, 2):
            _expect_sketch(tables, base + kept[at])
        for at in range(0, count, 2):
            id, both = min(base + kept[at], size - 1), kept[at + 1]
            cosine, covered = _sketched(tables, lengths, id)
            cosine = min(cosine, math.sqrt(skipped)) + (both & _HALF) / (unit * LEVELS)
            most = _likeness(tables, cosine, covered + (both >> 16) / square_unit)
            if not excludes(probe, max(1.0 - most - _ROUNDING, 0.0), id):
                offer(probe, id)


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
