"""Rows of results as text, for the command line and `bench`: a table, CSV or JSON Lines."""

from __future__ import annotations

import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

# Control characters, line separators, lone surrogates and the marks that reorder text.
_UNSAFE = re.compile("\r\n|[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]|[\t\r\n]")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
# In many countries a spreadsheet cuts a line at semicolons, and would find a formula after one.
_NEEDS_QUOTES = re.compile('[",;\t\r\n]')
_WIDEST_PADDING = 60
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def printable(text: str, keep: str = "") -> str:
    """Return `text` with each character that a terminal would obey written as an escape.

    Those in `keep` stay as they are. Keeping the line feed also keeps CR LF.
    """
    return _UNSAFE.sub(
        lambda found: found[0] if found[0][-1] in keep else ascii(found[0])[1:-1], text
    )


class TextWriter:
    """Writes rows as they come, a batch at a time.

    Parameters
    ----------
    file
        Where to write.
    text_format
        ``"table"``, ``"csv"``, ``"tsv"`` or ``"jsonl"``.
    """

    def __init__(self, file: TextIO, text_format: str) -> None:
        self._file, self._format, self._on_terminal = file, text_format, file.isatty()
        self._names: list[str] = []
        self._widths: list[int] = []

    def write(self, fields: Mapping[str, Sequence[Any]]) -> None:
        """Write a batch, given by field. The first batch, even if empty, sets the header."""
        if self._format == "jsonl":
            self._write_json(fields)
        else:
            is_first = not self._names
            self._names = self._names or list(fields)
            for name in fields.keys() - self._names:
                message = f"{name!r} first appears after the header, so it is not written"
                warnings.warn(f"{message}; JSON Lines, Parquet and Excel keep it", stacklevel=1)
            absent = [None] * len(next(iter(fields.values())))
            columns = [fields.get(name, absent) for name in self._names]
            write = self._write_table if self._format == "table" else self._write_separated
            write(columns, is_first)
        self._file.flush()

    def _write_json(self, fields: Mapping[str, Sequence[Any]]) -> None:
        for values in zip(*fields.values(), strict=True):
            line = _json_text(dict(zip(fields, values, strict=True)))
            self._file.write((printable(line) if self._on_terminal else line) + "\n")

    def _write_separated(self, columns: list[Sequence[Any]], with_header: bool) -> None:
        join = ("\t" if self._format == "tsv" else ",").join
        rows = [self._cells(self._names)] if with_header else []
        rows += zip(*map(self._cells, columns), strict=True)
        self._file.writelines((join(row) or '""') + "\n" for row in rows)

    def _cells(self, values: Sequence[Any]) -> Sequence[str]:
        if _all_numbers(values):
            return list(map(repr, values))
        texts = values if set(map(type, values)) == {str} else list(map(as_text, values))
        texts = [f"'{t}" if _FORMULA.match(t) and not _NUMBER.fullmatch(t) else t for t in texts]
        texts = list(map(printable, texts)) if self._on_terminal else texts
        if not _NEEDS_QUOTES.search("".join(texts)):
            return texts
        return ['"' + t.replace('"', '""') + '"' if _NEEDS_QUOTES.search(t) else t for t in texts]

    def _write_table(self, columns: list[Sequence[Any]], with_header: bool) -> None:
        self._widths = self._widths or [0] * len(columns)
        padded = []
        for at, values in enumerate(columns):
            cells = [self._names[at], *values] if with_header else values
            rounded = self._names[at] in ("distance", "accuracy")
            texts = [
                f"{cell:.6g}" if rounded and isinstance(cell, float) else printable(as_text(cell))
                for cell in cells
            ]
            sizes = list(map(_width, texts))
            width = self._widths[at] = min(max([self._widths[at], *sizes]), _WIDEST_PADDING)
            gaps = [" " * (width - size) for size in sizes]
            is_numeric = _all_numbers([value for value in values if value is not None])
            padded.append(map(str.__add__, *((gaps, texts) if is_numeric else (texts, gaps))))
        self._file.writelines("  ".join(row).rstrip() + "\n" for row in zip(*padded, strict=True))


def as_text(value: Any) -> str:
    """Return a value as the text of one cell: a list or record as JSON, a time as ISO 8601."""
    if isinstance(value, str):
        return value
    value = value if isinstance(value, list) else plain(value)
    return value if isinstance(value, str) else "" if value is None else _json_text(value)


def plain(value: Any) -> Any:
    """Return `value` in the types that JSON has, which do not include NaN or infinity."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return value.hex()
    is_array = hasattr(value, "tolist") and getattr(value.dtype, "kind", "") not in ("m", "M")
    return plain(value.tolist()) if is_array else str(value)


def _all_numbers(values: Sequence[Any]) -> bool:
    return set(map(type, values)) <= {int, float}


def _json_text(value: Any) -> str:
    try:
        return _to_json(value)
    except (TypeError, ValueError):
        return _to_json(plain(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )
