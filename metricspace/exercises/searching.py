"""The metrics and algorithms, on each kind of item."""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace.exercises._samples import read_only, sets, strings, under_every_metric, vectors
from metricspace.kernels import compiled
from metricspace.precompile import search_every_way

_FLOATS = (np.float32, np.float64)


def common_points() -> None:
    for dtype in _FLOATS:
        search_every_way(vectors(3, dtype), "euclidean", ["auto", "kdtree"])
    search_every_way(vectors(2), "great_circle", ["auto", "kdtree"])
    search_every_way(vectors(2) / 99, "haversine", ["auto"])
    search_every_way(vectors(3), "manhattan", ["auto"])


def common_embeddings() -> None:
    for dtype in _FLOATS:
        for metric in ("euclidean", "cosine"):
            search_every_way(vectors(128, dtype), metric, ["auto", "projection", "quantized"])
        search_every_way(vectors(128, dtype), "inner_product", ["auto", "quantized"])
        # Without structure, a tree is of no use, and batches take another path.
        noise = np.random.default_rng(0).normal(size=(3000, 64)).astype(dtype)
        search_every_way(noise, "euclidean", ["projection"])


def common_strings() -> None:
    search_every_way(strings(8), "levenshtein", ["auto", "words"])
    ms.Index(strings(8, count=3000), "levenshtein", "words").groups(1)
    search_every_way(strings(90), "levenshtein", ["auto", "subsequences"])


def common_sets() -> None:
    search_every_way(sets(), "jaccard", ["auto", "inverted"])


def common_functions() -> None:
    points = [tuple(row) for row in vectors(3, count=150).tolist()]
    search_every_way(points, math.dist, ["auto", "full"])
    metric = ms.Metric(math.dist, geometry="hilbert")
    search_every_way(points, metric, ["auto", "vptree", "pivots", "simplex"])


def low_dimensions() -> None:
    for dtype in _FLOATS:
        search_every_way(vectors(3, dtype), "euclidean")
        under_every_metric(vectors(2, dtype), read_only(vectors(3, dtype)))
    under_every_metric(vectors(2) / 99, vectors(3, np.int64), np.asfortranarray(vectors(3)))


def common_more_codes_than_the_cache_holds() -> None:
    for dtype in _FLOATS:
        rows = np.random.default_rng(0).normal(size=(30_000, 24)).astype(dtype)
        ms.Index(rows, "euclidean", "projection").nearest_batch(rows[:300])
        rows = vectors(24, dtype, 60_000)
        ms.Index(rows, "euclidean", "projection").nearest_batch(rows[:2000])


def high_dimensions() -> None:
    for dtype in (*_FLOATS, np.float16, np.int8, np.uint8):
        for metric in ("euclidean", "cosine"):
            search_every_way(vectors(40, dtype), metric)
        under_every_metric(vectors(40, dtype), read_only(vectors(40, dtype)))


def weighted_norms() -> None:
    for dtype in _FLOATS:
        for width in (3, 40):
            for p in (1, 2, 3):
                metric = ms.get_metric("minkowski", p=p, weights=np.arange(1, width + 1))
                search_every_way(vectors(width, dtype), metric, ["auto"])


def sparse_rows() -> None:
    sparse = ms.require("scipy.sparse", "sparse")
    rows = vectors(60) * (np.random.default_rng(0).random((400, 60)) < 0.2)
    rows[:, 0] = 1
    for metric in ("euclidean", "cosine", "jaccard", "hamming"):
        search_every_way(sparse.csr_array(rows), metric)
    search_every_way(sparse.csr_array(rows), ms.get_metric("minkowski", p=3), ["auto"])
    under_every_metric(sparse.csr_array(rows), sparse.csr_array(rows.astype(np.float32)))


def text() -> None:
    for letters in ("abcdefgh", "abcdé中文字", "abcd😀"):
        for length in (8, 90):
            search_every_way(strings(length, letters), "levenshtein")
        under_every_metric(strings(8, letters), [text[:5] for text in strings(12, letters)])
    search_every_way(strings(8), "jaro_winkler")
    for length in (5, 20, 40, 70):
        for name in ("levenshtein", "indel", "osa", "normalized_levenshtein", "normalized_indel"):
            ms.distance_matrix(strings(length, count=70), name)
    under_every_metric([tuple(text) for text in strings(8)], [text.encode() for text in strings(8)])


def sets_and_bits() -> None:
    bits = np.random.default_rng(0).random((400, 100)) < 0.2
    for items, metric in ((sets(), "jaccard"), (bits, "jaccard"), (bits, "hamming")):
        search_every_way(items, metric)
    under_every_metric(sets(), bits, bits.astype(np.uint8))


def records() -> None:
    places, names = vectors(2).tolist(), strings(6)
    rows = [
        {"name": name, "lat": lat, "lon": lon, "size": len(name)}
        for name, (lat, lon) in zip(names, places, strict=True)
    ]
    parts = {"name": "levenshtein", ("lat", "lon"): "great_circle", "size": "euclidean"}
    search_every_way(rows, ms.get_metric("fields", metrics=parts), ["auto", "full"])
    under_every_metric(rows)


def tables_of_distances() -> None:
    line = np.arange(200)
    for dtype in (*_FLOATS, np.int64):
        table = np.abs(line - line[:, None]).astype(dtype)
        metric = ms.get_metric("precomputed", table=table, geometry="metric")
        search_every_way(line, metric, ["auto"])


def python_functions() -> None:
    def gap(first: int, second: int) -> int:
        return abs(first - second)

    metric = ms.Metric(gap, geometry="hilbert", integer=True, lower_bound=gap)
    search_every_way(range(150), metric)
    batched = ms.Metric(batched=lambda a, b: np.abs(np.subtract(a, b)), geometry="metric")
    search_every_way(range(150), batched, ["auto", "pivots"])
    ms.check_metric(metric, range(9))
    ms.Index(vectors(3), "euclidean", cache=True).graph(2)


@compiled
def _first_gap(first: np.ndarray, second: np.ndarray) -> float:
    return abs(first[0] - second[0])


def compiled_functions() -> None:
    for dtype in (*_FLOATS, np.int64):
        search_every_way(vectors(3, dtype), _first_gap, ["auto"])
