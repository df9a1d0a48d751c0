"""Distances between sets, and between rows compared position by position.

Kernels here offer the view ``"overlap"``, whose detail is ``(form, (fixed, total, shared))``. For
sets of ``a`` and ``b`` members that have ``s`` in common, the distance is::

    (a + b - 2 * s) / max(fixed + total * (a + b) + shared * s, 1)

The form says how a packed row holds its set:

``"members"``
    The members' numbers, as sorted int32. A query's members that no item has are -1.
``"bits"``
    A bit for each member, in int64 words.
``"values"``
    A uint8 or float64 for each position; float64 in a query. The distance is the number of
    positions that differ, over ``max(fixed, 1)``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import metricspace as ms
from metricspace.metrics.sets import tables
from metricspace.metrics.sets.hamming import hamming_kernel
from metricspace.metrics.sets.overlap import Bits, Divisor, Members, SparseBits, is_set

# Each distance is one division of whole numbers.
_TOLERANCE = 1e-15


def _set_kernel(divisor: Divisor, items: Any) -> ms.Kernel:
    if is_set(items[0]):
        return Members(divisor)
    kernel = SparseBits if tables.is_sparse(items[0]) else Bits
    return kernel(divisor, tables.width_of(items[0]))


def _set_metric(name: str, divisor: Divisor, geometry: str, summary: str) -> ms.Metric:
    return ms.Metric.from_kernel(
        functools.partial(_set_kernel, divisor),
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
    register(_set_metric("jaccard", Divisor(total=1, shared=-1), "metric", jaccard))
    register(_set_metric("dice", Divisor(total=1), "symmetric", dice))
    register(hamming, name="hamming")
