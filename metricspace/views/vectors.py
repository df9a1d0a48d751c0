"""Views of metrics that are a p-norm of the difference of two rows, or their product."""

from __future__ import annotations

import numbers
from typing import Any, ClassVar, Self

import attrs
import numpy as np

import metricspace as ms
from metricspace.views.view import Layout, View

_DENSE = Layout(ragged=False, stored=(np.float32, np.float64), query=np.float64)
_SPARSE = Layout(ragged=True, stored=(np.float64,), query=np.float64)


def as_exponent(p: Any) -> float:
    if not isinstance(p, (float, numbers.Real)) or not float(p) >= 1:
        raise ms.InvalidValueError(f"the p of a view must be from 1 to infinity, not {p!r}")
    return float(p)


def as_scales(scales: Any) -> np.ndarray | None:
    if scales is None:
        return None
    array = np.array(scales, np.float64)
    if array.ndim != 1 or not (np.isfinite(array) & (array >= 0)).all():
        raise ms.InvalidValueError("the scales of a view must be finite numbers, none negative")
    return array


class Coordinates(float, View):
    """The distance is the p-norm of the difference of two rows. It enables ``kdtree``.

    Rows are a 2-D array of finite float32 or float64, and queries are float64. The view is the
    number p, from 1 to infinity, so ``{"coordinates": 2}`` declares it too.
    """

    name: ClassVar[str] = "coordinates"
    layout = _DENSE

    def __new__(cls, p: float) -> Self:
        return super().__new__(cls, as_exponent(p))

    @property
    def p(self) -> float:
        return float(self)

    @classmethod
    def from_detail(cls, detail: Any) -> Self:
        return cls(detail)


@attrs.frozen(eq=False)
class ScaledCoordinates(View):
    """The distance is the p-norm of ``scales * (query - item)``. It enables ``projection``.

    Rows are as for `Coordinates`.

    Parameters
    ----------
    p
        From 1 to infinity.
    scales
        A factor for each column, or None for all ones.
    """

    p: float = attrs.field(converter=as_exponent)
    scales: np.ndarray | None = attrs.field(default=None, converter=as_scales)

    name: ClassVar[str] = "scaled_coordinates"
    layout = _DENSE


@attrs.frozen(eq=False)
class SparseCoordinates(View):
    """The same distance as `ScaledCoordinates`, on sparse rows. It enables ``postings``.

    Rows and queries are `Ragged` float64: column, value, column, value, with the columns rising.

    Parameters
    ----------
    p
        From 1 to infinity.
    scales
        A factor for each column, or None for all ones.
    """

    p: float = attrs.field(converter=as_exponent)
    scales: np.ndarray | None = attrs.field(default=None, converter=as_scales)

    name: ClassVar[str] = "sparse_coordinates"
    layout = _SPARSE


@attrs.frozen(eq=False)
class Directions(SparseCoordinates):
    """`SparseCoordinates` whose rows have a Euclidean length of 1, as under cosine distance.

    All pairs with no column in common must be at the very same distance, to the last bit. That
    lets ``postings`` rule out such ties without measuring them.
    """

    p: float = attrs.field(default=2.0, init=False)
    scales: None = attrs.field(default=None, init=False)

    name: ClassVar[str] = "directions"


@attrs.frozen(eq=False)
class SparseProducts(View):
    """The distance is minus the inner product of two rows. It enables ``postings``.

    Rows and queries are as for `SparseCoordinates`, with no value beyond ±1e150.
    """

    name: ClassVar[str] = "sparse_products"
    layout = _SPARSE
