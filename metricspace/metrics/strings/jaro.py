"""The Jaro-Winkler distance (Winkler, 1990)."""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled, trailing_zeros
from metricspace.metrics.strings.bounds import LONGEST_PREFIX, PREFIX_WEIGHT, jaro_winkler_from
from metricspace.metrics.strings.pattern import (
    NONE,
    ONE,
    block_count,
    constants_of,
    low_bits,
    places,
    scratch,
)


@compiled(allocates=False)
def jaro_winkler(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    """Match each symbol of the item to the first free, equal and nearby one in the query."""
    length = len(query)
    taken, matched = scratch(pattern, length, 0, np.uint64), scratch(pattern, length, 1, np.uint32)
    for block in range(block_count(length)):
        taken[block] = NONE
    reach, common = max(max(length, len(item)) // 2 - 1, 0), 0
    for column in range(min(len(item), length + reach)):
        start, stop = max(column - reach, 0), min(column + reach + 1, length)
        for block in range(start >> 6, (stop + 63) >> 6):
            window = low_bits(stop - 64 * block) & ~low_bits(start - 64 * block)
            free = places(pattern, block, item[column]) & window & ~taken[np.uint64(block)]
            taken[np.uint64(block)] |= free & (NONE - free)
            matched[np.uint64(common)] = item[column]
            common += free != NONE
            if free:
                break

    misplaced = compared = 0
    for block in range(block_count(length)):
        rest = taken[block]
        while rest:
            misplaced += query[64 * block + trailing_zeros(rest)] != matched[compared]
            compared += 1
            rest &= rest - ONE
    prefix = 0
    while prefix < min(LONGEST_PREFIX, length, len(item)) and query[prefix] == item[prefix]:
        prefix += 1
    boost = prefix * constants_of(pattern)[PREFIX_WEIGHT]
    return jaro_winkler_from(length, len(item), common, misplaced // 2, boost)
