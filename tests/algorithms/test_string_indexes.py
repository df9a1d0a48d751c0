"""The string filters against a plain sort, and against Full Search on many blocks of items."""

import numpy as np
import pytest
from rapidfuzz import distance, process
from string_samples import ALPHABETS, CHINESE, family, mutated, random_string

import metricspace as ms
from metricspace.algorithms.strings import deletions, lookup
from metricspace.testing import SCENARIOS, Conformance, Scenario

COSTS = {("a", "b"): 0.3, ("c", ""): 0.5, ("", "c"): 0.7, ("中", "a"): 0.1}
METRICS = {
    name: ms.get_metric(name)
    for name in (
        *("levenshtein", "indel", "osa", "damerau_levenshtein", "jaro_winkler"),
        *("normalized_levenshtein", "normalized_indel"),
    )
} | {
    "pair costs": ms.get_metric("weighted_levenshtein", costs=COSTS),
    "asymmetric": ms.get_metric("weighted_levenshtein", insertion=3, substitution=2),
    "free insertions": ms.get_metric("weighted_levenshtein", insertion=0, deletion=0.1),
    "largest boost": ms.get_metric("jaro_winkler", prefix_weight=0.25),
}


def _tokens(rng, count):
    return [tuple(rng.zipf(1.5, size).tolist()) for size in rng.integers(9, size=count)]


class TestWords(Conformance):
    algorithm = "words"
    scenarios = (
        *(scenario for scenario in SCENARIOS if scenario.metric == "levenshtein"),
        Scenario("tokens", "osa", _tokens),
    )
    size = 120


class TestSubsequences(TestWords):
    algorithm = "subsequences"


def collections(rng):
    yield [random_string(rng, "abcd", size) for size in rng.integers(9, size=2000)], "abcd"
    yield [random_string(rng, "abcdefghijklmnop", 6) for _ in range(5000)], "abcdefghijklmnop"
    for letters in (*ALPHABETS, CHINESE):
        strings = [s for length in (5, 14, 15, 40, 90) for s in family(rng, letters, length, 40)]
        yield rng.permutation(np.array(strings, object)).tolist(), letters


@pytest.fixture(scope="module")
def workloads():
    rng = np.random.default_rng(0)
    return [
        (items, ["", *(mutated(rng, item, letters, rng.integers(4)) for item in items[:10])])
        for items, letters in collections(rng)
    ]


def assert_same(found, expected):
    assert found.offsets.tolist() == expected.offsets.tolist()
    assert found.ids.tolist() == expected.ids.tolist()
    assert found.distances.tolist() == expected.distances.tolist()


def assert_like_full(items, queries, metric, algorithms=("words", "subsequences")):
    full = ms.Index(items, metric, "full")
    indexes = [ms.Index(items, metric, algorithm) for algorithm in algorithms]
    for k, ties in ((1, False), (3, True), (40, False), (130, False)):
        expected = full.nearest_batch(queries, k, ties=ties)
        radii = [found.distances[-1] for found in expected]
        inside = full.within_batch(queries, radii)
        for index in indexes:
            assert_same(index.nearest_batch(queries, k, ties=ties), expected)
            assert_same(index.nearest_batch(queries, k, ties=ties, max_distance=radii), expected)
            assert_same(index.within_batch(queries, radii), inside)


@pytest.mark.parametrize("name", METRICS)
def test_every_metric_on_many_blocks(name, workloads):
    metric = METRICS[name]
    algorithms = ("words",) if metric.name == "jaro_winkler" else ("words", "subsequences")
    for items, queries in workloads:
        assert_like_full(items, queries, metric, algorithms)


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("levenshtein", distance.Levenshtein.distance),
        ("osa", distance.OSA.distance),
        ("indel", distance.Indel.distance),
        ("normalized_levenshtein", distance.Levenshtein.normalized_distance),
        ("normalized_indel", distance.Indel.normalized_distance),
    ],
)
def test_a_scan_measures_many_items_at_a_time(name, oracle):
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(12, size=70), *rng.integers(65, size=90), 65, *rng.integers(9, size=50)]
    items = [random_string(rng, "ab\0Ā中", size) for size in sizes]
    asked = [(letters, size) for letters in ("ab\0", "a中Ā") for size in (0, 1, 5, 31, 32, 33)]
    queries = [random_string(rng, *each) for each in asked]
    table = process.cdist(queries, items, scorer=oracle, dtype=np.float64)
    for k in (3, len(items)):
        found = ms.Index(items, name, "full").nearest_batch(queries, k)
        assert found.ids.tolist() == np.argsort(table, kind="stable")[:, :k].ravel().tolist()
        assert found.distances.tolist() == np.sort(table)[:, :k].ravel().tolist()


def test_a_few_huge_items_cost_no_more_than_their_size():
    rng = np.random.default_rng(1)
    huge = family(rng, "abcdefgh", 6000, 4)
    items = [*family(rng, "abcdefgh", 20, 600), *huge]
    assert_like_full(items, [items[3], mutated(rng, huge[0], "abc", 5)], "levenshtein")
    assert_like_full(huge, ["abc", huge[2]], "levenshtein")
    assert ms.Index([*items, "ab" * 500_000], "levenshtein", "subsequences").table_bytes < 1e7


@pytest.mark.parametrize("algorithm", ["words", "subsequences"])
@pytest.mark.parametrize("name", ["levenshtein", "indel", "osa", "normalized_levenshtein"])
def test_pairs(algorithm, name, workloads):
    items = [*workloads[0][0][:1200], *workloads[-2][0]]
    full, index = ms.Index(items, name, "full"), ms.Index(items, name, algorithm)
    for each in (full, index):
        each.remove(range(0, 900, 7))
        each.add(["abca", "", "ab\0"])
    for radius in (0, 0.2) if name.startswith("normalized") else (0, 1, 2):
        assert list(index.pairs(radius)) == list(full.pairs(radius))


@pytest.mark.parametrize("keys_at_once", [1, 10**6])
@pytest.mark.parametrize("letters", ALPHABETS[:3])
def test_pairs_one_edit_apart_in_windows_of_any_width(letters, keys_at_once, monkeypatch):
    monkeypatch.setattr(deletions, "_KEYS_AT_ONCE", keys_at_once)
    rng = np.random.default_rng(0)
    roots = [random_string(rng, letters, length) for length in (0, 1, 4, 5, 9, 17, 17, 40)]
    items = [mutated(rng, root, letters, rng.integers(2)) for root in roots for _ in range(90)]
    table = process.cdist(items, items, scorer=distance.OSA.distance)
    expected = [(i, j, table[i, j]) for i, j in np.argwhere(np.triu(table <= 1, 1)).tolist()]
    assert list(ms.Index(items, "osa", "words").pairs(1)) == expected


@pytest.mark.parametrize(
    ("name", "oracle", "algorithm"),
    [
        ("levenshtein", distance.Levenshtein, "words"),
        ("indel", distance.Indel, "words"),
        ("osa", distance.OSA, "subsequences"),
    ],
)
def test_one_edit_is_looked_up_at_any_length(name, oracle, algorithm, tmp_path, monkeypatch):
    monkeypatch.setattr(lookup, "_KEYS_AT_ONCE", 1000)
    rng, letters = np.random.default_rng(0), "ab\0中"
    roots = [random_string(rng, letters, size) for size in (0, 1, 3, 8, 15, 17, 39, 40, 41) * 18]
    items = [mutated(rng, root, letters, rng.integers(2)) for root in roots for _ in range(15)]
    items, queries = [*items, *["copy"] * 300], [*roots, *items[::40], "copy", "cop", "x" * 20]
    table = process.cdist(queries, items, scorer=oracle.distance)
    ms.Index(items, name, algorithm).save(tmp_path / "index")
    index = ms.load(tmp_path / "index")
    for radius in (0, 1, 1.5):
        for found, row in zip(index.within_batch(queries, radius), table, strict=True):
            near = np.argsort(row, kind="stable")[: np.count_nonzero(row <= radius)]
            assert (found.ids.tolist(), found.distances.tolist()) == (near.tolist(), [*row[near]])
    for k in (1, 5):
        nearest = np.argsort(table, kind="stable")[:, :k]
        assert index.nearest_batch(queries, k).ids.tolist() == nearest.ravel().tolist()
    table = process.cdist(items, items, scorer=oracle.distance, score_cutoff=1)
    expected = [(i, j, table[i, j]) for i, j in np.argwhere(np.triu(table <= 1, 1)).tolist()]
    assert list(index.pairs(1)) == expected
    assert index.nearest("copy", 2, max_distance=1).calls == (2 if algorithm == "words" else 300)
    assert (
        ms.Index(items, name, algorithm, expected_queries=9).table_bytes < 0.7 * index.table_bytes
    )


@pytest.mark.parametrize(("name", "swaps"), [("levenshtein", False), ("osa", True)])
@pytest.mark.parametrize("algorithm", ["words", "subsequences"])
def test_a_variant_that_lacks_another_place_is_not_measured(name, swaps, algorithm):
    filler = [f"{number:030b}".replace("0", "xy") for number in range(2500)]
    index = ms.Index(["abcd", "bcde", "acbd", *filler], name, algorithm)
    found = index.within("abcd", 1)
    assert (found.ids.tolist(), found.calls) == ([0, 2][: 1 + swaps], 1 + swaps)
    assert index.nearest("bcdx").calls == 1


def test_pairs_of_many_long_hashes_are_listed_without_a_search():
    """They have more variants than are sorted at once, and copies share every one."""
    text = np.random.default_rng(0).bytes(20 * 40_000).hex()
    items = [text[start : start + 40] for start in range(0, len(text), 40)]
    index = ms.Index([*items, *items, items[5][:33] + items[5][34:]], "levenshtein", "words")
    copies = [(id, id + 40_000, 0) for id in range(40_000)]
    assert list(index.pairs(1)) == sorted([*copies, (5, 80_000, 1), (40_005, 80_000, 1)])
    assert index.stats.query_calls < 41_000


def test_pairs_of_many_copies_still_stream():
    pairs = ms.Index(["copy"] * 20_000, "levenshtein", "words").pairs(1)
    assert next(pairs) == (0, 1, 0)


@pytest.mark.parametrize(
    ("letters", "length", "metric", "expected"),
    [
        ("abcdefghijklmnopqrstuvwxyz", 8, "levenshtein", "words"),
        ("abcdefghijklmnopqrstuvwxyz", 8, "jaro_winkler", "words"),
        ("abcdefghijklmnopqrstuvwxyz", 30, "osa", "subsequences"),
        ("ACGT", 12, "levenshtein", "subsequences"),
        ("ACGT", 150, "levenshtein", "subsequences"),
    ],
)
def test_auto_picks_a_filter_that_saves_calls(letters, length, metric, expected):
    rng = np.random.default_rng(2)
    items = [random_string(rng, letters, length) for _ in range(3000)]
    index = ms.Index(items, metric)
    assert index.algorithm.name == expected
    assert index.nearest_batch([item[1:] for item in items[:20]]).calls.mean() < 60


def test_jaro_winkler_matches_out_of_order_so_subsequences_refuses_it():
    with pytest.raises(ms.GeometryError, match="alignments"):
        ms.Index(["abc"], "jaro_winkler", "subsequences")


@pytest.mark.parametrize("name", ["words", "subsequences"])
def test_damaged_tables_are_refused(name):
    class Damaging(type(ms.get_algorithm(name))):
        def build(self, space, rng):
            tables = super().build(space, rng)
            arrays = tables._asdict()
            assert (self.restore(ms.SavedTables(arrays), space).planes == tables.planes).all()
            damages = [{"planes": tables.planes[1:]}, {"planes": tables.planes[:, 1:]}]
            if name == "words":
                damages.append({"heads": tables.heads[1:]})
                damages += [
                    {"entries": tables.entries[::2]},
                    {"entries": ~np.zeros_like(tables.entries)},
                    {"first_bins": tables.first_bins[::-1]},
                    {"bin_starts": tables.bin_starts[:-1]},
                ]
            else:
                damages += [{"classes": tables.classes + 7}, {"planes": tables.planes[:, :2]}]
            for damage in damages:
                with pytest.raises(ms.StorageError):
                    self.restore(ms.SavedTables(arrays | damage), space)
            return tables

    index = ms.Index(["cat", "cart"] * 1100, "levenshtein", Damaging())
    assert index.nearest("carts").ids == [1]
