"""Streaming readers for the text files that people have.

A byte-order mark names its own encoding (UTF-8 or UTF-16). Any other file is read in the
encoding given, UTF-8 by default. Nothing is guessed, because a wrong guess reads without
complaint and gives wrong answers: bytes that do not fit are an error that names their line.
"""

from __future__ import annotations

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Generator
from typing import Any, TextIO

import numpy as np
import webencodings

from metricspace import InvalidValueError

__all__ = ["count_lines", "display_name", "open_text", "read_pieces"]

_PIECE_BYTES = 1 << 20


def display_name(path: str | os.PathLike[str]) -> str:
    """Return what a message calls the file at `path`."""
    return "standard input" if path == "-" else os.fspath(path)


def count_lines(text: bytes) -> int:
    """Return the number of line feeds, several times faster than ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def open_text(
    path: str | os.PathLike[str], encoding: str | None = None, *, option: str = "--encoding"
) -> TextIO:
    """Open a user's text file for reading, in bounded memory.

    Parameters
    ----------
    path
        A file, which may be gzipped (``.gz``), or ``"-"`` for standard input.
    encoding
        Python's name for the encoding of a file with no byte-order mark. The default is UTF-8.
    option
        How errors tell the user to name the encoding.

    Returns
    -------
    TextIO
        The text with no byte-order mark and with its line ends as they are, as with
        ``newline=""``. Closing it leaves standard input open.

    Raises
    ------
    OSError
        If the file cannot be opened.
    InvalidValueError
        If the encoding is unknown or, while reading, if the bytes are not text in it.
    """
    stream = _PieceStream(read_pieces(path, encoding, option=option))
    return io.TextIOWrapper(io.BufferedReader(stream), encoding="utf-8", newline="")


def read_pieces(
    path: str | os.PathLike[str], encoding: str | None = None, *, option: str = "--encoding"
) -> Generator[bytes, None, None]:
    """Yield the text that `open_text` reads as UTF-8, a megabyte or so at a time.

    A pipe yields what has arrived without waiting for more. Errors tell the user to name the
    encoding with `option`.
    """
    pieces = _transcode(path, _decoder(encoding or "utf-8"), option)
    next(pieces)  # Opens the file, so that a missing one is reported by this call.
    return pieces


def _decoder(encoding: str) -> webencodings.IncrementalDecoder:
    try:
        "a".encode(encoding)  # Unlike a lookup, this also refuses codecs such as "hex".
    except (LookupError, UnicodeError):
        raise InvalidValueError(
            f"unknown encoding {encoding!r}; usual ones are utf-8, cp1252 and utf-16-le"
        ) from None
    unmarked = webencodings.Encoding(encoding, codecs.lookup(encoding))
    return webencodings.IncrementalDecoder(unmarked, errors="strict")


def _open_bytes(path: str | os.PathLike[str]) -> Any:
    if path == "-":
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    if os.fspath(path).lower().endswith(".gz"):
        return gzip.open(path)
    return open(path, "rb", buffering=0)


def _transcode(
    path: str | os.PathLike[str], decoder: webencodings.IncrementalDecoder, option: str
) -> Generator[bytes, None, None]:
    name = display_name(path)
    line = 1
    with _open_bytes(path) as file:
        yield b""
        while True:
            try:
                raw = file.read(_PIECE_BYTES)
                piece = decoder.decode(raw, final=not raw).encode()
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise InvalidValueError(f"{name} is not a whole gzip file: {error}") from None
            except UnicodeDecodeError as error:
                used = decoder.encoding.name
                line += error.object[: error.start].decode(used, "replace").count("\n")
                raise InvalidValueError(
                    f"{name}, line {line}: byte 0x{error.object[error.start]:02X} is not {used} "
                    f"text ({error.reason}); name the file's encoding, such as {option} cp1252 "
                    "for Western Windows"
                ) from None
            except UnicodeError as error:
                raise InvalidValueError(f"{name}: {error}; check its {option}") from None
            if (null := piece.find(b"\0")) >= 0:
                line += piece.count(b"\n", 0, null)
                raise InvalidValueError(
                    f"{name}, line {line}: a NUL character, so this is not plain text; "
                    f"if it is UTF-16 with no byte-order mark, give {option} utf-16-le"
                )
            if piece:
                line += count_lines(piece)
                yield piece
            if not raw:
                return


class _PieceStream(io.RawIOBase):
    """The pieces of a file as a binary stream."""

    def __init__(self, pieces: Generator[bytes, None, None]) -> None:
        self._pieces = pieces
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            self._unread = memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._unread))
        buffer[:count] = self._unread[:count]
        self._unread = self._unread[count:]
        return count

    def close(self) -> None:
        self._pieces.close()
        super().close()
