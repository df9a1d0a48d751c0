"""Distances between sets. A set is packed as the sorted numbers of its members."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled


@compiled
def _jaccard(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    i = j = shared = 0
    while i < len(query) and j < len(item):
        shared += query[i] == item[j]
        i, j = i + (query[i] <= item[j]), j + (item[j] <= query[i])
    union = len(query) + len(item) - shared
    return (union - shared) / union if union else 0.0


class Jaccard(ms.Kernel):
    distance = _jaccard

    def __init__(self, items: Any) -> None:
        self._numbers: dict[Any, int] = {}

    def _pack(self, items: Any, number: Callable[[Any], int]) -> ms.Ragged:
        for position, item in enumerate(items):
            if not isinstance(item, (set, frozenset)):
                raise ms.BadItem(position, "is not a set", ms.InvalidTypeError)
        values = [each for item in items for each in sorted(map(number, sorted(item, key=repr)))]
        return ms.Ragged.from_lengths(np.array(values, np.int32), list(map(len, items)))

    def pack(self, items: Any) -> ms.Ragged:
        return self._pack(items, lambda token: self._numbers.setdefault(token, len(self._numbers)))

    def pack_queries(self, queries: Any) -> ms.Ragged:
        return self._pack(queries, lambda token: self._numbers.get(token, -1))


def register_metrics(register: Callable[..., None]) -> None:
    register(
        ms.Metric.from_kernel(
            Jaccard,
            name="jaccard",
            version=1,
            geometry="metric",
            tolerance=1e-15,
            kind="set",
            summary="The share of the union that is not in both sets",
        )
    )
