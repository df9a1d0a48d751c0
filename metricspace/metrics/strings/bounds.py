"""How near two sequences can be, given only how many symbols they have in common.

Every string metric states its `Rule`, and that is all that the string indexes know of it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled

EDITS, PER_LONGER, PER_TOTAL, JARO = range(4)
"""The forms of a distance: a cost, that over the longer length or over both, or Jaro-Winkler's."""

LONGEST_PREFIX = 4
_ROUNDING = 1e-12


class Rule(NamedTuple):
    """A metric's form and the least that each edit can cost. Compiled code gets it as an array."""

    form: int = EDITS
    substitution: float = 1.0
    insertion: float = 1.0
    deletion: float = 1.0
    prefix_weight: float = 0.0


RULE_SIZE = len(Rule._fields)
FORM, SUBSTITUTION, INSERTION, DELETION, PREFIX_WEIGHT = range(RULE_SIZE)


@compiled(inline=True)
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


@compiled
def least_distance(rule: np.ndarray, query_length: int, item_length: int, common: int) -> float:
    """Bound the distance between sequences that match in `common` symbols or fewer."""
    if rule[FORM] == JARO:
        boost = LONGEST_PREFIX * rule[PREFIX_WEIGHT]
        return max(jaro_winkler_from(query_length, item_length, common, 0, boost) - _ROUNDING, 0.0)
    cost = (min(query_length, item_length) - common) * rule[SUBSTITUTION]
    cost += max(item_length - query_length, 0) * rule[INSERTION]
    cost += max(query_length - item_length, 0) * rule[DELETION]
    if rule[FORM] == EDITS or cost == 0.0:
        return cost
    if rule[FORM] == PER_LONGER:
        return cost / max(query_length, item_length)
    return cost / (query_length + item_length)
