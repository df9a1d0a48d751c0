"""AESA, the approximating and eliminating search algorithm (Vidal, 1986), for any metric.

Every pairwise distance is stored, so every item that a search measures serves as a pivot: after
measuring ``x``, no item ``y`` is nearer to the query than ``abs(d(query, x) - d(x, y))``. The
search starts at an item that the seed picks, and then always measures the one with the least bound.
"""

from __future__ import annotations

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts
from metricspace.algorithms.pairwise import (
    Pairwise,
    PairwiseAlgorithm,
    code_of,
    interval,
    pair_count,
)
from metricspace.kernels import compiled
from metricspace.probe import Probe, eligible, excludes, shell_gap, visit


@compiled
def search(tables: Pairwise, probe: Probe) -> None:
    codes, (size, pivot, dropped) = tables
    live, bounds, count = np.empty(size, np.int64), np.empty(size), size
    for id in range(size):
        live[id], bounds[id] = id, 0.0
    while pivot >= 0:
        distance = visit(probe, pivot)
        kept, best, least = 0, -1, np.inf
        for place in range(count):
            id = live[place]
            if id == pivot:
                continue
            low, high = interval(code_of(codes, pivot, id), dropped)
            bound = max(bounds[place], shell_gap(probe, distance, low, high))
            if excludes(probe, bound, id):
                continue
            if best < 0 or bound < least:
                # Asked only here, because a filter may be a costly predicate.
                if not eligible(probe, id):
                    continue
                best, least = id, bound
            live[kept], bounds[kept] = id, bound
            kept += 1
        pivot, count = best, kept


@attrs.frozen
class AESA(PairwiseAlgorithm):
    """Stores every pairwise distance, and then needs very few calls a query; for small sets.

    Parameters
    ----------
    max_bytes
        Refuse to build larger tables. They take ``2 * n**2`` bytes, so the default of 1 GB allows
        about 22,000 items.
    """

    name = "aesa"
    search = search

    def table_bytes(self, size: int) -> int:
        return 4 * pair_count(size)

    def build(self, space: ms.Space, rng: np.random.Generator) -> Pairwise:
        return self.measure_pairs(space, rng)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, pairs = len(space), pair_count(len(space))
        missed = forecasts.hard_items(space, sample) / 50
        calls = forecasts.query_calls(
            space, sample, size, 1.3 + min(sample.dimension, 12), missed, 1.5
        )
        return ms.Estimate(
            build_calls=pairs,
            query_calls=calls,
            build_seconds=80 * costs.PYTHON + pairs * costs.JUMP,
            query_seconds=(16 + size * (1 + calls / 4)) * costs.JUMP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Pairwise:
        return self.restore_pairs(saved, space)
