"""A million packed hashes under Hamming distance, beside faiss's exact binary indexes."""

from __future__ import annotations

import functools
from typing import Any

import faiss
import numpy as np
from harness import THREADS, main, race, same_distances

import metricspace as ms

_SIZE = 1_000_000
_METRIC = ms.get_metric("hamming", packed=True, count=True)

faiss.omp_set_num_threads(THREADS)


@functools.cache
def _hashes(bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return random hashes, and queries: half are stored ones with 3% of their bits flipped."""
    rng = np.random.default_rng(0)
    items, queries = (
        rng.integers(256, size=(n, bits // 8), dtype=np.uint8) for n in (_SIZE, 20000)
    )
    flips = np.packbits(rng.random((len(queries) // 2, bits)) < 0.03, axis=1)
    queries[::2] = items[rng.integers(_SIZE, size=len(flips))] ^ flips
    return items, queries


def _filled(index: Any, items: np.ndarray) -> Any:
    index.add(items)
    return index


def _nearest(bits: int) -> None:
    items, queries = _hashes(bits)
    index, flat = ms.Index(items, _METRIC), _filled(faiss.IndexBinaryFlat(bits), items)
    queries, few = queries[:512], queries[:40]
    for k in (1, 10):
        race(
            f"a million {bits}-bit hashes, batch k = {k}",
            lambda k=k: index.nearest_batch(queries, k).distances,
            {"faiss flat": lambda k=k: flat.search(queries, k)[0]},
            same_distances,
            per=len(queries),
        )
    race(
        f"a million {bits}-bit hashes, one query at a time, k = 10",
        lambda: [index.nearest(query, 10).distances for query in few],
        {"faiss flat": lambda: [flat.search(query[None], 10)[0] for query in few]},
        same_distances,
        per=len(few),
    )
    race(
        f"a million {bits}-bit hashes, build",
        lambda: len(ms.Index(items, _METRIC)),
        {"faiss flat": lambda: _filled(faiss.IndexBinaryFlat(bits), items).ntotal},
        lambda ours, theirs: ours == theirs,
    )


def _within(bits: int, tables: int, counts: dict[int, int]) -> None:
    """Multi-index hashing is exact below ``tables * (nflip + 1)``; faiss's flat scan is slower."""
    items, queries = _hashes(bits)
    index = ms.Index(items, _METRIC)
    multi = _filled(faiss.IndexBinaryMultiHash(bits, tables, 21), items)
    for radius, count in counts.items():
        multi.nflip, some = radius // tables, queries[:count]
        race(
            f"a million {bits}-bit hashes, batch within {radius}",
            lambda r=radius, some=some: np.sort(index.within_batch(some, r).distances),
            # Its radius is exclusive.
            {"faiss multi-hash": lambda r=radius, q=some: np.sort(multi.range_search(q, r + 1)[1])},
            same_distances,
            per=count,
        )


def nearest() -> None:
    _nearest(64)
    _nearest(256)


def within_64() -> None:
    _within(64, 3, {2: 20000, 5: 10000, 8: 1000})


def within_256() -> None:
    _within(256, 12, {10: 20000, 31: 400})


if __name__ == "__main__":
    main(nearest, within_64, within_256)
