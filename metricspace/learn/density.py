"""The work of DBSCAN (Ester, Kriegel, Sander and Xu, 1996), in memory linear in the items.

An item is *core* if the items within `eps` of it, itself included, weigh `min_samples` or more.
Core items within `eps` of each other share a cluster. Clusters are numbered in the order of their
first core items, and any other item joins the first cluster that has a core item within `eps`.

Where neighborhoods are small, or distances costly, one sweep over the pairs settles all of that.
Where they are crowded, the pairs are too many to list, and a few neighbors of each item suffice.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.learn.components import Components
from metricspace.learn.inputs import take

NOISE = -1

_NEIGHBORS_AT_ONCE = 1 << 17
_HELD_PAIRS_AN_ITEM = 32
_CROWDED_PAIRS_AN_ITEM = 32
_GRACE_PAIRS = 1 << 15
_LINKS_AN_ITEM = 16
_SAMPLE = 32
_SAMPLED_NEIGHBORS = 256


class Clustering:
    """One run of DBSCAN. `make_index` indexes any of the `items`, under a symmetric metric."""

    def __init__(
        self,
        items: Any,
        weights: np.ndarray,
        eps: float,
        min_samples: int,
        index: ms.Index[Any],
        make_index: Callable[..., ms.Index[Any]],
    ) -> None:
        self._items, self._weights, self._eps, self._min_samples = items, weights, eps, min_samples
        self._index, self._make_index = index, make_index
        self._count = len(index)
        self._components = Components(self._count)
        self._only_adds = bool(weights.min() >= 0)
        self._core = np.zeros(self._count, bool)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ids of the core items, and every item's label."""
        borders = None if self._looks_crowded() else self._sweep()
        if borders is None:
            self._find_cores()
            cores = np.flatnonzero(self._core)
            self._components.complete(cores, self._items, self._eps, self._make_index)
            borders = self._search_borders()
        cores = np.flatnonzero(self._core)
        labels = np.full(self._count, self._count)
        labels[cores] = np.unique(self._components.roots(cores), return_inverse=True)[1]
        for others, their_cores in borders:
            np.minimum.at(labels, others, labels[their_cores])
        labels[labels == self._count] = NOISE
        return cores, labels

    def _looks_crowded(self) -> bool:
        """Tell from a few neighborhoods whether a sweep would be given up."""
        most_pairs = _GRACE_PAIRS + _CROWDED_PAIRS_AN_ITEM * self._count
        if self._index.metric.kernel is None or self._count**2 <= 2 * most_pairs:
            return False
        queries = take(self._items, np.random.default_rng(0).integers(self._count, size=_SAMPLE))
        found = self._index.nearest_batch(queries, _SAMPLED_NEIGHBORS, max_distance=self._eps)
        return len(found.ids) / _SAMPLE * self._count > 2 * most_pairs

    def _sweep(self) -> Iterator[tuple[np.ndarray, np.ndarray]] | None:
        """Find and join the cores in one pass over the pairs; return the pairs (other, core).

        A pair is held only until both of its items are known to be core. If the pairs prove too
        many, return None; what was found until then stays true.
        """
        totals, seen = self._weights.copy(), 0
        held = np.zeros((2, 0), np.int64)
        is_cheap = self._index.metric.kernel is not None
        for firsts, seconds, _ in self._index.pairs(self._eps).blocks():
            if not len(firsts):
                continue
            totals += np.bincount(firsts, self._weights[seconds], self._count)
            totals += np.bincount(seconds, self._weights[firsts], self._count)
            if self._only_adds:
                self._core = totals >= self._min_samples
            held = np.hstack([self._join_cores(*held), self._join_cores(firsts, seconds)])
            seen += len(firsts)
            crowded = is_cheap and seen > _GRACE_PAIRS + _CROWDED_PAIRS_AN_ITEM * firsts[-1]
            if crowded or held.shape[1] > _GRACE_PAIRS + _HELD_PAIRS_AN_ITEM * self._count:
                return None
        self._core = totals >= self._min_samples
        held = self._join_cores(*held)
        return (
            (one[self._core[other]], other[self._core[other]]) for one, other in (held, held[::-1])
        )

    def _join_cores(self, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
        """Join the pairs of core items, and return the other pairs."""
        both = self._core[firsts] & self._core[seconds]
        self._components.link(firsts[both], seconds[both])
        return np.stack([firsts[~both], seconds[~both]])

    def _find_cores(self) -> None:
        """Decide which items are core from their nearest neighbors, and join most of them."""
        metric = self._index.metric
        counts_suffice = self._weights.min() >= 1 and ms.reaches(metric.geometry, "metric")
        settled = np.zeros(self._count, bool)
        # In a random order, the items that one block settles are spread over the later ones.
        order = np.random.default_rng(0).permutation(self._count)
        for ids, found, k in self._searches(order, settled):
            lengths = np.diff(found.offsets)
            queries = np.repeat(ids, lengths)
            weights = np.where(found.ids == queries, 0.0, self._weights[found.ids])
            rows = np.repeat(np.arange(len(ids)), lengths)
            enough = self._weights[ids] + np.bincount(rows, weights, len(ids)) >= self._min_samples
            settled[ids] = (lengths < k) | (enough & self._only_adds)
            self._core[ids] |= settled[ids] & enough
            if counts_suffice and (full := lengths >= self._min_samples).any():
                # By the triangle inequality, a neighbor this near has the query's nearest within
                # its own eps, so it is core too and needs no search.
                reach = np.full(len(ids), np.inf)
                reach[full] = found.distances[found.offsets[:-1][full] + self._min_samples - 1]
                near = found.distances + reach[rows] < self._eps * (1 - 4 * metric.tolerance)
                self._core[found.ids[near]] = settled[found.ids[near]] = True
            self._join_cores(queries, found.ids)

    def _search_borders(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the pairs (other, core) by searching around each item that is not core."""
        settled = self._core | (not self._core.any())
        for ids, found, k in self._searches(np.arange(self._count), settled, self._core):
            lengths = np.diff(found.offsets)
            settled[ids] = lengths < k
            yield np.repeat(ids, lengths), found.ids

    def _searches(
        self, ids: np.ndarray, settled: np.ndarray, where: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, ms.Batch[Any], int]]:
        """Yield blocks of ids with their `k` nearest within eps, until the caller settles all.

        `k` grows from round to round, and a block's size falls with it.
        """
        k = max(self._min_samples, _LINKS_AN_ITEM)
        while len(ids := ids[~settled[ids]]):
            step = max(1, min(_NEIGHBORS_AT_ONCE, max(self._count // 2, 1 << 12)) // k)
            for start in range(0, len(ids), step):
                block = ids[start : start + step]
                if len(block := block[~settled[block]]):
                    queries = take(self._items, block)
                    found = self._index.nearest_batch(
                        queries, k, max_distance=self._eps, where=where
                    )
                    yield block, found, k
            k *= 16
