"""The words and their counts, in a Levenshtein index."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Collection, Mapping
from typing import cast

import numpy as np

from metricspace import Index
from metricspace.spell.halves import blank_sketch, note_counts
from metricspace.spell.letters import EDGE, code_points, fold, unaccented
from metricspace.spell.ranking import ENTRY, fill_traits

_SPARE_IDS = 1000


def _folded(counts: dict[str, float]) -> tuple[dict[str, float], dict[str, str]]:
    """Merge the spellings that fold alike. Return the counts, and the forms with capitals."""
    joined = EDGE.join(counts)
    if fold(joined) == joined:
        return counts, {}
    merged: dict[str, float] = {}
    forms: dict[str, str] = {}
    for form, count in counts.items():
        if word := fold(form):
            merged[word] = merged.get(word, 0) + count
            # Lower case sorts last, so "polish" is preferred to "Polish", and that to "POLISH".
            forms[word] = max(forms.get(word, ""), unicodedata.normalize("NFC", form))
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
    `entries` and `codes` after it has searched.

    Attributes
    ----------
    ids
        The id of each word that is in the dictionary now.
    words, entries
        By id, each word and what the ranking needs of it.
    codes
        The words' code points, with an edge mark between one word and the next.
    sketch
        What `commonest_halves` reads.
    forms
        How the words that have capitals are written.
    """

    def __init__(self, counts: dict[str, float], index: Index | None = None) -> None:
        """Hold the words of `counts`, using it up. An `index` of them, in order, saves a build."""
        counts, self.forms = _folded(counts)
        self.words: list[str] = []
        self.entries = np.zeros(0, ENTRY)
        self.codes = np.zeros(0, np.uint32)
        self.sketch = blank_sketch()
        self.longest = 0
        self._describe(counts, 0)
        self.total = math.fsum(counts.values())
        counts.update(zip(self.words, range(len(counts)), strict=True))
        self.ids = cast(dict[str, int], counts)  # A second dict would raise the peak memory.
        if index is None:
            index = Index(map(unaccented, counts), "levenshtein", "words")
        self.index = index
        self.usual_count = (
            float(np.sort(self.entries["count"])[len(counts) // 2]) if counts else 1.0
        )

    def rarity(self, word: str) -> float:
        """Return the negative log probability of a folded word; infinity if it is unknown."""
        total, found = self.total, self.ids.get(word)
        if found is None or not total:
            return math.inf
        return math.log(total) - math.log(self.entries["count"].item(found))

    def written(self, words: str) -> str:
        """Return a folded word, or two with a space between, with the dictionary's capitals."""
        if not self.forms:
            return words
        parts = [words] if words in self.ids else words.split(" ")
        return " ".join(self.forms.get(part, part) for part in parts)

    def counts(self) -> dict[str, float]:
        """Return each word as it is written, with its count, in order of id."""
        counts = self.entries["count"].tolist()
        return {self.forms.get(word, word): counts[id] for word, id in self.ids.items()}

    def add(self, counts: dict[str, float]) -> None:
        """Add new words, and add to the counts of the others."""
        counts, forms = _folded(counts)
        new = {word: count for word, count in counts.items() if word not in self.ids}
        self._describe(new, self.index.next_id)
        ids = self.index.add(list(map(unaccented, new)))
        self.total += math.fsum(counts.values())
        for word in counts.keys() - new.keys():
            entry = self.entries[self.ids[word] :][:1]
            entry["count"] += counts[word]
            note_counts(self.sketch, entry, self.codes)
        self.forms.update({word: form for word, form in forms.items() if word in new})
        self.ids.update(zip(new, map(int, ids), strict=True))

    def remove(self, words: Collection[str]) -> None:
        """Remove distinct folded words, all of which are present."""
        ids = [self.ids[word] for word in words]
        self.index.remove(ids)
        for word in words:
            del self.ids[word]
            self.forms.pop(word, None)
        removed = math.fsum(self.entries["count"][ids])
        if removed < self.total / 2:
            self.total -= removed
        else:  # Subtracting would lose small counts that the large ones had rounded away.
            self.total = math.fsum(self.entries["count"][self.index.ids])

    @property
    def wasteful(self) -> bool:
        """Whether removed words take up most of the space."""
        return len(self.words) > 2 * len(self.ids) + _SPARE_IDS

    def _describe(self, counts: Mapping[str, float], first: int) -> None:
        """Record words for the ids from `first` on."""
        lengths = np.fromiter(map(len, counts), np.int64, len(counts))
        codes = code_points(EDGE + EDGE.join(counts) + EDGE)
        start = int(self.entries[first - 1]["stop"]) if first else 0
        self.codes = _with_room(self.codes, start + len(codes))
        self.codes[start : start + len(codes)] = codes
        self.entries = _with_room(self.entries, first + len(counts))
        entries = self.entries[first : first + len(counts)]
        entries["stop"] = start + np.cumsum(lengths + 1) + 1
        entries["start"] = entries["stop"] - lengths - 2
        entries["count"] = np.fromiter(counts.values(), np.float64, len(counts))
        fill_traits(entries, self.codes)
        note_counts(self.sketch, entries, self.codes)
        self.words[first:] = counts
        self.longest = max(self.longest, int(lengths.max(initial=0)))
