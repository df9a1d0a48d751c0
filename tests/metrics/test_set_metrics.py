import os
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import metricspace as ms

COUNT = ms.get_metric("hamming", count=True)
FORMS = {
    "array": lambda rows: rows,
    "strided": lambda rows: np.asfortranarray(np.repeat(rows, 2, axis=1))[:, ::2],
    "lists": lambda rows: rows.tolist(),
    "frame": pd.DataFrame,
    "objects": lambda rows: rows.astype(object),
    "csr": sparse.csr_array,
    "coo matrix": sparse.coo_matrix,
    "sparse rows": lambda rows: [sparse.coo_array(row) for row in rows],
}


def table(items, queries, metric):
    batch = ms.Index(items, metric, "full").within_batch(queries, np.inf)
    return batch.to_sparse().toarray()


def answer(found):
    return found.ids.tolist(), found.distances.tolist()


@pytest.mark.parametrize("name", ["jaccard", "dice", "hamming"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("width", [1, 64, 70])
def test_rows_in_every_form_have_scipys_values(name, dtype, width):
    rng = np.random.default_rng(width)
    rows = rng.choice([0, 0, 0, 1, 2, 300, -0.5], (12, width)).astype(np.float32)
    rows = rows if dtype == np.float32 else rows.astype(np.int64).astype(dtype)
    rows[0] = 0
    same = rows != 0 if name == "dice" else rows
    # SciPy's Dice is NaN for two empty sets.
    expected = np.nan_to_num(cdist(same, same, name))
    for stored in FORMS.values():
        for asked in (stored, FORMS["array"], FORMS["csr"]):
            np.testing.assert_allclose(table(stored(rows), asked(rows), name), expected, 1e-15)


def test_sets_follow_the_formulas():
    rng = np.random.default_rng(0)
    pool = [0, -1, 2**70, 0.5, "a", b"a", None, (1, "x"), frozenset("ab"), object(), len]
    sets = [{pool[i] for i in rng.integers(len(pool), size=size)} for size in range(12)]
    queries = [*sets, {"new", "newer", "a"}]
    formulas = {
        "jaccard": lambda a, b: len(a ^ b) / max(len(a | b), 1),
        "dice": lambda a, b: len(a ^ b) / max(len(a) + len(b), 1),
        COUNT: lambda a, b: len(a ^ b),
    }
    for metric, formula in formulas.items():
        expected = [[formula(a, b) for b in sets] for a in queries]
        assert table(sets, queries, metric).tolist() == expected


def test_members_are_compared_by_python_equality():
    jaccard = ms.get_metric("jaccard")
    assert jaccard({1, (2, 3)}, {1.0, (2.0, np.int8(3))}) == 0
    # Each pair has one hash, or one spelling.
    assert jaccard({-1, 0, "1"}, {-2, 2**61 - 1, 1}) == 1


@pytest.mark.parametrize("algorithm", ["full", "inverted"])
def test_small_integers_mix_with_later_members_of_any_kind(algorithm):
    first = [{0, 1, 2}, {2, 7}, set()]
    later = [{1.0, Fraction(7), "7"}, {True, np.int64(2), 8, -1}, {5, 2**70, 2**61, 0.5}, {8.0, -2}]
    index = ms.Index(first, "jaccard", algorithm)
    index.add(later * 10)
    for query in [*first[:2], *later, {5, 6, 9, None}]:
        expected = [1 - len(query & item) / len(query | item) for item in first + later * 10]
        found = index.within(query, 1)
        assert found.distances[np.argsort(found.ids)] == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["auto", "full", "vptree", "inverted"])
def test_empty_sets(algorithm):
    index = ms.Index([set(), {"a", "b"}, {"b", "c"}], "jaccard", algorithm)
    assert answer(index.nearest(set(), 3)) == ([0, 1, 2], [0, 1, 1])
    assert answer(index.nearest({"a", "b"}, 3)) == ([1, 2, 0], [0, 2 / 3, 1])
    assert answer(ms.Index([set()], "jaccard", algorithm).nearest({1})) == ([0], [1])


@pytest.mark.parametrize("algorithm", ["auto", "full", "vptree", "inverted"])
@pytest.mark.parametrize("key", [None, lambda text: [digit == "1" for digit in text]])
def test_a_wide_radius_costs_no_more_than_a_scan(algorithm, key):
    index = ms.Index(["0000", "0011", "1100", "1111"], COUNT, algorithm, key=key)
    assert answer(index.within("0001", 1)) == ([0, 1], [1, 1])
    everything = index.within("0001", 4)
    assert (everything.ids.tolist(), everything.calls) == ([0, 1, 2, 3], 4)


def test_sequences_without_numbers_are_sets():
    index = ms.Index(
        [["a", "b", "a"], (), np.array(["b"], object), {"c": 1, 2: 1}.keys()], "jaccard"
    )
    assert answer(index.nearest(["b", "a"], 2)) == ([0, 2], [0, 0.5])
    assert answer(index.nearest([2, 2])) == ([3], [0.5])


def test_stored_sets_are_copied():
    sets = [{1}, {2}]
    index = ms.Index(sets, "jaccard")
    sets[0].add(3)
    index.add([{number} for number in range(10, 60)])
    assert answer(index.nearest({1})) == ([0], [0])


@pytest.mark.parametrize("later", [set, frozenset, list])
@pytest.mark.parametrize("cache", [None, ms.DistanceCache()])
def test_sets_come_back_as_they_were_given(tmp_path, later, cache):
    def described(items):
        return [(type(item), sorted(map(repr, item))) for item in items]

    given = [{1, "a"}, set(), {1.0, ("b", 2)}, {True}]
    added = [later(["a", f"member {number}"]) for number in range(40)]
    expected = described(given + added)
    index = ms.Index(given, "jaccard", cache=cache)
    for item in added:
        index.add([item])
    for item in [*given, *added, *index, index[0], *index.nearest({1}, 3).items]:
        getattr(item, "clear", list)()
    index.save(tmp_path / "sets")
    for copy in (index, ms.load(tmp_path / "sets"), pickle.loads(pickle.dumps(index))):
        assert described(copy) == expected
        assert copy.nearest({1}, 3).distances.tolist() == [0, 0.5, 0.5]
        assert copy.nearest({1}, 1, where=lambda item: len(item) == 2).ids.tolist() == [0]
        copy.remove(range(3, 40))
        assert described(copy) == expected[:3] + expected[40:]
        assert copy.nearest({"a", "member 39"}).ids.tolist() == [43]


def test_sparse_rows_stay_sparse_and_ignore_stored_zeros():
    width = 2**31 - 1
    entries = [1, 0, 2, 2, -2, 5], ([0, 0, 0, 1, 1, 1], [0, 7, width - 1, 9, 9, width - 1])
    rows = sparse.coo_array(entries, shape=(2, width))
    for metric, distance in (("jaccard", 0.5), (COUNT, 2)):
        found = ms.Index(rows, metric, "inverted").nearest(rows.tocsr()[[0]], 2)
        assert answer(found) == ([0, 1], [0, distance])
    with pytest.raises(ms.LimitError, match="columns"):
        ms.Index(sparse.csr_array((1, 2**31)), "jaccard")


def test_hamming_compares_values_exactly():
    large = np.array([[2**64 - 1, 2**53], [2**64 - 2, 2**53 + 1]], np.uint64)
    assert table(large, [[2**64 - 1, 2.0**53], [-1, 2**53 + 1]], COUNT).tolist() == [[0, 2], [2, 1]]
    assert COUNT([0.0, np.inf, 1e300, Fraction(1, 2)], [-0.0, np.inf, 1e300, 0.5]) == 0
    assert COUNT([2**52, 2**52 + 1, "1", Fraction(1, 3)], ["a", "b", 1, 1 / 3]) == 4
    assert COUNT([2, 0.5, 257], np.array([1, 0, 1], np.uint8)) == 3
    finer = 1 + np.array([[0, np.finfo(np.longdouble).eps]], np.longdouble)
    assert ms.Index(finer, COUNT).nearest([1, 1]).distances.tolist() == [1]
    assert COUNT(b"abc", b"abd") == 1


def test_hamming_on_categories_and_after_wider_values_arrive():
    frame = pd.DataFrame({"color": ["red", "blue"], "size": [1, 2]})
    index = ms.Index(frame, "hamming")
    assert answer(index.nearest({"size": 2, "color": "green"}, 2)) == ([1, 0], [0.5, 1])
    index = ms.Index([[0, 1]] * 300, COUNT, "inverted")
    index.add([[0.5, 256]] * 40)
    assert answer(index.nearest([0.5, 256])) == ([300], [0])
    assert answer(index.nearest([0, 7])) == ([0], [1])


def test_hamming_on_strings_counts_code_points():
    hamming = ms.get_metric("hamming")
    assert hamming("karolin", "kathrin") == 3 / 7
    assert COUNT("a😀\ud800\0", "š😀\ud800\0") == 1
    assert answer(ms.Index(["", ""], "hamming", "inverted").nearest("", 2)) == ([0, 1], [0, 0])


def test_declared_geometries_are_true():
    rows = np.array([[number >> bit & 1 for bit in range(5)] for number in range(32)], bool)
    for metric in map(ms.as_metric, ("jaccard", "dice", "hamming", COUNT)):
        assert ms.check_metric(metric, rows).ok == (metric.geometry == "metric")
    assert (COUNT.integer, ms.get_metric("hamming").integer) == (True, False)


@pytest.mark.parametrize(
    ("metric", "items", "problem"),
    [
        ("jaccard", [{1}, "ab"], "item 1 .* is a string"),
        ("jaccard", [{1}, 7], "item 1 .* neither a set nor a row"),
        ("jaccard", [{1}, {1: 2}], "item 1 .* neither a set nor a row"),
        ("jaccard", [{1}, [1, 2]], "item 1 .* key=set"),
        ("jaccard", [{1}, [["a"]]], "item 1 .* unhashable"),
        ("jaccard", [[1, 2], [3, 4, 5]], "item 1 .* 3 values, not 2.*key=set"),
        ("jaccard", [[1, 0], {0, 1}], "item 1 .* is a set"),
        ("jaccard", [[1, 0], [1, None]], "item 1 .* not a number"),
        ("jaccard", pd.DataFrame({"a": [True, None]}, dtype="boolean"), "item 1 .* not a number"),
        ("dice", np.array([[1, 0], [np.nan, 1]]), "item 1 .* NaN"),
        ("dice", sparse.csr_array([[1, 0], [0, 0], [np.nan, 1]]), "item 2 .* NaN"),
        ("dice", np.zeros((2, 2, 2)), "item 0 .* neither"),
        ("hamming", ["ab", "abc"], "item 1 .* 3 characters, not 2"),
        ("hamming", ["ab", [1, 2]], "item 1 .* not a string"),
        ("hamming", [[1, 2], "ab"], "item 1 .* is a string"),
        ("hamming", [[1, 2], [1, np.nan]], "item 1 .* NaN"),
        ("hamming", [["a", 2], ["b", pd.NA]], "item 1 .* missing"),
        ("hamming", [[1, 2], [1, [2]]], "item 1 .* unhashable"),
        ("hamming", [{1}], "count=True"),
        (COUNT, [{1}, ["a"]], "item 1 .* not a set"),
        ("jaccard", pd.DataFrame({"a": ["x", "y"]}), "item 0 .* not a number"),
        ("hamming", [5, 6], "item 0 .* whole number.*packed=True"),
    ],
)
def test_a_bad_item_is_named(metric, items, problem):
    with pytest.raises(ms.MetricSpaceError, match=problem):
        ms.Index(items, metric)


def test_a_bad_query_is_refused():
    with pytest.raises(ms.InvalidValueError, match="other than 0 and 1"):
        ms.Index(np.eye(2, dtype=bool), "hamming").nearest([2, 0])
    with pytest.raises(ms.InvalidValueError, match="3 values, not 2"):
        ms.Index(sparse.eye_array(2), "jaccard").nearest(np.ones(3))
    with pytest.raises(ms.InvalidTypeError, match="row of numbers"):
        ms.Index([{0, 1}], "jaccard").nearest(np.array([True, False]))
    with pytest.raises(ms.InvalidTypeError, match="count must be"):
        ms.get_metric("hamming", count="yes")


def test_members_are_numbered_alike_in_every_process():
    script = """
import metricspace as ms
pool = [*"abcdefgh", *(frozenset({letter, "x", "y"}) for letter in "abcd"), (1, frozenset("pq"))]
sets = [set(pool), *({member} for member in pool)]
print(ms.get_metric("jaccard").kernel(sets).pack(sets).values)
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("nan", [float("nan"), np.float32("nan")])
def test_a_nan_is_refused_as_a_member(nan):
    with pytest.raises(ms.InvalidValueError, match=r"item 1\b.* has a NaN"):
        ms.Index([{1.5}, {"a", nan}], "jaccard")
    index = ms.Index([{1, 2}], "jaccard")
    for _ in range(2):
        with pytest.raises(ms.InvalidValueError, match="has a NaN"):
            index.add([{1}, {nan}])
    index.add([{2, 3}])
    assert index.nearest({3, nan}, 5).distances.tolist() == [2 / 3, 1]
