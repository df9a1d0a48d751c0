"""A filter for strings of any length, by their longest common subsequence with the query.

Its table has differences of 0 or 1 between neighboring cells, so a cell is three logical operations
for a whole block of items. A *sweep* fills only the band of diagonals that an alignment within some
distance can use, and leaves a block as soon as every item in it has lost too many symbols. For an
item within that distance the count is never too low, and the others may wait for a wider sweep.

Symbols fall into ``side²`` classes, and a block has ``2 * side`` planes for each column of its
longest item: an item has one bit among the first `side` and one among the rest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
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
    blank_planes,
    bound_below,
    fill,
    first_horizon,
    gather,
    hash_counts,
    hashed,
    load_block,
    majority,
    mean_length,
    next_horizon,
    occupied_words,
    offer_places,
    rows_of,
    saved_planes,
    span,
    store_block,
)
from metricspace.algorithms.strings.filter import StringFilter
from metricspace.kernels import compiled, stack
from metricspace.metrics.strings.bounds import (
    detours_within,
    diagonals,
    fewest_within,
    least_distance,
)
from metricspace.metrics.strings.pattern import low_bits
from metricspace.probe import Probe, excludes, offer, pulse, query_row, radius

_LARGEST_SIDE = 8
_SHARE_TOLD_APART = 0.995
_ROWS = 4
"""How many rows of the table are filled in one pass over its columns."""
_ROWS_A_PULSE = 256
_FAR = 1 << 40
_FIRST_EDITS = 2
_EDITS_GROWTH = 3
# A column takes room for 512 items, however few are that long. Items longer than both of these
# are left out of the planes, and there are at most 64 of them.
_ALWAYS_COVERED = 2048
_COVERED_SHARE = 1 / 64


class Tables(NamedTuple):
    """The `Buckets`; each hash's class; each block's first column; the planes of each column."""

    rule: np.ndarray
    order: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray
    classes: np.ndarray
    columns: np.ndarray
    planes: np.ndarray


class _Work(NamedTuple):
    """One query's scratch."""

    rows: np.ndarray
    """The two planes of each row of the table."""
    unmatched: np.ndarray
    """For each column, the items whose cell equals the one before it."""
    misses: np.ndarray
    """For each block, the planes of a counter of the rows without a match, lowest bit first."""
    waiting: np.ndarray
    """The items that have not been offered."""
    bands: np.ndarray
    """For each block, the sweep's least and greatest ``row - column``, and the misses it allows."""


_LOW, _HIGH, _ALLOWED = range(3)


@compiled(inline=True, allocates=False)
def _planes_of(tables: Tables, symbol: int) -> tuple[int, int]:
    kind, side = tables.classes[hashed(symbol)], tables.planes.shape[1] // 2
    return kind // _LARGEST_SIDE, side + kind % _LARGEST_SIDE


@compiled(allocates=False)
def _fill(tables: Tables, values: np.ndarray, offsets: np.ndarray) -> None:
    order, columns, planes = tables.order, tables.columns, tables.planes
    for place in range(len(order)):
        block, word, bit = place // BLOCK, place // 64 % WORDS, ONE << np.uint64(place & 63)
        start, stop = offsets[order[place]], offsets[order[place] + 1]
        for column in range(min(stop - start, columns[block + 1] - columns[block])):
            for plane in _planes_of(tables, values[start + column]):
                planes[columns[block] + column, plane, word] |= bit


@compiled(inline=True, allocates=False)
def _cell(
    planes: np.ndarray, column: int, rows: np.ndarray, row: int, unmatched: Lanes, gained: Lanes
) -> tuple[Lanes, Lanes]:
    """Fill a cell. `gained` marks the items for which this row has added a match so far."""
    first, second = rows[np.uint64(2 * row)], rows[np.uint64(2 * row + 1)]
    equal = load_block(planes, column + first) & load_block(planes, column + second)
    return gained | (unmatched & ~equal), unmatched & (equal | gained)


@compiled(inline=True, allocates=False)
def _at_most(misses: np.ndarray, block: int, allowed: int) -> Lanes:
    depth, within = misses.shape[1], fill(1)
    for bit in range(depth):
        within = majority(within, ~load_block(misses, block * depth + bit), bit_of(allowed, bit))
    return within


@compiled(inline=True, allocates=False)
def _add_four(misses: np.ndarray, block: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    lowest = block * misses.shape[1]
    ones, twos = load_block(misses, lowest), load_block(misses, lowest + 1)
    ones, pair = ones ^ a ^ b, majority(ones, a, b)
    ones, other = ones ^ c ^ d, majority(ones, c, d)
    store_block(misses, lowest, ones)
    store_block(misses, lowest + 1, twos ^ pair ^ other)
    carry = majority(twos, pair, other)
    for plane in range(lowest + 2, lowest + misses.shape[1]):
        digit = load_block(misses, plane)
        store_block(misses, plane, digit ^ carry)
        carry &= digit


@compiled(allocates=False)
def _sweep_block(tables: Tables, work: _Work, probe: Probe, block: int, padding: int) -> bool:
    """Count a block's misses, and tell whether any waiting item has as few as are allowed."""
    planes, (rows, unmatched, misses, waiting, bands) = tables.planes, work
    origin, width = tables.columns[block], tables.columns[block + 1] - tables.columns[block]
    low, high, allowed = bands[block, _LOW], bands[block, _HIGH], bands[block, _ALLOWED] + padding
    for bit in range(misses.shape[1]):
        store_block(misses, block * misses.shape[1] + bit, fill(0))
    reached = 0
    for row in range(0, len(rows) // 2, _ROWS):
        if row % _ROWS_A_PULSE == _ROWS_A_PULSE // 2:
            pulse(probe)
        stop = min(row + _ROWS - low, width)
        for column in range(reached, stop):
            store_block(unmatched, column, fill(1))
        reached, own = max(stop, 0), stack(8, np.int64)
        for plane in range(2 * _ROWS):
            own[plane] = rows[2 * row + plane]
        a = b = c = d = fill(0)
        for column in range(max(row - high, 0), stop):
            at = (origin + column) * planes.shape[1]
            free, a = _cell(planes, at, own, 0, load_block(unmatched, column), a)
            free, b = _cell(planes, at, own, 1, free, b)
            free, c = _cell(planes, at, own, 2, free, c)
            free, d = _cell(planes, at, own, 3, free, d)
            store_block(unmatched, column, free)
        _add_four(misses, block, ~a, ~b, ~c, ~d)
        if not occupied_words(_at_most(misses, block, allowed) & load_block(waiting, block)):
            return False
    return True


@compiled(allocates=False)
def _sweep(
    tables: Tables, work: _Work, probe: Probe, length: int, offered: np.ndarray, reach: float
) -> None:
    """Count the misses of all the items that may be within `reach`."""
    rule, lengths, starts, bands = tables.rule, tables.lengths, tables.starts, work.bands
    for block in range(len(bands)):
        bands[block, _LOW], bands[block, _HIGH], bands[block, _ALLOWED] = _FAR, -_FAR, -1
    for bucket in range(len(offered)):
        other = lengths[bucket]
        shorter = min(length, other)
        offered[bucket] = shorter + 1
        fewest = fewest_within(rule, length, other, shorter + 1, 0, reach)
        if fewest > shorter:
            continue
        low, high = diagonals(rule, length, other, detours_within(rule, length, other, reach))
        start, stop = span(probe, tables.order, starts, bucket)
        for block in range(start // BLOCK, -(-stop // BLOCK)):
            bands[block, _LOW] = min(bands[block, _LOW], low)
            bands[block, _HIGH] = max(bands[block, _HIGH], high)
            bands[block, _ALLOWED] = max(bands[block, _ALLOWED], length - fewest)
    padding = -length % _ROWS
    for block in range(len(bands)):
        if bands[block, _ALLOWED] >= 0 and not _sweep_block(tables, work, probe, block, padding):
            bands[block, _ALLOWED] = -1


@compiled(allocates=False)
def _offer_missing(
    tables: Tables, work: _Work, probe: Probe, bucket: int, allowed: int, bound: float
) -> None:
    """Offer a bucket's waiting items that have `allowed` misses or fewer."""
    order, waiting, marks = tables.order, work.waiting, stack(64, np.uint64)
    start, stop = span(probe, order, tables.starts, bucket)
    places, end = stack(GROUP_SIZE, np.uint32), -(-stop // BLOCK)
    for first in range(start // BLOCK, end, GROUP):
        occupied = 0
        for block in range(first, min(first + GROUP, end)):
            if work.bands[block, _ALLOWED] >= 0:
                picked = _at_most(work.misses, block, allowed) & load_block(waiting, block)
                store_block(marks, block - first, picked)
                occupied |= occupied_words(picked) << WORDS * (block - first)
        count = gather(marks, occupied, first, start, stop, places, 0)
        for place in places[:count]:
            waiting[place >> 6] &= ~(ONE << np.uint64(place & 63))
        if count and not offer_places(probe, order, places[:count], bound):
            return


@compiled
def _prepare(tables: Tables, query: np.ndarray, widest: int) -> _Work:
    blocks, height = len(tables.columns) - 1, len(query) + -len(query) % _ROWS
    rows = np.empty(2 * height, np.int64)
    for row in range(height):
        # No item has both of the first two planes, so the rows that pad the query match nothing.
        planes = _planes_of(tables, query[row]) if row < len(query) else (0, 1)
        rows[2 * row], rows[2 * row + 1] = planes
    depth = 2
    while height >> depth:
        depth += 1
    waiting = np.empty(blocks * WORDS, np.uint64)
    for word in range(len(waiting)):
        waiting[word] = low_bits(len(tables.order) - 64 * word)
    room = np.empty((widest + 1) * WORDS, np.uint64)
    unmatched = room[-np.int64(room.ctypes.data) % 64 // 8 :]
    misses = np.empty((blocks, depth, WORDS), np.uint64)
    return _Work(rows, unmatched, misses, waiting, np.empty((blocks, 3), np.int64))


@compiled
def search(tables: Tables, probe: Probe) -> None:
    rule, order, lengths, starts, _, columns, _ = tables
    query, widest, covered = query_row(probe, np.uint32), 0, len(lengths)
    for block in range(len(columns) - 1):
        widest = max(widest, columns[block + 1] - columns[block])
    while covered and lengths[covered - 1] > widest:
        covered -= 1
    work, length = _prepare(tables, query, widest), len(query)
    # Since the last sweep, each bucket's items with this many common symbols have been offered.
    offered = np.empty(covered, np.int64)
    edits, horizon = _FIRST_EDITS, 0.0
    while True:
        narrow = _EDITS_GROWTH * edits < length
        reach = least_distance(rule, length, length, length - edits, 0) if narrow else np.inf
        reach = first_horizon(probe, reach)
        _sweep(tables, work, probe, length, offered, reach)
        horizon = min(first_horizon(probe, horizon), reach)
        while True:
            nearest = np.inf
            for bucket in range(covered):
                other, most = lengths[bucket], offered[bucket] - 1
                bound = bound_below(rule, length, other, most + 1)
                if most >= 0 and bound <= horizon:
                    offered[bucket] = fewest_within(rule, length, other, most, 0, horizon)
                    allowed = len(work.rows) // 2 - offered[bucket]
                    _offer_missing(tables, work, probe, bucket, allowed, bound)
                    bound = bound_below(rule, length, other, offered[bucket])
                nearest = min(nearest, bound)
            if nearest == np.inf or nearest > min(reach, radius(probe)):
                break
            horizon = min(next_horizon(probe, horizon, nearest), reach)
        if reach >= radius(probe):
            break
        edits *= _EDITS_GROWTH

    for bucket in range(covered, len(lengths)):
        bound = least_distance(rule, length, lengths[bucket], min(length, lengths[bucket]), 0)
        for place in range(starts[bucket], starts[bucket + 1]):
            if not excludes(probe, bound, order[place]):
                offer(probe, order[place])


def _columns(buckets: Buckets) -> np.ndarray:
    lengths = np.repeat(buckets.lengths, np.diff(buckets.starts))
    lengths[lengths > max(_ALWAYS_COVERED, _COVERED_SHARE * lengths.sum())] = 0
    widths = np.maximum.reduceat(lengths, np.arange(0, len(lengths), BLOCK))
    return np.append(0, np.cumsum(widths))


def _classes(rows: ms.Ragged) -> tuple[np.ndarray, int]:
    """Give the common symbols a class each. Returns ``8 * first + second`` by hash, and `side`."""
    counts = hash_counts(rows)
    by_rank = np.argsort(-counts, kind="stable")
    common = np.searchsorted(np.cumsum(counts[by_rank]), _SHARE_TOLD_APART * counts.sum())
    side = min(max(math.isqrt(common) + 1, 2), _LARGEST_SIDE)
    # Rare symbols join the classes from the rarest back.
    lap, kind = np.divmod(np.argsort(by_rank), side * side)
    kind = np.where(lap % 2, side * side - 1 - kind, kind)
    return (kind // side * _LARGEST_SIDE + kind % side).astype(np.uint8), side


@attrs.frozen
class Subsequences(StringFilter):
    """Filters names, lines and DNA by their longest common subsequence with the query."""

    name = "subsequences"
    needs = ms.Needs(view="alignments")
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        buckets, rows = Buckets.of(space), rows_of(space)
        (classes, side), columns = _classes(rows), _columns(buckets)
        tables = Tables(*buckets, classes, columns, blank_planes(columns[-1], 2 * side, WORDS))
        _fill(tables, rows.values, rows.offsets)
        return tables

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, length = len(space), mean_length(space)
        return ms.Estimate(
            query_calls=min(size, 4 + 2e-3 * size),
            build_seconds=2e-4 + size * (3e-8 + 6e-9 * length),
            query_seconds=1e-6 + -(-size // BLOCK) * (2e-7 + 1e-9 * length * min(length, 40)),
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        buckets, classes = Buckets.of(space), saved.array("classes", np.uint8, (HASHES,))
        columns = _columns(buckets)
        planes = saved_planes(saved, columns[-1], None, WORDS)
        side, odd = divmod(planes.shape[1], 2)
        largest = np.max(np.divmod(classes, _LARGEST_SIDE))
        saved.require(side >= 2 and not odd and largest < side, "a class has no planes")
        return Tables(*buckets, classes, columns, planes)
