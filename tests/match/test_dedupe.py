import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

import metricspace as ms
from metricspace.match import dedupe, find_groups


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_blanks_pair_with_nothing(library):
    names = [
        "Acme Ltd",
        "",
        None,
        "ACME  Ltd.",
        "QX",
        " ",
        "-",
        "-",
        "Apple Inc",
        "Zebra Inc",
        "QX",
    ]
    table = library({"name": names})
    found = dedupe(table, "name")
    assert type(found) is type(table) and ms.column_names(found) == ("name", "group")
    assert ms.as_table(found)["group"].tolist() == [0, 1, 2, 0, 4, 5, 6, 7, 8, 9, 4]
    assert find_groups(table, "name", metric="levenshtein", max_distance=2).labels[1] == 1


def test_a_blank_name_and_a_shared_town_are_no_duplicate():
    table = {
        "name": [None, None, "Ann Lee", "Ann Lee", "Bob Ray", "Cy Young", "Di Moss"],
        "town": ["York", "York", None, None, "York", "Hull", "York"],
    }
    assert find_groups(table, ["name", "town"]).labels.tolist() == [0, 1, 2, 2, 4, 5, 6]


@pytest.mark.parametrize("metric", ["manhattan", lambda a, b: abs(a - b)])
@pytest.mark.parametrize("limit", [0.01, 0.1])
def test_groups_are_those_of_complete_linkage(metric, limit):
    points = np.random.default_rng(0).random(120)
    points[100:] = points[:20]
    clusters = fcluster(linkage(points[:, None], "complete"), limit, "distance").tolist()
    found = find_groups({"x": points}, "x", metric=metric, max_distance=limit)
    assert found.labels.tolist() == [clusters.index(cluster) for cluster in clusters]


def test_a_distance_that_differs_by_direction_must_be_small_both_ways():
    def uphill(a, b):
        return max(b - a, 0)

    found = find_groups({"x": [0, 1, 9]}, "x", metric=uphill, max_distance=1)
    assert found.labels.tolist() == [0, 0, 2]


def test_groups_stay_within_blocks():
    table = {"name": ["acme", "acme", "Acme", "acme", "acme"], "land": ["a", "b", "a", None, None]}
    found = find_groups(table, "name", by="land")
    assert found.labels.tolist() == [0, 1, 0, 3, 4]
    assert str(found) == "5 rows in 4 groups (2 blank), with metric=tfidf and max_distance=0.5"


def test_many_copies_make_no_square_number_of_pairs():
    labels = find_groups({"name": ["acme", "zebra"] * 20_000}, "name").labels
    assert labels.tolist() == [0, 1] * 20_000


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr("metricspace.match.neighbors.MOST_LINKS", 100)
    with pytest.raises(ms.LimitError, match="lower max_distance"):
        find_groups({"x": np.arange(30.0)}, "x", max_distance=99)


def test_a_group_column_is_never_overwritten():
    with pytest.raises(ms.InvalidValueError, match=r"'group'.*rename it"):
        dedupe(pd.DataFrame({"name": ["a"], "group": [7]}), "name")


def test_a_few_places_far_apart_are_no_duplicates():
    cities = {"lat": [51.5, 48.9, -33.9, 40.7, 51.5], "lon": [-0.1, 2.4, 151.2, -74.0, -0.1]}
    found = find_groups(cities, ["lat", "lon"])
    assert (found.max_distance, found.labels.tolist()) == (0, [0, 1, 2, 3, 0])


@pytest.mark.parametrize("metric", ["manhattan", lambda a, b: abs(a - b)])
def test_large_and_small_blocks_are_each_linked_completely(metric):
    rng = np.random.default_rng(1)
    points, blocks = rng.random(300), rng.integers(-10, 20, 300).clip(0)
    expected = np.arange(300)
    for rows in (np.flatnonzero(blocks == block) for block in range(20)):
        clusters = fcluster(linkage(points[rows, None], "complete"), 0.08, "distance").tolist()
        expected[rows] = rows[[clusters.index(cluster) for cluster in clusters]]
    found = find_groups({"x": points, "b": blocks}, "x", metric=metric, max_distance=0.08, by="b")
    assert found.labels.tolist() == expected.tolist()


@pytest.mark.parametrize("values", [["A1", 17], [b"ab", b"cd"], [("a", "b"), ("c",)]])
def test_many_copies_of_mixed_or_unusual_values_are_not_paired_up(values):
    table = pd.DataFrame({"name": "x", "code": values * 3500})
    found = find_groups(table, ["name", "code"], metric="levenshtein", max_distance=0)
    assert found.labels.tolist() == [0, 1] * 3500
