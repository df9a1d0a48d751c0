"""`anchors` reaches the recall that is asked, in few calls, under functions that are no metrics."""

import pickle

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist as string_table
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

import metricspace as ms

SIZE, QUERIES = 1200, 300
ITEMS, ASKED = range(SIZE), range(SIZE, SIZE + QUERIES)


def divergences(rng):
    shares = rng.permutation(load_digits().data)[: SIZE + QUERIES] + 1
    shares /= shares.sum(axis=1, keepdims=True)
    return ((shares * np.log(shares)).sum(axis=1)[:, None] - shares @ np.log(shares).T).clip(0)


def edits(rng):
    words = ["".join(rng.choice(list("abcdefghijklmnop"), rng.integers(3, 8))) for _ in range(90)]
    names = [" ".join(rng.choice(words, rng.integers(2, 5))) for _ in range(SIZE + QUERIES)]
    return string_table(names, names, scorer=Levenshtein.normalized_distance).astype(float)


def noise(rng):
    return rng.random((SIZE + QUERIES, SIZE + QUERIES))


def islands(rng):
    points, island = rng.random((SIZE + QUERIES, 4)), rng.integers(3, size=SIZE + QUERIES)
    return np.where(island[:, None] == island, cdist(points, points), np.inf)


def sentinels(rng):
    points = rng.random((SIZE + QUERIES, 6)) * 1e-30
    points[::50] = 1e100
    return cdist(points, points, "cityblock")


def products(rng):
    points = rng.normal(size=(SIZE + QUERIES, 12)) * rng.lognormal(0, 0.5, (SIZE + QUERIES, 1))
    return -points @ points.T


def looked_up(table):
    return ms.Metric(lambda query, item: table.item(query, item), signed=bool(table.min() < 0))


def recall_of(found, rows, k):
    """Check that the distances are true, and return the share that are among the k least."""
    distances, ids = found.to_arrays()
    assert np.array_equal(distances, np.take_along_axis(rows, ids, axis=1))
    return np.mean(distances <= np.sort(rows)[:, k - 1 : k])


@pytest.fixture(scope="module")
def table():
    return divergences(np.random.default_rng(0))


@pytest.fixture(scope="module")
def index(table):
    return ms.Index(ITEMS, looked_up(table), recall=0.95, cache=False)


@pytest.mark.parametrize(
    ("draw", "recall", "most_calls"),
    [
        (divergences, 0.99, 70),
        (edits, 0.9, 200),
        (islands, 0.95, 120),
        (sentinels, 0.95, 70),
        (products, 0.95, 60),
        (noise, 0.9, SIZE),
    ],
)
def test_unseen_queries_get_the_recall_for_every_k(draw, recall, most_calls):
    table = draw(np.random.default_rng(0))
    index = ms.Index(ITEMS, looked_up(table), "anchors", recall=recall, cache=False)
    assert index.stats.build_calls <= 150 * SIZE
    for k in (1, 10, 100, 17, 500):
        found = index.nearest_batch(ASKED[: max(QUERIES // (1 + k // 5), 8)], k)
        assert recall_of(found, table[SIZE : SIZE + len(found), :SIZE], k) >= recall - 0.02
        assert k != 10 or found.calls.mean() <= most_calls


def test_auto_takes_it_for_a_bare_function_and_says_what_it_measured(index):
    assert index.algorithm.name == "anchors"
    assert "held-out items" in index.explain()
    assert "at k = 10" in index.explain()
    assert not index.nearest(SIZE).exact


def test_a_lower_recall_takes_fewer_calls(table, index):
    rough = ms.Index(ITEMS, looked_up(table), recall=0.6, cache=False)
    assert rough.nearest_batch(ASKED, 10).calls.sum() < index.nearest_batch(ASKED, 10).calls.sum()


@pytest.mark.parametrize("kept", ["half", "a few", "far from most"])
def test_a_filter_keeps_the_recall(table, index, kept):
    ids = np.arange(SIZE)
    masks = {"half": ids % 2 == 0, "a few": ids % 97 == 0}
    mask = masks.get(kept, table[0, :SIZE] < np.quantile(table[0], 0.3))
    found = index.nearest_batch(ASKED, 10, where=mask)
    assert recall_of(found, np.where(mask, table[SIZE:, :SIZE], np.inf), 10) >= 0.93


def test_a_radius_keeps_the_recall(table, index):
    rows = table[SIZE:, :SIZE]
    for radius in np.quantile(rows, [0.0005, 0.01, 0.5]):
        found = index.within_batch(ASKED, radius)
        assert found.distances.max() <= radius
        assert len(found.ids) >= 0.93 * np.count_nonzero(rows <= radius)


def test_a_radius_keeps_the_recall_where_most_items_tie():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefgh"), rng.integers(4, 8))) for _ in range(SIZE + 100)]
    table = string_table(words[SIZE:], words[:SIZE], scorer=Levenshtein.distance)
    index = ms.Index(words[:SIZE], "levenshtein", "anchors", recall=0.95)
    for radius in (2, 3):
        found = index.within_batch(words[SIZE:], radius)
        assert len(found.ids) >= 0.93 * np.count_nonzero(table <= radius)
        assert found.calls.mean() < SIZE / 2


def test_the_graph_leaves_each_item_out(table, index):
    rows = table[:SIZE, :SIZE] + np.diag(np.full(SIZE, np.inf))
    assert recall_of(index.graph(15), rows, 15) >= 0.93


def test_updates_and_files_keep_the_recall(table, tmp_path):
    metric = looked_up(table)
    index = ms.Index(range(800), metric, "anchors", recall=0.95, cache=False)
    for start, stop in (800, 960), (960, 998), (998, 1000):
        index.add(range(start, stop))
    index.remove(range(0, 1000, 7))
    rows = np.where(np.arange(1000) % 7, table[SIZE:, :1000], np.inf)
    assert recall_of(index.nearest_batch(ASKED, 5), rows, 5) >= 0.93

    index.save(tmp_path / "index")
    loaded = ms.load(tmp_path / "index", metric=metric, cache=False)
    before, after = (each.nearest_batch(ASKED, 5) for each in (index, loaded))
    assert loaded.stats.build_calls < 50
    assert np.array_equal(before.ids, after.ids)
    assert np.array_equal(before.calls, after.calls)
    assert recall_of(after, rows, 5) >= 0.93


def test_batched_distances_take_few_trips_and_waste_no_calls():
    table, trips = edits(np.random.default_rng(0)), []

    def in_bulk(queries, items):
        trips.append(len(queries))
        return table[queries, items]

    index = ms.Index(ITEMS, ms.Metric(batched=in_bulk), "anchors", recall=0.9, cache=False)
    trips.clear()
    found = index.nearest_batch(ASKED[:60], 10)
    assert recall_of(found, table[SIZE : SIZE + 60, :SIZE], 10) >= 0.88
    assert len(trips) <= 12
    assert found.calls.mean() < 250


def test_a_cap_on_calls_still_finds_most_neighbors(table, index):
    found = index.nearest_batch(ASKED, 5, max_calls=16)
    assert found.calls.max() == 16
    assert recall_of(found, table[SIZE:, :SIZE], 5) > 0.5


def test_a_pickled_index_answers_alike():
    points = np.random.default_rng(0).random((330, 5))
    index = ms.Index(points[30:], "canberra", "anchors", recall=0.8)
    first, second = (
        i.nearest_batch(points[:30], 4) for i in (index, pickle.loads(pickle.dumps(index)))
    )
    assert np.array_equal(first.calls, second.calls)
    assert first.calls.mean() < 100


@pytest.mark.parametrize(("size", "budget"), [(1, None), (60, None), (SIZE, 10 * SIZE)])
def test_too_few_items_or_calls_to_calibrate_mean_a_scan(table, size, budget):
    index = ms.Index(range(size), looked_up(table), "anchors", recall=0.5, max_build_calls=budget)
    assert index.stats.build_calls == 0
    assert recall_of(index.nearest_batch(ASKED[:5]), table[SIZE : SIZE + 5, :size], 1) == 1
    assert "misses no neighbor" in index.explain()


def test_equal_distances_everywhere_end_early():
    index = ms.Index(ITEMS, lambda query, item: 1.0, "anchors", recall=0.95)
    found = index.nearest(-1, 3)
    assert found.distances.tolist() == [1, 1, 1]
    assert found.calls < 50
