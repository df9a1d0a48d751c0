"""Walks queries through their nearest clusters, and notes the items that may be neighbors.

A walk goes in rounds, each four times as deep as the last. At the start of one, each query picks
the clusters that it still needs. Those that picked the same cluster are compared with it together,
so that it is fetched once. One query alone walks the same way, and finds the same items.

Clusters and items rank by *scores*, as in `quantized`. A query's *notes* are its facts, the fields
below, and then keys: each the lower bound of an item's score, above its id.
"""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from metricspace import lanes
from metricspace.algorithms.calibration import threshold_for
from metricspace.algorithms.heaps import ID_BITS, entry_of, heapify, key_in, retire, sink
from metricspace.algorithms.quantized.codes import (
    QUERY_FACTS,
    encode_query,
    highest_score,
    least_scores,
    query_error,
    score_range,
)
from metricspace.algorithms.quantized.codes import Tables as Quantized
from metricspace.algorithms.quantized.products import (
    PANEL,
    TILE,
    TILE_PRODUCTS,
    panel_products,
    tile_products,
)
from metricspace.kernels import compiled, prefetch, stack, trailing_zeros, wide_vectors
from metricspace.probe import Probe, eligible

LIMIT, SPREAD, K, RANKED, DEPTH, COUNT, OVERFLOWED, MET, REFUSED, KEYS = range(
    QUERY_FACTS, QUERY_FACTS + 10
)
"""As float64: the score that no neighbor is above, and the usual gap between near clusters' scores.
As int64: k, or 0 for a radius; how many clusters are in order, and how many have been walked; how
many keys there are, and whether some were lost for want of room; how many items were within the
limit when they were met, and how many of those were not eligible."""
FIRST_DEPTH, DEEPENING = 3, 4

_SPREAD_RANK = 32
_DEPTH_WEIGHT = 1.5
_LINE_BYTES = 64


class Clusters(NamedTuple):
    """Where each cluster's items are, and the centers' codes."""

    starts: np.ndarray
    """Each cluster's first panel."""
    sizes: np.ndarray
    center_panels: np.ndarray
    center_terms: np.ndarray
    calibration: np.ndarray
    radius_calibration: np.ndarray
    """For a limit that is known from the start, by the number of items found within it."""


# The tables of `quantized`, in which each cluster has whole panels, and then those of `Clusters`.
if TYPE_CHECKING:
    Tables: TypeAlias = Any
else:
    Tables = collections.namedtuple("Tables", Quantized._fields + Clusters._fields)


class Walk(NamedTuple):
    """Each has a row for each query."""

    words: np.ndarray
    rankings: np.ndarray
    """A heap of the clusters, behind which are those that it has given, the nearest last."""
    uppers: np.ndarray
    """A heap of the k least upper bounds, negated."""
    notes: np.ndarray


@compiled
def begin(tables: Tables, queries: np.ndarray, radii: np.ndarray, k: int, room: int) -> Walk:
    """Encode the queries, and score the clusters for each. Each may note `room` keys."""
    wide_vectors()
    count, clusters = len(queries), len(tables.sizes)
    walk = Walk(
        np.zeros((count, tables.panels.shape[1] + 1), np.int32),
        np.empty((count, clusters), np.int64),
        np.full((count, k), entry_of(-np.inf, 0)),
        np.empty((count, KEYS + room + PANEL), np.int64),
    )
    scores = stack(PANEL, np.float32)
    for query in range(count):
        notes, ranking = walk.notes[query], walk.rankings[query]
        notes[:KEYS], facts = 0, notes.view(np.float64)
        encode_query(tables, queries[query], walk.words[query], facts)
        radius = radii[query] + 1e-9 * abs(radii[query])
        facts[LIMIT], notes[K] = highest_score(tables, facts, radius), k
        for panel in range(len(tables.center_panels)):
            products = panel_products(tables.center_panels[panel], walk.words[query])
            lanes.store(scores, 0, least_scores(tables.center_terms[panel], products, facts))
            for cluster in range(panel * PANEL, min((panel + 1) * PANEL, clusters)):
                ranking[cluster] = entry_of(scores[cluster % PANEL], cluster)
        heapify(ranking)
        far = min(_SPREAD_RANK, clusters - 1)
        facts[SPREAD] = key_in(ranked(walk, query, far)) - key_in(ranked(walk, query, far // 4))
    return walk


@compiled(allocates=False)
def ranked(walk: Walk, query: int, rank: int) -> int:
    """Return the heap entry of the cluster that has this rank for a query."""
    notes, ranking = walk.notes[query], walk.rankings[query]
    while notes[RANKED] <= rank:
        retire(ranking, notes[RANKED])
        notes[RANKED] += 1
    return ranking[-1 - rank]


@compiled(allocates=False)
def confidence(walk: Walk, query: int, rank: int, limit: float) -> float:
    """Return how sure it is that no neighbor lies in the cluster of this rank or a later one."""
    gap = (key_in(ranked(walk, query, rank)) - limit) / walk.notes[query].view(np.float64)[SPREAD]
    if rank < FIRST_DEPTH or not math.isfinite(gap):
        return -np.inf
    return gap + _DEPTH_WEIGHT * math.log(rank)


@compiled(allocates=False)
def _drop_keys(notes: np.ndarray) -> None:
    """Drop the keys that the limit has come to rule out."""
    keys, kept, limit = notes[KEYS : KEYS + notes[COUNT]], 0, notes.view(np.float64)[LIMIT]
    for key in keys:
        keys[kept] = key
        kept += not key_in(key) > limit
    notes[COUNT] = kept


@compiled(inline=True, allocates=False)
def _counts(id: int, mask: np.ndarray, probe: Probe | None) -> bool:
    if probe is None:
        return len(mask) == 0 or mask[id]
    return eligible(probe, id)


@compiled(allocates=False)
def _note(
    tables: Tables,
    walk: Walk,
    query: int,
    panel: int,
    passed: np.uint64,
    scores: np.ndarray,
    mask: np.ndarray,
    probe: Probe | None,
) -> None:
    """Add keys for the eligible items of a panel that have `passed`, and lower the limit."""
    notes, uppers, facts = walk.notes[query], walk.uppers[query], walk.notes[query].view(np.float64)
    error = query_error(facts, tables.lengths[panel, 1])
    while passed:
        place, passed = trailing_zeros(passed), passed & (passed - np.uint64(1))
        id, lower = np.int64(tables.ids[panel * PANEL + place]), scores[place] - error
        if lower > facts[LIMIT]:
            continue
        notes[MET] += 1
        if not _counts(id, mask, probe):
            notes[REFUSED] += 1
            continue
        notes[KEYS + notes[COUNT]] = entry_of(np.fmax(lower, -np.inf), id)
        notes[COUNT] += 1
        upper = lower + score_range(tables.terms[panel], place, facts, error)
        if len(uppers) and upper < facts[LIMIT]:
            uppers[0] = entry_of(-upper, 0)
            sink(uppers, 0)
            facts[LIMIT] = min(facts[LIMIT], -key_in(uppers[0]))
    room = len(notes) - KEYS - PANEL
    if notes[COUNT] > room:
        _drop_keys(notes)
        if 2 * notes[COUNT] > room:
            notes[COUNT], notes[OVERFLOWED] = 0, True


@compiled(allocates=False)
def _compare(
    tables: Tables,
    walk: Walk,
    cluster: int,
    queries: np.ndarray,
    tiles: np.ndarray,
    mask: np.ndarray,
    probe: Probe | None,
) -> None:
    """Compare a cluster's items with some queries, whose words are in `tiles` if they are many."""
    wide_vectors()
    products, scores = stack(TILE_PRODUCTS, np.int32), stack(PANEL, np.float32)
    facts, size, step = walk.notes.view(np.float64), tables.sizes[cluster], tables.panels.strides[0]
    share = -(-step // _LINE_BYTES // max(len(tiles), 1)) * _LINE_BYTES
    for first in range(0, size, PANEL):
        panel = tables.starts[cluster] + first // PANEL
        codes, terms, greatest = tables.panels[panel], tables.terms[panel], tables.lengths[panel, 1]
        used = ~np.uint64(0) >> np.uint64(max(first + PANEL - size, 0))
        for place, query in enumerate(queries):
            tile, row = place // TILE, place % TILE
            if not len(tiles):
                lanes.store(products, 0, panel_products(codes, walk.words[query]))
            elif not row:
                # Each tile fetches its share of the next panel.
                for offset in range(tile * share, (tile + 1) * share, _LINE_BYTES):
                    prefetch(codes.ctypes.data + step + offset)
                tile_products(codes, tiles[tile], products)
            own = facts[query]
            least = least_scores(terms, lanes.load(products, row * PANEL, PANEL), own)
            passed = used & ~lanes.bits(least > own[LIMIT] + query_error(own, greatest))
            if passed:
                lanes.store(scores, 0, least)
                _note(tables, walk, query, panel, passed, scores, mask, probe)


@compiled
def _pick(tables: Tables, walk: Walk, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Deepen the walks that have reached `start`, up to `stop` at most.

    Returns the queries that picked each cluster, end to end, and where each cluster's begin.
    """
    offsets = np.zeros(len(tables.sizes) + 2, np.int64)
    for query in range(len(walk.notes)):
        notes = walk.notes[query]
        if notes[DEPTH] < start:
            continue
        _drop_keys(notes)
        limit, uppers = notes.view(np.float64)[LIMIT], walk.uppers[query]
        if len(uppers) and -key_in(uppers[0]) <= limit:
            threshold = threshold_for(tables.calibration, notes[K])
        else:
            threshold = threshold_for(tables.radius_calibration, max(notes[COUNT], 1))
        # A filter may hide the query's own neighborhood, which no rehearsal did. So depth counts
        # only for the share of the near items that were eligible.
        threshold += _DEPTH_WEIGHT * math.log((notes[MET] + 1) / (notes[MET] - notes[REFUSED] + 1))
        while notes[DEPTH] < stop and confidence(walk, query, notes[DEPTH], limit) <= threshold:
            offsets[(ranked(walk, query, notes[DEPTH]) & ID_BITS) + 2] += 1
            notes[DEPTH] += 1
    for cluster in range(2, len(offsets)):
        offsets[cluster] += offsets[cluster - 1]
    pickers = np.empty(offsets[-1], np.int64)
    for query in range(len(walk.notes)):
        for rank in range(start, walk.notes[query, DEPTH]):
            after = (walk.rankings[query, -1 - rank] & ID_BITS) + 1
            pickers[offsets[after]] = query
            offsets[after] += 1
    return pickers, offsets


@compiled
def advance(tables: Tables, walk: Walk, start: int, mask: np.ndarray, probe: Probe | None) -> int:
    """Walk the round that starts at this depth. Return the next one's, or 0 if there is none.

    Items count if they are eligible for `probe`. Without one, `mask` tells, unless it is empty.
    """
    stop = min(max(DEEPENING * start, FIRST_DEPTH), len(tables.sizes))
    pickers, offsets = _pick(tables, walk, start, stop)
    length = walk.words.shape[1]
    tiles = np.empty((-(-len(walk.words) // TILE), length * TILE), np.int32)
    for cluster in range(len(tables.sizes)):
        if offsets[cluster] == offsets[cluster + 1]:
            continue
        queries = pickers[offsets[cluster] : offsets[cluster + 1]]
        count = -(-len(queries) // TILE) if len(queries) > 1 else 0
        for place in range(len(queries) if count else 0):
            tile, words = tiles[place // TILE, place % TILE :], walk.words[queries[place]]
            for word in range(length):
                tile[np.uint64(word * TILE)] = words[word]
        _compare(tables, walk, cluster, queries, tiles[:count], mask, probe)
    return stop if len(pickers) and stop < len(tables.sizes) else 0


@compiled
def finish(tables: Tables, walk: Walk, mask: np.ndarray, probe: Probe | None) -> None:
    """Walk every round, and leave each query's keys in falling order."""
    depth = advance(tables, walk, np.int64(0), mask, probe)
    while depth:
        depth = advance(tables, walk, depth, mask, probe)
    for query in range(len(walk.notes)):
        notes = walk.notes[query]
        _drop_keys(notes)
        keys = notes[KEYS : KEYS + notes[COUNT]]
        heapify(keys)
        for retired in range(len(keys)):
            retire(keys, retired)
