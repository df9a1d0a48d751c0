"""`Table`: anything tabular, as named and exactly typed columns. Nothing else interprets tables."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import BadItem, InvalidTypeError, InvalidValueError, brief
from metricspace.core.items.columns import Column, as_column, from_series
from metricspace.core.items.exact import common_dtype
from metricspace.core.items.frames import Frame
from metricspace.core.items.records import (
    Names,
    RecordReader,
    fields_of,
    names_in,
    places_of,
    values_in,
)


class Table:
    """Named columns of one length. Make one with `as_table`.

    A column is converted when it is first used. A table can be an index's items, or its queries.
    """

    def __init__(
        self,
        names: Iterable[Hashable],
        size: int,
        read: Callable[[int], Column],
        block: Callable[[], np.ndarray | None] = lambda: None,
    ) -> None:
        """`read` gives the column at a position; `block` all at once, if they share a dtype."""
        self.names: Names = tuple(names)
        self._size, self._read, self._block = size, functools.cache(read), block

    def __len__(self) -> int:
        return self._size

    def __contains__(self, name: Hashable) -> bool:
        return name in self.names

    def __getitem__(self, name: Hashable) -> Column:
        return self._read(self._places([name])[0])

    def __repr__(self) -> str:
        return f"<Table of {self._size:,} rows: {brief(list(self.names))}>"

    def _places(self, names: Sequence[Hashable]) -> list[int]:
        try:
            return places_of(tuple(names), self.names, 0)
        except BadItem as bad:
            raise InvalidValueError(f"the table {bad.problem}") from None

    def select(self, names: Iterable[Hashable]) -> Table:
        """Return a table of these columns, in this order."""
        places = self._places(names := tuple(names))
        return Table(names, self._size, lambda place: self._read(places[place]))

    def renamed(self, names: Iterable[Hashable]) -> Table:
        """Return the same columns under other names."""
        if len(names := tuple(names)) != len(self.names):
            raise InvalidValueError(f"{brief(names)} cannot name {len(self.names)} columns")
        return Table(names, self._size, self._read, self._block)

    def take(self, positions: Any) -> Table:
        """Return some rows, chosen by a slice, an array of positions or a mask."""

        def read(place: int) -> Column:
            column = self._read(place)
            return Column(column.values[positions], column.is_category, column.order)

        return Table(self.names, len(np.broadcast_to(0, self._size)[positions]), read)

    def rows(self, *, fields: bool = False) -> Frame:
        """Return a copy of the rows: of numbers if one dtype holds all exactly, or of objects.

        With `fields`, each value keeps its column's type: integers beside floats stay integers.
        """
        if (block := self._block()) is not None:
            return Frame(read_only(np.array(block, order="C")), self.names)
        columns = list(map(self._read, range(len(self.names))))
        arrays = [column.values if fields else column.numbers() for column in columns]
        dtype = common_dtype(arrays)
        if dtype is None or (fields and len({column.kind for column in columns}) > 1):
            dtype, arrays = np.dtype(object), [column.values for column in columns]
        values = np.empty((self._size, len(arrays)), dtype)
        for place, array in enumerate(arrays):
            values[:, place] = array
        named = zip(self.names, columns, strict=True)
        categories = {name: column.order for name, column in named if column.is_category}
        return Frame(read_only(values), self.names, categories)


def is_table(value: Any) -> bool:
    """Tell whether a value is a DataFrame, an Arrow table or stream, or a structured array."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.names is not None
    kind: Any = type(value)
    return _is_table_type(kind)


@functools.lru_cache(256)
def _is_table_type(kind: type) -> bool:
    has = functools.partial(hasattr, kind)
    is_data_frame = has("columns") and (has("dtypes") or has("schema"))
    # A single column is a stream too, but one that NumPy can read.
    is_stream = has("__arrow_c_stream__") and not has("__array__")
    return kind in (Table, Frame) or is_data_frame or is_stream


def column_names(value: Any) -> Names | None:
    """Return the names of a table's columns or of one record's values, or None if it has none."""
    if not is_table(value):
        return names_in(value)
    if isinstance(value, np.ndarray):
        return value.dtype.names
    kind = type(value)
    if hasattr(kind, "collect_schema"):
        return tuple(value.collect_schema())
    if hasattr(kind, "schema"):
        return tuple(value.schema.names)
    return tuple(value.columns) if hasattr(kind, "columns") else as_table(value).names


def named_values(record: Any) -> tuple[Names, list[Any]] | None:
    """Return the names and values of a record that has names, or of a table's only row."""
    if is_table(record):
        table = as_table(record)
        if len(table) != 1:
            return None
        record = table.rows(fields=True)[0]
    names = names_in(record)
    return None if names is None else (names, values_in(record))


def as_table(value: Any, what: str = "table") -> Table:
    """Return anything tabular as a `Table`, or raise an error that calls it `what`.

    That is a pandas or polars DataFrame, an Arrow table, batch or stream, a structured or 2-D
    array, a list of records, or a mapping from names to columns. Columns that have no names are
    numbered from 0.
    """
    if isinstance(value, Table):
        return value
    if isinstance(value, Frame):
        return _from_frame(value)
    if isinstance(value, Mapping):
        return _from_columns(value, what)
    if isinstance(value, np.ndarray) and is_table(value):
        return _from_columns({name: value[name] for name in value.dtype.names or ()}, what)
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return _from_columns(dict(enumerate(value.T)), what)
    if is_table(value):
        return _from_library(value, what)
    if isinstance(value, (list, tuple, Iterator)):
        return _from_records(list(value), what)
    raise InvalidTypeError(f"{what} must be a DataFrame or a list of records, not {brief(value)}")


def _from_frame(frame: Frame) -> Table:
    def read(place: int) -> Column:
        name, values = frame.columns[place], frame.values[:, place]
        column = as_column(values.tolist() if values.dtype == object else values, name)
        return Column(column.values, name in frame.categories, frame.categories.get(name))

    return Table(frame.columns, len(frame), read)


def _from_columns(given: Mapping[Hashable, Any], what: str) -> Table:
    names, columns = tuple(given), list(given.values())
    sizes = [len(column) if hasattr(column, "__len__") else 0 for column in columns]
    for name, column, size in zip(names, columns, sizes, strict=True):
        if isinstance(column, (str, bytes)) or not hasattr(column, "__len__"):
            raise InvalidTypeError(
                f"{what} must map names to columns, but {name!r} is the one value {brief(column)}"
            )
        if size != sizes[0]:
            raise InvalidValueError(
                f"{what} has {sizes[0]:,} values of {names[0]!r}, but {size:,} of {name!r}"
            )
    return Table(names, max(sizes, default=0), lambda at: as_column(columns[at], names[at]))


def _from_records(records: list[Any], what: str) -> Table:
    try:
        names = fields_of(records[0]) if records else ()
        columns = RecordReader(names, whole=True).read(records)
    except BadItem as bad:
        raise bad.named(f"row {bad.position} of {what}", records[bad.position]) from None
    return _from_columns(columns, what)


def _from_library(value: Any, what: str) -> Table:
    import narwhals.stable.v2 as nw

    names = None
    if hasattr(type(value), "set_axis") and not value.columns.is_unique:
        # pandas allows a name to repeat, which does no harm until that name is asked for.
        names, value = tuple(value.columns), value.set_axis(range(value.shape[1]), axis=1)
    try:
        frame = nw.from_native(value, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        elif not isinstance(frame, nw.DataFrame):
            has_arrow = importlib.util.find_spec("pyarrow") is not None
            frame = nw.from_arrow(value, backend="pyarrow" if has_arrow else "polars")
    except (nw.exceptions.DuplicateError, TypeError, ModuleNotFoundError) as error:
        problem = " ".join(str(error).split())
        raise InvalidTypeError(f"{what} cannot be read as a table: {problem}") from None
    keys = frame.columns

    def block() -> np.ndarray | None:
        # A wide table of one dtype takes far longer column by column.
        dtypes = set(frame.schema.values())
        if len(dtypes) != 1:
            return None
        (dtype,) = dtypes
        is_narrow = dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)
        kinds = "f" if dtype.is_float() else "iu" if is_narrow else "b" * (dtype == nw.Boolean)
        # A null turns integers into floats, and other columns into objects.
        return values if kinds and (values := frame.to_numpy()).dtype.kind in kinds else None

    def read(place: int) -> Column:
        return from_series(frame.get_column(keys[place]), (names or keys)[place])

    return Table(names or keys, len(frame), read, block)
