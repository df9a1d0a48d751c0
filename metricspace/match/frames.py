"""Builds results in the library that the user's table came from. No value changes on the way."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import metricspace as ms

NO_ROW = -1


def require_room(table: Any, what: str, column: str) -> None:
    """Refuse, before any work, a table to which the result's column could not be added."""
    if not ms.is_table(table) or isinstance(table, (np.ndarray, ms.Table, ms.Frame)):
        raise ms.InvalidTypeError(
            f"{what} must be a pandas, polars or Arrow table, not {type(table).__name__}"
        )
    if column in (ms.column_names(table) or ()):
        raise ms.InvalidValueError(f"{what} has a column {column!r}, as the result will; rename it")


def in_memory(table: Any) -> Any:
    """Return a lazy or streamed table as one that can be read twice; any other as it is."""
    if _library(table) == "polars":
        return table.collect() if hasattr(type(table), "collect") else table
    is_foreign = _library(table) != "pandas" and hasattr(table, "__arrow_c_stream__")
    return _arrow().table(table) if is_foreign else table


def joined(
    left: Any, right: Any, left_rows: np.ndarray, right_rows: np.ndarray, distances: np.ndarray
) -> Any:
    """Return those rows side by side, and then `distances`. `NO_ROW` gives nulls."""
    library, names = _library(left), list(ms.column_names(left) or ())
    if _library(right) != library or library == "pyarrow":
        right = _converted(_taken(_as_arrow(right), right_rows), library)
    else:
        right = _taken(right, right_rows)
    own = _free_names(ms.column_names(right) or (), [*names, "distance"])
    left = _taken(left, left_rows)
    if library == "pandas":
        # Both are our own copies, and `set_axis` or `assign` would copy every column again.
        right.columns, right.index = own, left.index
        both = ms.require("pandas", "pandas").concat([left, right], axis=1)
        both["distance"] = distances
        return both
    if library == "polars":
        both = left.hstack(right.rename(dict(zip(right.columns, own, strict=True))))
    else:
        both = _arrow().table([*left.columns, *right.columns], names=[*names, *own])
    return with_column(both, "distance", distances, right_rows == NO_ROW)


def with_column(table: Any, name: str, values: np.ndarray, gaps: np.ndarray | None = None) -> Any:
    if _library(table) == "pandas":
        return table.assign(**{name: values})
    column = _arrow().array(values, mask=gaps)
    if _library(table) == "polars":
        return table.with_columns(**{name: ms.require("polars", "polars").from_arrow(column)})
    return table.append_column(name, column)


def _library(table: Any) -> str:
    packages = (kind.__module__.partition(".")[0] for kind in type(table).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def _arrow() -> Any:
    import pyarrow

    return pyarrow


def _free_names(names: Sequence[Hashable], taken: Sequence[Hashable]) -> list[Hashable]:
    used, free = {*taken, *names}, []
    for name in names:
        if name in taken:
            while name in used:
                name = f"{name}_right"
            used.add(name)
        free.append(name)
    return free


def _taken(table: Any, rows: np.ndarray) -> Any:
    gaps = rows == NO_ROW
    if _library(table) == "pyarrow":
        return table.take(_arrow().array(rows, mask=gaps))
    if _library(table) == "polars":
        polars = ms.require("polars", "polars")
        return table.select(polars.all().gather(polars.Series(rows).replace(NO_ROW, None)))
    is_numbered = table.index.equals(ms.require("pandas", "pandas").RangeIndex(len(table)))
    if not gaps.any():
        taken = table.take(rows)
        return taken.reset_index(drop=True) if is_numbered else taken
    table = table.reset_index(drop=True)
    # A gap would turn whole numbers into floats, and round the large ones.
    for place, dtype in enumerate(table.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "iub":
            table.isetitem(place, table.iloc[:, place].convert_dtypes())
    return table.reindex(rows)


def _as_arrow(table: Any) -> Any:
    if _library(table) == "pandas":
        return _arrow().Table.from_pandas(table, preserve_index=False)
    if _library(table):
        return table.to_arrow() if _library(table) == "polars" else table
    table = ms.as_table(table, "right")
    return _arrow().table({str(name): table[name].tolist() for name in table.names})


def _converted(table: Any, library: str) -> Any:
    if library != "pandas":
        return ms.require("polars", "polars").from_arrow(table) if library == "polars" else table
    frame, types = table.to_pandas(integer_object_nulls=True), _arrow().types
    for place, column in enumerate(table.columns):
        if column.null_count and (types.is_integer(column.type) or types.is_boolean(column.type)):
            plain = np.zeros(0, column.type.to_pandas_dtype())
            nullable = {column.type: ms.require("pandas", "pandas").array(plain).dtype}
            frame.isetitem(place, column.to_pandas(types_mapper=nullable.get).array)
    return frame
