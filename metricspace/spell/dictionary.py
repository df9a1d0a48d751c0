"""The words and their counts, in a Levenshtein index."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, cast

import numpy as np

from metricspace import Index
from metricspace.spell import lookup
from metricspace.spell.letters import EDGE, fold, unaccented
from metricspace.spell.orthography import STAND_INS, Orthography, respellings, same_word
from metricspace.spell.ranking import ENTRY, fill_traits
from metricspace.views import code_points

if TYPE_CHECKING:
    from metricspace.spell.hunspell import Lexicon

_SPARE_IDS = 1000
_MOST_ALIKE = 32
_MOST_COUNTED = 1 << 20
# The commonest letters, which are all that `lookup.one_slip_away` tries.
_ALPHABET_SIZE = 48
# Turkish text has one dotless i in twenty letters, and a list of names from everywhere far fewer.
_DOTLESS_SHARE = 0.01


def _folded(counts: dict[str, float]) -> tuple[dict[str, float], dict[str, str]]:
    """Merge the spellings that fold alike. Return the counts, and the forms with capitals."""
    joined = EDGE.join(counts)
    if fold(joined) == joined:
        return counts, {}
    merged: dict[str, float] = {}
    forms: dict[str, str] = {}
    for form, count in counts.items():
        word = fold(form)
        word, form = (form, form) if word == form else (word, unicodedata.normalize("NFC", form))
        if word in merged:
            merged[word] += count
            # Lower case sorts last, so "polish" is preferred to "Polish", and that to "POLISH".
            forms[word] = max(forms.get(word, word), form)
        elif word:
            merged[word] = count
            if form != word:
                forms[word] = form
    return merged, {word: form for word, form in forms.items() if form != form.lower()}


def _with_room(array: np.ndarray, size: int) -> np.ndarray:
    if size <= len(array):
        return array
    larger = np.zeros(max(size, len(array) * 3 // 2), array.dtype)
    larger[: len(array)] = array
    return larger


class Dictionary:
    """Folded words, each with the id that the index gave it.

    The index holds the words without their accents, so that a word is found however many of them
    are missing. Writers must take turns, but readers need no lock: what describes an id is in
    place before the index can return that id, and stays after it is removed. So a reader fetches
    `arrays` after it has searched.

    Attributes
    ----------
    ids
        The id of each word that is in the dictionary now.
    words
        Each word, by id.
    arrays
        What compiled code reads: the table of `lookup`; an `ENTRY` for each id; and the words'
        code points, with an edge mark between one word and the next.
    alphabet
        The code points of the commonest letters, without accents.
    forms
        How the words that have capitals are written.
    lexicon
        What decides whether a string is a word, if the list does not.
    """

    def __init__(
        self, counts: dict[str, float], index: Index | None = None, lexicon: Lexicon | None = None
    ) -> None:
        """Hold the words of `counts`, using it up. An `index` of them, in order, saves a build."""
        counts, self.forms = _folded(counts)
        self.lexicon = lexicon
        self.words: list[str] = []
        self.ids = cast(dict[str, int], counts)  # A second dict would raise the peak memory.
        self._entries, self._codes = np.zeros(0, ENTRY), np.zeros(0, np.uint32)
        self._table = lookup.blank_table(len(counts))
        self._letters: Counter[str] = Counter()
        self.longest = 0
        self._describe(counts, 0)
        self._set_total(math.fsum(counts.values()))
        counts.update(zip(self.words, range(len(counts)), strict=True))
        if index is None:
            # Expecting few queries spares it a table for single edits, which `lookup` serves.
            index = Index(_unaccented(self.words), "levenshtein", "words", expected_queries=1)
        self.index = index
        middle = len(counts) // 2
        self.usual_count = float(np.sort(self._entries["count"])[middle]) if counts else 1.0

    def knows(self, word: str) -> bool:
        """Tell whether `word`, as it is written, is one of the words."""
        folded = fold(word)
        if self.lexicon is not None:
            return self.lexicon.accepts(word, folded)
        if folded in self.ids:
            return True
        if word.isascii() and word.islower():
            return False
        return any(
            same_word(folded, other) or word == self.orthography.styled_like(word, other)
            for other in [*self._alike(folded), *self.stood_in_for(folded)]
        )

    def _alike(self, word: str) -> list[str]:
        (table, entries, _), ids = self.arrays, np.empty(_MOST_ALIKE, np.int64)
        count = lookup.alike(table, len(entries), code_points(word), ids)
        return [self.words[id] for id in ids[:count].tolist()]

    def stood_in_for(self, word: str) -> list[str]:
        """Return the words that a folded word spells with stand-ins, such as "ue" for "ü"."""
        return [each for each in respellings(word) if each in self.ids] if self._stand_ins else []

    def rarity(self, word: str) -> float:
        """Return the negative log probability of a folded word; infinity if it is not listed."""
        scale, found = self.scale, self.ids.get(word)
        return math.inf if found is None else scale - math.log(self._entries["count"].item(found))

    def written(self, words: str, typed: str) -> str:
        """Return a folded word, or two with a space between, as a correction of `typed`."""
        if words in self.ids:
            words = self.forms.get(words, words)
        elif " " in words:
            words = " ".join(self.forms.get(part, part) for part in words.split(" "))
        elif self.lexicon is not None:
            words = self.lexicon.cased(words) or words
        return self.orthography.styled_like(typed, words)

    def counts(self) -> dict[str, float]:
        """Return each word as it is written, with its count, in order of id."""
        counts = self._entries["count"].tolist()
        return {self.forms.get(word, word): counts[id] for word, id in self.ids.items()}

    def add(self, counts: dict[str, float]) -> None:
        """Add new words, and add to the counts of the others."""
        counts, forms = _folded(counts)
        new = {word: count for word, count in counts.items() if word not in self.ids}
        self.forms.update({word: form for word, form in forms.items() if word in new})
        self._describe(new, self.index.next_id)
        ids = self.index.add(_unaccented(new))
        self._set_total(self.total + math.fsum(counts.values()))
        for word in counts.keys() - new.keys():
            self._entries["count"][self.ids[word]] += counts[word]
        self.ids.update(zip(new, map(int, ids), strict=True))
        if self.lexicon is not None:
            self.lexicon.rulings.update(dict.fromkeys(counts, True))

    def remove(self, words: Collection[str]) -> None:
        """Remove distinct folded words."""
        if self.lexicon is not None:
            self.lexicon.rulings.update(dict.fromkeys(words, False))
        words = [word for word in words if word in self.ids]
        ids = np.array([self.ids[word] for word in words], np.int64)
        self.index.remove(ids)
        lookup.enter(*self.arrays, ids, False)
        for word in words:
            del self.ids[word]
            self.forms.pop(word, None)
        removed = math.fsum(self._entries["count"][ids])
        if removed < self.total / 2:
            self._set_total(self.total - removed)
        else:  # Subtracting would lose small counts that the large ones had rounded away.
            self._set_total(math.fsum(self._entries["count"][self.index.ids]))

    @property
    def wasteful(self) -> bool:
        """Whether removed words take up most of the space."""
        return len(self.words) > 2 * len(self.ids) + _SPARE_IDS

    def _set_total(self, total: float) -> None:
        self.total, self.scale = total, math.log(total or 1)

    def _describe(self, counts: Mapping[str, float], first: int) -> None:
        """Record words for the ids from `first` on."""
        codes = code_points(EDGE.join(["", *counts, ""]))
        start, size = int(self._entries[first - 1]["stop"]) if first else 0, first + len(counts)
        self._codes = _with_room(self._codes, start + len(codes))
        self._codes[start : start + len(codes)] = codes
        self._entries = _with_room(self._entries, size)
        entries, edges = self._entries[first:size], start + np.flatnonzero(codes == ord(EDGE))
        entries["start"], entries["stop"] = edges[:-1], edges[1:] + 1
        entries["count"] = np.fromiter(counts.values(), np.float64, len(counts))
        fill_traits(entries, self._codes)
        self.words[first:] = counts
        self.longest = max(self.longest, int(np.diff(edges).max(initial=1)) - 1)
        self._count_letters(codes)

        ids = np.arange(first, size)
        if not lookup.has_room(self._table, size):
            self._table, ids = lookup.blank_table(size), np.r_[self.index.ids, ids]
        lookup.enter(self._table, self._entries, self._codes, ids, True)
        self.arrays = self._table, self._entries[:size], self._codes

    def _count_letters(self, codes: np.ndarray) -> None:
        tally = np.bincount(codes[:: len(codes) // _MOST_COUNTED | 1])
        self._letters.update({chr(code): int(tally[code]) for code in np.flatnonzero(tally)})
        del self._letters[EDGE]
        ranked = dict.fromkeys(unaccented(letter) for letter, _ in self._letters.most_common())
        self.alphabet = code_points("".join(ranked)[:_ALPHABET_SIZE])
        self._stand_ins = not self._letters.keys().isdisjoint(STAND_INS)
        has_dotless_i = self._letters["ı"] > _DOTLESS_SHARE * self._letters.total()
        self.orthography = Orthography(self.ids, has_dotless_i)


def _unaccented(words: Collection[str]) -> list[str]:
    """A word that has no accents is given as it is, so that it is not held twice."""
    return [
        word if word.isascii() or (bare := unaccented(word)) == word else bare for word in words
    ]
