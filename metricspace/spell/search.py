"""From a misspelling to its ranked candidates."""

from __future__ import annotations

import math

import numpy as np

from metricspace import LimitError
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.letters import EDGE, edit_distance, unaccented
from metricspace.spell.model import ErrorModel
from metricspace.spell.ranking import RARITY_WEIGHT, best_slip, shortlist
from metricspace.spell.wordlist import LONGEST_WORD
from metricspace.views import code_points

#: A cost and a folded word, or two with a space between.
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
# Further candidates to rank, where a lexicon may turn some down or put them in another order.
_SPARE_PLACES = 4

# A word that is one slip away and costs no more than this, in a dictionary of a whole language,
# is so seldom beaten that the index is not searched.
_OBVIOUS, _OBVIOUS_PER_LETTER = 7.0, 0.7
_WHOLE_LANGUAGE = 20_000


def obvious(dictionary: Dictionary, model: ErrorModel, word: str) -> str | None:
    """Return the correction of a folded word if it is plain without a search."""
    if not model.is_stock or len(dictionary.ids) < _WHOLE_LANGUAGE or dictionary.lexicon:
        return None
    if len(word) > LONGEST_WORD or word in model.norms.set_phrases:
        return None
    id = best_slip(
        code_points(EDGE + word + EDGE), _OBVIOUS + _OBVIOUS_PER_LETTER * len(word),
        dictionary.alphabet, *dictionary.arrays, dictionary.scale, *model.settings,
    )  # fmt: skip
    return dictionary.words[id] if id >= 0 else None


def candidates(
    dictionary: Dictionary,
    model: ErrorModel,
    word: str,
    places: int,
    max_distance: float | None = None,
    capital: bool = False,
) -> list[Candidate]:
    """Return the best `places` corrections of a folded word, by cost and then alphabetically.

    `capital` says whether it was typed with one, which matters to a Hunspell dictionary.
    """
    if len(word) > 2 * LONGEST_WORD:
        if max_distance is None or len(word) - max_distance > dictionary.longest:
            return []
        raise LimitError(f"a word to correct may have at most {2 * LONGEST_WORD} characters")
    norms, lexicon = model.norms, dictionary.lexicon
    if max_distance is None:
        limit: float = _EDIT_LIMITS[min(len(word), len(_EDIT_LIMITS) - 1)]
        radius, allowance = min(2, limit), _ALLOWANCE + norms.allowance_per_letter * len(word)
    else:
        radius, limit, allowance = max_distance, max_distance, math.inf
    convincing = norms.convincing + _CONVINCING_PER_LETTER * len(word)
    compounds = lexicon.compounds(word, model) if lexicon and limit >= 1 else []
    while True:
        ids, edits = _near(dictionary, word, radius, max_distance is not None)
        wanted = places + _SPARE_PLACES if lexicon else places
        found = ranked(dictionary, model, word, ids, edits, wanted, allowance, limit >= 1)
        if lexicon:
            found = lexicon.vetted(dictionary, found + compounds, wanted, capital)
        cost, best = found[0] if found else (math.inf, "")
        if radius >= limit or cost <= convincing or _is_plain_slip(dictionary, word, best):
            return found[:places]
        radius, convincing = radius + 1, convincing + _CONVINCING_STEP


def _is_plain_slip(dictionary: Dictionary, typed: str, meant: str) -> bool:
    """Tell whether `meant` is common, and one edit or swap away. Three edits seldom beat that."""
    cuts = range(len(typed) - 1)
    swaps = (typed[:at] + typed[at + 1] + typed[at] + typed[at + 2 :] for at in cuts)
    is_common = dictionary.rarity(meant) < dictionary.scale - math.log(dictionary.usual_count)
    return is_common and (edit_distance(typed, meant) <= 1 or meant in swaps)


def _near(
    dictionary: Dictionary, word: str, radius: float, strictly: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids within `radius` and their edits. Accents and stand-ins count `strictly`."""
    near = dictionary.index.within(unaccented(word), radius)
    ids, edits = near.ids, near.distances
    if strictly:
        kept = np.array([edit_distance(word, dictionary.words[id]) <= radius for id in ids], bool)
        return ids[kept], edits[kept]
    for meant in dictionary.stood_in_for(word):
        if (id := dictionary.ids.get(meant)) is not None and id not in ids:
            ids, edits = np.append(ids, id), np.append(edits, 0.0)
    return ids, edits


def ranked(
    dictionary: Dictionary,
    model: ErrorModel,
    word: str,
    ids: np.ndarray,
    edits: np.ndarray,
    places: int,
    allowance: float,
    may_split: bool,
) -> list[Candidate]:
    """Sort at least the best `places` of some words, and the ways to cut `word` in two."""
    rows, words = np.empty((len(ids) + len(word), 3)), dictionary.words
    count = shortlist(
        code_points(EDGE + word + EDGE), ids, edits, min(places, len(ids)), allowance, math.inf,
        *dictionary.arrays, dictionary.scale, *model.settings, rows,
    )  # fmt: skip
    found, splits = [], {}
    for cost, first, second in rows[:count].tolist():
        if second < 0:
            found.append((cost, words[int(first)]))
        elif may_split:
            splits[f"{words[int(first)]} {words[int(second)]}"] = cost
    if splits:
        if (usual := model.norms.set_phrases.get(word, "")) in splits:
            rarest = max(map(dictionary.rarity, usual.split(" ")))
            splits[usual] = _MISSING_SPACE_IN_PHRASE + RARITY_WEIGHT * rarest
        dearest = min([*splits.values(), *(cost for cost, _ in found)]) + _SPLIT_MARGIN
        found += [
            (cost, phrase)
            for phrase, cost in splits.items()
            if cost <= dearest and phrase not in dictionary.ids
        ]
    return sorted(found)
