"""A quick bound on how common two words can be that make up a third, such as "of" and "the".

Looking up both halves at every cut takes as long as the search for neighbors. So a *sketch* keeps,
for each hash, the log count of the commonest word with that hash. Collisions and removed words
only make the bound looser.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled

_BITS = 17
_SHIFT = np.uint64(64 - _BITS)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ROUNDING = 1e-3


def blank_sketch() -> np.ndarray:
    return np.full(1 << _BITS, -np.inf, np.float32)


@compiled(inline=True, allocates=False)
def _slot(letters: np.ndarray) -> np.uint64:
    mixed = np.uint64(0)
    for letter in letters:
        mixed = (mixed + np.uint64(letter)) * _MIXER
    return (mixed ^ (mixed >> _SHIFT)) * _MIXER >> _SHIFT


@compiled(allocates=False)
def note_counts(sketch: np.ndarray, entries: np.ndarray, codes: np.ndarray) -> None:
    """Enter some words, or their new counts."""
    for entry in entries:
        slot = _slot(codes[entry.start + 1 : entry.stop - 1])
        sketch[slot] = max(sketch[slot], np.log(entry.count) + _ROUNDING)


@compiled(allocates=False)
def commonest_halves(sketch: np.ndarray, typed: np.ndarray) -> float:
    """Return the most that the log counts of two halves add up to. `typed` has edge marks."""
    most = -np.inf
    for cut in range(2, len(typed) - 1):
        most = max(most, sketch[_slot(typed[1:cut])] + sketch[_slot(typed[cut:-1])])
    return most
