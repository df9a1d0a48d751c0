"""Users' text files, read in bounded memory.

A byte-order mark names its own encoding. Nothing else is guessed, because a wrong guess reads
without complaint and gives wrong answers: bytes that do not fit are an error that names their line.
"""

from __future__ import annotations

import codecs
import gzip
import io
import os
import sys
import zlib
from typing import Any, BinaryIO, TextIO

import numpy as np
import webencodings

from metricspace import InvalidValueError

Path = str | os.PathLike[str]


def display_name(path: Path) -> str:
    """Return what a message calls the file at `path`."""
    return "standard input" if path == "-" else os.fspath(path)


def count_lines(text: bytes) -> int:
    """Return the number of line feeds, several times faster than ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def open_bytes(path: Path) -> Any:
    """Open a file, which may be gzipped, or standard input for ``"-"``."""
    if path != "-":
        return gzip.open(path) if str(path).lower().endswith(".gz") else io.FileIO(path)
    if sys.stdin is None:
        raise InvalidValueError("standard input is closed; name a file")
    return io.FileIO(sys.stdin.fileno(), closefd=False)


def open_text(path: Path, encoding: str | None = None, *, option: str = "--encoding") -> TextIO:
    """Open a file as text with its line ends as they are. Errors advise giving `option`."""
    return io.TextIOWrapper(io.BufferedReader(Utf8(path, encoding, option)), "utf-8", newline="")


class Utf8(io.RawIOBase):
    """A file's text as UTF-8 with no byte-order mark; with `feeds`, line ends become LF."""

    _file: BinaryIO | None = None

    def __init__(self, path: Path, encoding: str | None, option: str, feeds: bool = False) -> None:
        encoding = encoding or "utf-8"
        try:
            "a".encode(encoding)  # Unlike a lookup, this also refuses codecs such as "hex".
        except (LookupError, UnicodeError):
            raise InvalidValueError(f"unknown encoding {encoding!r}; try utf-8 or cp1252") from None
        unmarked = webencodings.Encoding(encoding, codecs.lookup(encoding))
        self._decoder = webencodings.IncrementalDecoder(unmarked, errors="strict")
        self._line_ends = io.IncrementalNewlineDecoder(None, translate=feeds)
        self._name, self._option, self._line = display_name(path), option, 1
        self._file, self._unread, self._ended = open_bytes(path), io.BytesIO(), False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._unread.readinto(buffer)) and self._file and not self._ended:
            self._unread = io.BytesIO(self._decoded(self._file, len(buffer)))
        return count

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()

    def _decoded(self, file: BinaryIO, size: int) -> bytes:
        try:
            self._ended = not (raw := file.read(size))
            text = self._line_ends.decode(self._decoder.decode(raw, self._ended), self._ended)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InvalidValueError(f"{self._name} is not a whole gzip file: {error}") from None
        except UnicodeDecodeError as error:
            used, before = self._decoder.encoding.name, error.object[: error.start]
            problem = f"byte 0x{error.object[error.start]:02X} is not {used} text ({error.reason})"
            raise self._error(before.decode(used, "replace"), problem, "cp1252") from None
        except UnicodeError as error:
            raise self._error("", str(error), "utf-16-le") from None
        if "\0" in text:
            raise self._error(text.partition("\0")[0], "a NUL character is not text", "utf-16-le")
        self._line += count_lines(piece := text.encode())
        return piece

    def _error(self, before: str, problem: str, likely: str) -> InvalidValueError:
        line = self._line + before.count("\n")
        advice = f"name the file's encoding, such as {self._option} {likely}"
        return InvalidValueError(f"{self._name}, line {line}: {problem}; {advice}")
