"""Matches items to columns: by name where they have names, and otherwise by position."""

from __future__ import annotations

import itertools
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import BadItem, brief
from metricspace.core.items.exact import exact_array
from metricspace.core.items.frames import Frame, named_row
from metricspace.core.items.records import NEVER_NAMED, Names, is_sequence, lacking, places_of
from metricspace.core.items.tables import as_table, column_names, is_table, named_values


def in_columns(items: Any, columns: Names, *, fields: bool = False) -> Any:
    """Return a collection as a `Frame` of these columns, or raise `BadItem` if an item lacks one.

    Values that have no names are taken to be in this order. Items that are no such rows stay as
    they are, in a list. With `fields`, values keep their types, and an item that lacks a column
    stays as it is too, for a key or metric that may not need it.
    """
    if isinstance(items, list):
        return _from_list(items, columns, fields)
    if (names := column_names(items)) is None:
        fits = isinstance(items, np.ndarray) and items.shape[1:] == (len(columns),)
        return Frame(items, columns) if fits else items
    if (names == columns and isinstance(items, Frame)) or (fields and lacking(columns, names)):
        return items
    places = places_of(columns, names, 0)
    if isinstance(items, Frame) and (fields or items.values.dtype != object):
        values = read_only(np.ascontiguousarray(items.values[:, places]))
        return attrs.evolve(items, values=values, columns=columns)
    # The columns that are left may all be numbers.
    return as_table(items).select(columns).rows(fields=fields)


def _from_list(items: list[Any], columns: Names, fields: bool) -> Any:
    rows: list[Any] = items
    if set(map(type, items)) != {tuple} or set(map(len, items)) != {len(columns)}:
        rows = [_values(item, columns, position, fields) for position, item in enumerate(items)]
    if rows and all(rows):
        cells = exact_array(list(itertools.chain.from_iterable(rows)), mix=not fields)
        return Frame(read_only(cells.reshape(len(rows), -1)), columns)
    if not any(rows):
        return items
    return [
        item if row is None else named_row(read_only(exact_array(row, mix=not fields)), columns)
        for item, row in zip(items, rows, strict=True)
    ]


def _values(item: Any, columns: Names, position: int, partial: bool) -> list[Any] | None:
    """Return one item's values in the order of `columns`, or None if it is not such a row."""
    if (named := None if type(item) in NEVER_NAMED else named_values(item)) is None:
        is_row = is_sequence(item) or (not is_table(item) and np.ndim(item) == 1)
        return list(item) if is_row and len(item) == len(columns) else None
    names, values = named
    if names == columns or (isinstance(item, tuple) and _are_renamed(names, columns)):
        return values
    if partial and lacking(columns, names):
        return None
    return [values[place] for place in places_of(columns, names, position)]


def _are_renamed(names: Names, columns: Names) -> bool:
    """A named tuple calls a column ``_3`` if its name is no identifier, as in ``itertuples``."""
    return len(names) == len(columns) and all(
        name in (column, f"_{place}")
        for place, (name, column) in enumerate(zip(names, columns, strict=True))
    )


def text_names(items: Any) -> Names | None:
    """Return the first item's names if all are text, as a Series' numbers or dates are not."""
    first = items[0] if isinstance(items, list) and items else items
    names = None if isinstance(items, list) and is_table(first) else column_names(first)
    return names if names and all(isinstance(name, str) for name in names) else None


def first_with_more(items: Any, columns: Names) -> int | None:
    """Return the position of an item of which `in_columns` leaves values out, if there is one."""
    if not isinstance(items, list):
        return 0 if len(column_names(items) or ()) > len(columns) else None
    widths = (len(column_names(item) or ()) for item in items)
    return next((place for place, width in enumerate(widths) if width > len(columns)), None)


def require_no_more(items: Any, columns: Names) -> None:
    """Refuse records that hold more than the first, since it alone would decide what counts."""
    if (position := first_with_more(items, columns)) is not None:
        extra = lacking(column_names(items[position]) or (), columns)
        raise BadItem(position, f"has the columns {brief(extra)}, which the first item lacks")


def as_records(items: Any) -> Any:
    """Return a collection in which each table of one row has become that row."""
    if not isinstance(items, list) or NEVER_NAMED.issuperset(map(type, items)):
        return items
    if not any(map(is_table, {type(item): item for item in items}.values())):
        return items
    return [_only_row(item, position) for position, item in enumerate(items)]


def _only_row(item: Any, position: int) -> Any:
    if not is_table(item):
        return item
    if len(rows := as_table(item).rows(fields=True)) != 1:
        problem = f"is a table of {len(rows):,} rows; for many queries, call nearest_batch"
        raise BadItem(position, problem)
    return rows[0]
