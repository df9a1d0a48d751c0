"""``precomputed``: distances looked up in a table.

An item is packed as its column and the place where its row starts. A query that brings its own
distances is packed as -1 and then those.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import compiled

Names = tuple[Hashable, ...]

_SUMMARY = "Distances looked up in a table"
_OWN_ROW = -1.0
_ROUNDING = 1e-6
_ROWS_AT_ONCE = 256
_STORABLE = (np.ndarray, list, tuple, type(None))


@compiled
def _look_up(query: np.ndarray, item: np.ndarray, table: np.ndarray, limit: float) -> float:
    column = np.int64(item[0])
    if query[0] == _OWN_ROW:
        return query[1 + column]
    return np.float64(table[np.int64(query[1]) + column])


class Lookup(ms.Kernel):
    """Finds each item's place in a square table."""

    distance = _look_up

    def __init__(
        self, table: np.ndarray, places: dict[Hashable, int] | None, columns: Names, items: Any
    ) -> None:
        self.constants, self._size = table.reshape(-1), len(table)
        self._places, self._columns = places, columns

    def _labeled(self, item: Any) -> int | None:
        try:
            return self._places.get(item) if self._places else None
        except TypeError:
            return None

    def _place(self, item: Any, position: int) -> list[float]:
        if self._places is not None:
            place = self._labeled(item)
            problem = "is not one of the table's labels"
        else:
            is_whole = isinstance(item, (int, np.integer)) and not isinstance(item, bool)
            place = int(item) if is_whole and 0 <= item < self._size else None
            problem = f"is not a row number from 0 to {self._size - 1}"
        if place is None:
            raise ms.BadItem(position, problem)
        return [place, place * self._size]

    def _by_label(self, query: Any, position: int) -> Any:
        """Put a query's distances in the table's order, if both have names."""
        if (named := ms.named_values(query)) is None:
            return query
        names, values = named
        if (order := ms.name_order(self._columns, names)) is not None:
            return [values[place] for place in order]
        if _are_numbered(names) or _are_numbered(self._columns):
            return values
        raise ms.BadItem(position, "has other names than the table's columns")

    def _query_row(self, query: Any, position: int) -> Any:
        is_row = hasattr(query, "__len__") and not isinstance(query, (str, bytes))
        if not is_row or self._labeled(query) is not None:
            return self._place(query, position)
        row = _numbers(self._by_label(query, position))
        if row is None or row.shape != (self._size,):
            raise ms.BadItem(position, f"is not a row of {self._size} distances")
        return np.append(_OWN_ROW, row)

    def pack(self, items: Any) -> np.ndarray:
        rows = [self._place(item, position) for position, item in enumerate(items)]
        return np.array(rows, np.float64).reshape(-1, 2)

    def pack_queries(self, queries: Any) -> ms.Ragged:
        rows = [self._query_row(query, position) for position, query in enumerate(queries)]
        return ms.Ragged.from_lengths(np.concatenate([[], *rows]), list(map(len, rows)))

    def seconds(self, length: float) -> float:
        return costs.JUMP


def _numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _are_numbered(names: Names) -> bool:
    return names == tuple(range(len(names)))


def _read(table: Any, labels: Names | None) -> tuple[np.ndarray, Names]:
    """Return the square table, and its columns' names. Rows and columns are in one order."""
    if not ms.is_table(table):
        square = _square(_numbers(table))
        return square, labels or tuple(range(len(square)))
    frame = ms.as_table(table).rows()
    square, columns = _square(_numbers(frame.values)), frame.columns
    own = ms.row_labels(table)
    rows = tuple(range(len(square)) if own is None else own)
    if (order := ms.name_order(rows, columns)) is not None:
        square, columns = square[:, order], rows
    elif not _are_numbered(rows) and not _are_numbered(columns):
        raise ms.InvalidValueError(
            "the table's rows and columns have different labels; if they are in one order all the "
            "same, pass table.to_numpy()"
        )
    if labels is None:
        return square, rows if _are_numbered(columns) else columns
    # Unless the rows have these labels of their own, they take them in order.
    if not _are_numbered(rows) and (order := ms.name_order(labels, rows)) is not None:
        square = square[np.ix_(order, order)]
    elif not _are_numbered(columns) and (order := ms.name_order(labels, columns)) is not None:
        square = square[:, order]
    return square, labels


def _square(given: np.ndarray | None) -> np.ndarray:
    """Return a square table of floats that nobody else can change."""
    if given is not None:
        dtype = np.float32 if given.dtype == np.float32 else np.float64
        if given.ndim == 2 and 0 < len(given) == given.shape[1]:
            is_frozen = given.flags.owndata and not given.flags.writeable
            return (np.asarray if is_frozen else np.array)(given, dtype, order="C")
        size = (1 + math.isqrt(1 + 8 * given.size)) // 2
        if given.ndim == 1 and size * (size - 1) // 2 == len(given):
            table, upper = np.zeros((size, size), dtype), ~np.tri(size, dtype=bool)
            table[upper] = table.T[upper] = given
            return table
    raise ms.InvalidValueError(
        "table must be a dense square table of numbers, or its upper triangle as pdist returns it"
    )


def _names(given: Any, what: str) -> Names:
    with contextlib.suppress(TypeError):
        hash(names := tuple(ms.as_collection(given, what, own=False)))
        return names
    raise ms.InvalidValueError(f"{what} must be a list of distinct hashable values")


def _require_distances(table: np.ndarray) -> None:
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        for row, column in np.argwhere(~(rows >= -_ROUNDING))[:1] + np.array([start, 0]):
            raise ms.DistanceError(
                f"table[{row}, {column}] is {table[row, column]}; a distance must be a number from "
                "0 to infinity"
            )


def _symmetric(table: np.ndarray, geometry: str, tolerance: float) -> np.ndarray:
    """Return the table with mirrored entries within `tolerance` of each other, or raise.

    A distance near 0 often comes from subtracting large numbers, and has their rounding error. Such
    a pair takes the smaller of its two values, since searches allow only for relative errors.
    """
    sample = table[:: 1 + len(table) // _ROWS_AT_ONCE]
    usual = sample[(sample > 0) & (sample < np.inf)]
    noise, given = tolerance * np.quantile(usual, 0.5, method="lower") if usual.size else 0.0, table
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = given[start : start + _ROWS_AT_ONCE]
        mirror = np.maximum(given[:, start : start + _ROWS_AT_ONCE].T, 0)
        lopsided = rows * (1 - tolerance) > mirror * (1 + tolerance)
        if not lopsided.any():
            continue
        for row, column in np.argwhere(lopsided & (rows > mirror + noise))[:1] + np.array(
            [start, 0]
        ):
            raise ms.GeometryError(
                f"the table is declared {geometry!r}, but table[{row}, {column}] is "
                f"{given[row, column]} and table[{column}, {row}] is {given[column, row]}"
            )
        table = given.copy() if table is given else table
        table[start : start + _ROWS_AT_ONCE][lopsided] = mirror[lopsided]
    return table


def precomputed(
    table: Any,
    labels: Sequence[Hashable] | None = None,
    geometry: str = "none",
    tolerance: float | None = None,
    columns: Sequence[Hashable] | None = None,
) -> ms.Metric:
    """Return the distances in a table: ``table[query, item]``.

    Items are row numbers. A query is one too, or a row of its own distances to them all.

    Parameters
    ----------
    table
        A square table, or its upper triangle as SciPy's ``pdist`` returns it. It is copied.
    labels
        What to call the rows, in place of their numbers.
    geometry, tolerance
        As for `Metric`. Symmetry is checked in full.
    columns
        The names by which a query's own distances are matched; by default the labels, or a
        DataFrame's own.
    """
    given = None if labels is None else _names(labels, "labels")
    square, names = _read(table, given)
    names = names if columns is None else _names(columns, "columns")
    if given is not None and not len(given) == len(set(given)) == len(square):
        raise ms.InvalidValueError(f"labels must be a list of {len(square)} distinct values")
    if len(names) != len(square):
        raise ms.InvalidValueError(f"columns must be a list of {len(square)} names")
    _require_distances(square)
    declared: dict[str, Any] = {"geometry": geometry}
    declared |= {} if tolerance is None else {"tolerance": tolerance}
    tolerance = ms.Metric(max, **declared).tolerance  # This checks both.
    if ms.reaches(geometry, "symmetric"):
        square = _symmetric(square, geometry, tolerance)
    places = given and {label: place for place, label in enumerate(given)}
    kernel = functools.partial(Lookup, np.ascontiguousarray(square), places or None, names)
    metric = ms.Metric.from_kernel(kernel, version=1, summary=_SUMMARY, **declared)
    if all(isinstance(each, _STORABLE) for each in (table, labels, columns)):
        return metric
    # A file cannot hold a DataFrame, so an index gets the same metric made of plain values.
    plain = {"table": square, "labels": given and list(given), "columns": list(names)}
    return attrs.evolve(metric, fit=lambda _: ms.get_metric("precomputed", **plain, **declared))
