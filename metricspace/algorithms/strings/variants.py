"""Hashes of a string's *variants*: itself, and itself with any one symbol left out.

Strings one edit apart share a variant (Mor and Fraenkel, 1982). A hash is the polynomial of the
symbols, lowest power first, so each variant's follows from the last in one step.

Two strings of one length must also have lost their symbols at the same place, or at neighboring
places for a transposition. So a variant has a *tag*: 0 for a whole string, and otherwise the place
that it lacks, counting from 1. The last tag stands for all later places too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings.buckets import ONE, Buckets
from metricspace.kernels import compiled, prefetch

TAGS = np.uint64(16)
_LAST_TAG = 15
_BASE = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_AHEAD = 8


class Holders(NamedTuple):
    """The strings that have variants of one length: first those of that length, then longer ones.

    A *key* is a variant's hash, its tag, and a string's position in `ids` in the bits of `mask`.
    """

    ids: np.ndarray
    shorter: int
    """How many have the variants' own length."""
    mask: np.uint64
    wholes: np.ndarray
    variants: np.ndarray
    """Each string's hash without the symbol at the place where the next window starts."""

    @classmethod
    def of(cls, buckets: Buckets, length: int) -> Holders:
        lengths = length, length + 1, length + 2
        begin, middle, end = buckets.starts[buckets.lengths.searchsorted(lengths)].tolist()
        mask = np.uint64(2 ** len(buckets.order).bit_length() - 1)
        hashes = np.empty((2, end - begin), np.uint64)
        return cls(buckets.order[begin:end], middle - begin, mask, *hashes)

    def parts(self, size: int) -> list[Holders]:
        """Cut these into runs of `size` strings."""
        ids, shorter, mask, wholes, variants = self
        runs = (slice(start, start + size) for start in range(0, len(ids), size))
        return [
            Holders(ids[run], len(range(shorter)[run]), mask, wholes[run], variants[run])
            for run in runs
        ]


@compiled(inline=True, allocates=False)
def hash_ends(symbols: np.ndarray) -> tuple[np.uint64, np.uint64]:
    """Return the hashes of a string: whole, and without its first symbol."""
    whole = rest = np.uint64(0)
    for place in range(len(symbols) - 1, -1, -1):
        # Each symbol is raised by 1, so that a trailing NUL counts.
        rest, whole = whole, whole * _BASE + np.uint64(symbols[np.uint64(place)]) + ONE
    return whole, rest


@compiled(inline=True, allocates=False)
def key_of(variant: np.uint64, tag: int, mask: np.uint64, position: int) -> np.uint64:
    mixed, unit = (variant ^ (variant >> _HALF)) * _BASE, mask + ONE
    return (mixed & ~(TAGS * unit - ONE)) | (np.uint64(tag) * unit) | np.uint64(position)


@compiled(inline=True, allocates=False)
def pair_of(one: int, other: int) -> np.int64:
    """Return a number that sorts as the pair does, with its smaller id first."""
    return np.int64(min(one, other)) << 32 | np.int64(max(one, other))


@compiled(inline=True, allocates=False)
def leave_out_each(
    symbols: np.ndarray,
    first: int,
    variant: np.uint64,
    power: np.uint64,
    mask: np.uint64,
    position: int,
    keys: np.ndarray,
    count: int,
) -> tuple[int, np.uint64]:
    """Append to `count` keys one for each of `symbols` left out; return the total and last hash.

    They begin at the place `first`. `variant` is the hash without that, and `power` is its own.
    """
    for place in range(len(symbols) - 1):
        symbol, following = symbols[np.uint64(place)], symbols[np.uint64(place + 1)]
        tag = min(first + place + 1, _LAST_TAG)
        keys[np.uint64(count)] = key_of(variant, tag, mask, position)
        # Leaving out any one of a run of equal symbols gives the same variant.
        count += (tag < _LAST_TAG) | (symbol != following)
        variant += (np.uint64(symbol) - np.uint64(following)) * power
        power *= _BASE
    keys[np.uint64(count)] = key_of(variant, min(first + len(symbols), _LAST_TAG), mask, position)
    return count + 1, variant


@compiled(allocates=False)
def _write_keys(
    values: np.ndarray,
    offsets: np.ndarray,
    holders: Holders,
    first: int,
    last: int,
    power: np.uint64,
    keys: np.ndarray,
) -> int:
    """Write a key for each variant in the window from `first` to `last`; say how many."""
    (ids, shorter, mask, wholes, variants), count = holders, 0
    for position, id in enumerate(ids):
        prefetch(offsets.ctypes.data + 8 * ids[min(position + 2 * _AHEAD, len(ids) - 1)])
        ahead = ids[min(position + _AHEAD, len(ids) - 1)]
        prefetch(values.ctypes.data + 4 * offsets[ahead])
        prefetch(values.ctypes.data + 4 * offsets[ahead + 1] - 1)
        symbols = values[offsets[id] : offsets[id + 1]]
        if not first:
            wholes[position], variants[position] = hash_ends(symbols)
        if position < shorter:
            keys[position], count = key_of(wholes[position], 0, mask, position), count + 1
        else:
            count, variants[position] = leave_out_each(
                symbols[first : last + 1],
                first,
                variants[position],
                power,
                mask,
                position,
                keys,
                count,
            )
    return count


def windows(rows: ms.Ragged, holders: Holders, length: int, width: int) -> Iterator[np.ndarray]:
    """Yield the keys of the shorter strings, with those of the longer for `width` places a time.

    Each window begins at the place where the last ended, and overwrites its keys.
    """
    longer = len(holders.ids) - holders.shorter
    room = np.empty(holders.shorter + longer * (min(width, length) + 1), np.uint64)
    for first in range(0, max(length, 1) if longer else 1, width):
        last, power = min(first + width, length), np.uint64(pow(int(_BASE), first, 2**64))
        yield room[: _write_keys(rows.values, rows.offsets, holders, first, last, power, room)]
