"""The vantage-point tree (Yianilos, 1993), for any metric.

The tree is implicit in `order`. A node is a run of it: the vantage point first, then the nearer
half of the others, then the farther half. Each node records the least and greatest distance of its
items from its parent's vantage point ``v``, and by the triangle inequality none of them is nearer
to the query than ``d(query, v)`` is to that range. Halving by rank keeps the depth logarithmic,
however many items are equal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts
from metricspace.kernels import compiled, stack
from metricspace.probe import Probe, excludes, offer, shell_gap, visit

_DEEPEST = 64


class Tables(NamedTuple):
    """Each has an entry for each node, at the place where its run starts."""

    order: np.ndarray
    low: np.ndarray
    high: np.ndarray
    least_id: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    order, low, high, least_id = tables
    starts, stops = stack(_DEEPEST, np.int64), stack(_DEEPEST, np.int64)
    bounds = stack(_DEEPEST, np.float64)
    starts[0], stops[0], bounds[0], waiting = 0, len(order), 0.0, 1
    while waiting:
        waiting -= 1
        start, stop, bound = starts[waiting], stops[waiting], bounds[waiting]
        if start == stop or excludes(probe, bound, least_id[start]):
            continue
        if stop - start == 1:
            offer(probe, order[start])
            continue
        distance = visit(probe, order[start])
        inner, outer = start + 1, (start + stop + 2) // 2
        inner_bound = max(bound, shell_gap(probe, distance, low[inner], high[inner]))
        outer_bound = np.inf
        if outer < stop:
            outer_bound = max(bound, shell_gap(probe, distance, low[outer], high[outer]))
        # The more promising half goes on top.
        top = waiting + (inner_bound <= outer_bound)
        starts[top], stops[top], bounds[top] = inner, outer, inner_bound
        below = 2 * waiting + 1 - top
        starts[below], stops[below], bounds[below] = outer, stop, outer_bound
        waiting += 2


@compiled
def _split(tables: Tables, starts: np.ndarray, stops: np.ndarray, distances: np.ndarray) -> None:
    """Halve each node, given the distances from its vantage point to its other items in turn."""
    order, low, high, least_id = tables
    used = 0
    for node in range(len(starts)):
        inner, stop = starts[node] + 1, stops[node]
        spread = distances[used : used + stop - inner]
        used += len(spread)
        ranks = np.argsort(spread, kind="mergesort")
        members = order[inner:stop].copy()
        for place, rank in enumerate(ranks):  # Assigning a slice takes seconds to compile.
            order[inner + place] = members[rank]
        outer = (inner + stop + 1) // 2
        for first, last in ((inner, outer - 1), (outer, stop - 1)):
            if first <= last:
                low[first], high[first] = spread[ranks[first - inner]], spread[ranks[last - inner]]
                least_id[first] = order[first : last + 1].min()
                # An item far from the last vantage point is near an edge, and makes a good one.
                if high[first] > low[first]:
                    order[first], order[last] = order[last], order[first]


@attrs.frozen
class VPTree(ms.Algorithm):
    """Splits the items by their distance from vantage points; for any metric."""

    name = "vptree"
    needs = ms.Needs(geometry="metric")
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        size = len(space)
        order = np.roll(np.arange(size), -rng.integers(size))
        tables = Tables(order, np.zeros(size), np.zeros(size), np.zeros(size, np.int64))
        starts, stops = np.array([0]), np.array([size])
        while (splits := stops - starts > 1).any():
            starts, stops = starts[splits], stops[splits]
            others = stops - starts - 1
            places = np.arange(others.sum()) + np.repeat(stops - np.cumsum(others), others)
            distances = space.distances(np.repeat(order[starts], others), order[places])
            _split(tables, starts, stops, distances)
            middles = (starts + stops + 2) // 2
            starts, stops = np.append(starts + 1, middles), np.append(middles, stops)
        return tables

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, depth = len(space), math.log2(len(space))
        calls = forecasts.tree_calls(space, sample)
        return ms.Estimate(
            build_calls=size * depth,
            query_calls=calls,
            build_seconds=depth
            * (100 * costs.PYTHON + costs.sorting(size) / 2 + size * costs.JUMP),
            query_seconds=2 * costs.JUMP * calls,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        shape, ids = (len(space),), (0, len(space))
        return Tables(
            saved.array("order", np.int64, shape, ids),
            saved.array("low", np.float64, shape),
            saved.array("high", np.float64, shape),
            saved.array("least_id", np.int64, shape, ids),
        )
