"""Edit distance with a cost for each operation, or for each pair of symbols."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.metrics.strings.bitparallel import indels
from metricspace.metrics.strings.kernel import SequenceKernel
from metricspace.metrics.strings.pattern import constants_of, scratch
from metricspace.views import Alignments
from metricspace.views.bounds import RULE_SIZE, fewest_within, least_distance

_MOST_NAMED = 1000
_LARGEST_COST = 1e100
_LARGEST_WHOLE_COST = 2**20
# The classes of a table of costs: no symbol, any symbol that is not named, then the named ones.
_GAP, _OTHER, _FIRST_NAMED = range(3)
_LISTED = 256


@attrs.frozen(eq=False)
class Costs:
    """``table[a, b]`` is what it costs to turn a symbol of class ``a`` into another of class ``b``.

    A substitution never costs more than a deletion and an insertion, which can stand in for it.
    """

    named: tuple[Any, ...]
    table: np.ndarray

    @classmethod
    def parse(cls, insertion: Any, deletion: Any, substitution: Any, pairs: Any) -> Costs:
        """Check the parameters of ``weighted_levenshtein``, and tabulate them."""
        if not isinstance(pairs, Mapping):
            raise ms.InvalidTypeError(f"costs must map pairs to numbers, not be a {type(pairs)}")
        classes: dict[Any, int] = {"": _GAP}
        for pair in pairs:
            if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
                raise ms.InvalidValueError(
                    f"a key of costs must be two different symbols, like ('0', 'O'), not {pair!r}"
                )
            for token in pair:
                classes.setdefault(token, len(classes) + 1)
        if len(classes) - 1 > _MOST_NAMED:
            raise ms.LimitError(f"costs names {len(classes) - 1} symbols; {_MOST_NAMED} may be")
        table = np.full((len(classes) + 1,) * 2, _cost("substitution", substitution))
        table[_GAP], table[:, _GAP] = _cost("insertion", insertion), _cost("deletion", deletion)
        table[_GAP, _GAP] = 0.0
        for (old, new), cost in pairs.items():
            table[classes[old], classes[new]] = _cost(f"costs[{old!r}, {new!r}]", cost)
            if (new, old) not in pairs:
                table[classes[new], classes[old]] = cost
        return cls(tuple(classes)[1:], np.minimum(table, table[:, :1] + table[:1]))

    @property
    def integer(self) -> bool:
        return bool((self.table % 1 == 0).all() and self.table.max() <= _LARGEST_WHOLE_COST)

    @property
    def geometry(self) -> str:
        """The distance is a metric exactly when the costs of single edits are one."""
        if (self.table != self.table.T).any():
            return "none"
        # The diagonal holds the cost between two different symbols of a class. Only _OTHER has two.
        direct = self.table * (1 - 1e-15)
        np.fill_diagonal(direct[_FIRST_NAMED:, _FIRST_NAMED:], 0.0)
        shortcut = any((direct > through[:, None] + through).any() for through in self.table)
        return "symmetric" if shortcut else "metric"

    @property
    def view(self) -> Alignments:
        return Alignments(
            substitution=self.table[_OTHER:, _OTHER:].min(),
            insertion=self.table[_GAP, _OTHER:].min(),
            deletion=self.table[_OTHER:, _GAP].min(),
            exact=self.integer,
        )


def _cost(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real):
        raise ms.InvalidTypeError(f"{name} must be a number, not {value!r}")
    if value < 0 or not value <= _LARGEST_COST:
        raise ms.InvalidValueError(f"{name} must be from 0 to {_LARGEST_COST}, not {value!r}")
    return float(value)


class WeightedKernel(SequenceKernel):
    """Its constants: the rule, the number of classes, the class of each of the first 256 symbols,
    the symbol of each class (named ones ascending), and the table.
    """

    def __init__(self, costs: Costs, items: Any) -> None:
        super().__init__(_weighted, costs.view, 3, items)
        pieces = [token for token in costs.named if isinstance(token, str) and len(token) > 1]
        if pieces and len(items) and all(isinstance(item, str) for item in items):
            raise ms.InvalidValueError(
                f"costs names {pieces[0]!r}, but strings are edited one character at a time; "
                "name single characters, or split the strings into tokens with key="
            )
        named = np.array([self.alphabet.symbol(token, learn=True) for token in costs.named], int)
        symbols = np.append([-2, -1], named)
        order = np.argsort(symbols)
        symbols, listed = symbols[order], np.full(_LISTED, _OTHER)
        (low,) = np.nonzero((symbols >= 0) & (symbols < _LISTED))
        listed[symbols[low]] = low
        table = costs.table[np.ix_(order, order)]
        parts = self.constants, [len(symbols)], listed, symbols, table.ravel()
        self.constants = np.concatenate(parts)


@compiled(inline=True, allocates=False)
def _class_of(constants: np.ndarray, classes: int, symbol: int) -> int:
    if symbol < _LISTED:
        return int(constants[RULE_SIZE + 1 + symbol])
    symbols = constants[RULE_SIZE + 1 + _LISTED :]
    low, high = _OTHER, classes
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if symbols[middle] <= symbol else (low, middle)
    return low if symbols[low] == symbol else _OTHER


@compiled(allocates=False)
def _weighted(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    constants, length, total = constants_of(pattern), len(query), len(query) + len(item)
    fewest = fewest_within(constants, length, len(item), min(length, len(item)) + 1, 0, limit)
    common = (total - indels(length, item, pattern, total - 2 * fewest)) // 2
    bound = least_distance(constants, length, len(item), common, 0)
    if bound > limit:
        return bound
    # Low limits come first, so that long and similar strings fill a narrow strip of the table.
    tried = min(2 * bound, limit) if length > 64 and bound > 0 else limit
    while True:
        distance = _within(query, item, pattern, tried)
        if distance <= tried or tried == limit:
            return distance
        tried = min(4 * tried, limit)


@compiled(allocates=False)
def _within(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    """Fill each column from `first` to `last`, the rows that can still be within the limit."""
    constants, length = constants_of(pattern), len(query)
    classes = np.int64(constants[RULE_SIZE])
    table = constants[RULE_SIZE + 1 + _LISTED + classes :]
    cells, starts = scratch(pattern, length, 0, np.float64), scratch(pattern, length, 1, np.uint64)
    cells[0], first, last = 0.0, 0, 0
    for row in range(length):
        starts[row] = classes * _class_of(constants, classes, query[row])
        cells[row + 1] = cells[row] + table[starts[row]]
        last += cells[row + 1] <= limit
    for symbol in item:
        kind = np.uint64(_class_of(constants, classes, symbol))
        insertion, diagonal = table[kind], cells[first]
        cells[first] = above = diagonal + insertion
        row = first
        while row < length and (row <= last or above <= limit):
            place = np.uint64(row)
            left = cells[row + 1] if row < last else np.inf
            change = 0.0 if query[place] == symbol else table[starts[place] + kind]
            above = min(min(diagonal + change, left + insertion), above + table[starts[place]])
            row += 1
            cells[row], diagonal = above, left
        last = row
        while first <= last and cells[first] > limit:
            first += 1
        if first > last:
            return np.inf
        while cells[last] > limit:
            last -= 1
    return cells[length] if last == length else np.inf
