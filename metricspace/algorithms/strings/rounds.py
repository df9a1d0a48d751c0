"""Offers items in rounds, each up to a *horizon* on their bounds, so the nearest come first."""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled
from metricspace.probe import Probe, excludes, expect, first_eligible, offer, radius, ranks
from metricspace.views.bounds import least_distance

_AHEAD = 8
_HORIZON_GROWTH = 1.2


@compiled(inline=True, allocates=False)
def first_horizon(probe: Probe, nearest: float) -> float:
    """Return the bound to offer up to at first. Order does not matter if all are wanted."""
    return min(nearest, radius(probe)) if ranks(probe) else radius(probe)


@compiled(inline=True, allocates=False)
def next_horizon(probe: Probe, horizon: float, nearest: float) -> float:
    return min(max(nearest, horizon * _HORIZON_GROWTH), radius(probe))


@compiled(inline=True, allocates=False)
def bound_below(rule: np.ndarray, length: int, other: int, offered: int) -> float:
    """Bound the items that have fewer than `offered` common symbols; infinity if none can."""
    return least_distance(rule, length, other, offered - 1, 0) if offered else np.inf


@compiled(inline=True, allocates=False)
def span(probe: Probe, order: np.ndarray, starts: np.ndarray, bucket: int) -> tuple[int, int]:
    """Return where a bucket starts and stops, less most of the ids too early to be eligible."""
    start, stop, first = starts[bucket], starts[bucket + 1], first_eligible(probe)
    unsure = stop - start if first else 0
    while unsure > 64:
        half = unsure >> 1
        start += half * (order[np.uint64(start + half)] < first)
        unsure -= half
    return start, stop


@compiled(allocates=False)
def offer_places(probe: Probe, order: np.ndarray, places: np.ndarray, bound: float) -> bool:
    """Offer items of one bucket, at `bound` or farther. Returns False if its rest is ruled out."""
    for step in range(len(places) + _AHEAD if len(places) else 0):
        if step < len(places):
            expect(probe, order[places[step]])
        if step >= _AHEAD:
            id = order[places[np.uint64(step - _AHEAD)]]
            if excludes(probe, bound, id):
                return False
            offer(probe, id)
    return True
