import csv
import io
import json
import math
import sys

import attrs
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.algorithms.full import FullSearch
from metricspace.bench import check_plot_path, compare, text
from metricspace.probe import offer

ITEMS, QUERIES = list(range(0, 300, 3)), [1.0, 100.4, 250.0, 1.0]
on_a_line = ms.Metric(lambda a, b: abs(a - b), name="line", geometry="metric")


@pytest.fixture(scope="module")
def comparison():
    return compare(iter(ITEMS), iter(QUERIES), on_a_line, k=2)


def test_every_installed_algorithm_is_run_or_skipped_with_a_reason(comparison):
    ran = [result.algorithm for result in comparison]
    assert sorted([*ran, *comparison.skipped]) == ms.list_algorithms()
    assert {"full", "aesa", "orchard", "annulus", "balltree", "vptree"} <= set(ran)
    assert "integer=True" in comparison.skipped["bktree"]
    assert comparison.ok


def test_the_figures_are_those_of_an_uncached_index(comparison):
    for result in comparison:
        index = ms.Index(ITEMS, on_a_line, result.algorithm, cache=False)
        calls = index.nearest_batch(QUERIES, 2).calls
        assert result.build_calls == index.stats.build_calls
        assert (result.query_calls, result.query_calls_deviation) == (calls.mean(), calls.std())
        assert result.memory_bytes == index.table_bytes
    assert comparison["full"].query_calls == len(ITEMS)
    assert comparison["aesa"].memory_bytes == pytest.approx(4 * 4950, abs=64)


def test_configured_algorithms_are_labeled_by_what_differs():
    chosen = [ms.get_algorithm("balltree", leaf_size=3), "balltree", "auto"]
    labels = [result.algorithm for result in compare(ITEMS, QUERIES, on_a_line, chosen, radius=7)]
    assert labels[:2] == ["balltree(leaf_size=3)", "balltree"]
    assert labels[2].startswith("auto: ")


def test_an_algorithm_past_a_limit_is_skipped():
    limited = compare(ITEMS, QUERIES, on_a_line, max_build_calls=1000)
    assert "max_build_calls" in limited.skipped["aesa"]
    assert "annulus" in limited


@pytest.mark.parametrize(
    ("name", "error"), [("bktree", ms.GeometryError), ("aeso", ms.UnknownNameError)]
)
def test_a_bad_choice_is_refused_before_any_call(name, error):
    metric = attrs.evolve(on_a_line, distance=lambda a, b: pytest.fail("measured"))
    with pytest.raises(error):
        compare(ITEMS, QUERIES, metric, ["aesa", name])


@pytest.mark.parametrize(
    "changes",
    [{"items": []}, {"queries": []}, {"algorithms": []}, {"k": 0}, {"k": 2, "radius": 1}],
    ids=str,
)
def test_bad_arguments(changes):
    with pytest.raises(ms.InvalidValueError):
        compare(**{"items": ITEMS, "queries": QUERIES, "metric": on_a_line} | changes)


class FirstHalf(ms.Algorithm):
    name = "first-half"

    def build(self, space, rng):
        return {"ids": np.arange(len(space) // 2)}

    def search(self, tables, probe):
        for id in tables["ids"].tolist():
            offer(probe, id)


def test_a_false_declaration_is_refused():
    points, queries = np.random.default_rng(0).random((2, 100, 2)).tolist()
    squared = ms.Metric(lambda a, b: math.dist(a, b) ** 2, geometry="metric")
    with pytest.raises(ms.GeometryError, match="triangle"):
        compare(points, queries, squared, ["full", "aesa"])


def test_a_faulty_algorithm_shows_as_wrong_answers():
    with pytest.warns(RuntimeWarning, match="first-half answered 1 of 4 queries wrongly"):
        result = compare(ITEMS, QUERIES, on_a_line, ["full", FirstHalf()])
    assert (result["first-half"].wrong_answers, result["first-half"].recall) == (1, 0.75)
    assert not result.ok
    assert "WRONG" in result.table()


def test_a_registered_algorithm_joins_and_a_function_s_error_surfaces():
    class Mine(FullSearch):
        name = "mine"

    ms.register(Mine)
    try:
        assert "mine" in compare(ITEMS, QUERIES, lambda a, b: (a - b) ** 2)
    finally:
        ms.unregister("mine")
    with pytest.raises(ZeroDivisionError):
        compare(ITEMS, QUERIES, lambda a, b: a / b)


def test_table_csv_and_json_hold_the_same_results(comparison, tmp_path):
    records = comparison.records()
    assert comparison.to_json(tmp_path / "c.json") == (tmp_path / "c.json").read_text()
    assert json.loads(comparison.to_json())["results"] == records
    comparison.to_csv(tmp_path / "c.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "c.csv").read_text())))
    assert rows == [
        {name: "" if value is None else str(value) for name, value in record.items()}
        for record in records
    ]
    lines = str(comparison).splitlines()
    assert lines[0] == "100 items, 4 queries, line, k = 2"
    assert lines[2].split()[:5] == ["full", "0", "100", "±", "0"]


def test_labels_stay_text(tmp_path):
    label = r"=1+$\oops$"
    labeled = compare(ITEMS, QUERIES, on_a_line, {label: "full", "ring": "annulus"})
    assert labeled.to_csv().splitlines()[1].startswith(f"'{label},")
    figure = labeled.plot(tmp_path / "plot.png")
    assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == ["ring", label]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_that_cannot_be_saved_says_why(tmp_path, monkeypatch):
    with pytest.raises(ms.InvalidValueError, match=r"\.png"):
        check_plot_path(tmp_path / "plot.txt")
    with pytest.raises(ms.InvalidValueError, match="no folder"):
        check_plot_path(tmp_path / "absent" / "plot.png")
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    with pytest.raises(ms.MissingExtraError, match=r"\[plot\]"):
        check_plot_path(tmp_path / "plot.png")


def test_units():
    seconds = [0, 2.5e-6, 0.9996e-3, 1234]
    assert list(map(text.duration, seconds)) == ["0 ns", "2.5 µs", "1 ms", "1,234 s"]
    assert list(map(text.count, [3.64, 4.0, 99.97, 1234.5])) == ["3.6", "4", "100", "1,234"]


@pytest.fixture(scope="module")
def traded():
    points = np.random.default_rng(0).normal(size=(460, 40)).tolist()
    items, queries = points[60:], points[:60]
    return items, queries, compare(items, queries, math.dist, k=5, recall=[0.7, 0.95])


def test_approximate_algorithms_run_at_each_recall_and_show_what_they_found(traded):
    items, queries, comparison = traded
    assert [result.algorithm for result in comparison] == [
        "full",
        "anchors at 0.7",
        "anchors at 0.95",
    ]
    found = ms.Index(items, math.dist, "anchors", recall=0.7).nearest_batch(queries, 5)
    true = np.argsort(cdist(queries, items))[:, :5]
    shared = sum(len({*row.ids} & {*ids}) for row, ids in zip(found, true, strict=True))
    result = comparison["anchors at 0.7"]
    assert (result.recall, result.asked_recall) == (shared / true.size, 0.7)
    assert result.recall < 1 == comparison["full"].recall
    assert comparison.ok
    assert f"recall {result.recall:.3f}" in comparison.table()


def test_recall_is_plotted_against_calls(traded):
    comparison = traded[2]
    curves = {
        line.get_label(): line.get_xydata().tolist() for line in comparison.plot().axes[-1].lines
    }
    points = [[result.query_calls, result.recall] for result in comparison]
    assert curves == {"full": points[:1], "anchors": points[1:]}


def test_a_bad_recall_is_refused_before_any_call():
    with pytest.raises(ms.InvalidValueError, match="recall"):
        compare(ITEMS, QUERIES, lambda a, b: pytest.fail("measured"), recall=[0.9, 95])
