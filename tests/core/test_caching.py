"""The cache saves calls and is never stale."""

import copy
import dataclasses
import sqlite3
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import metricspace as ms
from metricspace.core.cache.keys import Unkeyable, content_key

Pair = namedtuple("Pair", "a b")


@dataclasses.dataclass
class Box:
    content: object


def test_a_repeated_query_is_free_by_default(counted):
    index = ms.Index(range(50), counted)
    assert (index.nearest(7.5).calls, index.nearest(7.5, k=3).calls) == (50, 0)
    assert index.stats == ms.Stats(1, 50, 50, 2)
    uncached = ms.Index(range(50), counted, cache=False)
    assert uncached.nearest_batch([7.5, 7.5]).calls.tolist() == [50, 50]


@pytest.mark.parametrize("metric", ["levenshtein", None])
def test_repeating_pairs_costs_nothing(metric):
    def differing(a, b):
        return sum(x != y for x, y in zip(a, b, strict=True))

    cache = metric and ms.DistanceCache()
    metric = metric or ms.Metric(differing, geometry="metric")
    index = ms.Index(["cat", "cot", "cut", "dog"], metric, cache=cache)
    assert [pair[:2] for pair in index.pairs(1)] == [(0, 1), (0, 2), (1, 2)]
    calls = index.stats.build_calls + index.stats.query_calls
    assert calls <= 6
    assert len(list(index.pairs(1))) == 3
    assert index.stats.build_calls + index.stats.query_calls == calls


def test_content_is_keyed_with_its_types_at_every_depth():
    atoms = [1, 1.0, True, "1", b"1", bytearray(b"1"), np.float64(1), np.int8(1), 0.0, -0.0, None]
    wraps = [
        lambda x: x,
        lambda x: [x],
        lambda x: (x,),
        lambda x: {"k": [x]},
        lambda x: Pair(x, 0),
        lambda x: (x, 0),
        Box,
    ]
    values = [wrap(atom) for wrap in wraps for atom in atoms]
    values += [{1}, {1.0}, frozenset({1}), [[1], 2], [[1, 2]], ["a", "b"], ["a';'b"], 10**5000]
    values += [np.zeros(shape, kind) for shape in (4, (2, 2)) for kind in ("i8", "f8")]
    assert len(set(map(content_key, values))) == len(values)
    assert list(map(content_key, values)) == list(map(content_key, copy.deepcopy(values)))
    cycle = []
    cycle.append(cycle)
    for value in (object(), [len], cycle):
        with pytest.raises(Unkeyable):
            content_key(value)


def test_a_changed_query_is_measured_again():
    class Mutable:
        x = 1

    by_list, query = ms.Index([[1], [5]], lambda a, b: abs(a[0] - b[0])), [1]
    by_object, thing = ms.Index([1, 5], lambda a, b: abs(a.x - b)), Mutable()
    assert (by_list.nearest(query).ids[0], by_object.nearest(thing).ids[0]) == (0, 0)
    query[0] = thing.x = 5
    assert (by_list.nearest(query).ids[0], by_object.nearest(thing).ids[0]) == (1, 1)


def test_a_shared_cache_serves_other_indexes_but_not_other_metrics(counted):
    cache = ms.DistanceCache()
    ms.Index([1, 2, 3], counted, cache=cache).nearest(0)
    assert ms.Index([3, 4, 1], counted, cache=copy.deepcopy(cache)).nearest(0).calls == 1
    for factor in (2, 3):
        scaled = ms.Metric(lambda a, b, factor=factor: factor * abs(a - b), name="same", version=1)
        assert ms.Index([1], scaled, cache=cache).nearest(0).distances[0] == factor
    for p, distance in ((1, 7), (2, 5)):
        index = ms.Index([[3, 4]], ms.get_metric("minkowski", p=p), cache=cache)
        assert index.nearest([0, 0]).distances[0] == distance


def test_directions_are_kept_apart_unless_the_metric_is_symmetric(counted):
    cache = ms.DistanceCache()
    uphill = ms.Metric(lambda a, b: max(b - a, 0))
    assert ms.Index([1, 5], uphill, cache=cache).graph(1).distances.tolist() == [4, 0]
    ms.Index([1, 5], ms.Metric(counted, geometry="symmetric"), "full", cache=cache).graph(1)
    assert counted.calls == 1


def test_a_passed_cache_refuses_what_it_cannot_key():
    things = [object(), object()]
    with pytest.raises(ms.InvalidTypeError, match=r"item 0.*item_key"):
        ms.Index(things, lambda a, b: 1, cache=ms.DistanceCache())
    index = ms.Index(things, lambda a, b: 1, cache=ms.DistanceCache(item_key=things.index))
    assert index.nearest_batch([things[0]] * 2).calls.tolist() == [2, 0]


def test_a_value_cut_short_is_never_stored():
    metric = ms.Metric(
        lambda a, b: abs(a - b), bounded=lambda a, b, limit: min(abs(a - b), limit + 0.5)
    )
    index = ms.Index([1, 10, 20], metric)
    index.nearest(0)
    assert index.nearest(0, k=3).distances.tolist() == [1, 10, 20]


def test_the_cache_is_bounded(counted):
    cache = ms.DistanceCache(max_pairs=25)
    index = ms.Index(range(10), counted, cache=cache)
    index.nearest_batch(np.arange(100) + 0.5)
    assert len(cache) == 20
    ms.Index(range(100), counted, cache=cache).nearest(0.25)
    assert len(cache) <= 25


def test_a_file_is_keyed_by_name_version_and_parameters(tmp_path, counted):
    def calls(**identity):
        cache = ms.DistanceCache(max_pairs=0, path=tmp_path / "cache")
        return ms.Index(range(5), ms.Metric(counted, **identity), cache=cache).nearest(0.5).calls

    assert [calls(name="a", version=1), calls(name="a", version=1)] == [5, 0]
    assert calls(name="b", version=1) == calls(name="a", version=2) == 5
    assert calls(name="a", version=1, params={"p": 1}) == 5
    with pytest.raises(ms.InvalidValueError, match="name and a version"):
        calls(name="a")


def test_another_kind_of_file_is_left_alone(tmp_path):
    (notes := tmp_path / "notes").write_text("my notes " * 50)
    with sqlite3.connect(tmp_path / "other") as other:
        other.execute("CREATE TABLE mine (x)")
    other.close()
    for path in (notes, tmp_path / "other", tmp_path / "no" / "folder"):
        with pytest.raises(ms.StorageError, match=path.name):
            ms.DistanceCache(path=path)
    assert notes.read_text() == "my notes " * 50


RESUMED = """
    import multiprocessing, os, signal, sys, time
    import metricspace as ms

    def job(die_at):
        calls = []

        def distance(a, b):
            calls.append(1)
            if len(calls) == die_at:
                os.kill(os.getpid(), signal.SIGKILL)
            time.sleep(1.1 if len(calls) == die_at - 5 else 0)
            return abs(a - b)

        metric = ms.Metric(distance, name="line", version=1, geometry="metric")
        index = ms.Index(range(300), metric, cache=ms.DistanceCache(path=sys.argv[1]))
        index.nearest_batch([0.5, 99.5])
        print(index.algorithm.name, len(calls), flush=True)

    for group in sys.argv[2:]:
        fork = multiprocessing.get_context("fork")
        jobs = [fork.Process(target=job, args=(int(at),)) for at in group.split(",")]
        [each.start() for each in jobs], [each.join() for each in jobs]
"""


def test_a_killed_build_resumes_and_processes_share_a_file(python, tmp_path):
    algorithm, whole = python(RESUMED, tmp_path / "whole", 0).split()
    resumed = python(RESUMED, tmp_path / "killed", 200, 0).split()
    assert resumed == [algorithm, str(int(whole) - 195)]
    together = python(RESUMED, tmp_path / "shared", "0,0", 0).splitlines()
    assert (len(together), together[-1]) == (3, f"{algorithm} 0")


class Own:
    def __init__(self, *values):
        self.values, self.itself = list(values), self


def test_a_repeated_query_of_ones_own_class_is_free_until_it_changes():
    index = ms.Index([Own(1), Own(5)], lambda a, b: abs(sum(a.values) - sum(b.values)))
    query = Own(2)
    assert [index.nearest(query).calls for _ in range(2)] == [2, 0]
    query.values.append(3)
    assert index.nearest(query).ids.tolist() == [1]
    assert index.nearest(Own(2, 3)).calls == 2  # An equal object may differ by its identity.


def test_an_object_with_hidden_state_is_measured_again():
    class Stack(list):
        pass

    index, query = ms.Index([[1], [5]], lambda a, b: abs(sum(a) - sum(b))), Stack([2])
    assert index.nearest(query).ids.tolist() == [0]
    query.append(3)
    assert index.nearest(query).ids.tolist() == [1]


def test_state_in_a_compiled_class_without_a_constructor_is_not_overlooked():
    import hashlib

    import polars as pl

    index, series = ms.Index(range(9), lambda query, b: abs(query[0] - b), "full"), pl.Series([1])
    assert index.nearest(series).ids == [1]
    series[0] = 7
    assert index.nearest(series).ids == [7]

    index = ms.Index(range(256), lambda query, b: abs(query.state.digest()[0] - b), "full")
    query = Own()
    query.state = hashlib.sha256()
    for _ in range(2):
        query.state.update(b"more")
        assert index.nearest(query).ids == [query.state.digest()[0]]


def test_a_file_from_the_first_release_still_answers_for_a_tables_rows(tmp_path):
    cache = ms.DistanceCache(path=tmp_path / "cache")
    query, item = (
        "2bcf91dd4e123a89d2003d51363a48499c4d66de",
        "ceb860ae22f06da7380dc2744b413d647e082a5c",
    )  # As 0.1.0 keyed them.
    cache.disk.put(bytes.fromhex(query), bytes.fromhex(item), 7.0)
    metric = ms.Metric(lambda a, b: 1 / 0, name="seven", version=1)
    index = ms.Index(pd.DataFrame({"x": [1.5], "name": ["a"]}), metric, "full", cache=cache)
    assert index.nearest(("q", 2, {0.5})).distances.tolist() == [7]


def test_rows_with_times_are_keyed_to_the_nanosecond():
    table = pd.DataFrame({"at": pd.to_datetime([0, 1, 5], unit="ns", utc=True), "gap": pd.NA})
    cache = ms.DistanceCache()

    def apart(a, b):
        return abs(a["at"] - b["at"]).value

    assert ms.distance_matrix(table, apart, cache=cache)[0].tolist() == [0, 1, 5]
    assert len(cache) == 9
