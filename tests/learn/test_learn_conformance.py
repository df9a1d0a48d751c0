"""scikit-learn's own checks, and life inside its pipelines and searches."""

import collections
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import cluster, manifold, neighbors
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import metricspace as ms
from metricspace import learn

WORDS = [stem + ending for stem in ("walk", "purchas") for ending in ("", "s", "ed", "ing", "er")]
LABELS = np.repeat(["walk", "buy"], 5)

ESTIMATORS = [
    learn.DBSCAN(),
    learn.KNeighborsClassifier(),
    learn.KNeighborsClassifier(metric="precomputed"),
    learn.KNeighborsRegressor(),
    learn.KNeighborsTransformer(),
    learn.LocalOutlierFactor(),
    learn.LocalOutlierFactor(novelty=True),
    learn.LocalRegressor(),
    learn.NearestNeighbors(),
    learn.NeighborRecommender(),
    learn.RadiusNeighborsClassifier(),
    learn.RadiusNeighborsRegressor(),
    learn.RadiusNeighborsTransformer(),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_check_of_scikit_learn_passes(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) >= 35


@pytest.mark.parametrize("name", [n for n in learn.__all__ if hasattr(neighbors, n)] + ["DBSCAN"])
def test_signatures_begin_as_in_scikit_learn(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    theirs = described(cluster if name == "DBSCAN" else neighbors)
    assert described(learn)[: len(theirs)] == theirs


@pytest.mark.parametrize("name", [n for n in learn.__all__ if n[0].isupper()])
def test_methods_and_fitted_attributes_cover_those_of_scikit_learn(name):
    theirs = getattr(neighbors, name, None) or getattr(cluster, name, None)
    assert "{shared}" not in getattr(learn, name).__doc__
    if theirs is not None:
        X = pd.DataFrame(np.random.default_rng(0).random((30, 2)), columns=["a", "b"])
        ours, theirs = (cls().fit(X, np.arange(30) % 2) for cls in (getattr(learn, name), theirs))
        public = {each for each in dir(theirs) if each[0] != "_" and each not in vars(theirs)}
        public |= {each for each in vars(theirs) if each[0] != "_" and each[-1] == "_"}
        assert public <= set(dir(ours))


@pytest.mark.parametrize(
    ("items", "metric"), [(WORDS, "levenshtein"), ([set(word) for word in WORDS], "jaccard")]
)
def test_strings_and_sets_in_searches_and_pickles(items, metric):
    model = learn.KNeighborsClassifier(metric=metric, algorithm="full")
    pipeline = make_pipeline(FunctionTransformer(list), model)
    search = GridSearchCV(pipeline, {"kneighborsclassifier__n_neighbors": [1, 3]}, cv=2)
    restored = pickle.loads(pickle.dumps(search.fit(items, LABELS).best_estimator_))
    assert restored.predict(items).tolist() == LABELS.tolist()
    assert cross_val_score(model.set_params(n_neighbors=1), items, LABELS, cv=2).min() == 1


class CountingDistance:
    def __init__(self):
        self.calls = collections.Counter()

    def __call__(self, a, b, scale=1):
        self.calls[a, b] += 1
        return scale * abs(len(a) - len(b))


@pytest.mark.parametrize("metric_params", [None, {"scale": 2}])
def test_a_grid_search_measures_each_pair_once(metric_params):
    distance, cache = CountingDistance(), ms.DistanceCache()
    model = learn.KNeighborsClassifier(metric=distance, metric_params=metric_params, cache=cache)
    assert clone(model).cache is cache
    GridSearchCV(model, {"n_neighbors": [1, 2, 3]}, cv=5, error_score="raise").fit(WORDS, LABELS)
    assert len(distance.calls) >= 80
    assert set(distance.calls.values()) == {1}


def test_a_shared_cache_tells_parameters_apart():
    model = learn.NearestNeighbors(metric=CountingDistance(), cache=ms.DistanceCache())
    for scale in (1, 3):
        model.set_params(metric_params={"scale": scale}).fit(["a"])
        assert model.kneighbors(["abc"], 1)[0].item() == 2 * scale


@pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")
@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_graphs_of_strings_feed_scikit_learn():
    options = {"metric": "levenshtein", "algorithm": "full"}
    by_radius = learn.RadiusNeighborsTransformer(radius=3, **options)
    by_count = learn.KNeighborsTransformer(n_neighbors=8, **options)
    dbscan = cluster.DBSCAN(3, min_samples=2, metric="precomputed")
    spectral = cluster.SpectralClustering(
        2, affinity="precomputed_nearest_neighbors", n_neighbors=4, random_state=0
    )
    for pipeline in (make_pipeline(by_radius, dbscan), make_pipeline(by_count, spectral)):
        labels = pipeline.fit_predict(WORDS)
        assert ((labels == labels[0]) == (LABELS == "walk")).all()
    tsne = manifold.TSNE(metric="precomputed", init="random", perplexity=2, max_iter=250, n_jobs=1)
    assert np.isfinite(make_pipeline(by_count, tsne).fit_transform(WORDS)).all()


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_graphs_follow_the_configured_sparse_interface():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(learn.kneighbors_graph([[0.0], [1.0]], 1), sparse.csr_array)
    assert isinstance(learn.kneighbors_graph([[0.0], [1.0]], 1), sparse.csr_matrix)


def test_the_local_model_can_be_tuned():
    X = np.linspace(0, 1, 20)[:, None]
    search = GridSearchCV(learn.LocalRegressor(Ridge(), 4), {"estimator__alpha": [9, 1e-9]}, cv=2)
    assert search.fit(X, 3 * X.ravel()).best_params_ == {"estimator__alpha": 1e-9}


def test_a_missing_extra_names_its_command():
    program = "import sys; sys.modules['sklearn'] = None; import metricspace.learn"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'pip install ".[learn]"' in result.stderr
