"""Points in two and three dimensions, against the KD-tree libraries."""

from __future__ import annotations

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import napf
import numpy as np
import pykdtree.kdtree
from harness import THREADS, data_arrays, main, race, same_distances
from scipy.spatial import cKDTree

import metricspace as ms

Cloud = tuple[str, np.ndarray, np.ndarray]


def _clustered(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    centers = np.random.default_rng(1).random((100, width + 1))
    chosen = centers[rng.integers(100, size=count)]
    return chosen[:, 1:] + rng.normal(size=(count, width)) * 0.02 * chosen[:, :1]


def _clouds() -> Iterator[Cloud]:
    rng = np.random.default_rng(0)
    points = data_arrays("cloud_bunny.npz")["X"]
    noise = rng.normal(scale=0.002, size=(100_000, 3))
    yield "bunny", points, (rng.choice(points, len(noise)) + noise).astype(np.float32)
    for width in (2, 3):
        yield f"1M uniform {width}-d", rng.random((10**6, width)), rng.random((200_000, width))
    yield "1M clustered 3-d", _clustered(rng, 10**6, 3), _clustered(rng, 200_000, 3)


def _batches(name: str, points: np.ndarray, queries: np.ndarray) -> None:
    index = ms.Index(points, "euclidean")
    pykd, nano = pykdtree.kdtree.KDTree(points), napf.KDT(points, nthread=THREADS)
    trees = [cKDTree(points), cKDTree(points, balanced_tree=False, compact_nodes=False)]
    for k in (1, 10):
        peers: dict[str, Callable[[], Any]] = {
            "pykdtree": lambda k=k: pykd.query(queries, k)[0],
            "napf": lambda k=k: nano.knn_search(queries, k, THREADS)[0],
            "SciPy": lambda k=k: trees[0].query(queries, k, workers=THREADS)[0],
            "SciPy, unbalanced": lambda k=k: trees[1].query(queries, k, workers=THREADS)[0],
        }
        race(
            f"{name}, batch k = {k}",
            lambda k=k: index.nearest_batch(queries, k).distances,
            peers,
            # napf returns squared distances.
            lambda ours, theirs: same_distances(ours, theirs) or same_distances(ours**2, theirs),
            target=2,
            per=len(queries),
            peer_repeats=2,
        )


def batch() -> None:
    for cloud in _clouds():
        _batches(*cloud)


def build() -> None:
    for name, points, queries in _clouds():
        race(
            f"{name}, build",
            lambda points=points: ms.Index(points, "euclidean"),
            {"pykdtree": lambda points=points: pykdtree.kdtree.KDTree(points)},
            lambda ours, theirs, some=queries[:500]: same_distances(
                ours.nearest_batch(some).distances, theirs.query(some)[0]
            ),
            target=0.8,
        )


def single() -> None:
    for name, points, queries in _clouds():
        index, tree, some = ms.Index(points, "euclidean"), cKDTree(points), list(queries[:3000])
        for k in (1, 10):
            race(
                f"{name}, one query, k = {k}",
                lambda index=index, some=some, k=k: [index.nearest(q, k).distances for q in some],
                {"SciPy": lambda tree=tree, some=some, k=k: [tree.query(q, k)[0] for q in some]},
                same_distances,
                target=2,
                per=len(some),
                peer_repeats=2,
            )


def memory() -> None:
    for name, points, queries in _clouds():
        ms.Index(points[:999], "euclidean", "kdtree").nearest(queries[0])
        tracemalloc.start()
        index = ms.Index(points, "euclidean", "kdtree")
        index.nearest(queries[0])
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(f"| {name}, memory | | {held / points.nbytes:.2f}× the points | | 2.5× | |")


def pairs() -> None:
    points = np.random.default_rng(0).random((300_000, 3))
    index, tree, radius = ms.Index(points, "euclidean"), cKDTree(points), 0.02
    race(
        "pairs of 300,000 3-d points, as arrays",
        lambda: sum(len(block[0]) for block in index.pairs(radius).blocks()),
        {"SciPy": lambda: len(tree.query_pairs(radius, output_type="ndarray"))},
        lambda ours, theirs: ours == theirs,
        target=2,
    )
    race(
        "the same, as tuples",
        lambda: list(index.pairs(radius)),
        {"SciPy": lambda: tree.query_pairs(radius)},
        lambda ours, theirs: {pair[:2] for pair in ours} == theirs,
        target=2,
    )


def load() -> None:
    points = np.random.default_rng(0).random((10**6, 3))
    with tempfile.TemporaryDirectory() as folder:
        ms.Index(points, "euclidean").save(path := Path(folder, "points"))
        race(
            "load 1M 3-d points",
            lambda: ms.load(path).nearest(points[5] / 2, 5).ids,
            {"our build": lambda: ms.Index(points, "euclidean").nearest(points[5] / 2, 5).ids},
            np.array_equal,
            target=3,
        )


if __name__ == "__main__":
    main(batch, build, single, memory, pairs, load)
