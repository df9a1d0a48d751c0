"""Results on standard output: a table for people, CSV or JSON Lines for programs."""

from __future__ import annotations

import csv
import json
import math
import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from metricspace.cli.rows import fold
from metricspace.cli.terminal import printable

FORMATS = ("table", "csv", "jsonl")

_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]|[\t\n]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_WIDEST_PADDING = 60
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


class Writer:
    """Writes rows as they come, a batch at a time.

    Parameters
    ----------
    output_format
        One of `FORMATS`; by default a table on a terminal and CSV elsewhere.
    """

    def __init__(self, output_format: str | None) -> None:
        self._on_terminal = sys.stdout.isatty()
        self.format = output_format or ("table" if self._on_terminal else "csv")
        self._names: list[str] = []
        self._widths: list[int] = []
        encoding = sys.stdout.encoding if self._on_terminal else "utf-8"
        sys.stdout.reconfigure(  # type: ignore[union-attr]
            encoding=encoding, errors="backslashreplace", write_through=False
        )

    def write(self, fields: Mapping[str, Sequence[Any]]) -> None:
        """Write a batch, given by field. The first batch, even if empty, sets the header."""
        if self.format == "jsonl":
            self._write_json(fields)
        else:
            is_first = not self._names
            self._names = self._names or list(fields)
            absent = [None] * len(next(iter(fields.values())))
            columns = [fields.get(name, absent) for name in self._names]
            write = self._write_csv if self.format == "csv" else self._write_table
            write(columns, is_first)
        sys.stdout.flush()

    def _write_json(self, fields: Mapping[str, Sequence[Any]]) -> None:
        for values in zip(*fields.values(), strict=True):
            line = _json_text(dict(zip(fields, values, strict=True)))
            sys.stdout.write((printable(line) if self._on_terminal else line) + "\n")

    def _write_csv(self, columns: list[Sequence[Any]], with_header: bool) -> None:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        if with_header:
            writer.writerow(self._csv_cells(self._names))
        writer.writerows(zip(*map(self._csv_cells, columns), strict=True))

    def _csv_cells(self, values: Sequence[Any]) -> Sequence[Any]:
        if _all_numbers(values):
            return values
        if type(values[0]) is list:
            # Python spells lists of finite numbers as JSON does, in a third of the time.
            texts = list(map(repr, values))
            if not "".join(texts).encode().translate(None, b"0123456789+-.e, []"):
                return texts
        # The csv module would leave a bare carriage return unquoted, and so end the row.
        texts = [_text(value).replace("\r", "\n") for value in values]
        texts = [f"'{t}" if _FORMULA.match(t) and not _NUMBER.fullmatch(t) else t for t in texts]
        return list(map(printable, texts)) if self._on_terminal else texts

    def _write_table(self, columns: list[Sequence[Any]], with_header: bool) -> None:
        self._widths = self._widths or [0] * len(columns)
        padded = []
        for at, values in enumerate(columns):
            cells = [self._names[at], *values] if with_header else values
            texts = [f"{c:.6g}" if isinstance(c, float) else printable(_text(c)) for c in cells]
            sizes = list(map(_width, texts))
            width = self._widths[at] = min(max([self._widths[at], *sizes]), _WIDEST_PADDING)
            gaps = [" " * (width - size) for size in sizes]
            parts = (gaps, texts) if _all_numbers(values) else (texts, gaps)
            padded.append(map(str.__add__, *parts))
        sys.stdout.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))


def add_fields(fields: dict[str, Any], extra: Iterable[tuple[str, Any]], prefix: str = "") -> None:
    """Add a file's columns to a result's `fields`; ``id`` or another taken name gets ``item_``."""
    taken = set(map(fold, fields))
    for name, values in extra:
        while fold(prefix + name) in taken:
            name = f"item_{name}"
        taken.add(fold(prefix + name))
        fields[prefix + name] = values


def distance_values(distances: np.ndarray, integer: bool) -> list[Any]:
    """Return distances to write: 2, not 2.0, from a metric that counts."""
    if integer and (distances < 2**53).all():
        return distances.astype(np.int64).tolist()
    return distances.tolist()


def _all_numbers(values: Sequence[Any]) -> bool:
    return set(map(type, values)) <= {int, float}


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else _json_text(value)


def _json_text(value: Any) -> str:
    try:
        return _to_json(value)
    except (TypeError, ValueError):
        return _to_json(_plain(value))


def _plain(value: Any) -> Any:
    """Return `value` in the types that JSON has, which do not include NaN or infinity."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int) else str(value)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )
