import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.spatial.distance import cdist, pdist, squareform

import metricspace as ms

TABLE = [[0, 1, 3], [1, 0, 2], [3, 2, 0]]


def precomputed(table, **params):
    return ms.get_metric("precomputed", table=table, **params)


@pytest.mark.parametrize("form", [np.asarray, squareform, lambda d: squareform(d).astype("f4")])
@pytest.mark.parametrize("algorithm", ["full", "vptree"])
def test_a_query_is_a_row_number_or_its_own_distances(form, algorithm):
    points, queries = np.random.default_rng(0).integers(9, size=(2, 60, 2))
    metric = precomputed(form(pdist(points, "cityblock")), geometry="metric")
    index, direct = ms.Index(range(60), metric, algorithm), ms.Index(points, "manhattan")
    for ours, theirs in ((range(60), points), (cdist(queries, points, "cityblock"), queries)):
        found, expected = index.nearest_batch(ours, 5), direct.nearest_batch(theirs, 5)
        np.testing.assert_array_equal(found.to_arrays(), expected.to_arrays())


def test_rows_are_queries_and_columns_are_items():
    index = ms.Index(["home"], precomputed([[0, 1], [5, 0]], labels=["home", "hill"]))
    assert index.nearest("hill").distances.tolist() == [5]
    assert index.metric.geometry == "none"


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_it_is_updated_and_saved_as_it_was_given(form, tmp_path):
    values = np.array(TABLE, float)
    table = form(values, copy=False)
    index = ms.Index(["a", "b"], precomputed(table, labels=pd.Index(list("abc"))))
    values.fill(7)
    index.update(add=["c"], remove=[0])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index")):
        found = each.nearest("a", 3)
        assert (found.items, found.distances.tolist()) == (["b", "c"], [1, 3])


@pytest.mark.parametrize(
    ("params", "problem"),
    [
        ({"table": [[0, 1]]}, "square"),
        ({"table": [1, 2]}, "square"),
        ({"table": [["a"]]}, "square"),
        ({"table": [[0, np.nan], [1, 0]]}, r"table\[0, 1\] is nan"),
        ({"table": [[0, 1], [-1, 0]]}, r"table\[1, 0\] is -1"),
        ({"table": [[0, 1], [2, 0]], "geometry": "metric"}, r"table\[1, 0\] is 2"),
        ({"table": TABLE, "labels": ["a", "b", "a"]}, "3 distinct"),
        ({"table": TABLE, "labels": [[1], [2], [3]]}, "hashable"),
    ],
)
def test_a_bad_table_is_refused(params, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        precomputed(**params)


@pytest.mark.parametrize("query", [3, -1, 1.5, True, "a", [1, 2], [1, np.nan, 2], (1, [2], 3)])
def test_a_query_outside_the_table_is_refused(query):
    with pytest.raises(ms.MetricSpaceError, match="the query"):
        ms.Index(range(3), precomputed(TABLE)).nearest(query, 3)


def test_a_data_frames_columns_are_matched_to_its_rows(tmp_path):
    table = pd.DataFrame(TABLE, list("abc"), list("abc"))
    for items, metric in (
        (range(3), precomputed(table[list("cab")])),
        (list("abc"), precomputed(table.loc[list("bca"), list("cab")], labels=list("abc"))),
        (list("abc"), precomputed(pl.from_pandas(table[list("cab")]), labels=list("abc"))),
    ):
        ms.Index(items, metric).save(tmp_path / "index")
        index = ms.load(tmp_path / "index")
        for query in (items[2], table.loc["c", list("bca")]):
            found = index.nearest(query, 3)
            assert (found.ids.tolist(), found.distances.tolist()) == ([2, 1, 0], [0, 2, 3])
    with pytest.raises(ms.InvalidValueError, match="different labels"):
        precomputed(table.rename(columns={"a": "z"}))


@pytest.mark.parametrize("algorithm", ["auto", "full", "vptree"])
def test_mirrored_entries_near_zero_may_differ_by_rounding(algorithm):
    table = np.array([[0, 2.38e-7, 13], [2.06e-7, 0, 13], [13, 13, 0]])
    index = ms.Index(range(3), precomputed(table, geometry="metric"), algorithm)
    assert list(index.pairs(1)) == [(0, 1, 2.06e-7)]
    assert table[0, 1] == 2.38e-7
    table[0, 1] = 0.01
    with pytest.raises(ms.GeometryError):
        precomputed(table, geometry="metric")
