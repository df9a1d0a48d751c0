"""Elastic distances between time series, as a metricspace plugin."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable

import metricspace as ms
from metricspace_timeseries.moves import MoveSplitMerge
from metricspace_timeseries.warping import Warping

__all__ = ["dtw", "msm"]

# Room for adding up a path of millions of steps.
_TOLERANCE = 1e-9


def dtw(window: int | None = None) -> ms.Metric:
    """Dynamic time warping: the root of the least sum of squared differences along an alignment.

    It is not a metric, so it is pruned by its lower bound alone.

    Parameters
    ----------
    window
        How many steps apart two aligned values may be, beyond the difference in the lengths. By
        default there is no limit; 0 gives Euclidean distance between series of one length.
    """
    if window is not None:
        window = ms.whole_number(window, "window", 0)
    return ms.Metric.from_kernel(
        functools.partial(Warping, window),
        name="dtw",
        version=1,
        geometry="symmetric",
        tolerance=_TOLERANCE,
        params={"window": window},
        proven=True,
        kind="vector",
        summary="Dynamic time warping between series",
    )


def msm(cost: float = 1.0) -> ms.Metric:
    """Move-split-merge: the cheapest way to edit one series into another. It is a metric.

    Parameters
    ----------
    cost
        The price of repeating a value, or of merging two equal ones. Changing a value costs the
        size of the change.
    """
    if not isinstance(cost, numbers.Real):
        raise ms.InvalidTypeError(f"cost must be a number, not {cost!r}")
    if not (cost >= 0 and math.isfinite(cost)):
        raise ms.InvalidValueError(f"cost must be finite and at least 0, not {cost}")
    return ms.Metric.from_kernel(
        functools.partial(MoveSplitMerge, float(cost)),
        name="msm",
        version=1,
        geometry="metric",
        tolerance=_TOLERANCE,
        params={"cost": cost},
        proven=True,
        kind="vector",
        summary="Move-split-merge distance between series",
    )


@ms.hookimpl
def register_metrics(register: Callable[..., None]) -> None:
    register(dtw, name="dtw")
    register(msm, name="msm")
