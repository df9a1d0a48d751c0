"""What a metric declares is checked against the distances that are measured anyway."""

import copy
import math

import numba
import numpy as np
import pytest
from rapidfuzz import fuzz
from scipy.spatial.distance import cdist

import metricspace as ms

POINTS = np.random.default_rng(0).random((300, 2))
PRUNING = ["pivots", "vptree", "laesa", "aesa"]


def with_shortcuts(a, b):
    """A metric, but for a few pairs that are far too near."""
    return math.dist(a, b) * (0.01 if int(1e6 * (a[0] + b[0])) % 199 == 0 else 1)


@pytest.mark.parametrize("algorithm", PRUNING)
@pytest.mark.parametrize("seed", range(4))
def test_a_rare_violation_shows_in_the_build(algorithm, seed):
    metric = ms.Metric(with_shortcuts, geometry="metric")
    with pytest.raises(ms.GeometryError, match=r"triangle rule: item \d+"):
        ms.Index(POINTS, metric, algorithm, seed=seed)


@pytest.mark.parametrize("algorithm", ["pivots", "vptree", "laesa"])
@pytest.mark.parametrize("form", ["python", "jitted", "batched"])
def test_a_violation_by_a_query_shows_in_its_search(algorithm, form, tmp_path):
    def distance(a, b):
        apart = abs(a[0] - b[0]) + abs(a[1] - b[1])
        return 0.01 * apart if a[0] > 1 else apart

    functions = {
        "python": {"distance": distance},
        "jitted": {"distance": numba.njit(distance)},
        "batched": {"batched": lambda queries, items: list(map(distance, queries, items))},
    }
    index = ms.Index(POINTS, ms.Metric(**functions[form], geometry="metric"), algorithm)
    index.save(tmp_path / "index")
    loaded = ms.load(tmp_path / "index", metric=index.metric, mmap=True)
    for each in (index, loaded, copy.deepcopy(index)):
        with pytest.raises(ms.GeometryError, match="triangle rule: the query"):
            each.nearest(np.array([1.5, 0.5]), 5)
    assert index.nearest(POINTS[7]).ids.tolist() == [7]


@pytest.mark.parametrize(
    ("declared", "algorithm", "rule"),
    [
        ({"distance": math.dist, "integer": True}, "bktree", "integer"),
        ({"distance": lambda a, b: abs(a - b).sum(), "geometry": "hilbert"}, "laesa", "hilbert"),
        ({"distance": lambda a, b: math.dist(a, b) + (a[0] > b[0])}, "pivots", "symmetry|triangle"),
    ],
)
def test_each_kind_of_declaration_is_checked(declared, algorithm, rule):
    with pytest.raises(ms.GeometryError, match=f"({rule}) rule"):
        ms.Index(POINTS, ms.Metric(**{"geometry": "metric"} | declared), algorithm)


@pytest.mark.parametrize("algorithm", PRUNING)
def test_rounding_infinity_and_mixed_scales_are_no_violation(algorithm):
    points = np.r_[POINTS[:60], POINTS[:60] * 1e-19, POINTS[:9] + 1e7].astype(np.float32)

    def distance(a, b):
        return np.inf if (a[0] > 9) != (b[0] > 9) else abs(a - b).sum()

    index = ms.Index(points, ms.Metric(distance, geometry="metric"), algorithm)
    assert not index.nearest_batch(points, 3).to_arrays()[0][:, 0].any()


@pytest.mark.parametrize("algorithm", ["pivots", "vptree"])
def test_searches_allow_for_the_rounding_that_a_build_has_met(algorithm, tmp_path):
    items, queries = np.split(np.random.default_rng(0).random(2300), [2000])
    metric = ms.Metric(lambda a, b: round(abs(a - b), 4), geometry="metric")
    index = ms.Index(items.tolist(), metric, algorithm)
    index.save(tmp_path / "index")
    expected = abs(queries[:, None] - items).round(4).argsort(kind="stable")[:, :5]
    copies = ms.load(tmp_path / "index", metric=metric), copy.deepcopy(index)
    for each in (index, *copies):
        batch = each.nearest_batch(queries.tolist(), 5)
        assert np.array_equal(batch.to_arrays()[1], expected)
        assert batch.calls.mean() < 40


@pytest.mark.parametrize("algorithm", ["pivots", "vptree"])
def test_decimal_rounding_is_allowed_for_though_no_triangle_of_the_build_shows_it(algorithm):
    # The items are whole steps apart, so rounding changes only the distances from queries.
    items = np.random.default_rng(0).permutation(10_000)[:2000] / 10**4
    queries = (items[:200] + 0.00005).tolist()
    metric = ms.Metric(lambda a, b: round(abs(a - b), 4), geometry="metric")
    index = ms.Index(items.tolist(), metric, algorithm)
    table = np.array([[metric(query, item) for item in items.tolist()] for query in queries])
    found = index.nearest_batch(queries, 3).to_arrays()[1]
    assert np.array_equal(found, table.argsort(kind="stable")[:, :3])


@pytest.mark.parametrize(
    ("items", "similarity"),
    [
        (["Apple Inc", "Zebra Ltd"], fuzz.token_set_ratio),
        ([{1, 2}, {2, 3}, {4}], lambda a, b: len(a & b) / len(a | b)),
        (range(500), lambda a, b: 1 / (1 + abs(a - b))),
    ],
)
def test_auto_refuses_a_similarity(items, similarity):
    with pytest.raises(ms.GeometryError, match=r"looks like a similarity.*Subtract it"):
        ms.Index(items, similarity)
    with pytest.raises(ms.GeometryError, match="looks like a similarity"):
        ms.Index([], similarity).add(items)
    assert ms.Index(items, similarity, "full").nearest(items[0]).ids[0] != 0


def test_auto_takes_odd_distances():
    assert ms.Index([1, 5], lambda a, b: 3 + abs(a - b)).nearest(4).ids == [1]
    assert ms.Index(["a", "bcd"], lambda size, item: abs(size - len(item))).nearest(3).ids == [1]


@pytest.mark.parametrize("form", ["python", "jitted", "bounded"])
def test_signed_distances_sort_and_filter_below_zero(form, tmp_path):
    def minus_product(a, b):
        return -(a[0] * b[0] + a[1] * b[1])

    bound = {"lower_bound": lambda a, b: minus_product(a, b) - 0.05} if form == "bounded" else {}
    function = numba.njit(minus_product) if form == "jitted" else minus_product
    points, query = POINTS - 0.5, np.array([1.0, 0.5])
    metric = ms.Metric(function, geometry="symmetric", signed=True, **bound)
    ms.Index(points, metric, "refine" if bound else "auto").save(tmp_path / "index")
    index = ms.load(tmp_path / "index", metric=metric if bound else function)
    true = -points @ query
    for k in (3, 200):
        assert index.nearest(query, k).ids.tolist() == true.argsort()[:k].tolist()
    assert index.within(query, -0.3).ids.tolist() == true.argsort()[: (true <= -0.3).sum()].tolist()
    assert len(list(index.pairs(-0.3))) == np.triu(-points @ points.T <= -0.3, 1).sum()
    with pytest.raises(ms.DistanceError, match="signed=True"):
        ms.Index(points, function).nearest(query)


def test_a_signed_distance_cannot_be_a_metric():
    with pytest.raises(ms.InvalidValueError, match="no metric"):
        ms.Metric(cdist, signed=True, geometry="metric")
