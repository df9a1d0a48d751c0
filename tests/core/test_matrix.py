"""`distance_matrix`, against other libraries."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pandas as pd
import pytest
from rapidfuzz import distance, process
from scipy.spatial.distance import cdist

import metricspace as ms

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.random((70, 3)), RNG.random((9, 3))
WORDS = [
    "".join(RNG.choice(list("abcé😀"), size)) for size in [*range(70), *RNG.integers(9, size=99)]
]


@pytest.mark.parametrize("name", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("shape", [(2100, 3), (40, 50)])
def test_vectors_match_scipy(name, shape):
    items, queries = RNG.random(shape), RNG.random((5, shape[1]))
    assert np.allclose(ms.distance_matrix(items, name, queries), cdist(queries, items, name))
    square = ms.distance_matrix(items, name)
    assert np.allclose(square, cdist(items, items, name))
    assert np.array_equal(square, square.T)
    assert not square.diagonal().any()
    found = ms.Index(items, name).nearest(queries[0], 9)
    assert np.array_equal(ms.distance_matrix(items, name, queries)[0, found.ids], found.distances)


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("levenshtein", distance.Levenshtein.distance),
        ("osa", distance.OSA.distance),
        ("indel", distance.Indel.distance),
        ("normalized_levenshtein", distance.Levenshtein.normalized_distance),
        ("normalized_indel", distance.Indel.normalized_distance),
        ("damerau_levenshtein", distance.DamerauLevenshtein.distance),
    ],
)
def test_strings_match_rapidfuzz(name, scorer):
    expected = process.cdist(WORDS, WORDS, scorer=scorer, dtype=np.float64)
    assert np.array_equal(ms.distance_matrix(WORDS, name), expected)
    queries = ["", "z\0", *WORDS[::-1]]
    expected = process.cdist(queries, WORDS[3:], scorer=scorer, dtype=np.float64)
    assert np.array_equal(ms.distance_matrix(WORDS[3:], name, queries), expected)


@pytest.mark.parametrize(("geometry", "calls"), [("none", 25), ("symmetric", 15), ("metric", 10)])
def test_a_function_is_called_no_more_than_its_geometry_needs(geometry, calls, counted):
    table = ms.distance_matrix(range(5), ms.Metric(counted, geometry=geometry))
    assert np.array_equal(table, abs(np.arange(5)[:, None] - np.arange(5)))
    assert counted.calls == calls


def test_every_form_of_function_gives_rows_of_queries():
    def uphill(a, b):
        return max(b[0] - a[0], 0.0)

    expected = (POINTS[:, 0] - QUERIES[:, :1]).clip(0)
    batched = ms.Metric(batched=lambda queries, items: list(map(uphill, queries, items)))
    for metric in (uphill, numba.njit(uphill), batched):
        assert np.array_equal(ms.distance_matrix(POINTS, metric, QUERIES), expected)
    with ThreadPoolExecutor(2) as pool:
        metric = ms.Metric(math.dist, geometry="symmetric")
        assert np.allclose(ms.distance_matrix(POINTS, metric, executor=pool), cdist(POINTS, POINTS))


def test_narrow_queries_are_widened_a_few_at_a_time():
    queries = RNG.integers(99, size=(40_000, 64), dtype=np.uint8)
    items = queries[:70]
    assert np.array_equal(ms.distance_matrix(items, "cityblock"), cdist(items, items, "cityblock"))
    tracemalloc.start()
    table = ms.distance_matrix(items, "cityblock", queries, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes + 2 * queries.nbytes
    assert np.array_equal(table[::99], cdist(queries[::99], items, "cityblock"))


def test_columns_are_matched_by_name():
    items, queries = pd.DataFrame({"x": [0, 3], "y": [4, 0]}), pd.DataFrame({"y": [0], "x": [3]})
    assert ms.distance_matrix(items, "euclidean", queries).tolist() == [[5, 0]]


def test_empty_bad_and_huge_inputs():
    assert ms.distance_matrix([], "euclidean", [[1.0]]).shape == (1, 0)
    with pytest.raises(ms.DistanceError, match=r"NaN from item 0 \(1\) to item 0"):
        ms.distance_matrix([1], lambda a, b: math.nan)
    with pytest.raises(ms.TooLargeError, match="9,000,000 by 9,000,000"):
        ms.distance_matrix(np.zeros((9_000_000, 1), np.int8), "euclidean")


def test_a_rising_function_of_a_metric_need_not_be_0_on_the_diagonal():
    metric = ms.Metric(lambda a, b: 2.0 ** abs(a - b), monotone=ms.Monotone("metric", math.log2))
    assert ms.distance_matrix([0, 3], metric).tolist() == [[1, 8], [8, 1]]
