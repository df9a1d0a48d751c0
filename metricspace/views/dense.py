"""The view of dense rows that are stored as they came: in any dtype, and not normalized."""

from __future__ import annotations

import math
from typing import ClassVar, Self

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled, wide_vectors
from metricspace.views.vectors import Coordinates, ScaledCoordinates, as_exponent, as_scales
from metricspace.views.view import Layout, View

DIRECTION_ERROR = 1e-10
"""The most that two ways to normalize rows can differ by, in the distance between two."""

_REAL = np.float64, np.float32, np.float16, np.int16, np.int8, np.uint8
_SAFE_SQUARE = 1e280


@attrs.frozen(eq=False)
class Vectors(View):
    """`ScaledCoordinates` between the `points` that rows stand for, or minus their inner product.

    It enables ``quantized``, and also ``projection`` and ``kdtree`` unless it is of products. Rows
    are a 2-D array of finite floats or small integers, and queries are float64.

    Parameters
    ----------
    p, scales
        As for `ScaledCoordinates`.
    directions
        Each row and query stands for itself divided by its Euclidean length, which is not 0.
        Bounds must then allow for an absolute error of 1e-10.
    products
        The distance is ``-(query @ item)``. It has no scales or directions.
    """

    p: float = attrs.field(default=2.0, converter=as_exponent)
    scales: np.ndarray | None = attrs.field(default=None, converter=as_scales)
    directions: bool = attrs.field(default=False, kw_only=True)
    products: bool = attrs.field(default=False, kw_only=True)

    name: ClassVar[str] = "vectors"
    layout = Layout(ragged=False, stored=_REAL, query=np.float64)

    def __attrs_post_init__(self) -> None:
        is_plain = self.p == 2 and self.scales is None
        if self.directions + self.products > is_plain:
            raise ms.InvalidValueError("a view of directions or of products takes nothing else")

    @classmethod
    def of(cls, space: ms.Space) -> Self:
        """Return this view of a space, or the same from the view of coordinates that it offers."""
        views = space.views or ()
        if cls.name not in views and ScaledCoordinates.name in views:
            scaled = ScaledCoordinates.of(space)
            return cls(scaled.p, scaled.scales)
        if cls.name not in views and Coordinates.name in views:
            return cls(Coordinates.of(space).p)
        return super().of(space)

    @classmethod
    def has_points(cls, space: ms.Space) -> bool:
        """Tell whether a space offers this view, and of distances between points."""
        return cls.name in (space.views or ()) and not cls.of(space).products

    def points(self, rows: np.ndarray) -> np.ndarray:
        """Return the points that some rows stand for, before any scales, as new float64 rows."""
        return as_points(rows, self.directions)


def as_points(rows: np.ndarray, directions: bool) -> np.ndarray:
    points = rows.astype(np.float64, "C")
    if directions:
        _normalize_rows(points)
    return points


@compiled(inline=True)
def as_point(query: np.ndarray, directions: bool) -> np.ndarray:
    """Return the point that a float64 query stands for: itself, or a normalized copy."""
    if directions:
        query = query.copy()
        normalize(query)
    return query


@compiled(allocates=False, fastmath={"reassoc"})
def _square(row: np.ndarray) -> float:
    wide_vectors()
    total = 0.0
    for column in range(len(row)):
        total += row[column] * row[column]
    return total


@compiled(allocates=False)
def _measure(row: np.ndarray) -> tuple[float, float]:
    """Return a row's length as a unit and a number of them, neither of which overflows."""
    unit, square = 1.0, _square(row)
    if not 1.0 / _SAFE_SQUARE < square < _SAFE_SQUARE:
        unit = square = 0.0
        for value in row:
            unit = max(unit, abs(value))
        for column in range(len(row) if unit else 0):
            square += (row[column] / unit) ** 2
    return unit, math.sqrt(square)


@compiled(inline=True, allocates=False)
def length_of(row: np.ndarray) -> float:
    """Return the Euclidean length of a float64 row."""
    unit, count = _measure(row)
    return unit * count


@compiled(allocates=False)
def normalize(row: np.ndarray) -> float:
    """Divide a float64 row by its length, unless that is 0, and return the length."""
    wide_vectors()
    unit, count = _measure(row)
    for column in range(len(row) if unit not in (0.0, 1.0) else 0):
        row[column] /= unit
    factor = 1.0 / count if count else 0.0
    for column in range(len(row)):
        row[column] *= factor
    return unit * count


@compiled(allocates=False)
def _normalize_rows(rows: np.ndarray) -> None:
    for number in range(len(rows)):
        normalize(rows[number])
