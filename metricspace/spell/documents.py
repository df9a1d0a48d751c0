"""Checking and correcting files, for the command line."""

from __future__ import annotations

import codecs
import difflib
import errno
import gzip
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

from metricspace import InvalidValueError
from metricspace.drafts import replacing
from metricspace.spell.markup import syntax_of
from metricspace.spell.prose import Locator
from metricspace.spell.speller import Finding, Speller
from metricspace.textfiles import open_text

# Small enough that no block can pass the speller's limits for one text, and longer than any
# run without a space that it would look into.
_BLOCK = 90_000
_UP_TO_LAST_LINE = re.compile(r".*(?:\n|\r(?=[^\n]))", re.DOTALL)  # Never inside a CR LF.
_UP_TO_LAST_SPACE = re.compile(r".*[^\S\r]", re.DOTALL)
_FENCE = re.compile(r"(?m)^ {0,3}(```++(?!.*`)|~~~+)(.*)")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NOT_THE_USERS = {"__pycache__", "node_modules", "site-packages"}
_PLAIN_TEXT = re.compile(r"(?i).*\.txt|readme")


def files_in(paths: Iterable[str]) -> list[str]:
    """Return the files named, and the texts and programs in the folders named, each once."""
    files: dict[str, str] = {}
    for path in paths:
        for file in _walk(path) if os.path.isdir(path) else [path]:
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def _walk(folder: str) -> Iterator[str]:
    """Leave out what is hidden, linked or installed."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith(".") or entry.name in _NOT_THE_USERS or entry.is_symlink():
            continue
        if entry.is_dir():
            yield from () if Path(entry, "pyvenv.cfg").exists() else _walk(entry.path)
        elif entry.is_file() and (
            _PLAIN_TEXT.fullmatch(entry.name) or syntax_of(entry.name) not in (None, "csv")
        ):
            yield entry.path


class _Block(NamedTuple):
    text: str
    #: False for part of a run of characters that is too long for any block.
    is_prose: bool
    #: The line that opened a fenced block of code which is still open where this starts.
    fence: str = ""


class Document:
    """A file, or standard input for ``"-"``. Plain text is read a block at a time."""

    def __init__(self, path: str, encoding: str | None, syntax: str | None) -> None:
        self._path, self._encoding, self._syntax = path, encoding, syntax or syntax_of(path)

    def findings(self, speller: Speller, k: int) -> Iterator[Finding]:
        """Yield the unknown words, each with its line and column in the file."""
        origin = (1, 1)
        for text, is_prose, fence in self._blocks():
            for each in (
                speller.check_text(fence + text, k, syntax=self._syntax) if is_prose else ()
            ):
                line, column = _moved(origin, each.line - bool(fence), each.column)
                yield each._replace(line=line, column=column)
            origin = _moved(origin, *Locator(text).locate(len(text)))

    def corrected(self, speller: Speller) -> Iterator[str]:
        return (after for _, after in self._corrections(speller))

    def difference(self, speller: Speller) -> Iterator[str]:
        """Yield the lines of a unified diff of the corrections."""
        before, after = map(_LINE.findall, self._both(speller))
        for line in difflib.unified_diff(before, after, self._path, self._path):
            yield line if line.endswith("\n") else line + "\n\\ No newline at end of file\n"

    def correct_in_place(self, speller: Speller) -> int:
        """Replace the file, if need be, changing only the words' bytes. Count the lines changed."""
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise InvalidValueError(f"{self._path} is not a regular file, so it cannot be replaced")
        before, after = self._both(speller)
        if before == after:
            return 0
        if not os.access(self._path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._path)
        raw, is_packed = Path(self._path).read_bytes(), self._path.lower().endswith(".gz")
        raw = gzip.decompress(raw) if is_packed else raw
        mark = next(filter(raw.startswith, _MARKS), b"")
        encoding = _MARKS[mark] if mark else self._encoding or "utf-8"
        try:
            old, new = (mark + text.encode(encoding) for text in (before, after))
        except UnicodeEncodeError as error:
            letter = error.object[error.start]
            raise InvalidValueError(
                f"{self._path} is left as it was: a correction has {letter!r}, "
                f"which {encoding} lacks"
            ) from None
        if old != raw:
            raise InvalidValueError(
                f"{self._path} is left as it was: it has changed since it was read, or writing it "
                f"as {encoding} would change more than its words"
            )
        with replacing(self._path) as draft:
            draft.write_bytes(gzip.compress(new) if is_packed else new)
        return sum(map(str.__ne__, before.splitlines(), after.splitlines()))

    def _both(self, speller: Speller) -> tuple[str, str]:
        pairs = list(self._corrections(speller))
        return "".join(before for before, _ in pairs), "".join(after for _, after in pairs)

    def _corrections(self, speller: Speller) -> Iterator[tuple[str, str]]:
        for text, is_prose, fence in self._blocks():
            if is_prose:
                yield text, speller.correct_text(fence + text, syntax=self._syntax)[len(fence) :]
            else:
                yield text, text

    def _blocks(self) -> Iterator[_Block]:
        with open_text(self._path, self._encoding) as file:
            opening = file.read(_BLOCK)
            if self._syntax not in (None, "text", "csv") or opening.startswith(
                ("#!", "<!", "<?", "<html")
            ):
                yield _Block(opening + file.read(), True)
                return
            fence = ""
            for text, is_prose in _cut(opening, file):
                yield _Block(text, is_prose, fence and fence + "\n")
                for marks, rest in _FENCE.findall(text):
                    if not fence or (marks.startswith(fence) and not rest.strip()):
                        fence = "" if fence else marks


def _moved(origin: tuple[int, int], line: int, column: int) -> tuple[int, int]:
    """Return the place in the file of a line and column of the block that starts at `origin`."""
    return origin[0] + line - 1, column + (origin[1] - 1 if line == 1 else 0)


def _cut(text: str, file: TextIO) -> Iterator[tuple[str, bool]]:
    """Cut a file that opens with `text` into blocks, at line ends or else at spaces.

    Each comes with whether it is prose, and not part of a run too long for any block.
    """
    mid_run = False
    while text:
        if mid_run:
            space = re.search(r"\s", text)
            cut, is_prose, mid_run = space.start() if space else len(text), False, not space
        elif len(text) < _BLOCK:
            cut, is_prose = len(text), True
        else:
            whole = _UP_TO_LAST_LINE.match(text) or _UP_TO_LAST_SPACE.match(text)
            cut, is_prose, mid_run = (whole.end(), True, False) if whole else (1, False, True)
        yield text[:cut], is_prose
        text = text[cut:] + file.read(cut)
