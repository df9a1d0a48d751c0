"""Cuts folded text into terms, each with a weight for its place in the text.

A *word* is a run of letters, a run of digits, or one ideograph or symbol. The terms are:

- each word's 3-grams and 4-grams, with a space at either end;
- those that cross into the next word where no space parts the two, so "PS-LX35" is like "PSLX35";
- each two words in a row;
- the 3-grams of the words' initials, so a name is a little like its acronym;
- the value of each number of up to four digits, and of each small Roman numeral.
"""

from __future__ import annotations

import functools
import unicodedata
from typing import Any

import numpy as np

from metricspace.kernels import compiled
from metricspace.views.terms import HEAVIEST, WEIGHT_BITS

TERMS_A_CHARACTER = 7
"""No text has more terms than this many for each character."""
FIRST_HASHED = 1 << 46 + WEIGHT_BITS
"""Terms below this are numerals."""

_SPACE, _JOINER, _OPEN, _CLOSE, _LETTER, _DIGIT, _ALONE = range(7)
_PAD = ord(" ")
_ODD = np.uint64(0x9E3779B97F4A7C15)

_SEAM, _PAIR, _INITIALS, _NUMERAL = 0.85, 0.4, 0.5, 0.7
_FOUR_GRAM = 0.65
_BRACKETED = 0.65
# A long word has more grams but says little more, and its end varies more than its start.
_FADING = np.round(np.arange(1.0, 65.0) ** -0.2, 4)
_FADED_BY_FIVE = float(_FADING[4])
_LONGEST_MINOR_WORD = 3


@functools.cache
def _kind(code: int) -> int:
    character = chr(code)
    category = unicodedata.category(character)
    if character in "0123456789":
        return _DIGIT
    if category[0] in "LMN":
        return _ALONE if 0x2E80 <= code <= 0x9FFF or code >= 0x20000 else _LETTER
    if category in ("Sm", "Sc", "So") or character == "#":
        return _ALONE
    return {"Ps": _OPEN, "Pe": _CLOSE, "Zs": _SPACE}.get(category, _JOINER)


_ASCII_KINDS = np.array([_kind(code) for code in range(128)], np.uint8)


def kinds_of(codes: np.ndarray) -> np.ndarray:
    """Return what part each character plays in a text."""
    kinds = _ASCII_KINDS.take(codes, mode="clip")
    if len(others := np.flatnonzero(codes >= len(_ASCII_KINDS))):
        distinct, places = np.unique(codes[others], return_inverse=True)
        kinds[others] = np.array(list(map(_kind, distinct.tolist())), np.uint8)[places]
    return kinds


@compiled(allocates=False)
def _mixed(hashed: int, more: Any) -> Any:
    product = np.uint64(hashed ^ more) * _ODD  # A signed product must not overflow.
    return np.int64((product ^ product >> np.uint64(32)) * _ODD)


@compiled(allocates=False)
def _then(last_three: int, code: int) -> int:
    """Characters take 21 bits, so one number holds the last three."""
    return (last_three & (1 << 42) - 1) << 21 | code


@compiled(allocates=False)
def _add(terms: np.ndarray, weights: np.ndarray, count: int, hashed: int, weight: float) -> int:
    terms[count] = hashed & FIRST_HASHED - 1 & ~HEAVIEST | FIRST_HASHED
    weights[count] = weight
    return count + 1


@compiled(allocates=False)
def _add_grams(
    terms: np.ndarray,
    weights: np.ndarray,
    count: int,
    before: int,
    code: int,
    three: float,
    four: float,
) -> int:
    """Add the grams that end in `code`, where their weight is above 0 and `before` is enough."""
    if three and before >> 21:
        count = _add(terms, weights, count, _mixed(_then(before, code), 0), three)
    if four and before >> 42:
        count = _add(terms, weights, count, _mixed(_mixed(before, 0), code), four * _FOUR_GRAM)
    return count


@compiled(allocates=False)
def _fading(place: int) -> float:
    return _FADING[min(max(place, 0), len(_FADING) - 1)]


@compiled(allocates=False)
def _numeral(word: np.ndarray, kind: int) -> int:
    """Return the value of a short number or a Roman numeral of I, V and X; otherwise -1."""
    value = last = 0
    if len(word) > (4 if kind == _DIGIT else 6):
        return -1
    for code in word:
        if kind == _DIGIT:
            value = 10 * value + code - ord("0")
            continue
        worth = 1 if code == ord("i") else 5 if code == ord("v") else 10 if code == ord("x") else 0
        if not worth:
            return -1
        value += worth - (2 * last if last < worth else 0)
        last = worth
    return value


@compiled(allocates=False)
def _add_word(
    terms: np.ndarray,
    weights: np.ndarray,
    count: int,
    word: np.ndarray,
    unspaced: int,
    emphasis: float,
) -> tuple[int, int]:
    """Add a word's grams. `unspaced` holds the characters since a space; return it anew too."""
    padded, weight = np.int64(_PAD), emphasis * _fading(len(word) - 1) / _FADED_BY_FIVE
    for place in range(len(word) + 1):
        code = np.int64(word[place] if place < len(word) else _PAD)
        three, four = weight * _fading(place - 1), weight * _fading(place - 2)
        count = _add_grams(terms, weights, count, padded, code, three, four)
        padded = _then(padded, code)
        if place < len(word):
            three, four = emphasis * _SEAM * (place < 2), emphasis * _SEAM * (place < 3)
            count = _add_grams(terms, weights, count, unspaced, code, three, four)
            unspaced = _then(unspaced, code)
    return count, unspaced


@compiled(allocates=False)
def _hashed(word: np.ndarray, hashed: int) -> int:
    for code in word:
        hashed = _mixed(hashed, np.int64(code))
    return hashed


@compiled(allocates=False)
def cut(codes: np.ndarray, kinds: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> int:
    """Write a text's terms, which may repeat, and their weights. Return how many there are."""
    count, stop, unspaced, initials = 0, 0, 0, _PAD
    last_word, emphasis, last_emphasis = codes[:0], 1.0, 1.0
    while stop < len(codes):
        start, kind = stop, kinds[stop]
        stop += 1
        if kind < _LETTER:
            unspaced = unspaced if kind == _JOINER else 0
            if kind == _CLOSE or (kind == _OPEN and count):
                emphasis = 1.0 if kind == _CLOSE else _BRACKETED
            continue
        while kind != _ALONE and stop < len(codes) and kinds[stop] == kind:
            stop += 1
        word = codes[start:stop]
        count, unspaced = _add_word(terms, weights, count, word, unspaced, emphasis)
        if len(last_word):
            pair = _hashed(word, _hashed(last_word, len(last_word) << 32))
            count = _add(terms, weights, count, pair, _PAIR * min(emphasis, last_emphasis))
        value = _numeral(word, kind)
        if value >= 0:
            terms[count], weights[count] = value + 1 << WEIGHT_BITS, _NUMERAL * emphasis
            count += 1
        if kind == _LETTER and emphasis == 1.0 and not 1 < len(word) <= _LONGEST_MINOR_WORD:
            count = _add_grams(terms, weights, count, initials, np.int64(word[0]), _INITIALS, 0.0)
            initials = _then(initials, np.int64(word[0]))
        last_word, last_emphasis = word, emphasis
    return count
