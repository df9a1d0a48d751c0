"""The core's own costs: calling a user's function, starting up, updating and filtering."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from typing import Any

import numba
import numpy as np
from harness import THREADS, Run, data_lines, duration, main, race, run, same_distances
from rapidfuzz import distance, process
from scipy.spatial.distance import cdist
from sklearn.neighbors import BallTree

import metricspace as ms


def python_overhead() -> None:
    def apart(a: float, b: float) -> float:
        return abs(a - b)

    rng = np.random.default_rng(0)
    items = rng.random(20_000).tolist()
    bare = run(lambda: [apart(0.5, item) for item in items]).seconds / len(items)
    for algorithm, count, k in (("full", 20, 1), ("vptree", 2000, 100)):
        for cache in (None, False):
            index = ms.Index(items, ms.Metric(apart, geometry="metric"), algorithm, cache=cache)

            def search(index: Any = index, count: int = count, k: int = k) -> int:
                return index.nearest_batch(rng.random(count).tolist(), k).calls.sum()

            timed = run(search)
            ours = duration(timed.seconds / timed.answer - bare)
            print(f"| overhead a call, {algorithm}, cache={cache} | | {ours} | | |")


def jitted() -> None:
    @numba.njit
    def manhattan(a: np.ndarray, b: np.ndarray) -> float:
        total = 0.0
        for axis in range(len(a)):
            total += abs(a[axis] - b[axis])
        return total

    rng = np.random.default_rng(0)
    points, queries = rng.random((50_000, 4)), rng.random((2000, 4))
    index = ms.Index(points, ms.Metric(manhattan, geometry="metric"))
    tree = BallTree(points, metric=manhattan)
    race(
        "a jitted metric, 50,000 4-d points, k = 10",
        lambda: index.nearest_batch(queries, 10).distances,
        {"BallTree": lambda: tree.query(queries, 10)[0]},
        same_distances,
        per=len(queries),
        repeats=2,
    )


def matrices() -> None:
    """Whole tables. SciPy's ``cdist`` has one thread, so we take one too."""
    rng = np.random.default_rng(0)
    words = [line.split("\t")[0] for line in data_lines("words_en_80k_books.tsv.gz")]
    for name, texts in (("words", words), ("names", data_lines("names_organisations.txt.gz"))):
        some, scorer = rng.permutation(texts)[:3000].tolist(), distance.Levenshtein.distance
        peer = functools.partial(process.cdist, some[:2000], some, scorer=scorer, workers=THREADS)
        ours = functools.partial(ms.distance_matrix, some, "levenshtein", some[:2000])
        race(f"2,000 by 3,000 {name}", ours, {"RapidFuzz": peer}, np.array_equal)
    for width in (3, 30, 300):
        rows = rng.normal(size=(3000, width))
        ours = functools.partial(ms.distance_matrix, rows, "euclidean", rows[:2000], workers=1)
        peer = functools.partial(cdist, rows[:2000], rows)
        race(f"2,000 by 3,000 {width}-d vectors", ours, {"SciPy": peer}, same_distances)


def _collections(size: int) -> list[tuple[str, Any, str, Any]]:
    rng = np.random.default_rng(0)
    words = [line.split("\t")[0] for line in data_lines("words_en_80k_books.tsv.gz")]
    typos = [line.split("\t")[0] for line in data_lines("misspellings_wikipedia.tsv")]
    return [
        ("3-d points", rng.random((size, 3)), "euclidean", rng.random((20_000, 3))),
        ("words", rng.permutation(words).tolist(), "levenshtein", typos),
    ]


def _after_adds(index: ms.Index[Any], items: Any, metric: str, queries: Any) -> float:
    """Time queries between adds to another index, which leave the processor's caches as cold."""
    other, seconds = ms.Index([], metric), 0.0
    for item, query in zip(items, itertools.cycle(queries)):
        other.add([item])
        began = time.perf_counter()
        index.nearest(query)
        seconds += time.perf_counter() - began
    return seconds / len(items)


def _updates(name: str, items: Any, metric: str, queries: Any) -> None:
    for size in (100, 5000):
        ms.Index(items[:size], metric).nearest(queries[0])
    index, fresh, some = ms.Index([], metric), ms.Index(items, metric), list(queries[:2000])
    clocks = np.zeros((len(items), 3))
    for number, item in enumerate(items):
        query, began = queries[number % len(queries)], time.perf_counter()
        index.add([item])
        added = time.perf_counter()
        index.nearest(query)
        clocks[number] = began, added, time.perf_counter()
    adding, asking = np.diff(clocks).T
    tenth = len(items) // 10
    means = ", ".join(duration(adding[:stop].mean()) for stop in (tenth, len(items)))
    print(f"| {name}, one add: mean of {tenth:,}, of {len(items):,} | | {means} | | |")
    race(
        f"{name}, a query right after each of the last {tenth:,} adds",
        Run(None, asking[-tenth:].mean(), 0),
        {"a fresh index": Run(None, _after_adds(fresh, items[:tenth], metric, queries), 0)},
        operator.is_,
    )
    for label, ask, count in (
        ("one query", lambda on: [on.nearest(query).ids[0] for query in some], len(some)),
        ("a batch", lambda on: on.nearest_batch(queries).ids, len(queries)),
    ):
        race(
            f"{name}, {label} after the adds",
            lambda ask=ask: ask(index),
            {"a fresh index": lambda ask=ask: ask(fresh)},
            np.array_equal,
            per=count,
        )


def updates() -> None:
    for collection in _collections(100_000):
        _updates(*collection)


def _filter(name: str, index: Any, items: Any, queries: Any, share: float) -> None:
    mask = np.random.default_rng(0).random(len(items)) < share
    kept = np.flatnonzero(mask)
    scan = ms.Index([items[id] for id in kept], index.metric, "full")
    some = queries[: max(int(3e7 / len(kept) / 10), 16)]
    ours = run(lambda: index.nearest_batch(queries, where=mask).ids)
    scanned = run(lambda: kept[scan.nearest_batch(some).ids])
    assert np.array_equal(ours.answer[: len(some)], scanned.answer)
    unfiltered = run(lambda: index.nearest_batch(queries)).seconds / len(queries)
    allowed = max(1.5 * scanned.seconds / len(some), 3 * unfiltered)
    taken = ours.seconds / len(queries)
    times = f"allowed: {duration(allowed)} | {duration(taken)}"
    print(f"| {name}, a filter keeping {share:.2%} | {times} | {allowed / taken:.2f}× | |")


def filters() -> None:
    for name, items, metric, queries in _collections(300_000):
        index = ms.Index(items, metric)
        for share in (0.5, 0.01, 0.0001):
            _filter(name, index, items, queries, share)


if __name__ == "__main__":
    main(python_overhead, jitted, matrices, updates, filters)
