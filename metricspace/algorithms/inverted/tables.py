"""The inverted index's tables, and how a packed row is read as entries of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled, trailing_zeros

WORDS = 64
TILE = 64 * WORDS
"""How many items are counted together."""

END = -1
"""Stands before and after every list of places."""

MEMBERS, BITS, NONZERO, SYMBOLS = range(4)
"""What a row's members are: its values, its set bits, the positions of its values that are not
zero, or its positions each paired with a digest of the value there."""

DIGESTS = 256


class Tables(NamedTuple):
    """Items have *places*, in the order of their size and then their id.

    A *run* is the places in one tile that have one size. A *term* stands for a member, or for
    several where the members' numbers are too scattered to index a table.
    """

    reading: np.ndarray
    """The kind of member, the number above all members, and how many terms there are."""
    divisor: np.ndarray
    ids: np.ndarray
    """The item at each place."""
    run_starts: np.ndarray
    run_sizes: np.ndarray
    tile_runs: np.ndarray
    """The first run of each tile."""
    bitmap_starts: np.ndarray
    """For each term, where its bitmap starts. Rare terms have 0, where the bits are all clear."""
    bitmaps: np.ndarray
    list_starts: np.ndarray
    lists: np.ndarray
    """The places of the items that have each rare term."""


@compiled(inline=True)
def most_members(reading: np.ndarray, length: int) -> int:
    return 64 * length if reading[0] == BITS else length


@compiled(inline=True, allocates=False)
def read_terms(row: np.ndarray, reading: np.ndarray, terms: np.ndarray) -> tuple[int, int]:
    """Fill `terms` for a row. Return the size of its set, and how many members have a term.

    Members that share a term or a digest can only raise a count, so bounds stay true.
    """
    kind, ceiling, term_count = reading[0], reading[1], reading[2]
    size = 0
    for position in range(len(row)):
        value = row[position]
        if kind == BITS:
            word = np.int64(value)
            while word:
                terms[size] = 64 * position + trailing_zeros(word)
                word &= word - 1
                size += 1
        elif kind == NONZERO:
            terms[size] = position
            size += value != 0
        else:
            # The factor keeps small whole numbers apart, and spreads fractions.
            digest = np.int64(np.float64(value) * (DIGESTS + 1)) & (DIGESTS - 1)
            terms[size] = np.int64(value) if kind == MEMBERS else DIGESTS * position + digest
            size += 1
    known = 0
    for place in range(size):
        member = terms[place]
        terms[known] = member if member < term_count else member % term_count
        known += 0 <= member < ceiling
    return size, known
