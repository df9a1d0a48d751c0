"""What the estimators do beyond scikit-learn's, and what they do with bad input."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import neighbors
from sklearn.compose import make_column_transformer
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline

import metricspace as ms
from metricspace import learn

LINE = [[0.0], [1.0], [2.0]]


def gap(a, b):
    return abs(a - b)


@pytest.mark.parametrize("form", [list, tuple, iter, np.array, pd.Series])
def test_strings_are_classified(form):
    model = learn.KNeighborsClassifier(1, metric="levenshtein")
    model.fit(form(["cat", "cart", "dog"]), ["pet", "thing", "pet"])
    assert model.predict(form(["carts"])).tolist() == ["thing"]
    assert [each.item() for each in model.kneighbors(["carts"])] == [1, 1]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "ball_tree"])
def test_a_function_sees_only_real_items(algorithm):
    def between_nodes(a, b):
        assert {a, b} <= {0, 1, 3, 7} and type(a) is type(b) is int
        return abs(a - b)

    model = learn.NearestNeighbors(metric=between_nodes, algorithm=algorithm).fit([0, 1, 3, 7])
    assert [each.item() for each in model.kneighbors([3], 1)] == [0, 2]


def test_records_of_numbers_and_categories():
    people = pd.DataFrame({"age": [20, 30, 60], "color": ["red", "blue", "red"]})
    model = learn.NearestNeighbors(n_neighbors=3, metric="gower").fit(people)
    distances, ids = model.kneighbors(pd.DataFrame({"color": ["red"], "age": [30]}))
    assert ids.tolist() == [[0, 2, 1]]
    assert_allclose(distances, [[0.125, 0.375, 0.5]])
    assert model.feature_names_in_.tolist() == ["age", "color"]


def test_a_function_may_handle_nan():
    model = learn.NearestNeighbors(metric=lambda a, b: np.nansum(abs(a - b)))
    assert model.fit([[1, np.nan], [5, 5]]).kneighbors([[2, 9]], 2)[0].tolist() == [[1, 7]]


def test_a_function_gets_floats_from_a_table_and_a_metric_gets_the_rows_as_they_are():
    pixels = np.array([[1], [200]], np.uint8)
    model = learn.NearestNeighbors(metric=lambda a, b: abs(a - b).sum()).fit(pixels)
    assert model.kneighbors(pixels[:1], 2)[0].tolist() == [[0, 199]]
    model.set_params(metric=ms.Metric(lambda a, b: int(a[0] ^ b[0]))).fit(pixels)
    assert model.kneighbors(pixels[:1], 2)[0].tolist() == [[0, 201]]


def test_a_function_gets_tuples_as_tuples_and_a_frames_rows_with_names():
    roads = {(0, 0): 0, (0, 1): 4, (1, 1): 9}
    model = learn.NearestNeighbors(metric=lambda a, b: abs(roads[a] - roads[b])).fit(list(roads))
    assert model.kneighbors([(1, 1)], 2)[0].tolist() == [[0, 5]]
    frame = pd.DataFrame({"x": [1, 5], "y": [9, 0]})
    model.set_params(metric=lambda a, b: abs(a["x"] - b["x"])).fit(frame)
    assert model.kneighbors(frame[:1], 2)[0].tolist() == [[0, 4]]


def test_a_tree_takes_cosine():
    model = learn.NearestNeighbors(metric="cosine", algorithm="ball_tree")
    distances, _ = model.fit([[10, 0], [1, 1], [0, 3]]).kneighbors([[1, 0]], 3)
    assert_allclose(distances, [[0, 0.292893, 1]], atol=1e-6)


def test_jaccard_on_sets_with_an_empty_one():
    model = learn.NearestNeighbors(n_neighbors=3, metric="jaccard", algorithm="full")
    distances, ids = model.fit([set(), {"a", "b"}, {"b", "c"}]).kneighbors([set(), {"a", "b"}])
    assert ids.tolist() == [[0, 1, 2], [1, 2, 0]]
    assert_allclose(distances, [[0, 1, 1], [0, 2 / 3, 1]])
    with pytest.warns(DataConversionWarning, match="give sets of items as sets"):
        model.fit([[4, 7], [7, 9]])


@pytest.mark.parametrize("algorithm", ["auto", "ball_tree"])
def test_a_function_that_is_no_metric_loses_no_neighbor(algorithm):
    model = learn.NearestNeighbors(metric=lambda a, b: (a - b) ** 2, algorithm=algorithm)
    assert model.fit(range(100)).kneighbors([48])[1].tolist() == [[48, 47, 49, 46, 50]]
    assert model.radius_neighbors([48], 4)[1][0].tolist() == [48, 47, 49, 46, 50]


def test_small_gaps_between_large_values():
    model = learn.NearestNeighbors(algorithm="brute").fit(1.7e9 + np.array([[3], [1], [9]]))
    assert [each.tolist() for each in model.kneighbors([[1.7e9]], 2)] == [[[1, 3]], [[1, 0]]]


def test_a_returned_distance_works_as_a_radius():
    model = learn.NearestNeighbors().fit([[1.0, 1, 1], [5, 5, 5]])
    distances, _ = model.kneighbors([[0, 0, 0]], 1)
    assert model.radius_neighbors([[0, 0, 0]], distances[:, 0])[1][0].tolist() == [0]


@pytest.mark.parametrize("algorithm", ["auto", "brute", "kd_tree", "ball_tree"])
@pytest.mark.parametrize("leaf_size", [1, 30])
def test_tied_neighbors_do_not_depend_on_the_algorithm(algorithm, leaf_size):
    model = learn.NearestNeighbors(algorithm=algorithm, leaf_size=leaf_size)
    assert model.fit([[1.0], [-1], [1], [-1], [5]]).kneighbors([[0]], 2)[1].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "model", [learn.KNeighborsClassifier(2), learn.RadiusNeighborsClassifier(20)], ids=repr
)
def test_a_split_vote(model):
    assert model.fit([[0.0], [10]], ["zebra", "ant"]).predict([[1]]).tolist() == ["ant"]
    assert model.set_params(tie_break="nearest").predict([[1]]).tolist() == ["zebra"]


def test_renaming_labels_changes_nothing_when_the_nearest_breaks_ties():
    rng = np.random.default_rng(0)
    X, labels = rng.integers(0, 6, (60, 2)).astype(float), np.arange(60) % 4
    queries, renamed = rng.integers(-3, 9, (80, 2)), np.array([2, 0, 3, 1])
    for model in (
        learn.KNeighborsClassifier(4, tie_break="nearest"),
        learn.RadiusNeighborsClassifier(tie_break="nearest", outlier_label="most_frequent"),
    ):
        expected = renamed[model.fit(X, labels).predict(queries)]
        assert (model.fit(X, renamed[labels]).predict(queries) == expected).all()


def test_an_empty_neighborhood_with_whole_targets_gives_nan():
    model = learn.RadiusNeighborsRegressor(1).fit([[0.0], [1]], [10, 20])
    with pytest.warns(UserWarning, match="no neighbors within specified radius"):
        assert_allclose(model.predict([[50], [0]]), [np.nan, 15])


def test_exact_matches_alone_decide():
    for weights in ("distance", lambda distances: distances**-2):
        model = learn.KNeighborsRegressor(3, weights=weights).fit([[0.0], [0], [1]], [10, 20, 99])
        with np.errstate(divide="ignore"):
            assert model.predict([[0]]).tolist() == [15]


def test_a_query_without_neighbors_needs_an_outlier_label():
    model = learn.RadiusNeighborsClassifier().fit(LINE, ["a", "a", "b"])
    with pytest.raises(ms.InvalidValueError, match=r"No neighbors found for test samples \[1\]"):
        model.predict([[0], [50]])
    model.set_params(outlier_label="unknown").fit(LINE, ["a", "a", "b"])
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict([[0], [50]]).tolist() == ["a", "unknown"]
    for label in (7, ["a", "b"], [["a"]]):
        with pytest.raises(ms.MetricSpaceError, match="outlier_label"):
            model.set_params(outlier_label=label).fit(LINE, ["a", "a", "b"])


def test_infinite_distances_give_no_garbage():
    options = {"n_neighbors": 2, "metric": lambda a, b: gap(a, b) if a * b > 0 else math.inf}
    with pytest.raises(ms.InvalidValueError, match="zero weights"):
        learn.KNeighborsClassifier(weights="distance", **options).fit([1, 2], [0, 1]).predict([-1])
    with pytest.raises(ms.InvalidValueError, match="item 3 has fewer than 2 neighbors"):
        learn.LocalOutlierFactor(**options).fit([1, 2, 3, -1])
    model = learn.LocalOutlierFactor(novelty=True, **options).fit([1, 2, 3])
    assert model.predict([-1, 2]).tolist() == [-1, 1]


@pytest.mark.parametrize("weights", [lambda d: d[:, :1], lambda d: 1.0, lambda d: d * np.nan])
def test_a_bad_weights_function(weights):
    with pytest.raises(ms.InvalidValueError, match="the weights function"):
        learn.KNeighborsRegressor(2, weights=weights).fit(LINE, [1, 2, 3]).predict(LINE)


@pytest.mark.parametrize("cls", [learn.KNeighborsClassifier, learn.RadiusNeighborsRegressor])
@pytest.mark.parametrize(("X", "metric"), [(LINE, "minkowski"), ([0, 1, 2], gap)])
def test_bad_targets_and_predicting_before_fitting(cls, X, metric):
    model = cls(metric=metric)
    for y, problem in [([1, 2], "inconsistent numbers"), ([1, np.nan, 2], "NaN"), (None, "y")]:
        with pytest.raises(ms.InvalidValueError, match=problem):
            model.fit(X, y)
        with pytest.raises(NotFittedError):
            model.predict(X)


def test_more_neighbors_than_items():
    model = learn.NearestNeighbors(n_neighbors=3).fit(LINE)
    with pytest.raises(ms.InvalidValueError, match="n_neighbors <= n_samples_fit"):
        model.kneighbors(LINE, 4)
    with pytest.raises(ms.InvalidValueError, match="n_neighbors < n_samples_fit"):
        model.kneighbors()


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_neighbors": 0},
        {"n_neighbors": 1.5},
        {"weights": "near"},
        {"tie_break": "random"},
        {"n_jobs": 0},
        {"leaf_size": 0},
        {"p": -1},
        {"metric": "levenstein"},
        {"algorithm": "oak"},
        {"metric_params": 3},
        {"cache": "yes"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(ms.MetricSpaceError, match=next(iter(parameters))) as caught:
        learn.KNeighborsClassifier(**parameters).fit(LINE, [0, 1, 1])
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize("items", [["cat", "dog"], [{1}, {2}], pd.Series(["cat", "dog"])])
def test_items_under_the_default_metric_are_told_what_to_name(items):
    with pytest.raises(ms.MetricSpaceError, match="metric='levenshtein' for strings"):
        learn.NearestNeighbors().fit(items)


def test_one_string_is_not_a_collection_of_queries():
    with pytest.raises(ms.InvalidTypeError, match="put it in a list"):
        learn.NearestNeighbors(metric="levenshtein").fit(["a", "b"]).kneighbors("ab", 1)


def test_our_algorithms_refuse_a_metric_that_they_cannot_serve():
    for algorithm in ("vptree", "kd_tree"):
        with pytest.raises(ms.GeometryError):
            learn.NearestNeighbors(metric=gap, algorithm=algorithm).fit([1, 2, 3])


def test_a_frames_columns_must_come_in_the_fitted_order():
    frame = pd.DataFrame({"a": [0.0, 1], "b": [5.0, 0]})
    model = learn.KNeighborsRegressor(1).fit(frame, [1, 2])
    assert model.predict(frame).tolist() == [1, 2]
    with pytest.raises(ms.InvalidValueError, match="same order"):
        model.predict(frame[["b", "a"]])
    model.set_params(metric="levenshtein").fit(["a", "b"], [1, 2])
    assert not hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("model", [learn.KNeighborsRegressor(2), learn.LocalRegressor(None, 2)])
def test_later_changes_to_the_training_data_are_not_seen(model):
    X, y = np.array(LINE), np.array([1.0, 2, 3])
    model.fit(X, y)
    X[:], y[:] = 7, 7
    assert_allclose(model.predict([[0.5]]), [1.5])


def test_a_local_model_is_fitted_on_the_weighted_neighbors():
    rng = np.random.default_rng(1)
    X, y, queries = rng.random((50, 2)), rng.random((50, 2)), rng.random((5, 2))
    distances, ids = neighbors.NearestNeighbors(n_neighbors=8).fit(X).kneighbors(queries)
    expected = [
        Ridge().fit(X[near], y[near], weights / weights.mean()).predict([query])[0]
        for query, near, weights in zip(queries, ids, 1 / distances, strict=True)
    ]
    assert_allclose(learn.LocalRegressor(Ridge(), 8).fit(X, y).predict(queries), expected)


def test_a_local_model_gets_strings_and_frames_as_they_were_given():
    words = ["a" * count + "b" * other for count in range(1, 5) for other in range(3)]
    by_letters = make_pipeline(CountVectorizer(analyzer="char"), LinearRegression())
    model = learn.LocalRegressor(by_letters, 6, metric="levenshtein", algorithm="full")
    model.fit(words, [2 * word.count("a") for word in words])
    assert_allclose(model.predict(iter(["aaaaaab"])), [12])

    frame = pd.DataFrame({"x": np.arange(9.0), "other": np.arange(9.0) % 2}, index=range(9, 0, -1))
    by_name = make_pipeline(make_column_transformer(("passthrough", ["x"])), LinearRegression())
    model = learn.LocalRegressor(by_name, 3).fit(frame, 3 * frame["x"])
    with warnings.catch_warnings(action="error"):
        assert_allclose(model.predict(None), 3 * frame["x"], atol=1e-9)
        assert_allclose(model.predict(frame + 0.5), 3 * frame["x"] + 1.5)


def test_a_local_model_that_takes_no_weights():
    model = learn.LocalRegressor(neighbors.KNeighborsRegressor(1), 2)
    with pytest.raises(ms.InvalidValueError, match="use weights='uniform'"):
        model.fit(LINE, [1, 2, 3])
    assert model.set_params(weights="uniform").fit(LINE, [1, 2, 3]).predict([[1.9]]) == [3]


@pytest.mark.parametrize("training", [list, np.array, pd.DataFrame])
@pytest.mark.parametrize("asked", [["dot"], [["dot"]], pd.DataFrame(["dot"])], ids=type)
def test_a_single_column_of_strings_is_those_strings(training, asked):
    model = learn.NearestNeighbors(n_neighbors=2, metric="levenshtein", algorithm="full")
    distances, ids = model.fit(training([["cat"], ["dog"]])).kneighbors(asked)
    assert (ids.tolist(), distances.tolist()) == ([[1, 0]], [[1, 2]])


def test_sentences_stay_sequences_of_words():
    model = learn.NearestNeighbors(n_neighbors=2, metric="levenshtein", algorithm="full")
    assert model.fit([["a", "cat"], ["dog"]]).kneighbors([["dot"]])[0].tolist() == [[1, 2]]


def test_lists_of_different_lengths_are_baskets():
    model = learn.NearestNeighbors(n_neighbors=2, metric="jaccard", algorithm="full")
    distances, ids = model.fit([[1, 2, 3], [4, 5]]).kneighbors([[4]])
    assert (ids.tolist(), distances.tolist()) == ([[1, 0]], [[0.5, 1]])
