"""What an index holds stays as it was given, and is read as it was meant."""

import collections
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import metricspace as ms

TABLE = pd.DataFrame({"x": [0.0, 10.0], "y": [10.0, 0.0]})


def test_changing_a_returned_item_changes_no_answer():
    index = ms.Index([[0.0, 0.0], [5, 5], [7, 7], [8, 8], [9, 9]], "euclidean")
    for item in (index.nearest([0, 0]).items[0], index[0], next(iter(index))):
        item[0] = 100
    index.remove([2, 3, 4])
    assert list(index.nearest([0, 0])) == [(0, 0, [0, 0])]


@pytest.mark.parametrize("hold", [np.array, pd.DataFrame])
def test_a_cython_function_gets_arrays_that_it_accepts(hold):
    dtw = pytest.importorskip("dtaidistance.dtw")
    series, calls = np.random.default_rng(0).random((12, 6)), []

    def counted(a, b):
        calls.append(1)
        return dtw.distance_fast(a, b)

    index = ms.Index(
        hold(series), ms.Metric(counted, lower_bound=lambda a, b: 0 * dtw.ub_euclidean(a, b))
    )
    expected = [sorted(dtw.distance_fast(a, b) for b in series)[1] for a in series]
    assert index.graph(1).distances == pytest.approx(expected)
    assert index.stats.build_calls + index.stats.query_calls == len(calls)


def test_a_function_that_writes_to_its_arguments_changes_no_item():
    def doubled(row):
        row *= 2
        return row

    def careless(a, b):
        a -= b
        b[:] = 0
        return abs(a).sum()

    points = np.array([[0.0, 0], [1, 1], [5, 5]])
    assert ms.Index(points, careless).graph(1).distances.tolist() == [2, 2, 8]
    index = ms.Index(points, "manhattan", key=doubled)
    assert (index.graph(1).distances.tolist(), index[2].tolist()) == ([4, 4, 16], [5, 5])


def test_a_records_own_containers_are_copied():
    records = [{"tags": {1, 2}}, {"tags": {3}}]
    metric = ms.get_metric("fields", metrics={"tags": "jaccard"})
    index, table = ms.Index(records, metric), ms.Index(pd.DataFrame(records), metric)
    records[0]["tags"].clear()
    index[0]["tags"].clear()
    for each in (index, table):
        assert pickle.loads(pickle.dumps(each)).nearest({"tags": {1, 2}}).distances == [0]


def test_records_may_refer_to_each_other_and_share_a_field():
    picture = np.zeros(10**5)
    records = [{"x": x, "picture": picture} for x in range(2000)]
    for record, following in zip(records, records[1:] + records[:1], strict=True):
        record["next"] = following
    found = ms.Index(records, ms.get_metric("fields", metrics={"x": "l1"})).nearest({"x": 7}, k=2)
    first, second = found.items
    assert (first["x"], first["picture"] is second["picture"]) == (7, True)


@pytest.mark.parametrize("kind", [pd.Series, collections.deque])
def test_other_containers_are_copied(kind):
    rows = [kind([0.0, 1.0]), kind([5.0, 5.0])]
    index = ms.Index(rows, "euclidean")
    rows[0][0] = 100
    assert pickle.loads(pickle.dumps(index)).nearest([0, 1]).distances == [0]


def filled_later():
    index = ms.Index(TABLE.iloc[:0], "euclidean")
    index.add(TABLE.to_numpy())
    return index


@pytest.mark.parametrize(
    "build",
    [
        lambda: ms.Index([TABLE.iloc[0], TABLE.iloc[1][::-1]], "euclidean"),
        lambda: ms.Index(list(ms.Index(TABLE, "euclidean")), "euclidean"),
        filled_later,
    ],
)
def test_names_are_matched_however_the_rows_came(build):
    found = build().nearest(pd.Series({"y": 0, "x": 10}))
    assert (found.ids.tolist(), found.distances.tolist()) == ([1], [0])


@pytest.mark.parametrize("key", [None, lambda row: [row.x, row.y]])
def test_an_added_record_keeps_fields_that_the_table_lacks(key):
    index = ms.Index(TABLE, "euclidean", key=key)
    index.add([added := {"y": 3, "x": 4, "note": "keep"}])
    index.add([[7, 7]])
    index.remove([0, 1])
    for each in (index, pickle.loads(pickle.dumps(index)) if key is None else index):
        assert list(each.nearest([4, 3])) == [(2, 0, added)]


def test_adding_floats_does_not_change_what_a_key_sees(tmp_path):
    def spelled(row):
        return " ".join(map(str, row))

    index = ms.Index(np.array([[1, 2], [3, 4]]), "levenshtein", key=spelled)
    index.add([[0.5, 0.5]])
    index.save(tmp_path / "index")
    assert ms.load(tmp_path / "index", key=spelled).nearest([1, 2]).distances == [0]


def test_learned_parameters_are_saved_or_the_save_is_refused(tmp_path):
    points, path = np.random.default_rng(0).random((30, 2)), tmp_path / "index"
    index = ms.Index(points, unfitted := ms.get_metric("seuclidean"))
    index.remove(0)
    index.save(path)
    assert list(ms.load(path, metric=unfitted).pairs(1)) == list(index.pairs(1))

    ms.Index(points, "gower").save(path)
    with pytest.raises(ms.StorageError, match="same metric"):
        ms.load(path, metric=ms.get_metric("gower", weights=[9, 1]))

    def fit(items):
        spread = np.ptp(items)
        return ms.Metric(lambda a, b: math.dist(a, b) / spread)

    index = ms.Index(points, own := ms.Metric(math.dist, fit=fit))
    index.save(path)
    index.add([[9, 9]])
    with pytest.raises(ms.StorageError, match="cannot hold what"):
        index.save(path)
    assert len(ms.load(path, metric=own)) == 30


@pytest.mark.parametrize("algorithm", ["aesa", "vptree", "pivots"])
def test_pairs_reports_each_distance_in_its_own_direction(algorithm):
    def lopsided(a, b):
        return abs(a - b) * (1 + 1e-12 * (a > b))

    items = np.random.default_rng(0).random(60).tolist()
    index = ms.Index(items, ms.Metric(lopsided, geometry="metric"), algorithm)
    pairs = list(index.pairs(0.3))
    assert pairs == [(i, j, lopsided(items[i], items[j])) for i, j, _ in pairs]
    assert len(pairs) > 500


@pytest.mark.parametrize("unit", ["ns", "s"])
def test_a_table_of_times_alone_is_read_as_times(unit):
    days = pd.to_datetime(["2020-01-01", "2020-01-09", "2020-01-11"]).astype(f"datetime64[{unit}]")
    table = pd.DataFrame({"day": days})
    found = ms.Index(table, "gower").nearest(table.iloc[2], k=3)
    assert found.distances.tolist() == pytest.approx([0, 0.2, 1])


def test_a_key_sees_each_columns_own_type():
    table = pd.DataFrame({"code": [7, 8], "x": [0.5, 1.5]})
    index = ms.Index(table, "levenshtein", key=lambda row: str(row["code"]))
    for queries in ([{"code": 7, "x": 2}], [{"code": 7, "x": 2.5}], table[:1]):
        assert index.nearest_batch(queries).distances.tolist() == [0]


@pytest.mark.parametrize(
    ("metric", "items"),
    [("gower", [(20, "red")]), ("seuclidean", [[1, 2]]), ("mahalanobis", [[1, 2], [3, 5]])],
)
def test_parameters_are_not_learned_from_too_few_items(metric, items):
    with pytest.raises(ms.InvalidValueError, match="start with more"):
        ms.Index([], metric).add(items)


def test_a_precomputed_querys_labels_are_matched():
    table = pd.DataFrame([[0, 1, 3], [1, 0, 2], [3, 2, 0]], list("abc"), list("abc"))
    index = ms.Index(list("abc"), ms.get_metric("precomputed", table=table, labels=list("abc")))
    assert index.nearest(pd.Series({"c": 0, "a": 3, "b": 2}), k=3).items == ["c", "b", "a"]
    assert index.nearest_batch(table[["c", "a", "b"]]).ids.tolist() == [0, 1, 2]


class Slotted:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


def test_changed_objects_are_noticed_at_load(tmp_path):
    things, path = list(map(Slotted, range(500))), tmp_path / "index"
    metric = ms.Metric(lambda a, b: abs(a.x - b.x), geometry="metric")
    ms.Index(things, metric, "vptree").save(path)
    with pytest.raises(ms.StorageError, match="another order"):
        ms.load(path, metric=metric, items=[*things[:3], things[4], things[3], *things[5:]])
    things[3].x = 333.5
    assert ms.load(path, metric=metric, items=things).nearest(things[3]).ids == [3]


def test_many_items_are_taken_by_id_in_their_own_form():
    rows = np.arange(8.0).reshape(4, 2)
    for items, kind in ((rows, np.ndarray), (pd.DataFrame(rows), ms.Frame), (rows.tolist(), list)):
        index = ms.Index(items, "euclidean")
        index.remove([0, 1, 2])
        index.add(items[:1])
        taken = index.take([4, 3, 4])
        assert type(taken) is kind and np.array(taken).tolist() == [[0, 1], [6, 7], [0, 1]]
        with pytest.raises(ms.UnknownIdError):
            index.take([3, 0])
