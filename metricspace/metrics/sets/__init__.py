"""Distances between sets, and between rows compared position by position."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import metricspace as ms
from metricspace.metrics.sets import tables
from metricspace.metrics.sets.hamming import hamming_kernel
from metricspace.metrics.sets.overlap import Bits, Members, SparseBits, is_set
from metricspace.metrics.sets.packed import Packed, bits_of, doubt_about_bytes, refuse_whole_numbers
from metricspace.views import Overlap

# Each distance is one division of whole numbers.
_TOLERANCE = 1e-15
_SET_VIEWS = {"jaccard": Overlap(total=1, shared=-1), "dice": Overlap(total=1)}


def _set_kernel(view: Overlap, items: Any) -> ms.Kernel:
    if is_set(items[0]):
        return Members(view)
    kernel = SparseBits if tables.is_sparse(items[0]) else Bits
    return kernel(view, tables.width_of(items[0]))


def _kernel(name: str, count: bool, packed: bool | None, bits: int | None, items: Any) -> ms.Kernel:
    if packed:
        width = bits or bits_of(items)
        return Packed(_SET_VIEWS.get(name) or Overlap(fixed=1 if count else width), width)
    refuse_whole_numbers(name, items)
    view = _SET_VIEWS.get(name)
    kernel = hamming_kernel(count, items) if view is None else _set_kernel(view, items)
    if packed is None:
        kernel.doubt = doubt_about_bytes(name, items)
    return kernel


def _fit_bits(name: str, count: bool, items: Any) -> ms.Metric:
    return _of_bits(name, count, bits_of(items))


@functools.lru_cache
def _of_bits(name: str, count: bool, bits: int) -> ms.Metric:
    options = {"count": True} if count else {}
    return ms.get_metric(name, packed=True, bits=bits, **options)


def _metric(
    name: str, packed: bool | None, bits: int | None, count: bool = False, **declarations: Any
) -> ms.Metric:
    if packed not in (None, False, True):
        raise ms.InvalidTypeError(f"packed must be True or False, not {packed!r}")
    if bits is not None:
        bits = ms.whole_number(bits, "bits")
        if not packed:
            raise ms.InvalidValueError("bits is the length of packed items; pass packed=True too")
    return ms.Metric.from_kernel(
        functools.partial(_kernel, name, count, packed, bits),
        name=name,
        version=1,
        proven=True,
        integer=count,
        tolerance=0.0 if count else _TOLERANCE,
        fit=functools.partial(_fit_bits, name, count) if packed and bits is None else None,
        kind="set" if name in _SET_VIEWS else "any",
        **declarations,
    )


def hamming(count: bool = False, packed: bool | None = None, bits: int | None = None) -> ms.Metric:
    """The share of positions at which two rows, strings of one length, or hashes differ.

    Parameters
    ----------
    count
        Give the number of such positions instead.
    packed
        The positions are bits, packed in hex strings, bytes, whole numbers or rows of words.
    bits
        How many bits a packed item has; by default, as many as an index's first items.
    """
    if count not in (False, True):
        raise ms.InvalidTypeError(f"count must be True or False, not {count!r}")
    summary = f"The {'number' if count else 'share'} of positions that differ"
    return _metric("hamming", packed, bits, bool(count), geometry="metric", summary=summary)


def jaccard(packed: bool | None = None, bits: int | None = None) -> ms.Metric:
    """The share of the union that is not in both sets. The parameters are as for `hamming`."""
    summary = "The share of the union that is not in both sets"
    return _metric("jaccard", packed, bits, geometry="metric", summary=summary)


def dice(packed: bool | None = None, bits: int | None = None) -> ms.Metric:
    """The share of two sets' members that the other lacks. The parameters are as for `hamming`."""
    summary = "The share of two sets' members that the other set lacks"
    return _metric("dice", packed, bits, geometry="symmetric", summary=summary)


def register_metrics(register: Callable[..., None]) -> None:
    for factory in (jaccard, dice, hamming):
        register(factory, name=factory.__name__)
