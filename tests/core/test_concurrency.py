"""Threads, signals, nesting and forks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metricspace as ms

INTERRUPTED = """
    import os, signal, sys, threading, time
    import numba, numpy as np
    import metricspace as ms

    @numba.njit
    def spin(a, b):
        total = 0.0
        for step in range(int(a[1])):
            total += np.sin(step + b[0])
        return abs(a[0] - b[0]) + 0.0 * total

    def python(a, b):
        for _ in range(int(a[1]) // 1000):
            pass
        return abs(a[0] - b[0])

    function, workers, rounds = globals()[sys.argv[1]], int(sys.argv[2]), int(sys.argv[3])
    index = ms.Index(np.arange(400_000.0).reshape(-1, 2), function, workers=workers)
    index.nearest_batch([[0.0, 0.0]] * 2)
    for round in range(rounds):
        threading.Timer(0.01 + round / 997, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            index.nearest_batch([[round, 50_000.0]] * 1000)
        except KeyboardInterrupt:
            print("interrupted")
    print(index.nearest([6.5, 0.0]).ids)
"""


@pytest.mark.parametrize(
    ("function", "workers", "rounds"), [("python", 1, 30), ("python", 2, 2), ("spin", 2, 2)]
)
def test_a_real_interrupt_surfaces_and_the_index_still_works(python, function, workers, rounds):
    assert python(INTERRUPTED, function, workers, rounds) == "interrupted\n" * rounds + "[3]"


def test_a_python_function_stays_on_the_calling_thread_unless_asked():
    threads = set()

    def distance(a, b):
        threads.add(threading.get_ident())
        threading.Event().wait(0.001)
        return abs(a - b)

    ms.Index(range(5), distance).nearest_batch(range(30))
    assert threads == {threading.get_ident()}
    index = ms.Index(range(5), distance, workers=3)
    assert index.nearest_batch(range(30)).calls.sum() == index.stats.query_calls == 150
    assert len(threads) > 1


def test_an_error_on_another_thread_reaches_the_caller():
    caller, error = threading.get_ident(), OSError("elsewhere")

    def distance(a, b):
        if threading.get_ident() != caller:
            raise error
        return threading.Event().wait(0.001)

    with pytest.raises(OSError, match="elsewhere") as caught:
        ms.Index(range(5), distance, workers=2).nearest_batch(range(300))
    assert caught.value is error


def test_an_index_can_be_searched_inside_a_metric():
    inner = ms.Index(np.arange(0.0, 1000, 10), "euclidean")

    def snapped(a, b):
        first, second = inner.nearest_batch([a, b]).ids
        return abs(first - second)

    outer = ms.Index(range(0, 300, 7), snapped, workers=2)
    assert outer.nearest_batch([101, 208]).ids.tolist() == [14, 30]


def test_a_forked_child_can_search_and_update(python):
    program = """
        import multiprocessing, threading, warnings
        import numpy as np
        import metricspace as ms

        warnings.simplefilter("ignore")
        points = np.random.default_rng(0).random((50_000, 2))
        index, stop = ms.Index(points, "euclidean"), threading.Event()
        index.nearest_batch(points), index.remove(index.add(points[:99] + 9)), index.nearest([0, 0])

        def churn():
            while not stop.is_set():
                index.remove(index.add(points[:5] + 9))

        def child(_):
            index.add([[5, 5]])
            return bool((index.nearest_batch(points).ids == np.arange(len(points))).all())

        (thread := threading.Thread(target=churn)).start()
        with multiprocessing.get_context("fork").Pool(3) as pool:
            print(pool.map(child, range(3)))
        stop.set(), thread.join()
    """
    assert python(program) == "[True, True, True]"


def test_readers_see_each_update_whole():
    index, done = ms.Index(np.zeros((50, 1)), "euclidean", "kdtree"), threading.Event()

    def read():
        sizes = set()
        while not done.is_set():
            batch = index.within_batch([[0.0]] * 3, np.inf)
            assert len(set(batch.distances.tolist())) == 1
            sizes.add(len(batch.ids))
        return sizes

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(read) for _ in range(2)]
        for value in range(1, 60):
            index.update(add=np.full((50, 1), value), remove=index.ids)
        done.set()
    assert set().union(*(reader.result() for reader in readers)) == {150}


def test_writers_take_turns_and_do_not_block_readers():
    entered, release = threading.Event(), threading.Event()

    def key(item):
        if item == 99:
            entered.set()
            release.wait(60)
        return item

    index = ms.Index([1, 2], "euclidean", key=key)
    with ThreadPoolExecutor(5) as pool:
        first = pool.submit(index.add, [99])
        assert entered.wait(60)
        others = [pool.submit(index.add, [value]) for value in range(4)]
        assert index.nearest(50, k=9).items == [2, 1]
        release.set()
    assert sorted(future.result()[0] for future in [first, *others]) == [2, 3, 4, 5, 6]


def test_helper_threads_serve_the_next_job_and_end_by_themselves_or_at_a_fork(python):
    script = """
        import os, threading, time
        import metricspace as ms
        from metricspace.core.runtime import helpers

        def distance(a, b):
            seen.add(threading.current_thread())
            time.sleep(0.001)
            return abs(a - b)

        seen, helpers._IDLE_SECONDS = set(), 60
        index = ms.Index(range(5), distance, "full", workers=2, cache=False)
        for _ in range(3):
            index.nearest_batch(range(30))
        print(len(seen), flush=True)
        if not os.fork():
            seen.clear()
            index.nearest_batch(range(30))
            print(len(seen), flush=True)
            os._exit(0)
        os.wait()
        print(threading.active_count())
        helpers._IDLE_SECONDS = 0.01
        index.nearest_batch(range(30))
        for thread in seen - {threading.current_thread()}:
            thread.join(30)
        print(threading.active_count())
    """
    assert python(script).split() == ["2", "2", "1", "1"]
