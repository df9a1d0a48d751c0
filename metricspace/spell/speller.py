"""`Speller`: the public face of spelling correction."""

from __future__ import annotations

import copy
import functools
import io
import numbers
import os
import threading
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from metricspace import (
    InvalidTypeError,
    InvalidValueError,
    LimitError,
    UnknownIdError,
    whole_number,
)
from metricspace.spell.completion import completions
from metricspace.spell.context import OwnContext
from metricspace.spell.dictionary import Dictionary
from metricspace.spell.english import english_dictionary, english_rules, looks_english
from metricspace.spell.language import Language
from metricspace.spell.letters import fold
from metricspace.spell.model import ErrorModel
from metricspace.spell.prose import Locator, stretches, unknown_words
from metricspace.spell.queries import corrected_query
from metricspace.spell.search import candidates, obvious
from metricspace.spell.suggestions import Suggestion, suggestions_for
from metricspace.spell.wordlist import (
    LONGEST_WORD,
    Words,
    checked_counts,
    checked_word,
    read_counts,
)

# What only texts, files or Hunspell need is imported when it is first wanted, so that
# correcting one word from a new process is quick.

#: The most different unknown words in one text. Each takes a search of its own.
MOST_UNKNOWN = 50_000
#: The most unknown words in all, for a text that is checked and for one that is corrected.
MOST_FINDINGS = 1_000_000
MOST_CORRECTIONS = 3_000_000
#: The most characters in a search query.
LONGEST_QUERY = 2000

_STRETCH = 100_000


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
        self._start(Language(Dictionary(counts), _error_model(english)))

    def _start(self, language: Language) -> Speller:
        self._language = language
        self._writing = threading.Lock()
        return self

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        *,
        encoding: str | None = None,
        english: bool | None = None,
        counts: bool | None = None,
    ) -> Speller:
        """Read a dictionary that has a word or phrase a line, with or without counts.

        A count stands before or after its word, set off by a space, tab, comma or semicolon.
        Blank lines, lines that start with ``#`` and a header above counts are skipped. The file
        may be gzipped, and is UTF-8 unless `encoding` or a byte-order mark says otherwise.

        Parameters
        ----------
        counts
            Whether the number in a line such as ``Xbox 360`` is a count. By default the other
            lines decide, and it is an error if they leave it open.
        """
        return cls(read_counts(path, encoding, counts), english=english)

    @classmethod
    def from_hunspell(
        cls, path: str | os.PathLike[str], counts: Words | str | os.PathLike[str] | None = None
    ) -> Speller:
        """Read a Hunspell dictionary. A string is then a word if Hunspell says so.

        Parameters
        ----------
        path
            The ``.dic`` file or the ``.aff`` file beside it, or their name without either ending.
        counts
            How common some words are: words or counts as for `Speller`, or a file as for
            `from_file`. Without them, short and plain forms are taken to be the commoner.
        """
        from metricspace.spell.hunspell import Lexicon

        lexicon = Lexicon.read(path)
        if isinstance(counts, str | os.PathLike):
            counts = read_counts(counts, None)
        words = lexicon.counts({} if counts is None else checked_counts(counts))
        model = _error_model(True) if lexicon.is_english else lexicon.error_model()
        return cls.__new__(cls)._start(Language(Dictionary(words, lexicon=lexicon), model))

    # Words

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and self._language.dictionary.knows(word)

    def __len__(self) -> int:
        return len(self._language.dictionary.ids)

    def __repr__(self) -> str:
        errors = "English" if self._language.model.english else "language-neutral"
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
        return suggestions_for(self._language, _text(word, "word"), k, max_distance)

    def correct(self, word: str, max_distance: float | None = None) -> str:
        """Return the first of `suggest`, or `word` itself if there is none."""
        if max_distance is not None or not _text(word, "word").isalpha():
            best = self.suggest(word, 1, max_distance)
            return best[0].word if best else word
        dictionary, model = self._language.dictionary, self._language.model
        if dictionary.knows(word):
            return word
        folded = fold(word)
        if plain := obvious(dictionary, model, folded):
            return dictionary.written(plain, word)
        found = candidates(dictionary, model, folded, 1, None, word[0].isupper())
        return dictionary.written(found[0][1], word) if found else word

    def complete(self, prefix: str, k: int = 5) -> list[Suggestion]:
        """Return the `k` likeliest entries that begin with about `prefix`, best first.

        A prefix of three characters may have one mistake, and one of five may have two if nothing
        is nearer.

        Examples
        --------
        >>> Speller().complete("nesces", k=1)[0].word
        'necessary'
        """
        k, language = whole_number(k, "k"), self._language
        prefix = _text(prefix, "prefix").lstrip()
        if len(prefix) > 2 * LONGEST_WORD:
            return []
        return [
            Suggestion(language.dictionary.written(word, prefix or "a"), edits, -cost)
            for cost, word, edits in completions(language, fold(prefix), k)
        ]

    # Text

    def check_text(self, text: str, k: int = 5, *, syntax: str | None = None) -> list[Finding]:
        """Return every unknown word in `text`, in order, each with up to `k` suggestions.

        Numbers, addresses, paths, code and markup are not words. A possessive, contraction or
        hyphenated word is judged by its parts.

        Parameters
        ----------
        syntax
            The name of the text's markup or programming language, such as ``"markdown"``,
            ``"html"`` or ``"python"``. Of a program, only comments and docstrings are read. The
            default is plain text, in which Markdown, HTML tags and lines of code are recognized.

        Raises
        ------
        LimitError
            If the text has over 50,000 different unknown words, or a million in all.
        """
        k, language = whole_number(k, "k"), self._language
        prose = _prose(text, syntax, changing=False)
        unknown = _unknown_words(language, prose, MOST_FINDINGS)
        suggestions = functools.cache(lambda word: tuple(self.suggest(word, k)))
        locator = Locator(text)
        return [
            Finding(word, start, start + len(word), *locator.locate(start), suggestions(word))
            for start, word in unknown
            if not language.phrases.cover(prose, start)
        ]

    def correct_text(self, text: str, *, syntax: str | None = None) -> str:
        """Return `text` with the words corrected that are probably wrong, and all else as it was.

        Each is judged among its neighbors, so a word that was split, or a right word in the wrong
        place, may be corrected too. A word stays if it may well be a name or a word that the
        dictionary lacks; `check_text` reports those. `syntax` is as for `check_text`, but of a
        program only the comments change.

        Raises
        ------
        LimitError
            If the text has over 50,000 different unknown words, or three million in all.
        """
        from metricspace.spell.proofreading import Proofreader

        language, prose = self._language, _prose(text, syntax, changing=True)
        if len(prose) > _STRETCH:
            _unknown_words(language, prose, MOST_CORRECTIONS)
        corrected, copied = io.StringIO(newline=""), 0
        for first, last in stretches(prose, _STRETCH):
            for start, stop, replacement in Proofreader(language, prose[first:last]).edits():
                corrected.write(text[copied : first + start] + replacement)
                copied = first + stop
        return corrected.getvalue() + text[copied:]

    def correct_query(self, text: str) -> str:
        """Return the likeliest meaning of what was typed into a search box.

        Spaces may be missing or misplaced, and it changes more than `correct_text` would.
        Numbers, addresses and operators such as ``site:`` stay as they are.

        Examples
        --------
        >>> Speller().correct_query("whereis th elove")
        'where is the love'
        """
        if len(_text(text, "text")) > LONGEST_QUERY:
            raise LimitError(
                f"a query may have at most {LONGEST_QUERY:,} characters; use correct_text"
            )
        return corrected_query(self._language, text)

    # Changing

    def train(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Learn the errors in some (wrong, right) pairs, on top of what is known already.

        The dictionary does not change: use `add` for right words that it lacks.
        """
        examples = [pair for pair in _checked_pairs(pairs) if pair[0] != pair[1]]
        with self._writing:
            self._change(model=self._language.model.trained(examples))

    def train_context(self, texts: str | Iterable[str]) -> None:
        """Learn which words follow which from correct text or queries, in any language.

        Later calls add to earlier ones. The dictionary does not change.
        """
        from metricspace.spell.proofreading import passage

        if isinstance(texts, bytes) or not isinstance(texts, Iterable):
            raise InvalidTypeError(f"expected a text or an iterable of texts, not {texts!r:.60}")
        proses = (
            _prose(text, None, False) for text in ([texts] if isinstance(texts, str) else texts)
        )
        seen = OwnContext.of(
            [fold(word) for _, word, _ in passage(prose[start:stop], bool)]
            for prose in proses
            for start, stop in stretches(prose, _STRETCH)
        )
        with self._writing:
            self._change(context=self._language.context.merged(seen))

    def add(self, words: str | Words) -> None:
        """Add a word, several words, or words with counts; a known word's count goes up.

        A word with no count is taken to be as common as the dictionary's median word.
        """
        listed = [words] if isinstance(words, str) else words
        counts = checked_counts(listed, self._language.dictionary.usual_count)
        with self._writing:
            self._language.dictionary.add(counts)
            self._change()

    def remove(self, words: str | Iterable[str]) -> None:
        """Remove a word or several. If any is not in the dictionary, none is removed."""
        listed = checked_counts([words] if isinstance(words, str) else words)
        with self._writing:
            dictionary = self._language.dictionary
            for word in listed:
                if fold(word) not in dictionary.ids and not (dictionary.lexicon and word in self):
                    raise UnknownIdError(f"{word!r} is not in the dictionary")
            dictionary.remove(set(map(fold, listed)))
            if dictionary.wasteful:
                dictionary = Dictionary(dictionary.counts(), lexicon=dictionary.lexicon)
            self._change(dictionary=dictionary)

    def _change(self, **parts: Any) -> None:
        self._language = attrs.evolve(self._language, **parts)

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the dictionary, its index and all training to one file, atomically."""
        from metricspace.spell import storage

        with self._writing:
            storage.save(path, self._language)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Speller:
        """Read what `save` wrote. No code in the file is run, and the index is not rebuilt."""
        from metricspace.spell import storage

        return cls.__new__(cls)._start(storage.load(path))

    def __getstate__(self) -> tuple[Any, ...]:
        with self._writing:
            dictionary, model, context = attrs.astuple(self._language, recurse=False)
            return dictionary.counts(), model, context, copy.copy(dictionary.lexicon)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        counts, model, context, lexicon = state
        self._start(Language(Dictionary(dict(counts), lexicon=lexicon), model, context))


def _text(value: str, name: str) -> str:
    if not isinstance(value, str):
        raise InvalidTypeError(f"{name} must be a string, not {type(value).__name__}")
    return value


def _prose(text: str, syntax: str | None, changing: bool) -> str:
    from metricspace.spell.markup import prose_of

    syntax = None if syntax is None else _text(syntax, "syntax").lower()
    return prose_of(_text(text, "text"), syntax, changing=changing)


def _error_model(english: bool) -> ErrorModel:
    return ErrorModel(english_rules()) if english else ErrorModel()


def _unknown_words(language: Language, text: str, most: int) -> Iterator[tuple[int, str]]:
    """Find them all before any is searched for, so that too many are refused at once."""
    starts, words = array("q"), []
    distinct: dict[str, str] = {}
    for start, word in unknown_words(text, language.dictionary.knows):
        starts.append(start)
        words.append(distinct.setdefault(word, word))
        if len(distinct) > MOST_UNKNOWN or len(words) > most:
            raise LimitError(
                f"the text has {len(words):,} unknown words so far, {len(distinct):,} of them "
                "different, which is too many for one call; check that it is in the "
                "dictionary's language, or pass it a part at a time"
            )
    return zip(starts, words, strict=True)


def _checked_pairs(pairs: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise InvalidTypeError(f"expected an iterable of (wrong, right) pairs, not {pairs!r:.60}")
    for pair in pairs.items() if isinstance(pairs, Mapping) else pairs:
        sides = list(pair) if isinstance(pair, Iterable) and not isinstance(pair, str) else []
        if len(sides) != 2:
            raise InvalidTypeError(f"expected a (wrong, right) pair, not {pair!r:.60}")
        yield fold(checked_word(sides[0])), fold(checked_word(sides[1]))
