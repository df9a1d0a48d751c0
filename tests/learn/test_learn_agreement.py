"""The same results as scikit-learn, on data in which no tie decides."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.base import clone
from sklearn.metrics import DistanceMetric

from metricspace import learn

pytestmark = pytest.mark.filterwarnings("ignore")


def bell(distances):
    return 1 / (1 + distances**2)


def scaled_taxicab(a, b, scale):
    return scale * np.abs(a - b).sum()


SEARCHES = [
    {},
    {"algorithm": "brute", "p": 1},
    {"algorithm": "kd_tree", "leaf_size": 1, "p": 3, "n_jobs": 2},
    {"algorithm": "ball_tree", "leaf_size": 4, "p": np.inf},
    {"p": 1.5, "metric_params": {"w": np.array([1.0, 2.0, 0.5])}},
    {"algorithm": "ball_tree", "metric": scaled_taxicab, "metric_params": {"scale": 0.5}},
    {"metric": "precomputed"},
]
GRID = list(enumerate(itertools.product(SEARCHES, ["uniform", "distance", bell], [(), (2,)])))


def drawn(seed, search):
    rng = np.random.default_rng(seed)
    X, queries = rng.random((rng.integers(25, 50), 3)), rng.random((12, 3))
    if search.get("metric") == "precomputed":
        return rng, cdist(X, X), cdist(queries, X)
    return rng, X, queries


def both(name, X, y=None, **parameters):
    # Cloned, because scikit-learn's classifiers write into their metric_params.
    return [clone(getattr(module, name)(**parameters)).fit(X, y) for module in (learn, neighbors)]


def assert_same_graph(ours, theirs):
    assert type(ours) is type(theirs)
    ours, theirs = ours.sorted_indices(), theirs.sorted_indices()
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, atol=1e-7)


@pytest.mark.parametrize(("seed", "case"), GRID)
def test_predictions_and_probabilities(seed, case):
    search, weights, outputs = case
    rng, X, queries = drawn(seed, search)
    labels = rng.choice(["c", "a", "b"], (len(X), *outputs))
    targets = rng.normal(size=labels.shape)
    by_count = {"n_neighbors": rng.integers(1, 9), "weights": weights, **search}
    by_radius = {"radius": rng.uniform(0.2, 0.5), "weights": weights, **search}
    outlier = {"outlier_label": ["most_frequent", "b", "z"][seed % 3]}
    for name, y, parameters in [
        ("KNeighborsClassifier", labels, by_count),
        ("RadiusNeighborsClassifier", labels, by_radius | outlier),
        ("KNeighborsRegressor", targets, by_count),
        ("RadiusNeighborsRegressor", targets, by_radius),
    ]:
        ours, theirs = both(name, X, y, **parameters)
        assert ours.effective_metric_ == theirs.effective_metric_
        assert repr(ours.effective_metric_params_) == repr(theirs.effective_metric_params_)
        for asked in (queries, None):
            if y is targets:
                assert_allclose(ours.predict(asked), theirs.predict(asked), strict=True)
            else:
                assert_array_equal(ours.predict(asked), theirs.predict(asked), strict=True)
                assert_allclose(ours.predict_proba(asked), theirs.predict_proba(asked))


@pytest.mark.parametrize(("seed", "search"), list(enumerate(SEARCHES)))
def test_neighbors_graphs_and_outliers(seed, search):
    _, X, queries = drawn(seed, search)
    ours, theirs = both("NearestNeighbors", X, radius=0.4, **search)
    for asked in (queries, None):
        assert_allclose(ours.kneighbors(asked), theirs.kneighbors(asked))
        found = [each.radius_neighbors(asked, sort_results=True) for each in (ours, theirs)]
        for our_rows, their_rows in zip(*found, strict=True):
            assert our_rows.dtype == object
            for our_row, their_row in zip(our_rows, their_rows, strict=True):
                assert_allclose(our_row, their_row, strict=True)

    for name, mode in itertools.product(
        ["KNeighborsTransformer", "RadiusNeighborsTransformer"], ["distance", "connectivity"]
    ):
        ours, theirs = both(name, X, mode=mode, **search)
        assert_same_graph(ours.transform(queries), theirs.transform(queries))
        assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())

    for contamination in ("auto", 0.2):
        options = {"n_neighbors": 6, "contamination": contamination, **search}
        ours, theirs = both("LocalOutlierFactor", X, novelty=True, **options)
        assert_allclose(ours.negative_outlier_factor_, theirs.negative_outlier_factor_)
        assert_allclose(ours.decision_function(queries), theirs.decision_function(queries))
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        ours, theirs = both("LocalOutlierFactor", X, n_neighbors=4, **search)
        assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_graph_functions(mode, include_self):
    _, X, _ = drawn(0, {})
    options = {"mode": mode, "include_self": include_self, "p": 1}
    for name, size in (("kneighbors_graph", 3), ("radius_neighbors_graph", 0.5)):
        expected = getattr(neighbors, name)(X, size, **options)
        for given in (X, learn.NearestNeighbors(p=1).fit(X)):
            assert_same_graph(getattr(learn, name)(given, size, **options), expected)


NAMES = sorted(set().union(*neighbors.VALID_METRICS.values()) - {"precomputed", "kulsinski"})
PARAMETERS = {
    "mahalanobis": {"VI": np.diag(np.arange(1.0, 13)) + 0.1},
    "pyfunc": {"func": scaled_taxicab, "scale": 2},
    "seuclidean": {"V": np.arange(1.0, 13)},
}


@pytest.mark.parametrize("name", NAMES)
def test_every_metric_name_gives_the_same_distances(name):
    rng = np.random.default_rng(1)
    X = rng.random((30, 2)) if name == "haversine" else rng.integers(0, 3, (30, 12)) / 2
    if name == "nan_euclidean":
        X[::4, 0] = np.nan
    algorithm = "brute" if name in neighbors.VALID_METRICS["brute"] else "ball_tree"
    options = {"metric": name, "metric_params": PARAMETERS.get(name)}
    ours = learn.NearestNeighbors(algorithm="full", **options).fit(X[:20])
    theirs = neighbors.NearestNeighbors(algorithm=algorithm, **options).fit(X[:20])
    assert_allclose(ours.kneighbors(X[20:])[0], theirs.kneighbors(X[20:])[0], atol=1e-12)


@pytest.mark.parametrize("name", ["braycurtis", "dice", "russellrao"])
def test_a_ball_tree_over_what_is_no_metric_still_answers_exactly(name):
    X = np.random.default_rng(2).random((40, 9)) < 0.6
    ours = learn.NearestNeighbors(metric=name, algorithm="ball_tree").fit(X[:30])
    assert_allclose(ours.kneighbors(X[30:])[0], np.sort(cdist(X[30:], X[:30], name))[:, :5])


def test_a_distance_metric_object():
    rng, X, queries = drawn(3, {})
    metric = DistanceMetric.get_metric("minkowski", p=3)
    ours, theirs = both("KNeighborsRegressor", X, rng.random(len(X)), metric=metric)
    assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_cosine_puts_a_row_of_zeros_at_distance_one(form):
    _, X, queries = drawn(4, {})
    X[3] = queries[0] = 0
    ours, theirs = both("NearestNeighbors", form(X), metric="cosine", n_neighbors=len(X))
    assert_allclose(ours.kneighbors(form(queries))[0], theirs.kneighbors(form(queries))[0])
    assert_allclose(ours.kneighbors(None, 2)[0], theirs.kneighbors(None, 2)[0])


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree"])
def test_sparse_rows_and_dense_rows_mix(algorithm):
    _, X, queries = drawn(5, {})
    expected = neighbors.NearestNeighbors().fit(X).kneighbors(queries)
    for stored, asked in itertools.product([np.asarray, sparse.csc_array], repeat=2):
        model = learn.NearestNeighbors(algorithm=algorithm).fit(stored(X))
        assert_allclose(model.kneighbors(asked(queries)), expected)


def test_a_precomputed_sparse_graph():
    _, X, queries = drawn(6, {})
    transformer = learn.KNeighborsTransformer(n_neighbors=7).fit(X)
    graph, asked = transformer.transform(X), transformer.transform(queries)
    ours, theirs = both("NearestNeighbors", graph, metric="precomputed", radius=0.3)
    for rows in (asked.tocoo(), None):
        assert_allclose(ours.kneighbors(rows), theirs.kneighbors(rows))
        assert_same_graph(ours.radius_neighbors_graph(rows), theirs.radius_neighbors_graph(rows))
    with pytest.raises(ValueError, match="9 neighbors per sample are required"):
        ours.kneighbors(asked, 9)


def test_precomputed_ties_go_to_the_lowest_position():
    table = np.random.default_rng(7).integers(0, 3, (20, 20))
    model = learn.NearestNeighbors(metric="precomputed").fit(table)
    assert_array_equal(model.kneighbors(table)[1], np.argsort(table, kind="stable")[:, :5])
    others = table + 9 * np.eye(20)
    assert_array_equal(model.kneighbors()[1], np.argsort(others, kind="stable")[:, :5])


def test_p_in_metric_params_wins_with_a_warning():
    with pytest.warns(SyntaxWarning, match="found in metric_params"):
        model = learn.NearestNeighbors(metric_params={"p": 1}).fit([[0, 0]])
    assert model.kneighbors([[3, 4]], 1)[0].item() == 7
