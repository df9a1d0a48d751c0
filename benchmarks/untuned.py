"""Every kind of item at three sizes, on generated inputs unlike those of the other benchmarks."""

from __future__ import annotations

import heapq
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import THREADS, main, race, same_distances
from scipy.spatial import cKDTree
from sets import SparseProduct
from strings import matcher

import metricspace as ms

Rng = np.random.Generator
Draw = Callable[[Rng, int], Any]

_BITS = ms.get_metric("hamming", packed=True, count=True)


def _random_text(letters: str, shortest: int, longest: int) -> Draw:
    def draw(rng: Rng, count: int) -> list[str]:
        ends = np.cumsum(rng.integers(shortest, longest + 1, count)).tolist()
        codes = np.array(list(map(ord, letters)), np.uint32)[
            rng.integers(len(letters), size=ends[-1])
        ]
        text = codes.tobytes().decode("utf-32")
        return [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    return draw


def _phrases(rng: Rng, count: int) -> list[str]:
    words = _random_text("абвгдежзиклмнопрстуя", 2, 9)(rng, 3000)
    picks = rng.zipf(1.2, (count, 7)) % len(words)
    return [" ".join(words[pick] for pick in row) for row in picks.tolist()]


def _mostly_copies(rng: Rng, count: int) -> list[str]:
    words = _random_text(string.ascii_lowercase, 4, 12)(rng, count)
    return [words[pick] for pick in rng.zipf(1.5, count) % count]


def _skewed_sets(rng: Rng, count: int) -> list[set[int]]:
    return [set((rng.zipf(1.1, size) % 10**5).tolist()) for size in rng.geometric(0.03, count)]


def _rare_members(rng: Rng, count: int) -> list[set[int]]:
    return list(map(set, rng.integers(10**6, size=(count, 6)).tolist()))


def _few_members(rng: Rng, count: int) -> list[set[int]]:
    return list(map(set, rng.integers(40, size=(count, 12)).tolist()))


def _trials(draw: Draw, usual: int) -> list[tuple[Any, Any]]:
    """Return items and queries at 100 items, the usual size and ten times that."""
    drawn = draw(np.random.default_rng(7), 10 * usual + 200)
    return [(drawn[200 : 200 + size], drawn[:200]) for size in (100, usual, 10 * usual)]


def _race(
    name: str, items: Any, queries: Any, metric: Any, peer: Callable[[int], Any], **options: Any
) -> None:
    index = ms.Index(items, metric, **options)
    for k in (1, 10, 100):
        race(
            f"{len(items):,} {name}, k = {k} ({index.algorithm.name})",
            lambda k=k: index.nearest_batch(queries, k).distances,
            peer(k),
            same_distances,
            per=len(queries),
        )


def _tight_clusters(rng: Rng, count: int) -> np.ndarray:
    return rng.normal(size=(count, 24)) + 1e4 * np.eye(24)[rng.integers(3, size=count)]


def vectors() -> None:
    from sklearn.neighbors import NearestNeighbors

    draws: dict[str, Draw] = {
        "skewed 4-d points": lambda rng, n: rng.lognormal(sigma=2, size=(n, 4)),
        "3-d points, mostly copies": lambda rng, n: rng.random((n, 3))[rng.zipf(1.5, n) % n],
        "Gaussian 30-d vectors": lambda rng, n: rng.normal(size=(n, 30)),
        "24-d vectors in three far clusters": _tight_clusters,
        "one-hot 50-d rows": lambda rng, n: np.eye(50)[rng.integers(50, size=n)],
    }
    for name, draw in draws.items():
        for items, queries in _trials(draw, 10_000):
            fitted = NearestNeighbors(n_jobs=THREADS).fit(items)

            def peer(
                k: int, items: Any = items, queries: Any = queries, fitted: Any = fitted
            ) -> Any:
                if items.shape[1] > 4:
                    return {"scikit-learn": lambda: fitted.kneighbors(queries, k)[0]}
                tree = cKDTree(items)
                return {"SciPy": lambda: tree.query(queries, k, workers=THREADS)[0]}

            _race(name, items, queries, "euclidean", peer)


def strings() -> None:
    chinese = "".join(map(chr, range(0x4E00, 0x5600)))
    for name, draw, usual in (
        ("Chinese words", _random_text(chinese, 2, 5), 20_000),
        ("phone numbers", _random_text(string.digits, 10, 10), 20_000),
        ("hex digests", _random_text("0123456789abcdef", 32, 32), 5000),
        ("Cyrillic phrases", _phrases, 5000),
        ("random DNA reads", _random_text("ACGT", 150, 150), 500),
    ):
        for items, queries in _trials(draw, usual):
            _race(
                name, items, queries, "levenshtein", lambda k, a=items, b=queries: matcher(a, b, k)
            )


def sets() -> None:
    for name, draw in (
        ("skewed sets", _skewed_sets),
        ("sets of rare members", _rare_members),
        ("sets from 40 members", _few_members),
    ):
        for items, queries in _trials(draw, 10_000):
            product = SparseProduct(items, queries)

            def peer(k: int, product: SparseProduct = product) -> Any:
                return {"SciPy product": lambda: product.nearest(k)}

            _race(name, items, queries, "jaccard", peer)


def bits() -> None:
    import faiss

    for width in (64, 1024):
        for items, queries in _trials(lambda rng, n, w=width: rng.random((n, w)) < 0.5, 10_000):
            flat, packed = faiss.IndexBinaryFlat(width), np.packbits(queries, axis=1)
            flat.add(np.packbits(items, axis=1))

            def peer(k: int, flat: Any = flat, packed: Any = packed) -> Any:
                return {"faiss": lambda: flat.search(packed, k)[0]}

            _race(
                f"random {width}-bit hashes",
                items,
                queries,
                ms.get_metric("hamming", count=True),
                peer,
            )


def _packed(rng: Rng, count: int) -> np.ndarray:
    return rng.integers(256, size=(count, 8), dtype=np.uint8)


def _searched(index: Any, items: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    index.add(items)
    return index.search(queries, k)[0]


def small() -> None:
    """Whole jobs so short that the fixed costs in Python decide them."""
    import faiss

    rng = np.random.default_rng(7)
    words, hashes = _random_text(string.ascii_lowercase, 4, 12)(rng, 300), _packed(rng, 300)
    rows = rng.normal(size=(300, 30)).astype(np.float32)
    for k in (1, 10):

        def binary(k: int = k) -> np.ndarray:
            return _searched(faiss.IndexBinaryFlat(64), hashes[:100], hashes[100:], k)

        def flat(k: int = k) -> np.ndarray:
            return _searched(faiss.IndexFlatL2(30), rows[:100], rows[100:], k) ** 0.5

        for name, drawn, metric, peers in (
            ("words", words, "levenshtein", matcher(words[:100], words[100:], k, "whole")),
            ("64-bit hashes", hashes, _BITS, {"faiss flat": binary}),
            ("30-d vectors", rows, "euclidean", {"faiss flat": flat}),
        ):
            race(
                f"100 {name}, build and 200 queries, k = {k}",
                lambda a=drawn, m=metric, k=k: (
                    ms.Index(a[:100], m).nearest_batch(a[100:], k).distances
                ),
                peers,
                same_distances,
            )


def copies() -> None:
    """Over a third of the items are one and the same, and most others have copies too."""
    import faiss

    rng = np.random.default_rng(7)
    picks = rng.zipf(1.5, 100_200) % 20_000
    words, distinct = _mostly_copies(rng, 20_200), _skewed_sets(rng, 20_000)
    baskets, hashes = [distinct[pick] for pick in picks[:10_200]], _packed(rng, 20_000)[picks]
    product, flat = SparseProduct(baskets[200:], baskets[:200]), faiss.IndexBinaryFlat(64)
    flat.add(hashes[200:])
    for name, drawn, metric, peer in (
        ("words", words, "levenshtein", lambda k: matcher(words[200:], words[:200], k)),
        ("sets", baskets, "jaccard", lambda k: {"SciPy product": lambda: product.nearest(k)}),
        ("hashes", hashes, _BITS, lambda k: {"faiss": lambda: flat.search(hashes[:200], k)[0]}),
    ):
        _race(f"{name}, mostly copies", drawn[200:], drawn[:200], metric, peer)


def functions() -> None:
    """A Python function that costs about as little as one can, so that our overhead shows."""
    for items, queries in _trials(lambda rng, n: rng.random((n, 3)).tolist(), 2000):

        def peer(k: int, items: Any = items, queries: Any = queries[:40]) -> Any:
            def scan(query: Any) -> list[float]:
                return heapq.nsmallest(k, [math.dist(query, item) for item in items])

            return {"a Python loop": lambda: list(map(scan, queries))}

        for geometry in ("none", "metric"):
            metric = ms.Metric(math.dist, geometry=geometry)
            _race(
                f"points, math.dist as {geometry}", items, queries[:40], metric, peer, cache=False
            )


if __name__ == "__main__":
    main(vectors, strings, sets, bits, small, copies, functions)
