"""The table of all pairwise distances that AESA and Orchard's algorithm share.

It is the lower triangle, row by row, at four bytes a pair: the upper half of each float64. Unlike
a float32, that keeps the whole range of exponents and always rounds down. The bits that were
dropped from any pair are kept as one mask, so a stored distance stands for a narrow interval, and
for a single value where nothing was dropped, as with whole numbers.
"""

from __future__ import annotations

import abc
from collections.abc import Iterator
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

_BLOCK_PAIRS = 1 << 16
_LOWER_HALF = (1 << 32) - 1
_INFINITY = int(np.float64(np.inf).view(np.int64))


class Pairwise(NamedTuple):
    """`header` holds the number of items, the item that searches measure first, and the mask."""

    codes: np.ndarray
    header: np.ndarray


def pair_count(size: int) -> int:
    return size * (size - 1) // 2


def row_blocks(size: int) -> Iterator[np.ndarray]:
    """Yield the ids a few at a time, so that a build needs little memory beyond its tables."""
    step = max(_BLOCK_PAIRS // size, 1)
    return (np.arange(first, min(first + step, size)) for first in range(0, size, step))


@compiled(inline=True)
def code_of(codes: np.ndarray, first: int, second: int) -> int:
    """Return the stored half of the distance between two different items; they sort alike."""
    row, column = np.int64(max(first, second)), np.int64(min(first, second))
    return int(np.int64(codes[np.uint64((row * (row - 1) >> 1) + column)]))


@compiled(inline=True)
def interval(code: int, dropped: int) -> tuple[float, float]:
    """Return the least and the greatest distance that a code can stand for."""
    low = code << 32
    high = min(low | dropped, _INFINITY)
    return np.int64(low).view(np.float64), np.int64(high).view(np.float64)


@attrs.frozen
class PairwiseAlgorithm(ms.Algorithm):
    """An algorithm that measures every pair once, within a limit on its memory."""

    max_bytes: int = attrs.field(default=10**9, validator=ms.at_least(1))

    needs = ms.Needs(geometry="metric")

    @abc.abstractmethod
    def table_bytes(self, size: int) -> int:
        """Return the memory that the tables take for this many items."""

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if (needed := self.table_bytes(len(space))) > self.max_bytes:
            raise ms.TooLargeError(
                f"{self.name} needs {needed:,} bytes of tables for {len(space):,} items, past its "
                f"max_bytes of {self.max_bytes:,}; use 'pivots', 'simplex' or 'vptree', whose "
                f"memory is linear, or ms.get_algorithm({self.name!r}, max_bytes={needed:_})"
            )

    def measure_pairs(self, space: ms.Space, rng: np.random.Generator) -> Pairwise:
        """Measure each pair once, or none if ``max_build_calls`` does not allow them all."""
        pairs = pair_count(len(space))
        if pairs > space.calls_left:
            raise ms.LimitError(
                f"{self.name} needs {pairs:,} calls to build, and max_build_calls leaves "
                f"{space.calls_left:,}; raise it, or use algorithm='auto'"
            )
        codes, filled, dropped = np.empty(pairs, np.uint32), 0, 0
        for rows in row_blocks(len(space)):
            columns = np.concatenate([np.arange(row) for row in rows])
            bits = space.distances(np.repeat(rows, rows), columns).view(np.int64)
            codes[filled : filled + len(bits)] = bits >> 32
            dropped |= int(np.bitwise_or.reduce(bits)) & _LOWER_HALF
            filled += len(bits)
        return Pairwise(codes, np.array([len(space), rng.integers(len(space)), dropped]))

    @staticmethod
    def restore_pairs(saved: ms.SavedTables, space: ms.Space) -> Pairwise:
        header = saved.array("header", np.int64, (3,), (0, _LOWER_HALF + 1))
        saved.require(header[1] < header[0] == len(space), "the header is for other items")
        shape, known = (pair_count(len(space)),), (0, (_INFINITY >> 32) + 1)
        return Pairwise(saved.array("codes", np.uint32, shape, known), header)
