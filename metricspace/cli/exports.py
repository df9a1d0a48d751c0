"""Results as Parquet files and Excel workbooks.

Both need every field and its type before their first row, so batches wait in a temporary file.
"""

from __future__ import annotations

import contextlib
import datetime
import decimal
import math
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

import metricspace as ms
from metricspace.writing import as_text, plain

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
# What XML cannot hold, and text that looks like a workbook's escape for it.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def as_lists(fields: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return fields that may be Arrow or NumPy arrays as lists of Python values."""
    arrays = ms.as_table(
        {name: c for name, c in fields.items() if isinstance(c, pa.Array)} or {0: []}
    )
    return {
        name: arrays[name].tolist()
        if name in arrays
        else c.tolist()
        if isinstance(c, np.ndarray)
        else c
        for name, c in fields.items()
    }


class _Spool:
    """Batches of results in a file. Iterating gives each with all the `names`."""

    def __init__(self, file: IO[bytes], most_rows: float) -> None:
        self._file, self._most_rows = file, most_rows
        self._sizes: list[int] = []
        self.names: dict[str, None] = {}

    def add(self, fields: dict[str, Any]) -> None:
        self.names |= dict.fromkeys(fields)
        self._sizes.append(len(next(iter(fields.values()))))
        if (most := self._most_rows) < math.inf and (
            sum(self._sizes) > most or len(self.names) > _SHEET_COLUMNS
        ):
            raise ms.LimitError(
                f"a sheet holds {most:,} rows of {_SHEET_COLUMNS:,} columns; write .parquet or .csv"
            )
        pickle.dump(fields, self._file)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._file.seek(0)
        for size in self._sizes:
            fields = pickle.load(self._file)
            yield {name: fields.get(name, [None] * size) for name in self.names}


@contextlib.contextmanager
def exporting(path: Path, file_format: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that takes batches of results, and write them all to `path` at the end."""
    with tempfile.TemporaryFile() as file:
        spool = _Spool(file, _SHEET_ROWS - 1 if file_format == "xlsx" else math.inf)
        yield spool.add
        WRITERS[file_format](spool, path)


def _write_parquet(spool: _Spool, path: Path) -> None:
    import pyarrow.parquet

    types: dict[str, set[pa.DataType]] = {name: set() for name in spool.names}
    for fields in spool:
        for name, cells in fields.items():
            types[name].add(_typed(cells).type)
    schema = pa.schema({name: _common(kinds - {pa.null()}) for name, kinds in types.items()})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for fields in spool:
            arrays = [_as_type(fields[field.name], field.type) for field in schema]
            writer.write_table(pa.table(arrays, schema=schema))


def _typed(cells: Any) -> pa.Array:
    """Return cells as their own type, or as text if no one type holds them exactly."""
    if not isinstance(cells, list):
        return cells if isinstance(cells, pa.Array) else pa.array(cells)
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} or (len(kinds) == 1 and kinds != {dict}):
        values = list(map(plain, cells)) if kinds & {set, frozenset, tuple} else cells
        for kind in (None, pa.uint64()) if kinds == {int} else (None,):
            with contextlib.suppress(ValueError, TypeError, OverflowError):
                return pa.array(values, kind)
    return _texts(cells)


def _texts(cells: list[Any]) -> pa.Array:
    encoded = [c if c is None else as_text(c).encode(errors="backslashreplace") for c in cells]
    return pa.array(encoded, pa.string())


def _common(kinds: set[pa.DataType]) -> pa.DataType:
    """Return a type for a field whose batches have these."""
    if kinds and kinds != {pa.int64(), pa.uint64()}:
        with contextlib.suppress(pa.ArrowException):
            schemas = [pa.schema({"": kind}) for kind in kinds]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    return pa.string()


def _as_type(cells: Any, kind: pa.DataType) -> pa.Array:
    array = _typed(cells)
    if array.type == kind or kind != pa.string():
        try:
            return array.cast(kind)
        except pa.ArrowInvalid as error:
            raise ms.InvalidValueError(f"a column mixes types, so write .jsonl: {error}") from None
    return _texts(as_lists({"": cells})[""])


def _write_workbook(spool: _Spool, path: Path) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, bool) or _is_sheet_time(value):
            return value
        # A sheet keeps 15 digits of a number, and openpyxl by itself would round floats too.
        is_number = _is_sheet_number(value)
        text = str(value) if is_number else as_text(value)
        text = _NEEDS_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
        if len(text) > _CELL_CHARACTERS:
            raise ms.LimitError(
                f"{text[:30]!r}... is longer than a cell's {_CELL_CHARACTERS:,} characters; "
                "leave its column out with --select, or write .parquet or .csv"
            )
        written = WriteOnlyCell(sheet, text)
        written.data_type = "n" if is_number else "s"  # So that "=1+1" is no formula.
        return written if text else None

    try:
        sheet.append(list(map(cell, spool.names)))
        for fields in spool:
            for row in zip(*as_lists(fields).values(), strict=True):
                sheet.append(list(map(cell, row)))
    finally:
        book.save(path)  # Also removes openpyxl's temporary file.


def _is_sheet_number(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | decimal.Decimal) and len(re.sub(r"\D", "", str(value))) <= 15


def _is_sheet_time(value: Any) -> bool:
    """A sheet has no time zones, no early dates and no exact fractions of a second."""
    is_time = isinstance(value, datetime.date | datetime.time) and not getattr(
        value, "tzinfo", None
    )
    return is_time and getattr(value, "year", 2000) > 1900 and "." not in value.isoformat()


WRITERS = {"parquet": _write_parquet, "xlsx": _write_workbook}
