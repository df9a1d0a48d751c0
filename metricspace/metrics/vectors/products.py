"""Distances that come from the inner products of two rows as they were given.

Sums are taken as in `distances`. The rows of a cosine index need no normalized copy: one pass over
an item gives its length along with its product.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, stack
from metricspace.metrics.vectors.distances import FACTOR
from metricspace.metrics.vectors.transforms import scale

SAFE_SQUARE = 1e140
"""The product of two squares up to this, or down to its inverse, is a normal number."""
_CANCELS = 4e-6


@compiled(inline=True, allocates=False)
def margin_of(width: int) -> float:
    """Return how near to ±1 a cosine can be before its rounding would pass the tolerance."""
    return _CANCELS * (width + 128)


@compiled(inline=True, allocates=False)
def _total(sixteen: Any) -> float:
    parts = stack(16, np.float64)
    lanes.store(parts, 0, sixteen)
    lanes.store(parts, 0, lanes.load(parts, 0, 8) + lanes.load(parts, 8, 8))
    lanes.store(parts, 0, lanes.load(parts, 0, 4) + lanes.load(parts, 4, 4))
    return (parts[0] + parts[2]) + (parts[1] + parts[3])


@compiled(inline=True, allocates=False)
def products_of(query: np.ndarray, item: np.ndarray) -> tuple[float, float, float]:
    """Return the product of two rows, and that of each with itself."""
    whole, both, ours, theirs = len(query) // 16 * 16, 0.0, 0.0, 0.0
    if whole:
        all_both = all_ours = all_theirs = lanes.splat(0.0, 16)
        for start in range(0, whole, 16):
            left, right = lanes.load_floats(query, start, 16), lanes.load_floats(item, start, 16)
            all_both += left * right
            all_ours += left * left
            all_theirs += right * right
        both, ours, theirs = _total(all_both), _total(all_ours), _total(all_theirs)
    for column in range(whole, len(query)):
        a, b = lanes.float_at(query, column), lanes.float_at(item, column)
        both, ours, theirs = both + a * b, ours + a * a, theirs + b * b
    return both, ours, theirs


@compiled(allocates=False)
def inner_product(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return 0.0 - products_of(query, item)[0]


@compiled(inline=True, allocates=False)
def _cosine(query: np.ndarray, item: np.ndarray) -> float:
    """Return the cosine of the angle, or NaN where squares overflow or underflow."""
    both, ours, theirs = products_of(query, item)
    if min(ours, theirs) < 1.0 / SAFE_SQUARE or max(ours, theirs) > SAFE_SQUARE:
        return np.nan
    # With whole numbers nothing is rounded before this division, so equal angles tie.
    return math.copysign(math.sqrt(both * both / (ours * theirs)), both)


@compiled(inline=True, allocates=False)
def one_minus(cosine: float, context: np.ndarray) -> float:
    return 1.0 - cosine


@compiled(inline=True, allocates=False)
def arc(cosine: float, context: np.ndarray) -> float:
    return context[FACTOR] * math.acos(cosine)


@compiled
def _direction(row: np.ndarray) -> np.ndarray:
    copy = np.empty(len(row))
    for column in range(len(row)):
        copy[column] = lanes.float_at(row, column)
    scale(copy, True)
    return copy


@functools.cache
def on_rows_of_any_length(
    distance: Callable[..., float], of_cosine: Callable[..., float]
) -> Callable[..., float]:
    """Return `distance`, which takes rows of length 1 and is ``of_cosine(cosine, context)``."""

    @compiled
    def any_length(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
        cosine, margin = _cosine(query, item), margin_of(len(item))
        if abs(cosine) < 1.0 - margin:
            return of_cosine(cosine, context)
        if cosine == cosine:
            least = of_cosine(min(cosine + 1e-10 * margin, 1.0), context)
            if least > limit:
                return least
        return distance(_direction(query), _direction(item), context, limit)

    return any_length


@compiled(allocates=False)
def first_zero(rows: np.ndarray) -> int:
    """Return the position of the first row of zeros, or -1."""
    for position in range(len(rows)):
        row, column = rows[position], 0
        while column < len(row) and lanes.float_at(row, column) == 0.0:
            column += 1
        if column == len(row):
            return position
    return -1
