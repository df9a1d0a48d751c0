"""CSV and TSV files. pyarrow reads the cells; this module keeps track of their lines."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from metricspace import InvalidValueError, LimitError
from metricspace.cli.header import HEADER_WITHIN, TopRow, column_names, find_header
from metricspace.cli.layout import Layout
from metricspace.cli.rows import TEXT, Rows, clean
from metricspace.cli.terminal import counted
from metricspace.textfiles import Utf8, count_lines

MAX_LINE_BYTES = 16 << 20
_BLOCK_BYTES = 1 << 20
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'


def line_blocks(layout: Layout, limit: float = MAX_LINE_BYTES) -> Iterator[tuple[int, bytes]]:
    """Yield a file as UTF-8 blocks of whole lines, as they arrive, with each one's first line."""
    line, rest = 1, bytearray()
    with Utf8(layout.path, layout.encoding, f"{layout.prefix}encoding", feeds=True) as file:
        while piece := file.read(_BLOCK_BYTES) or b"\n" * bool(rest):
            end = piece.rfind(b"\n") + 1
            if len(rest) + (piece.find(b"\n") if end else len(piece)) > limit:
                raise LimitError(f"{layout.name}, line {line} is longer than the limit of 16 MiB")
            if end:
                yield line, (block := b"".join((rest, memoryview(piece)[:end])))
                line, rest = line + count_lines(block), bytearray()
            rest += piece[end:]


def read_delimited(layout: Layout, wanted: Sequence[str]) -> Iterator[Rows]:
    """Yield a table's rows in blocks, all cells as text. `wanted` are names in its header."""
    blocks, head, skipped = line_blocks(layout), b"", (layout.header_line or 1) - 1
    while count_lines(head) < skipped + HEADER_WITHIN and (block := next(blocks, (0, b""))[1]):
        head += block
    separators = ",\t;|"
    if for_excel := re.match(rb'"?sep=([\t;,|])"?\n', head):
        separators, skipped = for_excel[1].decode(), skipped or 1
    elif layout.format == "tsv" and (b"\t" in head or layout.no_header or not wanted):
        separators = "\t"
    csv.field_size_limit(max(len(head), csv.field_size_limit()))
    lines = list(itertools.islice(io.StringIO(head.decode()), skipped, skipped + HEADER_WITHIN))
    tops = [_top_rows(lines, skipped, each, layout) for each in layout.delimiter or separators]
    header = find_header(list(itertools.chain(*tops)), layout, wanted)
    names = column_names(header, layout, wanted)
    start = header.line if layout.no_header else header.last_line + 1
    body = itertools.chain([(start, head.split(b"\n", start - 1)[-1])], blocks)
    for line, block in body if layout.no_quotes else _whole_rows(body, header.separator, layout):
        yield _parsed(block or b"\n", line, names, header, layout)


def _top_rows(lines: list[str], above: int, separator: str, layout: Layout) -> Iterator[TopRow]:
    quoting: Any = csv.QUOTE_NONE if layout.no_quotes else csv.QUOTE_MINIMAL
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)
    line = above + 1
    for cells in reader:
        yield TopRow(line, above + reader.line_num, list(map(clean, cells)), separator)
        line = above + reader.line_num + 1


def _whole_rows(
    blocks: Iterator[tuple[int, bytes]], separator: str, layout: Layout
) -> Iterator[tuple[int, bytes]]:
    """End blocks between rows, and refuse stray quotes, which pyarrow lets swallow later rows."""
    edge, pad = re.escape(separator.encode()) + rb"\n", rb"\0" if separator == " " else b" "
    quoted_cell = re.compile(rb"(?<![^%b])%b*+(%b)(?=%b*+[%b])" % (edge, pad, _QUOTED, pad, edge))
    plain = rb'[^"]++(?<!%b)|[^"]*[^"%b]|(?<=[^%b])%b*+"' % (pad, pad, edge, pad)
    sound: Any = re.compile(rb"(?:%b|%b)*+" % (plain, quoted_cell.pattern))
    for line, block in blocks:
        end = 0
        while b'"' in block and (end := sound.match(block, end).end()) < len(block):
            place = f"{layout.name}, line {line + count_lines(block[:end])}"
            if len(block) - end > MAX_LINE_BYTES:
                raise LimitError(f"{place}: a quoted cell is unclosed or over the limit of 16 MiB")
            is_open = not re.compile(b" *" + _QUOTED).match(block, end)
            if not (more := is_open and next(blocks, (0, b""))[1]):
                raise InvalidValueError(
                    f"{place}: a quote opens a cell but does not close it; "
                    f"give {layout.prefix}no-quotes if quotes are ordinary text in this file"
                )
            block += more
        yield line, quoted_cell.sub(rb"\1", block) if re.search(b'"(?<= ")', block) else block


def _parsed(block: bytes, line: int, names: list[str], header: TopRow, layout: Layout) -> Rows:
    misfits: dict[int, pyarrow.csv.InvalidRow] = {}
    table = pyarrow.csv.read_csv(
        pa.py_buffer(block),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            quote_char=False if layout.no_quotes else '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: misfits.update({row.number - 1: row}) or "skip",
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
    )
    if misfits:  # They keep their places, as rows of nulls.
        is_misfit = np.isin(np.arange(len(table) + len(misfits)), list(misfits))
        table = table.take(pa.array(np.cumsum(~is_misfit) - 1, mask=is_misfit))
    # A row takes one line, and one more for each line break in its cells.
    heights = np.ones(len(table), dtype=np.int64)
    for column in table.columns if len(table) < count_lines(block) else ():
        heights += pc.count_substring(column, "\n").fill_null(0).to_numpy()
    heights[list(misfits)] = [row.text.count("\n") + 1 for row in misfits.values()]
    lines = line + np.cumsum(heights) - heights
    advice = f"; quote any cell that holds {header.separator!r}, or give {layout.prefix}delimiter, "
    advice += f"or {layout.prefix}header-line if line {header.line} is a title"
    faults = {
        int(lines[at]): f"{layout.name}, line {lines[at]}: {counted(row.actual_columns, 'cell')}, "
        f"but line {header.line} has {len(names)}{advice * (row.actual_columns > len(names))}"
        for at, row in misfits.items()
        if row.text.replace(header.separator, "").strip()
    }
    columns = {name: table[at].chunk(0) for at, name in enumerate(names)}
    return Rows(layout.name, lines, columns, header.separator, faults=faults)
