"""Runs a user's numba-jitted function on array rows, by its address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.contracts.kernel import Entries, Kernel, example_row, float_entry
from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import BadItem, InvalidTypeError
from metricspace.core.native.jit import call_for_float, compiled, entry, is_refusal, view


@compiled
def _call_user(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    # The context holds the function's address, in an array of the dtype that it returns.
    address = view(np.int64(context.ctypes.data), 1, np.int64)[0]
    return call_for_float(address, (query, item), context.dtype)


def _numeric_rows(items: Any) -> np.ndarray | None:
    try:
        rows = np.ascontiguousarray(items)
    except (ValueError, TypeError):
        return None
    usable = rows.ndim == 2 and rows.dtype.kind in "biufc" and rows.dtype != np.float16
    return rows.astype(rows.dtype.newbyteorder("="), copy=False) if usable else None


class JittedRows(Kernel):
    """The kernel of a function ``distance(row, row)`` that numba compiles."""

    distance = _call_user

    def __init__(self, function: Callable[..., float], rows: np.ndarray) -> None:
        self._function = function
        self._width = rows.shape[1]
        self._dtype = rows.dtype

    @classmethod
    def fitting(cls, function: Callable[..., float], items: Any) -> JittedRows | None:
        """Return the kernel, or None if the function must be called from Python on these items."""
        rows = _numeric_rows(items)
        kernel = None if rows is None else cls(function, rows)
        return kernel if kernel and kernel._takes(kernel._dtype) else None

    def pack(self, items: Any) -> np.ndarray:
        rows = _numeric_rows(items)
        if rows is None or rows.shape[1] != self._width:
            singles = (_numeric_rows([item]) for item in items)
            fits = (row is not None and row.shape[1] == self._width for row in singles)
            position = next((place for place, fit in enumerate(fits) if not fit), 0)
            raise BadItem(position, f"is not a row of {self._width} numbers", InvalidTypeError)
        if rows.dtype == self._dtype:
            return rows
        # A function with an explicit signature takes the stored dtype or nothing.
        if np.can_cast(rows.dtype, self._dtype) or not self._takes(rows.dtype):
            converted = rows.astype(self._dtype)
            changed = np.flatnonzero(((converted != rows) & (rows == rows)).any(axis=1))
            if len(changed):
                problem = f"cannot be held in {self._dtype}, which the function requires"
                raise BadItem(changed[0], problem, InvalidTypeError)
            return converted
        return rows

    def _takes(self, dtype: np.dtype) -> bool:
        """Tell whether the function compiles for queries of this dtype, and returns a number."""
        try:
            _, returns = entry(self._function, example_row(dtype), example_row(self._dtype))
        except Exception as error:
            if is_refusal(error):
                return False
            raise
        return returns.dtype is not None and not returns.is_array

    def seconds(self, length: float) -> None:
        return None

    def entries(self, query_dtype: np.dtype, item_dtype: np.dtype) -> Entries:
        query, item = example_row(query_dtype), example_row(item_dtype)
        address, returns = entry(self._function, query, item)
        context = read_only(np.array([address], np.int64).view(str(returns.dtype)))
        return Entries(float_entry(_call_user, query, item, context, 0.0), 0, 0, context)
