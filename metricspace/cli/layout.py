"""A file named on the command line, and what the user said about it."""

from __future__ import annotations

from pathlib import PurePath

import attrs

from metricspace import InvalidValueError
from metricspace.textfiles import display_name

FORMATS = ("text", "csv", "tsv", "jsonl", "json", "parquet", "xlsx", "npy")
_SUFFIXES = {f".{name}": name for name in FORMATS[1:]}
_SUFFIXES |= {".tab": "tsv", ".ndjson": "jsonl", ".pq": "parquet", ".xlsm": "xlsx"}


def format_by_name(path: str) -> str | None:
    """Return the format that a file's name implies, if any."""
    suffix = PurePath(path.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers", ".npz", ".zip"):
        raise InvalidValueError(f"{path}: {suffix} files are not supported; use .xlsx or .csv")
    return _SUFFIXES.get(suffix)


@attrs.frozen
class Layout:
    """How to read a file. Each field after `prefix` is an option whose name starts with that."""

    path: str
    prefix: str = "--"
    input_format: str | None = None
    columns: tuple[str, ...] = ()
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    header_line: int | None = None
    no_header: bool = False
    no_quotes: bool = False

    @property
    def name(self) -> str:
        return display_name(self.path)

    @property
    def format(self) -> str:
        is_table = self.columns or self.delimiter or self.header_line or self.no_header
        return self.input_format or format_by_name(self.path) or ("csv" if is_table else "text")
