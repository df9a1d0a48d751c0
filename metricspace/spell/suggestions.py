"""What is suggested for one word, and in which order."""

from __future__ import annotations

import functools
from typing import NamedTuple

from metricspace.spell.dictionary import Dictionary
from metricspace.spell.language import Language
from metricspace.spell.letters import digits_of, edit_distance, fold
from metricspace.spell.prose import is_made_of
from metricspace.spell.search import Candidate, candidates, obvious


class Suggestion(NamedTuple):
    """A possible correction.

    Attributes
    ----------
    word
        The correction, with the capitals of the word that was typed.
    distance
        The Levenshtein distance between the two, ignoring case. For a completion, the edits to
        its nearest beginning, ignoring accents too.
    score
        Higher is likelier: about the log probability of meaning `word` and typing what was typed.
        A word that is right as it stands scores 0.
    """

    word: str
    distance: int
    score: float


def suggestions_for(
    language: Language, word: str, k: int, max_distance: float | None
) -> list[Suggestion]:
    """Implement `Speller.suggest`, given arguments that have been checked."""
    folded = fold(word)
    dictionary, model = language.dictionary, language.model
    is_right, found = _is_right(dictionary, word), []
    if is_right < k and _has_letters(folded):
        found = candidates(dictionary, model, folded, k, max_distance, word[0].isupper())
        if not is_right and digits_of(folded):
            is_right, found = _minding_digits(language, folded, found, max_distance)
        elif not is_right and max_distance is None:
            found = _led_by(obvious(dictionary, model, folded), found)
    suggestions = [Suggestion(word, 0, 0.0)] if is_right else []
    for cost, other in found:
        if other != folded or not is_right:
            written, distance = dictionary.written(other, word), edit_distance(folded, other)
            suggestions.append(Suggestion(written, distance, -max(cost, 0.0)))
    return suggestions[:k]


def _has_letters(word: str) -> bool:
    return word.isalpha() or any(map(str.isalpha, word))


def _is_right(dictionary: Dictionary, word: str) -> bool:
    return dictionary.knows(word) or (not word.isalpha() and is_made_of(dictionary.knows, word))


def _minding_digits(
    language: Language, word: str, found: list[Candidate], max_distance: float | None
) -> tuple[bool, list[Candidate]]:
    """Tell whether a word with digits is right as it stands, and what may be suggested for it.

    It is a code or a quantity, unless an entry has the same digits or the model was trained on
    digits for letters. With `max_distance`, all are suggested, and any entry with digits may lead.
    """
    if max_distance is not None:
        return not (found and digits_of(found[0][1])), found
    sure = functools.partial(filter, lambda digit: digit not in language.model.mistaken_digits)
    digits = list(sure(digits_of(word)))
    found = [each for each in found if list(sure(digits_of(each[1]))) == digits]
    return not found, found


def _led_by(first: str | None, found: list[Candidate]) -> list[Candidate]:
    """Put first the correction that `correct` gives without a search."""
    if first is None or not found:
        return found
    return [(found[0][0], first), *(each for each in found if each[1] != first)]
