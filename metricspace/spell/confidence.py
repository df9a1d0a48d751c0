"""Whether an unknown word in a text is a misspelling, or only missing from the dictionary."""

from __future__ import annotations

import math
import re

from metricspace.spell.dictionary import Dictionary
from metricspace.spell.english import rare_words
from metricspace.spell.letters import fold, styled_like, unaccented
from metricspace.spell.model import ErrorModel
from metricspace.spell.novelty import LetterModel
from metricspace.spell.prose import Look
from metricspace.spell.search import candidates

# A dictionary smaller than this is a closed vocabulary: its user means no other word.
_SMALLEST_LANGUAGE = 1000
# How much cheaper than the next a correction must be.
_LEAD = 0.5

# The log odds of a misspelling. The first three weights come from a logistic regression that
# tells real misspellings from the unknown words in correct prose.
_PER_COST = -0.77
_PER_STRANGENESS = 0.23
_PER_LETTER = 0.36
_SHORT = -1.0  # Most strings of three letters abbreviate something.
_MARKS_ONLY = 2.5  # All that is wrong is an accent or an apostrophe.
_PHRASE = 1.5  # Two very common words, run together.
_COMPOUND = -1.0  # Words such as "filename" are coined all the time,
_DERIVED = -1.0  # and so are words such as "parsable",
_PLURAL = -3.0  # and a dictionary often has a singular without its plural, or the reverse.
_BY_LOOK = {Look.WORD: 0.0, Look.OPENER: -1.0, Look.NAME: -3.0, Look.ACRONYM: -math.inf}

# Two words that cost less than this together are a phrase, such as "of the", not a compound.
_DEAREST_PHRASE = 12.0

_DIGRAPHS = str.maketrans({"æ": "ae", "œ": "oe"})
_TAKES_IES = re.compile("[^aeiou]y$")
_PREFIXES = ("anti", "de", "multi", "non", "pre", "re", "sub", "un")
_SUFFIXES = ("able", "er", "ers", "eth", "ish", "ism", "ize", "less", "ness", "s")


class Judge:
    """Decides on corrections for one state of a dictionary and its error model."""

    def __init__(self, dictionary: Dictionary, model: ErrorModel) -> None:
        self._dictionary, self._model = dictionary, model
        is_language = len(dictionary.ids) >= _SMALLEST_LANGUAGE
        self._letters = LetterModel(dictionary.ids) if is_language else None

    def verdict(self, word: str, look: Look) -> str | None:
        """Return what to put in place of an unknown `word`, or None to leave it."""
        folded = fold(word)
        if look is Look.FRAGMENT or folded.translate(_DIGRAPHS) in self._dictionary.ids:
            return None
        found = candidates(self._dictionary, self._model, folded, 2, None)
        if not found or (len(found) > 1 and found[1][0] - found[0][0] < _LEAD):
            return None
        if self._letters and self._odds(folded, self._letters, *found[0]) + _BY_LOOK[look] <= 0:
            return None
        return styled_like(word, self._dictionary.written(found[0][1]))

    def _odds(self, word: str, letters: LetterModel, cost: float, best: str) -> float:
        """Return the log odds that `word` is a misspelling of `best`."""
        odds = (
            self._model.norms.boldness
            + _PER_COST * cost
            + _PER_STRANGENESS * letters.cost(word)
            + _PER_LETTER * len(word)
            + _SHORT * (len(word) <= 3)
            + _MARKS_ONLY * (unaccented(best).replace("'", "") == unaccented(word))
            + (" " in best) * (_COMPOUND if cost > _DEAREST_PHRASE else _PHRASE)
        )
        if not self._model.english:
            return odds
        # Accents and other scripts mark a name or a foreign word.
        if not word.isascii() or word in rare_words():
            return -math.inf
        shorter, longer = sorted((word, best), key=len)
        plural = shorter[:-1] + "ies" if _TAKES_IES.search(shorter) else shorter + "s"
        if longer == plural and not shorter.endswith("s"):
            return odds + _PLURAL
        stems = [*map(word.removeprefix, _PREFIXES), *map(word.removesuffix, _SUFFIXES)]
        return odds + _DERIVED * any(
            len(stem) > 2 and stem in self._dictionary.ids for stem in stems
        )
