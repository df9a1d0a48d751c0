"""What else some words of a text may have been meant to be, and the evidence in their spelling."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from metricspace.spell import odds
from metricspace.spell.context import BLANK, keys_of
from metricspace.spell.english import is_offensive, often_confused
from metricspace.spell.language import Language
from metricspace.spell.letters import EDGE, edit_distance, unaccented
from metricspace.spell.novelty import strangeness
from metricspace.spell.orthography import same_word
from metricspace.spell.phrases import adds_to
from metricspace.spell.ranking import RARITY_WEIGHT
from metricspace.spell.search import Candidate, candidates, ranked
from metricspace.views import code_points

_PLACES = 12
# A right word is taken for another only if the mistake costs less than this.
_DEAREST_CONFUSION = 11.0

_DIGRAPHS = str.maketrans({"æ": "ae", "œ": "oe"})
_TAKES_IES = re.compile("[^aeiou]y$")
_PREFIXES = ("anti", "de", "multi", "non", "pre", "re", "sub", "un")
_SUFFIXES = ("able", "er", "ers", "eth", "ish", "ism", "ize", "less", "ness", "s")
_DOUBLE = re.compile(r"(.)(?=\1)")


class Alternatives:
    """Readings of one or two words of a text. Each is a folded word, or two with a space.

    Attributes
    ----------
    keys, chances
        Two columns for the words of what was typed, and then of each reading. A chance of 0
        stands for no word.
    errors
        The cost of typing each reading as it was typed.
    evidence, odds
        What speaks for each reading wherever it stands, and the log odds that this gives.
    """

    def __init__(
        self,
        language: Language,
        weights: Mapping[str, float],
        typed: str,
        errors: Mapping[str, float],
        evidence: Sequence[Mapping[str, float]],
    ) -> None:
        self.weights, self.readings, self.evidence = weights, list(errors), evidence
        self.errors = np.array(list(errors.values()), np.float64)
        self.odds = np.array([odds.weighed(weights, each) for each in evidence], np.float64)
        ids = language.dictionary.ids
        pairs = [
            [words, BLANK] if words in ids else [*words.split(" "), BLANK][:2]
            for words in (typed, *errors)
        ]
        words = [word for pair in pairs for word in pair]
        self.keys = keys_of(words).reshape(-1, 2)
        chances = [0.0 if word == BLANK else language.chance(word) for word in words]
        self.chances = np.array(chances).reshape(-1, 2)


def error_of(language: Language, candidate: Candidate) -> float:
    """Return the part of a candidate's cost that is not its rarity."""
    cost, words = candidate
    if " " in words and words not in language.dictionary.ids:
        return language.model.norms.missing_space
    return cost + RARITY_WEIGHT * math.log(language.chance(words))


def for_unknown(language: Language, word: str, capital: bool) -> Alternatives | None:
    """Return the corrections of a folded word that the dictionary lacks."""
    dictionary, model = language.dictionary, language.model
    if language.is_excused(word) or (
        not word.isascii() and word.translate(_DIGRAPHS) in dictionary.ids
    ):
        return None
    found = candidates(dictionary, model, word, _PLACES, capital=capital)
    if any(meant != word and same_word(meant, word) for _, meant in found):
        return None
    errors = {each[1]: error_of(language, each) for each in found if _may_become(word, each[1])}
    shared = {
        "start": 1.0,
        "strangeness": strangeness(language.letters, code_points(EDGE + word + EDGE)),
        "length": len(word),
        "under_four": len(word) < 4,
        "compound": any(
            word[:cut] in dictionary.ids and word[cut:] in dictionary.ids
            for cut in range(4, len(word) - 3)
        ),
    }
    if model.english:
        stems = [*map(word.removeprefix, _PREFIXES), *map(word.removesuffix, _SUFFIXES)]
        shared["derived"] = any(len(stem) > 2 and stem in dictionary.ids for stem in stems)
    stood_in_for = dictionary.stood_in_for(word)
    evidence = [
        shared
        | {
            "error": error,
            "marks_only": meant in stood_in_for or _bare(meant) == _bare(word),
            "two_words": " " in meant and meant != model.norms.set_phrases.get(word),
            "with_short_word": " " in meant and min(map(len, meant.split(" "))) < 4,
            "plural": model.english and _differ_in_number(word, meant),
            "other_start": meant[0] != word[0],
            "other_end": meant[-1] != word[-1],
            "inside": meant in word,
            "same_letters": sorted(meant) == sorted(word),
            "only_doubling": _DOUBLE.sub("", meant) == _DOUBLE.sub("", word),
            "edits_per_letter": edit_distance(word, meant) / len(word),
        }
        for meant, error in errors.items()
    ]
    return Alternatives(language, odds.UNKNOWN, word, errors, evidence) if errors else None


def for_known(language: Language, word: str) -> Alternatives | None:
    """Return the words that are easily mistyped as a folded word of the dictionary."""
    dictionary = language.dictionary
    near = dictionary.index.within(unaccented(word), 2)
    found = ranked(dictionary, language.model, word, near.ids, near.distances, _PLACES, 1e3, False)
    errors = {each[1]: error_of(language, each) for each in found[:_PLACES] if each[1] != word}
    errors = {
        meant: error
        for meant, error in errors.items()
        if error < _DEAREST_CONFUSION
        and _may_become(word, meant)
        and not same_word(word, meant)
        and meant != unaccented(word)  # Nobody types an accent by a slip.
    }
    confused = often_confused().get(word, []) if language.model.english else []
    errors |= {meant: 0.0 for meant in confused if meant in dictionary.ids}
    evidence = [
        {
            "start": 1.0,
            "error": error,
            "marks_only": _bare(meant) == _bare(word),
            "often_confused": meant in confused,
            "other_end": meant.startswith(word) or word.startswith(meant),
            "rare_in_books": language.dictionary.rarity(word),
        }
        for meant, error in errors.items()
    ]
    return Alternatives(language, odds.KNOWN, word, errors, evidence) if errors else None


def for_pair(language: Language, first: str, second: str) -> Alternatives | None:
    """Return what two folded words are without the space between them, or with it moved."""
    ids, whole = language.dictionary.ids, first + second
    unknown = (first not in ids) + (second not in ids)
    readings = [whole] if whole in ids else []
    if unknown and language.has_context:
        cuts = [cut for cut in (len(first) - 1, len(first) + 1) if 0 < cut < len(whole)]
        readings += [
            f"{whole[:at]} {whole[at:]}" for at in cuts if whole[:at] in ids and whole[at:] in ids
        ]
    evidence = [
        {
            "start": 1.0,
            "unknown": unknown,
            "moved": " " in meant,
            "length": len(whole),
            "one_letter": min(len(first), len(second)) == 1,
        }
        for meant in readings
    ]
    errors = dict.fromkeys(readings, 0.0)
    return (
        Alternatives(language, odds.PAIR, f"{first} {second}", errors, evidence) if errors else None
    )


def _may_become(typed: str, meant: str) -> bool:
    return not adds_to(typed, meant) and not is_offensive(meant)


def _bare(word: str) -> str:
    return unaccented(word).replace("'", "")


def _differ_in_number(one: str, other: str) -> bool:
    shorter, longer = sorted((one, other), key=len)
    plural = shorter[:-1] + "ies" if _TAKES_IES.search(shorter) else shorter + "s"
    return longer == plural and not shorter.endswith("s")
