"""Case, accents and code points."""

from __future__ import annotations

import unicodedata

import numpy as np

#: Marks both ends of a word, so that a rule can apply to its first or last letters alone.
EDGE = "\n"

_CODE = np.dtype(np.uint32)
_STROKED = dict(zip("đħıłø", "dhilo", strict=True))
_TYPESETTING = str.maketrans(
    {"’": "'", "\xad": ""} | {joined: unicodedata.normalize("NFKC", joined) for joined in "ﬀﬁﬂﬃﬄ"}
)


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
    word = word.replace("i\u0307", "i").translate(_TYPESETTING)
    return unicodedata.normalize("NFC", word)


def unaccented(word: str) -> str:
    """Return a folded word without its accents, letter for letter."""
    return word if word.isascii() else word.translate(_UNACCENTED)


def code_points(text: str) -> np.ndarray:
    """Return the characters of `text` as a read-only array."""
    # This codec is the quickest to call. It writes in the machine's byte order, after a mark.
    return np.ndarray(len(text), _CODE, text.encode("utf-32", "surrogatepass"), _CODE.itemsize)


def styled_like(typed: str, word: str) -> str:
    """Give `word` the capitals and the kind of apostrophe that `typed` has."""
    if "’" in typed:
        word = word.replace("'", "’")
    if typed.islower():
        return word
    if typed.isupper() and len(typed) > 1:
        return word.upper()
    return word[0].title() + word[1:] if typed[0].istitle() else word


#: For each code point below U+2000, that of the letter without its accents.
BASE_LETTERS = code_points(_UNACCENTED)
