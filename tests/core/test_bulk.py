"""Searches and builds that measure many pairs a trip: ``batched=`` and ``executor=``."""

import math
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms

RNG = np.random.default_rng(0)
POINTS, QUERIES = RNG.random((400, 4)), RNG.random((60, 4))
ALGORITHMS = ["full", "pivots", "vptree", "simplex", "laesa", "aesa"]


class Service:
    def __init__(self):
        self.trips = []

    def __call__(self, queries, items):
        self.trips.append(len(items))
        return np.linalg.norm(np.array(queries) - np.array(items), axis=1)


def served(algorithm, **options):
    service = Service()
    index = ms.Index(POINTS, ms.Metric(batched=service, geometry="hilbert"), algorithm, **options)
    assert sum(service.trips) == index.stats.build_calls
    service.trips.clear()
    return index, service.trips


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_batch_shares_its_trips_and_is_exact(algorithm):
    index, trips = served(algorithm)
    batch = index.nearest_batch(QUERIES, 10)
    assert np.array_equal(batch.to_arrays()[1], cdist(QUERIES, POINTS).argsort()[:, :10])
    assert sum(trips) == batch.calls.sum() == index.stats.query_calls
    assert batch.exact.all()
    assert len(trips) < len(QUERIES)
    one_by_one = ms.Index(POINTS, ms.Metric(math.dist, geometry="hilbert"), algorithm)
    assert sum(trips) <= 1.3 * one_by_one.nearest_batch(QUERIES, 10).calls.sum()
    assert index.nearest_batch(QUERIES, 10).calls.sum() == 0


@pytest.mark.parametrize(("algorithm", "most"), [("full", 1), ("pivots", 10), ("simplex", 10)])
def test_a_lone_query_takes_few_trips(algorithm, most):
    index, trips = served(algorithm)
    found = index.nearest(QUERIES[0], 10)
    assert found.ids.tolist() == cdist(QUERIES[:1], POINTS)[0].argsort()[:10].tolist()
    assert len(trips) <= most


@pytest.mark.parametrize("algorithm", ["full", "pivots", "vptree"])
def test_updates_filters_joins_and_caps_work_in_bulk(algorithm):
    index, trips = served(algorithm, cache=False)
    index.update(add=QUERIES[:50], remove=range(0, 400, 3))
    index.add(QUERIES[50:55])
    ids, items = index.ids, np.array(list(index))
    table, odd = cdist(items, items), np.arange(index.next_id) % 2 == 1
    np.fill_diagonal(table, np.inf)
    nearest_odd = ids[np.where(odd[ids], table, np.inf).argmin(axis=1)]
    assert index.graph(1, where=odd).ids.tolist() == nearest_odd.tolist()
    close = ids[np.argwhere(np.triu(table <= 0.15))]
    assert [list(pair[:2]) for pair in index.pairs(0.15)] == close.tolist()
    trips.clear()
    capped = index.nearest(QUERIES[59], 5, max_calls=7)
    assert (capped.calls, sum(trips), capped.exact) == (7, 7, False)
    assert np.allclose(capped.distances, cdist(QUERIES[59:], capped.items)[0])


@pytest.mark.parametrize(
    ("batched", "message"),
    [(lambda a, b: [1.0], "1 distances for 3 pairs"), (lambda a, b: [1, None, 1], "item 1")],
)
def test_what_batched_returns_is_checked(batched, message):
    with pytest.raises(ms.DistanceError, match=message):
        ms.Index(["a", "b", "c"], ms.Metric(batched=batched), "full").nearest("d")


class Parcelled(float):
    """A number that counts how often it is pickled."""

    pickled = 0

    def __reduce__(self):
        Parcelled.pickled += 1
        return float, (float(self),)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


def test_processes_measure_and_items_travel_once(pool):
    here, numbers = os.getpid(), RNG.random(200)
    metric = ms.Metric(lambda a, b: abs(a - b) / (os.getpid() != here), geometry="metric")
    index = ms.Index(list(map(Parcelled, numbers)), metric, "vptree", executor=pool)
    plain = ms.Index(
        numbers.tolist(), ms.Metric(lambda a, b: abs(a - b), geometry="metric"), "vptree"
    )
    assert index.stats.build_calls == plain.stats.build_calls
    for query in (0.1, 0.7):
        assert index.nearest(query, 3).ids.tolist() == abs(numbers - query).argsort()[:3].tolist()
    index.add([2.0])
    assert index.nearest_batch([3.0, -1.0]).ids.tolist() == [200, numbers.argmin()]
    assert Parcelled.pickled == 200


def test_a_workers_exception_arrives_as_itself_with_its_pair(pool):
    index = ms.Index([1, 2, 0], lambda a, b: a / b, "full", executor=pool)
    with pytest.raises(ZeroDivisionError) as caught:
        index.nearest(5)
    assert "from the query (5) to item 2 (0)" in caught.value.__notes__[-1]
    assert index.nearest(4, where=[True, True, False]).distances.tolist() == [2]


def test_a_dead_worker_and_an_unpicklable_item_are_named(pool):
    with pytest.raises(ms.ExecutorError, match="must pickle"):
        ms.Index([threading.Lock()], lambda a, b: 1, "full", executor=pool).nearest(1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as doomed:
        index = ms.Index([1, 2], lambda a, b: os._exit(1), "full", executor=doomed)
        with pytest.raises(ms.ExecutorError, match="has died"):
            index.nearest(1)


def test_threads_need_no_pickling_and_the_executor_is_not_stored(counted, tmp_path):
    with ThreadPoolExecutor(2) as threads:
        index = ms.Index(range(99), ms.Metric(counted, geometry="metric"), executor=threads)
        assert index.nearest_batch([4.2, 50.9]).ids.tolist() == [4, 51]
        assert counted.calls == index.stats.build_calls + index.stats.query_calls
        index.save(tmp_path / "index")
        assert ms.load(tmp_path / "index", metric=counted, executor=threads).nearest(7).ids == [7]
    assert pickle.loads(pickle.dumps(index)).nearest(8).ids == [8]
    with pytest.raises(ms.InvalidTypeError, match="executor must be"):
        ms.Index([1], counted, executor=2)


def test_a_dask_client_is_an_executor():
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        index = ms.Index(range(50), lambda a, b: abs(a - b), executor=client)
        assert index.nearest_batch([4.2, 20.9]).ids.tolist() == [4, 21]
