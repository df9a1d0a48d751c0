"""Lowers an automatic cutoff below the pairs whose texts plainly name different things.

No distance tells ``INV-100234`` and ``INV-100235`` from a typing error, and a small table has too
few strangers to show that "Mary Smith" and "Mary Jones" are such. Their words do.
"""

from __future__ import annotations

import collections
import re

import numpy as np

import metricspace as ms
from metricspace.folding import fold
from metricspace.match import cutoffs
from metricspace.match.links import Links
from metricspace.match.sides import Side, family

_WORD = re.compile(r"\d+|[^\W\d_]+")
_ROMAN = re.compile("x{0,3}(ix|iv|v?i{0,3})")
_MOST_PAIRS = 2000
_ALIKE, _OTHER_WORDS, _OTHER_NUMBER = range(3)
_GAINS, _GAINS_IF_FEW = (1, -1, -3), (1, -3, -_MOST_PAIRS)
"""What it is worth to keep a pair of each of those kinds, in a large table and in a small one."""
_MOST_REPLACED_WORDS = 2
_LONGEST_MINOR_WORD = 3
_OF_AN_ABBREVIATION, _OF_A_MISSPELLING = 0.7, 0.8
"""The share of its letters that a word has in common with its longer form, or with its like."""


def short_of_strangers(
    cutoff: float, links: Links, left: Side, right: Side, metric: ms.Metric, is_few: bool
) -> float:
    """Return `cutoff`, or a lower one if the `links` that it keeps are too often strangers'."""
    names = tuple(name for name, column in left.on.items() if _names_things(column))
    is_lone = len(left.on) == 1
    reads_a_lone_column = metric.kind == "string" or metric.name == "manhattan"
    if not names or not (cutoffs.runs_to_1(metric) or (is_lone and reads_a_lone_column)):
        return cutoff
    links = links.where((links.distances > 0) & (links.distances <= cutoff))
    order = np.argsort(links.distances, kind="stable")
    some = links.where(order[:: len(order) // _MOST_PAIRS + 1])
    ours, theirs = left.only(names).texts(some.left), right.only(names).texts(some.right)
    is_far = (some.distances > cutoffs.PLAINLY_NEAR).tolist()
    differences = list(map(_difference, ours, theirs, is_far))
    if not (is_lone or is_few):
        # Their weights have learned what tells rows apart, but cannot see a number inside a text.
        is_number = np.equal(differences, _OTHER_NUMBER)
        differences = np.where(
            is_number & _differ_in_wording_alone(some, left, right), _OTHER_NUMBER, _ALIKE
        ).tolist()
    gains = np.array(_GAINS_IF_FEW if is_few else _GAINS)[differences].cumsum()
    return cutoffs.at_most_gain(cutoff, some.distances, gains)


def _names_things(column: ms.Column) -> bool:
    """Tell whether a column holds text or whole numbers."""
    if family(column) == "numbers":
        return all(value is None or value % 1 == 0 for value in column.tolist()[:_MOST_PAIRS])
    return family(column) == "text"


def _differ_in_wording_alone(links: Links, left: Side, right: Side) -> np.ndarray:
    """Tell which pairs differ only in cells that have letters, and so in no bare code or date."""
    alone = np.ones(len(links.left), bool)
    for name in left.on:
        ours, theirs = left.only((name,)).texts(links.left), right.only((name,)).texts(links.right)
        for place, (first, second) in enumerate(zip(ours, theirs, strict=True)):
            alone[place] &= first == second or any(map(str.isalpha, first))
    return alone


def _difference(first: str, second: str, is_far: bool) -> int:
    """Tell whether two texts are alike but for a number, or but for a replaced word or two."""
    words = [[word.lstrip("0") or "0" for word in _WORD.findall(fold(t))] for t in (first, second)]
    counts = list(map(collections.Counter, words))
    ours, theirs = list(counts[0] - counts[1]), list(counts[1] - counts[0])
    if not (ours and theirs) or "".join(words[0]) == "".join(words[1]):
        return _ALIKE
    if all(map(str.isdigit, ours + theirs)) or all(map(_ROMAN.fullmatch, ours + theirs)):
        return _OTHER_NUMBER
    # Between near texts, "Inc" for "Ltd" says little.
    shortest = 0 if is_far else _LONGEST_MINOR_WORD
    is_replaced = max(len(ours), len(theirs)) <= _MOST_REPLACED_WORDS and all(
        any(len(word) > shortest and not any(_are_akin(word, o) for o in others) for word in own)
        for own, others in ((ours, theirs), (theirs, ours))
    )
    return _OTHER_WORDS if is_replaced else _ALIKE


def _are_akin(first: str, second: str) -> bool:
    """Tell whether one word may be the other, mistyped, shortened or run into another."""
    shorter, longer = sorted((first, second), key=len)
    common = (collections.Counter(first) & collections.Counter(second)).total()
    if first[0] == second[0] and common >= _OF_AN_ABBREVIATION * len(shorter):
        return True
    return common >= _OF_A_MISSPELLING * len(longer) or longer.endswith(shorter)
