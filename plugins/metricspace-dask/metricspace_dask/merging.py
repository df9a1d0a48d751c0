"""Merges the shards' answers into those that one index would give."""

from __future__ import annotations

from collections.abc import Sequence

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
    none = np.zeros(0, np.int64)
    rows = np.concatenate([none, *(np.repeat(part.numbers, part.counts) for part in parts)])
    ids = np.concatenate([none, *(part.ids for part in parts)])
    distances = np.concatenate([np.zeros(0), *(part.distances for part in parts)])
    order = np.lexsort((ids, distances, rows))
    rows, ids, distances = rows[order], ids[order], distances[order]
    if k is not None and k < len(rows):
        last = np.searchsorted(rows, rows) + k - 1
        kept = np.arange(len(rows)) <= last
        if ties:
            kept |= distances == distances[np.minimum(last, len(rows) - 1)]
        rows, ids, distances = rows[kept], ids[kept], distances[kept]
    calls, proofs = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for part in parts:
        calls[part.numbers] += part.calls
        proofs[part.numbers] += part.exact
    return ids, distances, np.searchsorted(rows, np.arange(count + 1)), calls, proofs == shards
