"""The paper's algorithms and the metric trees: exact, and cheap on degenerate data."""

import math

import attrs
import numpy as np
import pytest

import metricspace as ms
from metricspace.testing import SCENARIOS, Conformance

QUADRATIC = ["aesa", "orchard", "orchard-marked"]
LINEAR = ["annulus", "balltree", "bktree"]
RANDOM_START = ms.get_algorithm("annulus", start="random")

on_a_line = ms.Metric(lambda a, b: abs(a - b), geometry="metric", integer=True)
discrete = ms.Metric(lambda a, b: int(a != b), geometry="metric", integer=True)


class Quick(Conformance):
    """These algorithms never look inside an item, so one kernel of each shape is enough."""

    size = 72
    scenarios = tuple(
        each
        for each in SCENARIOS
        if each.name not in ("float32 points", "any Unicode", "long strings", "sets")
    )


class TestAESA(Quick):
    algorithm = "aesa"


class TestOrchard(Quick):
    algorithm = "orchard"


class TestMarkedOrchard(Quick):
    algorithm = "orchard-marked"


class TestAnnulus(Quick):
    algorithm = "annulus"


class TestAnnulusFromARandomStart(Quick):
    algorithm = RANDOM_START
    scenarios = Quick.scenarios[::2]


class TestBallTree(Quick):
    algorithm = ms.get_algorithm("balltree", leaf_size=5)


class TestBKTree(Quick):
    algorithm = "bktree"
    size = 200


del Quick


@pytest.mark.parametrize("leaf_size", [1, 2, 3, 16, 10**30])
def test_leaf_size_does_not_change_which_tie_wins(leaf_size):
    algorithm = ms.get_algorithm("balltree", leaf_size=leaf_size)
    index = ms.Index([1, -1, 1, -1, 5] * 9, on_a_line, algorithm)
    assert index.nearest(0, k=3).ids.tolist() == [0, 1, 2]
    assert len(index.nearest(0, k=2, ties=True)) == 36


@pytest.mark.parametrize("name", QUADRATIC)
def test_tables_past_the_limit_are_refused_before_any_call(name):
    metric = ms.Metric(lambda a, b: pytest.fail("measured"), geometry="metric")
    with pytest.raises(ms.TooLargeError, match=r"100,000 items.*'vptree'.*max_bytes="):
        ms.Index(range(100_000), metric, name)
    with pytest.raises(ms.LimitError, match="499,500 calls"):
        ms.Index(range(1000), metric, name, max_build_calls=400_000)


@pytest.mark.parametrize(
    ("name", "needed"), [("aesa", 4 * 4950), ("orchard", 8 * 4950), ("orchard-marked", 8 * 4950)]
)
def test_the_limit_is_adjustable_and_holds_for_updates(name, needed):
    index = ms.Index(range(100), on_a_line, ms.get_algorithm(name, max_bytes=needed))
    with pytest.raises(ms.TooLargeError):
        index.add(range(100))
    assert len(index) == 100
    with pytest.raises(ms.TooLargeError):
        ms.Index(range(100), on_a_line, ms.get_algorithm(name, max_bytes=needed - 1))


@pytest.mark.parametrize("name", QUADRATIC)
def test_distances_that_differ_only_in_dropped_bits(name):
    items = [0, *(2**40 + step for step in (5, 3, 9, 1, 7, 2))]
    for seed in range(12):
        index = ms.Index(items, on_a_line, name, seed=seed)
        assert [index.nearest(item).ids[0] for item in items] == list(range(7))
        assert index.within(2**40 + 8, 1).ids.tolist() == [3, 5]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_compact_table_prunes_at_any_scale(scale):
    points = scale * np.random.default_rng(0).random((350, 2))
    assert ms.Index(points[50:], "euclidean", "aesa").nearest_batch(points[:50]).calls.mean() < 4.5


@pytest.mark.parametrize("name", LINEAR)
def test_duplicates_cost_a_few_calls_each(name):
    index = ms.Index([7] * 5000 + [8], on_a_line, name, cache=False)
    # At worst three passes over the root, both halves, both quarters of one half, and so on.
    assert index.stats.build_calls <= 9 * 5001
    assert index.nearest(8).ids.tolist() == [5000]
    found = index.nearest(7, k=3)
    assert found.ids.tolist() == [0, 1, 2]
    assert found.calls < 40


@pytest.mark.parametrize(("name", "passes"), [("balltree", 3), ("bktree", 1.2)])
@pytest.mark.parametrize(
    "metric",
    [discrete, attrs.evolve(discrete, distance=lambda a, b: 0 if a == b else 5000 - min(a, b))],
    ids=["equidistant", "a comb"],
)
def test_trees_stay_shallow_where_the_textbook_makes_a_chain(name, passes, metric):
    index = ms.Index(range(3000), metric, name, cache=False)
    assert index.stats.build_calls <= passes * 3000 * math.log2(3000)
    assert index.nearest(2999).ids.tolist() == [2999]


def test_a_bktree_does_not_scan_a_wide_node():
    found = ms.Index(range(0, 20_000, 2), on_a_line, "bktree").nearest(5001, k=2)
    assert (found.items, found.calls) == ([5000, 5002], 3)


def test_a_bktree_needs_whole_numbers():
    with pytest.raises(ms.GeometryError, match="integer=True"):
        ms.Index([[0.5]], "euclidean", "bktree")


@pytest.mark.parametrize("algorithm", [*QUADRATIC, RANDOM_START, "balltree"], ids=str)
def test_random_starts_depend_on_the_seed_alone(algorithm):
    points, queries = np.random.default_rng(0).random((2, 300, 2))

    def index(**options):
        return ms.Index(points, "euclidean", algorithm, **options)

    calls = index(workers=1).nearest_batch(queries).calls.tolist()
    assert index(workers=3).nearest_batch(queries[::-1]).calls.tolist() == calls[::-1]
    singly = index()
    assert [singly.nearest(query).calls for query in queries] == calls
    assert index(seed=1).nearest_batch(queries).calls.tolist() != calls


@pytest.mark.parametrize(
    ("name", "params"),
    [("annulus", {"start": "middle"}), ("balltree", {"leaf_size": 0}), ("aesa", {"max_bytes": -1})],
)
def test_bad_parameters_are_named(name, params):
    with pytest.raises(ms.InvalidValueError, match=next(iter(params))):
        ms.get_algorithm(name, **params)


def _built(name, size):
    """Return an algorithm with its space and tables, as the core hands them over."""
    algorithm, seen = ms.get_algorithm(name), []

    class Watched(type(algorithm)):
        def build(self, space, rng):
            seen.extend((space, super().build(space, rng)))
            return seen[1]

    ms.Index(range(size), on_a_line, Watched())
    return algorithm, seen[0], seen[1]._asdict()


@pytest.mark.parametrize(
    ("name", "table", "place", "value"),
    [
        ("aesa", "header", 0, 201),
        ("aesa", "header", 1, 200),
        ("aesa", "codes", 5, 2**32 - 1),
        ("orchard", "lists", (0, 0), 200),
        ("orchard", "lists", (0, 0), 0),
        ("annulus", "header", 0, -1),
        ("annulus", "order", 3, 200),
        ("balltree", "leaf_size", 0, 0),
        ("bktree", "children", 1, 1),
        ("bktree", "children", slice(200), np.arange(1, 201)),
    ],
)
def test_damaged_tables_are_refused(name, table, place, value):
    algorithm, space, arrays = _built(name, 200)
    assert algorithm.restore(ms.SavedTables(arrays), space) is not None
    arrays[table][place] = value
    with pytest.raises(ms.StorageError):
        algorithm.restore(ms.SavedTables(arrays), space)
