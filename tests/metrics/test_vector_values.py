"""Each vector metric gives SciPy's or scikit-learn's value, whatever holds the numbers."""

import math
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

import metricspace as ms

WIDTH = 45
WEIGHTS = np.arange(WIDTH) % 4 * 0.7
PLAIN = ["euclidean", "cityblock", "chebyshev", "sqeuclidean", "cosine", "canberra", "braycurtis"]
SPARSE_TOO = [
    *((name, {}) for name in [*PLAIN, "jensenshannon"]),
    ("jensenshannon", {"base": 2}),
    *(("minkowski", {"p": p}) for p in (0.5, 1, 3, 2.5)),
    *(("minkowski", {"p": p, "w": WEIGHTS}) for p in (1, 2, 3, math.inf)),
    ("seuclidean", {"V": WEIGHTS + 0.1}),
]
DENSE_ONLY = [("correlation", {}), ("mahalanobis", {"VI": np.eye(WIDTH) + 0.3})]


def table(items, queries, metric):
    """Return every distance, in the order of the items."""
    index = ms.Index(items, metric, "full")
    distances, ids = index.nearest_batch(queries, len(index)).to_arrays()
    return np.take_along_axis(distances, np.argsort(ids), axis=1)


def draw(count, width=WIDTH, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((count, width)) * (rng.random((count, width)) < 0.6)


def reference(queries, items, name, params):
    if name == "jensenshannon":
        return cdist(queries, items, name) / math.sqrt(math.log(params.get("base", math.e)))
    return cdist(queries, items, name, **params)


@pytest.mark.parametrize(("name", "params"), SPARSE_TOO + DENSE_ONLY)
def test_values_are_scipys(name, params):
    items, queries, metric = draw(30), draw(4, seed=1), ms.get_metric(name, **params)
    found = table(items, queries, metric)
    np.testing.assert_allclose(found, reference(queries, items, name, params), 1e-12)
    assert metric(queries[1], items[2]) == found[1, 2] == metric(items[2], queries[1])
    assert metric(items[0], items[0]) == 0


@pytest.mark.parametrize(("name", "params"), SPARSE_TOO[::3] + SPARSE_TOO[4:5])
def test_sparse_rows_give_the_same_values(name, params):
    items, queries, metric = draw(30), draw(4, seed=1), ms.get_metric(name, **params)
    found = table(sparse.csr_array(items), sparse.coo_matrix(queries), metric)
    np.testing.assert_allclose(found, reference(queries, items, name, params), 1e-12)
    assert (table(sparse.csc_matrix(items), queries, metric) == found).all()


@pytest.mark.parametrize("width", [1, 2, 23, 24, 31, 32, 33, 100, 784])
def test_a_distance_does_not_depend_on_the_dtype(width):
    items, queries = draw(20, width).astype(np.float32), draw(3, width, 1)
    narrow = table(items, queries, "euclidean")
    assert (narrow == table(items.astype(np.float64), queries, "euclidean")).all()
    np.testing.assert_allclose(narrow, cdist(queries, items), 1e-13)


def read_only(array):
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    "hold",
    [
        *(lambda a, t=t: a.astype(t) for t in ("u1", "i8", "f2", "f4", ">f8", "g", "?", object)),
        np.asfortranarray,
        read_only,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a.tolist(),
        lambda a: [tuple(map(Decimal, row)) for row in a.tolist()],
        list,
        pd.DataFrame,
        lambda a: pd.DataFrame(a).astype("Int64"),
        sparse.csr_matrix,
        lambda a: list(sparse.csr_array(a.astype(np.int8))),
    ],
)
def test_every_holder_of_the_same_numbers_agrees(hold):
    items = np.random.default_rng(0).integers(2, size=(12, 5)).astype(float)
    expected = cdist(items, items)
    assert (table(hold(items.copy()), hold(items.copy()), "l2") == expected).all()
    assert (table(items, hold(items.copy()), "l2") == expected).all()


def test_scalars_are_points_on_a_line():
    for items in ([4, 1, 9], np.array([4.0, 1, 9]), pd.Series([4, 1, 9]), [[4], 1, (9,)]):
        assert ms.Index(items, "l1", "full").nearest(2, 3).distances.tolist() == [1, 2, 7]


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i1", "u1"])
@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_plain_arrays_are_packed_without_a_copy(name, dtype):
    items = (100 * draw(5)).astype(dtype)
    assert ms.get_metric(name).kernel(items).pack(items) is items


@pytest.mark.parametrize(("name", "dtype"), [("cityblock", "f2"), ("euclidean", "u1")])
def test_small_dtypes_give_the_values_of_float64(name, dtype):
    items, queries = (255 * draw(20) ** 9).astype(dtype), 255 * draw(3, seed=1)
    np.testing.assert_allclose(table(items, queries, name), cdist(queries, items, name), 1e-13)


def test_transforms_leave_the_users_arrays_alone():
    queries = draw(3)
    ms.Index(draw(5), "cosine", "full").nearest_batch(queries)
    matrix = sparse.csr_array(queries)
    ms.Index(matrix, "cosine", "full").nearest(matrix[:1])
    assert (queries == draw(3)).all() and (matrix.toarray() == queries).all()


def test_angular_is_the_angle_in_radians():
    angular = ms.get_metric("angular")
    items, queries = draw(30) - 0.3, draw(4, seed=1) - 0.3
    expected = np.arccos(1 - cdist(queries, items, "cosine"))
    np.testing.assert_allclose(table(items, queries, angular), expected, 1e-12)
    assert angular([1, 0], [1, 1e-200]) == pytest.approx(1e-200, 1e-12, 0)
    assert math.pi - angular([1, 0], [-1, 1e-10]) == pytest.approx(1e-10, 1e-5, 0)


@pytest.mark.parametrize("repeats", [1, 9])
@pytest.mark.parametrize("scale", [1, 2.0**-900, 2.0**900])
def test_cosine_is_exact_for_parallel_disjoint_and_opposite_rows(repeats, scale):
    rows = np.tile(
        [[1, 3, 7, 0, 0], [3, 9, 21, 0, 0], [0, 0, 0, 5, 11], [-1, -3, -7, 0, 0]], repeats
    )
    assert table(scale * rows[1:], rows[:1], "cosine").tolist() == [[0, 1, 2]]


def test_nan_euclidean_is_scikit_learns():
    items = draw(20, 30)
    items[items > 0.8] = np.nan
    found = table(items, items[:4], "nan_euclidean")
    np.testing.assert_allclose(found, nan_euclidean_distances(items[:4], items), atol=1e-7)
    metric = ms.get_metric("nan_euclidean")
    assert metric([1, None], [np.nan, 2]) == math.inf
    assert metric(np.ma.array([1, 5], mask=[0, 1]), [4, 2]) == pytest.approx(3 * math.sqrt(2))


def test_rows_of_zeros():
    for name in ("braycurtis", "canberra", "euclidean"):
        assert ms.get_metric(name)([0, 0], [0, 0]) == 0
    assert ms.get_metric("braycurtis")([1, -1], [-1, 1]) == math.inf


@pytest.mark.parametrize("name", ["seuclidean", "mahalanobis"])
def test_parameters_are_learned_once_and_kept(name):
    items, queries = draw(60, 6) * 10.0 ** np.arange(6), draw(3, 6, 1)
    learned = {"V": items.var(axis=0, ddof=1)}
    if name == "mahalanobis":
        learned = {"VI": np.linalg.inv(np.cov(items.T))}
    index = ms.Index(items, name, "full")
    index.add(items[:40] * 50)
    metric = pickle.loads(pickle.dumps(index.metric))
    expected = cdist(queries, items, name, **learned)
    np.testing.assert_allclose(table(items, queries, metric), expected, 1e-10)
    with pytest.raises(ms.InvalidValueError, match="learns V"):
        ms.get_metric(name)(items[0], items[1])


def test_variances_are_learned_from_sparse_rows():
    items = draw(30)
    items[:, :2] = 0.1, 0
    learned = [
        ms.get_metric("seuclidean").fitted(ms.as_collection(each, "items", own=False))
        for each in (items, sparse.csr_array(items))
    ]
    np.testing.assert_allclose(learned[0].params["V"], learned[1].params["V"], 1e-12)
    assert learned[0].params["V"][:2].tolist() == [1, 1]


def test_mahalanobis_passes_over_directions_without_variance():
    free = draw(40, 3)
    items = np.column_stack([free, free.sum(axis=1), np.full(40, 0.1)])
    expected = cdist(free[:3], free, "mahalanobis", VI=np.linalg.inv(np.cov(free.T)))
    np.testing.assert_allclose(table(items, items[:3], "mahalanobis"), expected, 1e-7)


@pytest.mark.parametrize("place", [0, 77])
def test_a_sentinel_row_hides_no_direction_from_mahalanobis(place):
    rng = np.random.default_rng(0)
    items, queries = rng.random((200, 2)), rng.random((100, 2))
    items[place] = -9999999
    expected = cdist(queries, items, "mahalanobis", VI=np.linalg.inv(np.cov(items.T)))
    assert (ms.Index(items, "mahalanobis").nearest_batch(queries).ids == expected.argmin(1)).all()


@pytest.mark.parametrize("case", ["sentinel", "start and end"])
def test_mahalanobis_is_the_same_in_any_coordinates(case, tmp_path):
    """Sheared, the items are too near to a line for a float64 to hold their covariance."""
    rng = np.random.default_rng(0)
    upright = rng.integers(100, size=(200, 2)).astype(float)
    if case == "sentinel":
        upright[3, 0] = -1e11
    else:
        upright[:, 0] = rng.integers(10**10, size=200)
    spreads = upright.std(axis=0)
    VI = np.linalg.inv(np.cov((upright / spreads).T))
    expected = cdist(upright[:9] / spreads, upright / spreads, "mahalanobis", VI=VI)
    sheared = upright.cumsum(axis=1)
    ms.Index(sheared, "mahalanobis").save(tmp_path / "index")
    found = table(sheared, sheared[:9], ms.load(tmp_path / "index").metric)
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_no_direction_even_beside_a_sentinel(dtype):
    free = draw(90, 2)
    free[5] = -1e7, 3e7
    items = np.column_stack([free, free.sum(axis=1)]).astype(dtype)
    assert np.linalg.matrix_rank(ms.Index(items, "mahalanobis").metric.params["root"]) == 2


def test_a_row_too_far_out_to_learn_from_is_named():
    items = draw(50, 2)
    items[7] = 1e30
    with pytest.raises(ms.InvalidValueError, match=r"^item 7 .*missing value"):
        ms.Index(items, "mahalanobis")


def test_a_sentinel_in_most_rows_rounds_away_no_other_value():
    items = np.r_[np.full(40, 1e20), 1, 2, 4][:, None]
    index = ms.Index(items, ms.get_metric("mahalanobis", VI=[[1.0]]))
    assert index.nearest([4], 3).distances.tolist() == [0, 2, 3]


def test_sparse_variances_survive_a_large_offset():
    small = np.random.default_rng(0).integers(9, size=(3000, 2))
    index = ms.Index(sparse.csr_array(small + 1e15), "seuclidean", "full")
    np.testing.assert_allclose(index.metric.params["V"], small.var(axis=0, ddof=1), 1e-12)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
@pytest.mark.parametrize(
    ("name", "params", "degree"),
    [
        *((name, {}, 1) for name in ("euclidean", "nan_euclidean")),
        *((name, {}, 0) for name in ("cosine", "correlation", "canberra", "jensenshannon")),
        *((name, {}, 0) for name in ("seuclidean", "mahalanobis")),
        *(("minkowski", {"p": p}, 1) for p in (3, 500.5)),
        ("sqeuclidean", {}, 2),
    ],
)
def test_huge_and_tiny_values(name, params, degree, scale):
    items, metric = np.random.default_rng(0).random((20, 4)), ms.get_metric(name, **params)
    expected = table(items, items[:3], metric) * scale**degree
    np.testing.assert_allclose(table(items * scale, items[:3] * scale, metric), expected, 1e-11)


def test_squares_that_leave_the_range_of_floats():
    for scale in (1e-200, 1e200):
        found = ms.get_metric("euclidean")([3 * scale, 0], [0, 4 * scale])
        assert found == pytest.approx(5 * scale, 1e-15, 0)
    assert ms.get_metric("minkowski", p=1e6)([0, 0], [900, 1000]) == 1000


@pytest.mark.parametrize(
    "metric",
    [
        "seuclidean",
        "mahalanobis",
        "correlation",
        ms.get_metric("minkowski", weights=[0.3, 0.7, 2]),
        ms.get_metric("mahalanobis", VI=np.eye(3) + 0.3),
    ],
)
def test_a_large_offset_changes_nothing(metric):
    items = np.random.default_rng(0).permutation(60).reshape(20, 3).astype(float)
    moved = table(items + 1e15, items[:3] + 1e15, metric)
    np.testing.assert_allclose(moved, table(items, items[:3], metric), 1e-11)


def test_jensenshannon_keeps_its_precision_for_close_rows():
    found = ms.get_metric("jensenshannon")([0.5 + 2**-40, 0.5 - 2**-40], [0.5, 0.5])
    assert found == pytest.approx(2**-40 / math.sqrt(2), 1e-3, 0)


@pytest.mark.parametrize(("name", "params"), [*SPARSE_TOO, *DENSE_ONLY, ("angular", {})])
def test_the_declared_geometry_is_the_true_one(name, params):
    metric = ms.get_metric(name, **params)
    items = np.zeros((60, WIDTH))
    items[:, 1:4] = np.random.default_rng(0).random((60, 3)) ** 3
    assert ms.check_metric(metric, items).ok == ms.reaches(metric.geometry, "metric")


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
def test_a_single_query_may_be_a_reversed_view_and_is_left_alone(name):
    backwards = np.array([4.0, 9.0, 3.0])
    found = ms.Index([[3, 4], [4, 3]], name).nearest(backwards[::-2])
    assert found.ids.tolist() == [0] and found.distances.tolist() == [0.0]
    assert backwards.tolist() == [4, 9, 3]
