"""Folding: one spelling for texts that differ only in case, accents and spacing."""

from __future__ import annotations

import unicodedata

# Other marks stay: in Indic scripts, Thai and Japanese they make different letters.
_ACCENTS = [*range(0x300, 0x370), *range(0x1AB0, 0x1B00), *range(0x1DC0, 0x1E00)]
_HEBREW_POINTS = [code for code in range(0x591, 0x5C8) if unicodedata.combining(chr(code))]
_ARABIC_POINTS = [*range(0x64B, 0x660), 0x640, 0x670]
_INVISIBLE = [0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF]
# Unicode gives these no decomposition.
_PLAIN = dict(zip("øłđðħŧı‘’“”‐–—", "olddhti''\"\"---", strict=True), æ="ae", œ="oe", þ="th")
_CHANGES = str.maketrans(_PLAIN) | dict.fromkeys(
    [*_ACCENTS, *_HEBREW_POINTS, *_ARABIC_POINTS, *_INVISIBLE]
)


def fold(text: str) -> str:
    """Return `text` in lower case, without accents, and with one space between its words.

    Examples
    --------
    >>> fold("  Café  ŁÓDŹ, Straße ")
    'cafe lodz, strasse'
    """
    if not text.isascii():
        apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", apart.translate(_CHANGES))
    return " ".join(text.lower().split())
