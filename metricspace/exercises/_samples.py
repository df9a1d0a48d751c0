"""Made-up items of each kind, and a walk of the registry for them."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.precompile import search_every_way

COUNT = 400


def vectors(width: int, dtype: Any = np.float64, count: int = COUNT) -> np.ndarray:
    """Return positive rows that lie near a space of three dimensions."""
    rng = np.random.default_rng(0)
    rows = rng.random((count, 3)) @ rng.random((3, width)) + 0.01 * rng.random((count, width))
    return (1 + 25 * rows).astype(dtype)


def strings(length: int, letters: str = "abcdefgh", count: int = COUNT) -> list[str]:
    rng = np.random.default_rng(0)
    sizes = rng.integers(length // 2 + 1, length + 1, count)
    return ["".join(rng.choice(list(letters), size)) for size in sizes]


def sets(size: int = 12, count: int = COUNT) -> list[set[int]]:
    return [set(row) for row in (np.random.default_rng(0).zipf(1.3, (count, size)) % 999).tolist()]


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def under_every_metric(*collections: Any) -> None:
    """Search each collection under each registered metric that takes it, a plugin's included."""
    for items in collections:
        for plugin in ms.list_plugins():
            if plugin.kind == "metric" and (metric := plugin.default) and _takes(metric, items):
                search_every_way(items[:150], metric, ["auto"])


def _takes(metric: ms.Metric, items: Any) -> bool:
    # A plugin's function may raise anything for items that it was not made for.
    with contextlib.suppress(Exception):
        ms.Index(items[:150], metric, "full").nearest_batch(items[:2])
        return metric.kernel is not None
    return False
