"""Turns what users pass as items or queries into a sequence that the core can hold.

A *collection* is a list, a read-only array, a `Frame` or `SparseRows`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import InvalidTypeError, brief
from metricspace.core.items.columns import as_series, from_series
from metricspace.core.items.copying import copied_as_yielded
from metricspace.core.items.exact import fits
from metricspace.core.items.frames import Frame, SparseRows
from metricspace.core.items.tables import as_table, is_table


def as_collection(items: Any, what: str, *, own: bool, fields: bool = False) -> Any:
    """Return `items` as a collection; with `own`, one that the caller can no longer change.

    With `fields`, each of a table's columns keeps its own type.
    """
    if type(items) is list:
        return items.copy()
    if isinstance(items, (str, bytes, bytearray)):
        raise InvalidTypeError(
            f"{what} must be a collection, not the single string {brief(items)}; put it in a list"
        )
    if isinstance(items, (Frame, SparseRows)):
        return protected(copy.deepcopy(items)) if own else items
    if hasattr(type(items), "tocsr") and items.ndim == 2:
        matrix = items.tocsr(copy=True)
        matrix.sum_duplicates()
        return SparseRows(matrix)
    # A structured array is a collection as it stands, unless it has gaps.
    if is_table(items) and (not isinstance(items, np.ndarray) or np.ma.isMaskedArray(items)):
        return as_table(items, what).rows(fields=fields)
    if hasattr(items, "__array__"):
        values = _exact_values(items, what)
        if values.ndim == 1 and values.dtype.kind in "OUST":
            return values.tolist()
        if values.ndim:
            return read_only(np.array(values, order="C", copy=own or None))
    elif isinstance(items, Iterator):
        return copied_as_yielded(items)
    elif isinstance(items, Iterable) or hasattr(items, "__getitem__"):
        return list(items)
    raise InvalidTypeError(f"{what} must be an iterable, not {brief(items)}")


def _exact_values(items: Any, what: str) -> np.ndarray:
    """Return ``np.asarray(items)``, without its rounding beside gaps or its loss of a time zone."""
    if type(items) is np.ndarray:
        return items
    if isinstance(items, np.ma.MaskedArray) and np.ma.is_masked(items):
        is_number = items.dtype.kind in "biuf"
        floats = np.result_type(items, np.float32) if is_number else None
        if floats is not None and fits(items.compressed(), floats):
            return np.ma.filled(items.astype(floats), np.nan)
        return np.where(items.mask, None, items.data.astype(object))  # type: ignore[call-overload]
    series = None if isinstance(getattr(items, "dtype", None), np.dtype) else as_series(items)
    if series is None or series.dtype.is_nested():
        return np.asarray(items)
    has_no_zone = series.dtype.is_temporal() and getattr(series.dtype, "time_zone", None) is None
    return np.asarray(items) if has_no_zone else from_series(series, what).numbers()


def protected(items: Any) -> Any:
    """Return a collection whose arrays are read-only, as unpickled ones are not."""
    if isinstance(items, Frame):
        return attrs.evolve(items, values=read_only(items.values))
    return read_only(items) if isinstance(items, np.ndarray) else items


def take(items: Any, positions: np.ndarray) -> Any:
    """Return the items at `positions`, as a collection of the same kind."""
    if isinstance(items, list):
        return [items[position] for position in positions.tolist()]
    return protected(items[positions])
