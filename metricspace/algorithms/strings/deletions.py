"""Finds the pairs one edit apart by sorting, with no search for each item.

Such strings become equal when each loses at most one symbol (Mor and Fraenkel, 1982). So every
string is hashed whole and with each symbol left out, and equal hashes make the candidate pairs.
Each length of variant is a job of its own.
"""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings.buckets import Buckets, rows_of
from metricspace.kernels import compiled
from metricspace.views import Alignments, Symbols

_BASE = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
_MOST_KEYS = 1 << 25
_MOST_BITS = 24


@compiled(inline=True, allocates=False)
def _key(variant: np.uint64, id_mask: np.uint64, id: int) -> np.uint64:
    return (((variant ^ (variant >> _HALF)) * _BASE) & ~id_mask) | np.uint64(id)


@compiled(allocates=False)
def _hash_variants(
    values: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    length: int,
    id_mask: np.uint64,
    keys: np.ndarray,
) -> int:
    """Write a key for each variant of `length`, a hash above its string's id; say how many."""
    count = 0
    for id in ids:
        symbols = values[offsets[id] : offsets[id + 1]]
        # A variant is the polynomial of its symbols, lowest power first. Each is raised by 1, so
        # that a trailing NUL counts.
        whole = variant = np.uint64(0)
        for place in range(len(symbols) - 1, -1, -1):
            variant, whole = whole, whole * _BASE + np.uint64(symbols[place]) + np.uint64(1)
        if len(symbols) == length:
            keys[np.uint64(count)] = _key(whole, id_mask, id)
            count += 1
            continue
        power = np.uint64(1)
        for place in range(len(symbols)):
            keys[np.uint64(count)] = _key(variant, id_mask, id)
            following = symbols[np.uint64(min(place + 1, len(symbols) - 1))]
            # Leaving out any one of a run of equal symbols gives the same variant.
            count += (symbols[place] != following) | (place + 1 == len(symbols))
            variant += (np.uint64(symbols[place]) - np.uint64(following)) * power
            power *= _BASE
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
def _pair_up(keys: np.ndarray, id_mask: np.uint64, pairs: np.ndarray) -> int:
    """Write ``first << 32 | second`` for sorted keys that share a hash; -1 if they do not fit."""
    count = start = 0
    for place in range(1, len(keys)):
        if (keys[place] ^ keys[place - 1]) > id_mask:
            start = place
            continue
        if count + place - start > len(pairs):
            return -1
        second = keys[place] & id_mask
        for key in keys[start:place]:
            pairs[np.uint64(count)] = ((key & id_mask) << _HALF) | second
            count += (key & id_mask) != second
    return count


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
    begins, ends = starts[np.searchsorted(lengths, [variants, variants + 2])]
    rooms = (ends - begins) * (variants + 1)
    if rooms.max() > _MOST_KEYS:
        return None
    id_mask, largest_first = np.uint64(2 ** len(rows).bit_length() - 1), np.argsort(-rooms)
    found, counts = [np.array([-1])], [0]

    def pair_up(turn: int) -> None:
        job, left = largest_first[turn], most - sum(counts)
        if left < 0:
            return
        ids, keys = order[begins[job] : ends[job]], np.empty(rooms[job], np.uint64)
        keys = keys[: _hash_variants(rows.values, rows.offsets, ids, variants[job], id_mask, keys)]
        bits = min((4 * len(keys)).bit_length(), _MOST_BITS)
        keys = keys[: _drop_loners(keys, np.uint64(64 - bits), np.zeros(1 << bits, np.uint8))]
        keys.sort()
        count = _pair_up(keys, id_mask, pairs := np.empty(left, np.uint64))
        counts.append(count if count >= 0 else most + 1)
        found.append(pairs[: max(count, 0)].astype(np.int64))

    space.in_parallel(pair_up, len(variants))
    if sum(counts) > most:
        return None
    pairs = np.concatenate(found)
    pairs.sort()
    pairs = pairs[1:][pairs[1:] != pairs[:-1]]
    return pairs >> 32, pairs & 0xFFFFFFFF
