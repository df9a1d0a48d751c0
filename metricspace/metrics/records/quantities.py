"""Puts numbers, times, durations and ordered levels on a line, to be measured by their gaps."""

from __future__ import annotations

import datetime
import decimal
import numbers
import re
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

NUMBER, DURATION = "a number", "a duration"
TIME, ZONED_TIME = "a time without a zone", "a time with a zone"

_WHOLE = 2**53  # Up to here, a float64 holds every integer.
_LARGEST = 1e300
_SECOND = 10**9
_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)?)?")
_QUANTITIES = (numbers.Real, decimal.Decimal, datetime.date, datetime.timedelta, np.datetime64)


class Quantity(NamedTuple):
    sort: str
    amount: int | float
    """Whole numbers are exact, and times and durations are in nanoseconds."""


def are_plain_numbers(values: list[Any]) -> bool:
    """Tell whether values, none of them missing, are their own amounts."""
    are_numbers = {float, int}.issuperset(map(type, values))
    return are_numbers and max(map(abs, values), default=0) < _LARGEST


def is_quantity(value: Any) -> bool:
    return isinstance(value, _QUANTITIES) and not isinstance(value, bool)


def iso_time(value: Any) -> datetime.datetime | None:
    """Return the time that a text such as ``2024-01-31`` or ``2024-01-31T08:00Z`` names."""
    try:
        is_iso = isinstance(value, str) and _ISO_TIME.fullmatch(value)
        return datetime.datetime.fromisoformat(value) if is_iso else None
    except ValueError:
        return None


def quantity(value: Any) -> Quantity:
    """Read a value, or raise TypeError with the rest of a sentence about it."""
    if type(value) not in (float, int):
        if (time := _time(iso_time(value) or value)) is not None:
            return time
        if not isinstance(value, (_QUANTITIES, np.bool_)):
            raise TypeError(
                "is not a number or a time; to compare it as a label, list it in categorical"
            )
        value = _number(value)
    if not abs(value) < _LARGEST:
        raise TypeError("is not a finite number")
    return Quantity(NUMBER, value)


def _number(value: Any) -> int | float:
    is_whole = isinstance(value, decimal.Decimal) and value.is_finite() and value == int(value)
    return int(value) if is_whole or isinstance(value, numbers.Integral) else float(value)


def _time(value: Any) -> Quantity | None:
    if isinstance(value, (np.datetime64, np.timedelta64)):
        seconds = value.astype(f"{value.dtype.kind}8[s]")
        rest = int((value - seconds) / np.timedelta64(1, "ns"))
        sort = TIME if value.dtype.kind == "M" else DURATION
        return Quantity(sort, int(seconds.astype(np.int64)) * _SECOND + rest)
    if isinstance(value, datetime.datetime):
        sort, epoch = (TIME, _EPOCH) if value.utcoffset() is None else (ZONED_TIME, _UTC_EPOCH)
        # pandas' own subtraction is slow, and can overflow.
        span = datetime.datetime.__sub__(value, epoch)
        return Quantity(sort, _nanoseconds(span) + getattr(value, "nanosecond", 0))
    if isinstance(value, datetime.date):
        return Quantity(TIME, _nanoseconds(value - _EPOCH.date()))
    if isinstance(value, datetime.timedelta):
        return Quantity(DURATION, _nanoseconds(value) + getattr(value, "nanoseconds", 0))
    return None


def _nanoseconds(span: datetime.timedelta) -> int:
    return (span.days * 86_400 + span.seconds) * _SECOND + span.microseconds * 1000


@compiled
def _wide_gap(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return abs((query[0] - item[0]) + (query[1] - item[1]))


class WideNumbers(ms.Kernel):
    """Packs a number as the nearest float and the rest, so that 64-bit integers stay distinct."""

    distance = _wide_gap

    def __init__(self, items: Any) -> None:
        pass

    def pack(self, items: Any) -> np.ndarray:
        rows = [(float(x), x - int(float(x)) if isinstance(x, int) else 0) for x in items]
        return np.array(rows, np.float64).reshape(-1, 2)


_WIDE_GAP = ms.Metric.from_kernel(
    WideNumbers, version=1, geometry="hilbert", tolerance=1e-15, proven=True
)


@attrs.frozen
class Line:
    """How one column's values become numbers from 0 or `low` up to `high`, and are measured."""

    sort: str
    low: int | float
    high: int | float
    ranks: Mapping[Hashable, int] | None = None

    @classmethod
    def between(cls, low: Any, high: Any) -> Line:
        """Raise TypeError unless these are two quantities of one sort."""
        start, stop = quantity(low), quantity(high)
        if start.sort != stop.sort:
            raise TypeError(f"is {stop.sort}, not {start.sort}")
        return cls(start.sort, start.amount, stop.amount)

    @classmethod
    def of_levels(cls, levels: list[Hashable]) -> Line:
        return cls(NUMBER, 0, len(levels) - 1, {level: rank for rank, level in enumerate(levels)})

    @property
    def length(self) -> float:
        return float(self.high - self.low)

    @property
    def middle(self) -> int | float:
        """Halfway along, as `place` would give it."""
        if self.sort != NUMBER:
            return self.length / 2
        return int(self.low + self.high) // 2 if self._is_wide else (self.low + self.high) / 2

    @property
    def _is_wide(self) -> bool:
        """Whether neighboring values can be too close for a float to tell apart."""
        if self.sort == NUMBER:
            return max(abs(self.low), abs(self.high)) >= _WHOLE
        return bool(self.low % 1000 or self.high % 1000)

    @property
    def metric(self) -> ms.Metric:
        return _WIDE_GAP if self._is_wide else ms.get_metric("manhattan")

    def holds_as_they_are(self, values: list[Any]) -> bool:
        """Tell whether `place` would change none of these values, and refuse none."""
        return self.ranks is None and self.sort == NUMBER and are_plain_numbers(values)

    def place(self, value: Any) -> int | float:
        """Return what `metric` measures for a value, or raise TypeError."""
        if self.ranks is not None:
            if not isinstance(value, Hashable) or value not in self.ranks:
                raise TypeError(f"is not one of the levels {list(self.ranks)}")
            return self.ranks[value]
        sort, amount = quantity(value)
        if self.sort == NUMBER and not isinstance(value, str):
            # A range of plain numbers takes times in seconds.
            return amount if sort == NUMBER else amount / _SECOND
        if sort != self.sort:
            raise TypeError(f"is {sort}, where the column has {self.sort}")
        return amount - self.low if self._is_wide else float(amount - self.low)
