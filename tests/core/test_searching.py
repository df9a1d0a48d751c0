"""What a search returns, and what it refuses."""

import logging
import math
import pickle
import time

import numba
import numpy as np
import pandas as pd
import pytest

import metricspace as ms
from metricspace.core.runtime import limits, progress

POINTS = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 2.0], [5.0, 5.0]])
ALGORITHMS = ["auto", "full", "vptree", "kdtree"]


def line(function=lambda a, b: abs(a - b), **declared):
    return ms.Metric(function, geometry="metric", **declared)


def test_a_result_has_arrays_items_and_neighbors():
    found = ms.Index(["cat", "cart", "dog"], "levenshtein", "full").nearest("carts", k=2)
    assert (found.ids.dtype, found.distances.dtype) == (np.int64, np.float64)
    assert (found.items, found.calls) == (["cart", "cat"], 3)
    assert list(found) == [(1, 1.0, "cart"), (0, 2.0, "cat")]
    assert (found[-1].item, found[:1].items) == ("cat", ["cart"])
    assert list(pickle.loads(pickle.dumps(found))) == list(found)


def test_a_batch_is_flat_and_converts():
    index = ms.Index(POINTS, "euclidean")
    distances, ids = index.nearest_batch([[0, 0], [5, 4]], 2).to_arrays()
    assert ids.tolist() == [[0, 1], [3, 2]]
    assert distances[:, 0].tolist() == [0, 1]
    batch = index.within_batch([[1, 0], [9, 9], [0, 2]], 1)
    assert (batch.offsets.tolist(), batch.ids.tolist()) == ([0, 2, 2, 3], [1, 0, 2])
    sparse = batch.to_sparse()
    assert sparse.shape == (3, 4)
    assert (sparse.indices.tolist(), sparse.data.tolist()) == ([1, 0, 2], [0, 1, 0])
    assert pickle.loads(pickle.dumps(batch))[-1].items[0].tolist() == [0, 2]
    with pytest.raises(ms.InvalidValueError, match="differ in length"):
        batch.to_arrays()
    assert len(index.nearest_batch([])) == 0
    assert [found.ids.tolist() for found in batch[::-2]] == [[2], [1, 0]]


def test_numbers_may_be_written_in_any_usual_way():
    index = ms.Index(POINTS, "euclidean", expected_queries=1e6)
    assert [len(index.within([0, 0], radius)) for radius in (np.array(1), 10**400)] == [2, 4]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_boundaries_and_ties(algorithm):
    def index(items):
        return ms.Index(items, "euclidean", algorithm)

    tied = index([1, -1, 1, -1, 5])
    assert tied.nearest(0, k=2).ids.tolist() == [0, 1]
    assert tied.nearest(0, k=2, ties=True).ids.tolist() == [0, 1, 2, 3]
    assert len(index([0, 1]).nearest(0, k=3)) == 2
    assert index([0, 2, 2, 7]).within(1, 1).ids.tolist() == [0, 1, 2]
    cube = index([(1, 1, 1), (5, 5, 5)])
    assert cube.within((0, 0, 0), cube.nearest((0, 0, 0)).distances[0]).ids.tolist() == [0]
    times = index(1.7e9 + np.array([3.0, 1.0, 9.0])).nearest(1.7e9, k=2)
    assert (times.ids.tolist(), times.distances.tolist()) == ([1, 0], [1, 3])


@pytest.mark.parametrize("algorithm", ["auto", "vptree", "kdtree"])
def test_a_million_equal_items_build_search_and_save(algorithm, tmp_path):
    items = np.append(np.full(10**6, 7.0), 8.0)
    ms.Index(items, "euclidean", algorithm).save(tmp_path / "equal")
    index = ms.load(tmp_path / "equal")
    assert list(index.nearest(8)) == [(10**6, 0.0, 8.0)]
    assert index.nearest(6, k=3).ids.tolist() == [0, 1, 2]


def test_large_uneven_batches_match_a_sort():
    rng = np.random.default_rng(0)
    points, queries = rng.random((3000, 2)) ** 3, rng.random((2000, 2)) ** 3
    table = np.sqrt(np.square(queries[:, None] - points).sum(axis=2))
    batch = ms.Index(points, "euclidean", workers=3).within_batch(queries, 0.3)
    rows, ids = np.nonzero(table <= 0.3)
    assert len(ids) > 10**6
    assert (batch.ids == ids[np.lexsort((ids, table[rows, ids], rows))]).all()


def test_an_undeclared_function_is_scanned():
    index = ms.Index(range(100), lambda a, b: (a - b) ** 2)
    # The one call is from an item to itself, which shows that the function is no similarity.
    assert (index.algorithm.name, index.stats.build_calls) == ("full", 1)
    assert index.nearest(48, k=5).items == index.within(48, 4).items == [48, 47, 49, 46, 50]
    with pytest.raises(ms.GeometryError, match="geometry='metric'"):
        ms.Index(range(100), lambda a, b: (a - b) ** 2, "vptree")


def test_a_false_declaration_is_shown():
    with pytest.raises(ms.GeometryError, match=r"triangle.*item \d+"):
        ms.Index(range(100), line(lambda a, b: (a - b) ** 2))


def test_a_function_decides_about_nan():
    def present(a, b):
        return np.nansum(np.abs(np.subtract(a, b)))

    found = ms.Index(np.array([[1, np.nan], [5, 5]]), present).nearest((2, 9), k=2)
    assert found.distances.tolist() == [1, 7]


@pytest.mark.parametrize("cache", [None, False])
def test_counts_equal_a_counter_in_the_function(counted, cache):
    index = ms.Index(range(1000), line(counted), cache=cache)
    found = index.nearest(500.25)
    assert found.ids.tolist() == [500]
    assert found.calls == index.stats.query_calls < 50
    index.nearest_batch([1.5, 7.5], 3)
    index.graph(2)
    assert index.stats.build_calls + index.stats.query_calls == counted.calls
    assert index.stats.queries == 1003


def test_key_and_prepare_run_once_and_results_hold_originals():
    keyed, prepared, words = [], [], ["Apple", "BANANA", "cherry"]
    metric = ms.Metric(lambda a, b: len(a ^ b), prepare=lambda s: prepared.append(s) or set(s))
    index = ms.Index(words, metric, key=lambda word: keyed.append(word) or word.lower())
    assert index.nearest("bAnana").items == ["BANANA"]
    assert keyed == [*words, "bAnana"]
    assert prepared == [word.lower() for word in keyed]


def test_items_need_no_hash_order_or_equality():
    class Bare:
        __hash__ = __eq__ = None

        def __init__(self, x):
            self.x = x

    items = [Bare(x) for x in range(60)]
    index = ms.Index(iter(items), line(lambda a, b: abs(a.x - b.x)), "vptree")
    assert index.nearest(Bare(7.2)).items[0] is items[7]


def test_the_collection_is_copied_and_rows_are_read_only():
    points, sets = POINTS.copy(), [{1, 2}, {3}]
    index, by_sets = ms.Index(points, "euclidean"), ms.Index(sets, "jaccard")
    points[0] = 99
    sets[0].clear()
    assert index.nearest([0, 0]).distances.tolist() == [0]
    assert list(by_sets.nearest({1, 2})) == [(0, 0.0, {1, 2})]
    for row in (index[0], index.nearest([0, 0]).items[0], pickle.loads(pickle.dumps(index))[0]):
        with pytest.raises(ValueError, match="read-only"):
            row[0] = 1


def test_dataframe_rows_are_matched_by_name_and_numbered_by_position():
    frame = pd.DataFrame(POINTS, columns=["x", "y"], index=[40, 30, 20, 10])
    index = ms.Index(frame, "euclidean")
    assert index.nearest_batch(frame[["y", "x"]]).ids.tolist() == [0, 1, 2, 3]
    for query in ({"y": 2, "x": 0}, pd.Series({"y": 2, "x": 0}), (0, 2), frame.iloc[[2], ::-1]):
        assert index.nearest(query).ids.tolist() == [2]
    assert (index[2]["y"], index[2].y, index[2][1]) == (2, 2, 2)
    assert index[index.add(pd.DataFrame({"y": [7], "x": [8]}))[0]].tolist() == [8, 7]
    with pytest.raises(ms.InvalidValueError, match="lacks the column 'y'"):
        index.nearest({"x": 0, "z": 2})
    people = pd.DataFrame({"name": ["ann", "bob"], "id": [2**60 + 1, 2], "score": [0.5, 1.0]})
    by_name = ms.Index(people, "levenshtein", key=lambda row: row["name"])
    assert by_name.nearest({"name": "an"}).items[0].id == 2**60 + 1


def test_a_predicate_is_asked_only_about_items_that_the_search_meets():
    asked, points = [], np.arange(20_000.0)[:, None]
    index = ms.Index(points, "euclidean", "kdtree")
    found = index.nearest([100.2], 2, where=lambda row: asked.append(row) or row[0] % 2)
    assert found.ids.tolist() == [101, 99]
    assert len(asked) < 100


def test_a_rare_filter_measures_only_what_it_keeps(counted):
    index = ms.Index(range(2000), line(counted), "vptree", cache=False)
    assert index.nearest(0, where=np.arange(2000) % 500 == 499).calls == 4


@pytest.mark.parametrize("returns", [np.float64, np.float32, np.int32, np.bool_])
def test_a_jitted_function_runs_by_address(returns):
    function = numba.njit(lambda a, b: returns(abs(a[0] - b[0]) + abs(a[1] - b[1])))
    index = ms.Index(POINTS.astype(int), function)
    expected = sorted(float(function(np.array([0.5, 2]), row)) for row in POINTS)
    assert index.nearest([0.5, 2], k=4).distances.tolist() == expected
    assert "compiled" in index.explain()
    with pytest.raises(ms.InvalidTypeError, match="row of 2 numbers"):
        index.nearest([1.0])


def test_jitted_functions_with_signatures_errors_and_other_items():
    @numba.njit("f8(f4[:], f4[:])")
    def picky(a, b):
        if a[0] < 0:
            raise ZeroDivisionError("mine")
        return abs(a[0] - b[0])

    index = ms.Index(POINTS.astype(np.float32), picky)
    with pytest.raises(ZeroDivisionError, match="mine"):
        index.nearest([-1, 0])
    assert index.nearest([4, 0]).ids.tolist() == [3]
    assert ms.Index([1, 5, 9], numba.njit(lambda a, b: abs(a - b))).nearest(6).items == [5]


@pytest.mark.parametrize("value", [math.nan, -0.5, None, "1", 1j, [1, 2], np.timedelta64(1, "D")])
def test_a_bad_distance_names_the_item(value):
    index = ms.Index(["fine", "odd"], lambda a, b: value if b == "odd" else 1)
    with pytest.raises(ms.DistanceError, match=r"the query \('q'\) to item 1 \('odd'\)"):
        index.nearest("q")


def test_whole_numbers_that_a_float_rounds_are_not_pruned_without_slack():
    nanoseconds = [0, *range(2**60, 2**60 + 3000, 30)]
    with pytest.raises(ms.DistanceError, match="leave out integer=True"):
        ms.Index(nanoseconds, line(integer=True), "aesa")
    index = ms.Index(nanoseconds, line(), "aesa")
    assert [index.nearest(time + 1).items[0] for time in nanoseconds] == nanoseconds


def test_rounding_below_zero_and_infinity_are_distances():
    found = ms.Index([math.inf, -1e-9, -0.0], lambda a, b: b).nearest(None, k=3)
    assert (found.ids.tolist(), str(found.distances.tolist())) == ([1, 2, 0], "[0.0, 0.0, inf]")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: ms.Index([(0, 0), (math.nan, 0), (0, 1)], "euclidean"), "item 1"),
        (lambda _: ms.Index([(0, 0), (1, 1), (0,)], "euclidean"), "item 2"),
        (lambda _: ms.Index(["a", 3], "levenshtein"), "item 1"),
        (lambda _: ms.Index("word", "levenshtein"), "single string"),
        (lambda _: ms.Index(7, "euclidean"), "iterable"),
        (lambda _: ms.Index([1], 7), "metric must be"),
        (lambda _: ms.Index([1], "euclidean", workers=0), "workers"),
        (lambda _: ms.Index([1], "euclidean", cache="yes"), "cache must be"),
        (lambda _: ms.Index([1], "euclidean", key="x"), "key must be"),
        (lambda _: ms.Metric(max, geometry="euclid"), "geometry must be one of"),
        (lambda index: index.nearest([1, 2, 3]), "the query"),
        (lambda index: index.nearest("ab"), "the query"),
        (lambda index: index.nearest_batch([[0, 0], [0, math.inf]]), "query 1"),
        (lambda index: index.nearest_batch("ab"), "single string"),
        (lambda index: index.nearest([0, 0], k=0), "k must be at least 1"),
        (lambda index: index.nearest([0, 0], k=1.5), "k must be a whole number"),
        (lambda index: index.within([0, 0], -1), "radius must be 0 or more"),
        (lambda index: index.within([0, 0], math.nan), "radius must be 0 or more"),
        (lambda index: index.within_batch([[0, 0]], [1, 2]), "one for each"),
        (lambda index: index.nearest([0, 0], where=[0, 1, 2, 3]), "boolean mask"),
        (lambda index: index.nearest([0, 0], where=[True]), "next_id = 4"),
        (lambda index: index.nearest([0, 0], where=[[True], [True, False]]), "boolean mask"),
        (lambda index: index.within_batch([[0, 0]] * 2, [1, [2, 3]]), "one for each"),
        (lambda index: index.remove([1, [2]]), "ids must be whole numbers"),
        (lambda index: index.save(None), "path must be"),
        (lambda _: ms.load(0), "path must be"),
        (lambda index: index.graph(), "either k"),
        (lambda index: index[4], "no stored item has the id 4"),
        (lambda index: index[-1], "no stored item has the id -1"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ms.MetricSpaceError, match=message):
        call(ms.Index(POINTS, "euclidean"))


def test_a_result_too_large_for_memory_is_refused(monkeypatch):
    points = np.zeros((10**6, 1))
    index = ms.Index(points, "euclidean", "full")
    with pytest.raises(ms.TooLargeError, match="1,000,000,000,000 neighbors"):
        index.nearest_batch(points, k=10**6)
    monkeypatch.setattr(limits, "available_bytes", lambda: 10**9)
    with pytest.raises(ms.TooLargeError):
        ms.Index(points[:20_000], "euclidean", "full").within_batch(points, 1)


def test_max_build_calls_is_never_passed(counted):
    with pytest.raises(ms.LimitError, match="max_build_calls=500"):
        ms.Index(range(400), line(counted), "vptree", max_build_calls=500)
    assert counted.calls <= 500
    index = ms.Index(range(50), line(), "vptree", max_build_calls=500)
    index.add(range(50, 400))
    assert index.stats.build_calls <= 500
    assert index.nearest(333.3).items == [333]


def test_long_work_is_logged_with_its_calls(monkeypatch, caplog):
    monkeypatch.setattr(progress, "LONG_SECONDS", 1e-9)
    with caplog.at_level(logging.WARNING, "metricspace"):
        ms.Index(np.arange(500), "euclidean", "full").nearest_batch(np.arange(10))
    assert "Searching will take about 5,000 distance calls" in caplog.text


def test_progress_is_silent_unless_watched_or_asked_for(capsys):
    def slow(a, b):
        time.sleep(0.02)
        return 1

    ms.Index([0], slow).nearest_batch(range(40))
    assert capsys.readouterr().err == ""
    ms.Index([0], slow, progress=True).nearest_batch(range(2))
    assert "Searching" in capsys.readouterr().err


def test_check_metric_shows_a_violation():
    report = ms.check_metric(lambda a, b: (a - b) ** 2, [0, 1, 2])
    assert (report.ok, report.rule, report.items) == (False, "triangle", (0, 1, 2))
    assert ms.check_metric(lambda a, b: max(a - b, 0), [0, 1]).rule == "symmetry"
    assert ms.check_metric(lambda a, b: 1, [0, 1]).rule == "identity"
    assert ms.check_metric(lambda a, b: math.nan, [0, 1]).rule == "value"
    assert ms.check_metric(line(integer=True), [0, 0.5]).rule == "integer"
    assert ms.check_metric(line(lower_bound=lambda a, b: 1), [0, 5]).rule == "lower_bound"
    corners = [(0, 0), (0, 1), (1, 0), (1, 1)]
    manhattan = ms.Metric(lambda a, b: abs(a[0] - b[0]) + abs(a[1] - b[1]), geometry="hilbert")
    assert ms.check_metric(manhattan, corners).rule == "hilbert"
    assert ms.check_metric("euclidean", np.random.default_rng(0).random((500, 3))).ok
    assert ms.check_metric("euclidean", []).ok


def test_stop_iteration_from_a_users_function_is_an_error_like_any_other():
    def first(words):
        return next(word for word in words if word)

    good, bad = [["ann"], ["bob"]], [["ann"], [""], ["bob"]]
    prepared = ms.Metric(lambda a, b: a != b, prepare=first)
    for call in (
        lambda: ms.Index(bad, "levenshtein", key=first),
        lambda: ms.Index(good, "levenshtein", key=first).nearest_batch(bad),
        lambda: ms.Index(bad, prepared),
        lambda: ms.Index(good, prepared).nearest_batch(bad),
        lambda: ms.Index(good, lambda a, b: len(first(a))).within_batch(bad, 9),
    ):
        with pytest.raises(StopIteration):
            call()


def test_one_long_query_is_logged_while_it_runs(monkeypatch, caplog):
    def slow(a, b):
        if caplog.records:
            raise KeyboardInterrupt
        time.sleep(0.01)
        return 1.0

    monkeypatch.setattr(progress, "_LAP_STEPS", 1)
    with pytest.raises(KeyboardInterrupt):
        ms.Index(range(10_000), slow).nearest(0)
    assert "10,000 distance calls" in caplog.text


@pytest.mark.parametrize("max_calls", [None, 99])
@pytest.mark.parametrize(
    "odd", [np.ma.masked, np.complex128(1 + 2j), np.timedelta64(3, "ns"), -(10**400)], ids=type
)
def test_one_odd_value_among_floats_is_no_distance(odd, max_calls):
    index = ms.Index(range(40), lambda _, item: odd if item == 20 else 7.0, "full")
    with pytest.raises(ms.DistanceError, match="to item 20"):
        index.nearest(1, max_calls=max_calls)


def test_an_empty_index_waits_for_the_kernel_of_a_metric_that_learns():
    index = ms.Index([], "gower", "fieldwise")
    index.add([(20, "red"), (30, "blue")])
    assert index.nearest((29, "blue")).ids.tolist() == [1]
