"""CSV and TSV files. pyarrow splits the cells; this module keeps track of lines and the header."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from metricspace import InvalidValueError, LimitError
from metricspace.cli import arrow
from metricspace.cli.layout import MAX_LINE_BYTES, TOO_LONG, Layout, line_blocks
from metricspace.cli.rows import Rows, clean, fold
from metricspace.cli.terminal import counted, say
from metricspace.textfiles import count_lines

HEADER_WITHIN = 30
UNNAMED = "unnamed_"

_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?")


@attrs.frozen
class _Row:
    """One of a file's first rows, as one separator splits it."""

    separator: str
    cells: list[str]
    line: int
    next_line: int
    starts_paragraph: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def read_table(layout: Layout, wanted: Sequence[str], tabs: bool) -> Iterator[Rows]:
    """Yield a table's data rows in blocks, all cells as text.

    Parameters
    ----------
    layout
        The file.
    wanted
        Column names that the command needs. They tell the header from a title above it.
    tabs
        Whether the file is TSV.
    """
    blocks = line_blocks(layout)
    head = b""
    for _, block in blocks:
        head += block
        if count_lines(head) >= (layout.header_line or 0) + HEADER_WITHIN:
            break
    top = _top_row(head.decode(), layout, wanted, tabs)
    names = _column_names(top, layout, wanted)
    start = top.line if layout.no_header else top.next_line
    body: Iterator[tuple[int, bytes]]
    body = itertools.chain([(start, head.split(b"\n", start - 1)[-1])], blocks)
    if not layout.no_quotes:
        body = _whole_rows(body, top.separator, layout)

    # A separator at the end of each line makes a column with no name and no values.
    padding = None
    for line, block in body:
        rows = _parse(block, line, names, top, layout)
        unused = [n for n in names if n.startswith(UNNAMED) and _blank(rows.columns[n]).all()]
        padding = unused if padding is None else padding
        for name in padding:
            if name not in unused:
                position = int(_blank(rows.columns[name]).argmin())
                raise rows.bad_cell(position, name, "a value in a column that has no name")
            del rows.columns[name]
        yield rows


def _top_row(head: str, layout: Layout, wanted: Sequence[str], tabs: bool) -> _Row:
    """Return the header, or the first data row of a table without one."""
    if for_excel := re.match(r'"?sep=([\t;,|])"?\n', head):
        head = head[for_excel.end() - 1 :]
        layout = attrs.evolve(layout, delimiter=layout.delimiter or for_excel[1])
    # A file named as TSV with no tab in it may be CSV, which the wanted columns will then show.
    only_tabs = tabs and ("\t" in head or layout.no_header or not wanted)
    separators = layout.delimiter or ("\t" if only_tabs else "\t;,|")
    rows = [row for separator in separators for row in _first_rows(head, separator, layout)]
    if not rows:
        raise InvalidValueError(f"{layout.name} has no header and no rows")
    # On each line the separator that gives most cells comes first; a lone cell keeps the usual one.
    usual = "\t" if tabs else ","
    rows.sort(key=lambda r: (r.line, -len(r.cells), r.filled == 1 and r.separator != usual))
    if layout.header_line or layout.no_header:
        return rows[0]
    names = set(map(fold, wanted))
    # A title is narrower than the header, or stands apart from it; a data row does neither.
    headers = [
        row
        for row in (rows if names else [])
        if names <= set(map(fold, row.cells))
        and (row.starts_paragraph or row.filled > rows[0].filled)
    ]
    headers += [row for row in rows if row.starts_paragraph and row.filled > 1]
    if not names:
        headers += [row for row in rows if _heads_numbers(row, rows)]
    header = headers[0] if headers else rows[0]
    if header.line > rows[0].line:
        say(f"{layout.name}: the header is on line {header.line}; the text above it is not read")
    return header


def _heads_numbers(row: _Row, rows: list[_Row]) -> bool:
    """Tell whether `row` is all names, with only narrower rows above and numbers below."""
    alike = [other for other in rows if other.separator == row.separator]
    above = [other for other in alike if other.line < row.line]
    below = [other.cells for other in alike if other.line > row.line]
    return (
        bool(above)
        and not any(map(_NUMBER.fullmatch, row.cells))
        and all(len(other.cells) < row.filled or other.filled + 1 < row.filled for other in above)
        and any(all(map(_NUMBER.fullmatch, column)) for column in zip(*below, strict=False))
    )


def _first_rows(head: str, separator: str, layout: Layout) -> Iterator[_Row]:
    csv.field_size_limit(max(len(head), csv.field_size_limit()))
    skipped = (layout.header_line or 1) - 1
    reader = csv.reader(
        itertools.islice(io.StringIO(head), skipped, skipped + HEADER_WITHIN),
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if layout.no_quotes else csv.QUOTE_MINIMAL,
    )
    line, starts_paragraph = skipped + 1, True
    for cells in reader:
        next_line = skipped + reader.line_num + 1
        row = _Row(separator, list(map(clean, cells)), line, next_line, starts_paragraph)
        if row.filled:
            yield row
        line, starts_paragraph = next_line, not row.filled


def _column_names(top: _Row, layout: Layout, wanted: Sequence[str]) -> list[str]:
    if layout.no_header:
        return [str(number) for number in range(1, len(top.cells) + 1)]
    place = f"{layout.name}, line {top.line}"
    if not (wanted or layout.header_line) and all(_NUMBER.fullmatch(c) for c in top.cells if c):
        raise InvalidValueError(
            f"{place}: numbers where column names are expected; give {layout.prefix}no-header "
            f"if they are data, or {layout.prefix}header-line {top.line} if they are names"
        )
    names: dict[str, None] = {}
    for number, cell in enumerate(top.cells, 1):
        name = cell or f"{UNNAMED}{number}"
        if name in names and fold(name) in map(fold, wanted):
            raise InvalidValueError(f"{place}: more than one column is called {name!r}")
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def _whole_rows(
    blocks: Iterator[tuple[int, bytes]], separator: str, layout: Layout
) -> Iterator[tuple[int, bytes]]:
    """Join blocks that end inside a quoted cell, and refuse stray quotes.

    pyarrow lets a stray quote swallow the rows after it without a word.
    """
    edge = re.escape(separator.encode()) + rb"\n"
    padded = re.compile(rb"(?<![^%b]) *+(%b)" % (edge, _QUOTED))
    spaced = re.compile(rb'"(?<= ")')  # Searching for the rarer character is quicker.
    sound = re.compile(rb'(?:[^"]++|(?<=[^%b])"|%b(?= *+[%b]))*+' % (edge, _QUOTED, edge))
    for line, block in blocks:
        while b'"' in block:
            if spaced.search(block):
                block = padded.sub(rb"\1", block)
            end = sound.match(block).end()  # type: ignore[union-attr]
            if end == len(block):
                break
            place = f"{layout.name}, line {line + count_lines(block[:end])}"
            if len(block) - end > MAX_LINE_BYTES:
                raise LimitError(f"{place}: a quoted cell is never closed, or is {TOO_LONG}")
            is_open = not re.compile(_QUOTED).match(block, end)
            if not is_open or not (more := _next_bytes(blocks, len(block) - end)):
                raise InvalidValueError(
                    f"{place}: a quote opens a cell but does not close it; "
                    f"give {layout.prefix}no-quotes if quotes are ordinary text in this file"
                )
            block += more
        yield line, block


def _next_bytes(blocks: Iterator[tuple[int, bytes]], least: int) -> bytearray:
    """Read on by `least` bytes or more, so that a long cell is not scanned again and again."""
    more = bytearray()
    for _, block in blocks:
        more += block
        if len(more) >= least:
            break
    return more


def _parse(block: bytes, line: int, names: list[str], top: _Row, layout: Layout) -> Rows:
    misfits: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    block = block or b"\n"
    table = pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=top.separator,
            quote_char=False if layout.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.TEXT), check_utf8=False),
    )
    columns = [column.chunk(0) if len(column) else arrow.from_texts([]) for column in table.columns]

    # A row takes one line, and one more for each line break in its cells.
    heights = np.ones(len(table) + len(misfits), dtype=np.int64)
    parsed = np.delete(np.arange(len(heights)), [row.number - 1 for row in misfits])
    if len(heights) < count_lines(block):
        for column in columns:
            heights[parsed] += arrow.to_numpy(pc.count_substring(column, "\n"))
    lines = line + np.cumsum(heights) - heights
    for row in misfits:
        if row.text.replace(top.separator, "").strip():
            raise _wrong_width(row, lines[row.number - 1], top, layout)

    empty = np.flatnonzero(_blank(columns[0]))
    for column in columns[1:]:
        empty = empty[_blank(arrow.take(column, empty))] if len(empty) else empty
    if len(empty):
        kept = np.delete(np.arange(len(parsed)), empty)
        parsed, columns = parsed[kept], [arrow.take(column, kept) for column in columns]
    return Rows(layout.name, lines[parsed], dict(zip(names, columns, strict=True)), top.separator)


def _blank(column: pa.Array) -> np.ndarray:
    blank = arrow.to_numpy(pc.binary_length(column)) == 0
    blank[arrow.where(pc.utf8_is_space(column))] = True
    return blank


def _wrong_width(
    row: pyarrow.csv.InvalidRow, line: int, top: _Row, layout: Layout
) -> InvalidValueError:
    advice = ""
    if row.actual_columns > row.expected_columns:
        advice = (
            f"; quote any cell that holds {top.separator!r}, or give {layout.prefix}delimiter, "
            f"or {layout.prefix}header-line if line {top.line} is a title"
        )
    return InvalidValueError(
        f"{layout.name}, line {line}: {counted(row.actual_columns, 'cell')}, "
        f"but line {top.line} has {row.expected_columns}{advice}"
    )
