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


def test_a_records_own_containers_are_copied():
    records = [{"tags": {1, 2}}, {"tags": {3}}]
    index = ms.Index(records, ms.get_metric("fields", metrics={"tags": "jaccard"}))
    records[0]["tags"].clear()
    index[0]["tags"].clear()
    assert pickle.loads(pickle.dumps(index)).nearest({"tags": {1, 2}}).distances == [0]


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
