"""Turns what users pass as items or queries into a sequence that the core can hold.

A *collection* is a list, a read-only array, a `Frame` or `SparseRows`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import BadItem, InvalidTypeError, brief
from metricspace.core.items.frames import Frame, Row, SparseRows

_EXACT_IN_FLOAT = 2**53


def as_collection(items: Any, what: str, *, own: bool, fields: bool = False) -> Any:
    """Return `items` as a collection; with `own`, one that the caller can no longer change.

    With `fields`, each of a DataFrame's columns keeps its own type.
    """
    if type(items) is list:
        return items.copy()
    if isinstance(items, (str, bytes, bytearray)):
        raise InvalidTypeError(
            f"{what} must be a collection, not the single string {brief(items)}; put it in a list"
        )
    if isinstance(items, (Frame, SparseRows)):
        return protected(copy.deepcopy(items)) if own else items
    if hasattr(items, "tocsr") and items.ndim == 2:
        matrix = items.tocsr(copy=True)
        matrix.sum_duplicates()
        return SparseRows(matrix)
    if hasattr(items, "columns") and hasattr(items, "to_numpy"):
        return _frame(items, fields)
    if isinstance(items, np.ma.MaskedArray) and np.ma.is_masked(items):
        items = np.ma.filled(items.astype(np.result_type(items, np.float32)), np.nan)
    if hasattr(items, "__array__"):
        values = np.asarray(items)
        if values.ndim == 1 and values.dtype.kind in "OUST":
            return values.tolist()
        if values.ndim:
            return read_only(np.array(values, order="C", copy=own or None))
    elif isinstance(items, Iterable) or hasattr(items, "__getitem__"):
        return list(items)
    raise InvalidTypeError(f"{what} must be an iterable, not {brief(items)}")


def protected(items: Any) -> Any:
    """Return a collection whose arrays are read-only, as unpickled ones are not."""
    if isinstance(items, Frame):
        return attrs.evolve(items, values=read_only(items.values))
    return read_only(items) if isinstance(items, np.ndarray) else items


def _frame(table: Any, fields: bool) -> Frame:
    values, dtypes = table.to_numpy(), list(map(str, getattr(table, "dtypes", ())))
    is_mixed = len({dtype.lower().lstrip("u").rstrip("0123456789") for dtype in dtypes}) > 1
    # Integer columns beside float ones would be rounded.
    is_rounded = is_mixed and values.dtype.kind == "f" and (np.abs(values) >= _EXACT_IN_FLOAT).any()
    if values.dtype != object and (
        is_rounded or (fields and is_mixed) or values.dtype.kind in "mM"
    ):
        is_polars = hasattr(table, "iter_rows")
        values = (
            np.array(table.rows(), object).reshape(table.shape)
            if is_polars
            else table.to_numpy(dtype=object)
        )
    types = zip(table.columns, dtypes, strict=False)
    categorical = tuple(name for name, kind in types if kind.lower().startswith(("categ", "enum")))
    return Frame(read_only(np.array(values, order="C")), tuple(table.columns), categorical)


def labels_of(item: Any) -> tuple[Any, ...] | None:
    """Return the names of a row's values, if it is a `Row` or a Series that has some."""
    is_series = hasattr(item, "keys") and hasattr(item, "to_numpy")
    labels = item.columns if isinstance(item, Row) else tuple(item.keys()) if is_series else ()
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def has_more_than(items: Any, columns: tuple[Any, ...]) -> bool:
    """Tell whether `in_columns`, having matched these items, left any of their values out."""
    if isinstance(items, list):
        return any(
            getattr(item, "size", 0) > len(columns) or len(item) > len(columns) for item in items
        )
    return isinstance(items, Frame) and len(items.columns) > len(columns)


def in_columns(items: Any, columns: tuple[Any, ...], *, fields: bool) -> Any:
    """Match items that have column names to `columns`, and name the values of those that do not.

    With `fields`, values keep their types, and an item that lacks a column is left as it is, for a
    key or metric that may not need it.
    """
    if isinstance(items, Frame):
        places = _places(items.columns, columns, 0, fields)
        if places is None or items.columns == columns:
            return items
        return Frame(
            read_only(np.ascontiguousarray(items.values[:, places])), columns, items.categorical
        )
    if isinstance(items, list):
        rows = [_values(item, columns, place, fields) for place, item in enumerate(items)]
        if not rows or any(row is None for row in rows):
            return items
        items = read_only(_table(rows, fields))
    fits = isinstance(items, np.ndarray) and items.shape[1:] == (len(columns),)
    return Frame(items, columns) if fits else items


def _places(
    names: tuple[Any, ...], columns: tuple[Any, ...], position: int, partial: bool
) -> list[int] | None:
    if names == columns:
        return list(range(len(names)))
    missing = [column for column in columns if column not in names]
    if missing and partial:
        return None
    if missing:
        raise BadItem(position, f"lacks the column {missing[0]!r}; expected {brief(columns)}")
    if any(names.count(column) > 1 or columns.count(column) > 1 for column in columns):
        raise BadItem(position, "cannot be matched by name, because a column name repeats")
    return [names.index(column) for column in columns]


def _values(item: Any, columns: tuple[Any, ...], position: int, partial: bool) -> list[Any] | None:
    """Return one item's values in the order of `columns`, or None if it is not such a row."""
    if hasattr(item, "columns") and hasattr(item, "to_numpy") and len(item) == 1:
        item = _frame(item, True)[0]
    if isinstance(item, Row) and item.columns:
        names, values = item.columns, list(item)
    elif isinstance(item, Mapping):
        names, values = tuple(item), list(item.values())
    elif hasattr(item, "keys") and hasattr(item, "to_numpy"):
        names, values = tuple(item.keys()), list(item)
    elif set(columns) <= set(getattr(item, "_fields", ())):
        names, values = item._fields, list(item)
    else:
        is_row = isinstance(item, (list, tuple)) or np.ndim(item) == 1
        return list(item) if is_row and len(item) == len(columns) else None
    places = _places(names, columns, position, partial)
    return None if places is None else [values[place] for place in places]


def _table(rows: list[Any], fields: bool) -> np.ndarray:
    numeric: Any = (int, float, np.number, np.bool_)
    values = [value for row in rows for value in row]
    are_numbers = all(
        isinstance(value, numeric) and abs(value) < _EXACT_IN_FLOAT for value in values
    )
    if are_numbers and not (fields and len(set(map(type, values))) > 1):
        return np.array(rows)
    return np.fromiter(values, object).reshape(len(rows), -1)


def take(items: Any, positions: np.ndarray) -> Any:
    """Return the items at `positions`, as a collection of the same kind."""
    if isinstance(items, list):
        return [items[position] for position in positions.tolist()]
    return protected(items[positions])
