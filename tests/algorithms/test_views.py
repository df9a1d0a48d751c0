"""A metric written outside the package gets the specialized algorithms by offering their views."""

import collections
import math

import attrs
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.testing import assert_exact, expected_neighbors
from metricspace.views import (
    Alignments,
    Coordinates,
    Directions,
    Overlap,
    ScaledCoordinates,
    Symbols,
    code_points,
    declare,
)


@compiled
def city_blocks(query, item, context, limit):
    total = 0.0
    for axis in range(len(query)):
        total += abs(query[axis] - item[axis])
    return total


@compiled
def shared(query, item):
    """Count the values that two rows have in common, in any order."""
    count, taken = 0, np.zeros(len(item), np.bool_)
    for value in query:
        for place in range(len(item)):
            if item[place] == value and not taken[place]:
                count, taken[place] = count + 1, True
                break
    return count


@compiled
def anagram(query, item, context, limit):
    return float(max(len(query), len(item)) - shared(query, item))


@compiled
def unlikeness(query, item, context, limit):
    """Jaccard's distance by another formula, which rounds otherwise."""
    both = shared(query, item)
    return 1 - both / (len(query) + len(item) - both)


@compiled
def tenths(query, item, context, limit):
    """Edits at 0.1 each. Their sum can be below their number times 0.1."""
    cells = np.zeros(len(item) + 1)
    for column in range(len(item)):
        cells[column + 1] = cells[column] + 0.1
    for symbol in query:
        diagonal = cells[0]
        cells[0] += 0.1
        for column in range(len(item)):
            change = diagonal + (0.0 if symbol == item[column] else 0.1)
            diagonal = cells[column + 1]
            cells[column + 1] = min(change, min(diagonal, cells[column]) + 0.1)
    return cells[-1]


def outside(distance, pack, views, **declarations):
    members = {"distance": distance, "pack": staticmethod(pack), "views": views}
    kernel = type("Outside", (ms.Kernel,), members)
    return ms.Metric.from_kernel(lambda items: kernel(), **declarations)


def as_points(items):
    return np.array(items, np.float64)


def as_symbols(items):
    return ms.Ragged.from_lengths(code_points("".join(items)), list(map(len, items)))


def as_members(items):
    members = np.array([member for item in items for member in item], np.int32)
    return ms.Ragged.from_lengths(members, list(map(len, items)))


def bag_distance(a, b):
    return max(len(a), len(b)) - (collections.Counter(a) & collections.Counter(b)).total()


def sum_of_tenths(a, b):
    return float(np.cumsum([0.0] + [0.1] * Levenshtein.distance(a, b))[-1])


def manhattan(a, b):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


RNG = np.random.default_rng(0)
POINTS = RNG.integers(40, size=(1210, 3)).tolist()
WORDS = ["".join(RNG.choice(list("abcdefghijklmnop"), n)) for n in RNG.integers(2, 12, 1210)]
SETS = [set(RNG.integers(60, size=n).tolist()) for n in RNG.integers(1, 9, 1210)]
TENTHS = declare(Alignments(substitution=0.1, insertion=0.1, deletion=0.1))
CASES = {
    "kdtree": (
        outside(city_blocks, as_points, declare(Coordinates(1)), geometry="metric"),
        POINTS,
        manhattan,
    ),
    "kdtree by a plain number": (
        outside(city_blocks, as_points, {"coordinates": 1}, geometry="metric"),
        POINTS,
        manhattan,
    ),
    "projection": (
        outside(city_blocks, as_points, declare(ScaledCoordinates(1)), geometry="metric"),
        POINTS,
        manhattan,
    ),
    "words in any order": (
        outside(anagram, as_symbols, declare(Symbols(exact=True)), geometry="symmetric"),
        WORDS,
        bag_distance,
    ),
    "words in order": (
        outside(tenths, as_symbols, TENTHS, geometry="metric"),
        WORDS,
        sum_of_tenths,
    ),
    "subsequences": (outside(tenths, as_symbols, TENTHS, geometry="metric"), WORDS, sum_of_tenths),
    "inverted": (
        outside(unlikeness, as_members, declare(Overlap(total=1, shared=-1)), geometry="metric"),
        SETS,
        lambda a, b: 1 - len(a & b) / len(a | b),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_an_outside_metric_is_searched_exactly_and_pruned(case):
    metric, drawn, distance = CASES[case]
    items, queries = drawn[:1200], drawn[1198:]
    index = ms.Index(items, metric, case.split()[0])
    assert index.stats.build_calls == 0
    for query in queries:
        row = [(distance(query, item), id) for id, item in enumerate(items)]
        assert_exact(index.nearest(query, 5), expected_neighbors(row, 5))
        for radius in sorted({distance for distance, _ in row})[:12]:
            assert_exact(index.within(query, radius), expected_neighbors(row, None, radius))
    assert index.nearest_batch(queries).calls.mean() < len(items) / 2


@pytest.mark.parametrize("case", ["kdtree", "words in any order", "inverted"])
def test_auto_picks_the_specialized_algorithm(case):
    metric, items, _ = CASES[case]
    assert ms.Index(items, metric, expected_queries=10**5).algorithm.name == case.split()[0]


def test_pairs_of_symbols_in_any_order_include_anagrams():
    index = ms.Index(["stop", "pots", "spots", "tea"], CASES["words in any order"][0], "words")
    assert list(index.pairs(1)) == [(0, 1, 0.0), (0, 2, 1.0), (1, 2, 1.0)]


def test_an_outside_algorithm_reads_the_views_of_a_built_in_metric():
    seen = []

    @attrs.frozen
    class Reader(type(ms.get_algorithm("full"))):
        needs = ms.Needs(view="coordinates")

        def build(self, space, rng):
            seen.extend([space.views["coordinates"], Coordinates.of(space).p])
            return super().build(space, rng)

    ms.Index(POINTS, "chebyshev", Reader())
    assert seen == [math.inf, math.inf]
    with pytest.raises(ms.GeometryError, match="'coordinates' view"):
        ms.Index(WORDS, "levenshtein", Reader())


def test_a_view_is_offered_as_those_that_it_implies():
    assert set(declare(Alignments())) == {"alignments", "symbols"}
    assert set(declare(Directions())) == {"directions", "sparse_coordinates"}


@pytest.mark.parametrize(
    ("pack", "views", "algorithm", "message"),
    [
        (np.array, {"coordinates": 1}, "kdtree", "needs a 2-D array of .* packs .* of int64"),
        (np.float32, {"coordinates": 1}, "kdtree", "packs .* with float32 queries"),
        (as_points, declare(Symbols()), "words", "needs ms.Ragged rows of uint32"),
        (as_members, declare(Overlap(form="bits")), "inverted", "needs a 2-D array of int64"),
        (as_members, {"overlap": "jaccard"}, "inverted", "must be .* Overlap"),
    ],
)
def test_rows_that_are_not_as_the_view_says_are_refused(pack, views, algorithm, message):
    with pytest.raises(ms.PluginError, match=message):
        ms.Index(POINTS, outside(city_blocks, pack, views, geometry="metric"), algorithm)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Coordinates(0.5),
        lambda: ScaledCoordinates(2, [1, -1]),
        lambda: Symbols(insertion=math.nan),
        lambda: Symbols(form="ratio"),
        lambda: Alignments(form="jaro_winkler"),
        lambda: Overlap(total=1, shared=-3),
        lambda: Overlap(form="values", total=1),
    ],
)
def test_a_view_whose_bounds_would_be_false_is_refused(make):
    with pytest.raises(ms.InvalidValueError):
        make()
