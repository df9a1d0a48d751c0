"""Compares a block of queries with every panel, which is then fetched once for the block.

A query's hints are its facts, a cutoff, a count, and that many keys in rising order: the lower
bound above the id, for every item whose bound is within the cutoff. The cutoff is the k-th least
upper bound, or less if the keys would not fit; if it falls short, the search scans by itself.
"""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.projection.tables import first_places, select
from metricspace.algorithms.quantized.codes import (
    QUERY_FACTS,
    Tables,
    encode_query,
    highest_score,
    least_scores,
    panel_floor,
    query_error,
    score_range,
)
from metricspace.algorithms.quantized.products import PANEL, TILE, TILE_PRODUCTS, tile_products
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros, wide_vectors

BLOCK = 96
"""How many queries are sifted at a time."""
CUTOFF, COUNT, KEYS = range(QUERY_FACTS, QUERY_FACTS + 3)
"""Places in a row of hints. The facts and the cutoff are float64, and the rest int64."""

_SPARE_KEYS, _KEYS_A_NEIGHBOR = 4096, 8
_LARGEST_K = 2048
_LINE_BYTES = 64


@compiled(inline=True, allocates=False)
def _in_order(bits: int) -> int:
    """Turn the bits of a float32 into an integer that sorts as it does, or turn that back."""
    return bits ^ (bits >> 31 & 0x7FFF_FFFF)


@compiled(inline=True, allocates=False)
def bound_in(key: int) -> np.float32:
    return np.int32(_in_order(key >> 32)).view(np.float32)


@compiled(inline=True, allocates=False)
def _replace_greatest(heap: np.ndarray, value: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += heap[min(child + 1, len(heap) - 1)] > heap[child]
        if heap[child] <= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value


@compiled(allocates=False)
def _drop_keys(hints: np.ndarray, room: int) -> None:
    """Drop the keys beyond the cutoff, and lower it if more than `room` are left."""
    keys, facts = hints[KEYS : KEYS + hints[COUNT]], hints.view(np.float64)
    for _ in range(2):
        kept = 0
        for key in keys:
            keys[kept] = key
            kept += bound_in(key) <= facts[CUTOFF]
        keys, hints[COUNT] = keys[:kept], kept
        if kept <= room:
            return
        select(keys, room)
        facts[CUTOFF] = bound_in(keys[room] - (1 << 32))
    hints[COUNT] = 0  # The bounds are all minus infinity, and the cutoff is now NaN.


@compiled(allocates=False)
def _note(
    tables: Tables,
    panel: int,
    passed: np.uint64,
    scores: np.ndarray,
    eligible: np.ndarray,
    uppers: np.ndarray,
    hints: np.ndarray,
) -> None:
    """Add keys for the items of a panel that have passed, and lower the cutoff by them."""
    facts, ids = hints.view(np.float64), tables.ids[panel * PANEL :]
    error, count = query_error(facts, tables.lengths[panel, 1]), hints[COUNT]
    passed &= first_places(len(ids))
    while passed:
        place = trailing_zeros(passed)
        passed &= passed - np.uint64(1)
        if len(eligible) and not eligible[ids[place]]:
            continue
        bound = np.float32(scores[place] - error)
        hints[KEYS + count] = _in_order(np.int64(bound.view(np.int32))) << 32 | ids[place]
        count += 1
        upper = bound + score_range(tables.terms[panel], place, facts, error)
        if len(uppers) and upper < uppers[0]:
            _replace_greatest(uppers, upper)
            facts[CUTOFF] = uppers[0] if uppers[0] < facts[CUTOFF] else facts[CUTOFF]
    hints[COUNT] = count
    if count > len(hints) - KEYS - PANEL:
        _drop_keys(hints, count // 2)


@compiled(inline=True, allocates=False)
def _is_in_reach(tables: Tables, panel: int, facts: np.ndarray) -> bool:
    least, greatest = tables.lengths[panel, 0], tables.lengths[panel, 1]
    for query in range(len(facts)):
        if not panel_floor(tables, facts[query], least, greatest) > facts[query, CUTOFF]:
            return True
    return False


@compiled(allocates=False)
def _scan(
    tables: Tables, tiles: np.ndarray, eligible: np.ndarray, uppers: np.ndarray, hints: np.ndarray
) -> None:
    wide_vectors()
    products, scores = stack(TILE_PRODUCTS, np.int32), stack(PANEL, np.float32)
    facts, panel_bytes = hints.view(np.float64), tables.panels.strides[0]
    share = -(-panel_bytes // _LINE_BYTES // max(len(tiles), 4)) * _LINE_BYTES
    for panel in range(len(tables.panels)):
        codes, terms, greatest = tables.panels[panel], tables.terms[panel], tables.lengths[panel, 1]
        for tile in range(len(tiles)):
            first, stop = tile * TILE, min((tile + 1) * TILE, len(hints))
            if not _is_in_reach(tables, panel, facts[first:stop]):
                continue
            # Each tile fetches its share of the next panel.
            for offset in range(tile * share, (tile + 1) * share, _LINE_BYTES):
                prefetch(codes.ctypes.data + panel_bytes + offset)
            tile_products(codes, tiles[tile], products)
            for query in range(first, stop):
                own = facts[query]
                least = least_scores(
                    terms, lanes.load(products, (query - first) * PANEL, PANEL), own
                )
                passed = lanes.bits(least <= own[CUTOFF] + query_error(own, greatest))
                if passed:
                    lanes.store(scores, 0, least)
                    _note(tables, panel, passed, scores, eligible, uppers[query], hints[query])


@compiled
def _sift(
    tables: Tables,
    queries: np.ndarray,
    radii: np.ndarray,
    eligible: np.ndarray,
    uppers: np.ndarray,
    hints: np.ndarray,
) -> None:
    length, facts = tables.panels.shape[1] + 1, hints.view(np.float64)
    tiles = np.zeros((-(-len(queries) // TILE), length * TILE), np.int32)
    words = np.zeros(length, np.int32)
    for query in range(len(queries)):
        encode_query(tables, queries[query], words, facts[query])
        for place in range(length):
            tiles[query // TILE, place * TILE + query % TILE] = words[place]
        radius = radii[query] + 1e-9 * abs(radii[query])
        facts[query, CUTOFF] = highest_score(tables, facts[query], radius)
        hints[query, COUNT] = 0
    _scan(tables, tiles, eligible, uppers, hints)
    for query in range(len(queries)):
        _drop_keys(hints[query], hints.shape[1])


def sift(tables: Tables, queries: np.ndarray, sifting: ms.Sifting) -> np.ndarray:
    """Return the hints for a block of queries."""
    # For a larger k, and for a radius, only the room for keys lowers the cutoff.
    k = sifting.k if sifting.k < min(_LARGEST_K, len(tables.ids)) else 0
    wanted = _SPARE_KEYS + _KEYS_A_NEIGHBOR * k
    hints = np.empty((len(queries), KEYS + min(wanted, len(tables.ids)) + PANEL), np.int64)
    eligible = np.zeros(0, bool) if sifting.eligible is None else np.array(sifting.eligible)
    uppers = np.full((len(queries), k), np.inf)
    queries = np.require(queries, requirements="W")
    _sift(tables, queries, np.array(sifting.radii), eligible, uppers, hints)
    for row, count in zip(hints[:, KEYS:], hints[:, COUNT].tolist(), strict=True):
        row[:count].sort()
    return hints
