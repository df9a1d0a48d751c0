"""Results: which fields they have, and where and in what format they are written."""

from __future__ import annotations

import contextlib
import gzip
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import click
import numpy as np

from metricspace.cli import exports
from metricspace.cli.layout import format_by_name
from metricspace.cli.rows import Rows, is_text, listed, name_key
from metricspace.drafts import replacing
from metricspace.writing import TextWriter

FORMATS = ("table", "csv", "tsv", "jsonl", "parquet", "xlsx")
# A vector of more numbers than this is written only if it is asked for.
WIDE = 16
_ROWS_AT_ONCE = 50_000


class Fields:
    """A batch of results by field. Each is a column, or a function called if it is written."""

    def __init__(self, **columns: Any) -> None:
        self._columns, self._shown = dict(columns), list(columns)
        self._names = {name_key(name): name for name in columns}
        self._aliases: dict[str, Any] = {}

    def add(self, name: str, column: Any, prefix: str = "", shown: bool = True) -> None:
        """Add a field; ``id`` or another name that is taken gets ``item_``."""
        while name_key(prefix + name) in self._names:
            name = f"item_{name}"
        self.put(prefix + name, column, shown)

    def put(self, name: str, column: Any, shown: bool = True) -> None:
        """Add a field under just this name."""
        self._names.setdefault(name_key(name), name)
        self._columns[name] = column
        self._shown += [name] * shown

    def alias(self, name: str, column: Any) -> None:
        """Offer a column to ``--select``, unless a field has its name."""
        self._aliases[name] = column

    def selected(self, wanted: Sequence[str]) -> dict[str, Any]:
        """Return the `wanted` fields, where ``*`` or none at all means the usual ones."""
        columns = self._aliases | self._columns
        known = self._names | {name_key(name): name for name in self._aliases} | self._names
        names = []
        for name in wanted or ["*"]:
            if name != "*" and name_key(name) not in known:
                offered = listed(known.values(), 40)
                raise click.UsageError(f"--select: there is no field {name!r}; there are {offered}")
            names += (
                self._shown if name == "*" else [name if name in columns else known[name_key(name)]]
            )
        return {name: cells() if callable(cells := columns[name]) else cells for name in names}


def is_wide(rows: Rows, name: str) -> bool:
    """Tell whether a column holds long vectors."""
    if is_text(rows.columns.get(name)):
        return False
    values = rows.values(name, np.arange(min(len(rows), 8)))
    vectors = [value for value in values if isinstance(value, list | np.ndarray)]
    return any(len(v) > WIDE and isinstance(v[0], int | float | np.number) for v in vectors)


@attrs.frozen
class Writer:
    """Writes results in `format`, a batch at a time."""

    format: str
    _write: Callable[[dict[str, Any]], None]
    _select: Sequence[str]

    def write(self, fields: Fields) -> None:
        self._write(fields.selected(self._select))


@contextlib.contextmanager
def results(options: Mapping[str, Any]) -> Iterator[Writer]:
    """Yield the writer that the options ask for. A file appears only once it is whole."""
    path, chosen = options.get("output"), options["output_format"]
    with contextlib.ExitStack() as stack:
        file: Any = sys.stdout
        if path in (None, "-"):
            chosen = chosen or ("table" if file.isatty() else "csv")
            if chosen in exports.WRITERS:
                raise click.UsageError(f"--format {chosen} needs a file; give -o FILE")
            encoding = file.encoding if file.isatty() else "utf-8"
            file.reconfigure(encoding=encoding, errors="backslashreplace", write_through=False)
        else:
            chosen = _format_of_file(path, chosen, options)
            draft = stack.enter_context(replacing(path))
            opener: Any = gzip.open if path.lower().endswith(".gz") else open
            if chosen in exports.WRITERS:
                write = stack.enter_context(exports.exporting(draft, chosen))
                yield Writer(chosen, write, options.get("select", ()))
                return
            file = stack.enter_context(
                opener(draft, "wt", encoding="utf-8", errors="backslashreplace", newline="")
            )
        text = TextWriter(file, chosen)
        yield Writer(
            chosen, lambda fields: text.write(exports.as_lists(fields)), options.get("select", ())
        )


def _format_of_file(path: str, chosen: str | None, options: Mapping[str, Any]) -> str:
    require_folder(path)
    for source in filter(None, map(options.get, ("items", "queries", "right"))):
        if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
            raise click.UsageError(f"-o would replace {source}, which is being read")
    chosen = chosen or format_by_name(path)
    if chosen not in FORMATS or (chosen in exports.WRITERS and path.lower().endswith(".gz")):
        raise click.UsageError(
            f"-o {path}: end the name in .csv, .tsv, .jsonl, .parquet or .xlsx, or give --format"
        )
    return chosen


def require_folder(path: str) -> None:
    """Refuse a file to write whose folder is missing, before the work rather than after it."""
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise click.UsageError(f"cannot write {path}: there is no folder {folder}")


def in_parts(values: np.ndarray) -> list[np.ndarray]:
    """Cut rows to be written into batches. There is always one, for the header's sake."""
    return np.split(values, range(_ROWS_AT_ONCE, len(values), _ROWS_AT_ONCE))


def distance_values(distances: np.ndarray, integer: bool) -> np.ndarray:
    """Return distances to write: 2, not 2.0, from a metric that counts."""
    return distances.astype(np.int64) if integer and (abs(distances) < 2**53).all() else distances
