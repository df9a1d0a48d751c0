"""Merges the shards' answers into those that one index would give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from metricspace_dask.tasks import Part


def kth_distances(parts: Sequence[Part], k: int, limits: np.ndarray) -> np.ndarray:
    """Return `limits`, lowered to the k-th distance for each query that has k neighbors."""
    limits = limits.copy()
    for part in parts:
        full = part.counts >= k
        limits[part.numbers[full]] = part.distances[np.cumsum(part.counts)[full] - 1]
    return limits


def merge(
    parts: Sequence[Part], count: int, k: int | None, ties: bool, shards: int
) -> tuple[np.ndarray, ...]:
    """Return the ids, distances, offsets, calls and exactness of a batch of `count` queries."""
    parts = sorted(parts, key=lambda part: part.start)
    none = np.zeros(0, np.int64)
    ids = np.concatenate([none, *(part.ids for part in parts)])
    # Complex numbers sort by their real parts first. Each part is in order already, so a stable
    # sort only merges them, and leaves ties in the order of their ids.
    keys = np.empty(len(ids), complex)
    keys.real = np.concatenate([none, *(np.repeat(part.numbers, part.counts) for part in parts)])
    keys.imag = np.concatenate([none, *(part.distances for part in parts)])
    order = np.argsort(keys, kind="stable")
    rows, distances = keys.real[order].astype(np.int64), keys.imag[order]
    counts = np.bincount(rows, minlength=count)
    if k is not None and k < counts.max(initial=0):
        last = (np.cumsum(counts) - counts + np.minimum(counts, k) - 1)[rows]
        kept = distances <= distances[last] if ties else np.arange(len(rows)) <= last
        order, distances = order[kept], distances[kept]
        counts = np.bincount(rows[kept], minlength=count)
    calls, proofs = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for part in parts:
        calls[part.numbers] += part.calls
        proofs[part.numbers] += part.exact
    return ids[order], distances, np.append(0, np.cumsum(counts)), calls, proofs == shards


def item_lookup(parts: Sequence[Part]) -> Callable[[np.ndarray], list[Any]]:
    """Return the function that finds items by id, among those that the parts have brought."""
    held = [(part.distinct, part.items) for part in parts]

    def lookup(ids: np.ndarray) -> list[Any]:
        found = {}
        for distinct, items in held:
            for id, place in zip(ids.tolist(), distinct.searchsorted(ids).tolist(), strict=True):
                if place < len(distinct) and distinct[place] == id:
                    found[id] = items[place]
        return [found[id] for id in ids.tolist()]

    return lookup
