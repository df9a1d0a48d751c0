"""Reads fields out of records: mappings, table rows, named tuples, plain tuples and objects."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import metricspace as ms

_NEVER_MISSING = frozenset({str, int, bool, tuple, list, set, frozenset, bytes})
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")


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


def columns_in(field: Hashable) -> tuple[Hashable, ...]:
    """A field is one column, or a tuple of them."""
    return field if isinstance(field, tuple) else (field,)


def _own_names(record: Any) -> Sequence[Hashable] | None:
    """Return the names of a record that is a sequence or mapping of named values."""
    if isinstance(record, ms.Row):
        return record.columns or None
    if isinstance(record, np.void):
        return record.dtype.names
    if isinstance(record, tuple):
        return getattr(record, "_fields", None)
    return list(record.keys()) if hasattr(record, "keys") else None


def _is_sequence(record: Any) -> bool:
    return isinstance(record, (tuple, list)) or (
        isinstance(record, np.ndarray) and record.ndim == 1
    )


def names_of(record: Any) -> list[Hashable]:
    """Return all the columns of a record: names if it has them, and otherwise positions."""
    if (names := _own_names(record)) is not None:
        return list(names)
    if _is_sequence(record):
        return list(range(len(record)))
    if dataclasses.is_dataclass(record):
        return [field.name for field in dataclasses.fields(record)]
    declared = attrs.fields_dict(type(record)) if attrs.has(type(record)) else None
    every = declared or getattr(record, "__dict__", None) or getattr(record, "__slots__", ())
    if not (public := [name for name in every if not name.startswith("_")]):
        raise ms.BadItem(0, "is not a record: a mapping, a tuple or an object", ms.InvalidTypeError)
    return list(public)


@attrs.frozen
class Reader:
    """Reads some columns.

    Parameters
    ----------
    columns
        Names or positions. A plain sequence may stand for a record with these names, in order.
    whole
        Whether a record must hold these columns and no others.
    """

    columns: tuple[Hashable, ...]
    whole: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether the columns are just the first positions."""
        return self.columns == tuple(range(len(self.columns)))

    def read(self, records: Any) -> dict[Hashable, list[Any]]:
        """Return each column's values, or raise `BadItem`."""
        if isinstance(records, ms.Frame) and len(records):
            places = self._places(records.columns, 0)
            values = [records.values[:, place].tolist() for place in places]
        else:
            rows = [self._values(record, position) for position, record in enumerate(records)]
            values = [[row[place] for row in rows] for place in range(len(self.columns))]
        return dict(zip(self.columns, values, strict=True))

    def _values(self, record: Any, position: int) -> list[Any]:
        if type(record) is dict and not self.whole:
            try:
                return [record[column] for column in self.columns]
            except KeyError:
                pass
        if (names := _own_names(record)) is not None:
            values = list(record.values() if isinstance(record, Mapping) else record)
            by_position = not isinstance(record, Mapping)
            return [values[place] for place in self._places(names, position, by_position)]
        if _is_sequence(record):
            return [record[place] for place in self._plain_places(len(record), position)]
        for column in self.columns:
            if (
                not isinstance(column, str)
                or isinstance(record, str)
                or not hasattr(record, column)
            ):
                problem = f"is not a record with the field {column!r}"
                raise ms.BadItem(position, problem, ms.InvalidTypeError)
        return [getattr(record, str(column)) for column in self.columns]

    def _places(
        self, names: Sequence[Hashable], position: int, by_position: bool = True
    ) -> list[int]:
        if self.whole and len(names) > len(self.columns):
            raise ms.BadItem(position, f"has more fields than {list(self.columns)}")
        places = []
        for column in self.columns:
            if names.count(column) > 1:
                raise ms.BadItem(position, f"has several fields named {column!r}")
            if column in names:
                places.append(names.index(column))
            elif by_position and isinstance(column, int) and -len(names) <= column < len(names):
                places.append(column)
            else:
                raise ms.BadItem(
                    position, f"lacks the field {column!r}; None marks a missing value"
                )
        return places

    def _plain_places(self, length: int, position: int) -> Sequence[Any]:
        numbered = all(isinstance(column, int) for column in self.columns)
        if length != len(self.columns) and (self.whole or not numbered):
            expected = ", ".join(map(repr, self.columns))
            raise ms.BadItem(position, f"has {length} values; expected the fields {expected}")
        return self._places(range(length), position) if numbered else range(length)
