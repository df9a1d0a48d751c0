"""Measures the unit costs in `metricspace.costs` on this machine, beside the values in use."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import duration, run

from metricspace import costs
from metricspace.kernels import compiled

Trials = Iterator[tuple[Callable[[], Any], float]]
"""Pieces of work, each with the number of units in it."""

rng = np.random.default_rng(0)


@compiled
def _count(values: np.ndarray, counts: np.ndarray) -> None:
    for value in values:
        counts[value] += 1


@compiled
def _add_up(values: np.ndarray, times: int) -> int:
    total = 0
    for turn in range(times):
        for place in range(len(values)):
            total += values[place] ^ turn
    return total


@compiled
def _follow(links: np.ndarray, steps: int) -> int:
    place = 0
    for _ in range(steps):
        place = links[place]
    return place


def byte() -> Trials:
    for size in (1 << 17, 1 << 20, 1 << 23):
        values, times = np.ones(size // 8, np.int64), (1 << 25) // size
        yield lambda values=values, times=times: _add_up(values, times), size * times


def product() -> Trials:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        for width in (32, 128, 512):
            rows, turn = rng.random((2000, width)), rng.random((width, width))
            yield lambda rows=rows, turn=turn: rows @ turn, 2000 * width**2


def step() -> Trials:
    for kinds in (4, 256, 100_000):
        values, counts = rng.integers(kinds, size=500_000), np.zeros(kinds, np.int64)
        yield lambda values=values, counts=counts: _count(values, counts), len(values)


def jump() -> Trials:
    for size in (1 << 17, 1 << 19, 1 << 21):
        order, links = rng.permutation(size), np.empty(size, np.int64)
        links[order] = np.roll(order, 1)
        yield lambda links=links: _follow(links, 300_000), 300_000


def sort() -> Trials:
    for size in (3000, 30_000, 300_000):
        values = rng.random(size)
        yield lambda values=values: np.argsort(values, kind="stable"), size * math.log2(size)


def python() -> Trials:
    few = rng.random(20)
    for call in (np.cumsum, np.flatnonzero, np.argsort, np.diff, np.max):
        yield lambda call=call: [call(few) for _ in range(1000)], 1000


if __name__ == "__main__":
    print("| unit | in use | measured: median | least | most |\n|---|---|---|---|---|")
    for unit in (byte, product, step, jump, sort, python):
        name, each = unit.__name__.upper(), [run(work).seconds / n for work, n in unit()]
        figures = getattr(costs, name), statistics.median(each), min(each), max(each)
        print(f"| `{name}` | {' | '.join(map(duration, figures))} |")
