"""Random collections for every registered metric, in the shapes that trouble indexes."""

import os
import string

import numpy as np
import scipy.sparse

import metricspace as ms

ROUNDS = [int(number) for number in os.environ.get("METRICSPACE_ROUNDS", "0").split()]
"""The seeds to run. `make hunt` sets many."""


def _points(rng, count, width):
    style = rng.integers(8)
    points = rng.normal(size=(count, width))
    if style == 0:  # Ties.
        return rng.integers(4, size=(count, width)) * rng.choice([1, 0.1])
    if style == 1:  # Tight clusters, with copies.
        centers = rng.normal(size=(5, width))[rng.integers(5, size=count)]
        return centers + points * rng.choice([0, 1e-9, 1e-3], (count, 1))
    if style == 2:  # A plane.
        return points[:, :2] @ rng.normal(size=(min(width, 2), width))
    if style == 3:  # Heavy tails.
        return points * np.exp(3 * rng.normal(size=(count, 1))) * np.exp(rng.normal(size=width))
    if style == 6:  # Codes for "no value", in whole rows and in single cells.
        points[rng.integers(count)], points[rng.integers(count), -1] = -9999999, 1e20
    if style == 7:  # Mixed scales, in rows and in columns.
        return points * rng.choice([1e-19, 1, 1e9], (count, 1)) * rng.choice([1e-6, 1], width)
    return points + (1e6 if style == 4 else 0)


def vectors(rng, count, width=None):
    points = _points(rng, count, width or rng.choice([2, 3, 5, 8, 17, 40, 150]))
    # Some metrics refuse a row that is all zeros, or constant.
    points[:, 0] += 1 + np.abs(points).max(axis=1) * (np.ptp(points, axis=1) < 1e-6)
    points[np.ptp(points.astype(np.float32), axis=1) == 0, 0] += 1
    return points.astype(rng.choice([np.float32, np.float64]))


def five_columns(rng, count):
    return vectors(rng, count, 5)


def extreme_vectors(rng, count):
    return vectors(rng, count).astype(np.float64) * 10.0 ** rng.choice([-150, -40, 40, 140])


def byte_vectors(rng, count):
    return rng.integers(1, rng.choice([4, 256]), (count, rng.choice([3, 16, 70])), np.uint8)


def shares(rng, count):
    return np.abs(vectors(rng, count)) + 0.0


def with_gaps(rng, count):
    points = vectors(rng, count)
    points[:, 1:][rng.random(points[:, 1:].shape) < 0.2] = np.nan
    return points


def sparse_rows(rng, count):
    points = vectors(rng, count, 60)
    kept = rng.random(points.shape) < np.linspace(0.3, 0, 60)
    kept[np.arange(count), np.abs(points).argmax(axis=1)] = True
    return scipy.sparse.csr_array(points * kept)


def degrees(rng, count):
    center = rng.choice([0, 48, 90, -90]), rng.choice([0, 180, -180])
    places = center + rng.normal(size=(count, 2)).round(2) * rng.choice([1e-6, 1, 80])
    return np.c_[places[:, 0].clip(-90, 90), (places[:, 1] + 180) % 360 - 180]


def radians(rng, count):
    return np.radians(degrees(rng, count))


def strings(rng, count):
    letters = list(rng.choice(["ab", "ACGT", string.ascii_lowercase, "aé\u0301中😀š\u1061"]))
    longest, edits = rng.choice([4, 12, 40, 140]), rng.choice([2, 9])
    roots = [rng.choice(letters, rng.integers(longest)) for _ in range(rng.choice([3, count]))]
    texts = []
    for root in rng.integers(len(roots), size=count):
        text = list(roots[root])
        for place in rng.integers(len(text) + 1, size=rng.integers(edits)):
            swapped = text[place : place + 2][::-1]
            new = swapped if rng.random() < 0.3 else rng.choice(letters, rng.integers(3))
            text[place : place + rng.integers(3)] = new
        texts.append("".join(text))
    return texts


def sets(rng, count):
    universe, largest = rng.choice([8, 60, 5000]), rng.choice([4, 30, 300])
    sizes = rng.integers(largest, size=count)
    return [set((rng.zipf(1.2, size) % universe).tolist()) for size in sizes]


def bits(rng, count):
    return rng.random((count, rng.choice([5, 64, 300]))) < rng.choice([0.03, 0.5])


def hashes(rng, count):
    flips = rng.random((count, 72)) < rng.choice([0.03, 0.5])
    rows = (rng.random((3, 72)) < 0.5)[rng.integers(3, size=count)] ^ flips
    return [row.tobytes().hex() for row in np.packbits(rows, axis=1)]


def series(rng, count):
    return rng.normal(size=(count, rng.choice([3, 24]))).cumsum(axis=1).round(rng.choice([0, 9]))


def records(rng, count):
    columns = strings(rng, count), degrees(rng, count).tolist(), rng.integers(9, size=count)
    return [
        {"name": name[:9], "lat": lat, "lon": lon, "size": int(size) or None}
        for name, (lat, lon), size in zip(*columns, strict=True)
    ]


def dates(rng, count):
    return (np.datetime64("2024-01-01") + rng.integers(-400, 400, count)).tolist()


def labels(rng, count):
    return rng.integers(30, size=count).tolist()


_LINE = np.abs(np.subtract.outer(*[np.arange(30.0) ** 1.5] * 2))
_FIELDS = {"name": "levenshtein", ("lat", "lon"): "great_circle", "size": "euclidean"}
_PLAIN = {
    vectors: "euclidean l2 sqeuclidean manhattan cityblock l1 chebyshev cosine angular "
    "correlation canberra inner_product",
    extreme_vectors: "euclidean cosine manhattan",
    byte_vectors: "euclidean manhattan hamming cosine inner_product",
    shares: "jensenshannon braycurtis",
    with_gaps: "nan_euclidean",
    sparse_rows: "euclidean cosine manhattan jaccard inner_product",
    degrees: "great_circle",
    radians: "haversine",
    strings: "levenshtein indel damerau_levenshtein osa jaro_winkler normalized_levenshtein "
    "normalized_indel prefix_levenshtein prefix_osa tfidf",
    sets: "jaccard dice",
    bits: "jaccard dice hamming",
    series: "dtw msm",
    records: "gower",
    labels: "discrete",
    dates: "days",
}
CASES = [(name, {}, draw) for draw, names in _PLAIN.items() for name in names.split()] + [
    ("minkowski", {"p": 0.5}, vectors),
    ("minkowski", {"p": 3}, vectors),
    ("minkowski", {"p": 2, "weights": [1, 0, 9, 0.1, 2]}, five_columns),
    ("seuclidean", {"V": [1, 2, 0.5, 9, 1]}, five_columns),
    ("mahalanobis", {"VI": np.eye(5) + 0.9}, five_columns),
    ("weighted_levenshtein", {"substitution": 1.5, "costs": {("a", "b"): 0.3}}, strings),
    ("weighted_levenshtein", {"insertion": 0.4}, strings),
    ("hamming", {"count": True}, sets),
    ("hamming", {"packed": True}, hashes),
    ("jaccard", {"packed": True}, hashes),
    ("tfidf", {"weights": {"name": 3, "size": 1}}, records),
    ("dtw", {"window": 2}, series),
    ("fields", {"metrics": _FIELDS, "weights": [3, 0.01, 1], "missing": 5}, records),
    ("precomputed", {"table": _LINE, "geometry": "hilbert"}, labels),
]


def case_name(case):
    name, parameters, draw = case
    return "-".join([name, *parameters, draw.__name__])


def indexes(items, metric, **options):
    """Yield an index by each algorithm that accepts these items."""
    for algorithm in ("auto", *ms.list_algorithms()):
        try:
            yield ms.Index(items, metric, algorithm, **options)
        except ms.GeometryError:
            if algorithm in ("auto", "full"):
                raise
