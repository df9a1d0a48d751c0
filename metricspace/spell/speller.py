"""`Speller`: the public face of spelling correction."""

from __future__ import annotations

import functools
import io
import numbers
import os
import threading
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import Levenshtein

from metricspace import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    UnknownIdError,
    whole_number,
)
from metricspace.spell import storage
from metricspace.spell.confidence import Judge
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.english import english_dictionary, english_rules, looks_english
from metricspace.spell.letters import fold, styled_like
from metricspace.spell.model import ErrorModel
from metricspace.spell.prose import Locator, is_made_of, look_of, unknown_words
from metricspace.spell.search import candidates
from metricspace.spell.wordlist import Words, checked_counts, checked_word, read_counts

#: The most different unknown words in one text. Each takes a search of its own.
MOST_UNKNOWN = 50_000
#: The most unknown words in all, for a text that is checked and for one that is corrected.
MOST_FINDINGS = 1_000_000
MOST_CORRECTIONS = 3_000_000


class Suggestion(NamedTuple):
    """A possible correction.

    Attributes
    ----------
    word
        The correction, with the capitals of the word that was typed.
    distance
        The Levenshtein distance between the two, ignoring case.
    score
        Higher is likelier: about the log probability of meaning `word` and typing what was typed.
        A word that is right as it stands scores 0.
    """

    word: str
    distance: int
    score: float


class Finding(NamedTuple):
    """An unknown word in a text.

    Attributes
    ----------
    word
        The word, which is ``text[start:end]``.
    line, column
        Where it starts, counting lines and characters from 1.
    suggestions
        Its possible corrections, best first.
    """

    word: str
    start: int
    end: int
    line: int
    column: int
    suggestions: tuple[Suggestion, ...]


class Speller:
    """Corrects spelling against a dictionary. Any number of threads may share one.

    Words are compared without regard to case, or to whether their accents are composed.

    Parameters
    ----------
    words
        An iterable of words, in which a repeat adds to a word's count, or a mapping from word to
        count. They may be in any language. The default is the embedded English dictionary.
    english
        Whether to rank by how English is usually misspelled, or else by costs that suit any
        language. By default the former is used if most of the commonest words are English.

    Examples
    --------
    >>> Speller().correct_text("Teh wierd thing is, it's definately right.")
    "The weird thing is, it's definitely right."
    """

    def __init__(self, words: Words | None = None, *, english: bool | None = None) -> None:
        counts = english_dictionary() if words is None else checked_counts(words)
        if english is None:
            english = words is None or looks_english(counts)
        self._start(Dictionary(counts), ErrorModel(english_rules()) if english else ErrorModel())

    def _start(self, dictionary: Dictionary, model: ErrorModel) -> None:
        self._dictionary = dictionary
        self._model = model
        self._judge: Judge | None = None
        self._writing = threading.Lock()

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        english: bool | None = None,
    ) -> Speller:
        """Read a dictionary that has a word a line, with or without counts.

        A count stands before or after its word, set off by a space, tab, comma or semicolon.
        Blank lines, lines that start with ``#`` and a header above counts are skipped. The file
        may be gzipped, and is UTF-8 unless `encoding` or a byte-order mark says otherwise.
        """
        return cls(read_counts(path, encoding), english=english)

    # Words

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and fold(word) in self._dictionary.ids

    def __len__(self) -> int:
        return len(self._dictionary.ids)

    def __repr__(self) -> str:
        errors = "English" if self._model.english else "language-neutral"
        return f"<Speller of {len(self):,} words, {errors} error model>"

    def suggest(self, word: str, k: int = 5, max_distance: float | None = None) -> list[Suggestion]:
        """Return up to `k` corrections, best first. A word that is right is its own first.

        Parameters
        ----------
        max_distance
            Rank every word within this many edits. By default the search widens until it finds a
            convincing correction, up to a limit that grows with the word's length, and leaves out
            the implausible ones.
        """
        k = whole_number(k, "k")
        if max_distance is not None and not (
            isinstance(max_distance, numbers.Real) and float(max_distance) >= 0
        ):
            raise InvalidValueError(f"max_distance must be 0 or more, not {max_distance!r:.60}")
        dictionary, folded = self._dictionary, fold(_text(word, "word"))
        found = [Suggestion(word, 0, 0.0)] if _is_right(dictionary, folded) else []
        if len(found) < k and _has_letters(folded):
            for cost, other in candidates(dictionary, self._model, folded, k, max_distance):
                if other != folded:
                    written = styled_like(word, dictionary.written(other))
                    distance = Levenshtein.distance(folded, other)
                    found.append(Suggestion(written, distance, -max(cost, 0.0)))
        return found[:k]

    def correct(self, word: str, max_distance: float | None = None) -> str:
        """Return the first of `suggest`, or `word` itself if there is none."""
        if max_distance is not None:
            best = self.suggest(word, 1, max_distance)
            return best[0].word if best else word
        dictionary, folded = self._dictionary, fold(_text(word, "word"))
        if _is_right(dictionary, folded) or not _has_letters(folded):
            return word
        found = candidates(dictionary, self._model, folded, 1, None)
        return styled_like(word, dictionary.written(found[0][1])) if found else word

    # Text

    def check_text(self, text: str, k: int = 5) -> list[Finding]:
        """Return every unknown word in `text`, in order, each with up to `k` suggestions.

        Numbers, addresses, paths and identifiers are not words. A possessive, contraction or
        hyphenated word is judged by its parts.

        Raises
        ------
        LimitError
            If the text has over 50,000 different unknown words, or a million in all.
        """
        k = whole_number(k, "k")
        unknown = self._unknown_words(text, MOST_FINDINGS)
        suggestions = functools.cache(lambda word: tuple(self.suggest(word, k)))
        locator = Locator(text)
        return [
            Finding(word, start, start + len(word), *locator.locate(start), suggestions(word))
            for start, word in unknown
        ]

    def correct_text(self, text: str) -> str:
        """Return `text` with the words corrected that are clearly wrong, and all else as it was.

        A word stays if it may well be a name or a word that the dictionary lacks, or if two
        corrections are about as likely. `check_text` reports those too.

        Raises
        ------
        LimitError
            If the text has over 50,000 different unknown words, or three million in all.
        """
        unknown = self._unknown_words(text, MOST_CORRECTIONS)
        verdict = functools.cache(lambda word, look: self._current_judge().verdict(word, look))
        corrected, copied = io.StringIO(newline=""), 0
        for start, word in unknown:
            if replacement := verdict(word, look_of(text, start, word)):
                corrected.write(text[copied:start] + replacement)
                copied = start + len(word)
        return corrected.getvalue() + text[copied:]

    def _unknown_words(self, text: str, most: int) -> Iterator[tuple[int, str]]:
        """Find them all before any is searched for, so that too many are refused at once."""
        starts, words = array("q"), []
        distinct: dict[str, str] = {}
        for start, word in unknown_words(_text(text, "text"), self._dictionary.ids):
            starts.append(start)
            words.append(distinct.setdefault(word, word))
            if len(distinct) > MOST_UNKNOWN or len(words) > most:
                raise LimitError(
                    f"the text has {len(words):,} unknown words so far, {len(distinct):,} of them "
                    "different, which is too many for one call; check that it is in the "
                    "dictionary's language, or pass it a part at a time"
                )
        return zip(starts, words, strict=True)

    def _current_judge(self) -> Judge:
        judge = self._judge
        if judge is None:
            with self._writing:
                judge = self._judge = self._judge or Judge(self._dictionary, self._model)
        return judge

    # Changing

    def train(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Learn the errors in some (wrong, right) pairs, on top of what is known already.

        The dictionary does not change: use `add` for right words that it lacks.
        """
        examples = [pair for pair in _checked_pairs(pairs) if pair[0] != pair[1]]
        with self._writing:
            self._model, self._judge = self._model.trained(examples), None

    def add(self, words: str | Words) -> None:
        """Add a word, several words, or words with counts; a known word's count goes up.

        A word with no count is taken to be as common as the dictionary's median word.
        """
        listed = [words] if isinstance(words, str) else words
        counts = checked_counts(listed, self._dictionary.usual_count)
        with self._writing:
            self._dictionary.add(counts)
            self._judge = None

    def remove(self, words: str | Iterable[str]) -> None:
        """Remove a word or several. If any is not in the dictionary, none is removed."""
        listed = checked_counts([words] if isinstance(words, str) else words)
        with self._writing:
            dictionary = self._dictionary
            for word in listed:
                if word not in self:
                    raise UnknownIdError(f"{word!r} is not in the dictionary")
            dictionary.remove(set(map(fold, listed)))
            if dictionary.wasteful:
                self._dictionary = Dictionary(dictionary.counts())
            self._judge = None

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the dictionary, its index and the error model to one file, atomically."""
        with self._writing:
            storage.save(path, self._dictionary, self._model)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Speller:
        """Read what `save` wrote. No code in the file is run, and the index is not rebuilt."""
        speller = cls.__new__(cls)
        speller._start(*storage.load(path))
        return speller

    def __getstate__(self) -> tuple[dict[str, float], ErrorModel]:
        with self._writing:
            return self._dictionary.counts(), self._model

    def __setstate__(self, state: tuple[dict[str, float], ErrorModel]) -> None:
        self._start(Dictionary(dict(state[0])), state[1])


def _text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise InvalidTypeError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _has_letters(word: str) -> bool:
    return word.isalpha() or any(map(str.isalpha, word))


def _is_right(dictionary: Dictionary, word: str) -> bool:
    return word in dictionary.ids or (not word.isalpha() and is_made_of(dictionary.ids, word))


def _checked_pairs(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise InvalidTypeError(f"expected an iterable of (wrong, right) pairs, not {pairs!r:.60}")
    for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
        sides = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(sides) != 2:
            raise InvalidTypeError(f"expected a (wrong, right) pair, not {pair!r:.60}")
        yield fold(checked_word(sides[0])), fold(checked_word(sides[1]))
