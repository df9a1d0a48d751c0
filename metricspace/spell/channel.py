"""How unlikely it is that someone who meant one word typed another.

The cost is that of the cheapest way to cut both words into fragments and turn each intended
fragment into the typed one (Brill and Moore, "An Improved Error Model for Noisy Channel Spelling
Correction", 2000). Costs are negative natural logarithms of probabilities. Words arrive as code
points, with an edge mark at each end.
"""

from __future__ import annotations

import numpy as np

from metricspace import InvalidValueError
from metricspace.kernels import compiled
from metricspace.spell.letters import BASE_LETTERS

#: The most letters on either side of a learned rule, counting edge marks.
FRAGMENT = 3

# The edits that need no learning. A given wrong letter is rarer than a missing one, because
# there are many wrong letters to choose from.
_WRONG_LETTER = 9.0
_MISSING_LETTER = 6.5
_SWAP = 6.0
_DOUBLING = 5.0
MISSING_ACCENT = 1.0
_WRONG_ACCENT = 3.0
_MISSING_APOSTROPHE = 0.5

_APOSTROPHE = ord("'")
_CODE_BITS = np.uint64(21)
_INTENDED_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TYPED_MIXER = np.uint64(0xC2B2AE3D27D4EB4F)
_HALF = np.uint64(32)
_QUARTER = np.uint64(16)
_NO_LETTER = 0x1FFFFF
# A slot holds the top half of a rule's key, above the bits of its cost as a float32.
_CHECK, _NEVER = np.uint64(0xFFFFFFFF << 32), np.uint64(np.float32(np.inf).view(np.uint32))
_MOST_EVICTIONS = 500
_MOST_DOUBLINGS = 7


@compiled(inline=True, allocates=False)
def base_letter(letter: int) -> int:
    return BASE_LETTERS[letter] if letter < len(BASE_LETTERS) else letter


@compiled(inline=True, allocates=False)
def _fragments(word: np.ndarray, start: int, stop: int, mixer: np.uint64) -> tuple[np.uint64, ...]:
    """Hash the first none, one, two and three letters from `start`. A rule's key is two, xored."""
    one = np.uint64(word[np.uint64(start)])
    two = one << _CODE_BITS | _letter(word, start + 1, stop)
    three = two << _CODE_BITS | _letter(word, start + 2, stop)
    return np.uint64(0), _mixed(one, mixer), _mixed(two, mixer), _mixed(three, mixer)


@compiled(inline=True, allocates=False)
def _letter(word: np.ndarray, place: int, stop: int) -> np.uint64:
    letter = word[np.uint64(min(place, stop - 1))]
    return np.uint64(letter if place < stop else _NO_LETTER)


@compiled(inline=True)
def _mixed(fragment: np.uint64, mixer: np.uint64) -> np.uint64:
    mixed = fragment * mixer
    mixed = (mixed ^ (mixed >> _HALF)) * mixer
    return mixed ^ (mixed >> _HALF)


@compiled(inline=True)
def _slots(key: np.uint64, size: int) -> tuple[np.uint64, np.uint64]:
    """Return the two places where a rule may be (cuckoo hashing: look-ups need no branch)."""
    last = np.uint64(size - 1)
    return key & last, (key >> _QUARTER) & last


@compiled(inline=True, allocates=False)
def _rule_cost(rules: np.ndarray, key: np.uint64) -> np.float32:
    first, second = _slots(key, len(rules))
    bits = min(rules[first] ^ (key & _CHECK), rules[second] ^ (key & _CHECK), _NEVER)
    return np.uint32(bits).view(np.float32)


@compiled(allocates=False)
def _fill(rules: np.ndarray, keys: np.ndarray, sides: np.ndarray, costs: np.ndarray) -> bool:
    """Place each rule, and the key of each slot's rule; return False if there is no room."""
    for row in range(len(costs)):
        key = np.uint64(0)
        for side, mixer in enumerate((_INTENDED_MIXER, _TYPED_MIXER)):
            letters = sides[row, side]
            size = (letters[0] != 0) + (letters[1] != 0) + (letters[2] != 0)
            key ^= _fragments(letters, 0, FRAGMENT, mixer)[size]
        rule, slot = key & _CHECK | np.uint64(costs[row]), _slots(key, len(rules))[0]
        for _ in range(_MOST_EVICTIONS):
            evicted, evicted_rule = keys[slot], rules[slot]
            keys[slot], rules[slot] = key, rule
            if evicted == 0 or evicted == key:
                break
            key, rule = evicted, evicted_rule
            first, second = _slots(key, len(rules))
            slot = second if slot == first else first
        else:
            return False
    return True


def rule_table(fragments: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Hash the rules, given as rows of (intended, typed) strings, for `channel_cost`."""
    sides = np.array(fragments, f"U{FRAGMENT}").view(np.uint32).reshape(-1, 2, FRAGMENT)
    bits = (np.array(costs, np.float32) + np.float32(0)).view(np.uint32)
    for doublings in range(1, _MOST_DOUBLINGS):
        rules = np.full(1 << len(costs).bit_length() + doublings, _NEVER)
        if _fill(rules, np.zeros(len(rules), np.uint64), sides, bits):
            return rules
    raise InvalidValueError("the error model's rules collide, as if they were chosen to")


@compiled(inline=True, allocates=False)
def _lower(grid: np.ndarray, row: int, column: int, cost: float) -> None:
    cell = np.uint64(row), np.uint64(column)  # Unsigned, to skip the check for negative indices.
    grid[cell] = min(grid[cell], cost)


@compiled(inline=True, allocates=False)
def _substitution(meant: int, hit: int, surcharge: float) -> float:
    base = base_letter(meant)
    if meant == hit:
        return 0.0
    if base == hit:
        return MISSING_ACCENT
    if base == base_letter(hit):
        return _WRONG_ACCENT
    return _WRONG_LETTER + surcharge


@compiled(allocates=False)
def channel_cost(
    intended: np.ndarray,
    typed: np.ndarray,
    limit: float,
    rules: np.ndarray,
    surcharge: float,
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
    reached = head
    for row in range(head, rows):
        if row > reached:
            break
        sources = _fragments(intended, row, rows, _INTENDED_MIXER)
        for column in range(head, columns):
            cost = grid[row, column]
            if cost > limit:
                continue
            reached = row + FRAGMENT
            meant, hit = intended[row], typed[column]
            change = _substitution(meant, hit, surcharge)
            _lower(grid, row + 1, column + 1, cost + change)
            if row > head:
                missing = _DOUBLING if meant == intended[row - 1] else _MISSING_LETTER
                missing = _MISSING_APOSTROPHE if meant == _APOSTROPHE else missing + surcharge
                _lower(grid, row + 1, column, cost + missing)
            if column > head:
                extra = _DOUBLING if hit == typed[column - 1] else _WRONG_LETTER
                _lower(grid, row, column + 1, cost + extra + surcharge)
            has_next = row + 1 < rows and column + 1 < columns
            if has_next and meant == typed[column + 1] and hit == intended[row + 1]:
                _lower(grid, row + 2, column + 2, cost + _SWAP + surcharge)

            targets = _fragments(typed, column, columns, _TYPED_MIXER)
            for down in range(FRAGMENT + 1):
                for across in range(FRAGMENT + 1):
                    learned = _rule_cost(rules, sources[down] ^ targets[across])
                    _lower(
                        grid, min(row + down, rows), min(column + across, columns), cost + learned
                    )
    return grid[rows, columns]
