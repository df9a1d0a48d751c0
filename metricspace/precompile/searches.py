"""`search_every_way`: all that a program can do with an index, for the sake of compiling it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np

import metricspace as ms

_FEW, _MANY = 4, 140
_WORTH_AN_INDEX = 10**6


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
            index = ms.Index(items, metric, algorithm, expected_queries=_WORTH_AN_INDEX)
        except (ms.GeometryError, ms.LimitError):
            if algorithms is not None or algorithm == "auto":
                raise
            continue
        _ask(index, items)
        _change(index, items)
    index.metric(index[1], index[2])
    ms.distance_matrix(items[:_FEW], index.metric)
    ms.distance_matrix(items[:_MANY], index.metric, items[:_FEW])


def _ask(index: ms.Index[Any], items: Any) -> None:
    query, some = index[1], np.arange(index.next_id) % 2 == 0
    nearest = index.nearest_batch(items[:_FEW], 2)
    radius = 1 if index.metric.integer else max(nearest.distances[1::2].min(), 0)
    index.nearest(query)
    index.nearest(query, 10, where=lambda item: True)
    index.nearest_batch(items[:_FEW], 10, ties=True, where=some)
    index.nearest(query, 3, max_calls=20)
    index.within(query, radius)
    index.within_batch(items[:_FEW], radius)
    # Other algorithms treat a long batch or a join as so many queries, and may be slow at them.
    hooks = ("schedule", "sift", "candidate_pairs")
    kind = type(index.algorithm)
    if kind.name == "full" or any(getattr(kind, h) is not getattr(ms.Algorithm, h) for h in hooks):
        for k in (1, 10):
            index.nearest_batch(items[:_MANY], k)
        index.within_batch(items[:_MANY], radius)
        index.graph(2)
        if ms.reaches(index.metric.geometry, "symmetric"):
            index.groups(radius)
            list(index.pairs(radius).blocks())


def _change(index: ms.Index[Any], items: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "index")
        index.save(path)
        loaded = ms.load(path, metric=None if index.metric.origin else index.metric)
    loaded.add(items[:1])
    loaded.nearest(loaded[1])
    index.update(add=items[:_MANY], remove=0)
    index.nearest_batch(items[:_FEW], 2)
