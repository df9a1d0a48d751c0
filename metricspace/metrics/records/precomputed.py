"""``precomputed``: distances looked up in a table.

An item is packed as its column and the place where its row starts. A query that brings its own
distances is packed as -1 and then those.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled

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

    def __init__(self, table: np.ndarray, places: dict[Hashable, int] | None, items: Any) -> None:
        self.constants, self._size, self._places = table.reshape(-1), len(table), places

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
        """Put a query's distances in the table's order, if both have labels."""
        names = list(query.keys() if hasattr(query, "keys") else getattr(query, "columns", ()))
        if self._places is None or not names:
            return query
        values = list(query.values()) if isinstance(query, Mapping) else list(query)
        if len(names) == self._size and set(names) == self._places.keys():
            return np.array(values)[np.argsort([self._places[name] for name in names])]
        if names == list(range(len(names))):
            return values
        raise ms.BadItem(position, "has other names than the table's labels")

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
        return 1e-8


def _numbers(values: Any) -> np.ndarray | None:
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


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


def _places(labels: Any, size: int) -> dict[Hashable, int]:
    with contextlib.suppress(TypeError):
        if len(labels) == size == len(places := dict(zip(labels, range(size), strict=False))):
            return places
    raise ms.InvalidValueError(f"labels must be a list of {size} distinct hashable values")


def _require_valid(table: np.ndarray, geometry: str, tolerance: float) -> None:
    for start in range(0, len(table), _ROWS_AT_ONCE):
        rows = table[start : start + _ROWS_AT_ONCE]
        corner = np.array([start, 0])
        for row, column in np.argwhere(~(rows >= -_ROUNDING))[:1] + corner:
            raise ms.DistanceError(
                f"table[{row}, {column}] is {table[row, column]}; a distance must be a number from "
                "0 to infinity"
            )
        if not ms.reaches(geometry, "symmetric"):
            continue
        mirror = table[:, start : start + _ROWS_AT_ONCE].T
        lopsided = rows * (1 - tolerance) > np.maximum(mirror, 0) * (1 + tolerance)
        for row, column in np.argwhere(lopsided)[:1] + corner:
            raise ms.GeometryError(
                f"the table is declared {geometry!r}, but table[{row}, {column}] is "
                f"{table[row, column]} and table[{column}, {row}] is {table[column, row]}"
            )


def precomputed(
    table: Any,
    labels: Sequence[Hashable] | None = None,
    geometry: str = "none",
    tolerance: float | None = None,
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
    """
    square = _square(_numbers(table))
    places = None if labels is None else _places(labels, len(square))
    metric = ms.Metric.from_kernel(
        functools.partial(Lookup, square, places),
        version=1,
        geometry=geometry,
        summary="Distances looked up in a table",
        **({} if tolerance is None else {"tolerance": tolerance}),
    )
    _require_valid(square, geometry, metric.tolerance)
    if all(isinstance(given, _STORABLE) for given in (table, labels)):
        return metric
    # A file cannot hold a DataFrame, so an index gets the same metric made of plain values.
    plain = {"table": square, "labels": places and list(places)}
    settings = {"geometry": geometry, "tolerance": tolerance}
    return attrs.evolve(metric, fit=lambda _: ms.get_metric("precomputed", **plain, **settings))
