"""The search of `pivots`. Only bounds rule items out, so a poor guess costs calls and no answer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.algorithms.guessing import (
    FARTHEST,
    LESSONS_A_WEIGHT,
    NOBODY,
    first_fit,
    teach,
    typical,
)
from metricspace.algorithms.heaps import ID_BITS, entry_of, heap_of, pop, sink
from metricspace.algorithms.pivoting import (
    UNMEASURED,
    another_pivot_pays,
    distance_to,
    eligible_ids,
    guess,
    recent_gain,
    survivors,
)
from metricspace.kernels import compiled
from metricspace.probe import (
    Probe,
    excludes,
    gap,
    in_bulk,
    is_guessing,
    offer,
    radius,
    ranks,
    visit,
    wanted,
)

_NOISE = 3e-3
_FIRST_GROUP, _CONVINCING_GROUP = 8, 40
_WORTH_GUESSING = 32


class Tables(NamedTuple):
    """Item ``i`` has the links from ``starts[i]`` up to ``starts[i + 1]``."""

    pivots: np.ndarray
    distances: np.ndarray
    """A row for each pivot."""
    starts: np.ndarray
    neighbors: np.ndarray
    lengths: np.ndarray


class Knowledge(NamedTuple):
    """What one query knows of each item."""

    bounds: np.ndarray
    guesses: np.ndarray
    """At first, how unlike the query's its distances to the pivots are; later, its distance."""
    known: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    size = len(tables.starts) - 1
    items = Knowledge(np.zeros(size), np.zeros(size), np.full(size, UNMEASURED))
    if in_bulk(probe):
        _search_in_groups(tables, probe, items, eligible_ids(probe, size))
        return
    live = _try_pivots(tables, probe, items, eligible_ids(probe, size))
    group = 2 * _FIRST_GROUP
    while len(live) > _WORTH_GUESSING + wanted(probe) * ranks(probe) and len(tables.pivots):
        entered = _try_likeliest(tables, probe, items, live, group)
        live = survivors(probe, live, items.bounds, items.known)
        _guess_distances(tables, items, live)
        if group >= _CONVINCING_GROUP and not (entered and ranks(probe)) and len(tables.neighbors):
            _try_most_telling(tables, probe, items, live)
            return
        group *= 2
    _try_likeliest(tables, probe, items, live, len(live))


@compiled
def _search_in_groups(tables: Tables, probe: Probe, items: Knowledge, live: np.ndarray) -> None:
    """Where distances are measured in bulk, ask for few groups, each chosen before it is known."""
    used, gain, group = 0, np.inf, max(wanted(probe) * ranks(probe), _FIRST_GROUP // 2)
    while used < len(tables.pivots) and another_pivot_pays(probe, len(live), used, gain):
        for row in range(used, min(2 * used + _FIRST_GROUP, len(tables.pivots))):
            before, live = len(live), _try_pivot(tables, probe, items, live, row)
            used, gain = used + 1, recent_gain(gain, before, len(live))
        if ranks(probe) and not is_guessing(probe):
            _try_likeliest(tables, probe, items, live, group)
        if is_guessing(probe):
            return
        live = survivors(probe, live, items.bounds, items.known)
    while len(live):
        _guess_distances(tables, items, live)
        _try_likeliest(tables, probe, items, live, group if ranks(probe) else len(live))
        if is_guessing(probe):
            return
        live, group = survivors(probe, live, items.bounds, items.known), 2 * group


@compiled
def _try_pivots(tables: Tables, probe: Probe, items: Knowledge, live: np.ndarray) -> np.ndarray:
    """Measure pivots for as long as they pay, and return what is left of `live`."""
    gain = np.inf
    for used in range(len(tables.pivots)):
        if not another_pivot_pays(probe, len(live), used, gain):
            break
        before, live = len(live), _try_pivot(tables, probe, items, live, used)
        gain = recent_gain(gain, before, len(live))
        live = guess(probe, live, items.bounds, items.guesses, items.known, used + 1)
    return live


@compiled
def _try_pivot(
    tables: Tables, probe: Probe, items: Knowledge, live: np.ndarray, row: int
) -> np.ndarray:
    """Bound the `live` items by one pivot, and return those that are left."""
    bounds, mismatches, known = items
    distance, stored = distance_to(probe, tables.pivots[row], known), tables.distances[row]
    for id in live:
        difference = gap(probe, distance, stored[id])
        bounds[id] = max(bounds[id], difference)
        mismatches[id] += difference * difference
    return survivors(probe, live, bounds, known)


@compiled(allocates=False)
def _measure(tables: Tables, probe: Probe, items: Knowledge, item: int) -> None:
    items.known[item] = distance = visit(probe, item)
    for link in range(tables.starts[item], tables.starts[item + 1]):
        id = tables.neighbors[link]
        items.bounds[id] = max(items.bounds[id], gap(probe, distance, tables.lengths[link]))


@compiled
def _try_likeliest(
    tables: Tables, probe: Probe, items: Knowledge, live: np.ndarray, count: int
) -> bool:
    """Measure up to `count` items in the order of their guesses; tell whether the radius shrank."""
    heap, before, is_last = heap_of(live, items.guesses), radius(probe), count >= len(live)
    for popped in range(len(heap)):
        item = pop(heap, popped)
        if excludes(probe, items.bounds[item], item) and not in_bulk(probe):
            continue
        if is_last and tables.starts[item] == tables.starts[item + 1]:
            items.known[item] = np.inf
            offer(probe, item)  # Nothing is learned from it, so the metric may stop early.
        else:
            _measure(tables, probe, items, item)
        count -= 1
        if not count:
            break
    return radius(probe) < before


@compiled
def _guess_distances(tables: Tables, items: Knowledge, live: np.ndarray) -> None:
    """Guess the distances of the `live` items from those that have been measured."""
    count = len(tables.pivots)
    lessons, taught = np.empty(LESSONS_A_WEIGHT * count, np.int64), 0
    for id, distance in enumerate(items.known):
        if distance != UNMEASURED and taught < len(lessons):
            lessons[taught], taught = id, taught + 1
    unit = typical(items.known[lessons[:taught]])
    fit, profile = first_fit(count + 1, NOBODY), np.ones(count + 1)
    for id in lessons[:taught]:
        for row in range(count):
            profile[row] = min(tables.distances[row, id] / unit, FARTHEST)
        teach(fit, profile, min(items.known[id] / unit, FARTHEST), _NOISE)
    for id in live:
        items.guesses[id] = fit.weights[count] * unit
    for row in range(count):
        stored, weight = tables.distances[row], fit.weights[row]
        for id in live:
            items.guesses[id] += weight * min(stored[id], FARTHEST * unit)


@compiled(allocates=False)
def _worth(tables: Tables, probe: Probe, items: Knowledge, waiting: np.ndarray, item: int) -> float:
    """Return how many of the `waiting` items should be ruled out by measuring this one."""
    total, spare = 0.0, items.guesses[item] - radius(probe)
    sharpness = 3 / items.guesses[item]
    for link in range(tables.starts[item], tables.starts[item + 1]):
        id = tables.neighbors[link]
        if waiting[id] and not excludes(probe, items.bounds[id], id):
            total += np.fmin(np.fmax(0.5 + sharpness * (spare - tables.lengths[link]), 0.0), 1.0)
    return total


@compiled
def _try_most_telling(tables: Tables, probe: Probe, items: Knowledge, live: np.ndarray) -> None:
    """Measure or rule out all the `live` items, always taking the one that is worth the most."""
    waiting, worths = np.zeros(len(items.known), np.bool_), np.empty(len(items.known))
    for id in live:
        waiting[id], worths[id] = True, -np.inf
    heap = heap_of(live, worths)
    while len(heap):
        item = heap[0] & ID_BITS
        if not excludes(probe, items.bounds[item], item):
            # An item's worth only falls, so it is brought up to date only when it leads.
            entry = entry_of(-_worth(tables, probe, items, waiting, item), item)
            if entry > heap[0]:
                heap[0] = entry
                sink(heap, 0)
                continue
            _measure(tables, probe, items, item)
        waiting[pop(heap, 0)], heap = False, heap[:-1]
