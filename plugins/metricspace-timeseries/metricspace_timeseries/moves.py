"""The move-split-merge metric (Stefan, Athitsos and Das, 2013), and its lower bound."""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import compiled
from metricspace_timeseries.series import PADDING, Series
from metricspace_timeseries.sweep import SPLIT_COST, focus, sweep


@compiled
def _focus(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    return focus(query, constants, 0)


@compiled
def _lower_bound(query: np.ndarray, item: np.ndarray, context: np.ndarray) -> float:
    """The first values are matched, and a split or a merge changes the length by one."""
    return abs(query[1] - item[1]) + context[SPLIT_COST] * abs(len(query) - len(item))


@compiled
def _distance(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return sweep(len(query) - PADDING, item, context, limit, 1.0)


class MoveSplitMerge(Series):
    distance = _distance
    focus = _focus
    lower_bound = _lower_bound

    def __init__(self, cost: float, items: Any) -> None:
        super().__init__(items)
        if self.channels != 1:
            raise ms.BadItem(0, f"has {self.channels} channels, and msm takes one")
        self.constants = np.array([1, np.inf, cost])

    def seconds(self, length: float) -> float:
        return costs.STEP * (80 + 33 * length + 1.3 * length**2)
