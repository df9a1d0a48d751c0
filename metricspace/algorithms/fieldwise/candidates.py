"""Examines candidates: bounds each by all its fields, and offers those that may be near enough."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.algorithms.fieldwise.bounding import (
    BLOCK,
    HIGHEST,
    IS_COUNTED,
    IS_TABLED,
    LEVEL,
    Query,
    bound_values,
    may_be_ignored,
    table_field,
)
from metricspace.algorithms.fieldwise.tables import IGNORED, MISSING, SHARE, Tables
from metricspace.kernels import compiled, prefetch, stack, view
from metricspace.probe import (
    Probe,
    excludes,
    expect,
    first_eligible,
    offer,
    pulse,
    radius,
    ranks,
    wanted,
)

WAITING = BLOCK + 1
_MOST_OFFERED_IN_ORDER = 16
_SUM_ROUNDING = 1.2e-7


class Candidates(NamedTuple):
    seen: np.ndarray
    """A bit for each item."""
    waiting: np.ndarray
    """Up to `BLOCK` ids, and then how many they are."""


@compiled(inline=True, allocates=False)
def take(
    tables: Tables, query: Query, candidates: Candidates, probe: Probe, ids: np.ndarray
) -> None:
    """Let the items that are new wait to be examined."""
    seen, waiting = candidates
    count, first = waiting[BLOCK], first_eligible(probe)
    rows, width = np.int64(tables.values.ctypes.data), 4 * len(tables.facts)
    for place in range(len(ids)):
        id = np.int64(ids[np.uint64(place)])
        word, bit = np.uint64(id >> 6), 1 << (id & 63)
        prefetch(rows + width * id)
        waiting[np.uint64(count)] = id
        count += (seen[word] & bit == 0) & (id >= first)
        seen[word] |= bit
        if count == BLOCK:
            waiting[BLOCK], count = count, 0
            examine(tables, query, candidates, probe)
    waiting[BLOCK] = count


@compiled(inline=True, allocates=False)
def _sure_level(tables: Tables, query: Query, field: int) -> float:
    """Return the least that a field adds for any new item."""
    return 0.0 if may_be_ignored(tables, field) else query.terms[field, LEVEL]


@compiled(allocates=False)
def examine(tables: Tables, query: Query, candidates: Candidates, probe: Probe) -> None:
    """Bound the waiting items field by field, and offer those that stay within the radius."""
    ids, count, fields = candidates.waiting, candidates.waiting[BLOCK], len(tables.facts)
    if not count:
        return
    ids[BLOCK] = 0
    pulse(probe)
    sums, shares = stack(BLOCK, np.float64), stack(BLOCK, np.float64)
    values, terms = stack(BLOCK, np.int32), stack(BLOCK, np.float32)
    held = view(tables.values.ctypes.data, tables.values.size, np.int32)
    start, limit = 0.0, radius(probe)
    for field in range(fields):
        start += _sure_level(tables, query, field)
    sums[:count], shares[:count] = start, 0.0
    for turn in range(2 * fields):
        field, wants_tabled = turn % fields, turn < fields
        marks = query.marks[field]
        if not marks[IS_COUNTED] or (marks[IS_TABLED] != 0) != wants_tabled or not count:
            continue
        for place in range(np.uint64(count)):
            values[place] = held[np.uint64(ids[place] * fields + field)]
        bound_values(tables, query, field, values[:count], terms)
        level, share = _sure_level(tables, query, field), tables.terms[field, SHARE]
        absent = tables.facts[field, MISSING] if may_be_ignored(tables, field) else -1
        kept = 0
        for place in range(np.uint64(count)):
            counts, at = values[place] != absent, np.uint64(kept)
            total = sums[place] + (max(terms[place] - level, 0.0) if counts else 0.0)
            ids[at], sums[at], shares[at] = ids[place], total, shares[place] + share * counts
            kept += total <= limit
        count = kept
    for left in range(count):
        sums[left] = sums[left] / shares[left] if shares[left] else np.inf
    _offer_in_order(probe, ids[:count], sums)


@compiled(allocates=False)
def _offer_in_order(probe: Probe, ids: np.ndarray, bounds: np.ndarray) -> None:
    """Offer the likeliest first, since they may rule out the others."""
    in_order = min(wanted(probe) + 1, _MOST_OFFERED_IN_ORDER) if ranks(probe) else 0
    for place in range(len(ids)):
        if place < in_order:
            best = place
            for other in range(place + 1, len(ids)):
                best = other if bounds[other] < bounds[best] else best
            ids[place], ids[best] = ids[best], ids[place]
            bounds[place], bounds[best] = bounds[best], bounds[place]
        if place + 1 < len(ids) and bounds[place + 1] <= radius(probe):
            expect(probe, ids[place + 1])
        if not excludes(probe, bounds[place], ids[place]):
            offer(probe, ids[place])


@compiled(allocates=False)
def sweep(tables: Tables, query: Query, candidates: Candidates, probe: Probe) -> None:
    """Add up every item's bounds, and examine those within the radius."""
    size, fields = tables.values.shape
    for field in range(fields):
        if not query.marks[field, IS_TABLED]:
            table_field(tables, query, field)
        if tables.facts[field, IGNORED]:
            query.bounds[tables.facts[field, MISSING]] = 0.0
    near = stack(BLOCK, np.int32)
    for start in range(first_eligible(probe), size, BLOCK):
        pulse(probe)
        count = _sift(tables, query, start, min(start + BLOCK, size), radius(probe), near)
        take(tables, query, candidates, probe, near[:count])
        if radius(probe) == np.inf:
            examine(tables, query, candidates, probe)
    examine(tables, query, candidates, probe)


@compiled(inline=True, allocates=False)
def _sift(
    tables: Tables, query: Query, start: int, stop: int, limit: float, ids: np.ndarray
) -> int:
    """List the items of a block whose bounds, added two fields at a time, stay within `limit`."""
    count, fields, bounds = stop - start, len(tables.facts), query.bounds
    held = view(tables.values.ctypes.data, tables.values.size, np.uint32)
    sums = stack(BLOCK, np.float32)
    for place in range(np.uint64(BLOCK)):
        ids[place], sums[place] = start + np.int64(place), 0.0
    limit = np.inf if limit >= HIGHEST else limit * (1 + fields * _SUM_ROUNDING)
    for field in range(0, fields, 2):
        both, second = np.float32(field + 1 < fields), min(field + 1, fields - 1)
        room, kept = limit, 0
        for later in range(field + 2, fields):
            room -= _sure_level(tables, query, later)
        most = np.float32(room)
        for place in range(np.uint64(count)):
            id, at = ids[place], np.uint64(kept)
            total = sums[place] + bounds[held[np.uint64(id * fields + field)]]
            total += both * bounds[held[np.uint64(id * fields + second)]]
            ids[at], sums[at] = id, total
            kept += total <= most
        count = kept
    return count
