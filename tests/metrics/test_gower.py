import collections
import dataclasses
import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import metricspace as ms
from metricspace.testing import Conformance, Scenario

PEOPLE = [(20, "red"), (30, "blue"), (60, "red")]
Named = collections.namedtuple("Named", "age color")


@dataclasses.dataclass
class Person:
    age: int
    color: str


def gower(**params):
    return ms.get_metric("gower", **params)


def distances(index, query):
    """Return the distance to each item, in order of id."""
    found = index.nearest(query, len(index))
    return found.distances[np.argsort(found.ids)].tolist()


def draw(rng, count):
    def sometimes(value):
        return None if rng.random() < 0.15 else value

    return [
        (
            sometimes(int(rng.integers(9))),
            sometimes(rng.normal()),
            sometimes("abc"[rng.integers(3)]),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    "form",
    [tuple, list, Named._make, lambda r: Person(*r), lambda r: {"age": r[0], "color": r[1]}],
)
def test_numbers_count_by_their_range_and_labels_by_equality(form):
    found = ms.Index(map(form, PEOPLE), "gower").nearest(form((30, "red")), 3)
    assert found.ids.tolist() == [0, 2, 1]
    assert found.distances.tolist() == pytest.approx([0.125, 0.375, 0.5])


def test_ignoring_missing_values_follows_gowers_formula():
    rng, weights = np.random.default_rng(0), np.array([1.0, 2.0, 0.5])
    items = draw(rng, 60)
    table = pd.DataFrame(items)
    index = ms.Index(items, gower(weights=weights, missing="ignore"))
    for query in draw(rng, 20):
        terms = np.full(table.shape, np.nan)
        for column in (0, 1):
            if query[column] is not None:
                values = table[column]
                terms[:, column] = abs(values - query[column]) / (values.max() - values.min())
        if query[2] is not None:
            terms[:, 2] = np.where(table[2].isna(), np.nan, table[2] != query[2])
        shared = ~np.isnan(terms) @ weights
        expected = np.divide(
            np.nan_to_num(terms) @ weights, shared, out=np.full(60, np.inf), where=shared > 0
        )
        assert distances(index, query) == pytest.approx(expected)
    assert index.metric.geometry == "symmetric"


def test_by_default_a_missing_value_is_as_far_as_any_could_be():
    index = ms.Index([(0, "a"), (10, "a"), (4, None), (None, "a")], "gower")
    assert distances(index, (None, "a")) == pytest.approx([0.5, 0.5, 0.8, 0.0])
    assert ms.check_metric("gower", draw(np.random.default_rng(0), 40)).ok
    assert index.metric.geometry == "metric"


def test_a_data_frame_may_mix_every_kind_of_column(tmp_path):
    table = pd.DataFrame(
        {
            "age": [20, 60, None],
            "seen": pd.to_datetime(["2020-01-01", "2020-01-05", "2020-01-02"]),
            "town": ["a", None, "a"],
            "member": [True, False, True],
            "visits": pd.array([1, 5, None], dtype="Int64"),
        }
    )
    index, expected = ms.Index(table, "gower"), pytest.approx([0, 1, 2.25 / 5])
    assert distances(index, table.iloc[0]) == expected
    assert distances(index, table.iloc[0].to_dict()) == expected
    assert index.nearest_batch(table[table.columns[::-1]]).ids.tolist() == [0, 1, 2]
    index.save(tmp_path / "index")
    assert distances(ms.load(tmp_path / "index"), table.iloc[0]) == expected


def test_a_categorical_column_of_numbers_holds_labels():
    table = pd.DataFrame({"zip": pd.Categorical([10, 11, 99]), "age": [0, 1, 2]})
    assert distances(ms.Index(table, "gower"), (10, 0)) == [0, 0.75, 1]
    plain = [(10, 0), (11, 1), (99, 2)]
    assert distances(ms.Index(plain, gower(categorical=[0])), (10, 0)) == [0, 0.75, 1]


@pytest.mark.parametrize(
    "kind",
    [
        np.float32,
        decimal.Decimal,
        datetime.timedelta,
        lambda days: datetime.date(2024, 1, 1 + days),
        lambda days: np.datetime64("2024-01-01") + np.timedelta64(days, "D"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_times_and_other_numbers_have_ranges(kind):
    assert distances(ms.Index([(kind(0),), (kind(8),)], "gower"), (kind(2),)) == [0.25, 0.75]


SIZES = ["S", "M", "L", "XL"]
ORDERED = pd.DataFrame({"size": pd.Categorical(["M", "L", "XL"], SIZES, ordered=True)})


@pytest.mark.parametrize(
    ("items", "metric"),
    [
        (ORDERED, "gower"),
        (pa.table(ORDERED), "gower"),
        (pl.DataFrame({"size": SIZES[1:]}, {"size": pl.Enum(SIZES)}), "gower"),
        ([{"size": size} for size in SIZES[1:]], gower(ordered={"size": SIZES})),
    ],
)
def test_ordered_categories_differ_by_rank(items, metric, tmp_path):
    ms.Index(items, metric).save(tmp_path / "index")
    index = ms.load(tmp_path / "index")
    assert distances(index, {"size": "S"}) == pytest.approx([1 / 3, 2 / 3, 1])
    with pytest.raises(ms.InvalidTypeError, match="'size' that is not one of the levels"):
        index.nearest({"size": "XXL"})


def test_iso_dates_in_text_differ_by_their_gap():
    days = [("2024-01-01",), ("2024-01-03T12:00",), ("2024-01-11",)]
    for query in ("2024-01-01", datetime.date(2024, 1, 1)):
        assert distances(ms.Index(days, "gower"), (query,)) == pytest.approx([0, 0.25, 1])
    assert distances(ms.Index(days, gower(categorical=[0])), days[0]) == [0, 1, 1]
    assert distances(ms.Index([*days, ("2024-13-01",)], "gower"), days[0]) == [0, 1, 1, 1]


def test_times_with_and_without_a_zone_are_not_compared():
    zoned = [("2024-01-01T00:00Z",), ("2024-01-01T12:00+02:00",)]
    index = ms.Index(zoned, "gower")
    assert distances(index, ("2024-01-01T00:00-01:00",)) == pytest.approx([0.1, 0.9])
    with pytest.raises(ms.InvalidTypeError, match="field 0 that is a time without a zone"):
        index.nearest((datetime.datetime(2024, 1, 1),))
    with pytest.raises(ms.InvalidTypeError, match=r"item 2 .* without a zone"):
        ms.Index([*zoned, ("2024-01-02",)], "gower")


def test_large_integers_differ_by_their_exact_gap():
    index = ms.Index([(0,), (2**63 + 1,), (2**64,)], "gower")
    assert distances(index, (2**63 + 2,))[1] == 2.0**-64


def test_weights_in_a_series_are_read_by_name(tmp_path):
    weights, table = pd.Series({"color": 3, "age": 1}), pd.DataFrame(PEOPLE, columns=Named._fields)
    by_fields = ms.get_metric("fields", metrics={"age": "l1", "color": "discrete"}, weights=weights)
    for metric, expected in ((gower(weights=weights), [0, 0.8125, 0.25]), (by_fields, [0, 13, 40])):
        ms.Index(table, metric).save(tmp_path / "index")
        assert distances(ms.load(tmp_path / "index"), (20, "red")) == pytest.approx(expected)


def test_the_work_is_linear_in_the_columns():
    class Name(str):
        comparisons = 0
        __hash__ = str.__hash__

        def __eq__(self, other):
            Name.comparisons += 1
            return str.__eq__(self, other)

    names = list(map(Name, range(300)))
    ms.Index([collections.OrderedDict.fromkeys(names, n) for n in range(3)], "gower", "full")
    assert Name.comparisons < 20 * len(names)


def test_ranges_stay_as_learned_through_updates_and_saving(tmp_path):
    index = ms.Index(PEOPLE, "gower")
    index.update(add=[(100, "green")], remove=[0, 2])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index")):
        assert distances(each, (20, "green")) == pytest.approx([0.625, 1.0])
        with pytest.raises(ms.InvalidValueError, match="has 3 values"):
            each.nearest((7, 20, "green"))


def test_an_empty_index_learns_from_its_first_items():
    index = ms.Index([], "gower")
    index.add(PEOPLE)
    assert distances(index, (30, "red")) == pytest.approx([0.125, 0.5, 0.375])


def test_given_ranges_need_no_index():
    metric = gower(columns=["age", "color"], categorical=["color"], ranges={"age": (0, 100)})
    assert metric({"age": 20, "color": "red"}, {"age": 70, "color": "red"}) == 0.25
    with pytest.raises(ms.InvalidValueError, match="learns"):
        gower()((1,), (2,))


@pytest.mark.parametrize(
    ("items", "problem"),
    [
        ([1, 2], "item 0 .* is not a record"),
        ([(1,), ("x",)], "item 1 .* is not a number"),
        ([(1,), (np.inf,)], "item 1 .* is not a finite number"),
        ([(1, 2), (3,)], "item 1 .* has 1 values"),
        ([{"a": 1, "b": 2}, {"a": 2}], "item 1 .* lacks the field 'b'"),
        ([{"a": 1}, {"a": 2, "b": 3}], "item 1 .* has more fields"),
        ([("a",), (["b"],)], "item 1 .* is not hashable"),
    ],
)
def test_a_bad_record_is_named(items, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.Index(items, "gower")


@pytest.mark.parametrize(
    "params",
    [
        {"missing": "drop"},
        {"ranges": {0: (5, 5)}},
        {"ranges": {0: (0, 1)}, "categorical": [0]},
        {"categorical": [9]},
        {"columns": "age"},
        {"columns": 0},
        {"weights": [1]},
        {"weights": [0, 0]},
    ],
)
def test_bad_parameters_are_refused(params):
    with pytest.raises(ms.MetricSpaceError):
        ms.Index(PEOPLE, gower(**params))


class TestGower(Conformance):
    algorithm = "vptree"
    size = 60
    scenarios = (
        Scenario("gower", gower(columns=3, categorical=[2], ranges={0: (0, 8), 1: (-1, 1)}), draw),
    )
