"""A seeded, smaller version of the paper's experiment, and the command that runs it."""

import csv
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import metricspace as ms
from metricspace.bench import Result, published
from metricspace.bench.paper import Calls, point_sets, reproduce
from metricspace.bench.scaling import shapes_up_to
from metricspace.cli.paper import paper

SIZES = (100, 500, 1000)
SMALL = ["--sets", "2", "--up-to", "200", "--largest", "900", "4"]


@pytest.fixture(scope="module")
def calls():
    return reproduce(sizes=SIZES, additions=["balltree"]).calls


def test_preprocessing_calls_are_exactly_table_5(calls):
    builds = {label: [each.build for each in row] for label, row in calls.items()}
    assert builds[published.FULL] == [0, 0, 0]
    assert builds[published.ANNULUS] == list(SIZES)
    for label in (published.ORCHARD, published.MARKED, published.AESA):
        assert builds[label] == [4950, 124_750, 499_500]


@pytest.mark.parametrize("label", [published.ORCHARD, published.MARKED, published.ANNULUS])
def test_query_calls_are_within_a_tenth_of_table_6(calls, label):
    for size, ours in zip(SIZES, calls[label], strict=True):
        mean, deviation = published.query_calls(label, size)
        assert ours.mean == pytest.approx(mean, rel=0.1)
        assert ours.deviation == pytest.approx(deviation, rel=0.2)


def test_aesa_is_flat_the_ball_tree_prunes_and_all_are_exact(calls):
    assert all(3 <= each.mean <= 4.5 for each in calls[published.AESA])
    assert calls["balltree"][-1].mean < 50
    assert not any(each.wrong_answers for row in calls.values() for each in row)


def test_annulus_from_the_query_s_own_place_takes_a_tenth_of_the_calls():
    rng = np.random.default_rng(0)
    indexes = [ms.Index(points, "euclidean", "annulus") for points in point_sets(rng, 20, 2000)]
    assert np.mean([index.nearest_batch(rng.random((100, 2))).calls for index in indexes]) <= 74


def test_pooling_gives_the_deviation_of_all_the_queries():
    counts = np.array([[1, 2, 9], [20, 30, 31]])
    same = dict.fromkeys(["build_calls", "build_seconds", "query_seconds", "memory_bytes"], 0)
    pooled = Calls.pooled(
        [
            Result(
                algorithm="a",
                query_calls=row.mean(),
                query_calls_deviation=row.std(),
                wrong_answers=1,
                **same,
            )
            for row in counts
        ]
    )
    assert (pooled.mean, pooled.deviation) == pytest.approx((counts.mean(), counts.std()))
    assert pooled.wrong_answers == 2


def test_data_that_cannot_fit_is_refused():
    with pytest.raises(ms.TooLargeError, match="is free"):
        shapes_up_to((10**12, 2000))


def test_the_command_prints_the_tables_and_writes_the_plots(tmp_path):
    result = CliRunner().invoke(paper, [*SMALL, "-o", tmp_path / "out"], catch_exceptions=False)
    assert result.exit_code == 0
    assert "19,900 (19,900)" in result.stdout
    assert "(39 ± 17)" in result.stdout
    assert "900 × 4" in result.stdout
    for name in ("figure1.png", "scaling.png"):
        assert (tmp_path / "out" / name).read_bytes().startswith(b"\x89PNG")
    rows = list(csv.DictReader((tmp_path / "out" / "figure1.csv").read_text().splitlines()))
    assert {"AESA", "balltree", "vptree"} <= {row["algorithm"] for row in rows}
    assert all(row["published_build"] in ("", row["build"].removesuffix(".0")) for row in rows)


def test_without_matplotlib_the_tables_remain(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    result = CliRunner().invoke(paper, [*SMALL, "-o", tmp_path], catch_exceptions=False)
    assert "[plot]" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figure1.csv", "scaling.csv"]
