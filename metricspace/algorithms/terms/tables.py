"""The tables of ``terms``, and how they are filled."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled, prefetch, stack
from metricspace.views.terms import HEADER, HEAVIEST, WEIGHT_BITS, first_slot, slot_of

BUCKETS = 64
LEVELS = 255
"""Weights are shares of their row's length, rounded up to this many levels."""


class Tables(NamedTuple):
    terms: np.ndarray
    """A hash table."""
    starts: np.ndarray
    """Where each slot's postings start, and where the last one's end."""
    ids: np.ndarray
    """The items that have a term, in rising order."""
    weights: np.ndarray
    sketches: np.ndarray
    """For each item, the length of its terms in each bucket."""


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
def fill(tables: Tables, ends: np.ndarray, values: np.ndarray, offsets: np.ndarray) -> None:
    """Write the postings and the sketches. `ends` starts as a copy of ``tables.starts``."""
    squares = stack(BUCKETS, np.float64)
    for id in range(len(offsets) - 1):
        row = values[offsets[id] : offsets[id + 1]]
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
