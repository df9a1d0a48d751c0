"""Hunspell dictionaries: Hunspell decides what is a word, and our index finds what to suggest."""

from __future__ import annotations

import functools
import itertools
import math
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metricspace import InvalidValueError, require
from metricspace.spell.affixes import Form, Rules
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.letters import fold, tidied
from metricspace.spell.lookup import one_slip_away
from metricspace.spell.model import ErrorModel
from metricspace.spell.ranking import MOST_SLIPS, RARITY_WEIGHT
from metricspace.spell.search import Candidate, ranked
from metricspace.views import code_points

# With no counts to go by, a word is taken to be rarer for each of its letters and affixes.
_PER_LETTER, _PER_AFFIX = 0.3, 0.7
# A word that has a capital is unlikely to be typed without, and the reverse is a little unlikely.
_MISSING_CAPITAL, _EXTRA_CAPITAL = 3.0, 1.5
# What each further part of a compound costs.
_PER_PART = 7.0
_SHORTEST_PART = 3
_SWAP = 6.0
_LISTED_MISTAKE, _OTHER_VOWEL, _VOWELS = 6.0, 8.0, ("aeiouy", "аеиоуыэюяі", "αεηιουω")
_MOST_TRIED, _MOST_CHAINS, _PLACES = 40, 8, 6


class Lexicon:
    """The two files of a Hunspell dictionary.

    Attributes
    ----------
    rulings
        Whether each folded word that the user has added or removed is a word.
    """

    def __init__(self, aff: bytes, dic: bytes, rulings: Mapping[str, bool] | None = None) -> None:
        self.aff, self.dic, self.rulings = aff, dic, dict(rulings or {})
        self._checker = _checker(aff, dic)
        self._rules = Rules(aff)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Lexicon:
        """Read the files, given either of them or their name without an ending."""
        name = os.fspath(path)
        name = name[:-4] if name.endswith((".aff", ".dic")) else name
        aff, dic = (Path(name + ending).read_bytes() for ending in (".aff", ".dic"))
        if not dic.removeprefix(b"\xef\xbb\xbf").lstrip(b" \t")[:1].isdigit():
            raise InvalidValueError(
                f"{name}.dic does not start with its number of words, as Hunspell's do"
            )
        return cls(aff, dic)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self.aff, self.dic, self.rulings)

    @property
    def is_english(self) -> bool:
        return all(map(self._spell, ("the", "which", "would", "through", "people")))

    def error_model(self) -> ErrorModel:
        """Return the neutral model, with the mistakes that the dictionary says are common."""
        costs = {pair: _OTHER_VOWEL for each in _VOWELS for pair in itertools.permutations(each, 2)}
        for typed, meant in self._rules.replacements:
            if (typed + meant).isalpha():
                costs[fold(meant), fold(typed)] = _LISTED_MISTAKE
        return ErrorModel.expecting(costs)

    def accepts(self, word: str, folded: str) -> bool:
        """Tell whether `word`, which folds to `folded`, is right as it is written."""
        if (ruling := self.rulings.get(folded)) is not None:
            return ruling
        plain = tidied(word)
        return self._spell(word) or (plain != word and self._spell(plain))

    def _spell(self, word: str) -> bool:
        if not word or "\0" in word:
            return False
        try:
            return self._checker.spell(word)
        except UnicodeEncodeError:
            return False

    def cased(self, word: str) -> str | None:
        """Return a folded word as it must be written, or None if it is no word."""
        return next((form for form in (word, word.capitalize()) if self.accepts(form, word)), None)

    def counts(self, known: Mapping[str, float]) -> dict[str, float]:
        """Return the words to index. Those that `known` has no count for get a smaller one."""
        counts: dict[str, float] = {}
        parts: dict[str, float] = {}
        for form in self._rules.forms(self.dic):
            if form.stands_alone:
                counts[form.text] = counts.get(form.text, 0) + _guessed_count(form)
            if form.compounds:
                parts[form.text] = _guessed_count(form)
        self.__dict__["_parts"] = _dictionary_of_parts(parts)
        if known:
            scale = min(known.values()) / max(counts.values(), default=1)
            counts = {word: count * scale for word, count in counts.items()}
        for word, count in known.items():
            if written := word if self._spell(word) else self.cased(fold(word)):
                counts[written] = counts.get(written, 0) + count
        return counts

    @functools.cached_property
    def _parts(self) -> Dictionary:
        forms = self._rules.forms(self.dic) if b"COMPOUND" in self.aff else ()
        return _dictionary_of_parts({f.text: _guessed_count(f) for f in forms if f.compounds})

    def compounds(self, word: str, model: ErrorModel) -> list[Candidate]:
        """Return rows of parts that are one slip from `word`. Not all of them are words."""
        parts = self._parts
        if not parts.ids:
            return []
        heads, tails = (_chains(word, parts, backward) for backward in (False, True))
        found: dict[str, float] = {}
        for (start, before), (stop, after) in itertools.product(heads.items(), tails.items()):
            for cost, meant in _mended(parts, model, word[start:stop], bool(before + after)):
                whole, cost = word[:start] + meant + word[stop:], before + cost + after
                found[whole] = min(cost, found.get(whole, math.inf))
        return [(cost, whole) for whole, cost in found.items()]

    def vetted(
        self, dictionary: Dictionary, found: list[Candidate], places: int, capital: bool
    ) -> list[Candidate]:
        """Return the first `places` that are words, in order once their capitals are counted."""
        kept: dict[str, float] = {}
        for cost, words in sorted(found)[: places + _MOST_TRIED]:
            if len(kept) == places:
                break
            if words in kept:
                continue
            form = dictionary.written(words, "a")
            if all(self.accepts(part, fold(part)) for part in form.split(" ")) or self.accepts(
                form, words
            ):
                if form[0].isupper() != capital:
                    cost += _EXTRA_CAPITAL if capital else _MISSING_CAPITAL
                kept[words] = cost
        return sorted((cost, words) for words, cost in kept.items())


def _guessed_count(form: Form) -> float:
    return math.exp(-_PER_LETTER * len(form.text) - _PER_AFFIX * form.affixes)


def _dictionary_of_parts(counts: dict[str, float]) -> Dictionary:
    return Dictionary({part: count for part, count in counts.items() if part.isalpha()})


def _part_cost(parts: Dictionary, part: str) -> float:
    """Return what one more part adds to a compound's cost; infinity if it is no part."""
    return _PER_PART + RARITY_WEIGHT * (parts.rarity(part) - parts.scale)


def _chains(word: str, parts: Dictionary, backward: bool) -> dict[int, float]:
    """Return each place that whole parts lead to from one end of `word`, and their least cost."""
    places = range(len(word), -1, -1) if backward else range(len(word) + 1)
    reached = {places[0]: 0.0}
    for place in places[_SHORTEST_PART:]:
        for other, cost in list(reached.items()):
            part = word[min(place, other) : max(place, other)]
            if len(part) >= _SHORTEST_PART and part in parts.ids:
                reached[place] = min(cost + _part_cost(parts, part), reached.get(place, math.inf))
    return dict(sorted(reached.items(), key=lambda item: item[1])[:_MOST_CHAINS])


def _mended(parts: Dictionary, model: ErrorModel, typed: str, has_others: bool) -> list[Candidate]:
    """Return the two parts that a swap at their joint makes of `typed`, and perhaps single ones."""
    found = []
    for cut in range(_SHORTEST_PART, len(typed) - _SHORTEST_PART + 1):
        if (first := typed[: cut - 1] + typed[cut]) in parts.ids:
            second = typed[cut - 1] + typed[cut + 1 :]
            if second in parts.ids:
                cost = _SWAP + RARITY_WEIGHT * parts.rarity(first) + _part_cost(parts, second)
                found.append((cost, first + second))
    if has_others and len(typed) >= _SHORTEST_PART - 1:
        (table, entries, _), room = parts.arrays, np.empty(MOST_SLIPS, np.int64)
        count = one_slip_away(table, len(entries), parts.alphabet, code_points(typed), room)
        stood_in_for = map(parts.ids.__getitem__, parts.stood_in_for(typed))
        if ids := [*room[:count].tolist(), *stood_in_for]:
            edits = np.ones(len(ids))
            found += ranked(parts, model, typed, np.array(ids), edits, _PLACES, math.inf, False)
    return found


def _checker(aff: bytes, dic: bytes) -> Any:
    hunspell = require("hunspell", "hunspell")
    # The library reads only files, and a saved speller has only their bytes.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "words.aff").write_bytes(aff.replace(b"SET microsoft-", b"SET "))
        Path(folder, "words.dic").write_bytes(dic)
        return hunspell.Hunspell("words", hunspell_data_dir=folder)
