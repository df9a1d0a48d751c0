"""What the string filters share: items in buckets by length, and blocks of their bits.

An item's *place* is its position in `order`, and its bit in every plane.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.alignment import aligned_copy
from metricspace.kernels import compiled, trailing_zeros
from metricspace.views import Symbols

BLOCK = 512
WORDS = BLOCK // 64
"""The uint64 words in a block of one plane."""

ONE = np.uint64(1)
HASHES = 256
"""Symbols are told apart by a hash below this. A collision only lets more items through."""

GROUP = 64 // WORDS
"""How many blocks `gather` takes at once."""
GROUP_SIZE = GROUP * BLOCK

Lanes = Any

_SAMPLED_SYMBOLS = 20_000


class Buckets(NamedTuple):
    """Bucket ``b`` is ``order[starts[b]:starts[b + 1]]``: the ids of one length, ascending."""

    rule: np.ndarray
    order: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, space: ms.Space) -> Buckets:
        rule = Symbols.of(space).rule(space.tolerance)
        order = by_length(rows_of(space))
        lengths = rows_of(space).lengths[order]
        starts = np.flatnonzero(np.diff(lengths, prepend=-1, append=-1))
        return cls(rule, order.astype(np.uint32), lengths[starts[:-1]], starts)

    @property
    def blocks(self) -> int:
        return -(-len(self.order) // BLOCK)


def rows_of(space: ms.Space) -> ms.Ragged:
    Symbols.of(space)  # It checks that they are ragged symbols.
    return space.rows


def mean_length(space: ms.Space) -> float:
    offsets = rows_of(space).offsets
    return float(offsets[-1] - offsets[0]) / len(space)


def by_length(rows: Any) -> np.ndarray:
    """Return the order that sorts rows by length, keeping those of one length in order."""
    lengths = rows.lengths
    # NumPy sorts narrow integers by radix.
    return np.argsort(lengths.astype(np.min_scalar_type(lengths.max())), kind="stable")


def saved_planes(saved: ms.SavedTables, *shape: Any) -> np.ndarray:
    return aligned_copy(saved.array("planes", np.uint64, shape))


@compiled(inline=True, allocates=False)
def hashed(symbol: int) -> np.int64:
    return (np.int64(symbol) + 101 * (np.int64(symbol) >> 8)) & (HASHES - 1)


@compiled(allocates=False)
def _count_hashes(values: np.ndarray, step: int, counts: np.ndarray) -> None:
    for place in range(0, len(values), step):
        counts[hashed(values[place])] += 1


def hash_counts(rows: ms.Ragged) -> np.ndarray:
    """Count the symbols by hash, in an evenly spaced sample."""
    values, counts = rows.values[rows.offsets[0] : rows.offsets[-1]], np.zeros(HASHES, np.int64)
    _count_hashes(values, len(values) // _SAMPLED_SYMBOLS | 1, counts)
    return counts


@compiled(inline=True, allocates=False)
def load_block(planes: np.ndarray, block: int) -> Lanes:
    return lanes.load(planes, block * WORDS, WORDS)


@compiled(inline=True, allocates=False)
def store_block(planes: np.ndarray, block: int, bits: Lanes) -> None:
    lanes.store(planes, block * WORDS, bits)


@compiled(inline=True, allocates=False)
def fill(bit: int) -> Lanes:
    """Return a block with this bit for every item."""
    return lanes.splat(np.uint64(-np.int64(bit)), WORDS)


@compiled(inline=True, allocates=False)
def occupied_words(bits: Lanes) -> Any:
    """Return a mask of the words of a block that are not 0."""
    return np.int64(lanes.bits(bits != 0))


@compiled(inline=True, allocates=False)
def majority(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return (a & b) | (c & (a | b))


@compiled(inline=True, allocates=False)
def bit_of(number: int, bit: int) -> Lanes:
    """Return one bit of a number in every lane."""
    return fill(number >> bit & 1)


@compiled(inline=True, allocates=False)
def gather(
    marks: np.ndarray,
    occupied: int,
    first: int,
    start: int,
    stop: int,
    places: np.ndarray,
    count: int,
) -> int:
    """Append the marked places from `start` to `stop` to the `count` in `places`; return the total.

    `marks` covers a group of blocks from `first`, and `occupied` says which of its words are not 0.
    """
    words = np.uint64(occupied)
    while words:
        word = np.uint64(trailing_zeros(words))
        marked = marks[word]
        marks[word] = rest = marked & (marked - ONE)
        words &= words - np.uint64(rest == 0)
        place = first * BLOCK + 64 * np.int64(word) + trailing_zeros(marked)
        places[np.uint64(count)] = place
        count += bool(np.uint64(place - start) < np.uint64(stop - start))
    return count
