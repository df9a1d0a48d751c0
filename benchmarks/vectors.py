"""Vectors of 8 to 784 dimensions and sparse rows, beside their specialist libraries.

Run it with OPENBLAS_CORETYPE=SkylakeX on a processor with AVX-512: the OpenBLAS inside faiss may
not recognize a newer one, and then runs at a fraction of its speed. The embeddings come from
make_embeddings.py.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import psutil
import pynear
import xxhash
from harness import (
    THREADS,
    Run,
    data_arrays,
    data_lines,
    data_path,
    duration,
    main,
    race,
    run,
    same_distances,
)
from pykdtree.kdtree import KDTree
from scipy import sparse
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


def sentences(asked: int = 384) -> tuple[np.ndarray, np.ndarray]:
    rows = np.load(data_path("embeddings.npy"))
    return rows[:200_000], rows[-asked:]


def collections() -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """Yield each name and metric, with items and queries."""
    yield "letter", "euclidean", *split("letter", 16000, 4000)
    yield "satellite", "euclidean", *split("satellite", 4435, 2000)
    yield "Fashion-MNIST", "euclidean", *split("fashion_mnist", 10000, 768)
    yield "normal 128-d", "euclidean", *normal(20000, 128, 1152)
    yield "normal 768-d", "euclidean", *normal(20000, 768, 384)


def by_faiss(items: np.ndarray, metric: str = "euclidean") -> Search:
    flat = (faiss.IndexFlatL2 if metric == "euclidean" else faiss.IndexFlatIP)(items.shape[1])
    flat.add(items / np.linalg.norm(items, axis=1, keepdims=True) if metric == "cosine" else items)

    def search(queries: np.ndarray, k: int) -> np.ndarray:
        values = flat.search(queries, k)[0]
        if metric == "cosine":
            return 1 - values / np.linalg.norm(queries, axis=1)[:, None]
        return np.sqrt(values) if metric == "euclidean" else -values

    return search


def by_scikit_learn(items: Any, metric: str) -> Search:
    model = NearestNeighbors(algorithm="brute", metric=metric, n_jobs=THREADS).fit(items)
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


def batches(work: str, index: ms.Index[Any], queries: Any, peers: dict[str, Search]) -> None:
    for k in (1, 10):
        race(
            f"{work}, k = {k} ({index.algorithm.name})",
            lambda k=k: index.nearest_batch(queries, k),
            {name: lambda k=k, peer=peer: peer(queries, k) for name, peer in peers.items()},
            close,
            per=queries.shape[0],
        )


def whole_job(work: str, items: np.ndarray, metric: str, queries: np.ndarray) -> None:
    race(
        f"{work}, build and {len(queries):,} queries, k = 10",
        lambda: ms.Index(items, metric, expected_queries=len(queries)).nearest_batch(queries, 10),
        {"faiss": lambda: by_faiss(items, metric)(queries, 10)},
        close,
    )


def singly(work: str, index: ms.Index[Any], queries: Any, peers: dict[str, Search]) -> None:
    rows = [query[None] for query in queries]
    race(
        f"{work}, one at a time, k = 10",
        lambda: [index.nearest(query, 10).distances for query in queries],
        {name: lambda peer=peer: [peer(row, 10) for row in rows] for name, peer in peers.items()},
        lambda ours, theirs: same_distances(ours, np.sort(theirs), 1e-3),
        per=len(rows),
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
        batches(name, index, np.tile(queries, (2, 1)), peers)
        singly(name, index, queries[:200], {each: peers[each] for each in ("pykdtree", "pynear")})


def fashion() -> None:
    items, queries = split("fashion_mnist", 10000, 2000)
    index, peers = ms.Index(items, "euclidean"), {"faiss": by_faiss(items)}
    batches("Fashion-MNIST", index, queries, peers)
    whole_job("Fashion-MNIST", items, "euclidean", queries)
    singly("Fashion-MNIST", index, queries[:20], peers)
    # The squares are whole numbers, which float64 holds exactly.
    stored, asked = items.astype(float), queries.astype(float)
    squares = (stored**2).sum(axis=1) - 2 * asked @ stored.T + (asked**2).sum(axis=1)[:, None]
    true = np.sqrt(np.sort(np.partition(squares, 9)[:, :10]))
    ours = (index.nearest_batch(queries, 10).to_arrays()[0] != true).mean()
    theirs = (peers["faiss"](queries, 10) != true.astype(np.float32)).mean()
    print(f"| Fashion-MNIST, inexact distances | faiss {theirs:.1%} | {ours:.1%} | | |")


def structureless() -> None:
    for width, asked in ((128, 1152), (768, 384)):
        items, queries = normal(20000, width, asked)
        for metric in ("euclidean", "cosine", "inner_product"):
            index, work = ms.Index(items, metric), f"normal {width}-d, {metric}"
            batches(work, index, queries, peers := {"faiss": by_faiss(items, metric)})
        singly(work, index, queries[:20], peers)
        whole_job(work, items, metric, queries)


def embeddings() -> None:
    (items, queries), work = sentences(), "200,000 embeddings, cosine"
    index, peers = ms.Index(items, "cosine"), {"faiss": by_faiss(items, "cosine")}
    batches(work, index, queries, peers)
    singly(work, index, queries[:5], peers)
    whole_job(work, items, "cosine", queries)


def awkward() -> None:
    rng, (items, queries) = np.random.default_rng(0), normal(20000, 128, 1152)
    lengths = rng.lognormal(0, 2, (len(items), 1)).astype(np.float32)
    for work, stored, asked in (
        ("normal 128-d, queries 100 times as long", items, 100 * queries),
        ("normal 128-d, widely spread lengths", items * lengths, queries * lengths[:1152]),
    ):
        batches(work, ms.Index(stored, "euclidean"), asked, {"faiss": by_faiss(stored)})
    for sigma in (2, 4):
        stored, asked = np.split(rng.lognormal(0, sigma, (60_000, 8)), [50_000])
        index, peers = ms.Index(stored, "euclidean"), {"pykdtree": by_pykdtree(stored)}
        batches(f"lognormal 8-d, sigma {sigma}", index, asked, peers)


def _private_bytes() -> int:
    """Return the resident memory that is not a file's."""
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


def _hash(path: Path) -> None:
    checksum, buffer = xxhash.xxh3_128(), bytearray(1 << 18)
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            checksum.update(memoryview(buffer)[:count])


def _memory(items: np.ndarray, path: Path) -> None:
    ms.Index(items[:30_000], "cosine").save(path)  # Loads the code.
    ms.load(path, mmap=True).nearest(items[0])
    before = _private_bytes()
    built = run(lambda: ms.Index(items, "cosine"), 0)
    held, saved = _private_bytes() - before, run(lambda: built.answer.save(path), 0)
    peak = max(built.peak_bytes, held + saved.peak_bytes)
    shares = f"{held / items.nbytes:.2f}× the rows, {peak / items.nbytes:.2f}× at the peak"
    print(f"| {items.dtype} embeddings, memory | | {shares} | | |")

    before = _private_bytes()
    (mapped := ms.load(path, mmap=True)).nearest(items[0])
    share = (_private_bytes() - before) / path.stat().st_size
    print(f"| {len(mapped):,} of them mapped, private memory | | {share:.1%} of the file | | |")
    race(
        f"{items.dtype} embeddings, load(mmap=True) and one query",
        lambda: ms.load(path, mmap=True).nearest(items[5]).ids,
        {"hashing the file": lambda: _hash(path)},
        lambda ours, _: ours == [5],
    )


def memory() -> None:
    items = sentences()[0]
    with tempfile.TemporaryDirectory() as folder:
        for rows in (
            items,
            items.astype(np.float16),
            np.rint(127 / abs(items).max() * items).astype(np.int8),
        ):
            _memory(rows, Path(folder, "index"))


def baskets() -> None:
    lines = [line.split() for line in data_lines("baskets_retail.txt.gz")]
    columns, starts = np.concatenate(lines).astype(int), np.cumsum([0, *map(len, lines)])
    rarity = np.log(len(lines) / np.bincount(columns).clip(1))
    rows = sparse.csr_matrix((rarity[columns], columns, starts))
    items, queries = rows[:80000], rows[80000:80300]
    for metric in ("cosine", "euclidean"):
        peers = {"scikit-learn": by_scikit_learn(items, metric)}
        batches(f"sparse TF-IDF baskets, {metric}", ms.Index(items, metric), queries, peers)


def _radius(name: str, metric: str, items: np.ndarray, queries: np.ndarray) -> None:
    index = ms.Index(items, metric)
    # Just off a distance, so that the peers' rounding cannot move many items across it.
    radius = 1.0001 * float(np.median(index.nearest_batch(queries, 10).distances[9::10]))
    (flat := faiss.IndexFlatL2(items.shape[1])).add(items)
    queries = np.tile(queries, (1 + 128_000 // queries.size, 1))
    peers = {"faiss": lambda: len(flat.range_search(queries, radius**2)[1])}
    race(
        f"{name}, radius",
        lambda: len(index.within_batch(queries, radius).ids),
        peers,
        lambda ours, theirs: abs(ours - theirs) <= 1e-3 * ours,
        per=len(queries),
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
        rivals = ("projection", "quantized", "kdtree", "vptree")[: 4 if items.shape[1] < 100 else 2]
        race(
            f"{name}, build and search by auto",
            _job(items, metric, "auto", queries),
            {rival: _job(items, metric, rival, queries) for rival in rivals},
            np.array_equal,
        )


def _tenfold(name: str, metric: str, items: np.ndarray, queries: np.ndarray) -> None:
    rng, spread = np.random.default_rng(1), items.std(axis=0)
    many = rng.standard_normal((10 * len(items), items.shape[1]), items.dtype)
    if not name.startswith("normal"):
        many *= 0.1 * spread
        many.reshape(10, *items.shape)[...] += items
    small, large = (run(lambda rows=rows: ms.Index(rows, metric), 1) for rows in (items, many))
    times = f"{duration(small.seconds)}, then {duration(large.seconds)}"
    print(f"| {name}, build at ten times | | {times} | {large.seconds / small.seconds:.1f}× | |")
    if name in ("letter", "satellite"):
        queries, peers = queries[:2000], {"pynear": by_pynear(many)}
    else:
        peers = {"faiss": by_faiss(many)}
    race(
        f"{name} at ten times, k = 10 ({large.answer.algorithm.name})",
        lambda: large.answer.nearest_batch(queries, 10),
        {each: lambda peer=peer: peer(queries, 10) for each, peer in peers.items()},
        close,
        per=len(queries),
    )


def tenfold() -> None:
    for collection in collections():
        _tenfold(*collection)


if __name__ == "__main__":
    main(
        middle,
        fashion,
        structureless,
        embeddings,
        awkward,
        memory,
        baskets,
        radius,
        choice,
        tenfold,
    )
