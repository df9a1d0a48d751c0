"""Where a table's header is, and what it calls the columns. CSV files and sheets share this."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from metricspace import InvalidValueError
from metricspace.cli.layout import Layout
from metricspace.cli.numbers import number_pattern
from metricspace.cli.rows import name_key
from metricspace.cli.terminal import say

HEADER_WITHIN = 30
UNNAMED = "unnamed_"
_is_number = re.compile(number_pattern()).match


class TopRow(NamedTuple):
    """One of a table's first rows, from `line` to `last_line`, as one separator splits it."""

    line: int
    last_line: int
    cells: list[str]
    separator: str = ","

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(rows: Sequence[TopRow], layout: Layout, wanted: Sequence[str]) -> TopRow:
    """Return the header, or with ``--no-header`` the first row. `wanted` are names that it has."""
    # On each line, the separator that gives most cells comes first.
    rows = sorted((row for row in rows if row.filled), key=lambda row: (row.line, -len(row.cells)))
    if not rows:
        raise InvalidValueError(f"{layout.name} has no header and no rows")
    if layout.header_line or layout.no_header:
        return rows[0]
    # A title is narrower than the header, or stands apart from it; a data row does neither.
    apart = {row.line for row in rows} - {row.last_line + 1 for row in rows}
    names = set(map(name_key, wanted))
    headers = [row for row in rows if names and names <= set(map(name_key, row.cells))]
    headers = [row for row in headers if row.line in apart or row.filled > rows[0].filled]
    headers += [row for row in rows if row.line in apart and row.filled > 1]
    headers += [row for row in rows if not names and _heads_numbers(row, rows)]
    if (header := (headers or rows)[0]).line > rows[0].line:
        say(f"{layout.name}: the header is on line {header.line}; the text above it is not read")
    return header


def _heads_numbers(row: TopRow, rows: list[TopRow]) -> bool:
    """Tell whether `row` is all names, with only narrower rows above and numbers below."""
    alike = [other for other in rows if other.separator == row.separator]
    above = [min(len(other.cells), other.filled + 1) for other in alike if other.line < row.line]
    below = zip(*(other.cells for other in alike if other.line > row.line), strict=False)
    is_names = max(above, default=row.filled) < row.filled and not any(map(_is_number, row.cells))
    return is_names and any(all(map(_is_number, column)) for column in below)


def column_names(header: TopRow, layout: Layout, wanted: Sequence[str]) -> list[str]:
    """Return the names in a header, or numbers if there is none."""
    if layout.no_header:
        return [str(number) for number in range(1, len(header.cells) + 1)]
    place = f"{layout.name}, line {header.line}"
    if not (wanted or layout.header_line) and all(map(_is_number, filter(None, header.cells))):
        raise InvalidValueError(
            f"{place}: numbers where column names are expected; give {layout.prefix}no-header "
            f"if they are data, or {layout.prefix}header-line {header.line} if they are names"
        )
    return distinct_names(header.cells, place, wanted)


def distinct_names(cells: Sequence[str], place: str, wanted: Sequence[str]) -> list[str]:
    """Number the names that are empty or repeated. A `wanted` one may not be repeated."""
    names: dict[str, None] = {}
    for number, name in enumerate(cells, 1):
        name = name or f"{UNNAMED}{number}"
        if name in names and name_key(name) in map(name_key, wanted):
            raise InvalidValueError(f"{place}: more than one column is called {name!r}")
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)
