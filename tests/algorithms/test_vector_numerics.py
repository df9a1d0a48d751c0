"""The vector indexes against plain arithmetic, on rows that strain their bounds and dtypes."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from vector_checks import assert_agrees

import metricspace as ms
from metricspace.testing import Conformance, Scenario

WIDTH = 21


def plain(metric, queries, items):
    """Return every distance, in floats with the range and the digits to need no care."""
    queries, items = queries.astype(np.longdouble), items.astype(np.longdouble)
    if metric == "inner_product":
        return -queries @ items.T
    if metric != "euclidean":
        queries, items = (x / np.sqrt((x * x).sum(axis=1))[:, None] for x in (queries, items))
    squares = ((queries[:, None] - items) ** 2).sum(axis=2)
    if metric == "angular":
        return 2 * np.arcsin(np.minimum(np.sqrt(squares) / 2, 1))
    return np.sqrt(squares) if metric == "euclidean" else squares / 2


def with_sentinels(rng, rows):
    rows[::97], rows[5::101, 3], rows[7] = -9999999, 1e30, 1e100
    return rows


DRAWS = {
    "sentinels": with_sentinels,
    "two scales": lambda rng, rows: rows * rng.choice([1e-19, 1e-19, 1], (len(rows), 1)),
    "every scale": lambda rng, rows: rows * 10.0 ** rng.integers(-60, 60, (len(rows), 1)),
    "mixed columns": lambda rng, rows: rows * 10.0 ** np.linspace(-9, 9, WIDTH),
    "heavy tails": lambda rng, rows: np.exp(3 * rows),
    "offset": lambda rng, rows: rows + 1e7,
    "near copies": lambda rng, rows: rows[rng.integers(9, size=len(rows))] + 1e-9 * rows,
    "ties": lambda rng, rows: 1.0 + (rows > 1),
}


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-17, reason="the oracle needs wide floats")
@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "angular"])
def test_every_index_finds_what_arithmetic_does(metric, draw):
    rng = np.random.default_rng(0)
    rows = DRAWS[draw](rng, rng.normal(size=(720, WIDTH)))
    items, queries = rows[:700], np.vstack([rows[690:], rows[:8], 1e3 * rows[-3:]])
    true = plain(metric, queries, items)
    nearest = np.sort(true)[:, :6].astype(float)
    # A direction is rounded once in each coordinate, and that bounds the error of a small angle.
    floor = {"cosine": 2e-15 * np.sqrt(nearest) + 1e-30, "angular": 2e-15}.get(metric, 0)
    dense = ["quantized", "projection", "kdtree", "balltree"]
    indexes = [ms.Index(items, metric, name) for name in dense]
    for index in [*indexes, ms.Index(sparse.csr_array(items), metric, "postings")]:
        distances, ids = index.nearest_batch(queries, 6).to_arrays()
        for found in distances, np.take_along_axis(true, ids, axis=1):
            assert (abs(found - nearest) <= 1e-11 * abs(nearest) + floor).all(), index
        assert index.nearest(queries[0], 6).ids.tolist() == ids[0].tolist()


@pytest.mark.parametrize("draw", DRAWS)
def test_inner_products_are_what_arithmetic_gives(draw):
    rng = np.random.default_rng(0)
    rows = DRAWS[draw](rng, rng.normal(size=(720, WIDTH))) * (rng.random((720, WIDTH)) < 0.3)
    items, queries = rows[:700], np.vstack([rows[690:], -rows[:8], 0 * rows[:1]])
    true, rounding = plain("inner_product", queries, items), 1e-14 * abs(queries) @ abs(items).T
    for held, name in (items, "quantized"), (sparse.csr_array(items), "postings"):
        index = ms.Index(held, "inner_product", name)
        distances, ids = index.nearest_batch(queries, 6).to_arrays()
        error = abs(distances - np.take_along_axis(true, ids, axis=1))
        assert (error <= np.take_along_axis(rounding, ids, axis=1)).all()
        assert (distances <= np.sort(true + rounding)[:, :6]).all()
        assert_agrees(index, ms.Index(held, "inner_product", "full"), queries)


@pytest.mark.parametrize("hold", [list, sparse.csr_array])
def test_the_largest_inner_product_comes_first(hold):
    index = ms.Index(hold([[1, 0], [5, 4], [-2, 0]]), "inner_product")
    found = index.nearest([1, 0], 3)
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 0, 2], [-5, -1, 2])
    assert index.within([1, 0], -1).ids.tolist() == [1, 0]


@pytest.mark.parametrize("hold", [np.array, sparse.csr_array])
def test_auto_indexes_inner_products(hold):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 40)) * (rng.random((5000, 40)) < 0.2)
    index = ms.Index(hold(rows), "inner_product")
    assert index.algorithm.name == ("quantized" if hold is np.array else "postings")


def normal(width):
    return lambda rng, count: rng.normal(size=(count, width))


class TestQuantized(Conformance):
    algorithm = "quantized"
    size = 150
    scenarios = (
        Scenario("points", "euclidean", normal(9)),
        Scenario("directions", "cosine", normal(WIDTH)),
    )


@pytest.mark.parametrize(
    ("metric", "draw"),
    [
        ("euclidean", normal(130)),
        ("euclidean", lambda rng, count: np.eye(WIDTH)[rng.integers(2, size=count)]),
        ("euclidean", lambda rng, count: rng.integers(9, size=(count, 8)) * 5e-324),
        ("euclidean", lambda rng, count: np.zeros((count, 3))),
        ("sqeuclidean", lambda rng, count: rng.normal(size=(count, 12)) * 1e-161),
        ("euclidean", lambda rng, n: normal(5)(rng, n) * 10.0 ** rng.integers(-299, 299, (n, 1))),
        ("cosine", lambda rng, n: normal(17)(rng, n) * 10.0 ** rng.integers(-299, 299, (n, 1))),
        ("correlation", normal(7)),
        ("inner_product", lambda rng, count: rng.normal(size=(count, 12)) * 1e-161),
        ("inner_product", lambda rng, count: 1e9 + rng.integers(2, size=(count, 3))),
        (ms.get_metric("minkowski", weights=np.arange(WIDTH) % 3 * 1e-9), normal(WIDTH)),
    ],
)
def test_quantized_agrees_with_a_scan(metric, draw):
    rng = np.random.default_rng(0)
    items, queries = draw(rng, 9000), draw(rng, 8)
    assert_agrees(ms.Index(items, metric, "quantized"), ms.Index(items, metric, "full"), queries)


@pytest.mark.parametrize("far", [1, 1e3])
@pytest.mark.parametrize("spread", [0, 2])
def test_few_items_are_measured_however_long_they_or_the_queries_are(far, spread):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5020, 128)) * rng.lognormal(0, spread, (5020, 1))
    index = ms.Index(rows[20:], "euclidean", "quantized")
    assert index.nearest_batch(far * rows[:20], 10).calls.mean() < 40


@pytest.mark.parametrize("algorithm", ["quantized", "projection", "kdtree"])
@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_small_dtypes_are_searched_as_they_are(dtype, algorithm, tmp_path):
    rng = np.random.default_rng(0)
    low = 1 if dtype == np.uint8 else -128
    items, queries = rng.uniform(low, 127, (300, WIDTH)).astype(dtype), normal(WIDTH)(rng, 5) * 50
    index = ms.Index(items, "cosine", algorithm)
    for more in items[:0], items[:40][::-1] // 2 + 1, queries[:2] + 0.1:
        index.add(more)
        items = np.vstack([items, more])
        true = plain("cosine", queries, items)
        index.save(tmp_path / "index")
        for each in index, ms.load(tmp_path / "index"):
            distances, ids = each.nearest_batch(queries, 4).to_arrays()
            assert (ids == np.argsort(true, kind="stable")[:, :4]).all()
            np.testing.assert_allclose(distances, np.sort(true)[:, :4].astype(float), 1e-11)


@pytest.mark.parametrize("name", ["kdtree", "projection", "vptree"])
def test_a_metric_algorithm_does_not_advise_declaring_a_product_a_metric(name):
    with pytest.raises(ms.GeometryError, match="can be negative is no metric"):
        ms.Index(np.eye(3), "inner_product", name)


def test_batches_and_graphs_widen_their_queries_a_block_at_a_time():
    items = np.random.default_rng(0).integers(-99, 99, (3000, 256)).astype(np.int8)
    queries, index = np.tile(items, (8, 1)), ms.Index(items, "euclidean", "quantized", workers=1)
    wide = items.astype(float)
    squares = (wide**2).sum(axis=1) - 2 * wide @ wide.T
    true = np.argsort(squares, kind="stable")[:, :2]
    assert (index.graph(1).ids == true[:, 1]).all()
    tracemalloc.start()
    try:
        found = index.nearest_batch(queries, 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found.to_arrays()[1] == np.tile(true, (8, 1))).all()
    assert peak < 2 * queries.nbytes


@pytest.mark.parametrize("algorithm", ["quantized", "clusters"])
def test_codes_measure_equal_rows_once(algorithm, tmp_path):
    rng = np.random.default_rng(0)
    items = rng.integers(-9, 9, (50, WIDTH)).astype(float)[rng.zipf(1.3, 4000) % 50]
    queries, kept = items[:20] + rng.integers(2, size=(20, WIDTH)), rng.random(4000) < 0.6
    recall = 0.9 if algorithm == "clusters" else None
    ms.Index(items, "sqeuclidean", algorithm, recall=recall).save(tmp_path / "index")
    index, true = ms.load(tmp_path / "index"), ((queries[:, None] - items) ** 2).sum(axis=2)
    for k, where in (1, None), (100, None), (100, kept):
        rows = true if where is None else np.where(where, true, np.inf)
        nearest = np.argsort(rows, kind="stable")[:, :k]
        found = index.nearest_batch(queries, k, where=where)
        assert (found.to_arrays()[1] == nearest).all()
        assert (index.nearest(queries[0], k, where=where).ids == nearest[0]).all()
        assert found.calls.max() < 15
    tied = np.flatnonzero(true[0] == true[0].min())
    assert np.array_equal(index.nearest(queries[0], ties=True).ids, tied)
