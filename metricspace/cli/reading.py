"""Files of any format as blocks of `Rows`."""

from __future__ import annotations

import contextlib
import io
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs
import numpy as np
import numpy.lib.format as npy
import pyarrow as pa

from metricspace import InvalidValueError, LimitError, MetricSpaceError
from metricspace.cli.delimited import line_blocks, read_delimited
from metricspace.cli.header import UNNAMED, distinct_names
from metricspace.cli.layout import Layout
from metricspace.cli.rows import TEXT, WHOLE, Rows, objects
from metricspace.cli.startup import spare_pandas
from metricspace.textfiles import open_bytes

MAX_JSON_KEYS = 4096


def read_blocks(layout: Layout, wanted: Sequence[str] = ()) -> Iterator[Rows]:
    """Yield a file's rows, but not its empty ones. `wanted` are names that its header has."""
    spare_pandas()
    readers = {
        "text": lambda: _lines(layout, line_blocks(layout)),
        "csv": lambda: _without_padding(read_delimited(layout, wanted)),
        "xlsx": lambda: _without_padding(_sheet(layout, wanted)),
        "json": lambda: _by_key(_json_document(layout)),
        "jsonl": lambda: _by_key(_json_lines(layout, line_blocks(layout))),
        "parquet": lambda: _parquet(layout),
        "npy": lambda: _array(layout),
    }
    return filter(len, readers[layout.format.replace("tsv", "csv")]())


def _without_padding(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Leave out a table's empty rows, and the columns that have neither a name nor values."""
    padding = None
    for rows in blocks:
        empty = np.flatnonzero(rows.blank(*rows.columns) & ~np.isin(rows.lines, list(rows.faults)))
        unused = [n for n in rows.columns if n.startswith(UNNAMED) and rows.blank(n).all()]
        for name in (padding := unused if padding is None else padding):
            for at in np.flatnonzero(~rows.blank(name)).tolist():
                rows.faults[rows.lines[at]] = f"{rows.place(at, name)}: a value with no column name"
            del rows.columns[name]
        kept = rows.take(np.delete(np.arange(len(rows)), empty)) if len(empty) else rows
        yield attrs.evolve(kept, faults=rows.faults)


def _lines(layout: Layout, blocks: Iterable[tuple[int, bytes]]) -> Iterator[Rows]:
    for first_line, block in blocks:
        texts = objects(list(map(str.strip, block.decode().split("\n"))))
        filled = np.flatnonzero(texts)
        yield Rows(layout.name, first_line + filled, {WHOLE: texts[filled]})


def _json_lines(layout: Layout, blocks: Iterable[tuple[int, bytes]]) -> Iterator[Rows]:
    for rows in _lines(layout, blocks):
        values = rows.columns[WHOLE]
        for at, text in enumerate(values):
            try:
                values[at] = json.loads(text)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or deep")
                if text in ("[", "[{"):
                    cause += f"; for one JSON array, give {layout.prefix}input-format json"
                values[at], problem = None, f"expected one whole JSON value on the line: {cause}"
                rows.faults[rows.lines[at]] = f"{rows.place(at)}: {problem}"
        yield rows


def _json_document(layout: Layout) -> Iterable[Rows]:
    """Read one array or, since exports of objects by the line are often named .json too, those."""
    text = b"".join(block for _, block in line_blocks(layout, limit=np.inf))
    if not text.lstrip().startswith(b"["):
        return _json_lines(layout, [(1, text)])
    with _unusable(
        layout, f"JSON array (for one value a line, give {layout.prefix}input-format jsonl)"
    ):
        values = objects(json.loads(text))
    return [Rows(layout.name, np.arange(len(values)), {WHOLE: values}, unit="element")]


def _by_key(blocks: Iterable[Rows]) -> Iterator[Rows]:
    """Give JSON objects a column for each key."""
    keys: dict[str, None] = {}
    for rows in blocks:
        values = rows.columns[WHOLE]
        keys |= {key: None for value in values if isinstance(value, dict) for key in value}
        if len(keys) > MAX_JSON_KEYS:
            raise LimitError(f"{rows.origin} has over {MAX_JSON_KEYS:,} different keys")
        for at in [at for at, value in enumerate(values) if keys and not isinstance(value, dict)]:
            values[at], problem = {}, "JSON objects and other values are mixed"
            rows.faults.setdefault(rows.lines[at], f"{rows.place(at)}: {problem}")
        columns = {key or '""': objects([value.get(key) for value in values]) for key in keys}
        yield attrs.evolve(rows, columns=columns or rows.columns, typed=True)


@contextlib.contextmanager
def _unusable(layout: Layout, kind: str) -> Iterator[None]:
    """Report in one line whatever a library raises for a damaged file."""
    try:
        yield
    except (MetricSpaceError, MemoryError):
        raise
    except Exception as error:
        raise InvalidValueError(f"{layout.name} is not a usable {kind}: {error}") from None


def _source(layout: Layout) -> Any:
    """Return the path of a plain file, or else the bytes of a pipe or a gzipped one."""
    if os.path.isfile(layout.path) and not layout.path.lower().endswith(".gz"):
        return layout.path
    with open_bytes(layout.path) as file:
        return io.BytesIO(file.read())


def _array(layout: Layout) -> Iterator[Rows]:
    with _unusable(layout, ".npy file"):
        is_path = (source := _source(layout)) == layout.path
        array = np.asarray(npy.open_memmap(source, "r") if is_path else npy.read_array(source))
        if array.ndim == 0 or array.dtype.kind not in "biufU":
            raise TypeError(f"{array.ndim}-d {array.dtype} is not rows of real numbers or strings")
    yield Rows(layout.name, np.arange(len(array)), {WHOLE: array}, unit="row")


def _parquet(layout: Layout) -> Iterator[Rows]:
    import pyarrow.parquet

    start, texts = 0, (pa.string(), pa.string_view())
    with _unusable(layout, "Parquet file"):
        file = pyarrow.parquet.ParquetFile(_source(layout))
        # pandas gives this name to row labels that have none.
        names = [n.replace("__index_level_0__", f"{UNNAMED}1") for n in file.schema_arrow.names]
        names = distinct_names(names, layout.name, layout.columns)
        for batch in file.iter_batches():
            cells = [column.cast(TEXT) if column.type in texts else column for column in batch]
            lines, columns = start + np.arange(len(batch)), dict(zip(names, cells, strict=True))
            yield Rows(layout.name, lines, columns, unit="row", typed=True)
            start += len(batch)


def _sheet(layout: Layout, wanted: Sequence[str]) -> list[Rows]:
    from metricspace.cli.workbooks import read_sheet

    # openpyxl warns of each style or chart that it does not know.
    with _unusable(layout, "Excel workbook"), warnings.catch_warnings(action="ignore"):
        with open_bytes(layout.path) as file:
            content = io.BytesIO(file.read())
        return [read_sheet(content, layout, wanted)]
