"""Points in two and three dimensions, and places, against the KD-tree libraries."""

from __future__ import annotations

import functools
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import napf
import numpy as np
import pykdtree.kdtree
from harness import THREADS, data_arrays, data_lines, main, race, same_distances
from scipy.spatial import cKDTree

import metricspace as ms
from metricspace.metrics.geo import EARTH_RADIUS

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


def _agree(ours: Any, theirs: Any) -> bool:
    return same_distances(ours, theirs) or same_distances(ours**2, theirs)  # napf gives squares.


def _batches(
    name: str,
    ours: Callable[[int], ms.Batch[Any]],
    points: np.ndarray,
    queries: np.ndarray,
    agree: Callable[[Any, Any], bool] = _agree,
    ks: tuple[int, ...] = (1, 10),
) -> None:
    pykd, nano = pykdtree.kdtree.KDTree(points), napf.KDT(points, nthread=THREADS)
    trees = [cKDTree(points), cKDTree(points, balanced_tree=False, compact_nodes=False)]
    for k in ks:
        peers: dict[str, Callable[[], Any]] = {
            "pykdtree": lambda k=k: pykd.query(queries, k)[0],
            "napf": lambda k=k: nano.knn_search(queries, k, THREADS)[0],
            "SciPy": lambda k=k: trees[0].query(queries, k, workers=THREADS)[0],
            "SciPy, unbalanced": lambda k=k: trees[1].query(queries, k, workers=THREADS)[0],
        }
        race(
            f"{name}, batch k = {k}", lambda k=k: ours(k).distances, peers, agree, per=len(queries)
        )


def _searching(points: np.ndarray, queries: np.ndarray) -> Callable[[int], ms.Batch[Any]]:
    return functools.partial(ms.Index(points, "euclidean").nearest_batch, queries)


def batch() -> None:
    for name, points, queries in _clouds():
        _batches(name, _searching(points, queries), points, queries)


def ties() -> None:
    rng = np.random.default_rng(0)
    for size in (10_000, 100_000):
        copies = rng.random((size, 3))[rng.zipf(1.5, size + 2000) % size]
        grid = rng.integers(6, size=(size + 2000, 3)).astype(float)
        for name, drawn in (("points, mostly copies", copies), ("points on a 6³ grid", grid)):
            points, queries = drawn[:size], drawn[size:]
            _batches(f"{size:,} {name}", _searching(points, queries), points, queries, ks=(100,))


def cities() -> None:
    """The peers get unit vectors and give chords; neither conversion is in their time."""
    places = np.array([line.split("\t")[2:4] for line in data_lines("cities.tsv.gz")[1:]], float)
    places = np.random.default_rng(0).permutation(places)
    latitudes, longitudes = np.radians(places).T
    rings = np.cos(latitudes)
    units = np.c_[rings * np.cos(longitudes), rings * np.sin(longitudes), np.sin(latitudes)]
    (stored, asked), (points, queries) = (np.split(rows, [100_000]) for rows in (places, units))

    def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return _agree(2 * np.sin(ours / EARTH_RADIUS / 2), theirs)

    search = functools.partial(ms.Index(stored, "great_circle").nearest_batch, asked)
    _batches("cities", search, points, queries, agree)
    race(
        "cities, build",
        lambda: ms.Index(stored, "great_circle"),
        {"pykdtree": lambda: pykdtree.kdtree.KDTree(points)},
        lambda ours, theirs: agree(ours.nearest_batch(asked).distances, theirs.query(queries)[0]),
    )


def build() -> None:
    for name, points, queries in _clouds():
        race(
            f"{name}, build",
            lambda points=points: ms.Index(points, "euclidean"),
            {"pykdtree": lambda points=points: pykdtree.kdtree.KDTree(points)},
            lambda ours, theirs, some=queries[:500]: same_distances(
                ours.nearest_batch(some).distances, theirs.query(some)[0]
            ),
        )


def _singly(name: str, points: np.ndarray, queries: np.ndarray) -> None:
    index, tree = ms.Index(points, "euclidean"), pykdtree.kdtree.KDTree(points)
    ours, theirs = list(queries), list(queries[:, None])
    for k in (1, 10):
        race(
            f"{name}, one query, k = {k}",
            lambda k=k: [index.nearest(query, k).distances for query in ours],
            {"pykdtree": lambda k=k: [tree.query(row, k)[0] for row in theirs]},
            same_distances,
            per=len(queries),
        )


def single() -> None:
    for name, points, queries in _clouds():
        _singly(name, points, queries[:3000])


def memory() -> None:
    for name, points, queries in _clouds():
        ms.Index(points[:999], "euclidean", "kdtree").nearest(queries[0])
        tracemalloc.start()
        index = ms.Index(points, "euclidean", "kdtree")
        index.nearest(queries[0])
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(f"| {name}, memory | | {held / points.nbytes:.2f}× the points | | |")


def pairs() -> None:
    points = np.random.default_rng(0).random((300_000, 3))
    index, tree, radius = ms.Index(points, "euclidean"), cKDTree(points), 0.02
    race(
        "pairs of 300,000 3-d points, as arrays",
        lambda: sum(len(block[0]) for block in index.pairs(radius).blocks()),
        {"SciPy": lambda: len(tree.query_pairs(radius, output_type="ndarray"))},
        lambda ours, theirs: ours == theirs,
    )
    race(
        "the same, as tuples",
        lambda: list(index.pairs(radius)),
        {"SciPy": lambda: tree.query_pairs(radius)},
        lambda ours, theirs: {pair[:2] for pair in ours} == theirs,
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
        )


if __name__ == "__main__":
    main(batch, ties, cities, build, single, memory, pairs, load)
