"""Costly distances behind a service, and on several processes."""

from __future__ import annotations

import math
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
from harness import THREADS, duration, main, race, run

import metricspace as ms

_TRIP_SECONDS = 2e-3


class Service:
    """Euclidean distance, at 2 ms a trip."""

    def __init__(self) -> None:
        self.trips = 0

    def __call__(self, queries: list[Any], items: list[Any]) -> list[float]:
        self.trips += 1
        time.sleep(_TRIP_SECONDS)
        return list(map(math.dist, queries, items))


def service() -> None:
    rng = np.random.default_rng(0)
    items, queries = rng.random((1000, 6)).tolist(), rng.random((100, 6)).tolist()
    for algorithm in ("auto", "pivots"):
        remote = Service()
        metric = ms.Metric(batched=remote, geometry="metric")
        index = ms.Index(items, metric, algorithm, cache=False)
        plain = ms.Index(items, ms.Metric(math.dist, geometry="metric"), index.algorithm)
        expected = plain.nearest_batch(queries, 10)
        for label, search in (
            ("a batch", lambda index=index: list(index.nearest_batch(queries, 10))),
            ("lone queries", lambda index=index: [index.nearest(query, 10) for query in queries]),
        ):
            remote.trips = 0
            found = search()
            assert [each.ids.tolist() for each in found] == expected.to_arrays()[1].tolist()
            trips, calls = remote.trips / 100, sum(each.calls for each in found) / 100
            seconds = duration(run(search, 1).seconds / 100)
            print(
                f"| a service, {algorithm} ({index.algorithm.name}), {label} "
                f"| {expected.calls.mean():.0f} calls, one a trip "
                f"| {calls:.0f} calls in {trips:.2f} trips, {seconds} |"
            )


def slow(a: list[float], b: list[float]) -> float:
    """Keep a core busy for 1 ms."""
    end = time.thread_time() + 1e-3
    while time.thread_time() < end:
        pass
    return math.dist(a, b)


def processes() -> None:
    rng = np.random.default_rng(0)
    items, queries = rng.random((800, 4)).tolist(), rng.random((64, 4)).tolist()
    metric = ms.Metric(slow, geometry="metric")
    with ProcessPoolExecutor(THREADS) as pool:

        def both(work: Any) -> tuple[Any, dict[str, Any]]:
            return run(lambda: work(pool), 1), {"one process": run(lambda: work(None), 1)}

        def build(executor: Any) -> ms.Index[Any]:
            return ms.Index(items[:120], metric, "vptree", cache=False, executor=executor)

        built = {executor: build(executor) for executor in (pool, None)}
        scans = {each: ms.Index(items, slow, "full", cache=False, executor=each) for each in built}
        for label, work in (
            ("a build", lambda each: build(each).stats.build_calls),
            ("a batch", lambda each: built[each].nearest_batch(queries, 3).ids),
            ("one scan", lambda each: scans[each].nearest(queries[0], 10).ids),
        ):
            race(f"a 1 ms function on {THREADS} processes, {label}", *both(work), np.array_equal)


if __name__ == "__main__":
    main(service, processes)
