"""How much each piece of evidence adds to the log odds that a text should be changed.

benchmarks/fit_spelling_odds.py fits these weights. `alternatives` and `proofreading` say what each
piece is.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

#: For a word that the dictionary lacks.
UNKNOWN = {
    "start": 2.34,
    "strangeness": 0.13,
    "length": 0.25,
    "under_four": -0.11,
    "compound": -0.46,
    "derived": -1.49,
    "error": -0.49,
    "marks_only": 0.37,
    "two_words": -2.8,
    "with_short_word": 1.96,
    "plural": -1.53,
    "other_start": 0.51,
    "other_end": -0.72,
    "inside": -0.94,
    "same_letters": 1.74,
    "only_doubling": 1.04,
    "edits_per_letter": -3.02,
    "opener": -2.73,
    "name": -2.92,
    "repeats": -1.38,
    "attached": -3.81,
    "rarity": -0.59,
    "typed_rarity": 0.19,
    "fit_before": 0.52,
    "fit_after": 0.52,
    "typed_fit": -0.54,
    "carelessness": 0.54,
    "jargon": -1.11,
}
#: For a word of the dictionary that may stand in another's place.
KNOWN = {
    "start": -4.16,
    "error": -0.6,
    "marks_only": 0.05,
    "often_confused": 1.12,
    "other_end": -0.42,
    "rare_in_books": 0.47,
    "rarity": -0.67,
    "typed_rarity": 0.15,
    "fit_before": 0.81,
    "fit_after": 0.83,
    "typed_fit": -1.0,
    "carelessness": 0.14,
    "jargon": -0.71,
}
#: For two words that may be one, or have their space in the wrong place.
PAIR = {
    "start": -4.88,
    "unknown": -1.06,
    "moved": -2.15,
    "length": -0.28,
    "one_letter": 0.4,
    "has_correction": -1.45,
    "rarity": -0.55,
    "typed_rarity": 0.66,
    "fit_before": 0.39,
    "fit_after": 0.21,
    "typed_fit": -0.37,
    "carelessness": 0.52,
    "jargon": -0.9,
}

# Whoever asks for one sentence to be corrected has a reason, and a long text that has few plain
# mistakes has few others. These are chosen for the share of right words that may be changed.
_FEW_WORDS, _MANY_WORDS = 60, 1000
_BOLDEST, _MOST_CAUTIOUS = 1.4, -1.2
# The neutral error model asks more for the usual mistakes than the English one.
_NEUTRAL = 1.0
_RARE = 11.0


def boldness(words_per_mistake: float, english: bool) -> float:
    """Return what to add to the log odds for an unknown word, in a text with mistakes so rare."""
    rarity = math.log(words_per_mistake / _FEW_WORDS) / math.log(_MANY_WORDS / _FEW_WORDS)
    share = min(max(rarity, 0), 1)
    return _BOLDEST + share * (_MOST_CAUTIOUS - _BOLDEST) + (0 if english else _NEUTRAL)


def needed(evidence: Mapping[str, float]) -> float:
    """Return the log odds above which right words are changed, given a reading's own evidence."""
    if "often_confused" not in evidence:
        return 0.0
    if evidence["marks_only"] and evidence["rare_in_books"] > _RARE:
        return -1.0  # Such as "cant" and "wont".
    return 1.3 if evidence["often_confused"] else 3.2


def weighed(weights: Mapping[str, float], evidence: Mapping[str, Any]) -> Any:
    return sum(weights.get(name, 0.0) * value for name, value in evidence.items())
