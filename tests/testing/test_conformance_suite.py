"""The suite that plugins run fails the mistakes that it is there to catch."""

import attrs
import numpy as np
import pytest

import metricspace as ms
from metricspace.probe import confirm, excludes, gap, offer, radius, tally, visit
from metricspace.testing import SCENARIOS, Conformance, Scenario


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


@attrs.frozen
class Scan(ms.Algorithm):
    """Stands for an algorithm that needs a kernel, and so never meets a Python function."""

    mistake: str | None

    name = "scan"
    needs = ms.Needs(view="symbols")

    def build(self, space, rng):
        if self.mistake == "measures unseen" and len(space):
            kernel, row = space.kernel, space.rows[0]
            ms.Metric.from_kernel(lambda items: kernel)("a", "b" * len(row))
        return {"ids": np.arange(len(space))}

    def search(self, tables, probe):
        times = {"counts nothing": 0, "counts thrice": 3}.get(self.mistake, 1)
        tally(probe, times * len(tables["ids"]))
        for id in tables["ids"]:
            confirm(probe, id)


def suite_of(algorithm, **members):
    return type("Suite", (Conformance,), {"algorithm": algorithm, **members})()


def test_an_honest_count_passes():
    suite_of(Scan(None)).test_calls_are_counted_and_errors_surface()


@pytest.mark.parametrize("mistake", ["counts nothing", "counts thrice", "measures unseen"])
def test_a_false_count_is_caught_under_a_kernel(mistake):
    with pytest.raises(AssertionError, match="counted"):
        suite_of(Scan(mistake)).test_calls_are_counted_and_errors_surface()


@pytest.mark.parametrize(
    "metric",
    [
        ms.Metric(lambda a, b: len(a ^ b), prepare=set, geometry="metric"),
        ms.Metric(batched=lambda a, b: np.abs(np.subtract(a, b)).sum(axis=1), geometry="metric"),
        ms.Metric(lambda a, b: np.abs(a - b).sum(), geometry="metric"),
    ],
    ids=["prepared", "batched", "on the rows of an array"],
)
def test_a_valid_metric_passes(metric):
    scenario = Scenario("rows", metric, lambda rng, count: rng.integers(9, size=(count, 3)))
    valid = suite_of("vptree", scenarios=[scenario], size=40)
    for name in dir(valid):
        if name.startswith("test_"):
            getattr(valid, name)()


@attrs.frozen
class Skipping(ms.Algorithm):
    step: int

    name = "skipping"
    approximate = True

    def build(self, space, rng):
        return {"ids": np.arange(len(space))}

    def search(self, tables, probe):
        for id in tables["ids"]:
            if id % self.step or radius(probe) == np.inf:
                offer(probe, id)


def test_an_approximate_algorithm_is_held_to_true_distances_and_its_recall():
    passing = suite_of(Skipping(20), scenarios=SCENARIOS[:1], size=60)
    for name in dir(passing):
        if name.startswith("test_"):
            getattr(passing, name)()
    with pytest.raises(AssertionError, match="the recall is 0"):
        suite_of(Skipping(2), scenarios=SCENARIOS[:1]).test_the_recall_is_reached()
