import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import cluster

import metricspace as ms
from metricspace import learn
from metricspace.learn import components, density


def clumps(rng, count):
    """Clumps of many sizes, near enough for some to touch, with copies and noise."""
    centers, spreads = 10 * rng.random((12, 2)), rng.choice([0.0, 0.02, 0.2, 0.5], (12, 1))
    which = rng.integers(0, 12, count)
    points = centers[which] + spreads[which] * rng.normal(size=(count, 2))
    points[: count // 8] = 10 * rng.random((count // 8, 2))
    return rng.permutation(points)


def assert_as_scikit_learn(X, weights=None, **parameters):
    ours = learn.DBSCAN(**parameters).fit(X, sample_weight=weights)
    theirs = cluster.DBSCAN(**parameters).fit(X, sample_weight=weights)
    assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_array_equal(ours.components_, theirs.components_)


@pytest.fixture(params=["sweep", "crowded", "given up"])
def either_way(request, monkeypatch):
    """Send small data down each road."""
    if request.param == "given up":
        monkeypatch.setattr(density.Clustering, "_looks_crowded", lambda self: False)
    if request.param != "sweep":
        monkeypatch.setattr(density, "_GRACE_PAIRS", -np.inf)
        monkeypatch.setattr(density, "_LINKS_AN_ITEM", 2)
        monkeypatch.setattr(density, "_NEIGHBORS_AT_ONCE", 512)
        monkeypatch.setattr(components, "_FEW_ITEMS", 12)
    else:
        monkeypatch.setattr(density, "_GRACE_PAIRS", np.inf)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize("seed", range(24))
def test_the_same_clusters_as_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = clumps(rng, 400)
    weights = [None, None, rng.integers(1, 4, 400), rng.random(400), rng.normal(1, 2, 400)]
    assert_as_scikit_learn(
        X,
        weights[seed % 5],
        eps=rng.uniform(0.05, 1.2),
        min_samples=int(rng.choice([1, 2, 5, 12, 40, 500])),
        metric=["euclidean", "manhattan", "sqeuclidean"][seed % 3],
    )


@pytest.mark.usefixtures("either_way")
def test_the_radius_is_inclusive():
    grid = np.random.default_rng(0).integers(0, 25, (400, 2)).astype(float)
    assert_as_scikit_learn(grid, eps=2, min_samples=8, metric="manhattan")


@pytest.mark.usefixtures("either_way")
def test_a_metric_learns_from_all_the_items():
    X = clumps(np.random.default_rng(1), 300) * [1, 50]
    expected = cluster.DBSCAN(0.2).fit_predict(X / X.std(axis=0, ddof=1))
    assert_array_equal(learn.DBSCAN(0.2, metric="seuclidean").fit_predict(X), expected)


@pytest.mark.usefixtures("either_way")
def test_strings():
    rng = np.random.default_rng(2)
    words = ["".join(rng.choice(list("abc"), rng.integers(3, 8))) for _ in range(120)]
    distance = ms.get_metric("levenshtein")
    table = ms.Index(words, distance, "full").nearest_batch(words, 120).to_sparse().toarray()
    expected = cluster.DBSCAN(1, min_samples=4, metric="precomputed").fit(table)
    model = learn.DBSCAN(1, min_samples=4, metric=distance, algorithm="full").fit(words)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.components_ == [words[id] for id in expected.core_sample_indices_]


def test_precomputed_distances():
    X = clumps(np.random.default_rng(3), 100)
    assert_as_scikit_learn(cdist(X, X), eps=0.7, metric="precomputed")


def test_memory_does_not_grow_with_the_neighborhoods():
    X = clumps(np.random.default_rng(4), 30_000)
    learn.DBSCAN(1).fit(X[:3000])
    tracemalloc.start()
    labels = learn.DBSCAN(1).fit_predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.min() >= 0
    assert peak < 1000 * len(X), "the neighborhoods alone would take 20,000 bytes an item"


def test_equal_items_form_one_cluster():
    assert not learn.DBSCAN(1e-9).fit_predict(np.zeros((5, 2))).any()
    assert not learn.DBSCAN(1e-9).fit_predict(np.zeros((50_000, 2))).any()


def test_a_function_is_called_once_for_a_pair_and_never_again_with_a_cache():
    calls = []

    def differences(a, b):
        calls.append(frozenset((a, b)))
        return sum(x != y for x, y in zip(a, b, strict=True))

    words = ["cat", "cot", "cut", "dog"]
    model = learn.DBSCAN(1, min_samples=3, metric=differences, cache=ms.DistanceCache())
    for _ in range(2):
        assert model.fit_predict(words).tolist() == [0, 0, 0, -1]
        # One item is measured against itself, to tell a distance from a similarity.
        pairs = [*itertools.combinations(words, 2), ("dog",)]
        assert sorted(calls, key=sorted) == list(map(frozenset, pairs))


def test_a_metric_that_does_not_declare_symmetry_is_refused():
    with pytest.raises(ms.GeometryError, match="DBSCAN needs a symmetric distance"):
        learn.DBSCAN(metric=ms.Metric(lambda a, b: max(a - b, 0))).fit([1, 2, 3])


@pytest.mark.parametrize("weights", [[1, 2], [1, np.nan, 1], [[1], [1], [1]], [0, 0, 0]])
def test_bad_weights(weights):
    with pytest.raises(ms.InvalidValueError, match="weight"):
        learn.DBSCAN().fit(np.eye(3), sample_weight=weights)
