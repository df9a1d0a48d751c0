"""The kernel that all vector metrics share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.metrics.vectors.distances import on_sparse_rows
from metricspace.metrics.vectors.reading import LARGEST, Reader, is_sparse, width_of
from metricspace.metrics.vectors.transforms import to_directions
from metricspace.views import (
    Coordinates,
    Directions,
    ScaledCoordinates,
    SparseCoordinates,
    View,
    declare,
)

TOLERANCE = 1e-11
"""Covers sums over a million columns, and converting a distance to its true metric."""

_FLOAT64 = np.dtype(np.float64)


@attrs.frozen(eq=False, kw_only=True)
class Recipe:
    """How one metric packs and measures rows. Called with the first items, it makes a kernel."""

    distance: Callable[..., float] = attrs.field(kw_only=False)
    norm: float | None = None
    """The p of the views, if there are any; they are offered from 1 up."""
    factor: float | None = None
    """The context's number at ``FACTOR``; by default, the width."""
    weights: np.ndarray | None = None
    """Of each column's p-th power."""
    transform: Callable[[np.ndarray, np.ndarray], None] | None = None
    width: int | None = None
    """Set where the parameters decide it, not the first item."""
    largest: Callable[[int], float] = lambda width: LARGEST
    gaps: bool = False
    keeps_zeros: bool = True
    """Whether the transform leaves a sparse row sparse."""
    term_seconds: float = 0.25e-9

    def __call__(self, items: Any) -> VectorKernel:
        return (SparseKernel if is_sparse(items) else VectorKernel)(self, items)


class VectorKernel(ms.Kernel):
    """Packs items as the rows of a float array."""

    query_dtype = _FLOAT64

    def __init__(self, recipe: Recipe, items: Any) -> None:
        self.recipe, self.distance = recipe, recipe.distance
        width, p, weights = recipe.width or width_of(items), recipe.norm, recipe.weights
        head = [p or 0.0, recipe.factor or width]
        scales, largest = None, recipe.largest(width)
        if weights is not None:
            assert p is not None
            with np.errstate(over="ignore"):
                scales = np.where(weights > 0, weights ** (1 / p), 0.0)
            if not np.isfinite(scales).all():
                raise ms.InvalidValueError(f"the weights are too large for p={p:g}")
            self.constants = np.concatenate([head, scales, weights])
            largest /= max(scales.max(), 1.0)
        else:
            self.constants = np.array(head, np.float64)
        self.reader = Reader(width, largest, recipe.gaps)
        if p is not None and p >= 1:
            self.views = declare(*self._views(p, scales))

    def _views(self, p: float, scales: np.ndarray | None) -> list[View]:
        scaled = ScaledCoordinates(p, scales)
        return [scaled, Coordinates(p)] if scales is None else [scaled]

    def pack(self, items: Any) -> Any:
        return self.pack_queries(items) if self.recipe.transform else self.reader.dense(items)

    def pack_queries(self, queries: Any) -> Any:
        transform = self.recipe.transform
        rows = self.reader.dense(queries, _FLOAT64, copy=transform is not None)
        if transform is not None:
            transform(rows.reshape(-1), np.arange(0, rows.size + 1, rows.shape[1]))
        return rows

    def seconds(self, length: float) -> float:
        return 8e-9 + self.recipe.term_seconds * length


class SparseKernel(VectorKernel):
    """Packs items as (column, value) pairs."""

    def __init__(self, recipe: Recipe, items: Any) -> None:
        if not recipe.keeps_zeros:
            problem = "is sparse, and this metric would fill in its zeros; pass items.toarray()"
            raise ms.BadItem(0, problem, ms.InvalidTypeError)
        super().__init__(recipe, items)
        self.distance = on_sparse_rows(recipe.distance)

    def _views(self, p: float, scales: np.ndarray | None) -> list[View]:
        is_unit = self.recipe.transform is to_directions
        return [Directions() if is_unit else SparseCoordinates(p, scales)]

    def pack(self, items: Any) -> ms.Ragged:
        matrix = self.reader.sparse(items)
        offsets = matrix.indptr.astype(np.int64)
        if self.recipe.transform is not None:
            self.recipe.transform(matrix.data, offsets)
        pairs = np.empty(2 * len(matrix.data))
        pairs[::2], pairs[1::2] = matrix.indices, matrix.data
        return ms.Ragged(pairs, 2 * offsets)

    def pack_queries(self, queries: Any) -> ms.Ragged:
        return self.pack(queries)

    def seconds(self, length: float) -> float:
        return 6e-8 + (4e-9 + self.recipe.term_seconds) * length


def vector_metric(recipe: Callable[[Any], ms.Kernel], **declarations: Any) -> ms.Metric:
    """Return a built-in metric on vectors."""
    return ms.Metric.from_kernel(
        recipe, version=1, tolerance=TOLERANCE, kind="vector", **declarations
    )
