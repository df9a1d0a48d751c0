"""``recall=``: the calls that `anchors` takes, the recall that it reaches, and `clusters` in time.

Calls are counted on tables of distances behind an opaque function. Queries are not among the items,
and an item as near as the true k-th counts as found.
"""

from __future__ import annotations

import bisect
import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import THREADS, data_arrays, data_lines, data_path, main, race
from rapidfuzz.distance import Indel, JaroWinkler, Levenshtein
from rapidfuzz.process import cdist as string_table
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.kernels import view

QUERIES = 300
_BUILD_EFFORT = 100


def _some(items: Any, size: int) -> Any:
    order = np.random.default_rng(0).permutation(len(items))[: size + QUERIES]
    return items[order] if isinstance(items, np.ndarray) else [items[id] for id in order]


def _strings(lines: list[str], scorer: Any, size: int) -> np.ndarray:
    texts = _some([line.split("\t")[0] for line in lines], size)
    return string_table(texts, texts[:size], scorer=scorer.normalized_distance)


def _names(size: int, scorer: Any = Levenshtein) -> np.ndarray:
    return _strings(data_lines("names_organisations.txt.gz"), scorer, size)


def _divergences(size: int) -> np.ndarray:
    shares = _some(data_arrays("vectors_fashion_mnist.npz")["X"], size) + 8.0
    shares /= shares.sum(axis=1, keepdims=True)
    logs = np.log(shares)
    return np.maximum((shares * logs).sum(axis=1)[:, None] - shares @ logs[:size].T, 0.0)


def _kinds(size: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yield tables with a column for each item, and a row for each item and then each query."""
    yield "names, normalized Levenshtein", _names(size)
    yield "names, Jaro-Winkler", _names(size, JaroWinkler)
    yield "molecules, normalized Indel", _strings(data_lines("smiles_hiv.tsv.gz")[1:], Indel, size)
    yield "Fashion-MNIST, Kullback-Leibler", _divergences(size)
    for name, metric in ("vectors_letter.npz", "canberra"), ("cloud_bunny.npz", "cosine"):
        points = _some(data_arrays(name)["X"], size).astype(float)
        yield f"{name}, {metric}", cdist(points, points[:size], metric)
    points = np.random.default_rng(0).normal(size=(size + QUERIES, 100))
    yield "Gaussian 100-d, Chebyshev", cdist(points, points[:size], "chebyshev")


def _index(table: np.ndarray, recall: float, **options: Any) -> ms.Index[int]:
    return ms.Index(range(table.shape[1]), lambda a, b: table.item(a, b), recall=recall, **options)


def _recall(distances: np.ndarray, rows: np.ndarray) -> float:
    k = distances.shape[1]
    return float(np.mean(distances <= np.partition(rows, k - 1)[:, k - 1 : k]))


def _ask(index: ms.Index[int], table: np.ndarray, k: int) -> tuple[float, float]:
    """Return the recall and the calls a query."""
    found = index.nearest_batch(range(len(index), len(table)), k)
    return _recall(found.to_arrays()[0], table[len(index) :]), found.calls.mean()


def calls() -> None:
    for label, table in ("names", _names(5000)), ("images", _divergences(5000)):
        index = _index(table, 0.95, cache=False)
        build = f"build {index.stats.build_calls / 5000:.0f} calls an item"
        for k in (1, 10):
            recall, mean = _ask(index, table, k)
            counts = f"scan 5,000 calls | {mean:.0f} calls | {5000 / mean:.0f}×"
            work = f"{index.algorithm.name}, {label}, k = {k}"
            print(f"| {work} | {counts} | recall {recall:.3f}; {build} |")


def promise() -> None:
    """The recall that unseen queries get, and their calls, for k = 1, 10 and 100."""
    for label, table in _kinds(2000):
        for recall in (0.9, 0.95, 0.99):
            index = _index(table, recall, cache=False)
            cells = ["{:.3f} in {:.0f}".format(*_ask(index, table, k)) for k in (1, 10, 100)]
            print(f"| {label} | {recall} | {' | '.join(cells)} |", flush=True)


@functools.cache
def _digits() -> np.ndarray:
    """Return the Earth Mover's distances between scikit-learn's digits; it takes a minute."""
    import ot
    from sklearn.datasets import load_digits

    heaps, places = load_digits().data, np.c_[np.divmod(np.arange(64), 8)]
    heaps, ground = heaps / heaps.sum(axis=1, keepdims=True), cdist(places, places)
    table = np.zeros((len(heaps), len(heaps)))
    for first, second in zip(*np.triu_indices(len(heaps), 1), strict=True):
        moved = heaps[first] - heaps[second]
        out, into = moved > 0, moved < 0
        table[first, second] = ot.emd2(moved[out], -moved[into], ground[out][:, into])
    return table + table.T


def _graph_peers(table: np.ndarray, k: int) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield each peer's calls and neighbors' distances, at a range of its settings."""
    import numba
    from annchor import Annchor
    from pynndescent import NNDescent

    size, counter = len(table), np.zeros(1, np.int64)
    addresses = table.ctypes.data, counter.ctypes.data
    numbers = np.arange(size, dtype=np.float32)[:, None]

    def in_bulk(function: Any, items: Any, pairs: np.ndarray) -> np.ndarray:
        counter[0] += len(pairs)
        return table[pairs[:, 0], pairs[:, 1]]

    for anchors, share in (10, 0.03), (10, 0.04), (15, 0.05), (20, 0.06), (25, 0.08), (25, 0.1):
        peer = Annchor(numbers, max, None, anchors, k + 1, 2000, share, get_exact_ijs=in_bulk)
        counter[0] = 0
        peer.fit()
        yield (
            "ANNchor",
            int(counter[0]),
            np.take_along_axis(table, peer.neighbor_graph[0][:, 1:], 1),
        )

    @numba.njit
    def counted(first: np.ndarray, second: np.ndarray) -> float:
        view(addresses[1], 1, np.int64)[0] += 1
        return view(addresses[0], size * size, np.float64)[int(first[0]) * size + int(second[0])]

    for candidates, rounds in (8, 4), (8, 5), (8, 7), (12, 3), (12, 4), (16, 3), (16, 4):
        counter[0] = 0
        options = {"tree_init": False, "n_jobs": 1, "random_state": 0}
        peer = NNDescent(
            numbers,
            counted,
            n_neighbors=k + 1,
            max_candidates=candidates,
            n_iters=rounds,
            **options,
        )
        yield (
            "pynndescent",
            int(counter[0]),
            np.take_along_axis(table, peer.neighbor_graph[0][:, 1:], 1),
        )


def graph(table: np.ndarray | None = None, k: int = 15) -> None:
    """All the calls for the graph, against each peer's cheapest setting that reaches 0.95."""
    table = _digits() if table is None else table
    others, size = table + np.diag(np.full(len(table), np.inf)), len(table)
    metric = ms.Metric(lambda a, b: table.item(a, b), geometry="symmetric")
    index = ms.Index(range(size), metric, recall=0.95)
    recall = _recall(index.graph(k).to_arrays()[0], others)
    ours, fewest = index.stats.build_calls + index.stats.query_calls, {}
    for name, count, distances in _graph_peers(table, k):
        if _recall(distances, others) >= 0.95:
            fewest[name] = min(fewest.get(name, count), count)
    for name, count in fewest.items():
        counts = f"{name} {count:,} calls | {ours:,} calls | {count / ours:.2f}×"
        print(f"| graph({k}), digits | {counts} | recall {recall:.3f} |")


class Peer(NamedTuple):
    """An approximate index that is built once, kept in a file, and searched with some effort."""

    build: Callable[[np.ndarray, str], None]
    open: Callable[[str], Callable[[np.ndarray, int, int], np.ndarray]]
    """Returns ``search(queries, k, effort)``, which gives ids."""


def _faiss(recipe: str) -> Peer:
    import faiss

    def build(items: np.ndarray, path: str) -> None:
        index = faiss.index_factory(items.shape[1], recipe, faiss.METRIC_INNER_PRODUCT)
        if "HNSW" in recipe:
            index.hnsw.efConstruction = _BUILD_EFFORT
        else:
            faiss.extract_index_ivf(index).cp.niter = 6
            index.train(items[:40_000])
        index.add(items)
        faiss.write_index(index, path)

    def open_index(path: str) -> Any:
        index = faiss.read_index(path)

        def search(queries: np.ndarray, k: int, effort: int) -> np.ndarray:
            if "HNSW" in recipe:
                index.hnsw.efSearch = effort
            else:
                inverted.nprobe, index.k_factor = effort, 4 + 16 / k
            return index.search(queries, k)[1]

        inverted = None if "HNSW" in recipe else faiss.extract_index_ivf(index)
        return search

    return Peer(build, open_index)


def _hnswlib(width: int) -> Peer:
    import hnswlib

    index = hnswlib.Index("ip", width)

    def build(items: np.ndarray, path: str) -> None:
        fresh = hnswlib.Index("ip", width)
        fresh.init_index(len(items), 16, _BUILD_EFFORT)
        fresh.add_items(items)
        fresh.save_index(path)

    def search(queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        index.set_ef(effort)
        return index.knn_query(queries, k)[0]

    return Peer(build, lambda path: index.load_index(path) or search)


def _usearch(width: int) -> Peer:
    from usearch.index import Index

    index = Index(ndim=width, metric="ip", dtype="bf16", expansion_add=_BUILD_EFFORT)

    def build(items: np.ndarray, path: str) -> None:
        index.add(np.arange(len(items)), items)
        index.save(path)

    def search(queries: np.ndarray, k: int, effort: int) -> np.ndarray:
        index.expansion_search = effort
        return index.search(queries, k, threads=min(len(queries), THREADS)).keys

    return Peer(build, lambda path: index.load(path) or search)


def _kept(name: str, build: Callable[[str], None]) -> str:
    """Return the path of an index, which is built the first time; it takes up to a minute."""
    path = Path(tempfile.gettempdir(), "metricspace-peers", name.replace(" ", "-"))
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        began = time.process_time()
        build(str(path))
        print(f"{name} took {time.process_time() - began:.1f} s of CPU to build", flush=True)
    return str(path)


@functools.cache
def _embeddings() -> tuple[np.ndarray, np.ndarray, ms.Index[Any], dict[str, Any]]:
    rows = np.load(data_path("embeddings.npy"), mmap_mode="r")
    items, queries, width = rows[:200_000], np.array(rows[-1000:]), rows.shape[1]
    peers = {
        "faiss HNSW": _faiss("HNSW16"),
        "faiss IVF": _faiss(f"IVF1024,PQ{width // 2}x4fs,RFlat"),
        "hnswlib": _hnswlib(width),
        "usearch": _usearch(width),
    }
    searches = {
        name: peer.open(_kept(name, functools.partial(peer.build, items)))
        for name, peer in peers.items()
    }
    ours = _kept("ours", lambda path: ms.Index(items, "cosine", recall=0.95).save(path))
    true = np.vstack([_top_ten(part @ items.T) for part in np.array_split(queries, 10)])
    return queries, true, ms.load(ours), searches


def _top_ten(products: np.ndarray) -> np.ndarray:
    ids = np.argpartition(products, -10)[:, -10:]
    return np.take_along_axis(ids, np.argsort(-np.take_along_axis(products, ids, 1)), 1)


def _race_embeddings(k: int) -> None:
    """Each peer gets the least effort at which it finds as many true neighbors as we do."""
    queries, true, index, searches = _embeddings()

    def recall(ids: Any) -> float:
        ids = np.reshape(ids, (-1, k, 1))
        return np.count_nonzero(ids == true[: len(ids), None, :k]) / ids.size

    reached, tuned = recall(index.nearest_batch(queries, k).ids), {}
    for name, search in searches.items():
        efforts = range(16, 400, 12)
        least = bisect.bisect(
            efforts, False, key=lambda e, s=search: recall(s(queries, k, e)) >= reached
        )
        effort = efforts[min(least, len(efforts) - 1)]
        tuned[f"{name} at {effort}"] = functools.partial(search, k=k, effort=effort)

    def agree(ours: Any, theirs: Any) -> bool:
        return abs(recall(ours) - recall(theirs)) < 0.03

    work, some = f"{index.algorithm.name}, k = {k}, recall {reached:.3f}", queries[:300, None]
    batches = {name: functools.partial(search, queries) for name, search in tuned.items()}
    race(f"{work}, a batch", lambda: index.nearest_batch(queries, k).ids, batches, agree, per=1000)
    singles = {
        name: lambda s=search: [s(query) for query in some] for name, search in tuned.items()
    }
    race(
        f"{work}, one query",
        lambda: [index.nearest(query[0], k).ids for query in some],
        singles,
        agree,
        per=300,
    )


def embeddings() -> None:
    _race_embeddings(10)


def nearest_embedding() -> None:
    _race_embeddings(1)


if __name__ == "__main__":
    main(calls, promise, graph, embeddings, nearest_embedding)
