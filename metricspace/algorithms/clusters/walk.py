"""Walks queries through their nearest clusters, and fills their shortlists.

A cluster's items lie about its *radius* from its center. Its *gap* is the cosine toward the query
that one of them would need to be within the query's cutoff, in the deviations of a random cosine.
So it means much the same for any query, near the items or far from them.

A walk goes in rounds. At the start of one, each query picks the clusters with the least gaps, for
as long as its confidence stays below a threshold. Those that picked the same cluster are compared
with it together, so that it is fetched once. One query alone walks the same way.
"""

from __future__ import annotations

import collections
import math
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from metricspace import lanes
from metricspace.algorithms.calibration import threshold_for
from metricspace.algorithms.heaps import ID_BITS, entry_of, heapify, key_in, retire
from metricspace.algorithms.quantized.codes import PRODUCTS, SHIFT, least_scores
from metricspace.algorithms.quantized.codes import Tables as Quantized
from metricspace.algorithms.quantized.products import PANEL, panel_products
from metricspace.algorithms.quantized.shortlist import (
    CUTOFF,
    SURE,
    Shortlists,
    begin,
    insert,
    scan,
    usual_room,
)
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import Probe

LEAST_GAP, FARTHEST = range(2)

_DEPTHS = 3, 12, 48, 1 << 32
"""How many clusters a query may have walked after each round."""
_DEPTH_WEIGHT = 1.5
_FIRST_COSINE = 0.5
"""Until there is a cutoff, a cluster ranks by an item with this cosine."""


class Clusters(NamedTuple):
    starts: np.ndarray
    """Each cluster's first panel, and then the number of panels."""
    center_panels: np.ndarray
    center_terms: np.ndarray
    radii: np.ndarray
    limits: np.ndarray
    """A cluster with less than the `LEAST_GAP` is always walked. So are all, by a query whose
    remoteness is above `FARTHEST`: nothing like it was rehearsed."""
    calibration: np.ndarray
    radius_calibration: np.ndarray
    """For a cutoff that is known from the start, by the number of items found within it."""


# The tables of `quantized`, in which each cluster has whole panels, and then those of `Clusters`.
if TYPE_CHECKING:
    Tables: TypeAlias = Any
else:
    Tables = collections.namedtuple("Tables", Quantized._fields + Clusters._fields)


class Walk(NamedTuple):
    """Each has a row for each query."""

    scores: np.ndarray
    """Of the centers; NaN for those that have been picked."""
    remoteness: np.ndarray
    """The squared distance from the nearest center, or for a product its score."""
    depths: np.ndarray


@compiled
def _begin_walk(tables: Tables, lists: Shortlists) -> Walk:
    wide_vectors()
    scores = np.empty((len(lists.rows), len(tables.radii)), np.float32)
    remoteness = np.empty(len(scores))
    for query, facts in enumerate(lists.rows.view(np.float64)):
        nearest = lanes.splat(np.float32(np.inf), PANEL)
        for panel in range(len(tables.center_panels)):
            products = panel_products(tables.center_panels[panel], 8, lists.words[query])
            least = least_scores(tables.center_terms[panel], products, facts)
            lanes.store(scores[query], panel * PANEL, least)
            nearest = lanes.lesser(least, nearest)
        remoteness[query] = lanes.least(nearest) - (0.0 if tables.facts[PRODUCTS] else facts[SHIFT])
    return Walk(scores, remoteness, np.zeros(len(scores), np.int64))


@compiled(inline=True, allocates=False)
def _find_gaps(tables: Tables, facts: np.ndarray, scores: np.ndarray, gaps: np.ndarray) -> None:
    is_product, cutoff = tables.facts[PRODUCTS] != 0, np.float32(facts[CUTOFF])
    square, deviations = np.float32(-facts[SHIFT]), np.float32(math.sqrt(len(tables.center)))
    for cluster in range(len(gaps)):
        score, radius = scores[cluster], tables.radii[cluster]
        apart = np.sqrt(score + square if score + square > radius * radius else radius * radius)
        # An item's score is `middle`, less `swing` times its cosine.
        middle = score if is_product else score + radius * radius
        swing = (radius + radius) * (np.float32(1) if is_product else apart)
        first = middle - np.float32(_FIRST_COSINE) * swing
        gaps[cluster] = first if cutoff == np.inf else (middle - cutoff) / swing * deviations


@compiled(inline=True, allocates=False)
def _enough_for(gaps: np.ndarray, count: int) -> float:
    """Return a gap that at least `count` are within, and few more, if `count` is small."""
    if count > PANEL - 16:
        return np.inf
    leasts, ranked = lanes.splat(np.float32(np.inf), PANEL), stack(PANEL, np.float32)
    lanes.store(ranked, 0, leasts)
    for first in range(0, len(gaps), PANEL):
        leasts = lanes.lesser(lanes.load(gaps, first, PANEL), leasts)
    ranked[0], values = -np.inf, stack(PANEL, np.float32)
    lanes.store(values, 0, leasts)
    for value in values:
        insert(ranked, count, value)
    return ranked[count]


@compiled(inline=True, allocates=False)
def _threshold(tables: Tables, lists: Shortlists, query: int) -> float:
    row = lists.rows[query]
    if lists.k and lists.uppers[query, lists.k] <= row.view(np.float64)[CUTOFF]:
        return threshold_for(tables.calibration, lists.k)
    return threshold_for(tables.radius_calibration, max(row[SURE], 1))


@compiled
def _pick(
    tables: Tables, lists: Shortlists, state: Walk, start: int, stop: int, doubts: np.ndarray
) -> np.ndarray:
    """Deepen the walks that have reached `start`; return the clusters they pick, end to end."""
    wide_vectors()
    (scores, remoteness, depths), used = state, 0
    picks = np.empty(len(scores) * (stop - start), np.int32)
    gaps, waiting = np.empty(scores.shape[1], np.float32), np.empty(scores.shape[1], np.int64)
    for query, facts in enumerate(lists.rows.view(np.float64)):
        if depths[query] < start:
            continue
        _find_gaps(tables, facts, scores[query], gaps)
        has_cutoff, most = np.float32(facts[CUTOFF]) < np.inf, _enough_for(gaps, stop - start)
        threshold, count = np.inf, 0
        if start and has_cutoff and remoteness[query] <= tables.limits[FARTHEST]:
            threshold = _threshold(tables, lists, query)
            highest = threshold - _DEPTH_WEIGHT * math.log(start)
            most = min(most, max(highest, tables.limits[LEAST_GAP]))
        for first in range(0, len(gaps), PANEL):
            near = lanes.bits(lanes.load(gaps, first, PANEL) <= most)
            while near:
                cluster, near = first + trailing_zeros(near), near & (near - np.uint64(1))
                waiting[count] = entry_of(gaps[cluster], cluster)
                count += cluster < len(tables.starts) - 1
        heapify(waiting[:count])
        for place in range(min(count, stop - start)):
            gap, cluster = key_in(waiting[0]), waiting[0] & ID_BITS
            # How sure it is that no neighbor lies in this cluster, or in any after it.
            confidence = -np.inf
            if start and has_cutoff and gap >= tables.limits[LEAST_GAP]:
                confidence = gap + _DEPTH_WEIGHT * math.log(start + place)
            if confidence > threshold:
                break
            if len(doubts):
                doubts[query, cluster] = doubts[query, -1] = max(doubts[query, -1], confidence)
            picks[used], scores[query, cluster] = cluster, np.nan
            used, depths[query] = used + 1, depths[query] + 1
            retire(waiting[:count], place)
    return picks[:used]


@compiled
def _compare(
    tables: Tables,
    lists: Shortlists,
    picks: np.ndarray,
    counts: np.ndarray,
    mask: np.ndarray,
    probe: Probe | None,
) -> None:
    """Compare each cluster with the queries that picked it, which have `counts` picks each."""
    offsets = np.zeros(len(tables.starts) + 1, np.int64)
    for cluster in picks:
        offsets[cluster + 2] += 1
    clusters, used = np.empty(len(offsets), np.int64), 0
    for cluster in range(len(offsets) - 2):
        clusters[used], used = cluster, used + (offsets[cluster + 2] > 0)
        offsets[cluster + 2] += offsets[cluster + 1]
    pickers, done = np.empty(len(picks), np.int64), 0
    for query, count in enumerate(counts):
        for cluster in picks[done : done + max(count, 0)]:
            pickers[offsets[cluster + 1]], done = query, done + 1
            offsets[cluster + 1] += 1
    for place, cluster in enumerate(clusters[:used]):
        following = tables.starts[clusters[min(place + 1, used - 1)]]
        panels = tables.starts[cluster], tables.starts[cluster + 1], following
        scan(tables, lists, pickers[offsets[cluster] : offsets[cluster + 1]], panels, mask, probe)


@compiled
def _walk(
    tables: Tables, lists: Shortlists, mask: np.ndarray, probe: Probe | None, doubts: np.ndarray
) -> Walk:
    """A rehearsal has `doubts` to fill in: for each query, by cluster, and then the highest."""
    state, start, count = _begin_walk(tables, lists), np.int64(0), len(tables.starts) - 1
    for depth in _DEPTHS:
        if start < count:
            picks = _pick(tables, lists, state, start, min(depth, count), doubts)
            # A rehearsal compares only to lower the cutoffs for a later round.
            if not len(doubts) or (lists.k and depth < count):
                _compare(tables, lists, picks, state.depths - start, mask, probe)
        start = np.int64(depth)
    return state


@compiled
def walk(tables: Tables, lists: Shortlists, mask: np.ndarray, probe: Probe | None) -> None:
    _walk(tables, lists, mask, probe, np.empty((0, 0)))


@compiled
def rehearse(
    tables: Tables, queries: np.ndarray, mask: np.ndarray, k: int, cutoffs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Walk uncalibrated tables to the end, for `k` neighbors or else within the `cutoffs`.

    Returns each query's doubt of each cluster, and its remoteness.
    """
    lists = begin(tables, queries, np.full(len(queries), np.inf), k, usual_room(tables, k))
    for query in range(0 if k else len(queries)):
        lists.rows[query].view(np.float64)[CUTOFF] = cutoffs[query]
    doubts = np.full((len(queries), len(tables.starts)), -np.inf)
    return doubts, _walk(tables, lists, mask, None, doubts).remoteness
