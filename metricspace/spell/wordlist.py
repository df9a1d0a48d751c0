"""Word lists, from Python and from files."""

from __future__ import annotations

import itertools
import numbers
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TextIO, TypeGuard

from metricspace import InvalidTypeError, InvalidValueError, LimitError
from metricspace.textfiles import display_name, open_text

#: Words, or each word with how often it occurs.
Words = Iterable[str] | Mapping[str, float]

#: The most characters in a dictionary's word.
LONGEST_WORD = 100

_CONTROL = re.compile("[\x00-\x1f]")
_LONGEST_LINE = 10_000
_HEADER_WITHIN = 6

_WORD = r"""(?P<quote>"?)(?P<word>[^\x00-\x1f,;"/]+?)(?P=quote)"""
_GROUPER = "[,'\xa0\u202f]"
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COUNT = rf'"?(?P<count>[1-9]\d{{0,2}}(?:{_GROUPER}\d{{3}})+|{_PLAIN})"?'
_GAP = r"(?:\s*[,;]\s*|\s+)"
_LINE_FORMS = [re.compile(form) for form in (_WORD + _GAP + _COUNT, _COUNT + _GAP + _WORD, _WORD)]
_COUNT_COLUMN = re.compile(r"(?i)(?=.*[\t,;]).*\b(count|freq|n\b|occurrences)")
# What is left over when a count such as "1 234" is cut at its separator.
_STRAY_NUMBER = re.compile(r"\s[-+$]?\d[\d.'%]*$|^\d+\s")


def checked_word(word: object) -> str:
    """Return `word` without surrounding space, or raise if a dictionary cannot hold it."""
    if not isinstance(word, str):
        raise InvalidTypeError(f"a word must be a string, not {type(word).__name__}: {word!r:.60}")
    word = word.strip()
    if len(word) > LONGEST_WORD:
        raise LimitError(f"{word[:30]!r}... has over {LONGEST_WORD} characters, the most in a word")
    if _CONTROL.search(word):
        raise InvalidValueError(f"the word {word!r} holds a tab, line end or control character")
    return word


def _has_counts(words: object) -> TypeGuard[Mapping[str, float]]:
    # A pandas Series of numbers, as from value_counts(), is a mapping in all but name.
    numeric = getattr(getattr(words, "dtype", None), "kind", None) in ("i", "u", "f")
    return isinstance(words, Mapping) or (numeric and hasattr(words, "items"))


def checked_counts(words: Words, each: float = 1) -> dict[str, float]:
    """Return a positive count for each word; in a plain iterable, a mention is worth `each`."""
    if isinstance(words, str | bytes) or not isinstance(words, Iterable):
        raise InvalidTypeError(
            f"expected an iterable of words or a mapping of words to counts, not {words!r:.60}; "
            "for a file, use Speller.from_file"
        )
    entries = words.items() if _has_counts(words) else ((word, each) for word in words)
    counts: dict[str, float] = {}
    for entry, count in entries:
        word = checked_word(entry)
        if not isinstance(count, int | float | numbers.Real) or not 0 <= count < 1e100:
            raise InvalidValueError(
                f"the count of {word!r} must be a finite number, 0 or more, not {count!r:.60}"
            )
        if word:
            counts[word] = counts.get(word, 0) + float(count)
    rarest = min(filter(None, counts.values()), default=1)
    return {word: count or rarest / 2 for word, count in counts.items()}


def read_counts(path: str | os.PathLike[str], encoding: str | None) -> dict[str, float]:
    """Read a word a line, each with or without a count; see `Speller.from_file`."""
    with open_text(path, encoding) as file:
        rows = _rows(file)
        opening = list(itertools.islice(rows, _HEADER_WITHIN + 1))
        del opening[: _header_height([line for _, line in opening])]
        counts: dict[str, float] = defaultdict(float)
        for number, line in itertools.chain(opening, rows):
            word, count = _parsed(line)
            if word is None or len(word) > LONGEST_WORD or (count or 0) < 0:
                raise InvalidValueError(
                    f"{display_name(path)}, line {number}: expected a word, alone or with a count "
                    f"in plain digits, not {line!r:.60}"
                )
            counts[word] += 1 if count is None else count
    return counts


def _rows(file: TextIO) -> Iterator[tuple[int, str]]:
    """Yield the lines that are neither blank nor comments, with their numbers."""
    for number, raw in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
        line = raw.strip().strip(",;").strip()
        if len(raw) == _LONGEST_LINE:
            yield number, raw
        elif line and not line.startswith("#"):
            yield number, line


def _header_height(lines: list[str]) -> int:
    """Return how many of a file's first lines are names of columns, and any title above them."""
    parsed = list(map(_parsed, lines))
    first_count = next((at for at, (_, count) in enumerate(parsed) if count is not None), 0)
    # Dropping more than one line takes a header that says what it is.
    if first_count and _COUNT_COLUMN.search(lines[first_count - 1]):
        return first_count
    has_fields = (
        len(lines) > 1 and re.search(r"[\s,;]", lines[0]) and not re.search(r"\d", lines[0])
    )
    return int(bool(has_fields) and (first_count == 1 or parsed[1][0] is None))


def _parsed(line: str) -> tuple[str | None, float | None]:
    """Return a line's word and count; None stands for either one that it lacks."""
    if len(line) > 2 * LONGEST_WORD:
        return None, None
    if line.isalpha():
        return line, None
    for form in _LINE_FORMS:
        if match := form.fullmatch(line):
            if _STRAY_NUMBER.search(match["word"]):
                break
            count = match.groupdict().get("count")
            return match["word"], None if count is None else float(re.sub(_GROUPER, "", count))
    return None, None
