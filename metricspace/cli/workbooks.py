"""A sheet of an Excel workbook as `Rows`."""

from __future__ import annotations

import datetime
import re
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import openpyxl

from metricspace import InvalidValueError
from metricspace.cli.header import HEADER_WITHIN, TopRow, column_names, find_header
from metricspace.cli.layout import Layout
from metricspace.cli.rows import Rows, clean, listed, name_key, objects
from metricspace.cli.terminal import say
from metricspace.writing import as_text


def read_sheet(file: BinaryIO, layout: Layout, wanted: Sequence[str]) -> Rows:
    """Read the sheet that was named, or else the first visible one with the `wanted` columns."""
    every = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
    named = [sheet for sheet in every if sheet.title == layout.sheet]
    if layout.sheet and not named:
        titles = listed(sheet.title for sheet in every)
        raise InvalidValueError(f"{layout.name} has no sheet {layout.sheet!r}, only {titles}")
    tops = {s: _top_rows(s, layout) for s in named or every if named or s.sheet_state == "visible"}
    keys = set(map(name_key, wanted))
    fitting = [s for s in tops if any(keys <= set(map(name_key, row.cells)) for row in tops[s])]
    sheet = [*fitting, *tops][0]
    if len(tops) > 1:
        say(f"{layout.name}: reading the sheet {sheet.title!r}; see {layout.prefix}sheet")
    header = find_header(tops[sheet], layout, wanted)
    start = header.line + (not layout.no_header)
    lines = enumerate(sheet.iter_rows(start), start)
    body = {n: {c.column: _value(c) for c in row if c.value is not None} for n, row in lines if row}
    width = max([len(header.cells), *(max(row) for row in body.values() if row)])
    header.cells.extend([""] * (width - len(header.cells)))
    names = enumerate(column_names(header, layout, wanted), 1)
    columns = {name: objects([row.get(at) for row in body.values()]) for at, name in names}
    return Rows(layout.name, np.array(list(body), np.int64), columns, unit="row")


def _top_rows(sheet: Any, layout: Layout) -> list[TopRow]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    first = layout.header_line or 1
    rows = enumerate(sheet.iter_rows(first, first + HEADER_WITHIN - 1), first)
    texts = {line: [clean(as_text(_value(cell))) for cell in row] for line, row in rows}
    ends = {line: np.flatnonzero(cells).max() + 1 for line, cells in texts.items() if any(cells)}
    return [TopRow(line, line, texts[line][:end]) for line, end in ends.items()]


def _value(cell: Any) -> Any:
    """Return a cell's value. The number 7 shown as 007 is a code, and a bare midnight a date."""
    if isinstance(value := cell.value, str):
        return re.sub("_x(00[01][0-9A-F]|005F)_", lambda found: chr(int(found[1], 16)), value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    is_midnight = isinstance(value, datetime.datetime) and value.time() == datetime.time()
    return value.date() if is_midnight and "h" not in cell.number_format.lower() else value
