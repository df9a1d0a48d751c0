"""A filter for short strings, by the letters that they share in any order.

There is a plane for "has an e", one for "has a second e", and so on. Each letter of the query picks
a plane, and a bit-sliced counter adds up those that each item lacks. The rest are all that the two
can have in common: the bag distance of Bartolini, Ciaccia and Patella (2002).

Most items that pass have the right letters in the wrong places, and `heads` sieves those out.
Neighbors within one edit need no filter, because `lookup` has a table for them.
"""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.strings import lookup
from metricspace.algorithms.strings.buckets import (
    BLOCK,
    GROUP,
    GROUP_SIZE,
    HASHES,
    ONE,
    WORDS,
    Buckets,
    Lanes,
    bit_of,
    fill,
    gather,
    hash_counts,
    hashed,
    load_block,
    majority,
    mean_length,
    occupied_words,
    rows_of,
    saved_planes,
    store_block,
)
from metricspace.algorithms.strings.filter import StringFilter, built
from metricspace.algorithms.strings.heads import (
    SHIFTS,
    head_of,
    shift_heads,
    sieve_by_prefix,
    sieve_by_shifts,
)
from metricspace.algorithms.strings.rounds import (
    bound_below,
    first_horizon,
    next_horizon,
    offer_places,
    span,
)
from metricspace.kernels import compiled, prefetch, stack
from metricspace.probe import Probe, excludes, query_row, radius
from metricspace.views import Symbols
from metricspace.views.bounds import FORM, IN_ORDER, JARO, fewest_within, prefix_within

# A letter's repeats are this many planes apart, so those of an alphabet of 33 stay separate.
_REPEAT_STEP = 33
_EVERY_ITEM = HASHES
_MOST_LETTERS = 64
_COUNTER_TOP = 15
_SHORT_COUNTER_TOP = 3
_WORTH_OFFERING = 128
_AHEAD = 8
_ROOM = GROUP_SIZE + _WORTH_OFFERING

# A dictionary's words, and the share of them that a misspelling lets through the filter.
_ENGLISH_LENGTH, _ENGLISH_CROWDING, _ENGLISH_SHARE_PASSED = 8, 0.55, 8e-4


class Tables(NamedTuple):
    """The `Buckets`; each place's head; each plane's row, then one of 1s; a `lookup.Table`."""

    rule: np.ndarray
    order: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray
    heads: np.ndarray
    planes: np.ndarray
    first_bins: np.ndarray
    bin_starts: np.ndarray
    entries: np.ndarray


class _Query(NamedTuple):
    length: int
    rows: np.ndarray
    """The first block of each of its planes, an even number of them."""
    shifted: np.ndarray
    """Its head at each shift."""


@compiled(inline=True, allocates=False)
def _plane(symbol: int, seen: np.ndarray) -> np.int64:
    """Return the plane for the next letter of a string, counting it in `seen`."""
    letter = hashed(symbol)
    seen[letter] += 1
    return (letter + _REPEAT_STEP * np.int64(seen[letter])) & (HASHES - 1)


@compiled(allocates=False)
def _fill(tables: Tables, values: np.ndarray, offsets: np.ndarray) -> None:
    order, heads, planes = tables.order, tables.heads, tables.planes
    seen = stack(HASHES, np.uint8)
    for place in range(len(order)):
        prefetch(values.ctypes.data + 4 * offsets[order[min(place + _AHEAD, len(order) - 1)]])
        for letter in range(HASHES):
            seen[letter] = 0
        letters = values[offsets[order[place]] : offsets[order[place] + 1]]
        heads[place] = head_of(letters)
        for symbol in letters:
            planes[_plane(symbol, seen), place >> 6] |= ONE << np.uint64(place & 63)


@compiled(inline=True, allocates=False)
def _lacking(
    planes: np.ndarray, rows: np.ndarray, block: int, low: int, high: int, top: int
) -> Lanes:
    """Mark a block's items that lack from `low` to `high` of these planes.

    The counter holds up to `top`, a constant, and starts so as to overflow above `high`. If it
    cannot hold that, there is no limit.
    """
    zero = max(top - high, 0)
    ones, twos, over = bit_of(zero, 0), bit_of(zero, 1), fill(0)
    fours, eights = bit_of(zero, 2), bit_of(zero, 3)
    for pair in range(len(rows) >> 1):
        a = ~load_block(planes, rows[2 * pair] + block)
        b = ~load_block(planes, rows[2 * pair + 1] + block)
        ones, carry = ones ^ a ^ b, majority(ones, a, b)
        twos, carry = twos ^ carry, twos & carry
        if top == _COUNTER_TOP:
            fours, carry = fours ^ carry, fours & carry
            eights, carry = eights ^ carry, eights & carry
        over |= carry
    if not low:
        return ~over | fill(high >= _COUNTER_TOP)
    floor = ~(zero + low)
    enough = majority(ones | bit_of(floor, 0), twos, bit_of(floor, 1))
    if top == _COUNTER_TOP:
        enough = majority(majority(enough, fours, bit_of(floor, 2)), eights, bit_of(floor, 3))
    return (enough & ~over) | (over & fill(high >= _COUNTER_TOP))


@compiled(inline=True, allocates=False)
def _mark(
    planes: np.ndarray,
    rows: np.ndarray,
    blocks: range,
    low: int,
    high: int,
    top: int,
    marks: np.ndarray,
) -> int:
    """Fill `marks` for a group of blocks, and return a mask of its words that are not 0."""
    occupied = 0
    for number, block in enumerate(blocks):
        picked = _lacking(planes, rows, block, low, high, top)
        store_block(marks, number, picked)
        occupied |= occupied_words(picked) << WORDS * number
    return occupied


@compiled(inline=True, allocates=False)
def _offer_lacking(
    tables: Tables, probe: Probe, query: _Query, bucket: int, low: int, high: int, bound: float
) -> None:
    """Offer a bucket's items that lack from `low` to `high` of the query's planes."""
    (rule, order, lengths, starts, heads, planes, _, _, _), (length, rows, shifted) = tables, query
    marks, (start, stop) = stack(64, np.uint64), span(probe, order, starts, bucket)
    places, count, end = stack(_ROOM, np.uint32), 0, -(-stop // BLOCK)
    for first in range(start // BLOCK, end, GROUP):
        blocks = range(first, min(first + GROUP, end))
        if high <= _SHORT_COUNTER_TOP:
            occupied = _mark(planes, rows, blocks, low, high, _SHORT_COUNTER_TOP, marks)
        else:
            occupied = _mark(planes, rows, blocks, low, high, _COUNTER_TOP, marks)
        count = gather(marks, occupied, first, start, stop, places, count)
        if count >= _WORTH_OFFERING or (count and first + GROUP >= end):
            other, limit, kept = lengths[bucket], radius(probe), count
            if rule[FORM] == JARO:
                prefix = prefix_within(rule, length, other, min(length - low, other), limit)
                kept = sieve_by_prefix(heads, shifted, prefix, places, count)
            elif rule[IN_ORDER]:
                kept = sieve_by_shifts(rule, heads, shifted, length, other, limit, places, count)
            count = 0
            if kept and not offer_places(probe, order, places[:kept], bound):
                return


@compiled
def search(tables: Tables, probe: Probe) -> None:
    rule, lengths, planes = tables.rule, tables.lengths, tables.planes
    letters = query_row(probe, np.uint32)
    table = lookup.Table(tables.first_bins, tables.bin_starts, tables.entries)
    if lookup.offer_near(table, rule, len(tables.order), probe, letters):
        return
    length, counted = len(letters), min(len(letters), _MOST_LETTERS - 1)
    seen, rows = stack(HASHES, np.uint8), stack(_MOST_LETTERS, np.int64)
    for letter in range(HASHES):
        seen[letter] = 0
    blocks = planes.shape[1] // WORDS
    for place in range(counted):
        rows[place] = blocks * _plane(letters[place], seen)
    rows[counted] = blocks * _EVERY_ITEM  # Planes are added in pairs.
    shifted = stack(SHIFTS, np.uint64)
    shift_heads(letters, shifted)
    query = _Query(length, rows[: counted + counted % 2], shifted)

    # Each bucket's items with this many common letters, or more, have been offered.
    offered = np.empty(len(lengths), np.int64)
    for bucket in range(len(lengths)):
        offered[bucket] = min(length, lengths[bucket]) + 1
    horizon = first_horizon(probe, 0.0)
    while True:
        nearest = np.inf
        for bucket in range(len(lengths)):
            other, most = lengths[bucket], offered[bucket] - 1
            bound = bound_below(rule, length, other, most + 1)
            if most >= 0 and bound <= horizon:
                fewest = fewest_within(rule, length, other, most, 0, min(horizon, radius(probe)))
                low = 0 if most == min(length, other) else length - most
                _offer_lacking(tables, probe, query, bucket, low, length - fewest, bound)
                offered[bucket] = 0 if length - fewest >= _COUNTER_TOP else fewest
                bound = bound_below(rule, length, other, offered[bucket])
            nearest = min(nearest, bound)
        if nearest == np.inf or excludes(probe, nearest, 0):
            return
        horizon = next_horizon(probe, horizon, nearest)


@attrs.frozen
class Words(StringFilter):
    """Filters short strings by their letters; for any string metric, at any radius."""

    name = "words"
    needs = ms.Needs(view=Symbols.name)
    search = search
    table_version = 3

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        buckets = Buckets.of(space)
        planes = aligned_zeros((HASHES + 1, buckets.blocks * WORDS), np.uint64)
        planes[_EVERY_ITEM] = ~np.uint64(0)
        return built(Tables, _fill, space, buckets, np.empty(len(space), np.uint64), planes)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, length = len(space), mean_length(space)
        counts = hash_counts(rows_of(space))
        # How often a string holds a given letter of another. Long strings and those of a small
        # alphabet all have the same letters, and get through.
        crowding = length * np.square(counts / max(counts.sum(), 1)).sum()
        longer, denser = min(length - _ENGLISH_LENGTH, 16), crowding / _ENGLISH_CROWDING
        passed = min(_ENGLISH_SHARE_PASSED * 10 ** (longer / 4) * denser**4, 0.5)
        return ms.Estimate(
            query_calls=min(size, 4 + passed * size),
            build_seconds=100 * costs.PYTHON + size * (2 * costs.JUMP + 4 * length * costs.STEP),
            # Each of a few rounds passes over the lengths, and reads a plane for each letter.
            query_seconds=200 * costs.JUMP + 4 * size * length / 8 * costs.BYTE,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        buckets, heads = Buckets.of(space), saved.array("heads", np.uint64, (len(space),))
        planes = saved_planes(saved, HASHES + 1, buckets.blocks * WORDS)
        return Tables(*buckets, heads, planes, *lookup.restored(saved, len(space)))
