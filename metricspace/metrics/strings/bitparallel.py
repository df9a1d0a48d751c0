"""Unit-cost edit distances, 64 cells of the table at a time.

Rows are the query's places and columns the item's. A column is held as the differences between
neighboring cells: Myers (1999) for Levenshtein, Hyyrö (2003) for transpositions, and Hyyrö (2004)
for the longest common subsequence. A long query takes several words a column, and only those that
a path within the limit can cross are computed (Ukkonen, 1985).

Each function returns the distance if it is at most `most`, and otherwise some larger number.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled, low_bits, popcount
from metricspace.metrics.strings.pattern import (
    ALL,
    NONE,
    ONE,
    block_count,
    places,
    scratch,
)

_TOP = np.uint64(63)
_FIRST_BAND = 48
_BAND_GROWTH = 4


@compiled(inline=True, allocates=False)
def whole_limit(limit: float, query: np.ndarray, item: np.ndarray) -> int:
    """Return the most edits that `limit` allows."""
    return int(min(limit, float(len(query) + len(item))))


@compiled(inline=True, allocates=False)
def band(query_length: int, item_length: int, most: int) -> tuple[int, int]:
    """Return the least and greatest ``row - column`` on any path of `most` edits."""
    surplus = query_length - item_length
    spare = (most - abs(surplus)) >> 1
    return min(surplus, 0) - spare, max(surplus, 0) + spare


@compiled(inline=True, allocates=False)
def _worth_trying(edits: int, most: int) -> int:
    """Return `edits` if their band takes at most half the words of the widest, or else `most`."""
    return edits if 2 * (edits + 64) <= most + 64 else most


@compiled(inline=True, allocates=False)
def advance(
    equal: np.uint64, up: np.uint64, down: np.uint64, grew: np.uint64, shrank: np.uint64
) -> tuple[np.uint64, ...]:
    """Move one word to the next column.

    `up` and `down` mark the cells that are one more and one less than the cell above. `grew` and
    `shrank` say how the row above the word changed. Returns those four anew, the last two for the
    word below, and the cells that equal their diagonal neighbor.
    """
    equal |= shrank
    level = (((equal & up) + up) ^ up) | equal | down
    grows, shrinks = down | ~(level | up), level & up
    grew, shrank = (grows << ONE) | grew, (shrinks << ONE) | shrank
    return shrank | ~(level | grew), grew & level, grows >> _TOP, shrinks >> _TOP, level


@compiled(inline=True, allocates=False)
def _cell(up: np.uint64, down: np.uint64, row: int, column: int) -> int:
    above = low_bits(row)
    return column + popcount(up & above) - popcount(down & above)


@compiled(inline=True, allocates=False)
def _short_edits(length: int, item: np.ndarray, pattern: np.ndarray, most: int, swaps: bool) -> int:
    up, down, level, before = ALL, NONE, ALL, NONE
    for column in range(len(item)):
        equal = places(pattern, 0, item[column])
        swapped = ((equal & ~level) << ONE) & before if swaps else NONE
        up, down, _, _, level = advance(equal | swapped, up, down, ONE, NONE)
        before = equal
        if column & 7 == 7:
            # Cells never fall along a diagonal, and this one ends in the answer.
            row = column + 1 + length - len(item)
            if row > 0 and _cell(up, down, row, column + 1) > most:
                return most + 1
    return _cell(up, down, length, len(item))


@compiled(inline=True, allocates=False)
def _banded_edits(
    length: int, item: np.ndarray, pattern: np.ndarray, most: int, swaps: bool
) -> int:
    ups, downs = scratch(pattern, length, 0, np.uint64), scratch(pattern, length, 1, np.uint64)
    levels, befores = scratch(pattern, length, 2, np.uint64), scratch(pattern, length, 3, np.uint64)
    for block in range(block_count(length)):
        ups[block], downs[block], levels[block], befores[block] = ALL, NONE, ALL, NONE
    # A transposition at the edge of the band reads one diagonal beyond it.
    low, high = band(length, len(item), most + 2 * swaps)
    surplus = length - len(item)
    distance = abs(surplus)
    for column in range(len(item)):
        grew, shrank, carried = ONE, NONE, NONE
        first, last = max(column + low, 0) >> 6, min(column + high, length - 1) >> 6
        for block in range(first, last + 1):
            word = np.uint64(block)
            equal = places(pattern, block, item[column])
            if swaps:
                ready = equal & ~levels[word]
                swapped = ((ready << ONE) | carried) & befores[word]
                befores[word], carried = equal, ready >> _TOP
                equal |= swapped
            ups[word], downs[word], grew, shrank, levels[word] = advance(
                equal, ups[word], downs[word], grew, shrank
            )
        row = column + surplus
        if row >= 0:
            distance += not (levels[np.uint64(row >> 6)] >> np.uint64(row & 63)) & ONE
            if distance > most:
                break
    return distance


@compiled(inline=True, allocates=False)
def edits(length: int, item: np.ndarray, pattern: np.ndarray, most: int, swaps: bool) -> int:
    """Count insertions, deletions and substitutions; with `swaps`, OSA's transpositions too."""
    gap = abs(length - len(item))
    if gap > most:
        return gap
    if length <= 64:
        return _short_edits(length, item, pattern, most, swaps)
    # Narrow bands come first, so that similar strings take time linear in their length.
    most = min(most, max(length, len(item)))
    tried = _worth_trying(gap + _FIRST_BAND, most)
    while True:
        distance = _banded_edits(length, item, pattern, tried, swaps)
        if distance <= tried or tried == most:
            return distance
        tried = _worth_trying(_BAND_GROWTH * tried, most)


@compiled(inline=True, allocates=False)
def _banded_common(length: int, item: np.ndarray, pattern: np.ndarray, most: int) -> int:
    unmatched = scratch(pattern, length, 0, np.uint64)
    for block in range(block_count(length)):
        unmatched[block] = ALL
    low, high = band(length, len(item), most)
    for column in range(len(item)):
        carry = NONE
        first, last = max(column + low, 0) >> 6, min(column + high, length - 1) >> 6
        for block in range(first, last + 1):
            rows = unmatched[np.uint64(block)]
            hits = rows & places(pattern, block, item[column])
            total = rows + hits + carry
            carry = (hits | (rows & ~total)) >> _TOP
            unmatched[np.uint64(block)] = total | (rows ^ hits)
    common = 0
    for block in range(block_count(length)):
        common += popcount(~unmatched[block])
    return common


@compiled(allocates=False)
def indels(length: int, item: np.ndarray, pattern: np.ndarray, most: int) -> int:
    """Count insertions and deletions: both lengths, less twice the longest common subsequence."""
    gap = abs(length - len(item))
    if gap > most:
        return gap
    if length <= 64:
        rows = ALL
        for column in range(len(item)):
            hits = rows & places(pattern, 0, item[column])
            rows = (rows + hits) | (rows ^ hits)
        return length + len(item) - 2 * popcount(~rows)
    tried = _worth_trying(gap + _FIRST_BAND, most)
    while True:
        distance = length + len(item) - 2 * _banded_common(length, item, pattern, tried)
        if distance <= tried or tried == most:
            return distance
        tried = _worth_trying(_BAND_GROWTH * tried, min(distance, most))


@compiled(allocates=False)
def levenshtein(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    return float(edits(len(query), item, pattern, whole_limit(limit, query, item), False))


@compiled(allocates=False)
def osa(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    return float(edits(len(query), item, pattern, whole_limit(limit, query, item), True))


@compiled(allocates=False)
def indel(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    return float(indels(len(query), item, pattern, whole_limit(limit, query, item)))


@compiled(allocates=False)
def normalized_levenshtein(
    query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float
) -> float:
    longer = max(len(query), len(item), 1)
    # The extra half edit covers the rounding of the product.
    return levenshtein(query, item, pattern, limit * longer + 0.5) / longer


@compiled(allocates=False)
def normalized_indel(
    query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float
) -> float:
    total = max(len(query) + len(item), 1)
    return indel(query, item, pattern, limit * total + 0.5) / total
