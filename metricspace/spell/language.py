"""`Language`: all that a speller knows at one moment, with what is worked out from it on demand."""

from __future__ import annotations

import functools
import math

import attrs
import numpy as np

from metricspace import Index
from metricspace.spell.context import NO_TABLE, OwnContext, english_context
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.english import rare_words
from metricspace.spell.letters import unaccented
from metricspace.spell.model import ErrorModel
from metricspace.spell.novelty import letter_model
from metricspace.spell.phrases import Phrases

#: The chance of a given word that the dictionary lacks.
UNLISTED = 1e-9

# A dictionary smaller than this is a closed vocabulary: its user means no other word.
_SMALLEST_LANGUAGE = 1000


@attrs.frozen(eq=False, slots=False)
class Language:
    """A speller makes a new one at each change, so nothing here goes stale."""

    dictionary: Dictionary
    model: ErrorModel
    context: OwnContext = attrs.Factory(OwnContext)

    @property
    def is_closed(self) -> bool:
        return len(self.dictionary.ids) < _SMALLEST_LANGUAGE

    @functools.cached_property
    def tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The English context and the user's own; either may be empty."""
        is_english = self.model.english and not self.is_closed
        return english_context() if is_english else NO_TABLE, self.context.table

    @property
    def has_context(self) -> bool:
        return any(map(len, self.tables))

    @functools.cached_property
    def letters(self) -> np.ndarray:
        return letter_model(list(self.dictionary.ids))

    @functools.cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.dictionary, self.model)

    @functools.cached_property
    def prefixes(self) -> tuple[Index[str], np.ndarray]:
        """An index of the words' beginnings, commonest first, and each one's id."""
        ids = np.array(list(self.dictionary.ids.values()), np.int64)
        ids = ids[np.argsort(-self.dictionary.arrays[1]["count"][ids], kind="stable")]
        words = [unaccented(self.dictionary.words[id]) for id in ids.tolist()]
        return Index(words, "prefix_osa", "trie"), ids

    @functools.cached_property
    def remembered(self) -> dict[object, object]:
        """Room for the alternatives to words, which are slow to find and often wanted again."""
        return {}

    def is_excused(self, word: str) -> bool:
        """Tell whether a folded word that English lacks is rare, old or foreign, and not wrong."""
        if not self.model.english or self.is_closed:
            return False
        is_old = word.endswith("eth") and any(word[:-cut] in self.dictionary.ids for cut in (2, 3))
        return is_old or not word.isascii() or word in rare_words()

    def chance(self, word: str) -> float:
        """Return the probability of a folded word, by the dictionary alone."""
        return math.exp(-self.dictionary.rarity(word)) or UNLISTED
