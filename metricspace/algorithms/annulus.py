"""The annulus method, for any metric.

The items are sorted by their distance from one random pivot ``p``. Only those in the ring from
``d(p, query) - r`` to ``d(p, query) + r`` can be within ``r`` of the query, so a search steps
outward through the list, on alternate sides, and closes each side where it leaves the ring.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.starts import draw_multiplier, random_place
from metricspace.kernels import compiled
from metricspace.probe import Probe, excludes, offer, shell_gap, visit

_STARTS = ("query", "random")


class Tables(NamedTuple):
    """The items other than the pivot, nearest to it first, and their distances from it.

    `header` holds the pivot, and an odd multiplier that picks random starts, or else 0.
    """

    order: np.ndarray
    distances: np.ndarray
    header: np.ndarray


@compiled(inline=True)
def _step(probe: Probe, id: int, bound: float) -> bool:
    """Offer the next item on one side, and tell whether that side stays open."""
    if not excludes(probe, bound, id):
        offer(probe, id)
    return not excludes(probe, bound, 0)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    order, distances, (pivot, multiplier) = tables
    distance, size = visit(probe, pivot), len(order)
    if multiplier:
        upper = random_place(distance, multiplier, size + 1)
    else:
        upper = np.searchsorted(distances, distance)
    lower = upper - 1
    while lower >= 0 or upper < size:
        if upper < size:
            bound = shell_gap(probe, distance, distances[upper], np.inf)
            upper = upper + 1 if _step(probe, order[upper], bound) else size
        if lower >= 0:
            bound = shell_gap(probe, distance, 0.0, distances[lower])
            lower = lower - 1 if _step(probe, order[lower], bound) else -1


@attrs.frozen
class Annulus(ms.Algorithm):
    """Sorts the items by their distance from one pivot; the cheapest index to build.

    Parameters
    ----------
    start
        Where in the list a search starts: ``"query"``, at the query's own distance from the pivot,
        or ``"random"``, as in the paper, which takes many times the calls.
    """

    start: str = attrs.field(default="query")

    name = "annulus"
    needs = ms.Needs(geometry="metric")
    search = search

    @start.validator
    def _check_start(self, _: Any, value: Any) -> None:
        if not isinstance(value, str) or value not in _STARTS:
            raise ms.InvalidValueError(f"start must be one of {_STARTS}, not {value!r}")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        pivot = rng.integers(len(space))
        # The pivot is measured against itself too, which makes the n calls of the paper.
        distances = space.distances(pivot, np.arange(len(space)))
        order = np.argsort(distances, kind="stable")
        order = order[order != pivot]
        multiplier = draw_multiplier(rng) if self.start == "random" else 0
        return Tables(order, distances[order], np.array([pivot, multiplier]))

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size = len(space)
        # A sample's nearest pairs lie where the items are densest, and most queries do not.
        share = max(sample.share_left(1), size ** (-1 / min(sample.dimension, 2)))
        # A random start is, on average, a third of the list from the query's own place.
        calls = size * (max(share, 1 / 3) if self.start == "random" else share)
        return ms.Estimate(
            build_calls=size,
            query_calls=min(size, 1 + calls),
            build_seconds=100 * costs.PYTHON + costs.sorting(size),
            query_seconds=costs.JUMP * (math.log2(size) + calls),
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size, header = len(space), saved.array("header", np.int64, (2,))
        saved.require(0 <= header[0] < size, "the pivot is not an item")
        order = saved.array("order", np.int64, (size - 1,), (0, size))
        return Tables(order, saved.array("distances", np.float64, (size - 1,)), header)
