"""The view of metrics that depend only on two sets' sizes and how much they share."""

from __future__ import annotations

from typing import ClassVar, Literal

import attrs
import numpy as np

import metricspace as ms
from metricspace.views.view import Layout, View

_LAYOUTS = {
    "members": Layout(ragged=True, stored=(np.int32,), query=np.int32),
    "bits": Layout(ragged=False, stored=(np.int64,), query=np.int64),
    "values": Layout(ragged=False, stored=(np.uint8, np.float64), query=np.float64),
}


@attrs.frozen(kw_only=True)
class Overlap(View):
    """The distance follows from two sets' sizes and how much they share. It enables ``inverted``.

    For sets of ``a`` and ``b`` members that have ``s`` in common, it is at least::

        (a + b - 2 * s) / max(fixed + total * (a + b) + shared * s, 1)

    Jaccard's distance has ``total=1, shared=-1``, and Dice's has ``total=1``.

    Parameters
    ----------
    form
        How a row holds its set. ``"members"``: `Ragged` int32, distinct numbers from 0, where a
        query has -1 for each member that no item has. ``"bits"``: a 2-D array of int64, with a
        bit for each member. ``"values"``: a 2-D array of uint8 or float64, with float64 queries;
        the distance is then the number of positions that differ, over ``max(fixed, 1)``.
    fixed, total, shared
        The terms of the divisor. `fixed` and `total` are not negative, and `shared` is at least
        ``-2 * total``, so that sharing more never makes two sets farther apart.
    exact
        The kernel computes `metricspace.views.bounds.overlap_distance`, to the last bit. Ties are
        then ruled out unmeasured. Otherwise, bounds are lowered by the metric's tolerance.
    """

    form: Literal["members", "bits", "values"] = "members"
    fixed: float = 0
    total: float = 0
    shared: float = 0
    exact: bool = False

    name: ClassVar[str] = "overlap"

    def __attrs_post_init__(self) -> None:
        if self.form not in _LAYOUTS:
            raise ms.InvalidValueError(f"form must be one of {list(_LAYOUTS)}, not {self.form!r}")
        if not (self.fixed >= 0 and self.total >= 0 and self.shared >= -2 * self.total):
            raise ms.InvalidValueError(f"the divisor of {self} must not shrink as sets grow")
        if self.form == "values" and (self.total or self.shared):
            raise ms.InvalidValueError("rows of values have only a fixed divisor")

    @property
    def layout(self) -> Layout:
        return _LAYOUTS[self.form]

    def divisor(self, tolerance: float) -> np.ndarray:
        """Return the array that `metricspace.views.bounds.overlap_distance` takes."""
        terms = np.array([self.fixed, self.total, self.shared, 1], np.float64)
        return terms if self.exact else terms * (1 + 2 * tolerance)
