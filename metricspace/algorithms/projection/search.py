"""Searches a projection index for one query, nearest leaves first.

Codes only filter; each item that passes is measured by the metric, which decides.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace import lanes
from metricspace.algorithms.projection.encode import encode, scratch_length
from metricspace.algorithms.projection.tables import (
    DIRECTIONS,
    EDGE,
    FAR,
    KEPT,
    LONGEST,
    LOST,
    NORM,
    PAIR,
    PANEL,
    SCALE,
    SLACK,
    STAGE,
    Tables,
    accumulate,
    reduced,
    settle,
    spread,
)
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    confirm,
    excludes,
    expect,
    hint_row,
    offer,
    query_row,
    radius,
    tally,
    tolerance,
)
from metricspace.views.dense import as_point

_PLACE_BITS = PANEL - 1
_UNSIFTED = -2


@compiled(inline=True, allocates=False)
def _steps(tables: Tables, probe: Probe) -> float:
    return radius(probe) * (1.0 + tolerance(probe)) * tables.facts[SCALE]


@compiled(inline=True, allocates=False)
def _reach(tables: Tables, probe: Probe) -> int:
    """Return the reduced distance beyond which a code is ruled out."""
    return reduced(tables, _steps(tables, probe))


@compiled(inline=True, allocates=False)
def _as_keys(bounds: Any, count: int, reach: int) -> Any:
    """Put each place in the lowest bits of its bound, so that one minimum finds both."""
    places = lanes.places(PANEL, np.int32)
    keys = lanes.choose(bounds <= reach, bounds & ~_PLACE_BITS | places, FAR)
    return lanes.choose(places < min(count, PANEL), keys, FAR)


@compiled(inline=True, allocates=False)
def _take_least(keys: np.ndarray, reach: int) -> int:
    """Remove the least of 64 keys and return its place, or -1 if it is out of reach."""
    held = lanes.load(keys, 0, PANEL)
    key = lanes.least(held)
    if key == FAR or key & ~_PLACE_BITS > reach:
        return -1
    lanes.store(keys, 0, lanes.choose(held == key, FAR, held))
    return key & _PLACE_BITS


@compiled(inline=True, allocates=False)
def to_boxes(tables: Tables, panel: int, code: np.ndarray) -> Any:
    """Return the reduced distances from a code to 64 boxes."""
    totals, start = lanes.splat(np.int32(0), PANEL), panel * 2 * STAGE * PAIR
    for pair in range(STAGE):
        low = lanes.load(tables.boxes, start + pair * PAIR, PAIR)
        high = lanes.load(tables.boxes, start + (STAGE + pair) * PAIR, PAIR)
        target = spread(code, pair)
        gaps = target - lanes.lesser(lanes.greater(target, low), high)
        totals = accumulate(totals, gaps, tables.facts[NORM])
    return settle(totals, tables.facts[NORM])


@compiled(inline=True, allocates=False)
def to_leaf(tables: Tables, leaf: int, code: np.ndarray, reach: int) -> tuple[Any, int]:
    """Return a leaf's reduced distances, or less once all are out of reach; and the pairs read."""
    pairs, norm = tables.leaves.shape[1] - 1, tables.facts[NORM]
    totals, start, done = lanes.splat(np.int32(0), PANEL), leaf * (pairs + 1) * PAIR, 0
    while done < pairs and lanes.bits(totals <= reach):
        stop = min(done + STAGE, pairs)
        for pair in range(done, stop):
            gaps = lanes.load(tables.leaves, start + pair * PAIR, PAIR) - spread(code, pair)
            totals = accumulate(totals, gaps, norm)
        totals, done = settle(totals, norm), stop
    return totals, done


@compiled(inline=True, allocates=False)
def _view_from_afar(tables: Tables, probe: Probe, shrink: float) -> tuple[float, float, float]:
    """Return `limit`, `weight` and `pulled_in`, for a query outside the ball.

    Its code is that of ``s q``, on the edge E, and all items look too near from there. But for
    those that were not pulled in themselves, ``s |q - x|² = |s q - x|² + (1 - s) (E² / s - |x|²)``.
    So a code whose square is below `pulled_in` is within ``limit + weight * square``, or ruled out.
    """
    slack, kept, steps = tables.facts[SLACK], tables.facts[KEPT], _steps(tables, probe)
    rounding = 8.0 * slack * EDGE
    limit = shrink * steps * steps * (1.0 + 1e-9) - (1.0 / shrink - 1.0) * EDGE * EDGE + rounding
    return limit, (1.0 - shrink) / (kept * kept), max(kept * EDGE - slack, 0.0) ** 2


@compiled(inline=True, allocates=False)
def _reach_from(tables: Tables, probe: Probe, shrink: float) -> int:
    """Return `_reach`, or less for a query that was pulled in to the edge."""
    reach = _reach(tables, probe)
    if shrink < 1.0:
        limit, weight, pulled_in = _view_from_afar(tables, probe, shrink)
        limit += weight * tables.facts[LONGEST]
        if tables.facts[LONGEST] < pulled_in and limit < reach:
            return int(max(limit, 0.0))
    return reach


@compiled(inline=True, allocates=False)
def _seen_from_afar(tables: Tables, probe: Probe, leaf: int, totals: Any, shrink: float) -> Any:
    """Tell which of a leaf's items may be within the radius of a query outside the ball."""
    limit, weight, pulled_in = _view_from_afar(tables, probe, shrink)
    row = lanes.load(tables.leaves, ((leaf + 1) * tables.leaves.shape[1] - 1) * PAIR, PAIR)
    squares = lanes.convert(lanes.reinterpret(row, np.int32), np.float32)
    return (lanes.convert(totals, np.float32) - squares * weight <= limit) | (squares >= pulled_in)


@compiled(inline=True)
def _scratch(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """Return room for a code, and for whole panels of keys, one key for each group."""
    used = scratch_length(tables)
    room = np.zeros(used + -(-len(tables.leaves) // PANEL**2) * PANEL, np.int32)
    return room[:used], room[used:]


@compiled(allocates=False)
def _rank_groups(tables: Tables, code: np.ndarray, keys: np.ndarray, reach: int) -> None:
    wide_vectors()
    groups = -(-len(tables.leaves) // PANEL)
    for start in range(0, len(keys), PANEL):
        bounds = to_boxes(tables, groups + start // PANEL, code)
        lanes.store(keys, start, _as_keys(bounds, groups - start, reach))


@compiled(allocates=False)
def _take_group(keys: np.ndarray, reach: int) -> int:
    """Like `_take_least`, for several panels of keys."""
    wide_vectors()
    nearest, least = 0, FAR
    for start in range(0, len(keys), PANEL):
        key = lanes.least(lanes.load(keys, start, PANEL))
        if key < least:
            nearest, least = start, key
    place = _take_least(keys[nearest:], reach)
    return nearest + place if place >= 0 else -1


@compiled(allocates=False)
def _measure(probe: Probe, id: int, counted: bool) -> None:
    if excludes(probe, 0.0, id):
        return
    if counted:
        confirm(probe, id)
    else:
        offer(probe, id)


@compiled(inline=True, allocates=False)
def _measure_leaf(tables: Tables, probe: Probe, ids: np.ndarray, keys: np.ndarray) -> None:
    """Measure the items within reach: nearest first while that shrinks it, then as they come."""
    complete, reach, one = not tables.facts[LOST], _reach(tables, probe), np.uint64(1)
    for _ in range(PANEL):
        place = _take_least(keys, reach)
        if place < 0:
            return
        _measure(probe, np.int64(ids[place]), complete)
        before, reach = reach, _reach(tables, probe)
        if reach == before and reach < FAR - 1:
            break
    left = ahead = lanes.bits(lanes.load(keys, 0, PANEL) <= min(reach | _PLACE_BITS, FAR - 1))
    while ahead:
        expect(probe, np.int64(ids[trailing_zeros(ahead)]))
        ahead &= ahead - one
    while left:
        place, left = trailing_zeros(left), left & (left - one)
        if keys[place] & ~_PLACE_BITS <= _reach(tables, probe):
            _measure(probe, np.int64(ids[place]), complete)


@compiled(allocates=False)
def _scan_group(
    tables: Tables, probe: Probe, code: np.ndarray, shrink: float, group: int, settled: int
) -> None:
    """Search 64 leaves for the items whose reduced distance is above `settled`."""
    wide_vectors()
    leaves, items = stack(PANEL, np.int32), stack(PANEL, np.int32)
    complete, reach = not tables.facts[LOST], _reach_from(tables, probe, shrink)
    count = len(tables.leaves) - group * PANEL
    lanes.store(leaves, 0, _as_keys(to_boxes(tables, group, code), count, reach))
    for _ in range(PANEL):
        place = _take_least(leaves, reach)
        if place < 0:
            break
        leaf = group * PANEL + place
        totals, pairs = to_leaf(tables, leaf, code, reach)
        ids = tables.ids[leaf * PANEL : (leaf + 1) * PANEL]
        if complete and settled == _UNSIFTED and pairs == tables.leaves.shape[1] - 1:
            tally(probe, len(ids))
        if shrink < 1.0:
            near = _seen_from_afar(tables, probe, leaf, totals, shrink)
            totals = lanes.choose(near, totals, FAR)
        if not lanes.bits(totals <= reach):
            continue
        unsettled = lanes.choose(totals > settled, totals, FAR)
        lanes.store(items, 0, _as_keys(unsettled, len(ids), reach))
        _measure_leaf(tables, probe, ids, items)
        reach = _reach_from(tables, probe, shrink)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    wide_vectors()
    hints, settled, complete = hint_row(probe, np.int64), _UNSIFTED, not tables.facts[LOST]
    if len(hints):
        settled = hints[0]
        tally(probe, len(tables.ids) if complete else 0)
        for key in hints[2 : 2 + hints[1]]:
            if key >> 32 > _reach(tables, probe):
                break
            _measure(probe, key & 0xFFFF_FFFF, complete)
        if settled >= _reach(tables, probe):
            return

    code, keys = _scratch(tables)
    query = as_point(query_row(probe, np.float64), tables.facts[DIRECTIONS] != 0)
    shrink = encode(tables, query, code)
    _rank_groups(tables, code, keys, _reach(tables, probe))
    for _ in range(len(keys)):
        group = _take_group(keys, _reach_from(tables, probe, shrink))
        if group < 0:
            break
        _scan_group(tables, probe, code, shrink, group, settled)


@compiled
def home_leaves(tables: Tables, queries: np.ndarray) -> np.ndarray:
    """Return the leaf that each query's search begins with."""
    wide_vectors()
    code, keys = _scratch(tables)
    homes = np.empty(len(queries), np.int64)
    for number in range(len(queries)):
        encode(tables, queries[number], code)
        _rank_groups(tables, code, keys, np.int64(FAR))
        group = max(_take_group(keys, np.int64(FAR)), 0)
        bounds = to_boxes(tables, group, code)
        key = lanes.least(_as_keys(bounds, len(tables.leaves) - group * PANEL, np.int64(FAR)))
        homes[number] = group * PANEL + (key & _PLACE_BITS)
    return homes
