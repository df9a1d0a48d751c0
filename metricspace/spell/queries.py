"""Correcting what is typed into a search box, where a space says little about where words end."""

from __future__ import annotations

import functools
import itertools
import re
from bisect import bisect_right

import numpy as np

from metricspace.spell.alternatives import error_of
from metricspace.spell.language import UNLISTED, Language
from metricspace.spell.lattice import AS_TYPED, Costs, read
from metricspace.spell.letters import fold, unaccented
from metricspace.spell.phrases import adds_to
from metricspace.spell.prose import has_inner_capitals, is_made_of, letters_pattern
from metricspace.spell.search import candidates
from metricspace.views import code_points

COSTS = Costs(
    extra_space=2.0,
    missing_space=5.0,
    next_missing_space=2.5,
    slip=6.0,
    wrong_letter=6.5,
    missing_letter=1.5,
    real_word=0.0,
    unlisted=-4.5,
    strangeness_share=0.7,
    unlisted_chance=UNLISTED,
    scrap=4.0,
)
# With no context, nothing speaks for changing one right word into another, or joining two.
_WITHOUT_CONTEXT = {"real_word": 1e3, "extra_space": 7.0}
_CLOSED = {"unlisted": 10.0}

# An unknown run of letters is looked into further if a word of its reading costs more than this.
_DEAR_WORD, _DEAR_LETTER = 20.0, 1.5
_PLACES = 4
# Added to a correction that is more than one slip away.
_FAR = 2.0
_LONGEST_ACRONYM = 5
_NO_OFFERS = np.zeros((0, 4))


@functools.cache
def _stretch_pattern() -> re.Pattern[str]:
    """Match words with only spaces between, leaving out addresses, operators and model numbers."""
    letters = letters_pattern()
    word = rf"{letters}(?:['’]{letters})*+(?=[.,:;!?)\"”'’]*(?:\s|$)|-[^\W\d_])"
    return re.compile(rf"(?:(?<![^\s(\"“'‘])|(?<=[^\W\d_]-)){word}(?:[^\S\r\n]+{word})*")


@functools.cache
def _costs(has_context: bool, is_closed: bool) -> np.ndarray:
    changes = ({} if has_context else _WITHOUT_CONTEXT) | (_CLOSED if is_closed else {})
    return np.array(COSTS._replace(**changes))


def corrected_query(language: Language, query: str) -> str:
    return _stretch_pattern().sub(lambda match: _Stretch(language, match).corrected(), query)


class _Stretch:
    """Some *runs* of letters with spaces between. A place counts letters, and not spaces."""

    def __init__(self, language: Language, match: re.Match[str]) -> None:
        self._language, self._match = language, match
        self._typed = match[0].split()
        self._runs = fold(match[0]).split()
        self._edges = [0, *itertools.accumulate(map(len, self._runs))]
        self._offers: list[tuple[int, int, int, float]] = []
        self._in_phrases: dict[int, str] = {}

    def corrected(self) -> str:
        ids = self._language.dictionary.ids
        unknown = [at for at, run in enumerate(self._runs) if run not in ids and not self._keep(at)]
        path = self._read(0, 0)
        dear = [at for at in unknown if self._is_dear(at, path)]
        if dear:
            for at in dear:
                self._offer_corrections(at)
            path = self._read(self._edges[dear[0]], self._edges[dear[-1] + 1])
        return self._written(path)

    def _keep(self, at: int) -> bool:
        """Protect a run that is not in the list if it is right, or part of a phrase."""
        typed, language, query = self._typed[at], self._language, self._match.string
        knows = language.dictionary.knows
        is_acronym = typed.isupper() and len(typed) <= _LONGEST_ACRONYM and not query.isupper()
        is_right = knows(typed) or (not typed.isalpha() and is_made_of(knows, typed))
        is_right = is_right or language.is_excused(self._runs[at])
        if not is_right and language.phrases:
            start = self._match.start() + self._spans()[at][0]
            covered = language.phrases.cover(query, start)
            if meant := typed if covered else language.phrases.mended(query, start):
                self._in_phrases[at], is_right = meant, True
        if is_right or is_acronym or has_inner_capitals(typed):
            # Sparing it most of an unlisted word's cost makes it as good as a common word.
            self._offers.append((*self._edges[at : at + 2], AS_TYPED, -12.0 if is_right else -4.0))  # type: ignore[arg-type]
        return is_right

    def _spans(self) -> list[tuple[int, int]]:
        return [run.span() for run in re.finditer(r"\S+", self._match[0])]

    def _read(self, suspect_start: int, suspect_stop: int) -> list[list[float]]:
        language, dictionary = self._language, self._language.dictionary
        path = np.empty((self._edges[-1], 4))
        count = read(
            code_points(" ".join(self._runs)),
            np.array(self._offers, np.float64) if self._offers else _NO_OFFERS,
            _costs(language.has_context, language.is_closed),
            *language.tables, language.letters, dictionary.alphabet, dictionary.longest,
            *dictionary.arrays, dictionary.total, *language.model.settings[:3],
            suspect_start, suspect_stop, path,
        )  # fmt: skip
        return path[:count].tolist()[::-1]

    def _is_dear(self, at: int, path: list[list[float]]) -> bool:
        first, last = self._edges[at : at + 2]
        costs = [cost for start, stop, _, cost in path if start < last and stop > first]
        return max(costs) > _DEAR_WORD or sum(costs) > _DEAR_WORD + (last - first) * _DEAR_LETTER

    def _offer_corrections(self, at: int) -> None:
        language, run = self._language, self._runs[at]
        dictionary = language.dictionary
        for found in candidates(dictionary, language.model, run, _PLACES):
            if (id := dictionary.ids.get(found[1])) is not None and not adds_to(run, found[1]):
                error = COSTS.slip + _FAR + error_of(language, found)
                self._offers.append((self._edges[at], self._edges[at + 1], id, error))

    def _written(self, path: list[list[float]]) -> str:
        """Spell out a reading. What it does not change stays exactly as it was typed."""
        dictionary, edges = self._language.dictionary, self._edges
        folded, typed = "".join(self._runs), "".join(self._typed)
        if len(typed) != len(folded):
            typed = folded
        gaps = re.findall(r"\s+", self._match[0])
        pieces = []
        for start, stop, id, _ in path:
            first, last = int(start), int(stop)
            at = bisect_right(edges, first) - 1
            is_run = edges[at] == first and edges[at + 1] == last
            word = self._typed[at] if is_run else typed[first:last]
            if is_run and at in self._in_phrases:
                word = self._in_phrases[at]
            elif id != AS_TYPED and (meant := dictionary.words[int(id)]) != folded[first:last]:
                only_drops_accents = meant == unaccented(folded[first:last])
                if not (only_drops_accents and dictionary.knows(word)):
                    word = dictionary.written(meant, word)
            pieces += [gaps[at - 1] if at and edges[at] == first else " ", word]
        return "".join(pieces[1:])
