"""Block forms give the bits of the plain distance, and a scan selects from them as a sort would."""

import numpy as np
import pytest
from rapidfuzz import distance, process
from scipy.spatial.distance import cdist

import metricspace as ms
from metricspace.kernels import compiled, row_at


def one_by_one(items, metric, queries):
    """Return the table that a filter, which rules out blocks, has measured a pair at a time."""
    index, table = ms.Index(items, metric, "full"), np.empty((len(queries), len(items)))
    for row, query in zip(table, queries, strict=True):
        found = index.nearest(query, len(items), where=np.ones(len(items), bool))
        row[found.ids] = found.distances
    return table


def assert_sorted_like(batch, table, k):
    ids = np.argsort(table, axis=1, kind="stable")[:, :k]
    assert np.array_equal(batch.ids, ids.ravel())
    assert np.array_equal(batch.distances, np.take_along_axis(table, ids, 1).ravel())


@pytest.mark.parametrize(
    "name", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "cosine", "inner_product"]
)
def test_vectors_of_every_width_have_the_same_bits_in_blocks(name):
    rng = np.random.default_rng(1)
    for width in [*range(1, 42), 47, 48, 56, 64, 71, 100, 129, 512, 513]:
        items = rng.normal(size=(45, width)) * 10 ** rng.uniform(-2, 2, width)
        queries = np.vstack([rng.normal(size=(3, width)), items[0], -items[1], items[2] * 1.0001])
        table = ms.distance_matrix(items, name, queries)
        assert table.tobytes() == one_by_one(items, name, queries).tobytes(), width
        expected = -queries @ items.T if name == "inner_product" else cdist(queries, items, name)
        assert np.allclose(table, expected), width


@pytest.mark.parametrize("name", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_squares_that_leave_the_range_of_floats(name, scale):
    rows = np.random.default_rng(2).normal(size=(20, 30))
    table = ms.distance_matrix(rows * scale, name) / (scale if name == "euclidean" else 1)
    assert np.allclose(table, cdist(rows, rows, name))


@pytest.mark.parametrize("width", [5, 64, 200])
def test_bits_and_values(width):
    values = np.random.default_rng(3).integers(3, size=(70, width))
    for name, rows in (("hamming", values), ("hamming", values > 0), ("jaccard", values > 1)):
        table = ms.distance_matrix(rows, name, rows[:9])
        assert np.array_equal(table, one_by_one(rows, name, rows[:9]))
        assert np.allclose(table, cdist(rows[:9], rows, name))


@pytest.mark.parametrize(
    ("name", "scorer"),
    [
        ("levenshtein", distance.Levenshtein.distance),
        ("osa", distance.OSA.distance),
        ("indel", distance.Indel.distance),
        ("normalized_levenshtein", distance.Levenshtein.normalized_distance),
        ("normalized_indel", distance.Indel.normalized_distance),
    ],
)
@pytest.mark.parametrize("letters", ["ab", "aé😀" + "".join(map(chr, range(0x4E00, 0x4E20)))])
def test_strings_at_the_edges_of_every_lane(name, scorer, letters):
    rng = np.random.default_rng(4)
    edges = [edge + step for edge in (1, 16, 32, 64, 128, 192, 512) for step in (-1, 0, 1)]
    lengths = rng.permutation([*edges, *rng.integers(12, size=280), *rng.integers(90, size=99)])
    texts = ["".join(rng.choice(list(letters), length)) for length in lengths]
    table = process.cdist(texts[100:], texts, scorer=scorer, dtype=np.float64)
    assert np.array_equal(ms.distance_matrix(texts, name, texts[100:]), table)
    index = ms.Index(texts, name, "full")
    assert_sorted_like(index.nearest_batch(texts[100:], 7), table, 7)
    assert_sorted_like(index.nearest(texts[100], 300), table[:1], 300)
    assert len(index.within_batch(texts[100:], 0.9).ids) == (table <= 0.9).sum()


@pytest.mark.parametrize("letters", ["ab", "abcdeф"])
def test_jaro_winkler_has_the_same_bits_in_blocks(letters):
    rng = np.random.default_rng(6)
    lengths = [*range(70), *rng.integers(9, size=150)]
    texts = ["".join(rng.choice(list(letters), length)) for length in lengths]
    queries = [*texts, "ab" * 70, "b" * 65_540]
    table = ms.distance_matrix(texts, "jaro_winkler", queries)
    assert np.array_equal(table, one_by_one(texts, "jaro_winkler", queries))
    scorer = distance.JaroWinkler.distance
    assert np.allclose(table, [[scorer(query, text) for text in texts] for query in queries])


LINES = {
    "scattered": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(4, size=size),
    "copies": lambda rng, size: np.ones(size),
    "falling": lambda rng, size: np.arange(size, 0, -1),
    "periodic": lambda rng, size: np.arange(size) % 16 * 1000 + rng.random(size),
    "equal as float32": lambda rng, size: 1e9 + rng.random(size),
    "beyond float32": lambda rng, size: rng.normal(size=size) * 10 ** rng.uniform(-99, 99, size),
}


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("size", [1, 17, 100, 257, 2500])
@pytest.mark.parametrize("name", ["cityblock", "inner_product"])
def test_a_scan_selects_as_a_stable_sort_does(line, size, name):
    items = LINES[line](np.random.default_rng(size), size).astype(float)[:, None]
    queries = np.array([[0.0], [1.0], [-1.0], [2.0], [0.5]])
    table = abs(queries - items.T) if name == "cityblock" else -queries * items.T
    index = ms.Index(items, name, "full")
    for k in (1, 2, 10, 11, 33, 100, 128, 129):
        assert_sorted_like(index.nearest_batch(queries, k), table, k)
        assert_sorted_like(index.nearest(queries[1], k), table[1:2], k)
        worst = np.sort(table)[:, :k].max(axis=1, keepdims=True)
        assert len(index.nearest_batch(queries, k, ties=True).ids) == (table <= worst).sum()


def test_a_scan_of_many_tables_leaves_out_each_own_item_and_counts_the_rest():
    rows = np.random.default_rng(5).integers(5, size=(700, 3)).astype(float)
    table = cdist(rows, rows) + np.diag([np.inf] * 700)
    index = ms.Index(rows, "euclidean", "full")
    assert_sorted_like(graph := index.graph(9), table, 9)
    assert (graph.calls == 699).all()
    radii = np.arange(700) % 4 * 1.5
    assert len(index.within_batch(rows, radii).ids) == (cdist(rows, rows) <= radii[:, None]).sum()


@compiled
def _gap(query, item, constants, limit):
    return abs(query[0] - item[0]) if item[0] != 666 else -1.0


@compiled
def _some_gaps(queries, query_offsets, items, offsets, constants, limit, out):
    for row, column in np.ndindex(out.shape):
        query, item = row_at(queries, query_offsets, 1, row), row_at(items, offsets, 1, column)
        if item[0] == 555:
            raise ValueError("the block form gave up")
        out[row, column] = _gap(query, item, constants, limit) if item[0] % 3 else np.nan
    return 0.0


class Gaps(ms.Kernel):
    distance, block = _gap, _some_gaps

    def __init__(self, items):
        pass

    def pack(self, items):
        return np.array(items, float)[:, None]


def test_what_a_block_form_leaves_or_gets_wrong_is_measured_alone():
    metric, queries = ms.Metric.from_kernel(Gaps), [3, 20, 41]
    for items in ([*range(50)], [*range(50), 555]):
        table = abs(np.array(queries)[:, None] - items).astype(float)
        assert np.array_equal(ms.distance_matrix(items, metric, queries), table)
        assert_sorted_like(ms.Index(items, metric).nearest_batch(queries, 5), table, 5)
    index = ms.Index([*range(50), 666], metric)
    for ask in (lambda: index.nearest(3), lambda: index.nearest_batch(queries)):
        with pytest.raises(ms.DistanceError, match="item 50"):
            ask()


def test_auto_scans_a_few_hundred_cheap_items_and_indexes_many():
    rng = np.random.default_rng(7)
    digests = [rng.bytes(16).hex() for _ in range(8000)]
    for items, metric in ((digests, "levenshtein"), (rng.random((8000, 3)), "euclidean")):
        assert ms.Index(items[:300], metric).algorithm.name == "full"
        assert ms.Index(items, metric).algorithm.name != "full"
