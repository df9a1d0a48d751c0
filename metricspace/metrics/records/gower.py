"""``gower``: the mean difference over the columns of a table of numbers and categories."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import metricspace as ms
from metricspace.metrics.records.fields import plain, require_known, sum_of, weights_of
from metricspace.metrics.records.parts import IGNORE, Part, present, which_missing
from metricspace.metrics.records.quantities import (
    NUMBER,
    Line,
    are_plain_numbers,
    is_quantity,
    iso_time,
    quantity,
)

_SUMMARY = "The mean difference over columns of numbers and categories"
# A constant column has no scale, so all that can be said is whether a value differs.
_SHORTEST = 1e-300


def _range(column: Hashable, ends: Any) -> Line:
    try:
        if (line := Line.between(*ends)).length > _SHORTEST:
            return line
    except TypeError:
        pass
    raise ms.InvalidValueError(f"the range of {column!r} must be (low, high), not {ends!r}")


def _levels(column: Hashable, levels: Any) -> Line:
    is_list = isinstance(levels, (list, tuple)) and all(isinstance(x, Hashable) for x in levels)
    if not is_list or not 1 < len(levels) == len(set(levels)):
        raise ms.InvalidValueError(
            f"the levels of {column!r} must be a list of two or more distinct values, lowest "
            f"first, not {levels!r}"
        )
    return Line.of_levels(list(levels))


def _part(column: Hashable, share: float, line: Line | None, ignore: bool) -> Part:
    if line is None:
        return Part(column, ms.get_metric("discrete"), share, share, IGNORE if ignore else 1.0)
    # The middle of the range, plus half of it, is the distance to the farther end.
    penalty, stand_in = (IGNORE, None) if ignore else (line.length / 2, line.middle)
    return Part(column, line.metric, share / line.length, share, penalty, stand_in, line)


def _mapping(given: Any, what: str, to: str) -> dict[Hashable, Any]:
    if not isinstance(given, (Mapping, type(None))):
        raise ms.InvalidTypeError(f"{what} must map columns to {to}, not {given!r}")
    return dict(given or {})


def _listed(given: Any, what: str) -> list[Hashable]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ms.InvalidTypeError(f"{what} must be a list of columns, not {given!r}")
    return list(dict.fromkeys(given))


def _reader(columns: Any) -> ms.RecordReader:
    if isinstance(columns, numbers.Integral):
        return ms.RecordReader(tuple(range(ms.whole_number(columns, "columns"))), whole=True)
    return ms.RecordReader(tuple(_listed(columns, "columns")))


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
    ordered: Mapping[Hashable, Sequence[Hashable]] | None = None,
) -> ms.Metric:
    """Return Gower's distance: the mean difference over columns of numbers and categories.

    Numbers, times and the ranks of ordered categories differ by their gap divided by the column's
    range. Other values differ by 0 or 1. What is not given is learned from an index's first items.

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
    ordered
        The levels of each ordered category, lowest first.
    """
    if missing not in ("farthest", "ignore"):
        raise ms.InvalidValueError(f"missing must be 'farthest' or 'ignore', not {missing!r}")
    labels, ignore = _listed(categorical, "categorical"), missing == "ignore"
    ranges = _mapping(ranges, "ranges", "(low, high)")
    ordered = _mapping(ordered, "ordered", "their levels")
    lines = {column: _range(column, ends) for column, ends in ranges.items()}
    lines |= {column: _levels(column, levels) for column, levels in ordered.items()}
    if both := [*(c for c in labels if c in lines), *(c for c in ordered if c in ranges)]:
        raise ms.InvalidValueError(
            f"{both[0]!r} can be in only one of categorical, ranges and ordered"
        )
    reader = None if columns is None else _reader(columns)
    is_settled = reader is not None and set(reader.columns) == {*labels, *lines}
    fit = functools.partial(_fit, reader, labels, ranges, ordered, weights, missing)
    if reader is None or not is_settled:
        geometry = "symmetric" if ignore else "metric"
        return ms.Metric(
            _unfitted, fit=fit, version=1, geometry=geometry, kind="record", summary=_SUMMARY
        )
    shares = weights_of(weights, reader.columns)
    total = math.fsum(shares)
    parts = [
        _part(name, share / total, lines.get(name), ignore)
        for name, share in zip(reader.columns, shares, strict=True)
    ]
    return sum_of(parts, reader, summary=_SUMMARY, fit=None if weights is plain(weights) else fit)


def _fit(
    reader: ms.RecordReader | None,
    labels: list[Hashable],
    ranges: dict[Hashable, Any],
    ordered: dict[Hashable, Any],
    weights: Any,
    missing: str,
    items: Any,
) -> ms.Metric:
    reader = reader or ms.RecordReader.like(items[0])
    for what, given in (("categorical", labels), ("ranges", ranges), ("ordered", ordered)):
        require_known(given, reader.columns, what)
    decided, ranges, ordered = {*labels, *ranges, *ordered}, dict(ranges), dict(ordered)
    categories = items.categories if isinstance(items, ms.Frame) else {}
    for name, values in reader.read(items).items():
        if name in decided:
            continue
        if name not in categories:
            ranges |= _learned_range(name, values)
        elif len(levels := categories[name] or ()) > 1:
            ordered[name] = list(levels)
    return ms.get_metric(
        "gower",
        columns=len(reader.columns) if reader.whole and reader.is_plain else list(reader.columns),
        categorical=[name for name in reader.columns if name not in ranges and name not in ordered],
        ranges=ranges,
        weights=plain(weights),
        missing=missing,
        **({"ordered": ordered} if ordered else {}),
    )


def _learned_range(name: Hashable, values: list[Any]) -> dict[Hashable, tuple[Any, Any]]:
    """Return a column's least and greatest values by its name; nothing if it holds labels."""
    missing = which_missing(values)
    known = present(values, missing)
    are_times = known and all(map(iso_time, known))
    if not are_times and not any(map(is_quantity, known)):
        return {}
    sort, amounts = NUMBER, known
    if not are_plain_numbers(known):
        sort, amounts = _amounts(name, present(enumerate(values), missing))
    if len(values) == 1:
        raise ms.InvalidValueError(
            f"gower cannot learn the range of the column {name!r} from one item; start with "
            "more, or give ranges="
        )
    low, high = min(amounts), max(amounts)
    if not high - low > _SHORTEST:
        return {}
    ends = amounts if sort == NUMBER else known
    return {name: (ends[amounts.index(low)], ends[amounts.index(high)])}


def _amounts(name: Hashable, placed: list[tuple[int, Any]]) -> tuple[str, list[Any]]:
    """Return the one sort of some values, given after their positions, and their amounts."""
    first, amounts = "", []
    for position, value in placed:
        try:
            sort, amount = quantity(value)
            if sort != (first := first or sort):
                raise TypeError(f"is {sort}, where the first is {first}")
        except TypeError as error:
            problem = f"has a field {name!r} that {error}"
            raise ms.BadItem(position, problem, ms.InvalidTypeError) from None
        amounts.append(amount)
    return first, amounts
