"""The oracle: a plain sort of all the distances."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import metricspace as ms


def expected_neighbors(
    distances: Iterable[tuple[float, int]],
    k: int | None = None,
    max_distance: float | None = None,
    ties: bool = False,
) -> list[tuple[float, int]]:
    """Return the right answer, given the (distance, id) of every eligible item."""
    limit = math.inf if max_distance is None else max_distance
    ranked = sorted((float(distance), id) for distance, id in distances if distance <= limit)
    if k is None or k >= len(ranked):
        return ranked
    return [pair for pair in ranked if pair[0] <= ranked[k - 1][0]] if ties else ranked[:k]


def assert_true(
    found: ms.Neighbors[Any], distances: Iterable[tuple[float, int]], note: str = ""
) -> None:
    """Require of an answer that may lack neighbors that it holds only these pairs, in order."""
    actual = list(zip(found.distances.tolist(), found.ids.tolist(), strict=True))
    if false := set(actual).difference(distances):
        raise AssertionError(f"{note}: found (distance, id) {min(false)}, which is not expected")
    if actual != sorted(set(actual)):
        raise AssertionError(f"{note}: expected distinct neighbors in order, found {actual[:9]}")


def assert_exact(
    found: ms.Neighbors[Any], expected: list[tuple[float, int]], note: str = ""
) -> None:
    """Require the same ids in the same order, with bit-identical distances."""
    actual = list(zip(found.distances.tolist(), found.ids.tolist(), strict=True))
    if actual != expected:
        pairs = enumerate(zip(actual, expected, strict=False))
        rank = next((rank for rank, (a, b) in pairs if a != b), min(len(actual), len(expected)))
        raise AssertionError(
            f"{note}: from rank {rank}, found (distance, id) {actual[rank : rank + 4]} of "
            f"{len(actual)}, expected {expected[rank : rank + 4]} of {len(expected)}"
        )
