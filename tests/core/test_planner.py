"""What ``auto`` sees and chooses. A kernel declares its cost, so no choice hangs on a clock."""

import math

import attrs
import numpy as np
import pytest

import metricspace as ms
from metricspace.kernels import compiled

RIVALS = ("full", "annulus", "vptree", "pivots", "simplex", "aesa")


@compiled
def straight_line(query, item, context, limit):
    total = 0.0
    for axis in range(len(query)):
        total += (query[axis] - item[axis]) ** 2
    return math.sqrt(total)


class Millisecond(ms.Kernel):
    distance = straight_line

    def pack(self, items):
        return np.array(items, float)

    def seconds(self, length):
        return 1e-3


COSTLY = ms.Metric.from_kernel(lambda items: Millisecond(), geometry="hilbert")


def clusters(count, width, centers, spread):
    rng = np.random.default_rng(0)
    middles = rng.random((centers, width))[rng.integers(centers, size=count)]
    return middles + rng.normal(0, spread, (count, width))


def uniform(count, width):
    return np.random.default_rng(0).random((count, width))


@pytest.fixture
def offering():
    """Register a scan whose estimate is ``forecast(sample)``."""

    def register(forecast):
        @attrs.frozen
        class Offered(type(ms.get_algorithm("full"))):
            name = "offered"

            def estimate(self, space, sample):
                return forecast(sample)

        ms.register(Offered)

    yield register
    ms.unregister("offered")


@pytest.fixture
def sample_of(offering):
    samples = []
    offering(samples.append)

    def take(items, metric=COSTLY, seed=0):
        ms.Index(items, metric, seed=seed, expected_queries=100)
        return samples[-1]

    return take


@pytest.mark.parametrize(
    ("items", "least", "most"),
    [
        (uniform(500, 1), 0.99, 1.01),
        (uniform(500, 2), 1.6, 2.6),
        (uniform(500, 2) * 1e150, 1.6, 2.6),
        (uniform(10, 2).repeat(50, axis=0), 1.4, 3.5),
        (clusters(500, 2, 3, 1e-3), 1.6, 2.6),
        (clusters(500, 16, 2, 1e-3), 12, 35),
        (uniform(500, 16), 12, 35),
    ],
)
def test_the_dimension_is_that_near_an_item(sample_of, items, least, most):
    assert least < np.median([sample_of(items, seed=n).dimension for n in range(5)]) < most


def test_the_sample_shows_what_pivots_leave(sample_of):
    assert sample_of(uniform(500, 64)).share_left(16) == 1
    clustered = sample_of(clusters(500, 64, 10, 0.01))
    assert 0.02 < clustered.share_left(16) < 0.2 < clustered.share_left(1)


@pytest.mark.parametrize("distance", [0.0, 1.0, math.inf])
@pytest.mark.filterwarnings("error")
def test_a_sample_of_equal_distances_gives_finite_figures(sample_of, distance):
    sample = sample_of(
        range(99), ms.Metric(lambda a, b: distance if a != b else 0, geometry="metric")
    )
    assert 1 <= sample.dimension < math.inf
    assert sample.share_left(4) == 1


@pytest.mark.parametrize("seed", range(3))
def test_clustered_points_and_places_get_a_kd_tree(seed):
    points = clusters(20_000, 2, 4, 0.005)
    assert ms.Index(points, "euclidean", seed=seed).algorithm.name == "kdtree"
    assert ms.Index(80 * points, "great_circle", seed=seed).algorithm.name == "kdtree"


@pytest.mark.parametrize("queries", [10, 1000, 100_000])
@pytest.mark.parametrize("geometry", ["metric", "hilbert"])
@pytest.mark.parametrize("data", [uniform(550, 2), uniform(550, 8), clusters(550, 64, 50, 0.02)])
def test_a_costly_metric_takes_nearly_the_fewest_calls(data, geometry, queries):
    metric = attrs.evolve(COSTLY, geometry=geometry)

    def total(algorithm):
        index = ms.Index(data[50:], metric, algorithm, expected_queries=queries)
        return index.stats.build_calls + queries * index.nearest_batch(data[:50]).calls.mean()

    rivals = [name for name in RIVALS if name != "simplex" or geometry == "hilbert"]
    assert total("auto") <= 1.5 * min(map(total, rivals))


@pytest.mark.parametrize("budget", [0, 5, 499, 500, 1700, 20_000])
def test_planning_and_building_stay_within_the_budget(budget):
    points = uniform(500, 4)
    index = ms.Index(points, COSTLY, expected_queries=10**5, max_build_calls=budget)
    assert index.stats.build_calls <= budget
    found = index.nearest_batch(points[:20] + 1e-6)
    assert found.ids.tolist() == list(range(20))
    assert found.calls.mean() < 100 or budget < 1700


def test_no_call_is_spent_where_it_could_not_pay():
    assert ms.Index(uniform(500, 2), COSTLY, expected_queries=1).stats.build_calls == 0
    assert ms.Index(uniform(100, 2), "euclidean").stats.build_calls == 0


def test_a_job_shorter_than_planning_is_scanned_until_it_grows(offering):
    asked = []
    offering(asked.append)
    index = ms.Index(uniform(100, 2), "euclidean")
    assert index.algorithm.name == "full" and not asked
    index.add(uniform(5000, 2))
    assert index.algorithm.name == "kdtree"


def test_it_admits_when_a_scan_wins():
    index = ms.Index(uniform(300, 64), attrs.evolve(COSTLY, geometry="metric"))
    assert index.algorithm.name == "full"
    assert "a scan wins" in index.explain()
    assert "simplex: needs geometry hilbert" in index.explain()


def test_an_undeclared_function_is_scanned():
    index = ms.Index(range(100), lambda a, b: (a - b) ** 2)
    assert index.algorithm.name == "full"
    assert index.nearest(48, 5).items == [48, 47, 49, 46, 50]


@pytest.mark.parametrize(
    ("distance", "declared", "rule"),
    [
        (lambda a, b: (a - b) ** 2, {"geometry": "metric"}, "triangle"),
        (lambda a, b: max(a - b, 2 * (b - a)), {"geometry": "metric"}, "symmetry"),
        (lambda a, b: abs(a - b) + 9, {"geometry": "metric"}, "identity"),
        (lambda a, b: (a ^ b).bit_count(), {"geometry": "hilbert"}, "hilbert"),
        (lambda a, b: abs(a - b) / 7, {"geometry": "metric", "integer": True}, "integer"),
    ],
)
def test_a_false_declaration_is_shown(distance, declared, rule):
    with pytest.raises(ms.GeometryError, match=f"the {rule} rule: .*item"):
        ms.Index(range(200), ms.Metric(distance, **declared))


def test_rounding_past_the_tolerance_stops_pruning():
    rounded = ms.Metric(lambda a, b: round(abs(a - b), 4), geometry="metric", tolerance=0)
    index = ms.Index(uniform(200, 1).ravel().tolist(), rounded)
    assert index.algorithm.name == "full"
    assert "vptree: is unsafe" in index.explain()


def test_a_plugin_is_chosen_on_its_own_estimate(offering):
    offering(lambda sample: ms.Estimate(query_calls=1))
    assert ms.Index(uniform(100, 2), COSTLY).algorithm.name == "offered"


@pytest.mark.parametrize(
    "forecast", [lambda _: 1 / 0, lambda _: ms.Estimate(query_calls=math.nan), lambda _: "cheap"]
)
def test_a_broken_estimate_is_skipped_with_a_warning(offering, forecast):
    offering(forecast)
    with pytest.warns(UserWarning, match="auto skips offered"):
        assert ms.Index(uniform(100, 2), COSTLY).algorithm.name != "offered"
