"""A search algorithm in plain NumPy: a table of distances from a few random pivots."""

import math

import attrs
import numpy as np

import metricspace as ms
from metricspace.probe import Probe, excludes, gap, offer, visit


@attrs.frozen
class PivotTable(ms.Algorithm):
    """Measures the pivots, then the other items in order of their triangle bounds."""

    pivots: int = attrs.field(default=6, validator=ms.at_least(1))

    name = "pivot-table"
    needs = ms.Needs(geometry="metric")

    def build(self, space: ms.Space, rng: np.random.Generator) -> dict[str, np.ndarray]:
        ids = np.arange(len(space))
        pivots = rng.permutation(ids)[: self.pivots]
        others = np.setdiff1d(ids, pivots)
        distances = space.distances(pivots[:, None], others)
        return {"pivots": pivots, "others": others, "distances": distances}

    def search(self, tables: dict[str, np.ndarray], probe: Probe) -> None:
        bounds = np.zeros(len(tables["others"]))
        for pivot, row in zip(tables["pivots"], tables["distances"], strict=True):
            bounds = np.maximum(bounds, gap(probe, visit(probe, pivot), row))
        for place in np.argsort(bounds, kind="stable"):
            if excludes(probe, bounds[place], 0):
                break
            offer(probe, tables["others"][place])


if __name__ == "__main__":
    ms.register(PivotTable)
    *points, query = np.random.default_rng(0).random((2001, 3)).tolist()
    metric = ms.Metric(math.dist, geometry="metric")

    # The probe gives it k-nearest and radius search, filters, updates and counts.
    index = ms.Index(points, metric, "pivot-table")
    found = index.nearest(query, k=3)
    print(f"nearest: {found.ids.tolist()}, in {found.calls} calls for {len(index):,} items")
    print("within 0.1:", len(index.within(query, 0.1)))

    assert found.ids.tolist() == ms.Index(points, metric, "full").nearest(query, k=3).ids.tolist()
