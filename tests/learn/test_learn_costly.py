"""The estimators under costly, approximate and signed distances."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import DBSCAN

import metricspace as ms
from metricspace import learn

X, QUERIES = np.random.default_rng(0).normal(size=(2, 600, 3))
QUERIES = QUERIES[:30]
THREADS = set()


def noted(a, b):
    THREADS.add(threading.current_thread().name)
    return abs(a - b).sum()


def test_clones_share_an_executor_and_a_pickle_omits_it():
    with ThreadPoolExecutor(2, "pool") as pool:
        model = clone(learn.NearestNeighbors(n_neighbors=1, metric=noted, executor=pool))
        THREADS.clear()
        ids = model.fit(X[:40]).kneighbors(QUERIES)[1]
        assert THREADS and all(name.startswith("pool") for name in THREADS)
    assert ids.ravel().tolist() == cdist(QUERIES, X[:40], "cityblock").argmin(axis=1).tolist()
    twin = pickle.loads(pickle.dumps(model))
    assert (twin.executor, model.executor) == (None, pool)
    assert twin.kneighbors(QUERIES)[1].tolist() == ids.tolist()


def test_recall_saves_calls():
    model = learn.NearestNeighbors(n_neighbors=1, metric=noted, algorithm="anchors", recall=0.9)
    ids = model.fit(X).kneighbors(QUERIES)[1]
    assert np.mean(ids.ravel() == cdist(QUERIES, X, "cityblock").argmin(axis=1)) >= 0.8
    assert model.index_.stats.query_calls < len(QUERIES) * len(X) / 3


def test_max_calls_caps_each_query():
    model = learn.KNeighborsRegressor(3, metric=noted, max_calls=10).fit(X, X[:, 0])
    assert model.predict(QUERIES).shape == model.predict(QUERIES[:1]).repeat(30).shape
    assert model.index_.stats.query_calls <= 31 * 10
    with pytest.raises(ms.InvalidValueError, match="too few to find 3"):
        model.set_params(max_calls=2).predict(QUERIES[:1] + 1)


def test_distances_may_be_negative():
    products = -QUERIES @ X.T
    model = learn.NearestNeighbors(radius=-4, metric="inner_product", algorithm="full").fit(X)
    assert model.kneighbors(QUERIES, 2)[0] == pytest.approx(np.sort(products)[:, :2])
    assert list(map(len, model.radius_neighbors(QUERIES)[1])) == (products <= -4).sum(1).tolist()
    near = np.where(-X @ X.T <= -7, 0.0, 1.0)
    np.fill_diagonal(near, 0)
    ours = learn.DBSCAN(-7, metric="inner_product", algorithm="full").fit_predict(X)
    assert ours.tolist() == DBSCAN(metric="precomputed").fit_predict(near).tolist()
    for refusing in (learn.LocalOutlierFactor(), learn.KNeighborsRegressor(weights="distance")):
        with pytest.raises(ms.InvalidValueError, match="from 0 up"):
            refusing.set_params(metric="inner_product").fit(X, X[:, 0])
    with pytest.raises(ms.InvalidTypeError, match="from 0 up"):
        learn.NearestNeighbors(radius=-4).fit(X)
