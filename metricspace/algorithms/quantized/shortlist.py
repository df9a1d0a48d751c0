"""Compares queries with panels, and lists for each the items whose score may be within a cutoff.

A *shortlist* is one row: the query's facts, the fields below, and then keys, each an item's lower
bound above its id. The cutoff falls to the k-th least upper bound, and further if the keys would
not fit. Items count if they are eligible for a `probe`; without one, a `mask` tells, unless it is
empty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace import lanes
from metricspace.algorithms.copies import members
from metricspace.algorithms.heaps import entry_of, key_in, select
from metricspace.algorithms.quantized.codes import (
    BITS,
    QUERY_FACTS,
    Tables,
    encode_query,
    highest_score,
    least_scores,
    panel_floor,
    query_error,
    score_range,
)
from metricspace.algorithms.quantized.products import (
    PANEL,
    TILE,
    TILE_PRODUCTS,
    panel_products,
    tile_products,
    word_count,
)
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros, wide_vectors
from metricspace.probe import Probe, eligible

CUTOFF, COUNT, SURE, KEYS = range(QUERY_FACTS, QUERY_FACTS + 4)
"""The cutoff, as float64. As int64: how many keys there are, and how many items were surely
within the cutoff when they were met."""

_SPARE_KEYS, _KEYS_A_NEIGHBOR, _KEYS_IN_A_RADIUS = 768, 8, 4096
_RUN = 16
_LINE_BYTES = 64
_ROUNDING_UP = 2.0**-22


class Shortlists(NamedTuple):
    """Each array has a row for each query."""

    k: int
    """0 for a radius."""
    words: np.ndarray
    uppers: np.ndarray
    """Minus infinity, and then the k least upper bounds, in order."""
    rows: np.ndarray


@compiled(inline=True, allocates=False)
def usual_room(tables: Tables, k: int) -> int:
    """Return the room for each of a block of queries. One that needs more is searched for alone."""
    return min(_SPARE_KEYS + _KEYS_A_NEIGHBOR * k if k else _KEYS_IN_A_RADIUS, len(tables.ids))


@compiled
def begin(tables: Tables, queries: np.ndarray, radii: np.ndarray, k: int, room: int) -> Shortlists:
    """Encode the queries, and give each an empty list with room for so many keys."""
    words = np.zeros((len(queries), word_count(len(tables.center))), np.int32)
    uppers = np.full((len(queries), k + _RUN), np.float32(np.inf))
    rows = np.empty((len(queries), KEYS + room + PANEL), np.int64)
    for query, facts in enumerate(rows.view(np.float64)):
        encode_query(tables, queries[query], words[query], facts)
        facts[CUTOFF] = highest_score(tables, facts, radii[query] + 1e-9 * abs(radii[query]))
        uppers[query, 0], rows[query, COUNT], rows[query, SURE] = -np.inf, 0, 0
    return Shortlists(k, words, uppers, rows)


@compiled
def scan_all(tables: Tables, lists: Shortlists, mask: np.ndarray, probe: Probe | None) -> None:
    panels = np.int64(0), len(tables.panels), np.int64(0)
    scan(tables, lists, np.arange(len(lists.rows)), panels, mask, probe)


@compiled(allocates=False)
def scan(
    tables: Tables,
    lists: Shortlists,
    queries: np.ndarray,
    panels: tuple[int, int, int],
    mask: np.ndarray,
    probe: Probe | None,
) -> None:
    """Compare some queries with `panels`: the first, the end, and the one that will follow."""
    wide_vectors()
    products, scores = stack(TILE_PRODUCTS, np.int32), stack(PANEL, np.float32)
    facts = lists.rows.view(np.float64)
    bits, step = int(tables.facts[BITS]), tables.panels.strides[0]
    (start, stop, following), tiles = panels, -(-len(queries) // TILE)
    # Each tile fetches its share of the next panel. A lone query that reads them all needs no help.
    is_scattered = stop - start < len(tables.panels)
    share = -(-step // _LINE_BYTES // max(tiles, bits // 2)) * _LINE_BYTES
    share *= is_scattered or len(queries) > 1
    for panel in range(start, stop):
        codes, terms, greatest = tables.panels[panel], tables.terms[panel], tables.lengths[panel, 1]
        coming = panel + 1 if panel + 1 < stop else following
        if is_scattered:
            _fetch(tables.terms.ctypes.data + 12 * PANEL * coming, 12 * PANEL)
            _fetch(tables.ids.ctypes.data + 4 * PANEL * coming, 4 * PANEL)
        for number in range(tiles):
            tile = queries[number * TILE : (number + 1) * TILE]
            if not _is_in_reach(tables, panel, facts, tile):
                continue
            _fetch(tables.panels.ctypes.data + step * coming + number * share, share)
            if len(tile) == 1:
                lanes.store(products, 0, panel_products(codes, bits, lists.words[tile[0]]))
            else:
                tile_products(codes, bits, lists.words, tile, products)
            for place, query in enumerate(tile):
                own, error = facts[query], query_error(facts[query], greatest)
                least = least_scores(terms, lanes.load(products, place * PANEL, PANEL), own)
                passed = lanes.bits(least <= own[CUTOFF] + error)
                if passed:
                    lanes.store(scores, 0, least - error)
                    _enlist(tables, lists, query, panel, passed, scores, mask, probe)


@compiled(inline=True, allocates=False)
def _fetch(address: int, size: int) -> None:
    for offset in range(0, size, _LINE_BYTES):
        prefetch(address + offset)


@compiled(inline=True, allocates=False)
def _is_in_reach(tables: Tables, panel: int, facts: np.ndarray, queries: np.ndarray) -> bool:
    """Tell whether the lengths of a panel's items leave any within the cutoff of any query."""
    least, greatest = tables.lengths[panel, 0], tables.lengths[panel, 1]
    for query in queries:
        if not panel_floor(tables, facts[query], least, greatest) > facts[query, CUTOFF]:
            return True
    return False


@compiled(inline=True, allocates=False)
def _counts(id: int, mask: np.ndarray, probe: Probe | None) -> bool:
    if probe is None:
        return len(mask) == 0 or mask[id]
    return eligible(probe, id)


@compiled(allocates=False)
def _any_counts(ids: np.ndarray, mask: np.ndarray, probe: Probe | None) -> bool:
    for id in ids:  # noqa: SIM110
        if _counts(np.int64(id), mask, probe):
            return True
    return False


@compiled(inline=True, allocates=False)
def _enlist(
    tables: Tables,
    lists: Shortlists,
    query: int,
    panel: int,
    passed: np.uint64,
    lowers: np.ndarray,
    mask: np.ndarray,
    probe: Probe | None,
) -> None:
    """Add keys for those of a panel's items that have `passed` and count, and lower the cutoff."""
    row, uppers, facts = lists.rows[query], lists.uppers[query], lists.rows[query].view(np.float64)
    error = query_error(facts, tables.lengths[panel, 1])
    while passed:
        place, passed = trailing_zeros(passed), passed & (passed - np.uint64(1))
        id = np.int64(tables.ids[panel * PANEL + place])
        if len(tables.copies):
            if not _any_counts(members(tables.copies, id), mask, probe):
                continue
        elif not _counts(id, mask, probe):
            continue
        row[KEYS + row[COUNT]] = entry_of(lowers[place], id)
        row[COUNT] += 1
        upper = lowers[place] + score_range(tables.terms[panel], place, facts, error)
        if upper < facts[CUTOFF]:
            row[SURE] += 1
            if lists.k:
                insert(uppers, lists.k, upper + _ROUNDING_UP * abs(upper))
                facts[CUTOFF] = min(facts[CUTOFF], uppers[lists.k])
    if row[COUNT] > len(row) - KEYS - PANEL:
        trim(row, row[COUNT] // 2)


@compiled(inline=True, allocates=False)
def insert(uppers: np.ndarray, k: int, upper: float) -> None:
    """Keep the k least in order, with no branch: each that is greater moves up a place."""
    for start in range((k - 1) // _RUN * _RUN, -1, -_RUN):
        moved = lanes.greater(lanes.load(uppers, start, _RUN), upper)
        lanes.store(uppers, start + 1, lanes.lesser(lanes.load(uppers, start + 1, _RUN), moved))


@compiled(allocates=False)
def trim(row: np.ndarray, room: int) -> None:
    """Drop the keys beyond the cutoff, and lower it if more than `room` are left.

    Below minus infinity it becomes NaN, which no bound is within.
    """
    keys, facts = row[KEYS : KEYS + row[COUNT]], row.view(np.float64)
    for _ in range(2):
        kept = 0
        for key in keys:
            keys[kept] = key
            kept += key_in(key) <= facts[CUTOFF]
        keys, row[COUNT] = keys[:kept], kept
        if kept <= room:
            return
        select(keys, room)
        # Two steps down, because the next below 0.0 is -0.0.
        below = key_in(keys[room] - (2 << 32))
        facts[CUTOFF] = below if below > -np.inf else np.nan
