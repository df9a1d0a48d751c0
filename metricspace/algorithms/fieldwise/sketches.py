"""Sketches: four words for each value, from which its distance to a query is bounded in lanes.

A sequence's *features* are its symbols, each with its number of occurrence, so that two sequences
share as many features as they can match symbols. Its sketch has a bit for each of the field's 64
commonest features, then its length with its first two symbols, and the length's reciprocal.

A point's sketch is its four coordinates that vary most, less their medians.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.algorithms.fieldwise.tables import LANES, SKETCH_WORDS
from metricspace.kernels import compiled, popcount, stack, view
from metricspace.lanes import (
    choose,
    convert,
    greater,
    lesser,
    load,
    magnitude,
    popcounts,
    reinterpret,
    splat,
    store,
)
from metricspace.views import bounds

BUCKETS, OCCURRENCES, NO_BIT = 256, 4, 64
LONGEST_SKETCHED = 2**16 - 1

RULE_SIZE = 16
AXES, CENTERS, SCALES = 0, SKETCH_WORDS, 2 * SKETCH_WORDS
SUM_FACTOR, IS_SQUARED, LEAST, MOST = range(3 * SKETCH_WORDS, RULE_SIZE)
"""The positions in a rule for points. One for sequences is that of `metricspace.views.bounds`."""

_ROUNDING = 1e-6  # Several times that of a float32.
_FARTHEST = 1e18  # Its square is still a float32.


@compiled(inline=True, allocates=False)
def _bucket(symbol: int) -> Any:
    """Symbols that share a bucket pass for equal, which can only lower a bound."""
    return (np.int64(symbol) + (np.int64(symbol) >> 8) * 59) & BUCKETS - 1


@compiled(allocates=False)
def count_features(symbols: np.ndarray, counts: np.ndarray) -> None:
    seen = stack(BUCKETS, np.int32)
    for symbol in symbols:
        seen[_bucket(symbol)] = 0
    for symbol in symbols:
        bucket = _bucket(symbol)
        counts[bucket, min(seen[bucket], OCCURRENCES - 1)] += seen[bucket] < OCCURRENCES
        seen[bucket] += 1


@compiled(allocates=False)
def sketch_sequence(symbols: np.ndarray, features: np.ndarray, sketch: np.ndarray) -> None:
    seen, bits, head = stack(BUCKETS, np.int32), 0, 0
    for symbol in symbols:
        seen[_bucket(symbol)] = 0
    for place, symbol in enumerate(symbols):
        bucket = _bucket(symbol)
        if seen[bucket] < OCCURRENCES and features[bucket, seen[bucket]] != NO_BIT:
            bits |= 1 << features[bucket, seen[bucket]]
        seen[bucket] += 1
        head |= bucket << 8 * place if place < 2 else 0
    sketch[0], sketch[1], sketch[2] = bits, bits >> 32, len(symbols) << 16 | head
    sketch[3] = np.float32(1.0 / max(len(symbols), 1)).view(np.uint32)


@compiled(allocates=False)
def sketch_point(point: np.ndarray, rule: np.ndarray, sketch: np.ndarray) -> None:
    for word in range(SKETCH_WORDS):
        offset = point[np.int64(rule[AXES + word])] - rule[CENTERS + word]
        scaled = min(max(offset * rule[SCALES + word], -_FARTHEST), _FARTHEST)
        sketch[word] = np.float32(scaled).view(np.uint32)


@compiled(allocates=False)
def bound_sequences(
    rule: np.ndarray,
    query: np.ndarray,
    length: int,
    columns: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    """Bound the distances from a sketched query to the sketches from `start` on."""
    stride, form = len(columns) // SKETCH_WORDS, rule[bounds.FORM]
    size, reciprocal = np.float32(length), np.float32(1.0 / max(length, 1))
    unsketched = length - popcount(query[0]) - popcount(query[1])
    one, zero = splat(np.float32(1), LANES), splat(np.float32(0), LANES)
    for place in range(0, len(out), LANES):
        at = start + place
        low, high = load(columns, at, LANES), load(columns, at + stride, LANES)
        word = load(columns, at + 2 * stride, LANES)
        reciprocals = reinterpret(load(columns, at + 3 * stride, LANES), np.float32)
        others = (word >> 16) - popcounts(low) - popcounts(high)
        shared = popcounts(low & query[0]) + popcounts(high & query[1]) + lesser(others, unsketched)
        common = convert(reinterpret(shared, np.int32), np.float32)
        if form == bounds.JARO:
            apart = (word ^ query[2]) & 0xFFFF
            prefix = choose(apart == 0, one * bounds.LONGEST_PREFIX, one)
            prefix = choose((apart & 0xFF) == 0, prefix, zero)
            jaro = one * (2 / 3) - common * (reciprocals + reciprocal) * (1 / 3)
            winkler = jaro * (one - prefix * rule[bounds.PREFIX_WEIGHT])
            distance = choose(jaro < 0.3 + _ROUNDING, winkler, jaro) - _ROUNDING
            distance = choose(common + size == 0, zero, choose(common == 0, one, distance))
        else:
            sizes = convert(reinterpret(word >> 16, np.int32), np.float32)
            distance = (lesser(sizes, size) - common) * rule[bounds.SUBSTITUTION]
            distance = distance + greater(sizes - size, zero) * rule[bounds.INSERTION]
            distance = distance + greater(one * size - sizes, zero) * rule[bounds.DELETION]
            if form != bounds.EDITS:
                # Both lengths together are at most twice the longer.
                halved = 0.5 if form == bounds.PER_TOTAL else 1.0
                distance = distance * lesser(reciprocals, reciprocal) * halved
        store(out, place, distance)


@compiled(inline=True, allocates=False)
def least_between_sequences(rule: np.ndarray, length: int) -> float:
    """Return how near a different sequence can be, if its symbols must match in order."""
    if rule[bounds.FORM] == bounds.JARO:
        boost = bounds.LONGEST_PREFIX * rule[bounds.PREFIX_WEIGHT]
        return bounds.least_jaro_winkler(length, length + 1, length, boost)
    cost = min(rule[bounds.SUBSTITUTION], rule[bounds.INSERTION], rule[bounds.DELETION])
    lengths = 1 if rule[bounds.FORM] == bounds.EDITS else length + 1
    lengths += length if rule[bounds.FORM] == bounds.PER_TOTAL else 0
    return rule[bounds.IN_ORDER] * cost / lengths


@compiled(allocates=False)
def bound_points(
    rule: np.ndarray, query: np.ndarray, columns: np.ndarray, start: int, out: np.ndarray
) -> None:
    """Bound a p-norm by the largest difference, and by the sum of the differences."""
    asked = view(query.ctypes.data, SKETCH_WORDS, np.float32)
    for place in range(0, len(out), LANES):
        largest = summed = splat(np.float32(0), LANES)
        for word in range(SKETCH_WORDS):
            stored = load(columns, word * (len(columns) // SKETCH_WORDS) + start + place, LANES)
            values = reinterpret(stored, np.float32)
            rounding = (magnitude(values) + abs(asked[word])) * _ROUNDING
            difference = greater(magnitude(values - asked[word]) - rounding, 0)
            largest, summed = greater(largest, difference), summed + difference
        norm = greater(largest, summed * rule[SUM_FACTOR])
        distance = norm * norm if rule[IS_SQUARED] else norm
        store(out, place, lesser(distance, rule[MOST]) - rule[LEAST])
