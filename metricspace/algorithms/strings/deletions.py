"""Finds the pairs one edit apart, with no search for each item.

Such strings share one of their `variants`, so equal hashes of those make the candidate pairs.
Each length of variant is a job of its own, which sorts its keys unless a `lookup` table has them.

Two strings of one length lose their symbols at about the same place. So a job takes a *window* of
places at a time, which keeps its memory linear in the number of strings, however long they are.
"""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings import lookup
from metricspace.algorithms.strings.buckets import ONE, Buckets, rows_of
from metricspace.algorithms.strings.variants import TAGS, Holders, pair_of, windows
from metricspace.kernels import compiled
from metricspace.views import Alignments, Symbols

_KEYS_AT_ONCE = 1 << 20
_NARROWEST_WINDOW = 4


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
def _pair_up(
    job: Holders, keys: np.ndarray, swaps: bool, copies: bool, steps: int, pairs: np.ndarray
) -> int:
    """Write the `pair_of` sorted keys whose hashes and tags agree; say how many.

    Equal strings share every variant, and are wanted once: whole, and only if `copies` is set.
    Returns -1 if the pairs do not fit, or if more than `steps` would have to be looked at.
    """
    unit, count, start = job.mask + ONE, 0, 0
    tags, reach = (TAGS - ONE) * unit, np.uint64(swaps) * unit
    for place in range(1, len(keys)):
        if (keys[place] ^ keys[place - 1]) >= TAGS * unit:
            start = place
            continue
        steps -= place - start
        if count + place - start > len(pairs) or steps < 0:
            return -1
        later, later_tag = keys[place] & job.mask, keys[place] & tags
        for key in keys[start:place]:
            earlier, tag = key & job.mask, key & tags
            pairs[np.uint64(count)] = pair_of(job.ids[earlier], job.ids[later])
            is_near = (later_tag - tag <= reach) & (job.wholes[earlier] != job.wholes[later])
            count += is_near if tag else copies | (later_tag != 0)
    return count


def _sorted_repeats(keys: np.ndarray) -> np.ndarray:
    """Return the keys in order, less most of those that are alone with their hash."""
    bits = (4 * len(keys)).bit_length()
    keys = keys[: _drop_loners(keys, np.uint64(64 - bits), np.zeros(1 << bits, np.uint8))]
    keys.sort()
    return keys


def one_edit_apart(
    space: ms.Space, radius: float, most: int, table: lookup.Table | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Implement `Algorithm.candidate_pairs` where the radius allows no second edit."""
    view, rows = Symbols.of(space), rows_of(space)
    cheapest = min(view.substitution, view.insertion, view.deletion) * (1 - space.tolerance)
    if not isinstance(view, Alignments) or view.form != "edits" or radius >= 2 * cheapest:
        return None
    buckets, swaps = Buckets.of(space), bool(view.transposes)
    by_work = buckets.lengths[np.argsort(-np.diff(buckets.starts) * buckets.lengths)].tolist()
    lengths = list(dict.fromkeys(each for n in by_work for each in (max(n - 1, 0), n)))
    found, counts = [np.array([-1])], [0]

    def keep(pairs: np.ndarray, count: int) -> None:
        counts.append(count if count >= 0 else most + 1)
        found.append(pairs[: max(count, 0)].copy())

    def pair_up(turn: int) -> None:
        length = lengths[turn]
        job, pairs = Holders.of(buckets, length), np.empty(most, np.int64)
        if table is not None and length < len(table.first_bins) - 1:
            # Copies pair up there once for each variant, so a job with many is sorted after all.
            share = pairs[: most * len(job.ids) // (2 * len(space))]
            if (count := lookup.pairs_in(table, length, job.mask, swaps, share)) >= 0:
                keep(pairs, count)
                return
        width, steps = max(_KEYS_AT_ONCE // len(job.ids), _NARROWEST_WINDOW), most * (length + 1)
        for number, keys in enumerate(windows(rows, job, length, width)):
            if (left := most - sum(counts)) < 0:
                return
            keep(
                pairs, _pair_up(job, _sorted_repeats(keys), swaps, not number, steps, pairs[:left])
            )

    space.in_parallel(pair_up, len(lengths))
    if sum(counts) > most:
        return None
    pairs = np.concatenate(found)
    pairs.sort()
    pairs = pairs[1:][pairs[1:] != pairs[:-1]]
    return pairs >> 32, pairs & 0xFFFFFFFF
