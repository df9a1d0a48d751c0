"""What a distance function may return, and the errors for anything else."""

from __future__ import annotations

import math
import numbers
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.metric import Metric, reaches
from metricspace.core.errors import DistanceError, brief
from metricspace.core.items.prepared import PreparedItems

# A negative distance no larger than this is rounding, as from 1 - cosine in float32.
_ROUNDING = 1e-6
_TOO_LARGE = 2**1023
# Pruning by whole numbers allows for no rounding, so a float64 must hold the sum of any two.
_LARGEST_EXACT = 2.0**52


def largest_distance(metric: Metric) -> float:
    """Return the largest finite distance that can be pruned with."""
    is_exact = metric.integer and not metric.tolerance and reaches(metric.geometry, "metric")
    return _LARGEST_EXACT if is_exact else math.inf


def as_float(value: Any) -> float | None:
    """Return a real number of any type as a float, and None for anything else."""
    # A timedelta passes for an integer, but its unit may differ from pair to pair.
    if type(value) is int or isinstance(value, (float, numbers.Real)):
        if type(value) is not np.timedelta64 and (
            type(value) is not int or abs(value) < _TOO_LARGE
        ):
            return float(value)
    elif hasattr(value, "__float__"):
        array = np.asarray(value)
        is_masked = np.any(getattr(value, "_mask", False))  # An array would read it as 0.
        if array.size == 1 and array.dtype.kind in "biufO" and not is_masked:
            return float(array.item())
    return None


@attrs.frozen
class Pair:
    """A query and a stored item, as messages name them."""

    metric: Metric
    queries: PreparedItems
    number: int
    items: PreparedItems
    slot: int

    def __str__(self) -> str:
        return f"from {self.queries.name(self.number)} to {self.items.name(self.slot)}"

    def note_on(self, error: BaseException) -> None:
        error.add_note(f"This was raised while measuring {self.metric.label} {self}.")

    def accepted(self, value: Any) -> float:
        """Return what the function gave for this pair as a distance, or raise `DistanceError`."""
        metric, distance = self.metric, as_float(value)
        rule = "a distance must be a number" + ("" if metric.signed else " from 0 to infinity")
        if distance is None:
            shown = brief(value)
        elif math.isnan(distance):
            shown = "NaN"
        elif largest_distance(metric) < distance < math.inf:
            shown = f"{distance:.0f}"
            rule = "whole numbers above 2**52 get rounded, so leave out integer=True"
        elif distance >= metric.least - _ROUNDING:
            return max(distance, metric.least)
        else:
            shown = f"the negative {distance}"
            rule += ", unless it is declared as ms.Metric(distance, signed=True)"
        error = DistanceError(f"{metric.label} gave {shown} {self}; {rule}")
        error.positions = self.number, self.slot
        raise error
