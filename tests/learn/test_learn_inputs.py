"""The estimators take what scikit-learn's take, and read tables by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.linear_model import Ridge
from sklearn.metrics import DistanceMetric
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import metricspace as ms
from metricspace import learn

X, QUERIES = np.random.default_rng(0).random((2, 30, 3))
Y = X @ [1, -2, 3] + X[:, 0] ** 2


def nearest(model, queries=QUERIES):
    return model.kneighbors(queries, 3)[0]


def by_scipy(metric, **params):
    return np.sort(cdist(QUERIES, X, metric, **params))[:, :3]


def test_a_distance_metric_object_goes_with_any_tree():
    model = learn.NearestNeighbors(metric=DistanceMetric.get_metric("l1"), algorithm="kd_tree")
    np.testing.assert_allclose(nearest(model.fit(X)), by_scipy("cityblock"))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize(
    "fitted",
    [
        neighbors.KDTree,
        neighbors.BallTree,
        lambda X, metric: neighbors.NearestNeighbors(metric=metric).fit(X),
        lambda X, metric: learn.NearestNeighbors(metric=metric).fit(X),
    ],
)
def test_a_tree_or_a_fitted_estimator_brings_its_items_and_metric(fitted, metric):
    model = learn.KNeighborsRegressor().fit(fitted(X, metric=metric), Y)
    np.testing.assert_allclose(nearest(model), by_scipy(metric))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "correlation", "cosine", "canberra"])
@pytest.mark.parametrize("w", [None, np.array([1, 5, 0.1])])
def test_weights_mean_what_they_do_in_scipy(metric, w):
    model = learn.NearestNeighbors(metric=metric, metric_params={"w": w}, algorithm="full").fit(X)
    np.testing.assert_allclose(nearest(model), by_scipy(metric, w=w), atol=1e-12)


@pytest.mark.parametrize("hold", [np.array, pd.DataFrame, np.ndarray.tolist])
def test_timestamps_are_rounded_unless_that_makes_two_equal(hold):
    times = 1_700_000_000_000_000_001 + np.arange(0, 9 * 10**9, 10**9)[:, None] * 7
    theirs = neighbors.NearestNeighbors(algorithm="kd_tree").fit(times)
    ours = learn.NearestNeighbors().fit(hold(times))
    np.testing.assert_array_equal(nearest(ours, hold(times + 999)), nearest(theirs, times + 999))
    with pytest.raises(ms.InvalidValueError, match="column 0 of X has distinct integers"):
        ours.fit(hold(np.vstack([times, times + 1])))


def test_local_models_get_their_weights_with_metadata_routing_on():
    def predict(*steps):
        return learn.LocalRegressor(make_pipeline(*steps)).fit(X, Y).predict(QUERIES[:3])

    expected = predict(StandardScaler(), Ridge())
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(predict(StandardScaler(), Ridge()), expected)
        ridge = Ridge().set_fit_request(sample_weight=True)
        plain, weighted = (StandardScaler().set_fit_request(sample_weight=x) for x in (False, True))
        np.testing.assert_allclose(predict(plain, ridge), expected)
        assert not np.allclose(predict(weighted, ridge), expected)


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_haversine_finds_the_longitude_by_name(hold):
    items = hold({"lon": np.radians([10, 11.5]), "lat": np.radians([61, 60])})
    query = hold({"lon": np.radians([10]), "lat": np.radians([60])})
    distances, ids = learn.NearestNeighbors(metric="haversine").fit(items).kneighbors(query, 1)
    assert (ids.item(), round(distances.item() * 6371, 2)) == (1, 83.39)


def test_columns_that_scikit_learn_does_not_check_are_matched_by_name():
    model = learn.NearestNeighbors().fit(pd.DataFrame(X))
    np.testing.assert_allclose(
        nearest(model, pd.DataFrame(QUERIES)[[2, 0, 1]]), by_scipy("euclidean")
    )
    model.fit(pd.DataFrame(X, columns=list("abc")).to_dict("records"))
    queries = pd.DataFrame(QUERIES, columns=list("abc"))[list("cab")].to_dict("records")
    np.testing.assert_allclose(nearest(model, queries), by_scipy("euclidean"))


def test_precomputed_columns_are_matched_to_the_rows_labels():
    labels = [f"item {n}" for n in range(30)]
    square = pd.DataFrame(cdist(X, X), labels, labels)[labels[::-1]]
    model = learn.NearestNeighbors(metric="precomputed").fit(square)
    _, ids = model.kneighbors(pd.DataFrame(cdist(QUERIES, X), columns=labels)[labels[::-1]], 1)
    assert ids.ravel().tolist() == cdist(QUERIES, X).argmin(axis=1).tolist()
    assert model.kneighbors(None, 1)[0].ravel() == pytest.approx(np.sort(cdist(X, X))[:, 1])


def test_the_recommender_reads_any_table_by_name():
    ratings = {"tea": [5.0, 0], "milk": [4.0, 0], "beer": [0.0, 5]}
    model = learn.NeighborRecommender(algorithm="full").fit(pa.table(ratings))
    assert [each.item for each in model.recommend_batch(pa.table({"tea": [5]}))[0]] == ["milk"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_many_copies_do_not_make_their_neighbors_outliers(metric):
    def scores(kind, copies):
        values = np.r_[[20.0] * copies, np.linspace(19, 21, 40) ** 1.0001, 90][:, None]
        model = kind(metric=metric).fit(
            abs(values - values.T) if metric == "precomputed" else values
        )
        return -model.negative_outlier_factor_

    crowded = scores(learn.LocalOutlierFactor, 25)
    assert crowded[-1] > 50 and crowded[:-1].max() < 2
    few = scores(learn.LocalOutlierFactor, 20)
    np.testing.assert_allclose(few, scores(neighbors.LocalOutlierFactor, 20))
