"""`BulkEvaluator`: measures many pairs a trip, by a metric's ``batched`` or on an executor."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from metricspace.core.cache.index_cache import IndexCache
from metricspace.core.errors import DistanceError
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.items.preparer import ItemPreparer
from metricspace.core.measure.parcels import Outcome, Parcel, measure_each
from metricspace.core.measure.values import Pair, largest_distance
from metricspace.core.runtime.settings import Settings

if TYPE_CHECKING:
    from metricspace.core.measure.remote import Remote

PAIRS_A_TRIP = 4096


def measures_in_bulk(preparer: ItemPreparer, settings: Settings) -> bool:
    """A kernel needs neither: it runs here, on threads."""
    in_bulk = preparer.metric.batched is not None or settings.executor is not None
    return in_bulk and preparer.kernel is None


class BulkEvaluator:
    """Measures queries against stored items, through the cache, for one job.

    `parcels` hold the values of the queries and of the items, for an executor. With `joining`, the
    queries are the stored items in these slots, and ask only about later ones.
    """

    def __init__(
        self,
        preparer: ItemPreparer,
        cache: IndexCache,
        settings: Settings,
        queries: PreparedItems,
        items: PreparedItems,
        parcels: tuple[Sequence[Parcel], Sequence[Parcel]],
        joining: np.ndarray | None = None,
    ) -> None:
        self._metric, self._cache, self._joining = preparer.metric, cache, joining
        self._queries, self._items, self._parcels = queries, items, parcels
        self._remote: Remote | None = None
        # An executor that a forked child has inherited would never answer it.
        if settings.executor is not None and settings.process == os.getpid():
            from metricspace.core.measure import remote

            self._remote = remote.Remote(settings.executor, settings.workers, self._metric)
        self.calls = self.hits = 0

    def between(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        most: int = PAIRS_A_TRIP,
        advance: Callable[[int], None] = lambda _: None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's distance, and whether it took a call. A trip takes `most` at most."""
        distances, repeats = self._cached(sources, targets)
        is_new = np.isnan(distances) & (repeats == np.arange(len(sources)))
        new = np.flatnonzero(is_new)
        self.hits += len(sources) - len(new)

        def receive(start: int, stop: int, outcome: Outcome) -> None:
            pairs = new[start:stop]
            distances[pairs] = self._accept(sources[pairs], targets[pairs], outcome)
            advance(len(pairs))

        if self._remote is not None:
            self._remote.measure(sources[new], targets[new], self._parcels, most, receive)
        else:
            batched = self._metric.batched
            function = batched or self._metric.distance
            for start in range(0, len(new), most):
                pairs = new[start : start + most]
                queries = [self._queries.values[number] for number in sources[pairs].tolist()]
                items = [self._items.values[slot] for slot in targets[pairs].tolist()]
                outcome = measure_each(function, batched is not None, queries, items)
                receive(start, start + len(pairs), outcome)
        return distances[repeats] + 0.0, is_new  # -0.0 becomes 0.0

    def _cached(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distances that are known, or NaN; and the first pair that each one repeats."""
        distances, repeats = np.full(len(sources), np.nan), np.arange(len(sources))
        query_tags, item_tags, own = self._queries.tags, self._items.tags, self._joining
        if self._cache.store is None or query_tags is None or item_tags is None:
            return distances, repeats
        firsts: dict[object, int] = {}
        for pair, (number, slot) in enumerate(zip(sources.tolist(), targets.tolist(), strict=True)):
            if (query := query_tags[number]) is not None:
                is_earlier = own is not None and slot < own[number]
                distance = self._cache.lookup(query, item_tags[slot], is_earlier)
                if distance is None or distance < self._metric.least:
                    repeats[pair] = firsts.setdefault((query, item_tags[slot]), pair)
                else:
                    distances[pair] = distance
        return distances, repeats

    def _accept(self, sources: np.ndarray, targets: np.ndarray, outcome: Outcome) -> list[float]:
        """Count, check and cache the results of one trip, and raise its exception if it had one."""
        metric, (results, error, _) = self._metric, outcome
        numbers, slots = sources.tolist(), targets.tolist()

        def pair(place: int) -> Pair:
            return Pair(metric, self._queries, numbers[place], self._items, slots[place])

        is_batched = metric.batched is not None
        self.calls += len(slots) if is_batched or error is None else len(results) + 1
        if error is not None and is_batched:
            error.add_note(
                f"This was raised while measuring {metric.label} on {len(slots):,} pairs at once, "
                f"the first {pair(0)}."
            )
        elif error is not None:
            pair(len(results)).note_on(error)
        elif len(results) != len(slots):
            raise DistanceError(f"batched gave {len(results):,} distances for {len(slots):,} pairs")
        least, largest = metric.least, largest_distance(metric)
        distances = [
            float(value)
            if isinstance(value, float) and least <= value <= largest
            else pair(place).accepted(value)
            for place, value in enumerate(results)
        ]
        self._remember(numbers, slots, distances)
        if error is not None:
            raise error
        return distances

    def _remember(self, numbers: list[int], slots: list[int], distances: list[float]) -> None:
        store, query_tags, item_tags = self._cache.store, self._queries.tags, self._items.tags
        if store is None or query_tags is None or item_tags is None:
            return
        for number, places in itertools.groupby(range(len(distances)), numbers.__getitem__):
            if (query := query_tags[number]) is not None:
                store.put(query, {item_tags[slots[place]]: distances[place] for place in places})
