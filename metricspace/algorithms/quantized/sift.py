"""Makes the shortlists of a block of queries together, so that each panel is fetched once."""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.algorithms.quantized.codes import (
    Tables,
    encode_query,
    greatest_scores,
    highest_score,
    query_error,
)
from metricspace.algorithms.quantized.products import PANEL, TILE, TILE_PRODUCTS, tile_products
from metricspace.algorithms.quantized.shortlist import (
    BESIDE_KEYS,
    COUNT,
    CUTOFF,
    enlist,
    is_in_reach,
    within_cutoff,
)
from metricspace.kernels import compiled, popcount, prefetch, stack, trailing_zeros, wide_vectors

BLOCK = 96
"""How many queries are sifted at a time."""

_SPARE_KEYS, _KEYS_A_NEIGHBOR = 4096, 8
_LARGEST_K = 4096
_LINE_BYTES = 64
_PREVIEW_BYTES, _PREVIEW_SHARE = 200_000, 12


@compiled(inline=True, allocates=False)
def _eligible(passed: np.uint64, ids: np.ndarray, eligible: np.ndarray) -> np.uint64:
    left = passed if len(eligible) else np.uint64(0)
    while left:
        place, left = trailing_zeros(left), left & (left - np.uint64(1))
        passed ^= np.uint64(not eligible[ids[place]]) << np.uint64(place)
    return passed


@compiled(inline=True, allocates=False)
def _any_in_reach(tables: Tables, panel: int, facts: np.ndarray) -> bool:
    query = 0
    while query < len(facts) and not is_in_reach(tables, panel, facts[query]):
        query += 1
    return query < len(facts)


@compiled(inline=True, allocates=False)
def _kth_least(scores: np.ndarray, k: int) -> np.float32:
    all_of_them, kth = lanes.load(scores, 0, PANEL), np.float32(np.inf)
    for score in scores:
        is_enough = popcount(lanes.bits(all_of_them <= score)) >= k
        kth = score if is_enough & (score < kth) else kth
    return kth


@compiled(allocates=False)
def _preview(tables: Tables, tiles: np.ndarray, k: int, facts: np.ndarray) -> None:
    """Lower the cutoffs by a look at the first panels, most of whose items would else be listed.

    Each of a panel's places keeps the least upper bound that it has seen, which takes no branch.
    """
    wide_vectors()
    products, leasts = stack(TILE_PRODUCTS, np.int32), stack(TILE_PRODUCTS, np.float32)
    count = min(len(tables.panels) // _PREVIEW_SHARE, _PREVIEW_BYTES // tables.panels.strides[0])
    for tile in range(len(tiles) if count else 0):
        own = facts[tile * TILE : (tile + 1) * TILE]
        leasts[:] = np.inf
        for panel in range(count):
            tile_products(tables.panels[panel], tiles[tile], products)
            for query in range(len(own)):
                at, error = query * PANEL, query_error(own[query], tables.lengths[panel, 1])
                some = lanes.load(products, at, PANEL)
                uppers = greatest_scores(tables.terms[panel], some, own[query], error)
                lanes.store(leasts, at, lanes.lesser(lanes.load(leasts, at, PANEL), uppers))
        for query in range(len(own)):
            kth = _kth_least(leasts[query * PANEL : (query + 1) * PANEL], k)
            own[query, CUTOFF] = min(own[query, CUTOFF], kth)


@compiled(allocates=False)
def _scan(
    tables: Tables, tiles: np.ndarray, eligible: np.ndarray, uppers: np.ndarray, lists: np.ndarray
) -> None:
    wide_vectors()
    products, scores = stack(TILE_PRODUCTS, np.int32), stack(PANEL, np.float32)
    facts, panel_bytes = lists.view(np.float64), tables.panels.strides[0]
    share = -(-panel_bytes // _LINE_BYTES // max(len(tiles), 4)) * _LINE_BYTES
    for panel in range(len(tables.panels)):
        codes, ids = tables.panels[panel], tables.ids[panel * PANEL :]
        for tile in range(len(tiles)):
            first, stop = tile * TILE, min((tile + 1) * TILE, len(lists))
            if not _any_in_reach(tables, panel, facts[first:stop]):
                continue
            # Each tile fetches its share of the next panel.
            for offset in range(tile * share, (tile + 1) * share, _LINE_BYTES):
                prefetch(codes.ctypes.data + panel_bytes + offset)
            tile_products(codes, tiles[tile], products)
            for query in range(first, stop):
                own = lanes.load(products, (query - first) * PANEL, PANEL)
                passed = within_cutoff(tables, panel, own, facts[query], scores)
                if passed:
                    kept = _eligible(passed, ids, eligible)
                    enlist(tables, panel, kept, scores, uppers[query], lists[query])


@compiled
def _sift(
    tables: Tables,
    queries: np.ndarray,
    radii: np.ndarray,
    eligible: np.ndarray,
    uppers: np.ndarray,
    lists: np.ndarray,
) -> None:
    length, facts = tables.panels.shape[1] + 1, lists.view(np.float64)
    tiles = np.zeros((-(-len(queries) // TILE), length * TILE), np.int32)
    words = np.zeros(length, np.int32)
    for query in range(len(queries)):
        encode_query(tables, queries[query], words, facts[query])
        for place in range(length):
            tiles[query // TILE, place * TILE + query % TILE] = words[place]
        radius = radii[query] + 1e-9 * abs(radii[query])
        facts[query, CUTOFF], lists[query, COUNT] = highest_score(tables, facts[query], radius), 0
    if not len(eligible) and 1 < uppers.shape[1] <= PANEL // 2:
        _preview(tables, tiles, uppers.shape[1], facts)
    _scan(tables, tiles, eligible, uppers, lists)


def sift(tables: Tables, queries: np.ndarray, sifting: ms.Sifting) -> np.ndarray:
    """Return the shortlists, as hints."""
    # For a larger k, and for a radius, only the room for keys lowers the cutoff.
    k = sifting.k if sifting.k < min(_LARGEST_K, len(tables.ids)) else 0
    room = min(_SPARE_KEYS + _KEYS_A_NEIGHBOR * k, len(tables.ids))
    lists = np.empty((len(queries), BESIDE_KEYS + room), np.int64)
    eligible = np.zeros(0, bool) if sifting.eligible is None else np.array(sifting.eligible)
    uppers = np.full((len(queries), k), -np.inf)
    _sift(
        tables,
        np.require(queries, requirements="W"),
        np.array(sifting.radii),
        eligible,
        uppers,
        lists,
    )
    return lists
