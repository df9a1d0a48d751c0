"""Reads fields out of records: mappings, tables' rows, named tuples, plain tuples and objects."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from metricspace.core.errors import BadItem, InvalidTypeError, brief
from metricspace.core.items.frames import Frame, Row

Names = tuple[Hashable, ...]

NEVER_NAMED = frozenset({tuple, list, np.ndarray, str, bytes, int, float, set, frozenset})


def names_in(record: Any) -> Names | None:
    """Return the names of a mapping, a `Row`, a Series, a named tuple or a structured scalar."""
    if type(record) in NEVER_NAMED:
        return None
    if isinstance(record, Row):
        return record.columns or None
    if isinstance(record, np.void):
        return record.dtype.names
    if isinstance(record, tuple):
        return getattr(record, "_fields", None)
    return tuple(record.keys()) if hasattr(type(record), "keys") else None


def values_in(record: Any) -> list[Any]:
    """Return the values of a record that has names, in their order."""
    return list(record.values() if isinstance(record, Mapping) else record)


def is_sequence(record: Any) -> bool:
    return isinstance(record, (tuple, list)) or (
        isinstance(record, np.ndarray) and record.ndim == 1
    )


def fields_of(record: Any) -> Names:
    """Return all the fields of a record: its names, its positions or its public attributes."""
    if (names := names_in(record)) is not None:
        return names
    if is_sequence(record):
        return tuple(range(len(record)))
    if dataclasses.is_dataclass(record):
        return tuple(field.name for field in dataclasses.fields(record))
    declared = attrs.fields_dict(type(record)) if attrs.has(type(record)) else None
    every = declared or getattr(record, "__dict__", None) or getattr(record, "__slots__", ())
    if not (public := tuple(name for name in every if not name.startswith("_"))):
        raise BadItem(0, "is not a record: a mapping, a tuple or an object", InvalidTypeError)
    return public


@functools.lru_cache(64)
def _where(names: Names) -> dict[Hashable, int | None]:
    """Return the place of each name; None if it repeats."""
    counts = collections.Counter(names)
    return {name: place if counts[name] == 1 else None for place, name in enumerate(names)}


def lacking(wanted: Names, names: Names) -> list[Hashable]:
    where = _where(names)
    return [name for name in wanted if name not in where]


def places_of(wanted: Names, names: Names, position: int) -> list[int]:
    """Return where each wanted column is among an item's `names`, or raise `BadItem`."""
    if wanted == names:
        return list(range(len(names)))
    if absent := lacking(wanted, names):
        raise BadItem(position, f"lacks the column {absent[0]!r}; it has {brief(list(names))}")
    places = list(map(_where(names).__getitem__, wanted))
    if None in places or len(_where(wanted)) < len(wanted):
        raise BadItem(position, "cannot be matched by name, because a column name repeats")
    return places  # type: ignore[return-value]


def name_order(wanted: Names, names: Names) -> list[int] | None:
    """Return where each wanted name is among `names`, if those are the same in any order.

    A number matches its own text, since a file's header is text where its rows' labels may not be.
    """
    if wanted == names:
        return list(range(len(names)))
    for ours, theirs in ((wanted, names), (tuple(map(str, wanted)), tuple(map(str, names)))):
        if len(ours) == len(set(ours)) == len(theirs) and set(ours) == set(theirs):
            return places_of(ours, theirs, 0)
    return None


@attrs.frozen
class RecordReader:
    """Reads some fields out of records.

    Parameters
    ----------
    columns
        Names or positions. A plain sequence may stand for a record with these names, in order.
    whole
        Whether a record must hold these columns and no others.
    """

    columns: Names
    whole: bool = False

    @classmethod
    def like(cls, record: Any) -> RecordReader:
        """Return the reader of all that this record holds: names, positions or attributes."""
        return cls(fields_of(record), whole=True)

    @property
    def is_plain(self) -> bool:
        """Whether the columns are just the first positions."""
        return self.columns == tuple(range(len(self.columns)))

    def read(self, records: Any) -> dict[Hashable, list[Any]]:
        """Return each column's values, or raise `BadItem`."""
        if isinstance(records, Frame) and len(records):
            places = self._places(records.columns, 0)
            values = [records.values[:, place].tolist() for place in places]
        else:
            rows = [self._values(record, position) for position, record in enumerate(records)]
            values = [[row[place] for row in rows] for place in range(len(self.columns))]
        return dict(zip(self.columns, values, strict=True))

    def _values(self, record: Any, position: int) -> list[Any]:
        if type(record) is dict and (not self.whole or len(record) == len(self.columns)):
            try:
                return [record[column] for column in self.columns]
            except KeyError:
                pass
        if (names := names_in(record)) is not None:
            values, by_position = values_in(record), not isinstance(record, Mapping)
            return [values[place] for place in self._places(names, position, by_position)]
        if is_sequence(record):
            return [record[place] for place in self._plain_places(len(record), position)]
        for column in self.columns:
            if (
                not isinstance(column, str)
                or isinstance(record, str)
                or not hasattr(record, column)
            ):
                problem = f"is not a record with the field {column!r}"
                raise BadItem(position, problem, InvalidTypeError)
        return [getattr(record, str(column)) for column in self.columns]

    def _places(self, names: Names, position: int, by_position: bool = True) -> list[int]:
        if self.whole and len(names) > len(self.columns):
            raise BadItem(position, f"has more fields than {brief(list(self.columns))}")
        places, where, count = [], _where(names), len(names)
        for column in self.columns:
            if (place := where.get(column)) is not None:
                places.append(place)
            elif column in where:
                raise BadItem(position, f"has several fields named {column!r}")
            elif by_position and isinstance(column, int) and -count <= column < count:
                places.append(column)
            else:
                raise BadItem(position, f"lacks the field {column!r}; None marks a missing value")
        return places

    def _plain_places(self, length: int, position: int) -> Sequence[Any]:
        numbered = all(isinstance(column, int) for column in self.columns)
        if length != len(self.columns) and (self.whole or not numbered):
            expected = ", ".join(map(repr, self.columns))
            raise BadItem(position, f"has {length} values; expected the fields {expected}")
        return self._places(tuple(range(length)), position) if numbered else range(length)
