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
        points = ms.Index(POINTS, math.dist, executor=threads)
    assert pickle.loads(pickle.dumps(points)).nearest(POINTS[8]).ids == [8]
    with pytest.raises(ms.InvalidTypeError, match="executor must be"):
        ms.Index([1], counted, executor=2)


def test_a_dask_client_is_an_executor():
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        index = ms.Index(range(50), lambda a, b: abs(a - b), executor=client)
        assert index.nearest_batch([4.2, 20.9]).ids.tolist() == [4, 21]


@pytest.mark.parametrize("algorithm", ["vptree", "simplex"])
def test_a_capped_search_returns_the_best_of_all_that_it_measured(algorithm):
    measured, rows = {}, np.r_[POINTS, QUERIES]

    def service(queries, items):
        distances = np.linalg.norm(rows[queries] - rows[items], axis=1)
        measured.update(zip(items, distances, strict=True))
        return distances

    metric = ms.Metric(batched=service, geometry="hilbert")
    index, odd = ms.Index(range(400), metric, algorithm, cache=False), np.arange(400) % 2 == 1
    for query in range(400, 410):
        measured.clear()
        found = index.nearest(query, 5, where=odd, max_calls=12)
        assert found.ids.tolist() == sorted((id for id in measured if id % 2), key=measured.get)[:5]
        assert not found.exact


def test_zeros_of_either_sign_tie():
    metric = ms.Metric(batched=lambda _, items: np.float32(items) * 0, signed=True)
    found = ms.Index([1, -1, 1, -1], metric, "full").nearest(1, ties=True)
    assert found.ids.tolist() == [0, 1, 2, 3] and not np.signbit(found.distances).any()


def test_an_executor_keeps_to_the_size_of_a_trip():
    service = Service()
    with ThreadPoolExecutor(1) as threads:
        metric, items = ms.Metric(batched=service, geometry="metric"), RNG.random((9000, 1))
        ms.Index(items, metric, ms.get_algorithm("pivots", pivots=2, links=0), executor=threads)
    assert max(service.trips) <= 4096 < sum(service.trips)


def test_a_trip_that_is_interrupted_is_counted():
    def interrupted(queries, items):
        raise KeyboardInterrupt

    index = ms.Index(range(5), ms.Metric(batched=interrupted), "full")
    with pytest.raises(KeyboardInterrupt):
        index.nearest(1)
    assert index.stats.query_calls == 5


def test_an_exception_that_pickles_badly_leaves_the_pool_working(pool):
    class Refused(Exception):
        def __init__(self, status, reason):
            super().__init__(f"{status}: {reason}")
            self.status = status

    def distance(query, item):
        if query < 0:
            raise Refused(503, "busy") if query == -1 else KeyError(threading.Lock())
        return abs(query - item)

    index = ms.Index(range(3), distance, "full", executor=pool)
    with pytest.raises(Refused, match=r"^503: busy\n") as caught:
        index.nearest(-1)
    assert caught.value.status == 503
    with pytest.raises(ms.ExecutorError, match=r"raised KeyError.* does not pickle"):
        index.nearest(-2)
    assert index.nearest(2).ids == [2]


def test_saving_and_loading_take_a_trip_each(tmp_path):
    index, trips = served("vptree")
    index.save(tmp_path / "index")
    loaded = ms.load(tmp_path / "index", metric=index.metric)
    assert trips == [24, 24] == [index.stats.query_calls, loaded.stats.query_calls]


@pytest.mark.parametrize("given", [{0: 5.0, 1: 6.0}, {5.0, 6.0}, None, 5.0])
def test_batched_must_return_distances_in_order(given):
    with pytest.raises(ms.DistanceError, match="must return a list or an array"):
        ms.Index(["a", "b"], ms.Metric(batched=lambda a, b: given), "full").nearest("c")


def test_batched_may_return_a_series_or_a_generator():
    import pandas as pd

    for form in (pd.Series, iter):
        metric = ms.Metric(batched=lambda _, items, form=form: form(items))
        assert ms.Index([7, 5], metric, "full").nearest(0).distances.tolist() == [5]


def test_a_forked_child_does_not_wait_for_its_parents_executor(python):
    python("""
        import os, signal
        from concurrent.futures import ThreadPoolExecutor
        import metricspace as ms

        with ThreadPoolExecutor(1) as pool:
            index = ms.Index(range(9), lambda a, b: abs(a - b), "full", executor=pool)
            index.nearest(1)
            if not os.fork():
                signal.alarm(60)
                os._exit(int(index.nearest(5).ids[0]))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 5
    """)


def test_a_slow_service_on_an_executor_still_gets_large_trips(monkeypatch):
    now, trips = [0.0], []
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def service(queries, items):
        now[0] += 1.0
        trips.append(len(items))
        return [abs(query - item) for query, item in zip(queries, items, strict=True)]

    with ThreadPoolExecutor(2) as threads:
        index = ms.Index(range(100), ms.Metric(batched=service), "full", executor=threads)
        assert [index.nearest(query).ids[0] for query in range(3)] == [0, 1, 2]
    assert trips == [50] * 6
