"""The compiled distances between two rows, and the means to run any of them on sparse rows.

Rows have any real dtype, with uint16 for float16. Sums are taken in float64, in an order that the
code spells out, so a distance depends on the values alone, not on their dtype or on the processor.

A context is a few numbers, at the places named below, and then perhaps two for each column.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.kernels import compiled, stack
from metricspace.lanes import float_at

POWER, FACTOR, COLUMNS = 0, 1, 2
"""The p of a norm; a unit or a width; and where the numbers for each column start."""

_LANES = 32
SHORT = 24
TINY = 1e-280  # A smaller sum may have lost terms to underflow.
_SMALL_POWER = 32


@compiled(inline=True)
def _add(total: float, term: float) -> float:
    return total + term


@compiled(inline=True)
def _larger(total: float, term: float) -> float:
    return term if term > total else total


@compiled(inline=True)
def _no_start(query: np.ndarray, item: np.ndarray, extra: Any, parts: np.ndarray) -> int:
    lanes.store(parts, 0, lanes.splat(0.0, _LANES))
    return 0


def _start_on_gaps(join: Callable[..., Any]) -> Callable[..., int]:
    """Compile a quick start for a fold of `_gap`, which fills `parts` and says how far it got."""

    @compiled(inline=True, allocates=False)
    def start(query: np.ndarray, item: np.ndarray, sign: float, parts: np.ndarray) -> int:
        totals, stop = lanes.splat(0.0, _LANES), len(query) // _LANES * _LANES
        for at in range(0, stop, _LANES):
            gaps = lanes.load_floats(query, at, _LANES) + sign * lanes.load_floats(item, at, _LANES)
            totals = join(totals, lanes.magnitude(gaps))
        lanes.store(parts, 0, totals)
        return stop

    return start


def _fold(
    term: Callable[..., float], join: Callable[..., float] = _add, begin: Any = _no_start
) -> Callable[..., float]:
    """Compile ``fold(query, item, extra)``, which joins each ``term(a, b, column, extra)``."""

    @compiled(inline=True, allocates=False)
    def fold(query: np.ndarray, item: np.ndarray, extra: Any) -> float:
        whole = 0 if len(query) < SHORT else len(query) // 8 * 8
        total = 0.0
        if whole:
            parts = stack(_LANES, np.float64)
            for start in range(begin(query, item, extra, parts), whole, _LANES):
                for lane in range(min(_LANES, whole - start)):
                    at = np.uint64(start + lane)
                    value = term(float_at(query, at), float_at(item, at), at, extra)
                    parts[lane] = join(parts[lane], value)
            for lane in range(8):
                near = join(parts[lane], parts[lane + 8])
                total = join(total, join(near, join(parts[lane + 16], parts[lane + 24])))
        for column in range(whole, len(query)):
            at = np.uint64(column)
            total = join(total, term(float_at(query, at), float_at(item, at), at, extra))
        return total

    return fold


@compiled(inline=True)
def _gap(a: float, b: float, _: int, sign: float) -> float:
    return abs(a + sign * b)


@compiled(inline=True)
def _present_square(a: float, b: float, _: int, unit: float) -> float:
    gap = (a - b) / unit
    return gap * gap if gap == gap else 0.0


@compiled(inline=True)
def _missing(a: float, b: float, _: int, __: float) -> float:
    return 1.0 if a != a or b != b else 0.0


@compiled(inline=True)
def _weighted_gap(a: float, b: float, column: int, scales: np.ndarray) -> float:
    return scales[column] * abs(a - b) if len(scales) else abs(a - b)


@compiled(inline=True)
def _weighted_square(a: float, b: float, column: int, weights: np.ndarray) -> float:
    return weights[column] * (a - b) * (a - b)


@compiled(inline=True)
def _power(a: float, b: float, column: int, how: tuple[np.ndarray, float, float]) -> float:
    scales, unit, p = how
    gap = _weighted_gap(a, b, column, scales) / unit
    if p > _SMALL_POWER or p != math.floor(p):
        return gap**p
    product = gap
    for _ in range(1, int(p)):
        product *= gap
    return product


@compiled(inline=True)
def _relative_gap(a: float, b: float, _: int, __: float) -> float:
    return abs(a - b) / (abs(a) + abs(b)) if a != b else 0.0


@compiled
def _divergence(a: float, b: float, _: int, __: float) -> float:
    """Return ``a log(a / m) + b log(b / m)`` for their mean m, without cancellation."""
    low, high = min(a, b), max(a, b)
    if low == 0.0:
        return high * math.log(2.0)
    both = low + high
    skew = (high - low) / both
    if skew > 0.5:
        return low * math.log(2.0 * low / both) + high * math.log1p(skew)
    return both * (skew * math.atanh(skew) + 0.5 * math.log1p(-skew * skew))


_sum_of_gaps = _fold(_gap, _add, _start_on_gaps(_add))
_sum_of_present_squares = _fold(_present_square)
_count_missing = _fold(_missing)
_sum_of_weighted_gaps = _fold(_weighted_gap)
_sum_of_weighted_squares = _fold(_weighted_square)
_sum_of_powers = _fold(_power)
_sum_of_relative_gaps = _fold(_relative_gap)
_sum_of_divergences = _fold(_divergence)
_largest_gap = _fold(_gap, _larger, _start_on_gaps(lanes.greater))
_largest_weighted_gap = _fold(_weighted_gap, _larger)


@compiled(inline=True, allocates=False)
def _sum_of_squares(query: np.ndarray, item: np.ndarray, sign: float) -> float:
    """The commonest sum has its registers spelled out, which saves much on short rows."""
    whole, total = 0 if len(query) < 8 else len(query) // 4 * 4, 0.0
    if whole:
        sixteen, parts = lanes.splat(0.0, 16), stack(16, np.float64)
        for start in range(0, whole - 15, 16):
            many = lanes.load_floats(query, start, 16)
            many += sign * lanes.load_floats(item, start, 16)
            sixteen += many * many
        lanes.store(parts, 0, sixteen)
        lanes.store(parts, 0, lanes.load(parts, 0, 8) + lanes.load(parts, 8, 8))
        four = lanes.load(parts, 0, 4) + lanes.load(parts, 4, 4)
        for start in range(whole // 16 * 16, whole, 4):
            few = lanes.load_floats(query, start, 4)
            few += sign * lanes.load_floats(item, start, 4)
            four += few * few
        lanes.store(parts, 0, four)
        total = (parts[0] + parts[2]) + (parts[1] + parts[3])
    for column in range(whole, len(query)):
        gap = float_at(query, column) + sign * float_at(item, column)
        total += gap * gap
    return total


@compiled(allocates=False)
def _rescaled_length(query: np.ndarray, item: np.ndarray) -> float:
    """Return the Euclidean distance where squares overflow or underflow. NaNs are passed over."""
    unit = total = 0.0
    for at in range(len(query)):
        unit = _larger(unit, abs(float_at(query, at) - float_at(item, at)))
    for at in range(len(query) if unit else 0):
        total += _present_square(float_at(query, at), float_at(item, at), at, unit)
    return unit * math.sqrt(total)


@compiled(inline=True, allocates=False)
def _root(total: float, query: np.ndarray, item: np.ndarray) -> float:
    return math.sqrt(total) if TINY < total < np.inf else _rescaled_length(query, item)


@compiled(allocates=False)
def euclidean(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return _root(_sum_of_squares(query, item, -1.0), query, item)


@compiled(allocates=False)
def sqeuclidean(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return _sum_of_squares(query, item, -1.0)


@compiled(allocates=False)
def manhattan(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return _sum_of_gaps(query, item, -1.0)


@compiled(allocates=False)
def chebyshev(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return _largest_gap(query, item, -1.0)


@compiled(allocates=False)
def minkowski(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    """With weights, the context ends with each column's scale and then each one's weight."""
    p, scales, weighted = context[POWER], context[COLUMNS:], len(context) > COLUMNS
    if weighted and p == 1.0:
        return _sum_of_weighted_gaps(query, item, scales)
    if weighted and p == 2.0:
        total = _sum_of_weighted_squares(query, item, scales[len(query) :])
        if TINY < total < np.inf:
            return math.sqrt(total)
    elif p < np.inf:
        total = _sum_of_powers(query, item, (scales, 1.0, p))
        if TINY < total < np.inf:
            return total ** (1.0 / p)
    unit = _largest_weighted_gap(query, item, scales)
    if unit == 0.0 or p == np.inf:
        return unit
    return unit * _sum_of_powers(query, item, (scales, unit, p)) ** (1.0 / p)


@compiled(allocates=False)
def cosine(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    """Take rows of length 1. Unlike ``1 - dot``, the chord keeps its precision at small angles."""
    chord = _sum_of_squares(query, item, -1.0)
    if chord < 1.0 or chord > 2.0001 * limit:
        return 0.5 * chord
    # The two squares add up to 4. This way, rows with no column in common are at exactly 1.
    return 2.0 * chord / (chord + _sum_of_squares(query, item, 1.0))


@compiled(allocates=False)
def angle(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    """Take rows of length 1. This form (Kahan, 2006) is as precise near π as near 0."""
    chord = _root(_sum_of_squares(query, item, -1.0), query, item)
    if chord < 1.0:
        return 2.0 * context[FACTOR] * math.asin(0.5 * chord)
    opposite = math.sqrt(_sum_of_squares(query, item, 1.0))
    return 2.0 * context[FACTOR] * math.atan2(chord, opposite)


@compiled(allocates=False)
def canberra(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return _sum_of_relative_gaps(query, item, 0.0)


@compiled(allocates=False)
def braycurtis(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    apart = _sum_of_gaps(query, item, -1.0)
    return apart / _sum_of_gaps(query, item, 1.0) if apart else 0.0


@compiled(allocates=False)
def jensenshannon(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    return math.sqrt(context[FACTOR] * _sum_of_divergences(query, item, 0.0))


@compiled(allocates=False)
def nan_euclidean(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    width = context[FACTOR]
    present = width - _count_missing(query, item, 0.0)
    if not present:
        return np.inf
    total = _sum_of_present_squares(query, item, 1.0)
    return _root(total, query, item) * math.sqrt(width / present)


@compiled
def _align(
    query: np.ndarray, item: np.ndarray, context: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return two sparse rows and their context, over just the columns that either row uses."""
    most = (len(query) + len(item)) // 2
    room = np.empty(5 * most + COLUMNS)
    left, right, columns, narrowed = room[:most], room[most:], room[2 * most :], room[3 * most :]
    ours = theirs = used = np.uint64(0)
    one, two = np.uint64(1), np.uint64(2)
    while ours < len(query) and theirs < len(item):
        column = min(query[ours], item[theirs])
        in_query, in_item = query[ours] == column, item[theirs] == column
        a, b = query[ours + one], item[theirs + one]
        left[used], right[used] = a if in_query else 0.0, b if in_item else 0.0
        columns[used] = column
        ours, theirs = ours + two * np.uint64(in_query), theirs + two * np.uint64(in_item)
        used += one
    for at in range(np.int64(ours), len(query), 2):
        columns[used], left[used], right[used] = query[at], query[at + 1], 0.0
        used += one
    for at in range(np.int64(theirs), len(item), 2):
        columns[used], left[used], right[used] = item[at], 0.0, item[at + 1]
        used += one
    count, width = np.int64(used), (len(context) - COLUMNS) // 2
    for at in range(COLUMNS):
        narrowed[at] = context[at]
    for at in range(count if width else 0):
        source = COLUMNS + np.int64(columns[at])
        narrowed[COLUMNS + at] = context[source]
        narrowed[COLUMNS + count + at] = context[source + width]
    return left[:count], right[:count], narrowed[: COLUMNS + (2 * count if width else 0)]


@functools.cache
def on_sparse_rows(distance: Callable[..., float]) -> Callable[..., float]:
    """Return `distance` for rows of (column, value) pairs. A column of zeros must add nothing."""

    @compiled
    def sparse(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
        left, right, narrowed = _align(query, item, context)
        return distance(left, right, narrowed, limit)

    return sparse
