"""Deciding which words of a text to change.

Each doubtful word is weighed against its `Alternatives`, between its neighbors as they are read so
far. Unknown words go first, twice, because the first round shows how careless the writer is. Then
come words that were split, and last the right words that fit their place badly.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from metricspace.kernels import compiled
from metricspace.spell import odds
from metricspace.spell.alternatives import Alternatives, for_known, for_pair, for_unknown
from metricspace.spell.context import BLANK, BOUNDARY, keys_of, surprise
from metricspace.spell.english import often_confused, rare_words
from metricspace.spell.language import Language
from metricspace.spell.letters import fold
from metricspace.spell.prose import Knows, Look, all_words, look_of

#: Where a change starts and stops, and what goes there.
Edit = tuple[int, int, str]

_MARGIN = 2  # Blank places at each end, so that every word has two neighbors on each side.
_SENTENCES_A_WORD = 0.07
_NEARBY = 100
_MOST_REPEATS = 8
_FEW_WORDS = 15
_SURE = 0.95
# A sentence, or so many words of it on each side, is in another language if this share of its
# words are unknown and, with this chance, right.
_CLAUSE, _FOREIGN_SHARE, _STRANGER = 10, 0.3, 0.5
# With no context to go by, a correction must be this much likelier than the next, in log odds.
_LEAD = 0.3
# A right word is looked into only if its neighbors make it this much less likely, and it is
# weighed in full only if some alternative gains this much more than its error costs.
_MISFIT, _LEAST_GAIN = 1.0, 0.0
_MOST_REMEMBERED = 20_000
# A line shorter than this ended on purpose, as a title's or a list's does.
_FULL_LINE = 40

_OPENING, _CLOSING = '\0(["“*—', '\0.,;:!?)]"”*—…'
_JOINING = re.compile(r"[ \t\xa0]+|[-\u2010\u2011]|[ \t]*(?P<line_end>\r\n?|\n)[ \t]*")
_SENTENCE_END = re.compile(r" ?[.!?]+[\"”'’)]*(?:\s+[\"“'‘(]?)?")


def passage(text: str, knows: Knows) -> Iterator[tuple[int, str, bool]]:
    """Yield the words of a text, with a `BOUNDARY` or a `BLANK` wherever their flow is broken."""
    reached, line_start = 0, 0
    yield from [(0, BLANK, True)] * _MARGIN
    for start, word, known in all_words(text, knows):
        gap = text[reached:start]
        if gap != " " or not reached:
            joining = _JOINING.fullmatch(gap) if reached else None
            if not joining or (joining["line_end"] and reached - line_start < _FULL_LINE):
                opens = word[0].isupper() and (not gap.strip() or _SENTENCE_END.fullmatch(gap))
                is_sure = opens and (not reached or gap.strip())
                yield reached, BOUNDARY if is_sure else BLANK, True
            if "\n" in gap or "\r" in gap:
                line_start = start
        yield start, word, known
        reached = start + len(word)
    yield reached, BOUNDARY if _SENTENCE_END.fullmatch(text, reached) else BLANK, True
    yield from [(reached, BLANK, True)] * _MARGIN


@compiled(allocates=False)
def _misfits(
    english: np.ndarray, own: np.ndarray, keys: np.ndarray, chances: np.ndarray, out: np.ndarray
) -> None:
    """Write how much more each word costs after those before it than alone. Key 0 is a blank's."""
    for at in range(_MARGIN, len(keys)):
        alone = surprise(english, own, keys[0], keys[0], keys[at], chances[at])
        out[at] = surprise(english, own, keys[at - 2], keys[at - 1], keys[at], chances[at]) - alone
        if keys[at] == keys[0]:
            out[at] = 0.0


@compiled(allocates=False)
def _fits(
    english: np.ndarray,
    own: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    chances: np.ndarray,
    start: int,
    stop: int,
    keys: np.ndarray,
    own_chances: np.ndarray,
    errors: np.ndarray,
    out: np.ndarray,
) -> float:
    """Put each row of `keys` in the places from `start` to `stop`.

    Write its cost alone, what the words before it save of that, and what it saves the words after
    it. Return the most that any row saves over the first, beyond its error.
    """
    blank, most = heads[0], -np.inf
    for row in range(len(keys)):
        first, second = tails[start - 2], tails[start - 1]
        alone = placed = after = 0.0
        for column in range(1 + (own_chances[row, 1] > 0)):
            word, chance = keys[row, column], own_chances[row, column]
            alone += surprise(english, own, blank, keys[row, 0] if column else blank, word, chance)
            placed += surprise(english, own, first, second, word, chance)
            first, second = second, word
        before_last = blank
        for at in range(stop, stop + 2):
            if heads[at] == blank:
                break
            after += surprise(english, own, blank, before_last, heads[at], chances[at])
            after -= surprise(english, own, first, second, heads[at], chances[at])
            first, second, before_last = second, heads[at], heads[at]
        out[0, row], out[1, row], out[2, row] = alone, alone - placed, after
        if row:
            typed = out[0, 0] - out[1, 0] - out[2, 0]
            most = max(most, typed - (placed - after) - errors[row - 1])
    return most


class Proofreader:
    """Reads one stretch of prose."""

    def __init__(self, language: Language, text: str) -> None:
        self._language, self._text = language, text
        self.starts, self.typed, known = zip(*passage(text, language.dictionary.knows), strict=True)
        folded = {word: fold(word) for word in set(self.typed)}
        chances = {word: language.chance(word) for word in folded.values()}
        chances[BOUNDARY] = _SENTENCES_A_WORD
        self._words = [folded[word] for word in self.typed]
        self._unknown = [at for at, is_known in enumerate(known) if not is_known]
        self._repeats = Counter(self._words[at] for at in self._unknown)
        # A place may be read as two words. Those before it meet the first, its head.
        self._heads = keys_of(self._words)
        self._tails = self._heads.copy()
        self._chances = np.array([chances[word] for word in self._words])
        # The chance that each word is misspelled, and that it is unknown but right.
        self._doubts, self._novelties = np.zeros((2, len(known)))
        self._boldness = 0.0
        self._settled: set[int] = set()
        self._edits: dict[int, Edit] = {}

    def edits(self) -> list[Edit]:
        """Return the changes to make, in order."""
        self._settle_phrases()
        unknown = [at for at in self._unknown if at not in self._settled]
        for at in unknown:
            self._weigh_unknown(at)
        mistakes = {self._words[at] for at in unknown if self._doubts[at] > _SURE}
        self._boldness = odds.boldness(
            len(self._words) / max(len(mistakes), 1), self._language.model.english
        )
        self._settle_foreign(unknown)
        self._mend_splits()
        for at in unknown:
            if at not in self._settled and (reading := self._weigh_unknown(at)):
                self._change(at, at + 1, reading)
        if self._language.has_context:
            self._mend_misfits()
        return sorted(self._edits.values())

    def _settle_phrases(self) -> None:
        phrases = self._language.phrases
        for at in self._unknown:
            start, typed = self.starts[at], self.typed[at]
            meant = typed if phrases.cover(self._text, start) else phrases.mended(self._text, start)
            if meant:
                self._settled.add(at)
            if meant and meant != typed and self._stands_alone(at):
                self._edits[at] = start, start + len(typed), meant

    def _settle_foreign(self, unknown: list[int]) -> None:
        """Leave alone the words among which too many are like nothing in the dictionary."""
        strangers = [at for at in unknown if self._novelties[at] > _STRANGER]
        strangers = [at for at in strangers if self._words[at] not in rare_words()]
        for at in strangers:
            if self._language.is_closed or not self.typed[at].islower():
                continue  # Names alone say nothing of the language.
            first, last = at, at + 1
            while at - first < _CLAUSE and self._words[first - 1] != BOUNDARY and first > 1:
                first -= 1
            while (
                last - at <= _CLAUSE and last < len(self._words) and self._words[last] != BOUNDARY
            ):
                last += 1
            near = strangers[bisect_left(strangers, first) : bisect_left(strangers, last)]
            count = len({self._words[each] for each in near})
            words = last - first - self._words[first:last].count(BLANK)
            if count >= max(_FOREIGN_SHARE * words, 2):
                self._settled.update(range(first, last))

    def _weigh_unknown(self, at: int) -> str | None:
        """Read an unknown word as what is likeliest, and return that if it is sure enough."""
        language, typed = self._language, self.typed[at]
        look = look_of(self._text, self.starts[at], typed)
        choices = self._remembered(for_unknown, self._words[at], typed[0].isupper())
        self._novelties[at] = 1.0
        if (
            not choices
            or look is Look.FRAGMENT
            or (look is Look.ACRONYM and not language.is_closed)
        ):
            return None
        forms = language.dictionary.forms
        is_plain = np.array([reading not in forms for reading in choices.readings])
        log_odds = self._log_odds(
            choices, at, at + 1,
            opener=(look is Look.OPENER) * is_plain,
            name=(look is Look.NAME) * is_plain,
            repeats=math.log(min(self._repeats[self._words[at]], _MOST_REPEATS)),
            attached=not self._stands_alone(at),
        )  # fmt: skip
        best = int(log_odds.argmax())
        rivals = np.delete(log_odds, best)
        if not language.has_context and log_odds[best] - rivals.max(initial=-np.inf) < _LEAD:
            return None
        doubt = 1.0 if language.is_closed else _chance(np.logaddexp.reduce(log_odds))
        self._doubts[at], self._novelties[at] = doubt, 1 - doubt
        is_sure = language.is_closed or log_odds[best] + self._boldness > 0
        self._read_as(choices, best + 1 if is_sure else 0, at, at + 1)
        return choices.readings[best] if is_sure else None

    def _mend_splits(self) -> None:
        words, ids = self._words, self._language.dictionary.ids
        unknown = set(self._unknown)
        for at in range(_MARGIN, len(words) - _MARGIN - 1):
            has_unknown = at in unknown or at + 1 in unknown
            if not has_unknown and (
                words[at] + words[at + 1] not in ids or not self._language.has_context
            ):
                continue
            gap = self._text[self.starts[at] + len(self.typed[at]) : self.starts[at + 1]]
            if gap != " " or not (self._may_change(at) and self._may_change(at + 1)):
                continue
            if not self.typed[at + 1].islower() and not self.typed[at].isupper():
                continue
            if choices := self._remembered(for_pair, words[at], words[at + 1]):
                doubt = self._doubts[at] + self._doubts[at + 1]
                self._weigh_and_change(choices, at, at + 2, has_correction=doubt)

    def _mend_misfits(self) -> None:
        misfits = np.zeros(len(self._words))
        _misfits(*self._language.tables, self._heads, self._chances, misfits)
        unknown, ids = set(self._unknown), self._language.dictionary.ids
        is_confused = np.fromiter(map(often_confused().__contains__, self._words[:-1]), bool)
        fits_badly = np.maximum(misfits[:-1], misfits[1:]) > _MISFIT
        fits_badly &= misfits[:-1] + misfits[1:] > 0
        for at in np.flatnonzero(fits_badly | is_confused).tolist():
            word, typed = self._words[at], self.typed[at]
            opens = self._words[at - 1] == BOUNDARY and typed.istitle() and len(typed) > 1
            if word not in ids or at in unknown or not (typed.islower() or opens):
                continue
            if choices := self._remembered(for_known, word):
                self._weigh_and_change(choices, at, at + 1, _LEAST_GAIN)

    def _weigh_and_change(
        self,
        choices: Alternatives,
        start: int,
        stop: int,
        least: float = -math.inf,
        **evidence: Any,
    ) -> None:
        if least > -math.inf and (
            self._fit(choices, start, stop)[0] < least or not self._may_change(start)
        ):
            return
        log_odds = self._log_odds(choices, start, stop, **evidence)
        best = int(log_odds.argmax())
        is_sure = log_odds[best] > odds.needed(choices.evidence[best])
        if is_sure and not self._language.phrases.cover(self._text, self.starts[start]):
            self._read_as(choices, best + 1, start, stop)
            self._change(start, stop, choices.readings[best])

    def _fit(self, choices: Alternatives, start: int, stop: int) -> tuple[float, np.ndarray]:
        fits = np.empty((3, len(choices.keys)))
        gain = _fits(
            *self._language.tables, self._heads, self._tails, self._chances, start, stop,
            choices.keys, choices.chances, choices.errors, fits,
        )  # fmt: skip
        return gain, fits

    def _log_odds(
        self, choices: Alternatives, start: int, stop: int, **evidence: Any
    ) -> np.ndarray:
        """Return the log odds of each reading of some places, against what was typed."""
        alone, before, after = self._fit(choices, start, stop)[1]
        first, last = max(start - _NEARBY, 0), min(stop + _NEARBY, len(self._words))
        others = [
            at
            for at in self._doubtful(first, last)
            if self._words[at] not in self._words[start:stop]
        ]
        per_hundred = 100 / (last - first + _FEW_WORDS)
        evidence |= {
            "rarity": alone[1:],
            "typed_rarity": alone[0],
            "fit_before": before[1:],
            "fit_after": after[1:],
            "typed_fit": before[0] + after[0],
            "carelessness": math.log1p(per_hundred * self._doubts[others].sum()),
            "jargon": math.log1p(per_hundred * self._novelties[others].sum()),
        }
        return self.judge(choices, start, stop, evidence)

    def judge(
        self, choices: Alternatives, start: int, stop: int, evidence: dict[str, Any]
    ) -> np.ndarray:
        """Add the evidence of some places to that of their spelling. Fitting overrides this."""
        return choices.odds + odds.weighed(choices.weights, evidence)

    def _doubtful(self, first: int, last: int) -> list[int]:
        return self._unknown[bisect_left(self._unknown, first) : bisect_left(self._unknown, last)]

    def _remembered(
        self, find: Callable[..., Alternatives | None], *words: Any
    ) -> Alternatives | None:
        memory, key = self._language.remembered, (find, *words)
        found = memory.get(key, memory)
        if found is memory:
            if len(memory) >= _MOST_REMEMBERED:
                memory.clear()
            found = memory[key] = find(self._language, *words)
        return cast(Alternatives | None, found)

    def _stands_alone(self, at: int) -> bool:
        """Tell whether a word has only spaces and the punctuation of a sentence around it."""
        start, stop = self.starts[at], self.starts[at] + len(self.typed[at])
        before, after = self._text[max(start - 1, 0) : start], self._text[stop : stop + 1]
        return (before.isspace() or before in _OPENING) and (after.isspace() or after in _CLOSING)

    def _may_change(self, at: int) -> bool:
        is_word = self._words[at] not in (BLANK, BOUNDARY)
        return is_word and at not in self._settled and self._stands_alone(at)

    def _read_as(self, choices: Alternatives, row: int, start: int, stop: int) -> None:
        self._heads[start:stop], self._chances[start:stop] = (
            choices.keys[row, 0],
            choices.chances[row, 0],
        )
        self._tails[start:stop] = choices.keys[row, int(choices.chances[row, 1] > 0)]

    def _change(self, start: int, stop: int, reading: str) -> None:
        first, last = self.starts[start], self.starts[stop - 1] + len(self.typed[stop - 1])
        self._edits[start] = (
            first,
            last,
            self._language.dictionary.written(reading, self._text[first:last]),
        )
        self._settled.update(range(start, stop))


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 100)))
