"""How much a string looks like a word that the dictionary merely lacks."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from metricspace.kernels import compiled
from metricspace.spell.letters import EDGE
from metricspace.views import code_points

_ORDER = 4
_BITS = 19
_SHIFT = np.uint64(64 - _BITS)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# A shorter context counts for as much as this many sightings of a longer one.
_SMOOTHING = 10.0
_ALPHABET_SIZE = 30


@compiled(inline=True, allocates=False)
def _slot(codes: np.ndarray, start: int, stop: int) -> np.uint64:
    mixed = np.uint64(0)
    for place in range(start, stop):
        mixed = (mixed + np.uint64(codes[place] + 1)) * _MIXER
        mixed ^= mixed >> _SHIFT
    return mixed * _MIXER >> _SHIFT


@compiled(allocates=False)
def _count_runs(codes: np.ndarray, counts: np.ndarray) -> None:
    for stop in range(1, len(codes) + 1):
        for start in range(max(stop - _ORDER, 0), stop + 1):
            counts[_slot(codes, start, stop)] += 1


def letter_model(words: Iterable[str]) -> np.ndarray:
    """Return how often each run of up to four letters occurs in some words, by its hash."""
    counts = np.zeros(1 << _BITS, np.float32)
    _count_runs(code_points(EDGE.join(["", *words, ""])), counts)
    return counts


@compiled(allocates=False)
def strangeness(letters: np.ndarray, word: np.ndarray) -> float:
    """Return the negative log probability that a new word is `word`, which has edge marks."""
    cost = 0.0
    for at in range(1, len(word)):
        chance = 1 / _ALPHABET_SIZE
        for start in range(at, max(at - _ORDER, -1), -1):
            context = letters[_slot(word, start, at)]
            seen = min(letters[_slot(word, start, at + 1)], context)
            chance = (seen + _SMOOTHING * chance) / (context + _SMOOTHING)
        cost -= np.log(chance)
    return cost
