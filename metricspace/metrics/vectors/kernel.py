"""The kernel that all vector metrics share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.metrics.tiles import seconds_in_tiles
from metricspace.metrics.vectors.block import BLOCKS
from metricspace.metrics.vectors.distances import on_sparse_rows
from metricspace.metrics.vectors.products import first_zero, on_rows_of_any_length
from metricspace.metrics.vectors.reading import LARGEST, Reader, is_sparse, width_of
from metricspace.metrics.vectors.transforms import NO_DIRECTION, to_directions
from metricspace.views import (
    Coordinates,
    Directions,
    ScaledCoordinates,
    SparseCoordinates,
    SparseProducts,
    Vectors,
    View,
    declare,
)

TOLERANCE = 1e-11
"""Covers sums over a million columns, and converting a distance to its true metric."""

_FLOAT64, _FLOAT16, _UINT16 = map(np.dtype, (np.float64, np.float16, np.uint16))
_SMALL_DTYPES = _FLOAT16, np.dtype(np.int8), np.dtype(np.uint8)
_LARGEST_SMALL = float(np.finfo(np.float16).max)
_SHORT_ROW = 16
"""Up to this width, a copy that is quick to measure takes too little memory to matter."""


@attrs.frozen(eq=False, kw_only=True)
class Recipe:
    """How one metric packs and measures rows. Called with the first items, it makes a kernel."""

    distance: Callable[..., float] = attrs.field(kw_only=False)
    norm: float | None = None
    """The p of the views, if there are any; they are offered from 1 up."""
    products: bool = False
    """Whether the distance is minus the inner product."""
    of_cosine: Callable[..., float] | None = None
    """For a distance between directions: the same, as ``of_cosine(cosine, context)``."""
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
    term_steps: float = 0.3
    """What a column costs, in turns of a plain loop."""

    def __call__(self, items: Any) -> VectorKernel:
        return (SparseKernel if is_sparse(items) else VectorKernel)(self, items)


class VectorKernel(ms.Kernel):
    """Packs items as the rows of an array. Where it can, that is the array that they came in."""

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
        self.transform, self._keeps_lengths, self._keeps_dtype = recipe.transform, False, False
        if width > _SHORT_ROW and not is_sparse(items):
            if recipe.of_cosine is not None:
                self.distance = on_rows_of_any_length(recipe.distance, recipe.of_cosine)
                self.transform, self._keeps_lengths = None, True
            fits = largest >= _LARGEST_SMALL and not recipe.gaps and self.transform is None
            self._keeps_dtype = fits and self._small_rows(items) is not None
        has_own_packing = type(self).pack_queries is not VectorKernel.pack_queries
        if self.transform is None and not self._keeps_lengths and not has_own_packing:
            self.plain_row = self.reader.plain_row
        if recipe.products or (p is not None and p >= 1):
            self.views = self._views(p or 2.0, scales)
        self.block = BLOCKS.get(self.distance)

    def _views(self, p: float, scales: np.ndarray | None) -> dict[str, View]:
        make: Any = _unscaled_views if scales is None else _dense_views
        return make(p, scales, self._keeps_lengths, self.recipe.products, self._keeps_dtype)

    def _small_rows(self, items: Any) -> np.ndarray | None:
        """Return the items' own array, if it holds finite rows of a dtype below float32."""
        rows = items.values if isinstance(items, ms.Frame) else items
        if not isinstance(rows, np.ndarray) or rows.dtype not in _SMALL_DTYPES:
            return None
        fits = rows.shape[1:] == (self.reader.width,)
        return np.ascontiguousarray(rows) if fits else None

    def pack(self, items: Any) -> Any:
        if self.transform is not None:
            return self.pack_queries(items)
        rows = self._small_rows(items) if self._keeps_dtype else None
        if rows is None or (rows.dtype == _FLOAT16 and not _are_finite(rows)):
            rows = self.reader.dense(items)
        return self._with_directions(rows) if self._keeps_lengths else rows

    def pack_queries(self, queries: Any) -> Any:
        rows = self.reader.dense(queries, _FLOAT64, copy=self.transform is not None)
        if self.transform is not None:
            self.transform(rows.reshape(-1), np.arange(0, rows.size + 1, rows.shape[1]))
        return self._with_directions(rows) if self._keeps_lengths else rows

    def pack_batch(self, queries: Any) -> Any:
        return self.pack(queries)

    def _with_directions(self, rows: np.ndarray) -> np.ndarray:
        readable = rows.view(_readable(rows.dtype))
        readable.setflags(write=False)
        if (position := first_zero(readable)) >= 0:
            raise ms.BadItem(position, NO_DIRECTION)
        return rows

    def entries(self, query_dtype: np.dtype, item_dtype: np.dtype) -> Any:
        return super().entries(_readable(query_dtype), _readable(item_dtype))

    def block_entry(self, query_dtype: np.dtype, item_dtype: np.dtype, length: float) -> int:
        return super().block_entry(_readable(query_dtype), _readable(item_dtype), length)

    def seconds(self, length: float) -> float:
        return costs.JUMP + self.recipe.term_steps * costs.STEP * length

    def block_seconds(self, length: float) -> float:
        return self.seconds(length) if self.block is None else seconds_in_tiles(length)


def _dense_views(
    p: float, scales: Any, directions: bool, products: bool, is_narrow: bool
) -> dict[str, View]:
    vectors = Vectors(p, scales, directions=directions, products=products)
    if is_narrow or directions or products:
        return declare(vectors)
    return declare(
        vectors, ScaledCoordinates(p, scales), *([Coordinates(p)] if scales is None else [])
    )


_unscaled_views = functools.lru_cache(_dense_views)  # A small index would feel their making.


def _readable(dtype: np.dtype) -> np.dtype:
    """Return the dtype in which compiled code reads this one."""
    return _UINT16 if dtype == _FLOAT16 else dtype


def _are_finite(halves: np.ndarray) -> bool:
    """Like ``np.isfinite(halves).all()``, with no copy and many times as fast."""
    positive, negative = (halves.view(kind).max(initial=0) for kind in (np.int16, np.uint16))
    infinity, minus_infinity = np.array([np.inf, -np.inf], np.float16).view(np.uint16)
    return bool(positive < infinity and negative < minus_infinity)


class SparseKernel(VectorKernel):
    """Packs items as (column, value) pairs."""

    def __init__(self, recipe: Recipe, items: Any) -> None:
        if not recipe.keeps_zeros:
            problem = "is sparse, and this metric would fill in its zeros; pass items.toarray()"
            raise ms.BadItem(0, problem, ms.InvalidTypeError)
        super().__init__(recipe, items)
        self.distance, self.block = on_sparse_rows(recipe.distance), None

    def _views(self, p: float, scales: np.ndarray | None) -> dict[str, View]:
        if self.recipe.products:
            return declare(SparseProducts())
        is_unit = self.recipe.transform is to_directions
        return declare(Directions() if is_unit else SparseCoordinates(p, scales))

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
        return 5 * costs.JUMP + (6 + self.recipe.term_steps) * costs.STEP * length


def vector_metric(recipe: Callable[[Any], ms.Kernel], **declarations: Any) -> ms.Metric:
    """Return a built-in metric on vectors."""
    return ms.Metric.from_kernel(
        recipe, version=1, tolerance=TOLERANCE, kind="vector", proven=True, **declarations
    )
