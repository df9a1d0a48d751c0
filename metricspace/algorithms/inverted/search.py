"""Searches the tiles outward from the query's own size, until size alone rules the rest out."""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.inverted.counters import (
    GROUP,
    PLANE_WORDS,
    add_bitmaps,
    increment,
    mark_at_least,
)
from metricspace.algorithms.inverted.tables import (
    BITS,
    MEMBERS,
    TILE,
    WORDS,
    Tables,
    most_members,
    read_terms,
)
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import Probe, excludes, offer, query_row, radius


@compiled(inline=True)
def _bound(total: int, shared: int, divisor: np.ndarray) -> float:
    """Return the distance of sets whose sizes add up to `total`, rounded as the metric's is."""
    return (total - 2 * shared) / max(divisor[0] + divisor[1] * total + divisor[2] * shared, 1)


@compiled(inline=True)
def _fewest_shared(probe: Probe, total: int, divisor: np.ndarray) -> int:
    """Solve `_bound` for the radius, erring low."""
    slack = radius(probe) * (divisor[0] + divisor[1] * total)
    return int((total - slack) / (2 + radius(probe) * divisor[2])) if slack < total else 0


@compiled(inline=True)
def _first_from(values: np.ndarray, start: int, stop: int, least: int) -> int:
    """Return where the first value of at least `least` is, in a sorted part of `values`."""
    while start < stop:
        middle = (start + stop) >> 1
        below = values[np.uint64(middle)] < least
        start, stop = (middle + 1 if below else start), (stop if below else middle)
    return start


@compiled(inline=True)
def _next_mark(marks: np.ndarray, place: int, stop: int) -> int:
    """Return the first marked place from `place` on; if there is none, `stop` or more."""
    word = marks[np.uint64(place >> 6) & np.uint64(WORDS - 1)] & (-1 << (place & 63))
    place &= -64
    while not word:
        place += 64
        if place >= stop:
            return stop
        word = marks[np.uint64(place >> 6) & np.uint64(WORDS - 1)]
    return place + trailing_zeros(word)


@compiled(inline=True)
def _query_terms(reading: np.ndarray, probe: Probe) -> tuple[int, np.ndarray]:
    """Return the size of the query's set, and its terms."""
    if reading[0] == MEMBERS:
        return _terms(query_row(probe, np.int32), reading)
    if reading[0] == BITS:
        return _terms(query_row(probe, np.int64), reading)
    return _terms(query_row(probe, np.float64), reading)


@compiled(inline=True)
def _terms(row: np.ndarray, reading: np.ndarray) -> tuple[int, np.ndarray]:
    terms = np.empty(most_members(reading, len(row)), np.int64)
    size, known = read_terms(row, reading, terms)
    return size, terms[:known]


@compiled(inline=True)
def _tile_bound(tables: Tables, tile: int, size: int, known: int) -> float:
    """Return the least distance that the sizes in a tile allow, or infinity past either end."""
    if not 0 <= tile < len(tables.tile_runs) - 1:
        return np.inf
    smallest = tables.run_sizes[tables.tile_runs[tile]]
    largest = tables.run_sizes[tables.tile_runs[tile + 1] - 1]
    best = min(max(known, smallest), largest)
    return _bound(size + best, min(known, best), tables.divisor)


@compiled(_nrt=False)
def _search_tile(
    tables: Tables,
    probe: Probe,
    tile: int,
    size: int,
    bitmap_starts: np.ndarray,
    bitmap_count: int,
    cursors: np.ndarray,
    step: int,
) -> None:
    """Count what each item in a tile shares with the query, and offer those that share enough."""
    wide_vectors()
    ids, lists, divisor = tables.ids, tables.lists, tables.divisor
    planes, marks = stack(PLANE_WORDS, np.int64), stack(WORDS, np.int64)
    depth = 2
    while (bitmap_count + len(cursors)) >> depth:
        depth += 1
    for word in range(depth * WORDS):
        planes[word] = 0
    present = bitmap_count
    for term in range(len(cursors)):
        cursor = cursors[term]
        while lists[np.uint64(cursor)] // TILE == tile:
            increment(planes, lists[np.uint64(cursor)])
            cursor += step
        present += cursor != cursors[term]
        cursors[term] = cursor

    marked = -1
    for run in range(tables.tile_runs[tile], tables.tile_runs[tile + 1]):
        place, stop = tables.run_starts[run], tables.run_starts[run + 1]
        total, most = size + tables.run_sizes[run], min(present, tables.run_sizes[run])
        needed = _fewest_shared(probe, total, divisor)
        while place < stop:
            # Ids rise within a run, so what a tie rules out here stays ruled out.
            while needed <= most and excludes(probe, _bound(total, needed, divisor), ids[place]):
                needed += 1
            if needed > most:
                break
            if marked < 0:
                add_bitmaps(planes, depth, tables.bitmaps[tile * WORDS :], bitmap_starts)
            if marked != needed:
                mark_at_least(planes, depth, needed, marks)
                marked = needed
            found = _next_mark(marks, place, stop)
            if found == place:
                offer(probe, ids[place])
            place = max(found, place + 1)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    size, terms = _query_terms(tables.reading, probe)
    known, tiles = len(terms), len(tables.tile_runs) - 1
    run = _first_from(tables.run_sizes, 0, len(tables.run_sizes) - 1, known)
    above = tables.run_starts[run] // TILE
    below = above - 1

    scratch = np.empty(3 * known + GROUP, np.int64)
    upward, downward, bitmap_starts = scratch, scratch[known:], scratch[2 * known :]
    common = rare = 0
    for term in terms:
        if tables.bitmap_starts[term]:
            bitmap_starts[common] = tables.bitmap_starts[term]
            common += 1
        else:
            start, stop = tables.list_starts[term], tables.list_starts[term + 1] - 1
            upward[rare] = _first_from(tables.lists, start, stop, above * TILE)
            downward[rare] = upward[rare] - 1
            rare += 1
    for spare in range(common, common + GROUP):
        bitmap_starts[spare] = 0
    bitmap_starts = bitmap_starts[: -(-common // GROUP) * GROUP]

    for _ in range(tiles):
        bounds = _tile_bound(tables, above, size, known), _tile_bound(tables, below, size, known)
        if excludes(probe, min(bounds), 0):
            break
        rising = bounds[0] <= bounds[1]
        tile, cursors, step = (above, upward, 1) if rising else (below, downward, -1)
        _search_tile(tables, probe, tile, size, bitmap_starts, common, cursors[:rare], step)
        above, below = above + rising, below - (not rising)
