"""Adding, removing, and the neighbors of the stored items."""

import gc
import itertools
import pickle
import weakref
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import metricspace as ms
from metricspace.testing import assert_exact, expected_neighbors

NUMBERS = st.integers(0, 30) | st.sampled_from([0.5, 7.25, 1e-3])


class AgainstAList(RuleBasedStateMachine):
    @initialize(
        items=st.lists(NUMBERS, max_size=50),
        metric=st.sampled_from(
            ["euclidean", ms.Metric(lambda a, b: abs(a - b), geometry="metric")]
        ),
        algorithm=st.sampled_from(["auto", "vptree"]),
        dtype=st.sampled_from([None, np.float32, np.uint8]),
    )
    def build(self, items, metric, algorithm, dtype):
        if dtype and metric == "euclidean":
            items = np.array(items).astype(dtype)
        self.index = ms.Index(items, metric, algorithm)
        self.plain = [float(item) for item in items]

    @property
    def live(self):
        return [id for id, item in enumerate(self.plain) if item is not None]

    @rule(add=st.lists(NUMBERS, max_size=45), stride=st.integers(1, 20), start=st.integers(0, 60))
    def update(self, add, stride, start):
        remove = self.live[start::stride]
        ids = self.index.update(add=add, remove=remove)
        assert ids.tolist() == list(range(len(self.plain), len(self.plain) + len(add)))
        self.plain = [None if id in remove else x for id, x in enumerate(self.plain)] + add

    @rule(add=st.lists(NUMBERS, max_size=3))
    def fail(self, add):
        with pytest.raises(ms.UnknownIdError):
            self.index.update(add=add, remove=[*self.live[:1], len(self.plain)])

    @rule(query=NUMBERS, k=st.integers(1, 9), ties=st.booleans(), modulus=st.integers(1, 12))
    def search(self, query, k, ties, modulus):
        mask = np.arange(len(self.plain)) % modulus == 0
        distances = [(abs(query - self.plain[id]), id) for id in self.live if mask[id]]
        found = self.index.nearest(query, k, ties=ties, where=mask)
        assert_exact(found, expected_neighbors(distances, k, None, ties))
        assert found.items == [self.plain[id] for id in found.ids]

    @invariant()
    def holds_the_same(self):
        assert (self.index.ids.tolist(), self.index.next_id) == (self.live, len(self.plain))
        assert list(self.index) == [self.plain[id] for id in self.live]
        assert len(self.index) == len(self.live)


TestAgainstAList = AgainstAList.TestCase
TestAgainstAList.settings = settings(
    max_examples=40, stateful_step_count=15, deadline=None, derandomize=True, database=None
)


def test_ids_are_stable_and_never_reused():
    words = ms.Index(["book", "boo", "cook"], "levenshtein")
    words.remove([0])
    assert words.within("book", 1).ids.tolist() == [1, 2]
    assert words.add(["look"]).tolist() == [3]
    numbers = ms.Index([10, 20, 30], "euclidean")
    numbers.remove(0)
    assert numbers.nearest(29).ids.tolist() == [2]
    with pytest.raises(KeyError, match="id 0"):
        numbers.remove({1, 0})
    assert numbers.ids.tolist() == [1, 2]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_add_leaves_no_trace_even_in_the_cache(error):
    calls = itertools.count()

    def distance(a, b):
        if max(a, b) >= 1000 and next(calls) == 150:
            raise error
        return abs(a - b)

    index = ms.Index(range(50), ms.Metric(distance, geometry="metric"), "vptree")
    with pytest.raises(error):
        index.add(range(1000, 1060))
    assert (len(index), index.next_id) == (50, 50)
    index.add(range(50, 110))
    assert index.graph(1).distances.tolist() == [1] * 110


def test_a_bad_item_is_named_by_the_id_it_would_have_had():
    index = ms.Index([[0, 0]], "euclidean")
    with pytest.raises(ms.MetricSpaceError, match="item 2"):
        index.update(add=[[1, 1], [1, np.nan]], remove=0)
    assert index.ids.tolist() == [0]


def test_removed_items_are_let_go():
    class Thing:
        pass

    things = [Thing() for _ in range(100)]
    index, first = ms.Index(things, lambda a, b: 1), weakref.ref(things[0])
    index.nearest(Thing())
    del things
    index.remove(range(80))
    gc.collect()
    assert first() is None


def test_single_adds_cost_polylogarithmic_calls(counted):
    index = ms.Index([], ms.Metric(counted, geometry="metric"), "vptree", cache=False)
    for value in np.random.default_rng(0).random(4000):
        index.add([value])
    assert counted.calls < 4000 * np.log2(4000) ** 2
    assert index.nearest(0.5).calls < 100


def test_duplicates_find_each_other():
    index = ms.Index([[1, 1]] * 5, "euclidean")
    assert np.diff(index.within_batch([[1, 1]] * 5, 0).offsets).tolist() == [5] * 5
    assert index.graph(1).ids.tolist() == [1, 0, 0, 0, 0]
    assert list(index.pairs(0)) == [(i, j, 0) for i, j in itertools.combinations(range(5), 2)]
    assert list(ms.Index(["ann", "anne", "bob"], "levenshtein").pairs(1)) == [(0, 1, 1)]


@pytest.mark.parametrize("cache", [None, False])
@pytest.mark.parametrize("algorithm", ["full", "vptree"])
def test_pairs_measures_no_pair_twice(counted, algorithm, cache):
    index = ms.Index(range(200), ms.Metric(counted, geometry="metric"), algorithm, cache=cache)
    counted.pairs.clear()
    assert len(list(index.pairs(3))) == 199 + 198 + 197
    assert max(Counter(map(frozenset, counted.pairs)).values()) == 1


def test_pairs_is_lazy_bounded_and_sees_one_state():
    index = ms.Index(np.zeros((100_000, 1)), "euclidean")
    pairs = index.pairs(0)
    index.remove(range(60_000))
    assert next(pairs) == (0, 1, 0)
    sizes = [len(first) for first, _, _ in itertools.islice(pairs.blocks(), 4)]
    assert 0 < max(sizes) < 3_000_000


def test_pairs_survives_a_sudden_crowd():
    points = np.append(np.arange(9000.0) * 9 + 9, np.zeros(3000))
    blocks = [len(block[0]) for block in ms.Index(points, "euclidean").pairs(1).blocks()]
    assert sum(blocks) == 3000 * 2999 // 2
    assert max(blocks) < 3_000_000


def test_pairs_needs_symmetry():
    with pytest.raises(ms.GeometryError, match="geometry='symmetric'"):
        ms.Index([1, 2], lambda a, b: max(a - b, 0)).pairs(1)


@pytest.mark.parametrize(
    ("copy", "other", "metric"),
    [
        ("same", "different", "levenshtein"),
        (0.5, 9.0, "euclidean"),
        (1, 9, ms.Metric(lambda a, b: (a - b) ** 2, geometry="symmetric")),
    ],
)
def test_groups_of_many_identical_records_take_linear_work(copy, other, metric):
    index = ms.Index([other, *[copy] * 100_000, other], metric)
    assert index.groups(1).tolist() == [0, *[1] * 100_000, 0]
    assert index.stats.query_calls < 2_000_000


def test_groups_tells_copies_from_rows_at_distance_0():
    rows = scipy.sparse.csr_array([[1, 1, 0]] * 3000 + [[0, 0, 1]])
    assert ms.Index(rows, "cosine").groups(0.1).tolist() == [0] * 3000 + [1]
    # Each is at 0 from the next alone.
    chain = np.array([[0, 0, np.nan], [0, np.nan, 0], [np.nan, 9, 0]])
    assert ms.Index(chain, "nan_euclidean").groups(0).tolist() == [0, 0, 0]


def test_a_failed_update_removes_nothing_then_or_later():
    index = ms.Index(np.arange(50.0), "euclidean")
    index.remove(49)
    for kept in (3, 4):
        with pytest.raises(ms.InvalidValueError):
            index.update(add=[np.nan], remove=kept)
    before = index.pairs(1)
    index.remove(10)
    index.remove(index.add(np.arange(100.0, 140)))
    assert index.ids.tolist() == [id for id in range(49) if id != 10]
    assert index.within(3.5, 0.5).ids.tolist() == [3, 4]
    assert len(list(before)) == 48


def test_sparse_rows_are_added_one_by_one(tmp_path):
    dense = np.random.default_rng(0).integers(-6, 3, (120, 9)).clip(0)
    rows = scipy.sparse.csr_array(dense)
    index = ms.Index(rows[:2], "manhattan")
    for id in range(2, 120):
        index.add(rows[id : id + 1] / 1 if id > 60 else rows[id : id + 1])
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert (scipy.sparse.vstack(list(each)).toarray() == dense).all()
        found = each.nearest(rows[7:8], k=120)
        assert found.distances.tolist() == sorted(np.abs(dense - dense[7]).sum(axis=1))
        assert (found.items[-1].toarray() == dense[found.ids[-1]]).all()
