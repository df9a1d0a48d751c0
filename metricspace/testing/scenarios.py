"""Metrics with data made to break algorithms: ties, duplicates, infinities and rounding."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import metricspace as ms

Rng = np.random.Generator


@attrs.frozen
class Scenario:
    """A metric, and ``draw(rng, count)``, which returns that many items or queries for it."""

    name: str
    metric: str | ms.Metric
    draw: Callable[[Rng, int], Any]


def _grid(width: int, side: int, step: float = 1.0, offset: float = 0.0) -> Callable[..., Any]:
    return lambda rng, count: offset + step * rng.integers(side, size=(count, width))


def _tuples(draw: Callable[[Rng, int], Any]) -> Callable[[Rng, int], Any]:
    return lambda rng, count: list(map(tuple, draw(rng, count).tolist()))


def _flat(rng: Rng, count: int) -> np.ndarray:
    """Points of a plane in 40 dimensions, half of them on a lattice."""
    plane = np.random.default_rng(0).normal(size=(2, 40))
    points = rng.normal(size=(count, 2))
    points[::2] = points[::2].round()
    return points @ plane


def _scales(rng: Rng, count: int) -> np.ndarray:
    return rng.normal(size=(count, 2)) * 10.0 ** rng.choice([-170, -8, 0, 8, 170], (count, 1))


def _sentinels(rng: Rng, count: int) -> np.ndarray:
    """Ordinary points, a cluster far smaller than their rounding, and codes for "no value"."""
    points = rng.random((count, 4)) * rng.choice([1e-19, 1], (count, 1))
    points[rng.random(count) < 0.05] = -9999999
    return points


def _far_and_near(rng: Rng, count: int) -> np.ndarray:
    """Points on a line, so that every triangle is flat, of such sizes that subtracting rounds."""
    return rng.normal(size=(count, 1)) * 10.0 ** rng.integers(-3, 4, (count, 1))


def _strings(letters: str, shortest: int, longest: int) -> Callable[[Rng, int], list[str]]:
    def draw(rng: Rng, count: int) -> list[str]:
        lengths = rng.integers(shortest, longest + 1, count)
        return ["".join(rng.choice(list(letters), length)) for length in lengths]

    return draw


def _variants(rng: Rng, count: int) -> list[str]:
    """Long strings that are a few edits from a common one."""
    (ancestor,) = _strings("ACGT", 150, 150)(np.random.default_rng(0), 1)
    strings = []
    for _ in range(count):
        string = ancestor
        for place in rng.integers(140, size=rng.integers(12)):
            string = string[:place] + "AC"[: rng.integers(3)] + string[place + rng.integers(3) :]
        strings.append(string)
    return strings


def _sets(rng: Rng, count: int) -> list[set[int]]:
    return [set((rng.zipf(1.4, size) % 40).tolist()) for size in rng.integers(9, size=count)]


def _hashes(rng: Rng, count: int) -> np.ndarray:
    """Rows of 72 bits, each a few flips from one of three."""
    ancestors = np.random.default_rng(0).random((3, 72)) < 0.5
    return ancestors[rng.integers(3, size=count)] ^ (rng.random((count, 72)) < 0.03)


def _manhattan(a: Any, b: Any) -> float:
    return sum(abs(x - y) for x, y in zip(a, b, strict=True))


def _in_float32(a: Any, b: Any) -> float:
    return np.sqrt(np.square(np.float32(a) - np.float32(b)).sum())


def _islands(a: Any, b: Any) -> float:
    return abs(a[1] - b[1]) if a[0] == b[0] else math.inf


def _squared(a: Any, b: Any) -> float:
    return math.dist(a, b) ** 2


def _uphill(a: Any, b: Any) -> float:
    return sum(3 * (y - x) if y > x else (x - y) ** 2 for x, y in zip(a, b, strict=True))


def _stops_early(a: Any, b: Any, limit: float) -> float:
    return math.nextafter(limit, math.inf) if abs(a[0] - b[0]) > limit else _manhattan(a, b)


SCENARIOS = (
    Scenario("uniform points", "euclidean", lambda rng, count: rng.random((count, 3))),
    Scenario("float32 points", "euclidean", lambda rng, count: rng.random((count, 20), np.float32)),
    Scenario("tied points", "euclidean", _grid(2, 6, 0.1)),
    Scenario("mostly equal points", "euclidean", _grid(1, 2)),
    Scenario("small gaps, large offset", "euclidean", _grid(3, 9, 1e-3, 1.7e9)),
    Scenario("a plane in many dimensions", "euclidean", _flat),
    Scenario("points at every scale", "euclidean", _scales),
    Scenario("tiny points and sentinels", "euclidean", _sentinels),
    Scenario("words", "levenshtein", _strings("abcde", 0, 8)),
    Scenario("any Unicode", "levenshtein", _strings("aé\u0301中😀\U00010061", 0, 12)),
    Scenario("long strings", "levenshtein", _variants),
    Scenario("sets", "jaccard", _sets),
    Scenario("hashes", "hamming", _hashes),
    Scenario(
        "integers that may stop early",
        ms.Metric(_manhattan, geometry="metric", integer=True, bounded=_stops_early),
        _tuples(_grid(3, 5)),
    ),
    Scenario(
        "rounding on a line", ms.Metric(math.dist, geometry="hilbert"), _tuples(_grid(1, 60, 0.1))
    ),
    Scenario(
        "rounding in every bound", ms.Metric(math.dist, geometry="hilbert"), _tuples(_far_and_near)
    ),
    Scenario(
        "float32 arithmetic", ms.Metric(_in_float32, geometry="hilbert"), _tuples(_grid(2, 9, 0.3))
    ),
    Scenario(
        "a pseudometric, on prepared items",
        ms.Metric(lambda a, b: abs(a[0] - b[0]), prepare=list, geometry="hilbert", integer=True),
        _tuples(_grid(2, 7)),
    ),
    Scenario(
        "infinite distances",
        ms.Metric(_islands, geometry="metric", integer=True),
        _tuples(_grid(2, 5)),
    ),
    Scenario(
        "the square of a metric",
        ms.Metric(_squared, geometry="symmetric", monotone=ms.Monotone("hilbert", math.sqrt)),
        _tuples(_grid(2, 12, 0.1)),
    ),
    Scenario(
        "asymmetric, with a lower bound",
        ms.Metric(_uphill, lower_bound=lambda a, b: _uphill(a[:1], b[:1])),
        _tuples(_grid(2, 9, 0.5)),
    ),
    Scenario(
        "a vectorized form",
        ms.Metric(
            _squared,
            geometry="symmetric",
            vectorized=lambda query, items: np.square(np.float32(items) - np.float32(query)).sum(
                axis=1
            ),
        ),
        _tuples(_grid(2, 9, 0.1)),
    ),
)
