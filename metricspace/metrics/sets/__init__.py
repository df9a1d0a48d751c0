"""Distances between sets, and between rows compared position by position."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import metricspace as ms
from metricspace.metrics.sets import tables
from metricspace.metrics.sets.hamming import hamming_kernel
from metricspace.metrics.sets.overlap import Bits, Members, SparseBits, is_set
from metricspace.views import Overlap

# Each distance is one division of whole numbers.
_TOLERANCE = 1e-15


def _set_kernel(view: Overlap, items: Any) -> ms.Kernel:
    if is_set(items[0]):
        return Members(view)
    kernel = SparseBits if tables.is_sparse(items[0]) else Bits
    return kernel(view, tables.width_of(items[0]))


def _set_metric(name: str, view: Overlap, geometry: str, summary: str) -> ms.Metric:
    return ms.Metric.from_kernel(
        functools.partial(_set_kernel, view),
        name=name,
        version=1,
        geometry=geometry,
        tolerance=_TOLERANCE,
        kind="set",
        summary=summary,
    )


def hamming(count: bool = False) -> ms.Metric:
    """The share of positions at which two rows, or two strings of one length, differ.

    Parameters
    ----------
    count
        Give the number of such positions instead.
    """
    if count not in (False, True):
        raise ms.InvalidTypeError(f"count must be True or False, not {count!r}")
    return ms.Metric.from_kernel(
        functools.partial(hamming_kernel, bool(count)),
        name="hamming",
        version=1,
        geometry="metric",
        integer=bool(count),
        tolerance=0.0 if count else _TOLERANCE,
        kind="any",
        summary=f"The {'number' if count else 'share'} of positions that differ",
    )


def register_metrics(register: Callable[..., None]) -> None:
    jaccard = "The share of the union that is not in both sets"
    dice = "The share of two sets' members that the other set lacks"
    register(_set_metric("jaccard", Overlap(total=1, shared=-1), "metric", jaccard))
    register(_set_metric("dice", Overlap(total=1), "symmetric", dice))
    register(hamming, name="hamming")
