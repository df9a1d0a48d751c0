"""`search_every_way`: all that a program can do with an index, for the sake of compiling it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np

import metricspace as ms

_QUERIES = 140
_MANY_QUERIES = 10**6


def search_every_way(items: Any, metric: Any, algorithms: Iterable[Any] | None = None) -> None:
    """Index `items` and search them in every way, so that all the code for them is compiled.

    Parameters
    ----------
    items
        A few hundred, in something that can be sliced. They serve as the queries too.
    metric
        As for `Index`.
    algorithms
        By default ``"auto"``, and every registered algorithm that accepts the metric.
    """
    for algorithm in ("auto", *ms.list_algorithms()) if algorithms is None else algorithms:
        try:
            index = ms.Index(items, metric, algorithm, expected_queries=_MANY_QUERIES)
        except (ms.GeometryError, ms.LimitError):
            if algorithms is not None or algorithm == "auto":
                raise
            continue
        _ask(index, items[:_QUERIES])
        _change(index, items)
    index.metric(index[1], index[2])


def _ask(index: ms.Index[Any], queries: Any) -> None:
    query, some = index[1], np.arange(index.next_id) % 2 == 0
    radius = max(float(np.median(index.nearest_batch(queries, 3).distances)), 0.0)
    for k in (1, 10):
        index.nearest(query, k)
        index.nearest_batch(queries, k)
        index.nearest_batch(queries[:2], k)
    index.within(query, radius)
    index.within_batch(queries, radius)
    index.nearest_batch(queries, 2, ties=True, where=some)
    index.nearest(query, where=lambda item: True)
    index.graph(2)
    if ms.reaches(index.metric.geometry, "symmetric"):
        index.groups(radius)
        list(index.pairs(radius).blocks())


def _change(index: ms.Index[Any], items: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "index")
        index.save(path)
        loaded = ms.load(path, metric=None if index.metric.origin else index.metric)
    for each in (loaded, index):
        each.nearest_batch(items[:_QUERIES], 2)
        each.add(items[:1])
        each.nearest(each[1])
    index.update(add=items[:_QUERIES], remove=0)
    index.nearest_batch(items[:_QUERIES], 2)
