"""The Jaro-Winkler distance (Winkler, 1990)."""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled, low_bits, trailing_zeros
from metricspace.metrics.strings.pattern import (
    NONE,
    ONE,
    block_count,
    constants_of,
    places,
    scratch,
)
from metricspace.views.bounds import (
    LONGEST_PREFIX,
    PREFIX_WEIGHT,
    jaro_winkler_from,
    least_jaro_winkler,
)


@compiled(inline=True, allocates=False)
def _match(
    length: int, item: np.ndarray, pattern: np.ndarray, taken: np.ndarray, matched: np.ndarray
) -> int:
    """Match each symbol of the item to the first free, equal and nearby one in the query.

    Marks the query's places in `taken`, lists the item's symbols in `matched`, and counts them.
    """
    reach, common = max(max(length, len(item)) // 2 - 1, 0), 0
    if length <= 64:
        window, used = low_bits(reach + 1), NONE
        for column in range(min(len(item), length + reach)):
            free = places(pattern, 0, item[column]) & window & ~used
            used |= free & (NONE - free)
            matched[np.uint64(common)] = item[column]
            common += free != NONE
            window = (window << ONE) | np.uint64(column < reach)
        taken[0] = used
        return common
    for block in range(block_count(length)):
        taken[block] = NONE
    for column in range(min(len(item), length + reach)):
        start, stop = max(column - reach, 0), min(column + reach + 1, length)
        for block in range(start >> 6, (stop + 63) >> 6):
            window = low_bits(stop - 64 * block) & ~low_bits(start - 64 * block)
            free = places(pattern, block, item[column]) & window & ~taken[np.uint64(block)]
            if free:
                taken[np.uint64(block)] |= free & (NONE - free)
                matched[np.uint64(common)] = item[column]
                common += 1
                break
    return common


@compiled(allocates=False)
def jaro_winkler(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    length, prefix = len(query), 0
    while prefix < min(LONGEST_PREFIX, length, len(item)) and query[prefix] == item[prefix]:
        prefix += 1
    boost = prefix * constants_of(pattern)[PREFIX_WEIGHT]
    taken, matched = scratch(pattern, length, 0, np.uint64), scratch(pattern, length, 1, np.uint32)
    common = _match(length, item, pattern, taken, matched)
    bound = least_jaro_winkler(length, len(item), common, boost)
    if bound > limit:
        return bound
    misplaced = compared = 0
    for block in range(block_count(length)):
        rest = taken[block]
        while rest:
            misplaced += query[64 * block + trailing_zeros(rest)] != matched[compared]
            compared += 1
            rest &= rest - ONE
    return jaro_winkler_from(length, len(item), common, misplaced // 2, boost)
