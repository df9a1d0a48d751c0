"""Case, accents and digits."""

from __future__ import annotations

import re
import unicodedata

from metricspace.views import code_points

#: Marks both ends of a word, so that a rule can apply to its first or last letters alone.
EDGE = "\n"

_STROKED = dict(zip("đħıłø", "dhilo", strict=True))
_TYPESETTING = str.maketrans(
    {"’": "'", "\xad": ""} | {joined: unicodedata.normalize("NFKC", joined) for joined in "ﬀﬁﬂﬃﬄ"}
)
_TYPESET = re.compile(f"[{''.join(map(chr, _TYPESETTING))}]")


def _base_letter(letter: str) -> str:
    parts = unicodedata.normalize("NFD", letter)
    if len(parts) > 1 and all(map(unicodedata.combining, parts[1:])):
        return parts[0]
    return _STROKED.get(letter, letter)


# The accented letters of the Latin, Greek and Cyrillic scripts all lie below U+2000.
_UNACCENTED = "".join(_base_letter(chr(code)) for code in range(0x2000))


def fold(word: str) -> str:
    """Return the form in which words are compared: lower case, composed, no typesetting."""
    word = word.lower()
    if word.isascii():
        return word
    # Lowering a dotted capital I leaves its dot behind.
    return tidied(word.replace("i\u0307", "i"))


def tidied(word: str) -> str:
    """Return a word with its accents composed, and no ligatures, soft hyphens or curly marks."""
    if _TYPESET.search(word):
        word = word.translate(_TYPESETTING)
    return unicodedata.normalize("NFC", word)


def unaccented(word: str) -> str:
    """Return a folded word without its accents, letter for letter."""
    return word if word.isascii() else word.translate(_UNACCENTED)


def edit_distance(one: str, other: str) -> int:
    """Return the Levenshtein distance."""
    import Levenshtein

    return Levenshtein.distance(one, other)


def digits_of(word: str) -> str:
    return "" if word.isalpha() else "".join(filter(str.isdigit, word))


#: For each code point below U+2000, that of the letter without its accents.
BASE_LETTERS = code_points(_UNACCENTED)
