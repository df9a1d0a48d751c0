"""Sets each algorithm's estimate beside what it then takes, on varied data and one thread.

Each figure is the estimate over the measurement, so an estimate that is off by one factor on all
the data is corrected by dividing by its mean in the summary. An algorithm that reads packed rows
forecasts only the calls that reach the metric, and prices those it tallies as its own work.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
from harness import data_arrays, data_lines

import metricspace as ms

_QUERIES = 100
_SLOWEST_BUILD_SECONDS = 0.3


def _proteins(rng: np.random.Generator, count: int) -> list[str]:
    """Families of a few relatives, and nothing in common between families."""
    ancestors = rng.integers(20, size=(count // 4, 120))
    rows = ancestors[families := rng.integers(len(ancestors), size=count)]
    rows = np.where(rng.random(rows.shape) < 0.2, rng.integers(20, size=rows.shape), rows) + 65
    return [
        bytes(row[: 40 + n % 80]).decode() for row, n in zip(rows.tolist(), families, strict=True)
    ]


def collections_of(count: int) -> Iterator[tuple[str, Any, Any]]:
    """Yield a name, a metric, and that many items in random order, or all that there are."""
    rng = np.random.default_rng(0)

    def some(items: Any) -> list[Any]:
        return [items[place] for place in rng.permutation(len(items))[:count]]

    for width in (2, 6, 16):
        yield f"uniform {width}-d", "euclidean", rng.random((count, width))
    centers = rng.random((50, 64))[rng.integers(50, size=count)]
    yield "clusters 64-d", "euclidean", centers + rng.normal(0, 0.02, centers.shape)
    yield "letters", "manhattan", np.array(some(data_arrays("vectors_letter.npz")["X"]))
    yield "images", "euclidean", np.array(some(data_arrays("vectors_fashion_mnist.npz")["X"]))
    words = some(data_lines("words_en_80k_books.tsv.gz"))
    yield "words", "levenshtein", [line.split("\t")[0] for line in words]
    yield "names", "levenshtein", some(data_lines("names_organisations.txt.gz"))
    yield "proteins", "levenshtein", _proteins(rng, count)
    baskets = some(data_lines("baskets_retail.txt.gz"))
    yield "baskets", "jaccard", [frozenset(map(int, line.split())) for line in baskets]
    yield "hashes", ms.get_metric("hamming", count=True), rng.random((count, 64)) < 0.5


def estimates_for(items: Any, metric: Any) -> tuple[dict[str, ms.Estimate], float, ms.Index[Any]]:
    """Return the estimates that ``auto`` is given, the seconds of a call, and its index."""
    asked = []

    @attrs.frozen
    class Listener(type(ms.get_algorithm("full"))):  # type: ignore[misc]
        name = "listener"

        def estimate(self, space: ms.Space, sample: ms.Sample) -> None:
            asked.append((space, sample))

    ms.register(Listener)
    try:
        index = ms.Index(items, metric, workers=1)
    finally:
        ms.unregister(Listener.name)
    (space, sample), estimates = asked[-1], {}
    for algorithm in map(ms.get_algorithm, ms.list_algorithms()):
        with contextlib.suppress(ms.MetricSpaceError):
            algorithm.check(space)
            if estimate := algorithm.estimate(space, sample):
                estimates[algorithm.name] = estimate
    return estimates, sample.call_seconds, index


def _timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """Return the answer, and the better time of two runs."""
    times = []
    for _ in range(2):
        began = time.perf_counter()
        answer = work(*arguments, **options)
        times.append(time.perf_counter() - began)
    return answer, min(times)


def compare(count: int) -> None:
    ratios: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    print("| data | auto's choice | best choice | auto's time over the best |\n|---|---|---|---|")
    for data, metric, drawn in collections_of(count + _QUERIES):
        items, queries, totals = drawn[_QUERIES:], drawn[:_QUERIES], {}
        estimates, call, chosen = estimates_for(items, metric)
        packing = _timed(ms.Index, items, metric, "full")[1]
        for name, estimate in estimates.items():
            if (
                build := estimate.build_seconds + call * estimate.build_calls
            ) > _SLOWEST_BUILD_SECONDS:
                continue
            index, built = _timed(ms.Index, items, metric, name, workers=1)
            batch, searched = _timed(index.nearest_batch, queries)
            built, searched = max(built - packing, built / 20), searched / _QUERIES
            totals[name] = built + len(items) * searched
            figures = {"calls": estimate.query_calls / batch.calls.mean()}
            figures["query"] = (estimate.query_seconds + call * estimate.query_calls) / searched
            figures |= {"build": build / built} if build else {}
            for figure, ratio in figures.items():
                ratios[name].setdefault(figure, []).append(ratio)
        best, choice = min(totals, key=totals.__getitem__), chosen.algorithm.name
        print(f"| {data} | {choice} | {best} | {totals.get(choice, np.nan) / totals[best]:.2f} |")

    print(
        "\n| algorithm | estimate of | over the measured: mean | least | most |\n"
        + "|---" * 5
        + "|"
    )
    for name, figures in ratios.items():
        for figure, each in figures.items():
            mean = statistics.geometric_mean(each)
            print(f"| {name} | {figure} | {mean:.2g} | {min(each):.2g} | {max(each):.2g} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=3000)
    compare(parser.parse_args().items)
