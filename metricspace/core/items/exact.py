"""Puts values in arrays without changing any. NumPy alone rounds large integers beside floats."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

_WHOLE = 2**53  # Up to here, a float64 holds every integer.
_FLOATS = (float, np.floating)
_NUMBERS = (int, np.integer, np.bool_, *_FLOATS)
_NEVER_MISSING = frozenset({str, int, bool, tuple, list, set, frozenset, bytes})
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")


def is_missing(value: Any) -> bool:
    """Tell whether a value is None, NaN, or pandas' NA or NaT."""
    kind = type(value)
    if kind is float:
        return math.isnan(value)
    if kind in _NEVER_MISSING:
        return False
    if isinstance(value, (numbers.Number, np.datetime64)):
        return bool(value != value)
    return kind.__name__ in _MISSING_TYPES


def objects(values: Sequence[Any]) -> np.ndarray:
    """Return a 1-D array that holds the values themselves, even those that are sequences."""
    return np.fromiter(values, object, len(values))


def exact_array(values: Sequence[Any], *, mix: bool) -> np.ndarray:
    """Return a 1-D array of numbers if one holds every value exactly, and otherwise of objects.

    Without `mix`, numbers of different types stay as they are: 1 does not become 1.0.
    """
    kinds = set(map(type, values))
    are_numbers = all(issubclass(kind, _NUMBERS) for kind in kinds) and np.timedelta64 not in kinds
    if kinds and are_numbers and (mix or len(kinds) == 1):
        array = np.array(values)
        if all(issubclass(kind, _FLOATS) for kind in kinds) or not _rounded(values, array):
            return array
    return objects(values)


def exact_rows(rows: Any) -> np.ndarray:
    """Return ``np.asarray(rows)``, but of objects where that would round an integer in a list."""
    array = np.asarray(rows)
    return np.asarray(rows, object) if type(rows) is list and _rounded(rows, array) else array


def _rounded(given: Any, array: np.ndarray) -> bool:
    if array.dtype.kind != "f" or not (large := np.abs(array) >= np.float64(_WHOLE)).any():
        return False
    suspects = np.asarray(given, object)[large]
    return any(isinstance(x, numbers.Integral) and int(x) != float(x) for x in suspects)


def fits(array: np.ndarray, dtype: np.dtype) -> bool:
    """Tell whether a numeric `dtype` holds every number in `array` exactly."""
    if array.dtype == dtype:
        return True
    with np.errstate(all="ignore"):
        there = array.astype(dtype)
        back = there.astype(array.dtype)
    # A comparison across dtypes may itself round, and a round trip alone may wrap both ways.
    return all(np.array_equal(each, array, equal_nan=True) for each in (there, back))


def common_dtype(arrays: Sequence[np.ndarray]) -> np.dtype | None:
    """Return a numeric dtype that holds all these arrays exactly, if their promotion does."""
    dtypes = {array.dtype for array in arrays}
    if not dtypes or any(dtype.kind not in "biuf" for dtype in dtypes):
        return None
    wide = np.result_type(*dtypes)
    exact = wide.kind != "f" or all(a.dtype.kind == "f" or fits(a, wide) for a in arrays)
    return wide if exact else None
