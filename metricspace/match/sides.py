"""`Side`: the columns of one table that a match compares."""

from __future__ import annotations

import contextlib
import datetime
import functools
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.match.links import Classes

Names = tuple[Hashable, ...]

_FAMILIES = {
    "text": "text",
    "integer": "numbers",
    "real": "numbers",
    "time": "dates",
    "duration": "durations",
    "boolean": "booleans",
}
_WRITTEN_ONE_WAY = frozenset({type(None), str, int, datetime.date})
_LABEL = re.compile(r"^(item \d+|query \d+|the query)")


def as_names(given: Any, what: str) -> Names:
    """Return one column's name, or a list of them, as a tuple."""
    is_one = isinstance(given, str) or not hasattr(given, "__iter__")
    names = () if given is None else (given,) if is_one else tuple(given)
    if not all(isinstance(name, Hashable) for name in names) or len(set(names)) < len(names):
        raise ms.InvalidValueError(f"{what} must name each column once, not {given!r}")
    return names


@attrs.frozen(eq=False)
class Side:
    """One table's columns to compare, and those that must be equal. A blank value is None.

    Parameters
    ----------
    name
        What messages call the table.
    on
        By the left table's names, on either side.
    """

    name: str
    size: int
    on: dict[Hashable, ms.Column]
    by: dict[Hashable, ms.Column]

    @classmethod
    def read(cls, given: Any, name: str, on: Names, by: Names, called: Names) -> Side:
        table = ms.as_table(given, name)
        if not len(table):
            raise ms.InvalidValueError(f"{name} is empty: it has no rows to match")
        if absent := [column for column in on + by if column not in table]:
            raise ms.InvalidValueError(
                f"{name} has no column {absent[0]!r}; it has {list(table.names)}"
            )
        compared = {new: _tidied(table[old]) for new, old in zip(called, on, strict=True)}
        return cls(name, len(table), compared, {column: _tidied(table[column]) for column in by})

    def is_blank(self, metric: ms.Metric | None = None) -> np.ndarray:
        """Tell which rows have too little to be compared."""
        needs_all = (
            metric is not None and metric.kind == "vector" and metric.name != "nan_euclidean"
        )
        gaps = np.array([column.missing for column in self.on.values()])
        blank = gaps.any(axis=0) if needs_all else gaps.all(axis=0)
        return np.any([blank, *(column.missing for column in self.by.values())], axis=0)

    def copies(self, metric: ms.Metric | None = None) -> Classes:
        """Return the rows that are not blank, each under the first that has the same values."""
        rows = np.flatnonzero(~self.is_blank(metric))
        return Classes(rows, self.firsts[rows], self.size)

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        """For each row, the first that has the same values."""
        compared = [keys for column in self.on.values() for keys in _as_written(column)]
        try:
            return _first_places([*compared, *(column.tolist() for column in self.by.values())])
        except TypeError:  # Sets and vectors are left to the metric.
            return np.arange(self.size)

    def only(self, names: Names) -> Side:
        return Side(self.name, self.size, {name: self.on[name] for name in names}, {})

    def texts(self, rows: np.ndarray) -> list[str]:
        """Return the values of each of some rows as one text."""
        columns = (ms.Column(column.values[rows]).tolist() for column in self.on.values())
        cells = zip(*columns, strict=True)
        return [" ".join(str(cell) for cell in row if cell is not None) for row in cells]

    def items(self, metric: ms.Metric) -> Items:
        """Return the rows in the form that the metric takes."""
        (first, *others) = self.on.values()
        if metric.kind == "string" and others:
            return Items(self.name, np.array(self.texts(np.arange(self.size)), object))
        if others or metric.kind == "record":
            return Items(self.name, ms.as_table(self.on))
        return Items(self.name, first.values)


def block_numbers(left: Side, right: Side) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows of both tables, from 0, by their values of `by`."""
    if not left.by:
        return np.zeros(left.size, np.int64), np.zeros(right.size, np.int64)
    sides = [left] if right is left else [left, right]
    columns = [[key for side in sides for key in side.by[name].tolist()] for name in left.by]
    try:
        numbers = np.unique(_first_places(columns), return_inverse=True)[1]
    except TypeError as error:
        raise ms.InvalidTypeError(f"by needs columns of plain values: {error}") from None
    return numbers[: left.size], numbers[-right.size :]


def _as_written(column: ms.Column) -> list[Iterable[Any]]:
    """Return keys that also part equal values which a metric can tell apart, as 1.0 and 1.00."""
    values, held = column.tolist(), column.values
    if held.dtype.kind == "f":
        is_plain = not np.signbit(held[held == 0]).any()
    else:
        is_plain = held.dtype.kind in "biu" or _WRITTEN_ONE_WAY.issuperset(map(type, values))
    return [values] if is_plain else [values, map(repr, values)]


def _first_places(columns: Sequence[Iterable[Any]]) -> np.ndarray:
    keys = zip(*columns, strict=True) if columns[1:] else columns[0]
    return np.fromiter(map(dict[Any, int]().setdefault, keys, itertools.count()), np.int64)


@attrs.frozen
class Items:
    """A side's rows, ready for an index."""

    side: str
    _rows: Any

    @contextlib.contextmanager
    def at(self, rows: np.ndarray) -> Iterator[Any]:
        """Give some rows, and have an error about one of them name its place in the table."""
        try:
            is_table = isinstance(self._rows, ms.Table)
            yield self._rows.take(rows) if is_table else self._rows[rows].tolist()
        except ms.MetricSpaceError as error:
            if error.position is None or not _LABEL.match(str(error)):
                raise
            row = int(rows[error.position])
            placed: Any = type(error)(_LABEL.sub(f"row {row} of {self.side}", str(error)))
            placed.position, placed.side = row, self.side
            raise placed from None


def _tidied(column: ms.Column) -> ms.Column:
    """Return a column in which blank text is missing too, and categories are plain values."""
    if column.values.dtype != object:
        return ms.Column(column.values)
    is_blank = [isinstance(value, str) and not value.strip() for value in column.values.tolist()]
    values = column.values.copy()
    values[is_blank] = None
    return ms.Column(values, column.is_category, column.order)


def family(column: ms.Column) -> str | None:
    """Say what a column holds; None if it is empty, mixed, or of some other type."""
    plain = ms.Column(column.values) if column.is_category else column
    return None if column.missing.all() else _FAMILIES.get(plain.kind)


def require_alike(left: Side, right: Side, right_on: Names) -> None:
    ours = itertools.chain(left.on.items(), left.by.items())
    theirs = zip((*right_on, *right.by), (*right.on.values(), *right.by.values()), strict=True)
    for (name, column), (other_name, other) in zip(ours, theirs, strict=True):
        held = family(column), family(other)
        if None not in held and held[0] != held[1]:
            raise ms.InvalidTypeError(
                f"{name!r} holds {held[0]} in left, but {other_name!r} holds {held[1]} in right; "
                "give them one type"
            )


def first_value(columns: Sequence[ms.Column]) -> Any:
    """Return the first value that is not missing, or None."""
    return next((value for column in columns for value in column.values[~column.missing][:1]), None)
