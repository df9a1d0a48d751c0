"""Finding the words in running text, and those of them that a dictionary does not know."""

from __future__ import annotations

import enum
import functools
import re
import unicodedata
from collections.abc import Callable, Iterator

from metricspace.spell.letters import fold

#: Tells whether a string, as it is written, is a word.
Knows = Callable[[str], bool]
#: Where a word starts, the word, and whether it is known.
Word = tuple[int, str, bool]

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
def _marks() -> str:
    # To the re module, accents and the vowel signs of Indic scripts are not letters.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    return marks + "\xad\u200c\u200d"


def letters_pattern() -> str:
    """Return a regular expression for some letters of any script."""
    return rf"[^\W\d_](?:[^\W\d_]++|[{_marks()}]++)*+"


@functools.cache
def _word_pattern() -> re.Pattern[str]:
    letters, marks = letters_pattern(), _marks()
    return re.compile(
        rf"(?<![\w{marks}/#$%&<{{^~+])(?<!\w[.:'’{_HYPHENS}])(?<![\"'“‘(*]\.)"
        rf"{letters}(?:['’{_HYPHENS}]{letters})*+"
        rf"(?![\w/(\[{{+]|[.:'’{_HYPHENS}]\w|[{_HYPHENS}]$)"
    )


def _parts(token: str, knows: Knows) -> Iterator[Word]:
    """Yield `token` if it is known, or else its hyphenated parts, less any unknown one's ending."""
    if knows(token):
        yield 0, token, True
        return
    parts = list(_PART.finditer(token))
    if len(parts) > 1 and any(knows(joint.join(part[0] for part in parts)) for joint in ("-", "")):
        yield 0, token, True
        return
    for part in parts:
        offset, word = part.start(), part[0]
        folded = fold(word)
        if folded.endswith("n't") and any(knows(word[:-cut]) for cut in (2, 3)):
            yield offset, word, True
            continue
        if ending := _ENDING.fullmatch(folded):
            word = word[: len(ending[1]) - len(folded)]
        elif elision := _ELISION.match(word):
            offset, word = offset + elision.end(), word[elision.end() :]
        if knows(word) or (word != part[0] and knows(part[0])):
            yield part.start(), part[0], True
        else:
            yield offset, word, False


def is_made_of(knows: Knows, token: str) -> bool:
    """Tell whether `token` is a possessive, contraction or hyphenation of known words."""
    return bool(_PART.search(token)) and all(known for _, _, known in _parts(token, knows))


def has_inner_capitals(word: str) -> bool:
    rest = word[2:] if word.startswith("IJ") else word[1:]
    return rest != rest.lower() and not word.isupper()


def words_in(run: str, knows: Knows) -> list[Word]:
    """Return the words in a run of characters that has no space."""
    if len(run) > _LONGEST_RUN or _NOT_PROSE.search(run):
        return []
    words = []
    for token in _word_pattern().finditer(run):
        after = run[token.end() : token.end() + 1]
        is_shortened = (after in ("'", "’") and knows(token[0] + "g")) or (
            after == "." and knows(token[0] + ".")
        )
        for offset, word, known in _parts(token[0], knows):
            if known or not (is_shortened or has_inner_capitals(word)):
                words.append((token.start() + offset, word, known))
    return words


def all_words(text: str, knows: Knows) -> Iterator[Word]:
    """Yield every word of a text."""
    remembered = functools.cache(lambda run: words_in(run, knows))
    for run in _RUN.finditer(text):
        for offset, word, known in remembered(run[0]):
            yield run.start() + offset, word, known


def unknown_words(text: str, knows: Knows) -> Iterator[tuple[int, str]]:
    """Yield the position and text of each word that is not known."""
    # Text repeats itself, so each run is examined once, and a stretch of runs that are known to be
    # right is passed over as a set, which is several times faster than visiting each.
    right: set[str] = set()
    wrong: dict[str, list[Word]] = {}
    remembered = 0
    for start, stop in stretches(text, _STRETCH):
        if remembered > _REMEMBERED:
            right, wrong, remembered = set(), {}, 0
        doubtful = set(text[start:stop].split()) - right
        for run in doubtful.difference(wrong):
            remembered += len(run)
            if unknown := [word for word in words_in(run, knows) if not word[2]]:
                wrong[run] = unknown
            else:
                right.add(run)
        for match in () if doubtful <= right else _RUN.finditer(text, start, stop):
            for offset, word, _ in wrong.get(match[0], ()):
                yield match.start() + offset, word


def stretches(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of parts of about `size`, cut at a line's end if one is near."""
    start = 0
    while start < len(text):
        line_end = text.find("\n", start + size, start + 2 * size)
        space = _SPACE.search(text, max(line_end, start + size))
        stop = space.end() if space else len(text)
        yield start, stop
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
