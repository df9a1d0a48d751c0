"""The suite that plugins run fails the mistakes that it is there to catch."""

import attrs
import numpy as np
import pytest

import metricspace as ms
from metricspace.probe import excludes, gap, offer, visit
from metricspace.testing import Conformance


@attrs.frozen
class OnePivot(ms.Algorithm):
    mistake: str | None

    name = "one-pivot"
    needs = ms.Needs(geometry="metric")

    def build(self, space, rng):
        return {"distances": space.distances(0, np.arange(len(space)))}

    def search(self, tables, probe):
        asked = visit(probe, 0)
        for id, stored in reversed(list(enumerate(tables["distances"].tolist()))):
            bound = gap(probe, asked, stored)
            if self.mistake == "no slack" and asked + stored < np.inf:
                bound = abs(asked - stored)
            if not excludes(probe, bound, 10**9 if self.mistake == "drops ties" else id):
                offer(probe, id)


def suite(mistake):
    return type("Suite", (Conformance,), {"algorithm": OnePivot(mistake)})()


def test_the_algorithm_passes_without_a_mistake():
    suite(None).test_every_query_kind_matches_a_sort()


def test_a_batch_is_refused_if_its_algorithm_leaves_rows_unfilled():
    class OnlyThePivot(OnePivot):
        def search(self, tables, probe):
            visit(probe, 0)

    index = ms.Index([1, 2, 3], "euclidean", OnlyThePivot(None))
    with pytest.raises(ms.PluginError, match="fewer than 2 neighbors"):
        index.nearest_batch([1, 2], k=2)


@pytest.mark.parametrize("mistake", ["no slack", "drops ties"])
def test_a_mistake_is_caught(mistake):
    with pytest.raises(AssertionError, match="expected"):
        suite(mistake).test_every_query_kind_matches_a_sort()
