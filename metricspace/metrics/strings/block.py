"""The block form of the unit-cost edit distances: one query against 32 items at a time.

The query is the pattern in every lane, and each lane walks the symbols of its own item.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.kernels import compiled, low_bits, stack, wide_vectors
from metricspace.lanes import choose, convert, load, splat, store
from metricspace.metrics.strings import bitparallel
from metricspace.metrics.strings.pattern import constants_of, places
from metricspace.metrics.strings.table import LANES, count_bits, next_column, next_unmatched
from metricspace.views.bounds import EDITS, FORM, PER_LONGER, SUBSTITUTION, TRANSPOSES

_LONGEST_QUERY = 32
LONGEST_ITEM = 64
_CELLS = LANES * LONGEST_ITEM
_FEWEST_ITEMS = 6


@compiled(inline=True, allocates=False)
def _alone(query: np.ndarray, item: np.ndarray, pattern: np.ndarray, limit: float) -> float:
    rule = constants_of(pattern)
    if rule[FORM] == PER_LONGER:
        return bitparallel.normalized_levenshtein(query, item, pattern, limit)
    if rule[FORM] != EDITS:
        return bitparallel.normalized_indel(query, item, pattern, limit)
    if rule[SUBSTITUTION] == 2:
        return bitparallel.indel(query, item, pattern, limit)
    if rule[TRANSPOSES]:
        return bitparallel.osa(query, item, pattern, limit)
    return bitparallel.levenshtein(query, item, pattern, limit)


@compiled(inline=True, allocates=False)
def _together(rule: np.ndarray, length: int, matches: np.ndarray, others: Any, columns: int) -> Any:
    """Return the distances to items of the lengths `others`, given each column's `matches`."""
    mask, sizes = splat(np.uint32(low_bits(length)), LANES), convert(others, np.float64)
    up = level = mask | ~mask
    down = before = ~up
    swaps = rule[TRANSPOSES] != 0
    if rule[SUBSTITUTION] == 2:
        for column in range(columns):
            after = next_unmatched(up, load(matches, column * LANES, LANES))
            up = choose(others > column, after, up)
        edits = sizes + length - count_bits(~up & mask) * 2
    else:
        for column in range(columns):
            equal, goes_on = load(matches, column * LANES, LANES), others > column
            new_up, new_down, level = next_column(equal, before, up, down, level, swaps)
            up, down, before = choose(goes_on, new_up, up), choose(goes_on, new_down, down), equal
        edits = sizes + count_bits(up & mask) - count_bits(down & mask)
    return edits


@compiled(allocates=False)
def block(
    query: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    pattern: np.ndarray,
    limit: float,
    out: np.ndarray,
) -> float:
    wide_vectors()
    rule, matches = constants_of(pattern), stack(_CELLS, np.uint32)
    lengths, edits = stack(LANES, np.int32), stack(LANES, np.float64)
    for first in range(0, len(out), LANES):
        starts, found, columns = offsets[first : first + LANES + 1], out[first : first + LANES], 0
        for lane in range(len(found)):
            lengths[lane] = starts[lane + 1] - starts[lane]
            columns = max(columns, starts[lane + 1] - starts[lane])
        if len(query) > _LONGEST_QUERY or columns > LONGEST_ITEM or len(found) < _FEWEST_ITEMS:
            for lane in range(len(found)):
                found[lane] = _alone(query, values[starts[lane] : starts[lane + 1]], pattern, limit)
            continue
        for lane in range(len(found)):
            start = np.uint64(starts[lane])
            for column in range(np.uint64(lengths[lane])):
                cell = column * np.uint64(LANES) + np.uint64(lane)
                matches[cell] = places(pattern, 0, values[start + column])
        store(edits, 0, _together(rule, len(query), matches, load(lengths, 0, LANES), columns))
        for lane in range(len(found)):
            found[lane] = edits[lane]
        for lane in range(len(found) if rule[FORM] != EDITS else 0):
            sizes = len(query), np.int64(lengths[lane])
            found[lane] /= max(max(sizes) if rule[FORM] == PER_LONGER else sizes[0] + sizes[1], 1)
    return 0.0
