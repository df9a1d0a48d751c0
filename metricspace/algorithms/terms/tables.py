"""The tables of ``terms``, and how they are filled."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled, prefetch, stack
from metricspace.views.terms import HEADER, HEAVIEST, WEIGHT_BITS, count_terms, first_slot, slot_of

BUCKETS = 64
LEVELS = 255
"""Weights are shares of their row's length, rounded up to this many levels."""
_MOSTLY_DISTINCT = 0.9


class Tables(NamedTuple):
    terms: np.ndarray
    """A hash table."""
    starts: np.ndarray
    """Where each slot's postings start, and where the last one's end."""
    ids: np.ndarray
    """The rows that have a term, in rising order."""
    weights: np.ndarray
    sketches: np.ndarray
    """For each row, the length of its terms in each bucket."""
    member_starts: np.ndarray
    members: np.ndarray
    """Row r stands for the items ``members[member_starts[r]:member_starts[r + 1]]``, which rise.

    If both are empty, each row is the item of its number.
    """


def tables_of(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> Tables:
    """Index the rows that lie between `starts` and `stops`."""
    terms, counts = count_terms(values, starts, stops)
    ends = np.append(0, np.cumsum(counts))
    ids, weights = np.empty(ends[-1], np.uint32), np.empty(ends[-1], np.uint8)
    sketches = np.empty(len(starts) * BUCKETS, np.uint8)
    members = np.zeros(0, np.int64), np.zeros(0, np.int32)
    tables = Tables(terms, ends.copy(), ids, weights, sketches, *members)
    _fill(tables, ends, values, starts, stops)
    return tables


def tables_without_copies(values: np.ndarray, offsets: np.ndarray) -> Tables:
    """Index rows that lie end to end; each distinct one only once, if many are copies."""
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    # A row's length and its last term tell nearly all rows apart.
    order = np.argsort(values[starts] ^ values[stops - 1], kind="stable")
    is_first = np.empty(len(order), bool)
    _mark_changes(values, starts[order], stops[order], is_first)
    if is_first.mean() > _MOSTLY_DISTINCT:
        return tables_of(values, starts, stops)
    return tables_of(values, starts[order[is_first]], stops[order[is_first]])._replace(
        member_starts=np.append(np.flatnonzero(is_first), len(order)),
        members=order.astype(np.int32),
    )


@compiled(allocates=False)
def _mark_changes(
    values: np.ndarray, starts: np.ndarray, stops: np.ndarray, out: np.ndarray
) -> None:
    """Mark each row that differs from the one before it."""
    before = values[:0]
    for at in range(len(starts)):
        row, same = values[starts[at] : stops[at]], 0
        while same < len(row) == len(before) and row[same] == before[same]:
            same += 1
        out[at], before = same < len(row), row


@compiled(inline=True)
def bucket_of(term: int) -> np.uint64:
    return np.uint64(term >> WEIGHT_BITS & BUCKETS - 1)


@compiled(inline=True)
def share_of(row: np.ndarray, term: int) -> float:
    """Return a term's weight as a share of its row's length."""
    return (term & HEAVIEST) * (1.0 / math.sqrt(row[0]))


@compiled(inline=True)
def _level(share: float) -> int:
    return min(math.ceil(share * LEVELS), LEVELS)


@compiled(allocates=False)
def _fill(
    tables: Tables, ends: np.ndarray, values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Write the postings and the sketches. `ends` starts as a copy of ``tables.starts``."""
    squares = stack(BUCKETS, np.float64)
    for id in range(len(starts)):
        row = values[starts[id] : stops[id]]
        squares[:] = 0.0
        for term in row[HEADER:]:
            place = np.uint64(8) * first_slot(tables.terms, term)
            prefetch(tables.terms.ctypes.data + place)
            prefetch(ends.ctypes.data + place)
            squares[bucket_of(term)] += share_of(row, term) ** 2
        for bucket in range(BUCKETS):
            tables.sketches[id * BUCKETS + bucket] = _level(math.sqrt(squares[bucket]))
        for term in row[HEADER:]:
            slot = slot_of(tables.terms, term)
            tables.ids[ends[slot]], tables.weights[ends[slot]] = id, _level(share_of(row, term))
            ends[slot] += 1
