"""Compiled bounds that follow from the views, for kernels and algorithms alike.

Those on sequences take a *rule*, the array that `Symbols.rule` returns. They say how near two
sequences can be, given only how many symbols they have in common.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled

EDITS, PER_LONGER, PER_TOTAL, JARO = range(4)
"""The forms of a distance: a cost, that over the longer length or over both, or Jaro-Winkler's."""

LONGEST_PREFIX = 4
_ROUNDING = 1e-12
_STEPS = (8, 1)

RULE_SIZE = 7
FORM, SUBSTITUTION, INSERTION, DELETION, PREFIX_WEIGHT, IN_ORDER, TRANSPOSES = range(RULE_SIZE)
"""The positions in a rule."""


@compiled(inline=True, allocates=False)
def overlap_distance(total: int, shared: int, divisor: np.ndarray) -> float:
    """Return the distance of sets whose sizes add up to `total`, given `Overlap.divisor`."""
    whole = divisor[0] + divisor[1] * total + divisor[2] * shared
    return (total - 2 * shared) / max(whole, divisor[3])


@compiled(inline=True, allocates=False)
def jaro_winkler_from(
    query_length: int, item_length: int, common: int, swaps: int, boost: float
) -> float:
    """Return the Jaro-Winkler distance; `boost` is the common prefix's length times its weight."""
    if not common:
        return 1.0 if query_length + item_length else 0.0
    similarity = (common / query_length + common / item_length + (common - swaps) / common) / 3.0
    if similarity > 0.7:
        similarity = min(similarity + boost * (1.0 - similarity), 1.0)
    return 1.0 - similarity


@compiled(inline=True, allocates=False)
def least_jaro_winkler(length: int, other: int, common: int, boost: float) -> float:
    return max(jaro_winkler_from(length, other, common, 0, boost) - _ROUNDING, 0.0)


@compiled(inline=True, allocates=False)
def least_distance(rule: np.ndarray, length: int, other: int, common: int, detours: int) -> float:
    """Bound the distance from a query of `length` to an item of `other` with `common` matches.

    At least `detours` of the pairs of unmatched symbols are deleted and inserted, not substituted.
    """
    if rule[FORM] == JARO:
        return least_jaro_winkler(length, other, common, LONGEST_PREFIX * rule[PREFIX_WEIGHT])
    cost = (min(length, other) - common - detours) * rule[SUBSTITUTION]
    cost += (max(other - length, 0) + detours) * rule[INSERTION]
    cost += (max(length - other, 0) + detours) * rule[DELETION]
    if rule[FORM] == EDITS or cost == 0.0:
        return cost
    return cost / (max(length, other) if rule[FORM] == PER_LONGER else length + other)


@compiled(inline=True, allocates=False)
def fewest_within(
    rule: np.ndarray, length: int, other: int, enough: int, detours: int, limit: float
) -> int:
    """Lower `enough` to the fewest matches that can give a distance within `limit`."""
    for step in _STEPS:
        while (
            enough >= step and least_distance(rule, length, other, enough - step, detours) <= limit
        ):
            enough -= step
    return enough


@compiled(inline=True, allocates=False)
def detours_within(rule: np.ndarray, length: int, other: int, limit: float) -> int:
    """Return the most detours that an alignment within `limit` can take."""
    shorter, detours = min(length, other), 0
    for step in _STEPS:
        for more in range(detours + step, shorter + 1, step):
            if least_distance(rule, length, other, shorter - more, more) > limit:
                break
            detours = more
    return detours


@compiled(inline=True, allocates=False)
def prefix_within(rule: np.ndarray, length: int, other: int, common: int, limit: float) -> int:
    """Return the shortest common prefix that can bring a Jaro-Winkler distance within `limit`."""
    for prefix in range(LONGEST_PREFIX):
        if least_jaro_winkler(length, other, common, prefix * rule[PREFIX_WEIGHT]) <= limit:
            return prefix
    return LONGEST_PREFIX


@compiled(inline=True, allocates=False)
def diagonals(rule: np.ndarray, length: int, other: int, detours: int) -> tuple[int, int]:
    """Return the least and greatest ``i - j`` at which ``query[i]`` can match ``item[j]``."""
    spare = detours + int(rule[TRANSPOSES])
    return min(length - other, 0) - spare, max(length - other, 0) + spare
