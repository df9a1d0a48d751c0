"""Filter and refine: a scan that measures items in the order of the metric's own lower bound.

It stops at the first bound that the neighbors found so far rule out, so no search that has only
these bounds could measure fewer (Seidl and Kriegel, 1998). It assumes nothing else of the distance.
"""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import compiled
from metricspace.probe import Probe, eligible, excludes, lower_bound, offer

# How tight a bound is cannot be known without measuring, so this is a guess at a fair one.
_SHARE_MEASURED = 0.2


class Tables(NamedTuple):
    size: np.ndarray


@compiled
def search(tables: Tables, probe: Probe) -> None:
    bounds, best = np.empty(tables.size[0]), -1
    for id in range(len(bounds)):
        bounds[id] = lower_bound(probe, id) if eligible(probe, id) else np.nan
        if not np.isnan(bounds[id]) and (best < 0 or bounds[id] < bounds[best]):
            best = id
    if best < 0 or excludes(probe, bounds[best], best):
        return
    # The first distance often rules out most of the others, which then need no ordering.
    offer(probe, best)
    waiting = [
        (bound, id)
        for id, bound in enumerate(bounds)
        if not np.isnan(bound) and id != best and not excludes(probe, bound, id)
    ]
    heapq.heapify(waiting)
    while waiting:
        bound, id = heapq.heappop(waiting)
        if excludes(probe, bound, id):
            break
        offer(probe, id)


@attrs.frozen
class FilterAndRefine(ms.Algorithm):
    """Measures items in order of the metric's own lower bound; right for non-metrics too."""

    name = "refine"
    needs = ms.Needs(lower_bound=True)
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return Tables(np.array([len(space)]))

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size, metric = len(space), space.metric
        if metric.lower_bound is None and metric.vectorized is None:
            rows = space.rows
            length = (
                (rows.offsets[-1] - rows.offsets[0]) / size
                if isinstance(rows, ms.Ragged)
                else rows.shape[1]
            )
            bound_seconds = 2 * costs.JUMP + length * costs.STEP
        elif space.kernel is None:
            # Whoever declares a bound knows it to be much cheaper than the distance.
            bound_seconds = min(costs.PYTHON, sample.call_seconds / 3)
        else:
            bound_seconds = costs.PYTHON
        calls = _SHARE_MEASURED * size if metric.vectorized is None else 2
        seconds = size * bound_seconds + calls * math.log2(size) * costs.JUMP
        return ms.Estimate(query_calls=max(calls, 1), query_seconds=seconds)

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        return Tables(saved.array("size", np.int64, (1,), (len(space), len(space) + 1)))
