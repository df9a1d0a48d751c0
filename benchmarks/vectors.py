"""Vectors of 16 to 784 dimensions, sparse rows and places, beside their specialist libraries.

Run it with OPENBLAS_CORETYPE=SkylakeX on a processor with AVX-512: the OpenBLAS inside faiss may
not recognize a newer one, and then runs at a fraction of its speed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
import pynear
from harness import THREADS, data_arrays, main, race, same_distances
from pykdtree.kdtree import KDTree
from sklearn.neighbors import NearestNeighbors

import metricspace as ms

Search = Callable[[Any, int], Any]
"""``search(queries, k)``, which returns a peer's distances."""


def split(name: str, stored: int, asked: int) -> tuple[np.ndarray, np.ndarray]:
    rows = data_arrays(f"vectors_{name}.npz")["X"].astype(np.float32)
    return rows[:stored], rows[stored : stored + asked]


def normal(size: int, width: int, asked: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.random.default_rng(0).standard_normal((size + asked, width), np.float32)
    return rows[:size], rows[size:]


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


def batches(
    work: str, index: ms.Index[Any], queries: Any, peers: dict[str, Search], target: float
) -> None:
    for k in (1, 10):
        race(
            f"{work}, k = {k} ({index.algorithm.name})",
            lambda k=k: index.nearest_batch(queries, k),
            {name: lambda k=k, peer=peer: peer(queries, k) for name, peer in peers.items()},
            close,
            target=target,
            per=queries.shape[0],
            peer_repeats=2,
        )


def singly(work: str, index: ms.Index[Any], queries: Any, peers: dict[str, Search]) -> None:
    rows = [query[None] for query in queries]
    race(
        f"{work}, one at a time, k = 10",
        lambda: [index.nearest(query, 10).distances for query in queries],
        {name: lambda peer=peer: [peer(row, 10) for row in rows] for name, peer in peers.items()},
        lambda ours, theirs: same_distances(ours, np.sort(theirs), 1e-3),
        per=len(queries),
        peer_repeats=2,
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
        batches(name, index, np.tile(queries, (2, 1)), peers, 2)
        singly(name, index, queries[:200], peers)


def fashion() -> None:
    items, queries = split("fashion_mnist", 10000, 2000)
    index, peers = ms.Index(items, "euclidean"), {"faiss": by_faiss(items)}
    batches("Fashion-MNIST", index, queries, peers, 2)
    singly("Fashion-MNIST", index, queries[:50], peers)


def structureless() -> None:
    for width, asked in ((128, 1536), (768, 768)):
        items, queries = normal(20000, width, asked)
        for metric in ("euclidean", "cosine"):
            index, work = ms.Index(items, metric), f"normal {width}-d, {metric}"
            batches(work, index, queries, {"faiss": by_faiss(items, metric)}, 0.8)
            batches(work, index, queries, {"scikit-learn": by_scikit_learn(items, metric)}, 2)


if __name__ == "__main__":
    main(middle, fashion, structureless)
