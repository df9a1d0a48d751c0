"""A filter for strings of any length, which aligns the query with whole blocks of items.

Blocks are swept outward from the query's own length. A sweep fills only the band of diagonals that
an alignment within *reach* can use, so it never counts too many edits for an item within reach. The
reach starts small, because narrow bands are cheap, and grows until it covers the search's radius.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs, lanes
from metricspace.algorithms.alignment import aligned_zeros
from metricspace.algorithms.strings import lookup
from metricspace.algorithms.strings.buckets import (
    BLOCK,
    HASHES,
    ONE,
    WORDS,
    Buckets,
    Lanes,
    fill,
    gather,
    hash_counts,
    hashed,
    load_block,
    mean_length,
    occupied_words,
    rows_of,
    saved_planes,
    store_block,
)
from metricspace.algorithms.strings.filter import StringFilter, built
from metricspace.algorithms.strings.sweep import (
    ROWS,
    Work,
    clear,
    enter,
    nearest,
    scores_substitutions,
    sweep,
    within,
)
from metricspace.kernels import compiled, low_bits, stack
from metricspace.probe import (
    Probe,
    confirm,
    excludes,
    expect,
    first_eligible,
    offer,
    query_row,
    radius,
    ranks,
    tally,
)
from metricspace.views import Alignments
from metricspace.views.bounds import (
    detours_within,
    diagonals,
    fewest_within,
    least_distance,
)

_LARGEST_SIDE = 8
_SHARE_TOLD_APART = 0.995
_FAR = 1 << 40
_FIRST_EDITS = 2
_EDITS_GROWTH = 3
_USUAL_ROWS, _USUAL_BAND = 120, 20
# A column takes room for 512 items, however few are that long. Items longer than both of these
# are left out of the planes, and there are at most 64 of them.
_ALWAYS_COVERED = 2048
_COVERED_SHARE = 1 / 64


class Tables(NamedTuple):
    """The `Buckets`; each hash's class; each block's first column; the planes; a `lookup.Table`."""

    rule: np.ndarray
    order: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray
    classes: np.ndarray
    columns: np.ndarray
    planes: np.ndarray
    first_bins: np.ndarray
    bin_starts: np.ndarray
    entries: np.ndarray


@compiled(inline=True, allocates=False)
def _count_below(rising: np.ndarray, value: int) -> int:
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low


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
            planes[columns[block] + column, -1, word] |= bit


class _Progress(NamedTuple):
    """What one query has settled so far."""

    offered: np.ndarray
    counted: np.ndarray
    """A bit for each place. An item counts as a call once it has lasted through a sweep."""
    limits: np.ndarray
    bands: np.ndarray
    """For each bucket, within its limit: the most edits, and the band's two diagonals."""


@compiled(inline=True, allocates=False)
def _band(
    tables: Tables, progress: _Progress, length: int, bucket: int, limit: float
) -> tuple[int, int, int]:
    """Return a bucket's row of `bands`. The edits are negative if it is out of reach."""
    rule, other, band = tables.rule, tables.lengths[bucket], progress.bands[bucket]
    if progress.limits[bucket] != limit:
        progress.limits[bucket], shorter = limit, min(length, other)
        fewest = fewest_within(rule, length, other, shorter + 1, 0, limit)
        detours = detours_within(rule, length, other, limit)
        band[0] = max(length, other) - fewest if fewest <= shorter else -1
        band[1], band[2] = diagonals(rule, length, other, detours)
    return band[0], band[1], band[2]


@compiled(inline=True, allocates=False)
def _longer_than(planes: np.ndarray, length: int) -> Lanes:
    height = planes.shape[1]
    return load_block(planes, (length + 1) * height - 1) if length < len(planes) else fill(0)


@compiled(inline=True, allocates=False)
def _offer_in_order(
    tables: Tables,
    work: Work,
    progress: _Progress,
    probe: Probe,
    block: int,
    first: int,
    items: Lanes,
    reach: float,
) -> None:
    """Offer a swept block's `items`, fewest edits first. `first` is its first bucket."""
    rule, order, lengths, starts = tables[:4]
    marks, places = stack(WORDS, np.uint64), stack(BLOCK, np.uint32)
    start, stop, length = block * BLOCK, min(block * BLOCK + BLOCK, len(order)), work.length
    while occupied_words(items):
        level, edits = nearest(work, items)
        store_block(marks, 0, level)
        count = gather(marks, occupied_words(level), block, start, stop, places, 0)
        for place in places[:count]:
            expect(probe, order[place])
        bucket, before = first, radius(probe)
        for place in places[:count]:
            while starts[bucket + 1] <= place:
                bucket += 1
            other = lengths[bucket]
            bound = least_distance(rule, length, other, max(length, other) - edits, 0)
            if bound <= reach and not excludes(probe, bound, order[place]):
                progress.offered[place >> 6] |= ONE << np.uint64(place & 63)
                confirm(probe, order[place])
        items &= ~level
        if radius(probe) < min(before, reach):
            most, bucket = -1, first
            while starts[bucket] < stop:
                most = max(most, _band(tables, progress, length, bucket, radius(probe))[0])
                bucket += 1
            items &= within(work, most)


@compiled(allocates=False)
def _search_block(
    tables: Tables, work: Work, progress: _Progress, probe: Probe, block: int, reach: float
) -> bool:
    """Offer a block's items that are within `reach`. Return whether any of its lengths is."""
    _, order, lengths, starts, _, columns = tables[:6]
    planes, stop = (
        tables.planes[columns[block] : columns[block + 1]],
        min(block * BLOCK + BLOCK, len(order)),
    )
    bucket = first = _count_below(starts, block * BLOCK + 1) - 1
    items, edits, low, high, reached = fill(0), -1, _FAR, -_FAR, False
    clear(work)
    while starts[bucket] < stop:
        other = lengths[bucket]
        most, lowest, highest = _band(
            tables, progress, work.length, bucket, min(reach, radius(probe))
        )
        last_id = order[min(starts[bucket + 1], stop) - 1]
        reached |= most >= 0
        if most >= 0 and other <= len(planes) and last_id >= first_eligible(probe):
            these = ~_longer_than(planes, other) & (
                _longer_than(planes, other - 1) if other else fill(1)
            )
            enter(work, these, other)
            items, edits = items | these, max(edits, most)
            low, high = min(low, lowest), max(high, highest)
        bucket += 1
    items &= ~load_block(progress.offered, block)
    items = sweep(planes, work, probe, items, low, high, edits)
    if occupied_words(items):
        counted = load_block(progress.counted, block)
        tally(probe, np.int64(lanes.total(lanes.popcounts(items & ~counted))))
        store_block(progress.counted, block, counted | items)
        _offer_in_order(tables, work, progress, probe, block, first, items, reach)
    return reached


@compiled
def _prepare(tables: Tables, query: np.ndarray, widest: int) -> tuple[Work, _Progress]:
    # Loops fill the arrays, because NumPy's own ways each take a while to compile.
    length, words = len(query), (len(tables.columns) - 1) * WORDS
    rows = np.empty(2 * (length + ROWS), np.int64)
    for row in range(length + ROWS):
        rows[2 * row], rows[2 * row + 1] = _planes_of(
            tables, np.int64(query[row]) if row < length else 0
        )
    depth = 2
    while (2 * length + widest) >> depth:
        depth += 1
    room = np.empty((2 * widest + 1) * WORDS, np.uint64)
    steps = room[-np.int64(room.ctypes.data) % 64 // 8 :]
    counter = np.empty((depth, WORDS), np.uint64)
    offered, counted = np.empty(words, np.uint64), np.empty(words, np.uint64)
    for word in range(words):
        # The places past the last item are never candidates.
        offered[word], counted[word] = ~low_bits(len(tables.order) - 64 * word), 0
    limits, bands = np.empty(len(tables.lengths)), np.empty((len(tables.lengths), 3), np.int64)
    for bucket in range(len(limits)):
        limits[bucket] = -1.0
    work = Work(length, scores_substitutions(tables.rule), rows, steps, counter)
    return work, _Progress(offered, counted, limits, bands)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    rule, order, lengths, starts, _, columns = tables[:6]
    query, widest, blocks = query_row(probe, np.uint32), 0, len(columns) - 1
    table = lookup.Table(tables.first_bins, tables.bin_starts, tables.entries)
    if lookup.offer_near(table, rule, len(order), probe, query):
        return
    for block in range(blocks):
        widest = max(widest, columns[block + 1] - columns[block])
    (work, progress), length = _prepare(tables, query, widest), len(query)
    middle = min(starts[_count_below(lengths, length)] // BLOCK, blocks - 1)
    edits = _FIRST_EDITS
    while True:
        narrow = ranks(probe) and _EDITS_GROWTH * edits < length
        reach = least_distance(rule, length, length, length - edits, 0) if narrow else np.inf
        below, above = middle, middle + 1
        while below >= 0 or above < blocks:
            # Lengths only get farther from here on, so one block out of reach ends a side.
            if below >= 0:
                reached = _search_block(tables, work, progress, probe, below, reach)
                below = below - 1 if reached or below == middle else -1
            if above < blocks:
                reached = _search_block(tables, work, progress, probe, above, reach)
                above = above + 1 if reached else blocks
        if reach >= radius(probe):
            break
        edits *= _EDITS_GROWTH

    for bucket in range(_count_below(lengths, widest + 1), len(lengths)):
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
    """Filters names, lines and DNA by aligning the query with 512 of them at once."""

    name = "subsequences"
    needs = ms.Needs(view=Alignments.name)
    search = search
    table_version = 2

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        buckets, rows = Buckets.of(space), rows_of(space)
        (classes, side), columns = _classes(rows), _columns(buckets)
        planes = aligned_zeros((columns[-1], 2 * side + 1, WORDS), np.uint64)
        return built(Tables, _fill, space, buckets, classes, columns, planes)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, length = len(space), mean_length(space)
        # A sweep fills a band of the table, and gives up on most blocks after some rows.
        cells = min(length, _USUAL_ROWS) * min(length, _USUAL_BAND)
        return ms.Estimate(
            query_calls=min(size, 4),
            build_seconds=150 * costs.PYTHON + size * (2 * costs.JUMP + 8 * length * costs.STEP),
            query_seconds=150 * costs.JUMP
            + -(-size // BLOCK) * (8 * costs.JUMP + 5 * cells * costs.STEP),
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        buckets, classes = Buckets.of(space), saved.array("classes", np.uint8, (HASHES,))
        columns = _columns(buckets)
        planes = saved_planes(saved, columns[-1], None, WORDS)
        side, odd = divmod(planes.shape[1], 2)
        largest = np.max(np.divmod(classes, _LARGEST_SIDE))
        saved.require(side >= 2 and odd and largest < side, "a class has no planes")
        return Tables(*buckets, classes, columns, planes, *lookup.restored(saved, len(space)))
