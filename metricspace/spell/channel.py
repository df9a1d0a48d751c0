"""How unlikely it is that someone who meant one word typed another.

The cost is that of the cheapest way to cut both words into fragments and turn each intended
fragment into the typed one (Brill and Moore, "An Improved Error Model for Noisy Channel Spelling
Correction", 2000). Costs are negative natural logarithms of probabilities. Words arrive as code
points, with an edge mark at each end.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled

#: The most letters on either side of a learned rule, counting edge marks.
FRAGMENT = 3

# The edits that need no learning. A given wrong letter is rarer than a missing one, because
# there are many wrong letters to choose from.
_WRONG_LETTER = 9.0
_MISSING_LETTER = 6.5
_SWAP = 6.0
_DOUBLING = 5.0
_MISSING_ACCENT = 1.0
_WRONG_ACCENT = 3.0

_CODE_BITS = np.uint64(21)
_INTENDED_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TYPED_MIXER = np.uint64(0xC2B2AE3D27D4EB4F)
_HALF = np.uint64(32)

RULE = np.dtype([("key", np.uint32), ("cost", np.float32)])


@compiled(inline=True)
def base_letter(letter: int, base_letters: np.ndarray) -> int:
    return base_letters[letter] if letter < len(base_letters) else letter


@compiled(inline=True)
def _extended(fragment: np.uint64, letter: int) -> np.uint64:
    return (fragment << _CODE_BITS) | np.uint64(letter)


@compiled(inline=True)
def _find(rules: np.ndarray, intended: np.uint64, typed: np.uint64) -> tuple[np.uint64, np.uint32]:
    """Return the slot that holds a rule or would hold it, and the rule's key, which is never 0."""
    mixed = intended * _INTENDED_MIXER + typed * _TYPED_MIXER
    mixed = (mixed ^ (mixed >> _HALF)) * _INTENDED_MIXER
    key = np.uint32(np.uint32(mixed) | np.uint32(1))
    last = np.uint64(len(rules) - 1)
    slot = (mixed >> _HALF) & last
    while rules[slot].key != 0 and rules[slot].key != key:
        slot = (slot + np.uint64(1)) & last
    return slot, key


@compiled
def _fill(rules: np.ndarray, sides: np.ndarray, costs: np.ndarray) -> None:
    for row in range(len(costs)):
        intended = typed = np.uint64(0)
        for place in range(FRAGMENT):
            if sides[row, 0, place]:
                intended = _extended(intended, sides[row, 0, place])
            if sides[row, 1, place]:
                typed = _extended(typed, sides[row, 1, place])
        slot, key = _find(rules, intended, typed)
        rules[slot].key = key
        rules[slot].cost = costs[row]


def rule_table(fragments: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Hash the rules, given as rows of (intended, typed) strings, for `channel_cost`."""
    # Most look-ups find nothing, and in a sparse table they learn that from the first slot.
    rules = np.zeros(4 << len(costs).bit_length(), RULE)
    sides = np.array(fragments, f"U{FRAGMENT}").view(np.uint32).reshape(-1, 2, FRAGMENT)
    _fill(rules, sides, np.array(costs, np.float32))
    return rules


@compiled(inline=True)
def _lower(grid: np.ndarray, row: int, column: int, cost: float) -> None:
    grid[row, column] = min(grid[row, column], cost)


@compiled(inline=True)
def _substitution(meant: int, hit: int, surcharge: float, base_letters: np.ndarray) -> float:
    base = base_letter(meant, base_letters)
    if meant == hit:
        return 0.0
    if base == hit:
        return _MISSING_ACCENT
    if base == base_letter(hit, base_letters):
        return _WRONG_ACCENT
    return _WRONG_LETTER + surcharge


@compiled(inline=True)
def channel_cost(
    intended: np.ndarray,
    typed: np.ndarray,
    limit: float,
    rules: np.ndarray,
    surcharge: float,
    base_letters: np.ndarray,
    grid: np.ndarray,
) -> float:
    """Return the cost of typing `typed` for `intended`, or anything above `limit` if it is.

    `surcharge` is added to each edit that no rule covers, and `grid` is scratch space with a row
    more than `intended` has letters and a column more than `typed` has.
    """
    # The letters that the words share at either end matter only as the context of a rule.
    shorter = min(len(intended), len(typed))
    head = tail = 0
    while head < shorter - 1 and intended[head] == typed[head]:
        head += 1
    while head + tail < shorter and intended[-1 - tail] == typed[-1 - tail]:
        tail += 1
    head, tail = max(head - FRAGMENT + 1, 0), max(tail - FRAGMENT + 1, 0)
    rows, columns = len(intended) - tail, len(typed) - tail

    for row in range(head, rows + 1):
        for column in range(head, columns + 1):
            grid[row, column] = np.inf
    grid[head, head] = 0.0
    for row in range(head, rows):
        for column in range(head, columns):
            cost = grid[row, column]
            if cost > limit:
                continue
            meant, hit = intended[row], typed[column]
            change = _substitution(meant, hit, surcharge, base_letters)
            _lower(grid, row + 1, column + 1, cost + change)
            if row > head:
                missing = _DOUBLING if meant == intended[row - 1] else _MISSING_LETTER
                _lower(grid, row + 1, column, cost + missing + surcharge)
            if column > head:
                extra = _DOUBLING if hit == typed[column - 1] else _WRONG_LETTER
                _lower(grid, row, column + 1, cost + extra + surcharge)
            has_next = row + 1 < rows and column + 1 < columns
            if has_next and meant == typed[column + 1] and hit == intended[row + 1]:
                _lower(grid, row + 2, column + 2, cost + _SWAP + surcharge)

            source = np.uint64(0)
            for down in range(min(FRAGMENT, rows - row) + 1):
                if down:
                    source = _extended(source, intended[row + down - 1])
                target = np.uint64(0)
                for across in range(min(FRAGMENT, columns - column) + 1):
                    if across:
                        target = _extended(target, typed[column + across - 1])
                    rule = rules[_find(rules, source, target)[0]]
                    if rule.key:
                        _lower(grid, row + down, column + across, cost + rule.cost)
    return grid[rows, columns]
