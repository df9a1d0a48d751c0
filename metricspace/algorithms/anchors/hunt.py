"""One query's hunt: measure a group of items, improve the guesses for the rest, and repeat."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from metricspace.algorithms.calibration import K, threshold_for
from metricspace.algorithms.guessing import (
    FARTHEST,
    LESSONS_A_WEIGHT,
    NOBODY,
    Fit,
    dot,
    first_fit,
    least,
    teach,
    typical,
)
from metricspace.algorithms.heaps import ID_BITS, heap_of, pop
from metricspace.algorithms.pivoting import eligible_ids
from metricspace.kernels import compiled
from metricspace.probe import Probe, calls_left, is_guessing, offer, pulse, radius, visit, wanted

POWER, NOISE, GROWTH = range(3)

_FIRST_GROUP, _LEAST_GROUP = 8, 3
_LEAST_CALLS = 14
_SHORTLIST = 6
_SUREST = 6.0
_HARD_K = 3
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class Tables(NamedTuple):
    profiles: np.ndarray
    """A row for each item: its level from each anchor, and then 1. Empty if items are scanned."""
    settings: np.ndarray
    """At `POWER`, that of the levels; at `NOISE`, the variance that guesses cannot explain; and at
    `GROWTH`, the size of a group as a share of all before it, with which it was calibrated."""
    calibration: np.ndarray


class Hunt(NamedTuple):
    ids: np.ndarray
    """The eligible items: those measured, then a shortlist, then the others."""
    distances: np.ndarray
    """Of the measured items, in the order of `ids`."""
    guesses: np.ndarray
    """Each item's expected level, by id. It stays as it was when the item was measured."""
    fit: Fit
    unit: np.ndarray
    """The query's typical distance."""


@compiled
def _begin(tables: Tables, ids: np.ndarray, absent: int) -> Hunt:
    """Expect a query like the anchors, but for the one that is `absent`."""
    size, width = tables.profiles.shape
    # The first group is spread over the items, so that it shows what distance is typical. Equal
    # steps could fall in with a pattern in their order.
    for place in range(_FIRST_GROUP if len(ids) > _FIRST_GROUP else 0):
        other = int((place + 1) * _GOLDEN_RATIO % 1 * size) % len(ids)
        ids[place], ids[other] = ids[other], ids[place]
    return Hunt(ids, np.empty(len(ids)), np.zeros(size), first_fit(width, absent), np.ones(1))


@compiled(inline=True)
def _level(tables: Tables, hunt: Hunt, place: int) -> float:
    share = hunt.distances[place] / hunt.unit[0]
    return math.copysign(min(abs(share), FARTHEST) ** tables.settings[POWER], share)


@compiled
def _learn(tables: Tables, hunt: Hunt, start: int, stop: int) -> None:
    """Improve the fit by the distances from `start` up to `stop`."""
    if not start:
        hunt.unit[0] = typical(hunt.distances[:stop])
    for place in range(start, min(stop, LESSONS_A_WEIGHT * tables.profiles.shape[1])):
        profile = tables.profiles[hunt.ids[place]].astype(np.float64)
        teach(hunt.fit, profile, _level(tables, hunt, place), tables.settings[NOISE])


@compiled(fastmath={"reassoc", "contract"})
def _bring_forward(tables: Tables, hunt: Hunt, ids: np.ndarray, count: int) -> None:
    """Guess the levels of `ids` afresh, and put the `count` least at the front, in order."""
    weights = hunt.fit.weights.astype(np.float32)
    for id in ids:
        hunt.guesses[id] = dot(tables.profiles[id], weights)
    heap, count = heap_of(ids, hunt.guesses), min(count, len(ids))
    for place in range(count):
        ids[place] = pop(heap, place)
    for place in range(count, len(ids)):
        ids[place] = heap[place - count] & ID_BITS


@compiled
def _next_group(tables: Tables, hunt: Hunt, start: int, stop: int) -> int:
    """Learn from the group that was just measured, line up the next, and return where it ends."""
    _learn(tables, hunt, start, stop)
    group = max(_LEAST_GROUP, int(stop * tables.settings[GROWTH]))
    # All the items are considered again whenever the calls have doubled; between, a shortlist.
    milestone = 1 << int(math.log2(stop))
    shortlist = hunt.ids[stop : _SHORTLIST * (milestone + 32)]
    if start < milestone:
        _bring_forward(tables, hunt, hunt.ids[stop:], len(shortlist))
    else:
        _bring_forward(tables, hunt, shortlist, group)
    return min(stop + group, len(hunt.ids))


@compiled
def _confidence(tables: Tables, hunt: Hunt, done: int, k: int) -> float:
    """Return how sure it is that the `k` nearest are among the `done` items measured so far.

    It grows with the gap from the k-th to the next guess, in units of the recent guesses' error,
    and with the number of calls since the k nearest last changed.
    """
    if done < max(k, _LEAST_CALLS) or done == len(hunt.ids):
        return -np.inf
    recent, squares = max(done // 2, _FIRST_GROUP), 1e-300
    for place in range(recent, done):
        squares += (_level(tables, hunt, place) - hunt.guesses[hunt.ids[place]]) ** 2
    kth, last = least(hunt.distances[:done], k)
    gap = hunt.guesses[hunt.ids[done]] - _level(tables, hunt, kth)
    errors = gap / math.sqrt(squares / (done - recent))
    return max(min(errors, _SUREST), -_SUREST) + math.log(done - last)


@compiled
def _is_sure(tables: Tables, probe: Probe, hunt: Hunt, done: int) -> bool:
    inside = 0
    for distance in hunt.distances[:done]:
        inside += distance <= radius(probe)
    # A radius is served as a search for half as many again as have been found within it.
    k = min(wanted(probe), inside + inside // 2 + 1)
    if k <= min(inside, tables.calibration[K, -1]):
        threshold = threshold_for(tables.calibration, k)
    else:
        # Neither that, which needs every tie, nor so large a k was rehearsed. A small k is harder.
        threshold = max(threshold_for(tables.calibration, min(k, _HARD_K)), 0.0)
    return _confidence(tables, hunt, done, k) > threshold


@compiled
def search(tables: Tables, probe: Probe) -> None:
    ids = eligible_ids(probe, len(tables.profiles))
    if not tables.profiles.shape[1]:
        for id in ids:
            offer(probe, id)
        return
    hunt = _begin(tables, ids, NOBODY)
    start, stop = 0, min(_FIRST_GROUP, len(ids))
    while start < stop and calls_left(probe):
        for place in range(start, stop):
            hunt.distances[place] = visit(probe, ids[place])
        if is_guessing(probe):
            return  # The group is measured in bulk, and then the search is run again.
        start, stop = stop, _next_group(tables, hunt, start, stop)
        if _is_sure(tables, probe, hunt, start):
            return
        pulse(probe)


@compiled
def rehearse(
    tables: Tables,
    anchor: int,
    ids: np.ndarray,
    distances: np.ndarray,
    ks: np.ndarray,
    reaches: np.ndarray,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Hunt among `ids` for an anchor's neighbors, as if it were no anchor, in up to `most` calls.

    `distances` are its own to every item, and `reaches` the k-th least for each of `ks`. Returns a
    row for each k, with a column for each neighbor, in two tables: the highest confidence before it
    was found, and the calls that had been made by then.
    """
    hunt = _begin(tables, ids, anchor)
    doubts, calls = np.full((len(ks), ks[-1]), np.inf), np.full((len(ks), ks[-1]), most)
    found, highest = np.zeros(len(ks), np.int64), np.full(len(ks), -np.inf)
    start, stop, missing = 0, min(_FIRST_GROUP, len(ids)), ks.sum()
    while missing and start < min(stop, most):
        for place in range(start, stop):
            hunt.distances[place] = distance = distances[ids[place]]
            for row, k in enumerate(ks):
                if distance <= reaches[row] and found[row] < k:
                    doubts[row, found[row]], calls[row, found[row]] = highest[row], place + 1
                    found[row], missing = found[row] + 1, missing - 1
        start, stop = stop, _next_group(tables, hunt, start, stop)
        for row, k in enumerate(ks):
            if found[row] < k:
                highest[row] = max(highest[row], _confidence(tables, hunt, start, k))
    return doubts, calls
