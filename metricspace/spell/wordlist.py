"""Word lists, from Python and from files."""

from __future__ import annotations

import itertools
import numbers
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeGuard

from metricspace import InvalidTypeError, InvalidValueError, LimitError
from metricspace.textfiles import display_name, open_text

#: Words, or each word with how often it occurs.
Words = Iterable[str] | Mapping[str, float]

#: The most characters in a dictionary's word.
LONGEST_WORD = 100

_CONTROL = re.compile("[\x00-\x1f]")
_LONGEST_LINE = 10_000
_HEADER_WITHIN = 6
_FEW_LINES = 10

_WORD = r"""(?P<quote>")?(?P<word>(?(quote)(?:[^\x00-\x1f"]|"")+|[^\x00-\x1f,;"]+?))(?(quote)")"""
_GROUPER = "[,'\xa0\u202f]"
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COUNT = rf'"?(?P<count>[1-9]\d{{0,2}}(?:{_GROUPER}\d{{3}})+|{_PLAIN})"?'
_GAP = r"(?P<gap>\s*[,;]\s*|\s+)"
_COUNTED, _ALONE = (
    [*map(re.compile, (_WORD + _GAP + _COUNT, _COUNT + _GAP + _WORD))],
    re.compile(_WORD),
)
_COUNT_COLUMN = re.compile(
    r"(?i)(?=.*[\t,;]).*\b(?:count|freq|n(?![\w/])|occurrences)"
    r"|^(?:word|term|token)s? +(?:count|freq)\w*$"
)
# A line with a tab or comma is no entry, so it may be a header without saying so.
_TWO_NAMES = re.compile(r'(?i)[^\d\t,;]*[\t,;][ "]*(?!(?:nan?|inf|null|none)\b)[^\W\d]+"?')
# A count with a space in it, such as "1 234", or a word with Hunspell's flags.
_UNCLEAR = re.compile(r"\s\d{1,3} \d{3}$|^\d{1,3} \d{3}\s|^[^\W\d]+[^\W\dA-Z]/[A-Z]+[a-z]?$")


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


class _Line(NamedTuple):
    number: int
    text: str
    #: The line as a word and a count, if it can be read so.
    counted: re.Match[str] | None

    @property
    def layout(self) -> str:
        """Return "set off" or "none" for its count, or the side on which a space may give one."""
        if not self.counted:
            return "none"
        side = "left" if self.counted.start("count") < self.counted.start("word") else "right"
        return "set off" if self.counted["gap"].strip(" \xa0") or self.counted["quote"] else side


def read_counts(
    path: str | os.PathLike[str], encoding: str | None, counts: bool | None = None
) -> dict[str, float]:
    """Read an entry a line, with or without counts; see `Speller.from_file`."""
    name, lines = display_name(path), []
    with open_text(path, encoding) as file:
        for number, raw in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
            text = raw.strip().strip(",;").strip()
            if len(text) > _LONGEST_LINE // 2:
                raise InvalidValueError(f"{name}, line {number}: too long for a word list")
            if text and not text.startswith("#"):
                may_count = counts is not False and len(text) < 2 * LONGEST_WORD
                forms = (form.fullmatch(text) for form in _COUNTED if not text.isalpha())
                lines.append(
                    _Line(number, text, next(filter(None, forms), None) if may_count else None)
                )
    del lines[: _header_height(lines)]
    has_counts = _has_counts_in(name, lines) if counts is None else counts
    found: dict[str, float] = defaultdict(float)
    for number, text, counted in lines:
        entry = counted if counted and has_counts else _ALONE.fullmatch(text)
        word = entry["word"].replace('""', '"') if entry else text
        count = float(re.sub(_GROUPER, "", entry["count"])) if entry is counted and entry else 1
        is_clear = counts is False or (entry and not _UNCLEAR.search(text))
        if not is_clear or count < 0 or len(word) > LONGEST_WORD:
            raise InvalidValueError(
                f"{name}, line {number}: expected a word, alone or with a count in plain digits, "
                f"not {text!r:.60}; for whole lines give counts=False, and for word/FLAGS give "
                "Hunspell's .dic file, with its .aff file beside it, to from_hunspell"
            )
        found[word] += count
    return found


def _header_height(lines: list[_Line]) -> int:
    """Return how many of a file's first lines are names of columns, and any title above them."""
    opening = [*itertools.takewhile(lambda line: not line.counted, lines[:_HEADER_WITHIN])]
    named = [at for at, line in enumerate(opening, 1) if _COUNT_COLUMN.search(line.text)]
    has_names = len(opening) == 1 < len(lines) and _TWO_NAMES.fullmatch(lines[0].text)
    return max(named, default=int(bool(has_names)))


def _has_counts_in(name: str, lines: list[_Line]) -> bool:
    """Tell "cat 360", a word with its count, from "Xbox 360", by the rest of the file."""
    layouts = Counter(line.layout for line in lines)
    spaced = [line for line in lines if line.layout in ("left", "right")]
    are_names = all(line.text != line.text.lower() for line in spaced)
    most = max(layouts["left"], layouts["right"])
    if not spaced or (most == len(lines) and not (are_names and most < _FEW_LINES)):
        return True
    has_phrases = most < len(spaced) or any(" " in line.text for line in lines if not line.counted)
    if not layouts["set off"] and most * (2 if are_names or has_phrases else 10) <= len(lines):
        return False
    odd = next((line for line in lines if line.layout != spaced[0].layout), None)
    raise InvalidValueError(
        f"{name}, line {spaced[0].number}: {spaced[0].text!r:.60} may be one entry, or a word and "
        f"its count{f', and line {odd.number} is of another form' if odd else ''}; "
        "say which with counts=True or counts=False"
    )
