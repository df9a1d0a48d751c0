"""``gower``: the mean difference over the columns of a table of numbers and categories."""

from __future__ import annotations

import datetime
import decimal
import functools
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.records.fields import require_known, sum_of, weights_of
from metricspace.metrics.records.parts import IGNORE, Part
from metricspace.metrics.records.reading import Reader, is_missing, names_of

_SUMMARY = "The mean difference over columns of numbers and categories"
_QUANTITIES = (numbers.Real, decimal.Decimal, datetime.date, datetime.timedelta, np.datetime64)
_TRUTHS = (bool, np.bool_)
_EPOCH = datetime.datetime(1970, 1, 1)


def _number(value: Any) -> float:
    """Return a number as a float, and a time in seconds."""
    if type(value) not in (float, int):
        if not isinstance(value, (_QUANTITIES, _TRUTHS)):
            raise TypeError("is not a number; to compare it as a label, list it in categorical")
        if isinstance(value, np.datetime64):
            value = value - np.datetime64(_EPOCH)
        elif isinstance(value, datetime.datetime):
            value = value - _EPOCH.replace(tzinfo=value.tzinfo and datetime.UTC)
        elif isinstance(value, datetime.date):
            value = value - _EPOCH.date()
        if isinstance(value, np.timedelta64):
            value = value / np.timedelta64(1, "s")
        elif isinstance(value, datetime.timedelta):
            value = value.total_seconds()
        value = value if isinstance(value, int) else float(value)
    if not abs(value) < 1e300:
        raise TypeError("is not a finite number")
    return float(value)


def _ends(column: Hashable, ends: Any) -> tuple[float, float]:
    try:
        low, high = map(_number, ends)
        if high - low > 1e-300:
            return low, high
    except (TypeError, ValueError):
        pass
    raise ms.InvalidValueError(f"the range of {column!r} must be (low, high), not {ends!r}")


def _part(column: Hashable, share: float, ends: tuple[float, float] | None, ignore: bool) -> Part:
    if ends is None:
        return Part(column, ms.get_metric("discrete"), share, share, IGNORE if ignore else 1.0)
    low, high = ends
    # The middle of the range, plus half of it, is the distance to the farther end.
    penalty, stand_in = (IGNORE, None) if ignore else ((high - low) / 2, (low + high) / 2)
    metric = ms.get_metric("manhattan")
    return Part(column, metric, share / (high - low), share, penalty, stand_in, _number)


def _listed(given: Any, what: str) -> list[Hashable]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ms.InvalidTypeError(f"{what} must be a list of columns, not {given!r}")
    return list(dict.fromkeys(given))


def _reader(columns: Any) -> Reader:
    if isinstance(columns, numbers.Integral):
        return Reader(tuple(range(ms.whole_number(columns, "columns"))), whole=True)
    return Reader(tuple(_listed(columns, "columns")))


def _is_quantity(value: Any) -> bool:
    is_number = isinstance(value, _QUANTITIES) and not isinstance(value, _TRUTHS)
    return is_number and not is_missing(value)


def _unfitted(query: Any, item: Any) -> float:
    raise ms.InvalidValueError(
        "gower learns its columns and ranges from an index's items; use index.metric, or "
        "metric.fitted(items)"
    )


def gower(
    columns: Sequence[Hashable] | int | None = None,
    categorical: Sequence[Hashable] = (),
    ranges: Mapping[Hashable, tuple[Any, Any]] | None = None,
    weights: Any = None,
    missing: str = "farthest",
) -> ms.Metric:
    """Return Gower's distance: the mean difference over columns of numbers and categories.

    Numbers and times differ by their gap divided by the column's range. Other values differ by 0
    or 1. What is not given is learned from an index's first items.

    Parameters
    ----------
    columns
        The names or positions to compare, or the length of records that have no names. By default,
        all of the first item's.
    categorical
        Columns to compare as labels even if they hold numbers.
    ranges
        ``(low, high)`` by column.
    weights
        By column; 1 where none is given.
    missing
        ``"farthest"`` puts a missing value as far from a present one as any value in the range
        could be, and at 0 from another missing one; that is a metric. ``"ignore"`` is Gower's own
        rule, the mean over the columns that both have; that is only symmetric.
    """
    if missing not in ("farthest", "ignore"):
        raise ms.InvalidValueError(f"missing must be 'farthest' or 'ignore', not {missing!r}")
    if not isinstance(ranges, (Mapping, type(None))):
        raise ms.InvalidTypeError(f"ranges must map columns to (low, high), not {ranges!r}")
    labels, ignore = _listed(categorical, "categorical"), missing == "ignore"
    ends = {column: _ends(column, each) for column, each in (ranges or {}).items()}
    if both := [column for column in labels if column in ends]:
        raise ms.InvalidValueError(f"{both[0]!r} cannot both be categorical and have a range")
    reader = None if columns is None else _reader(columns)
    if reader is None or set(reader.columns) != {*labels, *ends}:
        return ms.Metric(
            _unfitted,
            fit=functools.partial(_fit, reader, labels, ends, weights, missing),
            version=1,
            geometry="symmetric" if ignore else "metric",
            kind="record",
            summary=_SUMMARY,
        )
    shares = weights_of(weights, reader.columns)
    parts = [
        _part(name, share / math.fsum(shares), ends.get(name), ignore)
        for name, share in zip(reader.columns, shares, strict=True)
    ]
    return sum_of(parts, reader, summary=_SUMMARY)


def _fit(
    reader: Reader | None,
    labels: list[Hashable],
    ends: dict[Hashable, tuple[float, float]],
    weights: Any,
    missing: str,
    items: Any,
) -> ms.Metric:
    reader = reader or Reader(tuple(names_of(items[0])), whole=True)
    require_known(labels, reader.columns, "categorical")
    require_known(ends, reader.columns, "ranges")
    table, ranges = reader.read(items), dict(ends)
    labels = [*labels, *(items.categorical if isinstance(items, ms.Frame) else ())]
    for name, values in table.items():
        if name in labels or name in ends:
            continue
        if any(map(_is_quantity, values)):
            reals, _ = _part(name, 1.0, (0.0, 1.0), ignore=True).values(table)
            if len(items) == 1:
                raise ms.InvalidValueError(
                    f"gower cannot learn the range of {name!r} from one item; start with more, "
                    "or give ranges="
                )
            present = [real for real in reals if real is not None]
            # A constant column has no scale, so all that can be said is whether a value differs.
            if max(present) - min(present) > 1e-300:
                ranges[name] = min(present), max(present)
    return ms.get_metric(
        "gower",
        columns=len(reader.columns) if reader.whole and reader.is_plain else list(reader.columns),
        categorical=[name for name in reader.columns if name not in ranges],
        ranges=ranges,
        weights=weights,
        missing=missing,
    )
