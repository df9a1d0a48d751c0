"""Each language's own capitals, and the spellings that stand in for letters a keyboard lacks."""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterable

#: What is typed for a letter that cannot be.
STAND_INS = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "å": "aa", "æ": "ae", "ø": "oe", "œ": "oe"}

_STAND_IN = re.compile(f"({'|'.join(sorted(set(STAND_INS.values())))})")
_MOST_STAND_INS = 5
_GREEK_CAPITALS = str.maketrans("ΆΈΉΊΌΎΏ", "ΑΕΗΙΟΥΩ")
_ENGLISH_I = re.compile(r"(?<!\S)i(?='(?:m|d|ll|ve)\b)")
_LONE_I = re.compile(r"(?<!\S)i(?!\S)")
_OPTIONAL_MARKS = str.maketrans({"ё": "е", "ş": "ș", "ţ": "ț"})


def respellings(word: str) -> Iterable[str]:
    """Yield what a folded word may stand in for, such as "größe" for "groesse"."""
    parts = _STAND_IN.split(word, _MOST_STAND_INS)
    if len(parts) == 1:
        return ()
    choices = [
        [part, *(letter for letter, typed in STAND_INS.items() if typed == part and place % 2)]
        for place, part in enumerate(parts)
    ]
    return itertools.islice(map("".join, itertools.product(*choices)), 1, None)


def same_word(one: str, other: str) -> bool:
    """Tell whether two folded words differ only where writers are free to, as in "ещё"."""
    return one.translate(_OPTIONAL_MARKS) == other.translate(_OPTIONAL_MARKS)


class Orthography:
    """How a dictionary's language uses capitals, as far as its words give that away."""

    def __init__(self, words: Container[str], has_dotless_i: bool) -> None:
        self._words, self._has_dotless_i = words, has_dotless_i

    def upper(self, word: str) -> str:
        if self._has_dotless_i:
            word = word.replace("i", "İ")
        return word.upper().translate(_GREEK_CAPITALS)

    def title(self, word: str) -> str:
        if word.startswith("ij") and ("zijn" in self._words or "ijs" in self._words):
            return "IJ" + word[2:]
        return ("İ" if self._has_dotless_i and word[0] == "i" else word[0].title()) + word[1:]

    def styled_like(self, typed: str, word: str) -> str:
        """Give `word` the capitals and the kind of apostrophe that `typed` has."""
        if "'" in word:
            word = _ENGLISH_I.sub("I", word)
            if "’" in typed:
                word = word.replace("'", "’")
        if " " in word and "i'm" in self._words:
            word = _LONE_I.sub("I", word)
        if typed.islower():
            return word
        if typed.isupper() and len(typed) > 1:
            return self.upper(word)
        return self.title(word) if typed[0].istitle() else word
