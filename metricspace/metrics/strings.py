"""Edit distances. Strings are packed as rows of uint32 code points."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.kernels import compiled


@compiled
def _scratch(query: np.ndarray, constants: np.ndarray) -> np.ndarray:
    return np.empty(len(query) + 1, np.int64)


@compiled
def _levenshtein(query: np.ndarray, item: np.ndarray, row: np.ndarray, limit: float) -> float:
    for i in range(len(row)):
        row[i] = i
    for letter in item:
        diagonal = row[0]
        row[0] += 1
        for i in range(len(query)):
            best = min(diagonal + (query[i] != letter), row[i] + 1, row[i + 1] + 1)
            diagonal, row[i + 1] = row[i + 1], best
    return float(row[-1])


class Levenshtein(ms.Kernel):
    distance = _levenshtein
    focus = _scratch

    def __init__(self, items: Any) -> None:
        pass

    def pack(self, items: Any) -> ms.Ragged:
        for position, item in enumerate(items):
            if not isinstance(item, str):
                raise ms.BadItem(position, "is not a string", ms.InvalidTypeError)
        text = "".join(items).encode("utf-32-le", "surrogatepass")
        return ms.Ragged.from_lengths(np.frombuffer(text, np.uint32), list(map(len, items)))


def _reference(query: Any, item: Any) -> float:
    import Levenshtein

    return Levenshtein.distance(query, item)


def register_metrics(register: Callable[..., None]) -> None:
    register(
        ms.Metric(
            _reference,
            kernel=Levenshtein,
            name="levenshtein",
            version=1,
            geometry="metric",
            integer=True,
            kind="string",
            summary="Insertions, deletions and substitutions",
        )
    )
