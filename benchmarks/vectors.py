"""Vectors of 16 to 784 dimensions, sparse rows and places, beside their specialist libraries.

Run it with OPENBLAS_CORETYPE=SkylakeX on a processor with AVX-512: the OpenBLAS inside faiss may
not recognize a newer one, and then runs at a fraction of its speed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import faiss
import numpy as np
import pynear
from harness import THREADS, Run, data_arrays, data_lines, duration, main, race, run, same_distances
from pykdtree.kdtree import KDTree
from scipy import sparse
from sklearn.neighbors import BallTree, NearestNeighbors

import metricspace as ms
from metricspace.metrics.geo import EARTH_RADIUS

Search = Callable[[Any, int], Any]
"""``search(queries, k)``, which returns a peer's distances."""


def split(name: str, stored: int, asked: int) -> tuple[np.ndarray, np.ndarray]:
    rows = data_arrays(f"vectors_{name}.npz")["X"].astype(np.float32)
    return rows[:stored], rows[stored : stored + asked]


def normal(size: int, width: int, asked: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(0).standard_normal((size + asked, width), np.float32)
    return rows[:size], rows[size:]


def places(stored: int, asked: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.array([line.split("\t")[2:4] for line in data_lines("cities.tsv.gz")[1:]], float)
    rows = np.random.default_rng(0).permutation(rows)
    return rows[:stored], rows[stored : stored + asked]


def collections() -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Yield each name and metric, with items and queries."""
    yield "letter", "euclidean", *split("letter", 16000, 4000)
    yield "satellite", "euclidean", *split("satellite", 4435, 2000)
    yield "Fashion-MNIST", "euclidean", *split("fashion_mnist", 10000, 768)
    yield "normal 128-d", "euclidean", *normal(20000, 128, 1152)
    yield "normal 768-d", "euclidean", *normal(20000, 768, 384)
    yield "cities", "great_circle", *places(100_000, 17_000)


def by_faiss(items: np.ndarray, metric: str = "euclidean") -> Search:
    cosine = metric == "cosine"
    flat = (faiss.IndexFlatIP if cosine else faiss.IndexFlatL2)(items.shape[1])
    flat.add(items / np.linalg.norm(items, axis=1, keepdims=True) if cosine else items)

    def search(queries: np.ndarray, k: int) -> np.ndarray:
        values = flat.search(queries, k)[0]
        return 1 - values / np.linalg.norm(queries, axis=1)[:, None] if cosine else np.sqrt(values)

    return search


def by_scikit_learn(items: Any, metric: str, algorithm: str = "brute") -> Search:
    model = NearestNeighbors(algorithm=algorithm, metric=metric, n_jobs=THREADS).fit(items)
    return lambda queries, k: model.kneighbors(queries, k)[0]


def by_pykdtree(items: np.ndarray) -> Search:
    tree = KDTree(items)
    return lambda queries, k: tree.query(queries, k)[0]


def by_pynear(items: np.ndarray) -> Search:
    tree = pynear.VPTreeL2Index()
    tree.set(items)
    return lambda queries, k: tree.searchKNN(queries, k)[1]


def close(ours: ms.Batch[Any], theirs: Any) -> bool:
    return same_distances(ours.distances, np.sort(np.reshape(theirs, (len(ours), -1))), 1e-3)


def by_ball_tree(items: np.ndarray) -> Search:
    """BallTree releases the GIL, so this estimator gives it the threads that we get."""
    search = by_scikit_learn(np.radians(items), "haversine", "ball_tree")
    return lambda queries, k: EARTH_RADIUS * search(np.radians(queries), k)


def batches(
    work: str, index: ms.Index[Any], queries: Any, *goals: tuple[dict[str, Search], float | None]
) -> None:
    """Race each set of peers, which comes with its target."""
    for k in (1, 10):
        ours = run(lambda k=k: index.nearest_batch(queries, k), 5)
        for peers, target in goals:
            race(
                f"{work}, k = {k} ({index.algorithm.name})",
                ours,
                {name: lambda k=k, peer=peer: peer(queries, k) for name, peer in peers.items()},
                close,
                target=target,
                per=queries.shape[0],
                peer_repeats=1,
            )


def singly(work: str, index: ms.Index[Any], queries: Any, peers: dict[str, Search]) -> None:
    rows = [query[None] for query in queries]
    race(
        f"{work}, one at a time, k = 10",
        lambda: [index.nearest(query, 10).distances for query in queries],
        {name: lambda peer=peer: [peer(row, 10) for row in rows] for name, peer in peers.items()},
        lambda ours, theirs: same_distances(ours, np.sort(theirs), 1e-3),
        per=len(rows),
        peer_repeats=1,
    )


def middle() -> None:
    for name, stored in (("letter", 16000), ("satellite", 4435)):
        items, queries = split(name, stored, 4000)
        index = ms.Index(items, "euclidean")
        peers = {
            "pykdtree": by_pykdtree(items),
            "pynear": by_pynear(items),
            "faiss": by_faiss(items),
            "scikit-learn": by_scikit_learn(items, "euclidean"),
        }
        # faiss turns to its matrix product only for larger batches than these sets leave.
        batches(name, index, np.tile(queries, (2, 1)), (peers, 2))
        singly(name, index, queries[:200], {each: peers[each] for each in ("pykdtree", "pynear")})


def fashion() -> None:
    items, queries = split("fashion_mnist", 10000, 2000)
    index, peers = ms.Index(items, "euclidean"), {"faiss": by_faiss(items)}
    batches("Fashion-MNIST", index, queries, (peers, 2))
    singly("Fashion-MNIST", index, queries[:20], peers)
    # The squares are whole numbers, which float64 holds exactly.
    stored, asked = items.astype(float), queries.astype(float)
    squares = (stored**2).sum(axis=1) - 2 * asked @ stored.T + (asked**2).sum(axis=1)[:, None]
    true = np.sqrt(np.sort(np.partition(squares, 9)[:, :10]))
    ours = (index.nearest_batch(queries, 10).to_arrays()[0] != true).mean()
    theirs = (peers["faiss"](queries, 10) != true.astype(np.float32)).mean()
    print(f"| Fashion-MNIST, inexact distances | faiss {theirs:.1%} | {ours:.1%} | | 0 | |")


def structureless() -> None:
    for width, asked in ((128, 1152), (768, 384)):
        items, queries = normal(20000, width, asked)
        for metric in ("euclidean", "cosine"):
            index, work = ms.Index(items, metric), f"normal {width}-d, {metric}"
            flat = {"faiss": by_faiss(items, metric)}
            brute = {"scikit-learn": by_scikit_learn(items, metric)}
            batches(work, index, queries, (flat, 0.8), (brute, 2))
        singly(work, index, queries[:20], flat)


def cities() -> None:
    items, queries = places(100_000, 17_000)
    index, peers = ms.Index(items, "great_circle"), {"BallTree": by_ball_tree(items)}
    batches("cities", index, queries, (peers, 20))
    tree = BallTree(np.radians(items), metric="haversine")
    peers = {"BallTree": lambda rows, k: EARTH_RADIUS * tree.query(np.radians(rows), k)[0]}
    singly("cities", index, queries[:300], peers)


def baskets() -> None:
    lines = [line.split() for line in data_lines("baskets_retail.txt.gz")]
    columns, starts = np.concatenate(lines).astype(int), np.cumsum([0, *map(len, lines)])
    rarity = np.log(len(lines) / np.bincount(columns).clip(1))
    rows = sparse.csr_matrix((rarity[columns], columns, starts))
    items, queries = rows[:80000], rows[80000:80300]
    for metric in ("cosine", "euclidean"):
        peers = {"scikit-learn": by_scikit_learn(items, metric)}
        batches(f"sparse TF-IDF baskets, {metric}", ms.Index(items, metric), queries, (peers, None))


def _radius(name: str, metric: str, items: np.ndarray, queries: np.ndarray) -> None:
    index = ms.Index(items, metric)
    # Just off a distance, so that the peers' rounding cannot move many items across it.
    radius = 1.0001 * float(np.median(index.nearest_batch(queries, 10).distances[9::10]))
    if metric == "great_circle":
        model = NearestNeighbors(metric="haversine", n_jobs=THREADS).fit(np.radians(items))
        asked, angle = np.radians(queries), radius / EARTH_RADIUS
        peers = {"BallTree": lambda: sum(map(len, model.radius_neighbors(asked, angle)[0]))}
    else:
        (flat := faiss.IndexFlatL2(items.shape[1])).add(items)
        queries = np.tile(queries, (1 + 128_000 // queries.size, 1))
        peers = {"faiss": lambda: len(flat.range_search(queries, radius**2)[1])}
    race(
        f"{name}, radius",
        lambda: len(index.within_batch(queries, radius).ids),
        peers,
        lambda ours, theirs: abs(ours - theirs) <= 1e-3 * ours,
        per=len(queries),
        peer_repeats=1,
    )


def radius() -> None:
    for collection in collections():
        _radius(*collection)


def _job(items: np.ndarray, metric: str, algorithm: str, queries: np.ndarray) -> Run:
    """Time a build and as many queries as there are items, of which these are a sample."""
    built = run(lambda: ms.Index(items, metric, algorithm), 2)
    found = run(lambda: built.answer.nearest_batch(queries, 1).ids, 2)
    seconds = built.seconds + found.seconds * len(items) / len(queries)
    return Run(found.answer, seconds, built.peak_bytes)


def choice() -> None:
    for name, metric, items, queries in collections():
        rivals = ("projection", "kdtree", "vptree")[: 3 if items.shape[1] < 100 else 1]
        race(
            f"{name}, build and search by auto",
            _job(items, metric, "auto", queries),
            {rival: _job(items, metric, rival, queries) for rival in rivals},
            np.array_equal,
            target=0.67,
        )


def _tenfold(name: str, metric: str, items: np.ndarray, queries: np.ndarray) -> None:
    rng, spread = np.random.default_rng(1), items.std(axis=0)
    many = rng.standard_normal((10 * len(items), items.shape[1]), items.dtype)
    if not name.startswith("normal"):
        many *= spread * (0.002 if name == "cities" else 0.1)
        many.reshape(10, *items.shape)[...] += items
    small, large = (run(lambda rows=rows: ms.Index(rows, metric), 1) for rows in (items, many))
    times = f"{duration(small.seconds)}, then {duration(large.seconds)}"
    print(f"| {name}, build at ten times | | {times} | {large.seconds / small.seconds:.1f}× | | |")
    if name == "cities":
        queries, peers = queries[:3000], {"BallTree": by_ball_tree(many)}
    elif name in ("letter", "satellite"):
        queries, peers = queries[:2000], {"pynear": by_pynear(many)}
    else:
        peers = {"faiss": by_faiss(many)}
    race(
        f"{name} at ten times, k = 10 ({large.answer.algorithm.name})",
        run(lambda: large.answer.nearest_batch(queries, 10), 1),
        {each: lambda peer=peer: peer(queries, 10) for each, peer in peers.items()},
        close,
        per=len(queries),
        peer_repeats=0,
    )


def tenfold() -> None:
    for collection in collections():
        _tenfold(*collection)


if __name__ == "__main__":
    main(middle, fashion, structureless, cities, baskets, radius, choice, tenfold)
