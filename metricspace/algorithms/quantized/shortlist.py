"""A query's shortlist: every item whose score may be within a cutoff.

It is one row: the query's facts, the cutoff, a count, and that many keys, each a bound above an id.
The cutoff falls to the k-th least upper bound, and further if the keys would not fit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.projection.tables import first_places, select
from metricspace.algorithms.quantized.codes import (
    QUERY_FACTS,
    Tables,
    least_scores,
    panel_floor,
    query_error,
    score_range,
)
from metricspace.algorithms.quantized.products import PANEL
from metricspace.kernels import compiled, trailing_zeros

CUTOFF, COUNT, KEYS = range(QUERY_FACTS, QUERY_FACTS + 3)
"""Places in a shortlist. The facts and the cutoff are float64, and the rest int64."""
BESIDE_KEYS = KEYS + PANEL
"""How much longer a shortlist is than the keys that it is sure to have room for."""


@compiled(inline=True, allocates=False)
def _in_order(bits: int) -> int:
    """Turn the bits of a float32 into an integer that sorts as it does, or turn that back."""
    return bits ^ (bits >> 31 & 0x7FFF_FFFF)


@compiled(inline=True, allocates=False)
def bound_in(key: int) -> np.float32:
    return np.int32(_in_order(key >> 32)).view(np.float32)


@compiled(inline=True, allocates=False)
def id_in(key: int) -> int:
    return key & 0xFFFF_FFFF


@compiled(inline=True, allocates=False)
def sink(heap: np.ndarray, place: int, value: Any) -> None:
    """Put `value` at `place` of a heap whose least is on top, and move it down to where it fits."""
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += heap[np.uint64(min(child + 1, len(heap) - 1))] < heap[np.uint64(child)]
        if heap[np.uint64(child)] >= value:
            break
        heap[np.uint64(place)], place = heap[np.uint64(child)], child
    heap[np.uint64(place)] = value


@compiled(inline=True, allocates=False)
def is_in_reach(tables: Tables, panel: int, facts: np.ndarray) -> bool:
    """Tell whether the lengths of a panel's items leave any within the cutoff."""
    least, greatest = tables.lengths[panel, 0], tables.lengths[panel, 1]
    return not panel_floor(tables, facts, least, greatest) > facts[CUTOFF]


@compiled(inline=True, allocates=False)
def within_cutoff(
    tables: Tables, panel: int, products: Any, facts: np.ndarray, scores: np.ndarray
) -> np.uint64:
    """Return a mask of the panel's items to `enlist`, and if there are any, fill in `scores`."""
    least = least_scores(tables.terms[panel], products, facts)
    passed = lanes.bits(least <= facts[CUTOFF] + query_error(facts, tables.lengths[panel, 1]))
    if passed:
        lanes.store(scores, 0, least)
        passed &= first_places(len(tables.ids) - panel * PANEL)
    return passed


@compiled(inline=True, allocates=False)
def enlist(
    tables: Tables,
    panel: int,
    passed: np.uint64,
    scores: np.ndarray,
    uppers: np.ndarray,
    shortlist: np.ndarray,
) -> None:
    """Add some of a panel's items. `uppers` is a heap of the k least upper bounds, negated."""
    facts, ids = shortlist.view(np.float64), tables.ids[panel * PANEL :]
    error, count = query_error(facts, tables.lengths[panel, 1]), shortlist[COUNT]
    while passed:
        place, passed = trailing_zeros(passed), passed & (passed - np.uint64(1))
        bound = np.float32(scores[place] - error)
        shortlist[KEYS + count] = _in_order(np.int64(bound.view(np.int32))) << 32 | ids[place]
        count += 1
        upper = bound + score_range(tables.terms[panel], place, facts, error)
        if len(uppers) and -upper > uppers[0]:
            sink(uppers, 0, -upper)
            facts[CUTOFF] = -uppers[0] if -uppers[0] < facts[CUTOFF] else facts[CUTOFF]
    shortlist[COUNT] = count
    if count > len(shortlist) - BESIDE_KEYS:
        trim(shortlist, count // 2)


@compiled(allocates=False)
def trim(shortlist: np.ndarray, room: int) -> None:
    """Drop the keys beyond the cutoff, and lower it if more than `room` are left.

    Below minus infinity it becomes NaN, which no bound is within.
    """
    keys, facts = shortlist[KEYS : KEYS + shortlist[COUNT]], shortlist.view(np.float64)
    for _ in range(2):
        kept = 0
        for key in keys:
            keys[kept] = key
            kept += bound_in(key) <= facts[CUTOFF]
        keys, shortlist[COUNT] = keys[:kept], kept
        if kept <= room:
            return
        select(keys, room)
        # Two steps down, because the next below 0.0 is -0.0.
        facts[CUTOFF] = bound_in(keys[room] - (2 << 32))
