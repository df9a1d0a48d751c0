"""How much a string looks like a word that the dictionary merely lacks."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from metricspace.spell.letters import EDGE, code_points

_ORDER = 4
_SLOTS = 1 << 18
_MIXER = np.uint32(0x9E3779B1)
_SHIFT = 32 - 18
# A shorter context counts for as much as this many sightings of a longer one.
_SMOOTHING = 10.0
_ALPHABET_SIZE = 30


def _runs(text: str) -> Iterable[np.ndarray]:
    """Yield, for each length up to the order, the slot of the run of letters from each place."""
    codes = code_points(text)
    hashes = np.zeros(len(codes), np.uint32)
    for length in range(_ORDER):
        hashes = (hashes[: len(codes) - length] + codes[length:] + np.uint32(1)) * _MIXER
        hashes ^= hashes >> 15
        yield (hashes * _MIXER) >> _SHIFT


class LetterModel:
    """The chance of each letter after the three before it, in the words of a dictionary."""

    def __init__(self, words: Iterable[str]) -> None:
        text = EDGE + EDGE.join(words) + EDGE
        self._letters = len(text)
        self._counts = np.zeros(_SLOTS, np.int64)
        for slots in _runs(text.ljust(_ORDER)):
            self._counts += np.bincount(slots, minlength=_SLOTS)

    def cost(self, word: str) -> float:
        """Return the negative log probability that a new word is spelled as the folded `word`."""
        text = EDGE + word + EDGE
        counts = [self._counts[slots].tolist() for slots in _runs(text.ljust(_ORDER))]
        cost = 0.0
        for at in range(1, len(text)):
            chance = 1 / _ALPHABET_SIZE
            for behind in range(min(at + 1, _ORDER)):
                context = counts[behind - 1][at - behind] if behind else self._letters
                seen = min(counts[behind][at - behind], context)
                chance = (seen + _SMOOTHING * chance) / (context + _SMOOTHING)
            cost -= math.log(chance)
        return cost
