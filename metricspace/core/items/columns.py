"""`Column`: one column of any table, with every value as it was meant."""

from __future__ import annotations

import datetime
import decimal
import functools
import importlib
import itertools
import math
import numbers
import operator
from collections.abc import Hashable, Sized
from typing import Any

import attrs
import numpy as np

from metricspace.core.errors import InvalidTypeError, InvalidValueError, brief
from metricspace.core.items.exact import exact_array, is_missing, objects

_KINDS_OF_DTYPES = {"b": "boolean", "i": "integer", "u": "integer", "f": "real"}
_NONE_OR_PRESENT = {type(None), str, int, bool, datetime.date, datetime.datetime}
# In this order: a bool and a timedelta64 both pass for integers.
_KINDS_OF_TYPES: dict[str, Any] = {
    "boolean": (bool, np.bool_),
    "duration": (datetime.timedelta, np.timedelta64),
    "integer": numbers.Integral,
    "real": (numbers.Real, decimal.Decimal),
    "text": str,
    "time": (datetime.date, np.datetime64),
}


@attrs.frozen(eq=False)
class Column:
    """A table's column.

    Parameters
    ----------
    values
        One-dimensional: of numbers where a dtype holds them all exactly, and otherwise of objects.
        Times are ``date`` or ``datetime`` objects, with their zones.
    is_category
        Whether the table typed the values as labels, whatever they look like.
    order
        The levels of an ordered category, lowest first.
    """

    values: np.ndarray
    is_category: bool = False
    order: tuple[Any, ...] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @functools.cached_property
    def missing(self) -> np.ndarray:
        """Which values are null, None, NaN, NA or NaT."""
        if self.values.dtype != object:
            return self.values != self.values
        if self._types <= _NONE_OR_PRESENT:
            is_none = map(operator.is_, self.values.tolist(), itertools.repeat(None))
            has_none = type(None) in self._types
            return np.fromiter(is_none, bool, len(self)) if has_none else np.zeros(len(self), bool)
        return np.fromiter(map(is_missing, self.values.tolist()), bool, len(self))

    @functools.cached_property
    def _types(self) -> set[type]:
        return set(map(type, self.values.tolist()))

    @functools.cached_property
    def kind(self) -> str:
        """What the values are: boolean, integer, real, text, time, duration, category or other."""
        if self.is_category:
            return "category"
        if self.values.dtype != object:
            return _KINDS_OF_DTYPES.get(self.values.dtype.kind, "other")
        present = Column(self.values[~self.missing]) if self.missing.any() else self
        kinds = set(map(_kind_of, present._types))
        if kinds == {"integer", "real"}:
            return "real"
        return kinds.pop() if len(kinds) == 1 else "other"

    def tolist(self) -> list[Any]:
        """Return the values, with None for each that is missing."""
        return _with_gaps(self.values, self.missing).tolist()

    def numbers(self) -> np.ndarray:
        """Return `values`, as floats with NaN for gaps if they are numbers and that rounds none."""
        is_text = len(self) > 0 and isinstance(self.values[0], str)
        if self.values.dtype != object or is_text or self.kind not in ("integer", "real"):
            return self.values
        array = exact_array([math.nan if x is None else x for x in self.tolist()], mix=True)
        return self.values if array.dtype == object else array


def _kind_of(kind: type) -> str:
    return next((name for name, t in _KINDS_OF_TYPES.items() if issubclass(kind, t)), "other")


def _with_gaps(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    if gaps.any():
        values = values.astype(object)
        values[gaps] = None
    return values


def as_series(value: Any) -> Any:
    """Return a pandas or polars Series, or an array of pandas or Arrow, as narwhals'; or None."""
    kind = type(value)
    is_pandas = kind.__module__.startswith("pandas")
    if not (is_pandas or hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")):
        return None
    import narwhals.stable.v2 as nw

    if is_pandas and getattr(value, "nlevels", 1) == 1:
        value = importlib.import_module("pandas").Series(value)
    elif kind.__module__.startswith("pyarrow") and not hasattr(kind, "chunks"):
        value = importlib.import_module("pyarrow").chunked_array([value])
    series = nw.from_native(value, allow_series=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def as_column(given: Any, name: Hashable) -> Column:
    """Read a list, an array or a series. Messages call it `name`."""
    if isinstance(given, Column):
        return given
    if isinstance(given, np.ndarray) and given.ndim:
        return Column(_from_array(given, name))
    if (series := as_series(given)) is not None:
        return from_series(series, name)
    if isinstance(given, (str, bytes)) or not isinstance(given, Sized):
        raise InvalidTypeError(f"the column {name!r} must be a list of values, not {brief(given)}")
    return Column(exact_array(list(given), mix=False))  # type: ignore[call-overload]


def _from_array(array: np.ndarray, name: Hashable) -> np.ndarray:
    if array.ndim > 1:
        return objects(list(array))
    if np.ma.is_masked(array):
        if array.dtype.kind == "f":
            return np.ma.filled(array, np.nan)
        zero: Any = np.zeros((), array.dtype)
        return _with_gaps(_from_array(np.ma.filled(array, zero), name), np.ma.getmaskarray(array))
    array = np.asarray(array)
    if array.dtype.kind in "mM":
        return _times(array, None, name)
    return array if array.dtype.kind in "biufcO" else objects(array.tolist())


def from_series(series: Any, name: Hashable) -> Column:
    """Read a narwhals series. Its ``to_numpy`` is used only where that changes no value."""
    import narwhals.stable.v2 as nw

    dtype, gaps = series.dtype, series.null_count() > 0
    is_whole = (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)) or dtype == nw.Boolean
    is_vector = dtype in (nw.List, nw.Array) and dtype.inner.is_float()
    if dtype.is_float() or ((is_whole or is_vector) and not gaps):
        return Column(_from_array(series.to_numpy(), name))
    if getattr(dtype, "time_unit", None) == "ns" and not series.implementation.is_pandas_like():
        moments = series.to_numpy()
        if _has_nanoseconds(moments).any():
            return Column(_times(moments, getattr(dtype, "time_zone", None), name))
    values = exact_array(series.to_list(), mix=False)
    if gaps and dtype != nw.Object:
        values = _with_gaps(values, series.is_null().to_numpy())
    return Column(values, dtype in (nw.Categorical, nw.Enum), _order(series))


def _order(series: Any) -> tuple[Any, ...] | None:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Enum:
        return tuple(series.dtype.categories)
    if series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        # narwhals gives only the levels that occur, and as text.
        return tuple(series.to_native().combine_chunks().dictionary.to_pylist())
    return None


def _has_nanoseconds(times: np.ndarray) -> np.ndarray:
    return (times != times.astype(f"{times.dtype.kind}8[us]")) & ~np.isnat(times)


def _times(times: np.ndarray, zone: str | None, name: Hashable) -> np.ndarray:
    """Return NumPy's times or durations as objects. Those with a `zone` are given in UTC."""
    if np.datetime_data(times.dtype)[0] == "ns":
        if (finer := _has_nanoseconds(times)).any():
            return _nanosecond_times(times, zone, f"row {finer.argmax()} of the column {name!r}")
        times = times.astype(f"{times.dtype.kind}8[us]")
    values = times.tolist()
    # NumPy gives a bare number for what Python's types cannot hold, such as the year 10000.
    return objects(list(times) if int in map(type, values) else values)


def _nanosecond_times(times: np.ndarray, zone: str | None, place: str) -> np.ndarray:
    try:
        series = importlib.import_module("pandas").Series(times)
    except ModuleNotFoundError:
        raise InvalidValueError(
            f"{place} has nanoseconds, which Python's times cannot hold; install pandas, or round "
            "the column to microseconds"
        ) from None
    if zone is not None:
        series = series.dt.tz_localize("UTC").dt.tz_convert(zone)
    return _with_gaps(objects(series.tolist()), np.isnat(times))
