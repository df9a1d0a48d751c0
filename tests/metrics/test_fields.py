import math

import numpy as np
import pandas as pd
import pytest
from Levenshtein import distance as edits

import metricspace as ms
from metricspace.testing import Conformance, Scenario

PLACES = [
    {"name": "Berlin", "lat": 52.5, "lon": 13.4},
    {"name": "Bern", "lat": 46.9, "lon": 7.4},
    {"name": "Bergen", "lat": 60.4, "lon": 5.3},
]
NAME_AND_PLACE = {"name": "levenshtein", ("lat", "lon"): "great_circle"}
MIXED = {"word": "levenshtein", ("x", "y"): "euclidean", "tags": "jaccard", "kind": "discrete"}
EDITS_IN_PYTHON = ms.Metric(edits, geometry="metric", integer=True)


def fields(metrics, **params):
    return ms.get_metric("fields", metrics=metrics, **params)


def draw(rng, count):
    def record():
        length = rng.choice([0, 2, 3, 5, 70])
        values = {
            "word": "".join(rng.choice(list("ab€"), length)),
            "x": int(rng.integers(4)),
            "y": rng.integers(4) / 3,
            "tags": set(rng.integers(6, size=rng.integers(4)).tolist()),
            "kind": "pq"[rng.integers(2)],
        }
        return {name: None if rng.random() < 0.1 else value for name, value in values.items()}

    return [record() for _ in range(count)]


@pytest.mark.parametrize("form", [list, pd.DataFrame])
def test_the_distance_is_the_weighted_sum(form):
    index = ms.Index(form(PLACES), fields(NAME_AND_PLACE, weights={"name": 100}))
    found = index.nearest({"lon": 13.0, "lat": 52.0, "name": "Berlim"}, 3)
    kilometers = ms.get_metric("great_circle")
    assert found.ids.tolist() == [0, 1, 2]
    assert found.distances.tolist() == [
        100 * edits("Berlim", each["name"]) + kilometers((52, 13), (each["lat"], each["lon"]))
        for each in PLACES
    ]
    assert "compiled" in index.explain()


@pytest.mark.parametrize("missing", [2.5, "ignore"])
def test_compiled_and_python_parts_add_up_alike(missing):
    items, params = draw(np.random.default_rng(0), 50), {"weights": [0.3, 1, 2, 0.7]}
    compiled = ms.Index(items[10:], fields(MIXED, missing=missing, **params))
    python = ms.Index(
        items[10:], fields(MIXED | {"word": EDITS_IN_PYTHON}, missing=missing, **params)
    )
    assert "called in Python" in python.explain()
    for k in (3, 40):
        ours, theirs = (index.nearest_batch(items[:10], k) for index in (compiled, python))
        np.testing.assert_array_equal(ours.to_arrays(), theirs.to_arrays())


@pytest.mark.parametrize(
    ("metrics", "params", "geometry", "integer"),
    [
        ({"a": "euclidean"}, {}, "hilbert", False),
        ({"a": "euclidean"}, {"missing": 1}, "metric", False),
        ({"a": "euclidean", "b": "euclidean"}, {}, "metric", False),
        ({"a": "levenshtein", "b": "discrete"}, {"weights": [2, 3]}, "metric", True),
        ({"a": "levenshtein", "b": "discrete"}, {"weights": [2, 0.5]}, "metric", False),
        ({"a": "levenshtein", "b": "discrete"}, {"missing": "ignore"}, "symmetric", False),
        ({"a": "levenshtein", "b": "cosine"}, {}, "symmetric", False),
        ({"a": "levenshtein", "b": edits}, {}, "none", False),
        ({"a": "levenshtein", "b": edits}, {"weights": {"b": 0}}, "metric", True),
    ],
)
def test_it_declares_no_more_than_its_weakest_part(metrics, params, geometry, integer):
    metric = fields(metrics, **params)
    assert (metric.pruning_geometry, metric.integer) == (geometry, integer)


@pytest.mark.parametrize("gone", [None, math.nan, pd.NA, pd.NaT])
def test_the_three_rules_for_a_missing_value(gone):
    metrics, far = {0: "levenshtein", 1: "euclidean"}, "a" * 9
    priced, ignoring = fields(metrics, missing={0: 3}), fields(metrics, missing="ignore")
    assert [priced((gone, 0), (other, 1)) for other in (far, gone)] == [4, 1]
    assert priced(("b", 0), (far, 0)) == 6  # No farther than by way of a missing value.
    assert ignoring((gone, 0), (far, 5)) == 10
    assert ignoring((gone, 0), (far, gone)) == math.inf
    with pytest.raises(ms.InvalidValueError, match=r"item 1 .* no value for 1"):
        ms.Index([("a", 0), ("a", gone)], priced)


def test_a_price_for_missing_values_keeps_the_triangle_inequality():
    assert ms.check_metric(fields(MIXED, missing=0.5), draw(np.random.default_rng(1), 40)).ok


def test_a_field_may_first_appear_in_an_update(tmp_path):
    index = ms.Index([("a", None)], fields({0: "levenshtein", 1: "jaccard"}, missing=0.75))
    assert index.nearest(("a", {"x"})).distances.tolist() == [0.75]
    index.add([("a", {"x", "y"}), ("a", {"x"})])
    index.remove([2])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index")):
        assert each.nearest(("a", {"x"}), 3).distances.tolist() == [0.5, 0.75]


def test_parts_learn_their_parameters_once(tmp_path):
    index = ms.Index([(0, 0), (2, 20), (4, 40)], fields({(0, 1): "seuclidean"}))
    index.add([(1000, 0)])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index")):
        assert each.nearest((-6, -80)).distances.tolist() == pytest.approx([5])


def test_a_shared_cache_tells_parts_and_weights_apart():
    cache, items = ms.DistanceCache(), [("ab",)]
    metrics = [fields({0: "levenshtein"}), fields({0: "indel"}), fields({0: "indel"}, weights=2)]
    found = [ms.Index(items, metric, cache=cache).nearest(("ac",)) for metric in metrics]
    assert [each.distances[0] for each in found] == [1, 2, 4]


def test_one_part_cannot_hide_anothers_negative_distance():
    index = ms.Index([(0, 0)], fields({0: "euclidean", 1: lambda a, b: -1.0}))
    with pytest.raises(ms.DistanceError):
        index.nearest((5, 0))


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ({"name": "x", "lat": 120, "lon": 0}, "field .'lat', 'lon'. that has the latitude 120"),
        ({"name": 3, "lat": 0, "lon": 0}, "field 'name' that is not a string"),
        ({"name": "x", "lat": 0}, "lacks the field 'lon'"),
        ("Berlin", "is not a record"),
    ],
)
def test_an_error_names_the_field(query, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.Index(PLACES, fields(NAME_AND_PLACE)).nearest(query)


@pytest.mark.parametrize(
    "params",
    [
        {"metrics": {}},
        {"metrics": ["levenshtein"]},
        {"metrics": {"name": "no such metric"}},
        {"weights": {"nmae": 1}},
        {"weights": [1, -1]},
        {"weights": [1, math.nan]},
        {"missing": 0},
        {"missing": "drop"},
    ],
)
def test_bad_parameters_are_refused(params):
    with pytest.raises(ms.MetricSpaceError):
        ms.get_metric("fields", **{"metrics": NAME_AND_PLACE} | params)


class TestFields(Conformance):
    algorithm = "vptree"
    size = 50
    scenarios = (Scenario("mixed", fields(MIXED, weights=[0.3, 1, 2, 0.7], missing=2.5), draw),)


def test_each_field_may_have_its_own_key_and_cap():
    items = [{"name": "ANN", "code": "x"}, {"name": "Bartholomew", "code": " "}]
    for name in ("levenshtein", lambda a, b: ms.get_metric("levenshtein")(a, b)):
        metric = ms.get_metric(
            "fields",
            metrics={"name": name, "code": "discrete"},
            keys={"name": str.casefold, "code": lambda code: code.strip() or None},
            caps={"name": 4, "code": 0.5},
            missing="cap",
        )
        index = ms.Index(items, metric, "full")
        assert index.nearest({"name": "Anna", "code": "x"}, 2).distances.tolist() == [1, 4.5]
        assert index.nearest({"name": None, "code": ""}, 2).distances.tolist() == [4.5, 4.5]
    for bad in ({"missing": "cap"}, {"caps": 0}, {"keys": {"name": 7}}):
        with pytest.raises(ms.MetricSpaceError, match="'name'"):
            ms.get_metric("fields", metrics={"name": "levenshtein"}, **bad)


def test_a_metric_on_records_gets_a_tuple_unless_all_of_it_is_missing():
    text = ms.get_metric("tfidf", weights=[1, 1])
    metric = ms.get_metric("fields", metrics={(0, 1): text}, missing=7)
    index = ms.Index([("maple", "oslo"), (None, None)], metric, "full")
    near, far = index.nearest(("maple", None), 2).distances
    assert (0 < near < 1, far) == (True, 7)


def test_days_are_counted_between_times_of_one_sort():
    index = ms.Index(["2024-02-28", "2024-03-01T12:00"], "days", "full")
    assert index.nearest(np.datetime64("2024-02-29"), 2).distances.tolist() == [1, 1.5]
    for query, problem in ((7, "not a date"), (None, "not a date"), ("2024-01-01T00:00Z", "zone")):
        with pytest.raises(ms.InvalidTypeError, match=problem):
            index.nearest(query)
