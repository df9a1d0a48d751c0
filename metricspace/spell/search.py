"""From a misspelling to its ranked candidates."""

from __future__ import annotations

import math

import Levenshtein
import numpy as np

from metricspace import LimitError
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.halves import commonest_halves
from metricspace.spell.letters import EDGE, code_points, unaccented
from metricspace.spell.model import ErrorModel, Norms
from metricspace.spell.ranking import RARITY_WEIGHT, shortlist
from metricspace.spell.wordlist import LONGEST_WORD

#: A cost and a folded word.
Candidate = tuple[float, str]

# The default limit on edits, by the length of the word. Swapping two letters takes two edits.
_EDIT_LIMITS = (0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5)

# The channel cost of a plausible correction, before the word's length is allowed for.
_ALLOWANCE = 8.0
# With each further edit, it takes a dearer candidate to make searching on worth while.
_CONVINCING_STEP = 3.0
# A long word is rarer, and has fewer rivals.
_CONVINCING_PER_LETTER = 0.3
_MISSING_SPACE_IN_PHRASE = 1.0
# Most long words can be cut in two somehow, so a cut is offered only if it is near the best.
_SPLIT_MARGIN = 3.0


def candidates(
    dictionary: Dictionary, model: ErrorModel, word: str, places: int, max_distance: float | None
) -> list[Candidate]:
    """Return the best `places` corrections of a folded word, by cost and then alphabetically."""
    if len(word) > 2 * LONGEST_WORD:
        if max_distance is None or len(word) - max_distance > dictionary.longest:
            return []
        raise LimitError(f"a word to correct may have at most {2 * LONGEST_WORD} characters")
    norms = model.norms
    if max_distance is None:
        limit: float = _EDIT_LIMITS[min(len(word), len(_EDIT_LIMITS) - 1)]
        radius, allowance = min(2, limit), _ALLOWANCE + norms.allowance_per_letter * len(word)
    else:
        radius, limit, allowance = max_distance, max_distance, math.inf
    typed, scale = code_points(EDGE + word + EDGE), math.log(dictionary.total or 1)
    convincing = norms.convincing + _CONVINCING_PER_LETTER * len(word)
    words = dictionary.words
    splits: list[Candidate] | None = None if limit >= 1 else []  # None until they are looked for.
    while True:
        near = dictionary.index.within(unaccented(word), radius)
        ids, edits = near.ids, near.distances
        if max_distance is not None:
            # The index does not count accents as edits.
            kept = np.array([Levenshtein.distance(word, words[id]) <= radius for id in ids], bool)
            ids, edits = ids[kept], edits[kept]
        ranked = shortlist(
            typed, ids, edits, min(places, len(ids)), allowance,
            dictionary.entries, dictionary.codes, *model.settings,
        )  # fmt: skip
        found = sorted([(cost + RARITY_WEIGHT * scale, words[id]) for cost, id in ranked])
        if splits is None:
            rival = found[0][0] + _SPLIT_MARGIN * (places > 1) if found else math.inf
            least = norms.missing_space + 2 * scale - commonest_halves(dictionary.sketch, typed)
            worth_trying = least <= rival or word in norms.set_phrases
            splits = _splits(dictionary, word, norms) if worth_trying else []
        if splits:
            dearest = min(found + splits)[0] + _SPLIT_MARGIN
            found = sorted(found + [split for split in splits if split[0] <= dearest])
        if radius >= limit or (found and found[0][0] <= convincing):
            return found[:places]
        radius, convincing = radius + 1, convincing + _CONVINCING_STEP


def _splits(dictionary: Dictionary, word: str, norms: Norms) -> list[Candidate]:
    """Return the ways in which `word` is two known words run together."""
    ids, splits = dictionary.ids, []
    for cut in range(1, len(word)):
        if word[:cut] in ids and word[cut:] in ids:
            phrase = f"{word[:cut]} {word[cut:]}"
            left, right = dictionary.rarity(word[:cut]), dictionary.rarity(word[cut:])
            if phrase == norms.set_phrases.get(word):
                cost = _MISSING_SPACE_IN_PHRASE + RARITY_WEIGHT * max(left, right)
            else:
                cost = norms.missing_space + left + right
            if cost < math.inf and phrase not in ids:
                splits.append((cost, phrase))
    return splits
