"""The view of metrics that are bounded by the cosine between two bags of weighted terms."""

from __future__ import annotations

from typing import ClassVar

import attrs
import numpy as np

from metricspace.kernels import compiled, prefetch
from metricspace.views.view import Layout, View

HEADER = 2
"""How many values of a row come before its terms."""
WEIGHT_BITS = 16
HEAVIEST = 2**WEIGHT_BITS - 1

_SCATTER = np.uint64(0x2545F4914F6CDD1D)


@attrs.frozen
class Terms(View):
    """The distance is at least 1 less the cosine of two bags of terms. It enables ``terms``.

    Rows and queries are `Ragged` int64. A row starts with its squared length, which is above 0 and
    no less than the sum of its squared weights, and then one value for the kernel's own use. Each
    further value is ``key << 16 | weight``, with distinct keys above 0. Rows that share no key are
    at exactly 1.
    """

    name: ClassVar[str] = "terms"
    layout = Layout(ragged=True, stored=(np.int64,), query=np.int64)


@compiled(inline=True)
def table_size(count: int) -> int:
    """Return the size of a hash table for this many terms: a power of two, at most half full."""
    size = 8
    while size < 2 * count:
        size *= 2
    return size


@compiled(inline=True)
def first_slot(table: np.ndarray, term: int) -> np.uint64:
    """Return where `slot_of` starts to look."""
    scattered = np.uint64(term >> WEIGHT_BITS) * _SCATTER >> np.uint64(24)
    return scattered & np.uint64(len(table) - 1)


@compiled(inline=True)
def slot_of(table: np.ndarray, term: int) -> np.uint64:
    """Return where a hash table holds the term's key, or else the empty slot where it would."""
    slot = first_slot(table, term)
    while table[slot] and (table[slot] ^ term) >> WEIGHT_BITS:
        slot = slot + np.uint64(1) & np.uint64(len(table) - 1)
    return slot


@compiled(inline=True)
def hash_terms(table: np.ndarray, terms: np.ndarray) -> None:
    """Put terms into an empty hash table."""
    for term in terms:
        table[slot_of(table, term)] = term


@compiled
def count_terms(
    values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return a hash table of some rows' terms, without weights, and how many rows hold each."""
    table, counts, held = np.zeros(8, np.int64), np.zeros(8, np.int64), 0
    for row in range(len(starts)):
        start, stop = starts[row] + HEADER, stops[row]
        if 2 * (held + stop - start) > len(table):
            larger = np.zeros(table_size(held + stop - start), np.int64)
            moved = np.zeros(len(larger), np.int64)
            for old in range(len(table)):
                slot = slot_of(larger, table[old])
                larger[slot], moved[slot] = table[old], counts[old]
            table, counts = larger, moved
        held += _count_row(table, counts, values[start:stop])
    return table, counts


@compiled(allocates=False)
def _count_row(table: np.ndarray, counts: np.ndarray, terms: np.ndarray) -> int:
    """Return how many of the terms were new."""
    for term in terms:
        prefetch(table.ctypes.data + np.uint64(8) * first_slot(table, term))
        prefetch(counts.ctypes.data + np.uint64(8) * first_slot(table, term))
    new = 0
    for term in terms:
        slot = slot_of(table, term)
        new += table[slot] == 0
        table[slot] = term & ~HEAVIEST
        counts[slot] += 1
    return new
