"""Figures as text: aligned tables, CSV and units."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any

from metricspace.writing import TextWriter


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lay rows out in columns: the first to the left, the others to the right."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows)
    return "\n".join(line.rstrip() for line in lines)


def csv_text(records: Sequence[Mapping[str, Any]]) -> str:
    """Return CSV in which no spreadsheet takes a label for a formula."""
    text = io.StringIO()
    TextWriter(text, "csv").write({name: [each[name] for each in records] for name in records[0]})
    return text.getvalue()


def count(value: float) -> str:
    """Write a mean number of calls, with a decimal where that matters."""
    return f"{value:,.0f}" if value >= 99.95 or value == int(value) else f"{value:.1f}"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, ("ns", "µs", "ms", "s"))


def memory(size: float) -> str:
    return _scaled(size, ("B", "kB", "MB", "GB"))


def _scaled(value: float, units: Sequence[str]) -> str:
    for unit in units:
        if value < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{1000 * value:,.0f} {units[-1]}"
