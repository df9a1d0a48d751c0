"""Reads items as rows of floats, or says exactly which item is not one."""

from __future__ import annotations

import decimal
import math
import numbers
from typing import Any

import numpy as np

import metricspace as ms
from metricspace import lanes
from metricspace.kernels import compiled, view, wide_vectors

LARGEST = 1e300
"""Sums of differences of larger coordinates could overflow."""

_WHOLE = 2.0**53  # Up to here, a float64 holds every integer.
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_FEW_VALUES = 16
_ARRAY, _ONE_AXIS_NO_GAPS = np.ndarray, (_FLOAT64.itemsize,)
_SEQUENCES, _PLAIN_NUMBERS = (list, tuple), frozenset({float, int, np.float64, np.float32})


def is_sparse(items: Any) -> bool:
    """Tell whether a collection of one item or more starts with a SciPy sparse row."""
    return isinstance(items, ms.SparseRows) or hasattr(items[0], "tocsr")


def width_of(items: Any) -> int:
    """Return how many coordinates the first item has."""
    is_table = type(items) is np.ndarray and items.ndim == 2 and items.dtype != object
    width = items[0].shape[-1] if is_table or is_sparse(items) else len(_row(items[0], 0))
    if not width:
        raise ms.BadItem(0, "has no coordinates")
    return width


class Reader:
    """Reads rows of `width` numbers, none beyond ±`largest`; with `gaps`, some may be NaN."""

    def __init__(self, width: int, largest: float = LARGEST, gaps: bool = False) -> None:
        self.width, self.largest, self.gaps = width, largest, gaps
        self._ordinary = min(largest, _WHOLE)

    def dense(self, items: Any, dtype: np.dtype | None = None, copy: bool = False) -> np.ndarray:
        """Return C-contiguous rows, by default in the narrowest float dtype that loses nothing.

        Without `copy`, they are `items` itself if that will do.
        """
        rows = self._as_array(items)
        if rows is None:
            rows = np.array([self._sized(item, at) for at, item in enumerate(items)])
            rows = rows.reshape(len(items), self.width)
        if dtype is None:
            is_narrow = rows.itemsize <= (4 if rows.dtype.kind == "f" else 2)
            dtype = _FLOAT32 if is_narrow else _FLOAT64
        rows = rows.astype(dtype, "C", copy=copy)
        if not _all_below(rows, self._ordinary):
            self._refuse_extremes(rows.reshape(-1), np.arange(len(rows) + 1) * self.width)
            if getattr(items, "dtype", np.dtype(object)).kind != "f":
                for position in np.flatnonzero((np.abs(rows) >= _WHOLE).any(axis=1)).tolist():
                    _refuse_rounding(items[position], position)
        return rows

    def plain_row(self, item: Any) -> np.ndarray | None:
        """Return an array, list or tuple as a float64 row, if `dense` would clearly accept it."""
        if type(item) is not _ARRAY:
            if type(item) not in _SEQUENCES or not _PLAIN_NUMBERS.issuperset(map(type, item)):
                return None
            item = np.array(item)
        if item.dtype is not _FLOAT64 or item.strides != _ONE_AXIS_NO_GAPS:
            if item.dtype.kind not in "fiu" or item.ndim != 1:
                return None
            item = item.astype(_FLOAT64, "C")
        if len(item) != self.width:
            return None
        if self.width <= _FEW_VALUES:  # Entering compiled code would take longer.
            return item if math.hypot(*item.tolist()) < self._ordinary else None
        return item if _all_below(item[None], self._ordinary) else None

    def sparse(self, items: Any) -> Any:
        """Return a new float64 CSR matrix, with sorted columns and no stored zeros."""
        sparse = ms.require("scipy.sparse", "sparse")
        if isinstance(items, ms.SparseRows):
            matrix = self._checked(items.matrix, 0)
        elif isinstance(items, list) and any(hasattr(item, "tocsr") for item in items):
            rows = [self._sparse_row(sparse, item, at) for at, item in enumerate(items)]
            matrix = rows[0] if len(rows) == 1 else sparse.vstack(rows, format="csr")
        else:
            matrix = sparse.csr_array(self.dense(items))
        given, matrix = matrix, matrix.astype(np.float64)
        matrix.sum_duplicates()
        if not _all_below(matrix.data[None], self._ordinary):
            self._refuse_extremes(matrix.data, matrix.indptr)
            for position in range(given.shape[0] if given.dtype.kind in "iu" else 0):
                _refuse_rounding(given[position : position + 1].data, position)
        matrix.eliminate_zeros()
        return matrix

    def _as_array(self, items: Any) -> np.ndarray | None:
        """Convert all the items at once, or return None if they must be looked at in turn."""
        if isinstance(items, ms.SparseRows):
            items = self._checked(items.matrix, 0).toarray()
        elif type(items) is list and np.ma.MaskedArray in map(type, items):
            return None
        try:
            rows = np.asarray(items)
        except (ValueError, TypeError):
            return None
        if rows.ndim == 1:
            rows = rows[:, None]
        fits = rows.ndim == 2 and rows.shape[1] == self.width and rows.dtype.kind in "fiub"
        return rows if fits else None

    def _sized(self, item: Any, position: int) -> np.ndarray:
        row = _row(item, position)
        self._require_width(len(row), position)
        return row

    def _sparse_row(self, sparse: Any, item: Any, position: int) -> Any:
        if not hasattr(item, "tocsr"):
            row = self._sized(item, position)
            _refuse_rounding(item, position)
            return sparse.csr_array(row[None])
        _require_one_row(item.shape, position)
        return self._checked((item if item.ndim == 2 else item.reshape(1, -1)).tocsr(), position)

    def _checked(self, matrix: Any, position: int) -> Any:
        self._require_width(matrix.shape[1], position)
        if matrix.dtype.kind not in "fiub":
            raise _not_numbers(position)
        return matrix

    def _require_width(self, width: int, position: int) -> None:
        if width != self.width:
            plural = "" if width == 1 else "s"
            raise ms.BadItem(position, f"has {width} coordinate{plural}; expected {self.width}")

    def _refuse_extremes(self, values: np.ndarray, offsets: np.ndarray) -> None:
        sizes, largest = np.abs(values), np.float64(self.largest)
        unusable = sizes > largest if self.gaps else ~(sizes <= largest)
        if not unusable.any():
            return
        place = int(unusable.argmax())
        if math.isnan(values[place]):
            problem = "has a NaN or missing coordinate; expected finite numbers"
        elif math.isinf(values[place]):
            problem = "has an infinite coordinate; expected finite numbers"
        else:
            problem = f"has the coordinate {values[place]:g}; expected at most ±{largest:.3g}"
        raise ms.BadItem(int(np.searchsorted(offsets, place, "right")) - 1, problem)


@compiled(allocates=False)
def _all_below(rows: np.ndarray, limit: float) -> bool:
    """Tell whether all the values are clearly smaller in size than `limit`; NaN is not."""
    wide_vectors()
    values, below = view(rows.ctypes.data, rows.size, rows.dtype), True
    whole, limit = len(values) // 64 * 64, 0.99 * limit  # It is rounded to the values' dtype.
    for place in range(0, whole, 64):
        below &= not lanes.bits(~(lanes.magnitude(lanes.load(values, place, 64)) < limit))
    for place in range(whole, len(values)):
        below &= abs(values[place]) < limit
    return below


def _not_numbers(position: int) -> ms.BadItem:
    return ms.BadItem(position, "is not a row of real numbers", ms.InvalidTypeError)


def _require_one_row(shape: tuple[int, ...], position: int) -> None:
    if shape[:-1] not in ((), (1,)):
        raise ms.BadItem(position, f"has the shape {shape}; expected a single row")


def _row(item: Any, position: int) -> np.ndarray:
    """Return one item as a 1-D float64 array, with NaN for what is missing."""
    if hasattr(item, "tocsr"):
        _require_one_row(item.shape, position)
        item = item.toarray().reshape(-1)
    try:
        values = np.atleast_1d(np.asarray(item))
    except (ValueError, TypeError):
        raise _not_numbers(position) from None
    if values.ndim > 1:
        raise ms.BadItem(position, f"has the shape {values.shape}; expected a 1-D row of numbers")
    if values.dtype == object and item is not None:
        return np.array([_number(value, position) for value in values], np.float64)
    if values.dtype.kind not in "fiub":
        raise _not_numbers(position)
    return np.where(np.ma.getmask(item), np.nan, values.astype(np.float64))


def _number(value: Any, position: int) -> float:
    if ms.is_missing(value):
        return math.nan
    if not isinstance(value, _NUMBERS) or isinstance(value, np.timedelta64):
        raise _not_numbers(position)
    try:
        return float(value)
    except (OverflowError, ValueError):
        raise ms.BadItem(position, "has a coordinate that no float64 can hold") from None


def _refuse_rounding(item: Any, position: int) -> None:
    """Refuse an integer that would become its neighbor, as nanosecond timestamps do."""
    values = item.data if hasattr(item, "tocsr") else item
    for value in np.asarray(values, object).reshape(-1).tolist():
        if isinstance(value, numbers.Integral) and int(value) != float(value):
            raise ms.BadItem(
                position,
                f"has the integer {value}, which a float64 cannot hold; subtract an offset "
                "from that column, or convert it to float to accept the rounding",
            )
