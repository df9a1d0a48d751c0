"""Input that a vector metric cannot take gets one of our errors, naming the item."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import metricspace as ms

GOOD = [1.0, 2.0]


@pytest.mark.parametrize(
    ("bad", "problem"),
    [
        ([math.nan, 0], "NaN"),
        ([None, 0], "missing"),
        ([pd.NA, 0], "missing"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing"),
        ([0, -math.inf], "infinite"),
        ([1e308, 0], "at most"),
        ([10**400, 0], "no float64 can hold"),
        ([2**60 + 1, 0.5], "subtract an offset"),
        (np.array([0.5, np.nan]), "NaN"),
        (np.ones(3), "has 3 coordinates; expected 2"),
        ([1, 2, 3], "has 3 coordinates; expected 2"),
        (7, "has 1 coordinate; expected 2"),
        ([], "has 0 coordinates"),
        ([[1, 2]], r"shape \(1, 2\)"),
        ([1, [2, 3]], "not a row of real numbers"),
        (["1", "2"], "not a row of real numbers"),
        (np.array(["1", 2], object), "not a row of real numbers"),
        ([1j, 0], "not a row of real numbers"),
        ({1, 2}, "not a row of real numbers"),
        ("12", "not a row of real numbers"),
        (None, "not a row of real numbers"),
        (sparse.csr_array(np.ones((2, 2))), "a single row"),
        (sparse.csr_array([[1, 2, 3]]), "has 3 coordinates"),
    ],
)
@pytest.mark.parametrize("first", [GOOD, sparse.csr_array([GOOD])], ids=["dense", "sparse"])
def test_a_bad_item_or_query_is_named(first, bad, problem):
    with pytest.raises(ms.MetricSpaceError, match=f"^item 2 .*{problem}"):
        ms.Index([first, GOOD, bad, GOOD], "euclidean", "full")
    index = ms.Index([first], "euclidean", "full")
    with pytest.raises(ms.MetricSpaceError, match=f"^the query .*{problem}"):
        index.nearest(bad)
    with pytest.raises(ms.MetricSpaceError, match=f"^query 1 .*{problem}"):
        index.nearest_batch([GOOD, bad])
    with pytest.raises(ms.MetricSpaceError, match=f"^item 2 .*{problem}"):
        index.add([GOOD, bad])
    assert len(index) == 1


@pytest.mark.parametrize("hold", [np.array, np.float32, pd.DataFrame, sparse.csr_array])
def test_a_nan_row_of_a_table_is_named(hold):
    with pytest.raises(ms.InvalidValueError, match=r"^item 1 .*NaN"):
        ms.Index(hold(np.array([(0, 0), (math.nan, 0), (0, 1)])), "euclidean")


@pytest.mark.parametrize("hold", [np.array, pd.DataFrame, sparse.csr_array])
def test_integers_are_never_rounded_in_silence(hold):
    nanoseconds = np.array([[2**60], [2**60 + 1]])
    assert len(ms.Index(hold(nanoseconds[:1]), "euclidean", "full")) == 1
    with pytest.raises(ms.InvalidValueError, match=r"^item 1 .*subtract an offset"):
        ms.Index(hold(nanoseconds), "euclidean")


@pytest.mark.parametrize(
    ("metric", "items", "problem"),
    [
        ("euclidean", np.zeros((3, 0)), "item 0 .*no coordinates"),
        ("euclidean", np.zeros((3, 2, 2)), "item 0 .*shape"),
        ("euclidean", pd.DataFrame({"x": [1], "name": ["a"]}), "item 0 .*real numbers"),
        ("euclidean", np.array(["2020-01-01"], "datetime64[D]"), "item 0 .*real numbers"),
        ("cosine", [GOOD, [0, 0]], "item 1 .*zero vector"),
        ("cosine", np.eye(30, dtype=np.int8)[:, 1:], "item 0 .*zero vector"),
        ("cosine", np.float16([[1] * 30, [-0.0] * 30]), "item 1 .*zero vector"),
        ("euclidean", np.float16([[1] * 30, [-math.inf] * 30]), "item 1 .*infinite"),
        ("euclidean", np.float16([[1] * 30, [math.nan] * 30]), "item 1 .*NaN"),
        ("angular", sparse.csr_array([GOOD, [0, 0]]), "item 1 .*zero vector"),
        ("correlation", [[1, 2, 4], [0.1, 0.1, 0.1]], "item 1 .*constant"),
        ("correlation", sparse.csr_array([GOOD]), "toarray"),
        ("mahalanobis", sparse.csr_array([GOOD]), "toarray"),
        ("jensenshannon", [GOOD, [-1, 2]], "item 1 .*negative"),
        ("jensenshannon", [GOOD, [0, 0]], "item 1 .*all zeros"),
        ("sqeuclidean", [GOOD, [1e160, 0]], "item 1 .*at most"),
        ("nan_euclidean", [[math.nan, 1], [math.inf, 0]], "item 1 .*infinite"),
        ("seuclidean", [GOOD, [math.nan, 0]], "item 1 .*NaN"),
        ("seuclidean", [[0, 0], [1, 1e-200]], "column 1 varies too little"),
        (ms.get_metric("minkowski", weights=[1, 2, 3]), [GOOD], "item 0 .*expected 3"),
    ],
)
def test_items_that_one_metric_cannot_take(metric, items, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.Index(items, metric)


@pytest.mark.parametrize(
    ("name", "params", "problem"),
    [
        *(("minkowski", {"p": p}, "p must be") for p in (0, -1, math.nan, "2", None)),
        ("minkowski", {"weights": [1, -1]}, "negative"),
        ("minkowski", {"weights": [1, math.nan]}, "NaN"),
        ("minkowski", {"weights": 2}, "each column"),
        ("minkowski", {"weights": [1], "w": [1]}, "not both"),
        ("seuclidean", {"V": [1, 0]}, "positive"),
        ("mahalanobis", {"VI": np.ones((2, 3))}, "square"),
        ("mahalanobis", {"VI": [[1, 2], [2, 1]]}, "semidefinite"),
        ("mahalanobis", {"VI": np.eye(2), "center": [0]}, "center"),
        ("mahalanobis", {"VI": np.eye(2), "root": 2 * np.eye(2)}, "root needs"),
        ("jensenshannon", {"base": 1}, "base must be"),
        ("great_circle", {"radius": 0}, "radius must be"),
    ],
)
def test_bad_parameters(name, params, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.get_metric(name, **params)


def test_durations_are_no_coordinates_of_a_table():
    index = ms.Index(pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]}), "euclidean")
    with pytest.raises(ms.InvalidTypeError, match="numbers"):
        index.nearest(np.array([1, 2], "timedelta64[s]"))
