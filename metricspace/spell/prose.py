"""Finding the words in running text that a dictionary should know and does not."""

from __future__ import annotations

import enum
import functools
import re
import unicodedata
from collections.abc import Container, Iterator

from metricspace.spell.letters import fold

# More characters than this without a space are data, such as an embedded image, and not text.
_LONGEST_RUN = 40_000

_STRETCH = 2048
_REMEMBERED = 1_000_000

_SPACE = re.compile(r"\s")
_RUN = re.compile(r"\S+")
# A run of non-space that is an address, a path, a command's option or code has no words in it.
_NOT_PROSE = re.compile(r"[@\\=_`]|:[:/]|^\W?(?:www\.|--?[^\W\d]|[.~]*/)")
_ENDING = re.compile(r"(.+)'(?:s|d|ll|m|re|ve)")
_ELISION = re.compile(r"(?:[cdjlmnst]|[^']{0,6}(?:qu|ll))['’](?=[^'’]{3,}$)", re.IGNORECASE)
_HYPHENS = r"\-\u2010\u2011"
_PART = re.compile(f"[^{_HYPHENS}]+")
_MID_SENTENCE = re.compile(r"[\w,;&][ \t]*(?:\r?\n[ \t]*)?[(\"“'‘]?\Z")
_AFTER_TITLE = re.compile(r"\b(?:Mrs?|Ms|Mme|Dr|Prof|Rev|St|Mt|[A-Z])\.\s*\Z")
_APOSTROPHE = re.compile(r"['’]\w")
_CLIPPED_IT = re.compile(r"['‘’]t(?:is|was|were|will|would)", re.IGNORECASE)
_BROKEN_OFF = re.compile(rf"[{_HYPHENS}](?<=\w.)[ \t]*[\r\n]+[ \t]*\Z")
_CONTEXT = 24
_LONGEST_ACRONYM = 5


class Look(enum.Enum):
    """What a word's capitals and place in the text suggest that it is."""

    WORD = enum.auto()
    OPENER = enum.auto()  # Capitalized, but so would any word be there.
    NAME = enum.auto()
    ACRONYM = enum.auto()
    FRAGMENT = enum.auto()  # Part of a contraction, a possessive or a word cut at a line's end.


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    # To the re module, accents and the vowel signs of Indic scripts are not letters.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    marks += "\xad\u200c\u200d"
    letters = rf"[^\W\d_](?:[^\W\d_]++|[{marks}]++)*+"
    return re.compile(
        rf"(?<![\w{marks}/#$%&<{{^~+])(?<!\w[.:'’{_HYPHENS}])(?<![\"'“‘(*]\.)"
        rf"{letters}(?:['’{_HYPHENS}]{letters})*+"
        rf"(?![\w/(\[{{+]|[.:'’{_HYPHENS}]\w|[{_HYPHENS}]$)"
    )


def _unknown_parts(token: str, known: Container[str]) -> Iterator[tuple[int, str]]:
    """Yield the offset and text of each hyphenated part of `token` that is not a known word."""
    parts = list(_PART.finditer(token))
    if any(fold(joint.join(part[0] for part in parts)) in known for joint in ("-", "")):
        return
    for part in parts:
        offset, word = part.start(), part[0]
        folded = fold(word)
        if folded in known:
            continue
        if folded.endswith("n't") and any(folded[:-cut] in known for cut in (2, 3)):
            continue
        if ending := _ENDING.fullmatch(folded):
            word = word[: len(ending[1]) - len(folded)]
        elif elision := _ELISION.match(word):
            offset, word = offset + elision.end(), word[elision.end() :]
        if fold(word) not in known:
            yield offset, word


def is_made_of(known: Container[str], token: str) -> bool:
    """Tell whether `token` is a possessive, contraction or hyphenation of known words."""
    return bool(_PART.search(token)) and not any(_unknown_parts(token, known))


def _unknown_in_run(known: Container[str], run: str) -> Iterator[tuple[int, str]]:
    if len(run) > _LONGEST_RUN or _NOT_PROSE.search(run):
        return
    for token in _word_pattern().finditer(run):
        clipped = run.startswith(("'", "’"), token.end()) and fold(token[0]) + "g" in known
        if not clipped:
            for offset, word in _unknown_parts(token[0], known):
                inner_capitals = word[1:] != word[1:].lower() and not word.isupper()
                if not inner_capitals:
                    yield token.start() + offset, word


def unknown_words(text: str, known: Container[str]) -> Iterator[tuple[int, str]]:
    """Yield the position and text of each word whose folded form is not in `known`."""
    # Text repeats itself, so each run is examined once, and a stretch of runs that are known to be
    # right is passed over as a set, which is several times faster than visiting each.
    right: set[str] = set()
    wrong: dict[str, list[tuple[int, str]]] = {}
    start = remembered = 0
    while start < len(text):
        space = _SPACE.search(text, start + _STRETCH)
        stop = space.end() if space else len(text)
        if remembered > _REMEMBERED:
            right, wrong, remembered = set(), {}, 0
        doubtful = set(text[start:stop].split()) - right
        for run in doubtful.difference(wrong):
            remembered += len(run)
            if unknown := list(_unknown_in_run(known, run)):
                wrong[run] = unknown
            else:
                right.add(run)
        for match in () if doubtful <= right else _RUN.finditer(text, start, stop):
            for offset, word in wrong.get(match[0], ()):
                yield match.start() + offset, word
        start = stop


def look_of(text: str, start: int, word: str) -> Look:
    """Classify the `word` that is at `start` in `text`."""
    stop = start + len(word)
    before, after = text[max(start - _CONTEXT, 0) : start], text[stop : stop + _CONTEXT]
    is_clipped = _APOSTROPHE.search(word + after[:2]) or _CLIPPED_IT.fullmatch(before[-1:] + word)
    if is_clipped or _BROKEN_OFF.search(before):
        return Look.FRAGMENT
    if not word[0].istitle():
        return Look.WORD
    if word.isupper():
        around = before + after
        if around == around.upper() and len(word) > 1:
            return Look.OPENER
        return Look.ACRONYM if len(word) <= _LONGEST_ACRONYM else Look.NAME
    is_name = _MID_SENTENCE.search(before) or _AFTER_TITLE.search(before)
    return Look.NAME if is_name else Look.OPENER


class Locator:
    """Turns rising positions in a text into lines and columns, both counted from 1."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._reached = self._line_start = 0
        self._line = 1

    def locate(self, position: int) -> tuple[int, int]:
        passed = self._text[self._reached : position]
        if ends := passed.count("\n") + passed.count("\r") - passed.count("\r\n"):
            self._line += ends
            self._line_start = self._reached + max(passed.rfind("\n"), passed.rfind("\r")) + 1
        self._reached = position
        return self._line, position - self._line_start + 1
