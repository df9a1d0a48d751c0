"""LAESA, the linear AESA (Micó, Oncina and Vidal, 1994), as a metricspace plugin.

The table holds the distance from each of a few pivots to every item. After measuring a pivot ``p``,
no item ``x`` is nearer to the query than ``abs(d(query, p) - d(p, x))``. A search measures pivots,
least bound first, and then the other items in order of their bounds until the rest are ruled out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import compiled
from metricspace.probe import Probe, excludes, gap, offer, radius, visit

__all__ = ["LAESA"]


class Tables(NamedTuple):
    """The ids of the pivots, and for each a row of its distances to every item."""

    pivots: np.ndarray
    distances: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    pivots, distances = tables
    size, first_radius = distances.shape[1], radius(probe)
    bounds, measured = np.zeros(size), np.zeros(size, np.bool_)

    for _ in range(len(pivots)):
        best = -1
        for row, id in enumerate(pivots):
            if not measured[id] and (best < 0 or bounds[id] < bounds[pivots[best]]):
                best = row
        pivot = pivots[best]
        # Once the nearest pivots are known, far ones add little. But a radius that was small from
        # the start rules pivots out while they are still needed to rule out the other items.
        if excludes(probe, bounds[pivot], 0) and radius(probe) < first_radius:
            break
        distance, measured[pivot] = visit(probe, pivot), True
        for id, apart in enumerate(distances[best]):
            bounds[id] = max(bounds[id], gap(probe, distance, apart))

    candidates, count = np.empty(size, np.int64), 0
    for id in range(size):
        if not measured[id] and not excludes(probe, bounds[id], id):
            candidates[count], bounds[count] = id, bounds[id]
            count += 1
    for place in np.argsort(bounds[:count], kind="mergesort"):
        if excludes(probe, bounds[place], 0):
            break
        if not excludes(probe, bounds[place], candidates[place]):
            offer(probe, candidates[place])


@attrs.frozen
class LAESA(ms.Algorithm):
    """Bounds every item by its distances from a few pivots; for costly metrics.

    Parameters
    ----------
    pivots
        How many. Each takes a distance call and eight bytes for every item.
    """

    pivots: int = attrs.field(default=16, validator=ms.at_least(1))

    name = "laesa"
    needs = ms.Needs(geometry="metric")
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        """Start at a random item, then always take the item farthest from the pivots so far."""
        ids, to_pivots = np.arange(len(space)), np.full(len(space), np.inf)
        pivots: list[int] = []
        rows, pivot = [], int(rng.integers(len(space)))
        while len(pivots) < self.pivots and to_pivots[pivot] > 0:
            pivots.append(pivot)
            rows.append(space.distances(pivot, ids))
            to_pivots = np.minimum(to_pivots, rows[-1])
            to_pivots[pivot] = 0.0
            pivot = int(to_pivots.argmax())
        return Tables(np.array(pivots, np.int64), np.array(rows))

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, pivots = len(space), min(self.pivots, len(space))
        # A rule of thumb: what pivots let through grows steeply with the dimension, and a search
        # often stops before it has used them all.
        survivors = 0.06 * sample.dimension**4 * size ** (1 / 3) / pivots
        survivors = min(survivors, size * sample.share_left(pivots / 2))
        return ms.Estimate(
            build_calls=pivots * size,
            query_calls=min(size, min(pivots, 3 * sample.dimension) + survivors),
            build_seconds=pivots * (80 * costs.PYTHON + size * costs.JUMP),
            query_seconds=costs.sorting(size) + 3 * size * pivots * costs.STEP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        pivots = saved.array("pivots", np.int64, (None,), within=(0, len(space)))
        saved.require(len(np.unique(pivots)) == len(pivots), "a pivot is listed twice")
        return Tables(pivots, saved.array("distances", np.float64, (len(pivots), len(space))))


@ms.hookimpl
def register_algorithms(register: Callable[..., None]) -> None:
    register(LAESA)
