"""One table gives one answer, whichever library holds it and however its columns are ordered."""

import collections
import copy
import datetime
import math
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.learn import NearestNeighbors

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
BIG = 1_700_000_000_000_000_001


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def named_tuples(columns):
    kind = collections.namedtuple("Record", columns)
    return [kind(**record) for record in records(columns)]


def structured(columns):
    arrays = [np.array(values) for values in columns.values()]
    return np.asarray(np.rec.fromarrays(arrays, names=list(columns)))


DOORS = {
    "pandas": lambda columns: pa.table(columns).to_pandas(integer_object_nulls=True),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "nullable pandas": lambda columns: pd.DataFrame({n: pd.array(v) for n, v in columns.items()}),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
    "Arrow stream": lambda columns: pa.table(columns).to_reader(7),
    "structured array": structured,
    "dicts": records,
    "named tuples": named_tuples,
    "Series": lambda columns: [pd.Series(record, dtype=object) for record in records(columns)],
    "Table": ms.as_table,
}
every_door = pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)


def shuffled(columns, rng):
    return {name: columns[name] for name in rng.permutation(list(columns)).tolist()}


def numbers(rng, count):
    return {
        "x": rng.normal(size=count).tolist(),
        "y": rng.integers(50, size=count).tolist(),
        "z": rng.normal(0, 9, count).tolist(),
    }


def places(rng, count):
    return {
        "name": [f"stop {n}" for n in range(count)],
        "stop_lat": rng.uniform(-80, 80, count).tolist(),
        "stop_lon": rng.uniform(-80, 80, count).tolist(),
    }


def mixed(rng, count):
    start = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC)
    steps = [0, 1000, *rng.integers(1000, size=count - 2).tolist()]
    return {
        "id": [*(BIG + step for step in steps[:-1]), None],
        "seen": [
            (start + datetime.timedelta(hours=step)).astimezone(PARIS) for step in steps[::-1]
        ],
        "day": [start.date() + datetime.timedelta(days=n) for n in rng.permutation(steps).tolist()],
        "color": [["red", "blue", None][n % 3] for n in rng.permutation(count)],
    }


def minkowski_by_hand(queries, items):
    return cdist(*(np.array([t[n] for n in "xyz"]).T for t in (queries, items)), w=[1, 0.1, 3])


def great_circle_by_hand(queries, items):
    (lat, lon), (to_lat, to_lon) = (
        np.radians([t["stop_lat"], t["stop_lon"]]) for t in (queries, items)
    )
    lat, lon = lat[:, None], lon[:, None]
    half = (
        np.sin((to_lat - lat) / 2) ** 2
        + np.cos(lat) * np.cos(to_lat) * np.sin((to_lon - lon) / 2) ** 2
    )
    return 2 * 6371 * np.arcsin(np.sqrt(half))


def gower_by_hand(queries, items):
    def between(a, b):
        if a["id"] is None or b["id"] is None:
            known = [each["id"] - BIG for each in (a, b) if each["id"] is not None]
            by_id = max(known[0], 1000 - known[0]) if known else 0
        else:
            by_id = abs(a["id"] - b["id"])
        hours = abs(a["seen"].timestamp() - b["seen"].timestamp()) / 3600
        gaps = by_id + hours + abs((a["day"] - b["day"]).days)
        return (gaps / 1000 + (a["color"] != b["color"])) / 4

    return np.array([[between(a, b) for b in records(items)] for a in records(queries)])


WEIGHTED = {"w": pd.Series({"z": 3, "x": 1, "y": 0.1})}
JOBS = {
    "weighted": (numbers, "minkowski", WEIGHTED, minkowski_by_hand),
    "places": (places, "great_circle", {}, great_circle_by_hand),
    "a field": (
        places,
        "fields",
        {"metrics": {("stop_lon", "stop_lat"): "great_circle"}},
        great_circle_by_hand,
    ),
    "mixed": (mixed, "gower", {}, gower_by_hand),
}


def all_distances(batch):
    distances, ids = batch.to_arrays()
    return np.take_along_axis(distances, ids.argsort(axis=1), axis=1)


@every_door
@pytest.mark.parametrize(("draw", "name", "params", "by_hand"), JOBS.values(), ids=JOBS)
def test_every_door_gives_one_answer(door, draw, name, params, by_hand, tmp_path):
    rng = np.random.default_rng(list(DOORS.values()).index(door))
    items, more, queries = draw(rng, 20), draw(rng, 4), draw(rng, 5)
    expected = by_hand(queries, {column: items[column] + more[column] for column in items})
    metric, others = ms.get_metric(name, **params), rng.permutation(list(DOORS.values()))
    index = ms.Index(door(shuffled(items, rng)), metric, "full")
    index.add(others[0](shuffled(more, rng)))
    index.save(tmp_path / "index")
    copies = index, ms.load(tmp_path / "index"), copy.deepcopy(index)
    for turn, other in enumerate(others):
        found = copies[turn % 3].nearest_batch(other(shuffled(queries, rng)), 24)
        np.testing.assert_allclose(all_distances(found), expected, 1e-9)
    one = {column: values[:1] for column, values in shuffled(queries, rng).items()}
    for query in (records(one)[0], pl.DataFrame(one), DOORS["pandas"](one)):
        assert index.nearest(query).distances == pytest.approx(expected[0].min())

    model = NearestNeighbors(metric=metric, algorithm="full").fit(door(shuffled(items, rng)))
    distances, _ = model.kneighbors(others[1](shuffled(queries, rng)), 20)
    np.testing.assert_allclose(distances, np.sort(expected[:, :20]), 1e-9)


@every_door
def test_columns_keep_their_kinds_and_values(door):
    columns = mixed(np.random.default_rng(0), 5) | {"real": [0.5] * 5, "flag": [True] * 5}
    table = ms.as_table(door(columns))
    assert (table.names, len(table)) == (tuple(columns), 5)
    assert ms.column_names(door(columns)) in (table.names, None)
    assert {name: table[name].tolist() for name in table.names} == columns
    kinds = [table[name].kind for name in table.names]
    assert kinds == ["integer", "time", "time", "text", "real", "boolean"]
    assert table["id"].missing.tolist() == [False] * 4 + [True]
    assert str(table["seen"].values[0].tzinfo) == "Europe/Paris"
    part = table.select(["flag", "id"]).renamed("ab").take(np.array([1]))
    assert (part.names, part.rows().values.tolist()) == (("a", "b"), [[True, BIG + 1000]])


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        (7, "left must be a DataFrame"),
        ({"a": [1], "b": [1, 2]}, "1 values of 'a', but 2 of 'b'"),
        ({"a": "text"}, "'a' is the one value"),
        ([{"a": 1}, {"b": 1}], "row 1 of left .* lacks the field 'a'"),
        (pa.table([[1], [2]], names=["a", "a"]), "cannot be read as a table"),
    ],
)
def test_what_is_no_table_is_refused(given, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.as_table(given, "left")


def test_a_column_that_is_absent_or_repeats_is_refused_when_asked_for():
    frame = pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"])
    assert ms.Index(frame, "euclidean").nearest_batch(frame).distances == [0]
    assert ms.as_table(frame)["b"].tolist() == [3]
    for name, problem in (("a", "repeats"), ("c", r"lacks the column 'c'; it has \['a', 'a', 'b'")):
        with pytest.raises(ms.InvalidValueError, match=problem):
            ms.as_table(frame)[name]


def test_the_first_record_does_not_decide_alone_what_is_measured():
    with pytest.raises(ms.InvalidValueError, match=r"item 1 .* \['y'\], which the first"):
        ms.Index([{"x": 1}, {"x": 2, "y": 3}], "euclidean")
    index = ms.Index(points := [{"x": 1, "y": 2}, {"y": 0, "x": 5}], "euclidean")
    index.add([{"y": 1, "x": 1}])
    assert list(pickle.loads(pickle.dumps(index))) == [*points, {"y": 1, "x": 1}]


def test_named_tuples_are_matched_by_name_or_refused():
    frame = pd.DataFrame({"x": [0, 9], "far off": [9, 0]})
    index = ms.Index(frame, "euclidean")
    assert index.nearest_batch(frame.itertuples(index=False)).ids.tolist() == [0, 1]
    with pytest.raises(ms.InvalidValueError, match="lacks the column 'x'"):
        index.nearest(collections.namedtuple("Other", "a b")(0, 9))


def gap(a, b):
    return abs(int(np.ravel(a)[0]) - int(np.ravel(b)[0]))


@pytest.mark.parametrize(
    "items",
    [
        pd.DataFrame({"a": [BIG, BIG + 99, 0], "b": np.uint64([1, 1, 1])}),
        pd.DataFrame({"a": pd.array([BIG, BIG + 99, None], "Int64")}),
        pl.DataFrame({"a": [BIG, BIG + 99, None]}),
        pa.table({"a": [BIG, BIG + 99, None], "b": [0.5] * 3}),
        pd.Series([BIG, BIG + 99, None], dtype="Int64"),
        pd.Series([BIG, BIG + 99, None], dtype="Int64").astype("category"),
        pl.Series([BIG, BIG + 99, None]),
        pa.array([BIG, BIG + 99, None]),
        np.ma.MaskedArray([BIG, BIG + 99, 0], [False, False, True]),
    ],
    ids=type,
)
def test_large_integers_stay_distinct(items):
    index = ms.Index(items, gap, "full")
    assert index.nearest(index[0], 2, where=[True, True, False]).distances.tolist() == [0, 99]
    with pytest.raises(ms.MetricSpaceError, match=r"item [02] "):
        ms.Index(items, "euclidean")


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float64])
@pytest.mark.parametrize(
    "more", [[2**63 + 1, 5], [2**63 + 1, -5], np.uint64([2**64 - 1]), [BIG, 0.5]]
)
def test_added_integers_are_not_rounded(dtype, more):
    index = ms.Index(np.array([1, 2], dtype), gap, "full")
    index.add(more)
    assert [int(item) for item in index] == [1, 2, *map(int, more)]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_nanoseconds_are_kept(convert, zone):
    times = pd.to_datetime([BIG, BIG + 1, BIG + 4], utc=True).tz_convert(zone)
    table = convert(pd.DataFrame({"at": times}))
    assert ms.as_table(table)["at"].tolist() == list(times)
    assert ms.Index(table, "gower").nearest({"at": times[0]}, 3).distances.tolist() == [0, 0.25, 1]


SHOPS = pd.DataFrame(
    {"name": ["Warsaw", "Berlin", "Gdansk"], "country": ["PL", "DE", "PL"], "x": [0.0, 1, 2]}
)


@pytest.mark.parametrize("labels", [[0, 1, 2], [2, 0, 1], [10, 30, 20], ["c", "a", "b"]])
def test_a_mask_is_matched_by_label(labels, tmp_path):
    shops = SHOPS.set_axis(labels)
    for items in (shops[["x"]], shops["x"]):
        index = ms.Index(items, "euclidean")
        for order in (shops, shops.sort_values("name"), shops.sort_index()):
            assert index.nearest([1], 3, where=order.country == "PL").ids.tolist() == [0, 2]
    index.save(tmp_path / "index")
    for each in (ms.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        try:
            found = each.nearest([1], 3, where=shops.sort_values("name").country == "PL")
            assert found.ids.tolist() == [0, 2]
        except ms.InvalidValueError:
            assert labels != sorted(labels)
        assert each.nearest([1], 3, where=shops.country == "PL").ids.tolist() == [0, 2]


def test_a_mask_whose_labels_cannot_be_matched_is_refused():
    plain, labeled = ms.Index(SHOPS[["x"]].to_numpy(), "l1"), ms.Index(SHOPS[["x"]], "l1")
    assert plain.nearest([1], 3, where=SHOPS.country == "DE").ids.tolist() == [1]
    for index, shops in ((plain, SHOPS.sort_values("name")), (labeled, SHOPS.set_axis([4, 5, 6]))):
        with pytest.raises(ms.InvalidValueError, match="to_numpy"):
            index.nearest([1], where=shops.country == "PL")
    labeled.add(SHOPS[["x"]])
    for renumber in (False, True):
        both = pd.concat([SHOPS, SHOPS], ignore_index=renumber)
        assert labeled.nearest([1], 9, where=both.country == "DE").ids.tolist() == [1, 4]
    with pytest.raises(ms.InvalidTypeError, match="entry 1 is missing"):
        plain.nearest([1], where=pl.Series([True, None, False]))


def test_rows_added_to_an_array_keep_the_names_that_they_are_read_by():
    index = ms.Index(np.array([[0.0, 0.0]]), "great_circle")
    index.add(pd.DataFrame({"lon": [10.0], "lat": [60.0]}))
    index.add([pd.Series({"lon": 20.0, "lat": 50.0})])
    found = pickle.loads(pickle.dumps(index)).nearest_batch([(60, 10), (50, 20)])
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 2], [0, 0])


def test_several_strings_are_not_taken_for_one_item():
    index = ms.Index(["cat", "dog"], "levenshtein")
    with pytest.raises(ms.InvalidTypeError, match="nearest_batch"):
        index.nearest(["dog", "cow"])
    with pytest.raises(ms.InvalidTypeError, match="the string itself"):
        index.add([("maple",)])
    assert index.nearest(["d", "o", "g"]).items == ["dog"]
    for rows in ([("maple",), ("apple",)], np.array([["maple"], ["apple"]])):
        with pytest.raises(ms.InvalidTypeError, match=r"row\[0\]"):
            ms.Index(rows, "levenshtein")
        assert ms.Index(rows, "levenshtein", key=tuple).nearest(["ample"]).distances == [1]


@pytest.mark.parametrize("make", [np.zeros, lambda size: [0] * size])
@pytest.mark.parametrize("metric", ["euclidean", math.dist])
def test_a_generator_may_fill_one_buffer_again(make, metric):
    def rows():
        row = make(2)
        for value in range(3):
            row[0] = value
            yield row

    assert ms.Index(rows(), metric).nearest_batch(rows()).ids.tolist() == [0, 1, 2]
