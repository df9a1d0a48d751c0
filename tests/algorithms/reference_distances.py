"""Every metric as another library or plain arithmetic computes it: ``f(query, item, **params)``."""

import functools
import math

import numpy as np
import scipy.sparse
from rapidfuzz import distance as rapidfuzz
from scipy.spatial import distance as scipy_distance
from scipy.special import rel_entr


def _row(item):
    """Return extended floats, whose squares neither overflow nor underflow."""
    return np.ravel(item.toarray() if scipy.sparse.issparse(item) else item).astype(np.longdouble)


def _to_any_beginning(distance):
    return lambda a, b: min(distance(a, b[:end]) for end in range(len(b) + 1))


def _on_rows(function):
    return lambda a, b, **params: function(_row(a), _row(b), **params)


def _length(row):
    return np.sqrt(row @ row)


def _minkowski(a, b, p, weights=1):
    return (np.asarray(weights) * np.abs(a - b) ** p).sum() ** (1 / np.longdouble(p))


def _cosine(a, b):
    return _length(a / _length(a) - b / _length(b)) ** 2 / 2


def _angle(a, b):
    a, b = a / _length(a), b / _length(b)
    return 2 * np.arctan2(_length(a - b), _length(a + b))


def _jensenshannon(a, b):
    a, b = (a / a.sum()).astype(float), (b / b.sum()).astype(float)
    return math.sqrt(max((rel_entr(a, (a + b) / 2) + rel_entr(b, (a + b) / 2)).sum() / 2, 0))


def _nan_euclidean(a, b):
    both = ~np.isnan(a - b)
    return _length((a - b)[both]) * math.sqrt(len(a) / both.sum())


def _arc(a, b):
    def point(lat, lon):
        return np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])

    return _angle(point(*a), point(*b))


def _great_circle(a, b):
    return 6371 * _arc(np.radians(_row(a)), np.radians(_row(b)))


def _table(a, b, edge, cell):
    """Fill the table of a dynamic program, row by row."""
    above = [edge(0, j) for j in range(len(b) + 1)]
    for i in range(len(a)):
        row = [edge(i + 1, 0)]
        for j in range(len(b)):
            row.append(cell(i, j, above[j], above[j + 1], row[j]))
        above = row
    return above[-1]


def _corner(i, j):
    return math.inf if i or j else 0.0


def _weighted_levenshtein(a, b, insertion=1, deletion=1, substitution=1, costs=None):
    if not costs:  # RapidFuzz takes whole weights.
        tenths = tuple(round(10 * cost) for cost in (insertion, deletion, substitution))
        return rapidfuzz.Levenshtein.distance(a, b, weights=tenths) / 10
    costs = {pair[::-1]: cost for pair, cost in costs.items()} | costs

    def cell(i, j, diagonal, above, left):
        change = 0 if a[i] == b[j] else costs.get((a[i], b[j]), substitution)
        return min(diagonal + change, above + deletion, left + insertion)

    return _table(a, b, lambda i, j: i * deletion + j * insertion, cell)


def _dtw(a, b, window):
    a, b, window = a.tolist(), b.tolist(), math.inf if window is None else window

    def cell(i, j, *before):
        return min(before) + (a[i] - b[j]) ** 2 if abs(i - j) <= window else math.inf

    return math.sqrt(_table(a, b, _corner, cell))


def _msm(a, b, cost):
    a, b = a.tolist(), b.tolist()

    def split(new, last, other):
        return cost + max(min(last, other) - new, new - max(last, other), 0)

    def cell(i, j, diagonal, above, left):
        moved = diagonal + abs(a[i] - b[j])
        return min(moved, above + split(a[i], a[i - 1], b[j]), left + split(b[j], b[j - 1], a[i]))

    return _table(a, b, _corner, cell)


def _members(item, packed):
    if packed:
        item = np.unpackbits(np.frombuffer(bytes.fromhex(item), np.uint8))
    return item if isinstance(item, set) else set(np.flatnonzero(_row(item)).tolist())


def _jaccard(a, b, packed=False, bits=None):
    a, b = _members(a, packed), _members(b, packed)
    return len(a ^ b) / max(len(a | b), 1)


def _dice(a, b):
    a, b = _members(a, False), _members(b, False)
    return len(a ^ b) / max(len(a) + len(b), 1)


def _hamming(a, b, count=False, packed=False, bits=None):
    if packed or isinstance(a, set):
        return len(_members(a, packed) ^ _members(b, packed)) / (1 if count else bits)
    return scipy_distance.hamming(a, b) * (len(a) if count else 1)


def _fields(a, b, metrics, weights, missing):
    """Only for the fields that `collections_to_search.records` has, with one penalty for all."""
    sizes = a["size"], b["size"]
    parts = [
        rapidfuzz.Levenshtein.distance(a["name"], b["name"]),
        _great_circle((a["lat"], a["lon"]), (b["lat"], b["lon"])),
        missing * (sizes.count(None) == 1) if None in sizes else abs(sizes[0] - sizes[1]),
    ]
    return np.dot(weights, np.minimum(parts, 2 * missing))


def _gower(a, b, ranges, **_):
    def part(column):
        values = a[column], b[column]
        if column not in ranges or ranges[column][0] == ranges[column][1]:
            return float(values[0] != values[1])
        (low, high), present = ranges[column], [value for value in values if value is not None]
        if len(present) == 1:
            return max(present[0] - low, high - present[0]) / (high - low)
        return abs(values[0] - values[1]) / (high - low) if present else 0.0

    return np.mean([part(column) for column in a])


_ON_ROWS = {
    "euclidean l2": functools.partial(_minkowski, p=2),
    "manhattan cityblock l1": functools.partial(_minkowski, p=1),
    "sqeuclidean": lambda a, b: (a - b) @ (a - b),
    "chebyshev": lambda a, b: np.abs(a - b).max(),
    "minkowski": _minkowski,
    "seuclidean": lambda a, b, V: _minkowski(a, b, 2, 1 / np.asarray(V)),
    "mahalanobis": lambda a, b, VI, center: np.sqrt((a - b) @ VI @ (a - b)),
    "inner_product": lambda a, b: -(a @ b),
    "cosine": _cosine,
    "correlation": lambda a, b: _cosine(a - a.mean(), b - b.mean()),
    "angular": _angle,
    "canberra": scipy_distance.canberra,
    "braycurtis": scipy_distance.braycurtis,
    "jensenshannon": _jensenshannon,
    "nan_euclidean": _nan_euclidean,
    "haversine": _arc,
}
REFERENCES = {name: _on_rows(f) for names, f in _ON_ROWS.items() for name in names.split()} | {
    "great_circle": _great_circle,
    "levenshtein": rapidfuzz.Levenshtein.distance,
    "indel": rapidfuzz.Indel.distance,
    "damerau_levenshtein": rapidfuzz.DamerauLevenshtein.distance,
    "osa": rapidfuzz.OSA.distance,
    "prefix_levenshtein": _to_any_beginning(rapidfuzz.Levenshtein.distance),
    "prefix_osa": _to_any_beginning(rapidfuzz.OSA.distance),
    "jaro_winkler": rapidfuzz.JaroWinkler.distance,
    "normalized_levenshtein": rapidfuzz.Levenshtein.normalized_distance,
    "normalized_indel": rapidfuzz.Indel.normalized_distance,
    "weighted_levenshtein": _weighted_levenshtein,
    "jaccard": _jaccard,
    "dice": _dice,
    "hamming": _hamming,
    "dtw": _dtw,
    "msm": _msm,
    "fields": _fields,
    "gower": _gower,
    "days": lambda a, b: abs((a - b).days),
    "discrete": lambda a, b: float(a != b),
    "precomputed": lambda a, b, table, **_: table[a][b],
}

CHECKED_APART = {"tfidf"}
"""Their values depend on all the items, and their own test modules have the plain arithmetic."""

_ABSOLUTE_ERRORS = {
    # Rows are first scaled to length 1, which rounds each coordinate.
    **dict.fromkeys(["cosine", "angular", "haversine"], 1e-14),
    **dict.fromkeys(["great_circle", "fields"], 1e-10),
    "correlation": 1e-9,
    "jaro_winkler": 1e-15,
    # The reference takes the root of a sum that cancels.
    "jensenshannon": 1e-7,
}


def assert_agrees(metric, query, item, distance):
    params = {name: value for name, value in metric.params.items() if name != "parts"}
    expected = float(REFERENCES[metric.name](query, item, **params))
    allowed = _ABSOLUTE_ERRORS.get(metric.name, 0)
    if metric.name == "inner_product":  # Its terms can cancel.
        allowed = 1e-14 * float(np.abs(_row(query) * _row(item)).sum())
    assert math.isclose(distance, expected, rel_tol=1e-11, abs_tol=allowed), (query, item)
