"""``discrete``: 0 between equal values and 1 between others, for labels."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.views import Labels, declare

_UNKNOWN = -1


@compiled
def _differ(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return 0.0 if query[0] == item[0] else 1.0


class LabelKernel(ms.Kernel):
    """Numbers each distinct value. All missing values are one."""

    distance = _differ
    views = declare(Labels())

    def __init__(self, items: Any) -> None:
        self._numbers: dict[Hashable, int] = {}

    def pack(self, items: Any) -> np.ndarray:
        return self._pack(items, learn=True)

    def pack_queries(self, queries: Any) -> np.ndarray:
        return self._pack(queries, learn=False)

    def _pack(self, values: Any, learn: bool) -> np.ndarray:
        known, rows = self._numbers, []
        for position, value in enumerate(values):
            key = None if ms.is_missing(value) else value
            try:
                rows.append(
                    known.setdefault(key, len(known)) if learn else known.get(key, _UNKNOWN)
                )
            except TypeError:
                raise ms.BadItem(position, "is not hashable", ms.InvalidTypeError) from None
        return np.array(rows, np.int64).reshape(-1, 1)


DISCRETE = ms.Metric.from_kernel(
    LabelKernel,
    name="discrete",
    version=1,
    geometry="hilbert",
    integer=True,
    proven=True,
    summary="0 between equal values and 1 between others",
)
