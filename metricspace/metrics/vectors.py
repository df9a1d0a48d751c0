"""Distances between rows of numbers.

Kernels here offer the view ``"coordinates"``, whose detail is a ``p``: the metric that algorithms
prune in is the p-norm of the difference of two packed rows. Rows are float32 or float64, and
queries float64.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

_LARGEST = 1e300


@compiled(fastmath={"reassoc"})
def _long_sum_of_squares(query: np.ndarray, item: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(query)):
        total += (np.float64(query[axis]) - item[axis]) ** 2
    return total


@compiled
def _rescaled(query: np.ndarray, item: np.ndarray) -> float:
    total = 0.0
    for axis in range(len(query)):
        total = math.hypot(total, np.float64(query[axis]) - item[axis])
    return total


@compiled
def _euclidean(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    total = 0.0
    if len(query) < 16:
        for axis in range(len(query)):
            total += (np.float64(query[axis]) - item[axis]) ** 2
    else:
        total = _long_sum_of_squares(query, item)
    return math.sqrt(total) if 1e-280 < total < np.inf else _rescaled(query, item)


@compiled
def _first_unusable(values: np.ndarray) -> int:
    usable = True
    for place in range(len(values)):
        usable &= abs(values[place]) <= _LARGEST
    for place in range(0 if usable else len(values)):
        if not abs(values[place]) <= _LARGEST:
            return place
    return -1


class Euclidean(ms.Kernel):
    distance = _euclidean
    views = {"coordinates": 2.0}  # noqa: RUF012
    query_dtype = np.float64

    def __init__(self, items: Any) -> None:
        self.width = max(np.size(items[0]), 1)

    def pack(self, items: Any) -> np.ndarray:
        try:
            rows = np.asarray(items)
            if rows.dtype == object:
                rows = np.array(rows.tolist())
        except ValueError:
            rows = np.array(None)
        if rows.ndim == 1:
            rows = rows[:, None]
        if rows.dtype.kind not in "biuf" or rows.shape[1:] != (self.width,):
            for position, item in enumerate(items):
                if np.asarray(item, object).size != self.width or len(items) == 1:
                    raise ms.BadItem(position, f"is not a row of {self.width} numbers")
            raise ms.BadItem(0, f"is not a row of {self.width} numbers")
        rows = np.ascontiguousarray(rows, np.result_type(rows, np.float32))
        if (place := _first_unusable(rows.reshape(-1))) >= 0:
            raise ms.BadItem(place // self.width, "has a NaN or infinite coordinate")
        return rows


def register_metrics(register: Callable[..., None]) -> None:
    register(
        ms.Metric.from_kernel(
            Euclidean,
            name="euclidean",
            version=1,
            geometry="hilbert",
            tolerance=1e-12,
            kind="vector",
            summary="Straight-line distance",
        )
    )
