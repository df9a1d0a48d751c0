"""``days``: the gap between two dates, times or durations."""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.records.quantities import NUMBER, Quantity, quantity
from metricspace.metrics.vectors.distances import manhattan
from metricspace.metrics.vectors.kernel import TOLERANCE, Recipe, VectorKernel

_NANOSECONDS_A_DAY = 86_400 * 10**9


def _time(value: Any, position: int) -> Quantity:
    try:
        if not ms.is_missing(value) and (time := quantity(value)).sort != NUMBER:
            return time
    except TypeError:
        pass
    raise ms.BadItem(position, "is not a date, a time or a duration", ms.InvalidTypeError)


class Days(VectorKernel):
    """Packs a time as days from 1970. All must be of the first one's sort."""

    def __init__(self, items: Any) -> None:
        super().__init__(Recipe(manhattan, norm=1.0, width=1), np.zeros((1, 1)))
        self._sort = _time(items[0], 0).sort

    def pack(self, items: Any) -> np.ndarray:
        return self.pack_queries(items)

    def pack_queries(self, queries: Any) -> np.ndarray:
        days = []
        for position, value in enumerate(queries):
            sort, amount = _time(value, position)
            if sort != self._sort:
                problem = f"is {sort}, where the first item is {self._sort}"
                raise ms.BadItem(position, problem, ms.InvalidTypeError)
            days.append(amount / _NANOSECONDS_A_DAY)
        return np.array(days, np.float64).reshape(-1, 1)


DAYS = ms.Metric.from_kernel(
    Days,
    name="days",
    version=1,
    geometry="hilbert",
    proven=True,
    tolerance=TOLERANCE,
    summary="Days between dates, times or durations",
)
