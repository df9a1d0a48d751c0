"""Guesses a query's distances to all the items from its distances to a few.

Some items have been measured against all the others, which gives every item a *profile*: its
distances from those, and then 1. A query's distances are taken to be a weighted sum of the
profile, plus noise, and each one that is measured improves the weights by recursive least squares.
Distances are given as *levels*: shares of a typical one, perhaps raised to a power.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.algorithms.heaps import heap_of, pop
from metricspace.kernels import compiled

FARTHEST = 8.0
"""Distances count as at most so many typical ones, so that an outlier spoils no guess."""
LESSONS_A_WEIGHT = 4
"""More teach little."""
NOBODY = np.int64(-1)

_LEAST_LEVEL = 0.1


class Fit(NamedTuple):
    weights: np.ndarray
    covariance: np.ndarray
    gains: np.ndarray
    """Scratch."""


@compiled
def first_fit(width: int, absent: int) -> Fit:
    """Expect the mean of a profile's distances. The one that is `absent` never gets a weight."""
    weights, covariance = np.zeros(width), np.zeros((width, width))
    for place in range(width - 1):
        if place != absent:
            weights[place] = covariance[place, place] = 1 / (width - 1 - (absent != NOBODY))
    covariance[-1, -1] = 1.0
    return Fit(weights, covariance, np.empty(width))


@compiled(allocates=False, inline=True, fastmath={"reassoc", "contract"})
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = first[0] * second[0]
    for place in range(1, len(first)):
        total += first[np.uint64(place)] * second[np.uint64(place)]
    return total


@compiled(allocates=False, fastmath={"reassoc", "contract"})
def teach(fit: Fit, profile: np.ndarray, level: float, noise: float) -> None:
    """Improve the weights by one item. `noise` is a variance, relative to the level's square."""
    weights, covariance, gains = fit
    for row in range(len(gains)):
        gains[row] = dot(covariance[row], profile)
    variance = max(dot(gains, profile), 0.0) + noise * (level * level + _LEAST_LEVEL**2)
    surprise = (level - dot(weights, profile)) / variance
    for row in range(len(gains)):
        weights[row] += gains[row] * surprise
        line, share = covariance[row], gains[row] / variance
        for column in range(len(gains)):
            line[column] -= share * gains[column]


@compiled
def least(values: np.ndarray, k: int) -> tuple[int, int]:
    """Return the place of the k-th least value, and the last place among the k least."""
    places = np.empty(len(values), np.uint32)
    for place in range(len(places)):
        places[place] = place
    heap, kth, last = heap_of(places, values), 0, 0
    for popped in range(k):
        kth = pop(heap, popped)
        last = max(last, kth)
    return kth, last


@compiled
def typical(distances: np.ndarray) -> float:
    """Return the middle size among the distances that are neither 0 nor infinite, or else 1."""
    sizes, count = np.ones(len(distances)), 0
    for distance in distances:
        if 0.0 < abs(distance) < np.inf:
            sizes[count], count = abs(distance), count + 1
    return sizes[least(sizes[:count], count // 2 + 1)[0]] if count else 1.0
