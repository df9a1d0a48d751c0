"""The vector indexes return what a sort returns, by each of their paths."""

import attrs
import numpy as np
import pytest
import threadpoolctl
from scipy import sparse
from vector_checks import assert_agrees

import metricspace as ms
from metricspace.algorithms.projection import Projection
from metricspace.algorithms.projection.tables import LOST, SIFTS
from metricspace.testing import SCENARIOS, Conformance, Scenario


def normal(width):
    return lambda rng, count: rng.normal(size=(count, width))


def fading(width):
    """Rows whose variance lies mostly along a few oblique axes."""
    axes = np.random.default_rng(0).normal(size=(width, width)) / np.arange(1, width + 1)[:, None]
    return lambda rng, count: rng.normal(size=(count, width)) @ axes


def bits(rng, count):
    return rng.integers(2, size=(count, 61)).astype(np.float32)


def outlying(rng, count):
    scales = 10.0 ** rng.choice([-200, 0, 1, 9, 200], (count, 1), p=[0.02, 0.9, 0.04, 0.02, 0.02])
    return rng.normal(size=(count, 33)) * scales


class TestProjection(Conformance):
    algorithm = "projection"
    size = 300
    scenarios = (
        *SCENARIOS,
        Scenario("directions", "cosine", normal(9)),
        Scenario("bits in a cube", "chebyshev", bits),
    )


@attrs.frozen
class Watched(Projection):
    """Keeps its tables in `built`, and can be made to sift or not."""

    sifts: bool | None = None
    built: list = attrs.field(factory=list, init=False, eq=False)

    def build(self, space, rng):
        self.built.append(super().build(space, rng))
        facts = self.built[-1].facts.copy()
        facts[SIFTS] = facts[SIFTS] if self.sifts is None else self.sifts
        return self.built[-1]._replace(facts=facts)


@pytest.mark.parametrize("sifts", [False, True], ids=["tree", "blocks"])
@pytest.mark.parametrize(
    ("metric", "draw"),
    [
        ("euclidean", normal(7)),
        ("euclidean", fading(300)),
        ("euclidean", bits),
        ("euclidean", outlying),
        ("euclidean", lambda rng, count: 1.7e9 + rng.integers(3, size=(count, 20)) * 1e-3),
        ("euclidean", lambda rng, count: rng.integers(2, size=(count, 1)) * np.ones(30)),
        ("euclidean", lambda rng, count: rng.integers(9, size=(count, 8)) * 5e-324),
        ("sqeuclidean", lambda rng, count: rng.normal(size=(count, 12)) * 1e-161),
        ("cosine", fading(300)),
        ("correlation", normal(7)),
        ("manhattan", bits),
        ("manhattan", outlying),
        ("chebyshev", fading(40)),
        (ms.get_metric("minkowski", p=1.5), normal(7)),
        (ms.get_metric("minkowski", p=3, weights=np.arange(61) % 3), bits),
        (ms.get_metric("minkowski", p=9), outlying),
    ],
)
def test_projection_agrees_with_a_scan(metric, draw, sifts):
    rng = np.random.default_rng(0)
    items, far = draw(rng, 4500), np.array([2, 3, 5, 10, 1e3, 1e9], np.float32)[:, None]
    queries = np.concatenate([draw(rng, 10), far * draw(rng, len(far))])
    index = ms.Index(items, metric, Watched(sifts))
    assert_agrees(index, ms.Index(items, metric, "full"), queries)


def test_wide_rows_are_shortened_and_few_are_measured(tmp_path):
    items, algorithm = fading(300)(np.random.default_rng(0), 3000), Watched()
    ms.Index(items, "euclidean", algorithm)
    assert algorithm.built[0].facts[LOST] > 0
    index = ms.Index(items, "euclidean", "projection")
    index.save(tmp_path / "index")
    before, after = (each.graph(3) for each in (index, ms.load(tmp_path / "index")))
    assert before.calls.mean() < 30
    assert (before.ids == after.ids).all() and (before.calls == after.calls).all()


@pytest.mark.parametrize(("draw", "sifts"), [(normal(64), True), (fading(64), False)])
def test_only_structureless_rows_are_compared_in_blocks(draw, sifts):
    ms.Index(draw(np.random.default_rng(0), 20000), "euclidean", algorithm := Watched())
    assert algorithm.built[0].facts[SIFTS] == sifts


def test_far_queries_still_rule_out_most_items():
    rng, draw = np.random.default_rng(0), fading(300)
    index = ms.Index(draw(rng, 3000), "euclidean", "projection")
    assert index.nearest_batch(30 * draw(rng, 20), 3).calls.mean() < 300


def test_blocks_serve_removals_and_self_joins():
    items = bits(np.random.default_rng(0), 900)
    index, scan = (ms.Index(items, "euclidean", each) for each in (Watched(True), "full"))
    for each in (index, scan):
        each.update(add=items[:50], remove=range(0, 900, 7))
    np.testing.assert_array_equal(index.graph(4).ids, scan.graph(4).ids)
    assert list(index.pairs(4.5)) == list(scan.pairs(4.5)) != []


def test_a_build_gives_blas_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        ms.Index(normal(30)(np.random.default_rng(0), 2000), "euclidean", "projection")
        assert threadpoolctl.threadpool_info() == before


def sparse_rows(values, least=0):
    def draw(rng, count):
        rows = np.zeros((count, 40))
        for row in rows:
            columns = rng.zipf(1.3, rng.integers(least, 5)) % 40
            row[columns] = values(rng, len(columns))
        return sparse.csr_array(rows)

    return draw


def small_integers(rng, count):
    return rng.choice([-1, 1, 2], count)


def one_by_one(draw):
    return lambda rng, count: [draw(rng, 1) for _ in range(count)]


class TestPostings(Conformance):
    algorithm = "postings"
    size = 48
    scenarios = (
        Scenario("sparse points", "euclidean", one_by_one(sparse_rows(small_integers))),
        Scenario("sparse directions", "cosine", one_by_one(sparse_rows(small_integers, 1))),
    )


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "cosine",
        ms.get_metric("minkowski", p=1, weights=np.arange(40) % 3 * 0.3),
        ms.get_metric("minkowski", p=3.5),
    ],
)
@pytest.mark.parametrize(
    "values",
    [
        small_integers,
        lambda rng, count: 1.7e9 + rng.integers(3, size=count),
        lambda rng, count: rng.normal(size=count) * 10.0 ** rng.choice([-170, 0, 170], count),
        lambda rng, count: rng.integers(1, 9, size=count) * 5e-324,
    ],
    ids=["ties", "offset", "every scale", "subnormal"],
)
def test_postings_agree_with_a_scan(metric, values):
    rng, draw = np.random.default_rng(0), sparse_rows(values, least=int(metric == "cosine"))
    items, queries = draw(rng, 1500), draw(rng, 30)
    assert_agrees(ms.Index(items, metric, "postings"), ms.Index(items, metric, "full"), queries)


def clustered(width):
    centers = np.random.default_rng(0).random((20, width))
    return lambda rng, count: rng.choice(centers, count) + rng.normal(size=(count, width)) * 1e-3


@pytest.mark.parametrize(
    ("metric", "draw", "name"),
    [
        ("euclidean", normal(3), "kdtree"),
        ("euclidean", clustered(2), "kdtree"),
        ("great_circle", clustered(2), "kdtree"),
        ("euclidean", normal(11), "projection"),
        ("euclidean", fading(36), "projection"),
        ("cosine", normal(384), "quantized"),
        ("euclidean", normal(24), "quantized"),
        ("manhattan", normal(20), "projection"),
        ("cosine", sparse_rows(small_integers, 1), "postings"),
    ],
)
def test_auto_picks_the_index_for_the_shape(metric, draw, name):
    assert ms.Index(draw(np.random.default_rng(0), 5000), metric).algorithm.name == name


@pytest.mark.parametrize(("queries", "name"), [(500, "quantized"), (20_000, "projection")])
def test_auto_turns_wide_rows_only_for_enough_queries_to_repay_it(queries, name):
    rows = fading(300)(np.random.default_rng(0), 5000)
    assert ms.Index(rows, "cosine", expected_queries=queries).algorithm.name == name


def test_auto_avoids_codes_that_cannot_tell_a_clusters_items_apart():
    rng = np.random.default_rng(0)
    points = fading(24)(rng, 20_000)
    assert ms.Index(points, "euclidean").algorithm.name == "projection"
    points += 1e4 * np.eye(24)[rng.integers(3, size=len(points))]
    assert ms.Index(points, "euclidean").algorithm.name not in ("projection", "quantized")
