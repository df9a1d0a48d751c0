"""Aligns a query with a block of items at once, one bit of each cell's differences in a plane.

An alignment *scores* 2 for a match and 1 for a substitution, so the best score is both lengths less
the Levenshtein distance. Unlike that distance it stops growing at an item's end, so one table
serves items of any length. Neighboring cells differ by 0, 1 or 2. What each row adds short of 2
goes to a bit-sliced counter, which ends at the item's *edits* plus the query's length.

Where a substitution costs as much as a deletion and an insertion, or transpositions exist, only
matches score, 1 each, at half the work. The edits are then the longer length less the longest
common subsequence.

A block has ``2 * side + 1`` planes for each column of its longest item. Symbols fall into ``side²``
classes: an item has one bit among the first `side` planes and one among the next. The last plane
marks the items that reach the column.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.algorithms.strings.buckets import (
    Lanes,
    bit_of,
    fill,
    load_block,
    majority,
    occupied_words,
    store_block,
)
from metricspace.kernels import compiled, stack
from metricspace.probe import Probe, pulse
from metricspace.views.bounds import DELETION, INSERTION, SUBSTITUTION, TRANSPOSES

ROWS = 4
"""How many rows of the table are filled in one pass over its columns."""

_ROWS_A_PULSE = 256

Step = tuple[Lanes, Lanes]
"""The items for which a cell exceeds its neighbor, and those for which it does by a whole match."""


class Work(NamedTuple):
    """One query's scratch."""

    length: int
    substitutes: bool
    """Whether substitutions score."""
    rows: np.ndarray
    """The two planes of each row of the table, in whole passes."""
    steps: np.ndarray
    """For each column, the `Step` from the one before it."""
    counter: np.ndarray
    """Its planes, lowest bit first."""


@compiled(inline=True, allocates=False)
def scores_substitutions(rule: np.ndarray) -> bool:
    return not rule[TRANSPOSES] and 2 * rule[SUBSTITUTION] <= rule[INSERTION] + rule[DELETION]


@compiled(inline=True, allocates=False)
def clear(work: Work) -> None:
    for bit in range(len(work.counter)):
        store_block(work.counter, bit, fill(0))


@compiled(inline=True, allocates=False)
def enter(work: Work, items: Lanes, length: int) -> None:
    """Start the counter for these items of one length."""
    start = length if work.substitutes else max(length, work.length)
    for bit in range(len(work.counter)):
        store_block(work.counter, bit, load_block(work.counter, bit) | items & bit_of(start, bit))


@compiled(inline=True, allocates=False)
def _cell(equal: Lanes, reached: Lanes, across: Step, down: Step, substitutes: bool) -> Step:
    """Turn the steps into a cell from its diagonal neighbor's sides into those out of it."""
    (across_some, across_all), (down_some, down_all) = across, down
    whole = equal | across_all | down_all
    if not substitutes:
        across_all, down_all = whole & ~down_all, whole & ~across_all
        return (across_all, across_all), (down_all, down_all)
    return (
        ((reached & ~down_some) | (whole & ~down_all), whole & ~down_some),
        (((reached | down_some) & ~across_some) | (whole & ~across_all), whole & ~across_some),
    )


@compiled(inline=True, allocates=False)
def _equal(planes: np.ndarray, column: int, rows: np.ndarray, row: int) -> Lanes:
    return load_block(planes, column + rows[2 * row]) & load_block(
        planes, column + rows[2 * row + 1]
    )


@compiled(inline=True, allocates=False)
def within(work: Work, edits: int) -> Lanes:
    """Mark the items that have no more than these edits so far."""
    counter, marked = work.counter, fill(1)
    most = min(edits + work.length, (1 << len(counter)) - 1)
    for bit in range(len(counter)):
        marked = majority(marked, ~load_block(counter, bit), bit_of(most, bit))
    return marked


@compiled(inline=True, allocates=False)
def nearest(work: Work, items: Lanes) -> tuple[Lanes, int]:
    """Return those of `items` that have the fewest edits, and how many that is."""
    count = 0
    for bit in range(len(work.counter) - 1, -1, -1):
        lower = items & ~load_block(work.counter, bit)
        is_set = not occupied_words(lower)
        items, count = lower | items & fill(is_set), 2 * count + is_set
    return items, count - work.length


@compiled(inline=True, allocates=False)
def _count_misses(counter: np.ndarray, rows: int, gains: tuple[Lanes, ...]) -> None:
    """Count the first `rows` of a pass where they did not gain."""
    a, b = ~gains[0], ~gains[1] & fill(rows > 1)
    c, d = ~gains[2] & fill(rows > 2), ~gains[3] & fill(rows > 3)
    ones, twos = load_block(counter, 0), load_block(counter, 1)
    ones, pair = ones ^ a ^ b, majority(ones, a, b)
    ones, other = ones ^ c ^ d, majority(ones, c, d)
    store_block(counter, 0, ones)
    store_block(counter, 1, twos ^ pair ^ other)
    carry = majority(twos, pair, other)
    for bit in range(2, len(counter)):
        digit = load_block(counter, bit)
        store_block(counter, bit, digit ^ carry)
        carry &= digit


@compiled(inline=True, allocates=False)
def _pass(planes: np.ndarray, work: Work, row: int, columns: range, substitutes: bool) -> None:
    """Fill `ROWS` rows of the table, in these columns. `substitutes` is a constant."""
    steps, own, height = work.steps, stack(8, np.int64), planes.shape[1]
    for plane in range(2 * ROWS):
        own[plane] = work.rows[2 * row + plane]
    a = b = c = d = fill(0), fill(0)
    for column in columns:
        at = column * height
        across = load_block(steps, 2 * column), load_block(steps, 2 * column + 1)
        reached = load_block(planes, at + height - 1)
        across, a = _cell(_equal(planes, at, own, 0), reached, across, a, substitutes)
        across, b = _cell(_equal(planes, at, own, 1), reached, across, b, substitutes)
        across, c = _cell(_equal(planes, at, own, 2), reached, across, c, substitutes)
        across, d = _cell(_equal(planes, at, own, 3), reached, across, d, substitutes)
        store_block(steps, 2 * column + 1, across[1])
        if substitutes:
            store_block(steps, 2 * column, across[0])
    _count_misses(work.counter, work.length - row, (a[1], b[1], c[1], d[1]))
    if substitutes:
        _count_misses(work.counter, work.length - row, (a[0], b[0], c[0], d[0]))


@compiled(inline=True, allocates=False)
def sweep(
    planes: np.ndarray, work: Work, probe: Probe, items: Lanes, low: int, high: int, edits: int
) -> Lanes:
    """Return those of `items` that are within `edits`, where ``low <= row - column <= high``.

    `planes` are the block's own. The sweep ends as soon as none is left.
    """
    ready, row = 0, 0
    while row < work.length and occupied_words(items):
        if row % _ROWS_A_PULSE == _ROWS_A_PULSE // 2:
            pulse(probe)
        stop = min(row + ROWS - low, len(planes))
        for plane in range(2 * ready, 2 * stop):
            store_block(work.steps, plane, fill(0))
        ready, band = max(stop, 0), range(max(row - high, 0), stop)
        if work.substitutes:
            _pass(planes, work, row, band, True)
        else:
            _pass(planes, work, row, band, False)
        items &= within(work, edits)
        row += ROWS
    return items
