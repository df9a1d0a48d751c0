"""Jaccard search on retail baskets and on Morgan fingerprints, against the specialist libraries."""

from __future__ import annotations

import copy
import functools
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from harness import THREADS, data_lines, duration, main, race, run, same_distances
from scipy import sparse

import metricspace as ms

_QUERIES = 1000
# The SciPy product is quickest while its table stays in the cache.
_BLOCK = 8


def _split(items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return the items to store, and queries that are not among them."""
    order = np.random.default_rng(0).permutation(len(items))
    return [items[i] for i in np.sort(order[_QUERIES:])], [items[i] for i in order[:_QUERIES]]


def _on_threads(search: Callable[[Any], list[Any]], parts: Sequence[Any]) -> np.ndarray:
    with ThreadPoolExecutor(THREADS) as pool:
        return np.concatenate([row for rows in pool.map(search, parts) for row in rows])


def _baskets() -> list[set[int]]:
    return [set(map(int, line.split())) for line in data_lines("baskets_retail.txt.gz")]


class SparseProduct:
    """Counts shared members with a SciPy product, and ranks only the pairs that share some."""

    def __init__(self, stored: list[set[int]], queries: list[set[int]]) -> None:
        sets = stored + queries
        offsets = np.cumsum([0, *map(len, sets)], dtype=np.int32)
        members = np.array([member for each in sets for member in each], np.int32)
        matrix = sparse.csr_array((np.ones(len(members), np.float32), members, offsets))
        self.columns = matrix[: len(stored)].T.tocsr()
        self.sizes = np.diff(offsets)[: len(stored)].astype(np.float32)
        self.blocks = [matrix[i : i + _BLOCK] for i in range(len(stored), len(sets), _BLOCK)]

    def _search(self, choose: Callable[[np.ndarray], np.ndarray], block: Any) -> list[np.ndarray]:
        product, rows = block @ self.columns, []
        for row, size in enumerate(np.diff(block.indptr).tolist()):
            part = slice(*product.indptr[row : row + 2])
            shared = product.data[part]
            rows.append(choose(shared / (self.sizes.take(product.indices[part]) + size - shared)))
        return [np.sort(1 - row) for row in rows]

    def nearest(self, k: int) -> np.ndarray:
        def choose(similarities: np.ndarray) -> np.ndarray:
            if len(similarities) < k:
                return np.pad(similarities, (0, k - len(similarities)))
            return (
                similarities.max(keepdims=True) if k == 1 else np.partition(similarities, -k)[-k:]
            )

        return _on_threads(functools.partial(self._search, choose), self.blocks)

    def within(self, radius: float) -> np.ndarray:
        search = functools.partial(self._search, lambda row: row[row >= 1 - radius])
        return _on_threads(search, self.blocks)


def baskets() -> None:
    stored, queries = _split(_baskets())
    index, product = ms.Index(stored, "jaccard"), SparseProduct(stored, queries)
    for k in (1, 10):
        race(
            f"baskets, k = {k}",
            lambda k=k: index.nearest_batch(queries, k).distances,
            {"SciPy product": functools.partial(product.nearest, k)},
            same_distances,
            per=len(queries),
        )
    race(
        "baskets, build",
        lambda: ms.Index(stored, "jaccard"),
        {"SciPy product": lambda: SparseProduct(stored, [])},
        lambda ours, theirs: len(ours) == len(theirs.sizes),
    )
    race(
        f"baskets, build and {len(queries):,} queries, k = 10",
        lambda: ms.Index(stored, "jaccard").nearest_batch(queries, 10).distances,
        {"SciPy product": lambda: SparseProduct(stored, queries).nearest(10)},
        same_distances,
    )


def baskets_within() -> None:
    """SetSimilaritySearch has only this kind of search, with the radius fixed at the build."""
    from SetSimilaritySearch import SearchIndex

    stored, queries = _split(_baskets())
    queries = queries[:200]
    index, product = ms.Index(stored, "jaccard"), SparseProduct(stored, queries)
    for radius in (0.125, 0.5):
        peer = SearchIndex(stored, "jaccard", 1 - radius)

        def by_prefixes(peer: Any = peer) -> list[float]:
            return [d for query in queries for d in sorted(1 - s for _, s in peer.query(query))]

        race(
            f"baskets, radius {radius}",
            lambda radius=radius: index.within_batch(queries, radius).distances,
            {
                "SciPy product": functools.partial(product.within, radius),
                "SetSimilaritySearch": by_prefixes,
            },
            same_distances,
            per=len(queries),
        )


@functools.cache
def _molecules() -> Any:
    """Return an FPSim2 engine over the HIV molecules, leaving out those RDKit cannot read."""
    from FPSim2 import FPSim2Engine
    from FPSim2.io import create_db_file
    from rdkit.rdBase import BlockLogs

    lines = data_lines("smiles_hiv.tsv.gz")[1:]
    molecules = [[line.split("\t")[0], number] for number, line in enumerate(lines)]
    with tempfile.TemporaryDirectory() as folder, BlockLogs():
        path = str(Path(folder, "hiv.h5"))
        create_db_file(molecules, path, "smiles", "Morgan", {"radius": 2, "fpSize": 2048})
        return FPSim2Engine(path)


def _bits(records: np.ndarray) -> np.ndarray:
    """Unpack FPSim2's records, which are an id, the words, and a count."""
    words = np.ascontiguousarray(records[np.argsort(records[:, 0]), 1:-1])
    return np.unpackbits(words.view(np.uint8), axis=1).view(bool)


def fingerprints() -> None:
    """The peer gets packed queries, one to a thread, which is quicker than its own threading."""
    engine = copy.copy(_molecules())
    engine.storage, engine.load_query = copy.copy(engine.storage), lambda query, **_: query
    asked = np.zeros(len(engine.fps), bool)
    asked[np.random.default_rng(0).choice(len(asked), _QUERIES, replace=False)] = True
    records = engine.fps[asked][np.argsort(engine.fps[asked, 0])]
    engine.storage.fps = engine.fps[~asked]
    engine.storage.popcnt_bins = engine.storage.calc_popcnt_bins(engine.fps)
    index, queries = ms.Index(_bits(engine.fps), "jaccard"), _bits(records)

    def peer(search: Callable[[np.ndarray], np.ndarray]) -> dict[str, Callable[[], np.ndarray]]:
        def each(part: np.ndarray) -> list[np.ndarray]:
            return [1 - search(record)["coeff"] for record in part]

        return {"FPSim2": lambda: _on_threads(each, np.array_split(records, 8 * THREADS))}

    for k in (1, 10):
        race(
            f"fingerprints, k = {k}",
            lambda k=k: index.nearest_batch(queries, k).distances,
            peer(functools.partial(engine.top_k, k=k, threshold=0.0)),
            same_distances,
            per=_QUERIES,
        )
    race(
        "fingerprints, radius 0.25",
        lambda: index.within_batch(queries, 0.25).distances,
        peer(functools.partial(engine.similarity, threshold=0.75)),
        same_distances,
        per=_QUERIES,
    )


def _scale(name: str, stored: Any, queries: Any) -> None:
    build = run(lambda: ms.Index(stored, "jaccard"))
    index = build.answer
    batch = run(lambda: index.nearest_batch(queries, 10))
    single = run(lambda: [index.nearest(query, 10) for query in queries])
    print(
        f"{len(stored):,} {name}: build {duration(build.seconds)}; a query for 10 takes "
        f"{duration(batch.seconds / len(queries))} in a batch ({batch.peak_bytes / 1e6:.0f} MB), "
        f"{duration(single.seconds / len(queries))} alone"
    )


def scaling() -> None:
    """The real items, and ten copies of each with one member added at random."""
    rng = np.random.default_rng(0)
    stored, queries = _split(_baskets())
    _scale("baskets", stored, queries)
    added = rng.choice([member for each in stored for member in each], 10 * len(stored)).tolist()
    _scale("baskets", [each | {new} for each, new in zip(10 * stored, added, strict=True)], queries)

    rows, queries = map(np.array, _split(_bits(_molecules().fps)))
    _scale("fingerprints", rows, queries)
    rows = np.tile(rows, (10, 1))
    rows[np.arange(len(rows)), rng.integers(rows.shape[1], size=len(rows))] = True
    _scale("fingerprints", rows, queries)


if __name__ == "__main__":
    main(baskets, baskets_within, fingerprints, scaling)
