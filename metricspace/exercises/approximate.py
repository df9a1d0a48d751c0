"""The algorithms behind ``recall=``."""

from __future__ import annotations

import math
import os
import tempfile
from typing import Any

import metricspace as ms
from metricspace.exercises._samples import vectors


def _search(items: Any, metric: Any, algorithm: str) -> None:
    built = ms.Index(items, metric, algorithm, recall=0.9)
    with tempfile.TemporaryDirectory() as folder:
        built.save(path := os.path.join(folder, "index"))
        loaded = ms.load(path, metric=metric)
    for index in (built, loaded):
        index.nearest(items[0], 3)
        index.nearest_batch(items[:9], 3)
        index.graph(2)


def anchors() -> None:
    _search(vectors(4, count=150).tolist(), math.dist, "anchors")


def clusters() -> None:
    for metric in ("euclidean", "cosine", "inner_product"):
        _search(vectors(32, "float32", count=2000), metric, "clusters")
