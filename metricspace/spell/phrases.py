"""A dictionary's entries of several words, such as "peanut butter", where they stand in a text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from metricspace.spell.dictionary import Dictionary
from metricspace.spell.letters import digits_of, edit_distance, fold, unaccented
from metricspace.spell.model import ErrorModel
from metricspace.spell.search import ranked
from metricspace.spell.wordlist import LONGEST_WORD

_RUN = re.compile(r"\S+")
_OPENING = re.compile(r"\W*")
_CLOSING = re.compile(r"(?:['’]s)?\W*$")
_LETTERS_PER_EDIT = 4
_MOST_EDITS = 3


def adds_to(typed: str, entry: str) -> bool:
    """Tell whether a folded `entry` has a number or a whole word for which `typed` has nothing."""
    if digits_of(typed) != digits_of(entry):
        return True
    words = entry.split(" ")
    if len(words) == 1:
        return False
    whole, *parts = (edit_distance(typed, "".join(some)) for some in (words, words[1:], words[:-1]))
    return whole >= min(parts)


class Phrases:
    """Finds the phrases of one state of a dictionary."""

    def __init__(self, dictionary: Dictionary, model: ErrorModel) -> None:
        self._dictionary, self._model = dictionary, model
        sizes = {word.count(" ") + 1 for word in dictionary.ids if " " in word}
        self._sizes = sorted(sizes, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._sizes)

    def cover(self, text: str, start: int) -> bool:
        """Tell whether the word at `start` is part of a phrase."""
        return bool(self) and any(
            self._dictionary.knows(" ".join(words)) for words, _ in self._around(text, start)
        )

    def mended(self, text: str, start: int) -> str | None:
        """Return what the unknown word at `start` is in a phrase that is all but there.

        Only unknown words may differ from the phrase's. The result may be the word itself.
        """
        dictionary = self._dictionary
        for words, place in self._around(text, start) if self else ():
            typed = fold(" ".join(words))
            most = min(len(typed) // _LETTERS_PER_EDIT, _MOST_EDITS)
            near = dictionary.index.within(unaccented(typed), most)
            found = ranked(dictionary, self._model, typed, near.ids, near.distances, 8, 1e3, False)
            for _, entry in found:
                meant = dictionary.forms.get(entry, entry).split(" ")
                if len(meant) == len(words) and all(map(self._may_become, words, meant)):
                    if fold(words[place]) == fold(meant[place]):
                        return words[place]
                    return dictionary.orthography.styled_like(words[place], meant[place])
        return None

    def _may_become(self, typed: str, meant: str) -> bool:
        return fold(typed) == fold(meant) or (
            typed.isalpha()
            and not self._dictionary.knows(typed)
            and 2 * edit_distance(fold(typed), fold(meant)) <= len(meant)
        )

    def _around(self, text: str, start: int) -> Iterator[tuple[list[str], int]]:
        """Yield each row of words that could be a phrase, and the place in it of `start`."""
        runs = list(_RUN.finditer(text, max(start - LONGEST_WORD, 0), start + LONGEST_WORD))
        own = sum(run.end() <= start for run in runs)
        for size in self._sizes:
            for first in range(max(own - size + 1, 0), min(own, len(runs) - size) + 1):
                row = " ".join(run[0] for run in runs[first : first + size])
                trimmed = _CLOSING.sub("", _OPENING.sub("", row, 1), 1)
                for words in dict.fromkeys((trimmed, row)):
                    if words.count(" ") == size - 1:
                        yield words.split(" "), own - first
