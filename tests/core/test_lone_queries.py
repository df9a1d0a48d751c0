"""A lone query may skip the general preparation, and must get the same answer or error."""

import gc
import threading
import weakref

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.kernels import compiled


def _points(width):
    return np.random.default_rng(width).integers(0, 9, (300, width)).astype(float)


def _assert_sorted_by_scipy(found, points, query, k):
    distances = cdist([query], points)[0]
    order = np.argsort(distances, kind="stable")[:k]
    assert found.ids.tolist() == order.tolist()
    assert found.distances == pytest.approx(distances[order])


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
def test_every_form_of_a_vector_gets_the_same_answer(width, table):
    points = _points(width)
    index, query = ms.Index(table(points), "euclidean"), points[7] + 1
    forms = [
        *(query.astype(dtype) for dtype in ("f8", "f4", "f2", "i8", "u1", ">f8", object)),
        np.repeat(query, 2)[::2],
        query[::-1].copy()[::-1],
        np.ma.array(query),
        query.tolist(),
        tuple(query),
        [int(value) for value in query],
    ]
    for form in forms * 2:
        _assert_sorted_by_scipy(index.nearest(form, 5), points, query, 5)


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize(
    ("value", "problem"),
    [(np.nan, "NaN"), (np.inf, "infinite"), (2**53 + 1, "cannot hold"), ("1", "not a row of real")],
)
def test_a_bad_vector_is_refused_between_good_ones(width, form, value, problem):
    points = _points(width)
    index = ms.Index(points, "euclidean")
    index.nearest(points[0])
    with pytest.raises(ms.MetricSpaceError, match=f"(?s)the query.*{problem}"):
        index.nearest(form([value] + [1] * (width - 1)))
    with pytest.raises(ms.MetricSpaceError, match=f"expected {width}"):
        index.nearest(form([1.0] * (width + 1)))
    _assert_sorted_by_scipy(index.nearest(points[1], 3), points, points[1], 3)


def test_text_and_tokens_may_alternate():
    index = ms.Index(["cat", "cart", "dog"], "levenshtein")
    for query in ["carts", list("carts"), "carts", b"carts"]:
        assert index.nearest(query, 2).distances.tolist() == [1, 2]


def test_options_are_never_taken_from_the_query_before():
    index, radius = ms.Index(np.arange(10.0), "euclidean"), np.array(1.0)
    assert len(index.within([0.0], 2)) == 3
    with pytest.raises(ms.InvalidTypeError, match="k must be"):
        index.nearest([0.0], None, max_distance=2)
    assert len(index.nearest([0.0], 2, max_distance=2)) == 2
    assert len(index.nearest([0.0], 2, max_distance=0)) == 1
    assert len(index.nearest([0.0], 2)) == 2
    assert len(index.within([0.0], 2, where=np.arange(10) > 0)) == 2
    assert len(index.within([0.0], 2)) == 3
    assert len(index.within([0.0], radius)) == 2
    radius += 3
    assert len(index.within([0.0], radius)) == 5


def test_counts_stay_exact_while_threads_search_and_read_them():
    index = ms.Index(np.arange(10.0), "euclidean", "full")

    def search():
        for _ in range(1500):
            index.nearest([0.5])

    threads = [threading.Thread(target=search) for _ in range(3)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        stats = index.stats
        assert stats.query_calls == 10 * stats.queries
        threads[0].join(0.001)
    assert index.stats == ms.Stats(query_calls=45_000, queries=4500)


def test_an_index_keeps_neither_the_query_nor_the_mask():
    index = ms.Index(_points(3), "euclidean")
    query, mask = np.ones(3), np.ones(300, bool)
    references = [weakref.ref(query), weakref.ref(mask)]
    index.nearest(query, where=mask)
    del query, mask
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@compiled
def _first_gap(query, item, context, limit):
    return abs(query[0] - item[0])


def test_a_plugin_s_row_with_gaps_in_memory_is_refused():
    class Strided(ms.Kernel):
        distance = _first_gap

        def __init__(self, items):
            self.plain_row = lambda query: np.repeat(query, 2)[::2]

        def pack(self, items):
            return np.array(items)

    index = ms.Index([[1.0, 2.0]], ms.Metric.from_kernel(Strided))
    with pytest.raises(ms.PluginError, match="contiguous"):
        index.nearest([1.0, 2.0])
