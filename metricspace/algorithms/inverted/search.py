"""Searches the tiles outward from the query's own size, until size alone rules the rest out."""

from __future__ import annotations

import numpy as np

from metricspace import lanes
from metricspace.algorithms.inverted.counters import (
    GROUP,
    PLANE_WORDS,
    add_bitmaps,
    clear,
    highest,
    increment,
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
from metricspace.probe import Probe, excludes, offer, query_row
from metricspace.views.bounds import overlap_distance


@compiled(inline=True)
def _first_from(values: np.ndarray, start: int, stop: int, least: int) -> int:
    """Return where the first value of at least `least` is, in a sorted part of `values`."""
    while start < stop:
        middle = (start + stop) >> 1
        below = values[np.uint64(middle)] < least
        start, stop = (middle + 1 if below else start), (stop if below else middle)
    return start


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
    return overlap_distance(size + best, min(known, best), tables.divisor)


@compiled(inline=True)
def _offer_marked(
    probe: Probe,
    ids: np.ndarray,
    marks: np.ndarray,
    words: int,
    start: int,
    stop: int,
    bound: float,
) -> None:
    """Offer the marked places of a run. `words` has a bit for each word that has any marks."""
    tile_start = start & -TILE
    words &= -1 << ((start - tile_start) >> 6)
    while words:
        word = trailing_zeros(words)
        first, bits = tile_start + 64 * word, marks[np.uint64(word)]
        bits &= -1 << max(start - first, 0)
        while bits:
            place = first + trailing_zeros(bits)
            # Ids rise within a run, so once a tie loses, all that follow it do.
            if place >= stop or excludes(probe, bound, ids[place]):
                return
            offer(probe, ids[place])
            bits &= bits - 1
        words &= words - 1


@compiled(allocates=False)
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
    """Count what each item in a tile shares with the query, and offer those that share most."""
    wide_vectors()
    ids, lists, run_starts = tables.ids, tables.lists, tables.run_starts
    planes, marks = stack(PLANE_WORDS, np.int64), stack(WORDS, np.int64)
    depth, present = clear(planes, bitmap_count + len(cursors)), bitmap_count
    for term in range(len(cursors)):
        cursor = cursors[term]
        while lists[np.uint64(cursor)] // TILE == tile:
            increment(planes, lists[np.uint64(cursor)])
            cursor += step
        present += cursor != cursors[term]
        cursors[term] = cursor
    if excludes(probe, _tile_bound(tables, tile, size, present), 0):
        return
    add_bitmaps(planes, depth, tables.bitmaps[tile * WORDS :], bitmap_starts)

    waiting, hopeful = lanes.splat(np.int64(-1), WORDS), True
    while hopeful:
        count, sharing = highest(planes, depth, waiting)
        waiting, words = waiting ^ sharing, np.int64(lanes.bits(sharing != 0))
        lanes.store(marks, 0, sharing)
        hopeful = False
        for run in range(tables.tile_runs[tile], tables.tile_runs[tile + 1]):
            start, other = run_starts[run], tables.run_sizes[run]
            bound = overlap_distance(size + other, min(count, other), tables.divisor)
            if not excludes(probe, bound, ids[start]):
                _offer_marked(probe, ids, marks, words, start, run_starts[run + 1], bound)
                hopeful = count > 0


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
