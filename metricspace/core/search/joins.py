"""Searches whose queries are the stored items themselves."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.cache.keys import Unkeyable, content_key
from metricspace.core.cache.memory import DistanceCache
from metricspace.core.contracts.metric import reaches
from metricspace.core.contracts.rows import equal_rows
from metricspace.core.errors import GeometryError
from metricspace.core.native.layout import UNLIMITED
from metricspace.core.results import Batch
from metricspace.core.runtime.arguments import distance_limit
from metricspace.core.runtime.progress import Progress
from metricspace.core.search.components import Components
from metricspace.core.search.engine import Engine
from metricspace.core.search.jobs import TooMany
from metricspace.core.search.request import Filter, Request
from metricspace.core.search.snapshot import Snapshot

_PAIRS_AT_ONCE = 1 << 20
_PAIRS_AN_ITEM = 8
_TUPLES_AT_ONCE = 1 << 12

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


def graph(engine: Engine, snapshot: Snapshot, request: Request, **options: Any) -> Batch[Any]:
    """Answer `request` for the items in its `own_slots`."""
    assert request.own_slots is not None
    queries = snapshot.items.select(request.own_slots)
    if not snapshot.preparer.are_narrow(queries.packed):
        queries = snapshot.preparer.as_queries(queries)
    return engine.many(snapshot, queries, request, **options)


def checked_radius(snapshot: Snapshot, radius: Any, what: str) -> float:
    """Return the radius of a join, which needs a symmetric metric."""
    metric = snapshot.preparer.metric
    if not reaches(metric.pruning_geometry, "symmetric"):
        raise GeometryError(
            f"{what} needs a symmetric distance. If {metric.label} is one, declare it: "
            "ms.Metric(distance, geometry='symmetric'); otherwise use graph(radius=...)"
        )
    return distance_limit(radius, "radius", metric.least)


def edges(
    engine: Engine, snapshot: Snapshot, radius: float, wanted: np.ndarray | None = None
) -> Iterator[Edges]:
    """Yield the pairs within `radius` in blocks of bounded size, ordered by first id, then second.

    Between blocks the caller may clear ids in `wanted`, to leave them out from then on.
    """
    compiled = snapshot.compiled
    if compiled and len(snapshot) and (listed := _listed_edges(snapshot, radius)) is not None:
        yield listed
        return
    if not compiled and snapshot.cache.store is None:
        # Each pivot would be measured again from the other end, so a join always has a cache.
        items = attrs.evolve(snapshot.items, tags=[*range(snapshot.items.size)])
        snapshot = attrs.evolve(snapshot, items=items, cache=IndexCache(DistanceCache()))
    # A block that finds too many pairs is dropped and tried again smaller. That would waste a
    # Python function's calls, so its blocks are small enough to fit even if every pair is near.
    largest = len(snapshot) if compiled else max(1, _PAIRS_AT_ONCE // max(len(snapshot), 1))
    slots, size = snapshot.live_slots(), 1
    where = None if wanted is None else Filter(wanted)
    with Progress("Pairing", len(slots), "items", snapshot.settings.progress) as progress:
        while len(slots):
            block = slots[:size]
            if wanted is not None:
                block = block[wanted[snapshot.ids_of(block)]]
            request = Request(UNLIMITED, radius, False, where, block, later_only=True)
            most = 2 * _PAIRS_AT_ONCE if len(block) > 1 else np.inf
            try:
                found = graph(engine, snapshot, request, most=most, progress=progress)
            except TooMany:
                size = max(1, size // 8)
                continue
            slots = slots[size:]
            growth = min(8.0, _PAIRS_AT_ONCE / max(len(found.ids), 1))
            size = max(1, min(int(size * growth), largest))
            yield (
                np.repeat(snapshot.ids_of(block), np.diff(found.offsets)),
                found.ids,
                found.distances,
            )


def _listed_edges(snapshot: Snapshot, radius: float) -> Edges | None:
    """Measure the pairs that the algorithm can list without searching, if it can."""
    reach = snapshot.preparer.metric.reach(np.array([radius]))[0] + snapshot.rounding
    most = max(2 * _PAIRS_AT_ONCE, _PAIRS_AN_ITEM * len(snapshot))
    whole = snapshot.space()
    if snapshot.segments and len(snapshot.segments[0]) == len(whole):
        whole.tables = snapshot.segments[0].tables
    candidates = snapshot.plan.algorithm.candidate_pairs(whole, float(reach), most)
    if candidates is None:
        return None
    firsts, seconds = candidates
    if snapshot.removed:
        live = snapshot.live_mask()
        both = live[firsts] & live[seconds]
        firsts, seconds = firsts[both], seconds[both]
    with snapshot.query_space() as space:
        distances = space.reported_distances(firsts, seconds)
    snapshot.settings.counter.add(0, 0, 0, len(snapshot))
    within = distances <= radius
    near = slice(None) if within.all() else np.flatnonzero(within)
    return snapshot.ids_of(firsts[near]), snapshot.ids_of(seconds[near]), distances[near]


class Pairs(Iterator[tuple[int, int, float]]):
    """Lazy ``(i, j, distance)`` with ``i < j``, ordered by `i`, then `j`. It can be read once."""

    def __init__(self, blocks: Iterator[Edges]) -> None:
        self._blocks = blocks
        self._tuples = itertools.chain.from_iterable(_as_tuples(blocks))

    def __iter__(self) -> Any:
        return self._tuples

    def __next__(self) -> tuple[int, int, float]:
        return next(self._tuples)

    def blocks(self) -> Iterator[Edges]:
        """Instead of tuples, yield arrays ``(i, j, distances)``, each of a bounded size."""
        return self._blocks


def _as_tuples(blocks: Iterator[Edges]) -> Iterator[Iterator[Any]]:
    for block in blocks:
        for start in range(0, len(block[0]), _TUPLES_AT_ONCE):
            yield zip(
                *(side[start : start + _TUPLES_AT_ONCE].tolist() for side in block), strict=True
            )


def groups(engine: Engine, snapshot: Snapshot, radius: float) -> np.ndarray:
    """Label the connected components, numbered in the order of their first items."""
    components = Components(snapshot.items.size)
    wanted = np.ones(snapshot.next_id, bool)
    for first, second, distances in edges(engine, snapshot, radius, wanted):
        first_slots, second_slots = snapshot.slots_of(first), snapshot.slots_of(second)
        components.link(first_slots, second_slots)
        # A copy has the same neighbors as its original, so n copies need not make n² pairs.
        zero = np.flatnonzero(distances == 0)
        zero = zero[np.unique(second[zero], return_index=True)[1]]
        copies = _are_copies(snapshot, first_slots[zero], second_slots[zero])
        wanted[second[zero[copies]]] = False
    return np.unique(components.roots(snapshot.live_slots()), return_inverse=True)[1]


def _are_copies(snapshot: Snapshot, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Tell which pairs, all at distance 0, are sure to be equally far from everything else."""
    values = snapshot.items.values
    is_metric = reaches(snapshot.preparer.metric.pruning_geometry, "metric")
    key = functools.lru_cache(16)(lambda slot: content_key(values[slot]))

    def same(first: int, second: int) -> bool:
        try:
            return values[first] is values[second] or key(first) == key(second)
        except Unkeyable:
            return is_metric

    if is_metric and snapshot.preparer.metric.tolerance == 0:
        return np.ones(len(firsts), bool)
    if snapshot.items.packed is not None:
        return equal_rows(snapshot.items.packed, firsts, seconds)
    return np.fromiter(map(same, firsts.tolist(), seconds.tolist()), bool, len(firsts))
