"""A file named on the command line, how it is laid out, and its text in whole lines."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath

import attrs

from metricspace import InvalidValueError, LimitError
from metricspace.textfiles import count_lines, display_name, read_pieces

MAX_LINE_BYTES = 16 << 20
TOO_LONG = f"longer than the limit of {MAX_LINE_BYTES >> 20} MiB"

FORMATS = ("text", "csv", "tsv", "jsonl", "json", "npy")
_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".npy": "npy",
}
_UNREAD = (".xlsx", ".xls", ".ods", ".numbers", ".parquet", ".npz", ".zip")


@attrs.frozen
class Layout:
    """What the user said about a file. Each field is an option whose name starts with `prefix`."""

    path: str
    prefix: str = "--"
    input_format: str | None = None
    columns: tuple[str, ...] = ()
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    no_header: bool = False
    no_quotes: bool = False

    @property
    def name(self) -> str:
        """What messages call the file."""
        return display_name(self.path)

    def file_format(self, has_columns: bool) -> str:
        """Return the format that was given, or that the file's name or the options imply."""
        suffix = PurePath(self.path.lower().removesuffix(".gz")).suffix
        if suffix in _UNREAD and not self.input_format:
            raise InvalidValueError(f"{self.name}: {suffix} files are not read; save it as CSV")
        is_table = has_columns or self.delimiter or self.header_line or self.no_header
        return self.input_format or _SUFFIXES.get(suffix) or ("csv" if is_table else "text")


def line_blocks(layout: Layout) -> Iterator[tuple[int, bytes]]:
    """Yield a file's text as UTF-8 blocks of whole lines, each with its first line's number.

    Every line ends in a line feed, whatever it ended in before.
    """
    line = 1
    unfinished = bytearray()
    after_return = False
    for piece in read_pieces(layout.path, layout.encoding, option=f"{layout.prefix}encoding"):
        if after_return:
            piece = piece.removeprefix(b"\n")
        after_return = piece.endswith(b"\r")
        if b"\r" in piece:
            piece = piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = piece.rfind(b"\n") + 1
        if len(unfinished) + (piece.find(b"\n") if end else len(piece)) > MAX_LINE_BYTES:
            raise LimitError(f"{layout.name}, line {line}: the line is {TOO_LONG}")
        if end:
            block = b"".join((unfinished, memoryview(piece)[:end]))
            yield line, block
            line += count_lines(block)
            unfinished.clear()
        unfinished += piece[end:]
    if unfinished:
        yield line, bytes(unfinished) + b"\n"
