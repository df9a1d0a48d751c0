"""``max_calls``, ``recall`` and what ``exact`` says of them."""

import pickle

import attrs
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.probe import offer, visit

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.random((300, 3)), RNG.random((12, 3))
TRUE = cdist(QUERIES, POINTS)


class Euclidean:
    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return float(np.sqrt(((a - b) ** 2).sum()))


@attrs.frozen
class Backward(ms.Algorithm):
    """A search in Python that never asks what is excluded."""

    name = "backward"

    def build(self, space, rng):
        return {"ids": np.arange(len(space))[::-1]}

    def search(self, tables, probe):
        for id in tables["ids"]:
            visit(probe, id)


@attrs.frozen
class EveryOther(Backward):
    name, approximate = "every_other", True

    def search(self, tables, probe):
        for id in tables["ids"][::2]:
            offer(probe, id)

    def describe(self, tables):
        return f"It skips {len(tables['ids']) // 2} items."


def assert_honest(batch, expected, cap):
    assert batch.calls.max() <= cap
    for found, row, ids in zip(batch, TRUE, expected, strict=True):
        assert np.allclose(found.distances, row[found.ids])
        assert found.ids.tolist() == sorted(set(found.ids.tolist()), key=row.__getitem__)
        assert not found.exact or found.ids.tolist() == ids.tolist()


@pytest.mark.parametrize("algorithm", ["full", "vptree", "pivots", "simplex", "laesa", Backward])
@pytest.mark.parametrize("cap", [1, 25, 300])
def test_a_cap_holds_and_exact_is_never_claimed_falsely(algorithm, cap):
    distance = Euclidean()
    index = ms.Index(POINTS, ms.Metric(distance, geometry="hilbert"), algorithm, cache=False)
    distance.calls = 0
    nearest = index.nearest_batch(QUERIES, 4, max_calls=cap)
    assert_honest(nearest, TRUE.argsort()[:, :4], cap)
    assert nearest.calls.sum() == distance.calls
    assert np.diff(nearest.offsets).min() == min(cap, 4)
    within = index.within_batch(QUERIES, 0.2, max_calls=cap)
    assert_honest(within, [row.argsort()[: (row <= 0.2).sum()] for row in TRUE], cap)
    if cap != 25:
        assert nearest.exact.tolist() == [cap == 300] * len(QUERIES)
    alone = index.nearest(QUERIES[3], 4, max_calls=cap)
    assert (alone.ids.tolist(), alone.exact) == (nearest[3].ids.tolist(), nearest[3].exact)
    assert index.nearest(QUERIES[3], 4).exact is True


@pytest.mark.parametrize("algorithm", ["full", "kdtree", "projection"])
def test_a_cap_holds_for_a_compiled_metric(algorithm):
    index = ms.Index(POINTS, "euclidean", algorithm)
    for cap in (3, 300):
        batch = index.nearest_batch(QUERIES, 4, max_calls=cap)
        assert_honest(batch, TRUE.argsort()[:, :4], cap)
        assert batch.exact.tolist() == [cap == 300] * len(QUERIES)
    assert index.graph(2, max_calls=5).calls.max() <= 5


def test_exact_survives_slicing_and_pickling():
    batch = ms.Index(range(9), lambda a, b: abs(a - b)).nearest_batch([1, 1], max_calls=5)
    assert pickle.loads(pickle.dumps(batch[:])).exact.tolist() == [False, True]
    assert pickle.loads(pickle.dumps(batch[0][:1])).exact is False
    assert "not proven" in repr(batch[0])


@pytest.mark.parametrize("cap", [0, -1, 1.5, "9"])
def test_a_bad_cap_is_named(cap):
    with pytest.raises(ValueError, match="max_calls"):
        ms.Index([1], "euclidean").nearest(1, max_calls=cap)


def test_only_a_recall_allows_an_approximate_algorithm(tmp_path):
    with pytest.raises(ms.GeometryError, match="needs a recall"):
        ms.Index(POINTS, "euclidean", EveryOther)
    with pytest.raises(ValueError, match="recall must be"):
        ms.Index(POINTS, "euclidean", recall=95)
    ms.Index(POINTS, "euclidean", EveryOther, recall=0.5).save(tmp_path / "index")
    index = ms.load(tmp_path / "index", algorithm=EveryOther)
    assert not index.nearest(QUERIES[0]).exact
    assert not index.nearest_batch(QUERIES).exact.any()
    assert index.nearest(QUERIES[0], where=np.arange(300) == 4).exact
    assert index.explain().endswith("It skips 150 items.")
