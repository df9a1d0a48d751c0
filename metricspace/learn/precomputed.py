"""Searches distances that the user computed: ``metric="precomputed"``, as scikit-learn means it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

import metricspace as ms
from metricspace.learn.neighborhoods import Neighborhoods

_CELLS_AT_ONCE = 1 << 20

Entries = tuple[np.ndarray, np.ndarray, np.ndarray]


def search_table(table: Any, k: int | None, radius: Any, *, skip_diagonal: bool) -> Neighborhoods:
    """Return the `k` least entries of each row, or else those within `radius`.

    In a sparse table, only the stored entries are neighbors.
    """
    count = table.shape[0]
    radii = _radii(np.inf if k else radius, count)
    if sparse.issparse(table):
        rows = np.repeat(np.arange(count), np.diff(table.indptr))
        ids, distances = table.indices, table.data
    else:
        blocks = _candidates(table, k and k + skip_diagonal, radii)
        rows, ids, distances = map(np.concatenate, zip(*blocks, strict=True))
    kept = np.flatnonzero((distances <= radii[rows]) & ((rows != ids) | (not skip_diagonal)))
    kept = kept[np.lexsort((ids[kept], distances[kept], rows[kept]))]
    offsets = np.searchsorted(rows[kept], np.arange(count + 1))
    if k:
        if (lengths := np.diff(offsets)).min() < k:
            raise ms.InvalidValueError(
                f"{k} neighbors per sample are required, but row {lengths.argmin()} of the "
                f"precomputed graph has only {lengths.min()}; compute it with more neighbors"
            )
        kept = kept[(offsets[:-1, None] + np.arange(k)).ravel()]
        offsets = k * np.arange(count + 1)
    return Neighborhoods(distances[kept].astype(np.float64), ids[kept].astype(np.int64), offsets, k)


def _radii(radius: Any, count: int) -> np.ndarray:
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (count,)) or not np.all(radii >= 0):
        raise ms.InvalidValueError("radius must be a number from 0 up, or one for each query")
    return np.broadcast_to(radii, count).astype(np.float64)


def _candidates(table: np.ndarray, k: int | None, radii: np.ndarray) -> Iterator[Entries]:
    """Yield the entries of a dense table that may be wanted, so that only they are sorted."""
    step = max(1, _CELLS_AT_ONCE // table.shape[1])
    for start in range(0, len(table), step):
        block = table[start : start + step]
        if k:
            limits = np.partition(block, k - 1)[:, k - 1 : k]
            level = block == limits
            wanted = (block < limits) | (level & (level.cumsum(axis=1, dtype=np.int32) <= k))
        else:
            wanted = block <= radii[start : start + step, None]
        rows, ids = np.nonzero(wanted)
        yield start + rows, ids, block[rows, ids]
