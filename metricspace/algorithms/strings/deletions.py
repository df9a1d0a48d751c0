"""Finds the pairs one edit apart by sorting, with no search for each item.

Such strings become equal when each loses at most one symbol (Mor and Fraenkel, 1982). So every
string is hashed whole and with each symbol left out, and equal hashes make the candidate pairs.
Each length of variant is a job of its own.

Two strings of one length lose their symbols at the same place, or at neighboring places for a
transposition. So a job takes a *window* of places at a time, which keeps its memory linear in the
number of strings, however long they are.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings.buckets import Buckets, rows_of
from metricspace.kernels import compiled
from metricspace.views import Alignments, Symbols

_BASE = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_KEYS_AT_ONCE = 1 << 20
_NARROWEST_WINDOW = 4


class _Job(NamedTuple):
    """The strings that have variants of one length: first those of that length, then longer ones.

    A hash is the polynomial of the symbols, lowest power first. A *key* is a hash above a string's
    position in `ids`, which takes the bits of `mask`.
    """

    ids: np.ndarray
    shorter: int
    """How many have the variants' own length."""
    mask: np.uint64
    wholes: np.ndarray
    variants: np.ndarray
    """Each string's hash without the symbol at the place where the next window starts."""


@compiled(inline=True, allocates=False)
def _key(variant: np.uint64, mask: np.uint64, position: int) -> np.uint64:
    return (((variant ^ (variant >> _HALF)) * _BASE) & ~mask) | np.uint64(position)


@compiled(allocates=False)
def _hash_wholes(values: np.ndarray, offsets: np.ndarray, job: _Job) -> None:
    for position, id in enumerate(job.ids):
        whole = variant = np.uint64(0)
        for place in range(offsets[id + 1] - 1, offsets[id] - 1, -1):
            # Each symbol is raised by 1, so that a trailing NUL counts.
            variant, whole = whole, whole * _BASE + np.uint64(values[place]) + np.uint64(1)
        job.wholes[position], job.variants[position] = whole, variant


@compiled(allocates=False)
def _write_keys(
    values: np.ndarray,
    offsets: np.ndarray,
    job: _Job,
    first: int,
    last: int,
    first_power: np.uint64,
    keys: np.ndarray,
) -> int:
    """Write a key for each variant in the window from `first` to `last`; say how many."""
    for position in range(job.shorter):
        keys[position] = _key(job.wholes[position], job.mask, position)
    count = job.shorter
    for position in range(job.shorter, len(job.ids)):
        symbols = values[offsets[job.ids[position]] : offsets[job.ids[position] + 1]]
        variant, power = job.variants[position], first_power
        for place in range(first, last):
            symbol, following = symbols[np.uint64(place)], symbols[np.uint64(place + 1)]
            keys[np.uint64(count)] = _key(variant, job.mask, position)
            # Leaving out any one of a run of equal symbols gives the same variant.
            count += symbol != following
            variant += (np.uint64(symbol) - np.uint64(following)) * power
            power *= _BASE
        keys[np.uint64(count)] = _key(variant, job.mask, position)
        job.variants[position] = variant
        count += 1
    return count


@compiled(allocates=False)
def _drop_loners(keys: np.ndarray, shift: np.uint64, counts: np.ndarray) -> int:
    """Move forward the keys whose top bits repeat, sparing the sort the rest; say how many."""
    for key in keys:
        counts[key >> shift] = min(counts[key >> shift] + 1, 2)
    kept = 0
    for key in keys:
        keys[np.uint64(kept)] = key
        kept += counts[key >> shift] >> 1
    return kept


@compiled(allocates=False)
def _pair_up(job: _Job, keys: np.ndarray, copies: bool, steps: int, pairs: np.ndarray) -> int:
    """Write ``first << 32 | second`` for sorted keys that share a hash; say how many.

    Equal strings share every variant, and are wanted once: whole, and only if `copies` is set.
    Returns -1 if the pairs do not fit, or if more than `steps` would have to be looked at.
    """
    count = start = 0
    for place in range(1, len(keys)):
        if (keys[place] ^ keys[place - 1]) > job.mask:
            start = place
            continue
        steps -= place - start
        if count + place - start > len(pairs) or steps < 0:
            return -1
        later = np.int64(keys[place] & job.mask)
        for key in keys[start:place]:
            earlier = np.int64(key & job.mask)
            a, b = np.int64(job.ids[earlier]), np.int64(job.ids[later])
            pairs[np.uint64(count)] = min(a, b) << 32 | max(a, b)
            if later < job.shorter:
                count += copies
            else:
                count += bool(earlier < job.shorter or job.wholes[earlier] != job.wholes[later])
    return count


def _windows(rows: ms.Ragged, job: _Job, length: int) -> Iterator[np.ndarray]:
    """Yield each window's sorted keys, less most of those that are alone with their hash."""
    _hash_wholes(rows.values, rows.offsets, job)
    longer = len(job.ids) - job.shorter
    width = max(_KEYS_AT_ONCE // len(job.ids), _NARROWEST_WINDOW) if longer else length + 1
    room = np.empty(job.shorter + longer * (min(width, length) + 1), np.uint64)
    for first in range(0, max(length, 1), width):
        last, power = min(first + width, length), np.uint64(pow(int(_BASE), first, 2**64))
        keys = room[: _write_keys(rows.values, rows.offsets, job, first, last, power, room)]
        bits = (4 * len(keys)).bit_length()
        keys = keys[: _drop_loners(keys, np.uint64(64 - bits), np.zeros(1 << bits, np.uint8))]
        keys.sort()
        yield keys


def one_edit_apart(
    space: ms.Space, radius: float, most: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Implement `Algorithm.candidate_pairs` where the radius allows no second edit."""
    view, rows = Symbols.of(space), rows_of(space)
    cheapest = min(view.substitution, view.insertion, view.deletion) * (1 - space.tolerance)
    if not isinstance(view, Alignments) or view.form != "edits" or radius >= 2 * cheapest:
        return None
    _, order, lengths, starts = Buckets.of(space)
    variants = np.union1d(lengths, lengths[lengths > 0] - 1)
    begins, middles, ends = starts[np.searchsorted(lengths, variants + np.arange(3)[:, None])]
    largest_first = np.argsort((middles - ends) * variants)
    found, counts = [np.array([-1])], [0]

    def pair_up(turn: int) -> None:
        which = largest_first[turn]
        ids, length = order[begins[which] : ends[which]], int(variants[which])
        mask, hashes = np.uint64(2 ** len(ids).bit_length() - 1), np.empty((2, len(ids)), np.uint64)
        job = _Job(ids, int(middles[which] - begins[which]), mask, *hashes)
        for number, keys in enumerate(_windows(rows, job, length)):
            if (left := most - sum(counts)) < 0:
                return
            pairs = np.empty(left, np.int64)
            count = _pair_up(job, keys, number == 0, most * (length + 1), pairs)
            counts.append(count if count >= 0 else most + 1)
            found.append(pairs[: max(count, 0)].copy())

    space.in_parallel(pair_up, len(variants))
    if sum(counts) > most:
        return None
    pairs = np.concatenate(found)
    pairs.sort()
    pairs = pairs[1:][pairs[1:] != pairs[:-1]]
    return pairs >> 32, pairs & 0xFFFFFFFF
