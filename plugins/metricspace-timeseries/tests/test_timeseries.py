import itertools
import math

import metricspace_timeseries
import numpy as np
import pytest
from metricspace_timeseries import dtw, msm

import metricspace as ms
from metricspace.testing import Conformance, Scenario


def walks(rng, count):
    return [rng.integers(-2, 3, length).cumsum() / 10 for length in rng.integers(1, 30, count)]


def equal_walks(rng, count):
    return rng.normal(size=(count, 40)).cumsum(axis=1)


def tracks(rng, count):
    return [rng.normal(size=(length, 3)).cumsum(axis=0) for length in rng.integers(8, 11, count)]


def any_scale(rng, count):
    return rng.normal(size=(count, 9)) * 10.0 ** rng.choice([-300, -150, 0, 154, 290], (count, 1))


def textbook_dtw(a, b, window):
    window = math.inf if window is None else window
    costs = {(-1, -1): 0.0}
    for i, j in itertools.product(range(len(a)), range(len(b))):
        if -window - max(len(b) - len(a), 0) <= i - j <= window + max(len(a) - len(b), 0):
            before = (
                costs.get(cell, math.inf) for cell in ((i - 1, j), (i, j - 1), (i - 1, j - 1))
            )
            costs[i, j] = min(before) + np.sum((a[i] - b[j]) ** 2)
    return math.sqrt(costs[len(a) - 1, len(b) - 1])


def textbook_msm(a, b, cost):
    def split(new, x, y):
        return cost if min(x, y) <= new <= max(x, y) else cost + min(abs(new - x), abs(new - y))

    costs = {(-1, -1): 0.0}
    for i, j in itertools.product(range(len(a)), range(len(b))):
        costs[i, j] = min(
            costs.get((i - 1, j - 1), math.inf) + abs(a[i] - b[j]),
            costs.get((i - 1, j), math.inf) + split(a[i], a[i - 1], b[j]),
            costs.get((i, j - 1), math.inf) + split(b[j], a[i], b[j - 1]),
        )
    return costs[len(a) - 1, len(b) - 1]


@pytest.mark.parametrize("window", [None, 0, 1, 5, 10**30])
@pytest.mark.parametrize("draw", [walks, equal_walks, tracks])
def test_dtw_is_the_textbook_recurrence(draw, window):
    for a, b in itertools.pairwise(draw(np.random.default_rng(0), 12)):
        assert dtw(window)(a, b) == pytest.approx(textbook_dtw(a, b, window), rel=1e-13)


@pytest.mark.parametrize("cost", [0, 0.1, 1])
def test_msm_is_the_textbook_recurrence_and_a_metric(cost):
    series = walks(np.random.default_rng(0), 40)
    for a, b in itertools.pairwise(series):
        assert msm(cost)(a, b) == pytest.approx(textbook_msm(a, b, cost), rel=1e-13)
    assert ms.check_metric(msm(cost), series).ok


def test_dtw_agrees_with_dtaidistance():
    peer = pytest.importorskip("dtaidistance.dtw")
    for a, b in itertools.pairwise(walks(np.random.default_rng(1), 20)):
        assert dtw()(a, b) == pytest.approx(peer.distance(a, b))
        assert dtw(2)(a, b) == pytest.approx(peer.distance(a, b, window=3))


@pytest.mark.parametrize("metric", [dtw(), dtw(0), dtw(1), dtw(4), msm(0), msm(0.3)], ids=repr)
def test_bounds_and_limits_never_cut_off_a_distance(metric):
    rng = np.random.default_rng(0)
    for draw in (walks, equal_walks, any_scale, *([tracks] if metric.name == "dtw" else [])):
        items = draw(rng, 40)
        index = ms.Index(items, metric, "refine")
        for query in draw(rng, 5):
            distances = np.array([metric(query, item) for item in items])
            batch = index.within_batch([query] * len(items), distances)
            for found, radius in zip(batch, distances, strict=True):
                assert found.distances.tolist() == sorted(distances[distances <= radius])


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e-150, 1e150, 1e200, 1e299])
def test_dtw_neither_overflows_nor_underflows(scale):
    distance = dtw()([0, 0, 5 * scale], [3 * scale, scale])
    assert distance == pytest.approx(math.sqrt(26) * scale, rel=1e-12, abs=0)
    assert dtw()([1e100, 0], [1e100, 1e-200]) == 1e-200


def test_dtw_is_not_a_metric_and_auto_prunes_it_by_its_bound():
    assert ms.check_metric(dtw(), [[0], [1], [1, 1, 1, 1]]).rule == "triangle"
    with pytest.raises(ms.GeometryError):
        ms.Index([[0]], dtw(), "vptree")
    rng = np.random.default_rng(0)
    index = ms.Index(equal_walks(rng, 500), dtw(4))
    assert index.algorithm.name == "refine"
    assert index.nearest_batch(equal_walks(rng, 20)).calls.mean() < 25


@pytest.mark.parametrize(
    ("metric", "textbook", "channels"),
    [
        (dtw(2), lambda a, b: textbook_dtw(a, b, 2), ()),
        (dtw(), lambda a, b: textbook_dtw(a, b, None), (2,)),
        (msm(), lambda a, b: textbook_msm(a, b, 1.0), ()),
    ],
)
def test_padding_at_the_end_is_no_part_of_a_series(metric, textbook, channels):
    rng = np.random.default_rng(0)
    series = [rng.normal(size=(length, *channels)) for length in (9, 2, 5, 8)]
    padded = np.full((4, 9, *channels), math.nan)
    for row, values in zip(padded, series, strict=True):
        row[: len(values)] = values
    expected = [sorted(textbook(a, b) for b in series) for a in series]
    for items, queries in ((padded, series), (series, padded), (list(padded), padded.tolist())):
        distances, _ = ms.Index(items, metric, "full").nearest_batch(queries, 4).to_arrays()
        np.testing.assert_allclose(distances, expected)


def test_every_form_of_a_collection_is_read_alike():
    frame = pytest.importorskip("pandas").DataFrame
    table = np.random.default_rng(0).integers(255, size=(6, 5), dtype=np.uint8)
    expected = ms.Index(table.tolist(), dtw()).nearest_batch(table[::-1, ::-1].tolist(), 6)
    for form in (np.asarray, np.float32, np.asfortranarray, frame, lambda rows: rows[:, :, None]):
        found = ms.Index(form(table), dtw()).nearest_batch(form(table[::-1, ::-1]), 6)
        assert found.distances.tolist() == expected.distances.tolist()


@pytest.mark.parametrize(
    ("items", "problem"),
    [
        ([[1], []], "item 1 .* empty"),
        ([[1], "ab"], "item 1 .* not a series"),
        ([[1], [1, [2]]], "item 1 .* not a series"),
        (np.arange(3), "item 0 .* not a series"),
        ([[1], [1, math.inf]], "item 1 .* beyond"),
        (np.array([[1, 2], [math.nan, 0]]), "item 1 .* NaN"),
        (np.array([[1, 2], [math.nan, math.nan]]), "item 1 .* nothing but NaN"),
        ([[[1, 2], [3, math.nan]]], "item 0 .* NaN"),
        ([[1], np.ones((4, 2))], "item 1 .* 2 channels, not 1"),
        (np.ones((3, 1, 20)), "item 0 .* first axis"),
    ],
)
def test_a_bad_series_is_named(items, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.Index(items, dtw())


def test_bad_parameters_are_refused():
    for window in (-1, 0.1, True):
        with pytest.raises(ms.MetricSpaceError, match="window"):
            dtw(window)
    for cost in (-1, math.nan, math.inf, "1"):
        with pytest.raises(ms.MetricSpaceError, match="cost"):
            msm(cost)
    with pytest.raises(ms.InvalidValueError, match="msm takes one"):
        ms.Index(np.ones((3, 4, 2)), msm())


def test_the_entry_point_registers_both():
    sources = {p.name: p.source for p in ms.list_plugins() if p.package == "metricspace-timeseries"}
    assert sources == {"dtw": metricspace_timeseries.dtw, "msm": metricspace_timeseries.msm}


class TestAuto(Conformance):
    algorithm = "auto"
    size = 50
    scenarios = (Scenario("warping", "dtw", walks), Scenario("moves", "msm", walks))
