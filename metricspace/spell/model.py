"""The learned costs of edits: a fixed base, and what a user's own examples add to it."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import attrs
import numpy as np

from metricspace.spell.channel import FRAGMENT, MISSING_ACCENT, rule_table
from metricspace.spell.letters import EDGE, digits_of
from metricspace.spell.orthography import STAND_INS

#: An intended fragment and what was typed for it. With the two the same, it is no edit at all,
#: and its tally is the number of chances there were to get that fragment wrong.
Rule = tuple[str, str]

# The base counts for as much as this many sightings of a fragment.
_BASE_SIGHTINGS = 10.0
# Taken off each rule's tally, because the rules seen once are mostly chance.
_DISCOUNT = 0.5
# After this many examples of a user's own, the cues for English spellers have half their weight.
_CUE_HALF_LIFE = 100.0


@attrs.frozen
class Norms:
    """The costs that go with a base model, beside those of its rules.

    Attributes
    ----------
    surcharge
        Added to an edit that no rule covers: the more the rules know, the less likely that is.
    missing_space
        The cost of running two words together.
    allowance_per_letter
        How fast the channel cost of a plausible correction may grow with the word's length.
    convincing
        A candidate within two edits that costs no more than this, before the word's length is
        allowed for, ends the search.
    boldness
        The log odds that an unknown word in a text is misspelled, before any evidence.
    set_phrases
        Pairs of words that go together so often that they are taken for one, by that spelling.
    """

    surcharge: float
    missing_space: float
    allowance_per_letter: float
    convincing: float
    boldness: float
    set_phrases: Mapping[str, str] = attrs.Factory(dict)


_ENGLISH = Norms(
    surcharge=3.0,
    missing_space=3.0,
    allowance_per_letter=1.2,
    convincing=13.6,
    boldness=2.8,
    set_phrases={phrase.replace(" ", ""): phrase for phrase in (
        "a bit", "a few", "a little", "a lot", "after all", "as well", "at all", "at least",
        "each other", "even though", "every time", "high school", "ice cream", "in case", "in fact",
        "in front", "in order", "in spite", "no one", "of course", "thank you", "up to",
    )},
)  # fmt: skip
_NEUTRAL = Norms(
    surcharge=0.0, missing_space=6.5, allowance_per_letter=2.0, convincing=18.6, boldness=3.5
)


def _aligned(intended: str, typed: str) -> list[Rule]:
    """Return the steps of a shortest edit script, unchanged letters and edge marks included.

    Edits that touch are one step if they fit a rule, and so is a swap: "rn" for "m" is no
    evidence that an "r" is ever inserted.
    """
    import Levenshtein

    steps = [(EDGE, EDGE)]
    for kind, start, stop, typed_start, typed_stop in Levenshtein.opcodes(intended, typed):
        meant, hit = intended[start:stop], typed[typed_start:typed_stop]
        for step in itertools.zip_longest(meant, hit, fillvalue=""):
            steps.append(step)
            if kind == "equal":
                continue
            source, target = map("".join, zip(*steps[-3:], strict=True))
            if len(source) == 2 and source == target[::-1]:
                steps[-3:] = [(source, target)]
            elif steps[-2][0] != steps[-2][1]:
                source, target = map("".join, zip(*steps[-2:], strict=True))
                if max(len(source), len(target)) <= FRAGMENT:
                    steps[-2:] = [(source, target)]
    return [*steps, (EDGE, EDGE)]


def _rules_shown(intended: str, typed: str) -> Iterator[Rule]:
    """Yield each edit in a pair, alone and with every stretch of its context that fits a rule."""
    steps = _aligned(intended, typed)
    for first in range(len(steps)):
        source = target = ""
        for meant, hit in steps[first:]:
            source, target = source + meant, target + hit
            if max(len(source), len(target)) > FRAGMENT:
                break
            if source != target:
                yield source, target


def tally(pairs: Iterable[tuple[str, str]]) -> Counter[Rule]:
    """Count the rules that folded (wrong, right) pairs show, and the chances there were."""
    tallies: Counter[Rule] = Counter()
    for wrong, right in pairs:
        tallies.update(set(_rules_shown(right, wrong)))
        word = EDGE + right + EDGE
        tallies["", ""] += len(word) - 1
        for size in range(1, FRAGMENT + 1):
            tallies.update((word[at : at + size],) * 2 for at in range(len(word) - size + 1))
    return tallies


def estimate(
    tallies: Mapping[Rule, float], base: Mapping[Rule, float], sightings: float = _BASE_SIGHTINGS
) -> dict[Rule, float]:
    """Return each rule's cost, given tallies and earlier costs worth so many `sightings`."""
    costs = {}
    for rule in dict.fromkeys([*base, *tallies]):
        source, target = rule
        expected = sightings * math.exp(-base.get(rule, math.inf))
        seen = max(tallies.get(rule, 0) - _DISCOUNT, 0) + expected
        if source != target and seen > 0:
            chances = tallies.get((source, source), 0) + sightings
            costs[rule] = max(math.log(chances / seen), 0.0)
    return costs


@attrs.frozen(eq=False)
class RuleValues:
    """A number for each of some rules, as arrays: small in memory, and plain to save."""

    fragments: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, values: Mapping[Rule, float]) -> RuleValues:
        rules = sorted(values)
        fragments = np.array(rules, f"U{FRAGMENT}").reshape(-1, 2)
        return cls(fragments, np.array([values[rule] for rule in rules], np.float64))

    def as_dict(self) -> dict[Rule, float]:
        return dict(zip(map(tuple, self.fragments.tolist()), self.values.tolist(), strict=True))


NO_RULES = RuleValues.of({})
_STAND_IN_RULES = RuleValues.of(dict.fromkeys(STAND_INS.items(), MISSING_ACCENT))


@attrs.frozen(eq=False, slots=False)
class ErrorModel:
    """What the ranking knows of how words go wrong.

    Attributes
    ----------
    base
        The costs of the English rules, or none for another language.
    tallies
        What the user's examples showed.
    """

    base: RuleValues = NO_RULES
    tallies: RuleValues = NO_RULES

    @property
    def english(self) -> bool:
        return len(self.base.values) > 0

    @functools.cached_property
    def norms(self) -> Norms:
        return _ENGLISH if self.english else _NEUTRAL

    @classmethod
    def expecting(cls, costs: Mapping[Rule, float]) -> ErrorModel:
        """Return the neutral model as if it had been trained until some rules had these costs."""
        tallies = {
            rule: _DISCOUNT + _BASE_SIGHTINGS * math.exp(-cost)
            for rule, cost in costs.items()
            if rule[0] != rule[1] and max(map(len, rule)) <= FRAGMENT
        }
        return cls(tallies=RuleValues.of(tallies))

    def trained(self, pairs: Iterable[tuple[str, str]]) -> ErrorModel:
        """Return this model, having also seen some folded (wrong, right) pairs."""
        tallies = tally(pairs)
        tallies.update(self.tallies.as_dict())
        return ErrorModel(self.base, RuleValues.of(tallies))

    @functools.cached_property
    def is_stock(self) -> bool:
        """Whether this is the English model, with nothing added by training."""
        return self.english and not len(self.tallies.values)

    @functools.cached_property
    def mistaken_digits(self) -> frozenset[str]:
        """The digits that the user's examples show standing for letters, as a scanner's do."""
        return frozenset().union(
            *(set(digits_of(typed)) - set(meant) for meant, typed in self.tallies.as_dict())
        )

    @functools.cached_property
    def settings(self) -> tuple[np.ndarray, float, float, float]:
        """The last arguments of `shortlist`, from the table of rules on."""
        costs, tallies = self.base, self.tallies.as_dict()
        if tallies:
            costs = RuleValues.of(estimate(tallies, self.base.as_dict()))
        table = rule_table(
            np.concatenate([costs.fragments, _STAND_IN_RULES.fragments]),
            np.concatenate([costs.values, _STAND_IN_RULES.values]),
        )
        examples = tallies.get((EDGE, EDGE), 0) / 2
        cue_weight = _CUE_HALF_LIFE / (_CUE_HALF_LIFE + examples) if self.english else 0.0
        return table, self.norms.surcharge, cue_weight, self.norms.missing_space
