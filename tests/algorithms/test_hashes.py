"""`hashes` at sizes where it looks fields up, against NumPy's count of bits."""

import numpy as np
import pytest

import metricspace as ms
from metricspace.testing import Conformance, assert_exact, expected_neighbors

BITS = ms.get_metric("hamming", packed=True, count=True)
SIZE = 60_000


class TestHashes(Conformance):
    algorithm = "hashes"
    size = 900


def near_copies(rng, items, share):
    flips = np.packbits(rng.random((len(items), 8 * items.shape[1])) < share, axis=1)
    return items ^ flips


def draw(rng, style, octets):
    items = rng.integers(256, size=(SIZE, octets), dtype=np.uint8)
    if style == "families":
        return near_copies(rng, items[rng.zipf(1.3, SIZE) % SIZE], 0.01)
    return items & np.uint8(0x11) if style == "few bits vary" else items


@pytest.mark.parametrize("style", ["random", "families", "few bits vary"])
@pytest.mark.parametrize(("octets", "count"), [(2, True), (8, True), (9, False), (32, True)])
def test_answers_match_a_sort(style, octets, count):
    rng = np.random.default_rng(octets)
    items, whole = draw(rng, style, octets), 1 if count else 8 * octets
    index = ms.Index(items, ms.get_metric("hamming", packed=True, count=count), "hashes")
    kept = rng.random(SIZE) < 0.7
    for query in [items[7], *near_copies(rng, items[:5], 0.03), ~items[0]]:
        distances = np.bitwise_count(items ^ query).sum(axis=1) / whole
        nearest = np.argsort(distances, kind="stable")
        row = list(zip(distances[nearest[:500]], nearest[:500].tolist(), strict=True))
        for k in (1, 10):
            assert_exact(index.nearest(query, k), row[:k])
        expected = expected_neighbors([pair for pair in row if kept[pair[1]]], 3)
        assert_exact(index.nearest(query, 3, where=kept), expected)
        for radius in np.array([0, 1, 2, 3, 5, 8, 17]) / whole:
            within = nearest[: np.count_nonzero(distances <= radius)]
            np.testing.assert_array_equal(index.within(query, radius).ids, within)


def test_auto_picks_it_and_a_small_radius_takes_few_calls():
    items = draw(np.random.default_rng(0), "random", 8)
    index = ms.Index(items, BITS)
    assert index.algorithm.name == "hashes"
    assert index.within_batch(items[:50], 3).calls.max() < 50
    assert index.nearest_batch(items[:50] ^ np.eye(8, dtype=np.uint8)[3]).calls.max() < 50


@pytest.mark.parametrize("k", [1, 100, 1500])
def test_a_scan_among_many_copies_and_ties(k):
    rng = np.random.default_rng(0)
    items = rng.integers(256, size=(SIZE + 7, 8), dtype=np.uint8)[rng.zipf(1.5, SIZE + 7) % SIZE]
    index, kept = ms.Index(items, BITS), rng.random(len(items)) < 0.3
    assert index.algorithm.name == "hashes"
    for query in (*items[:3], ~items[0]):
        distances = np.bitwise_count(items ^ query).sum(axis=1)
        order = np.argsort(distances, kind="stable")
        assert index.nearest(query, k).ids.tolist() == order[:k].tolist()
        assert index.nearest(query, k, where=kept).ids.tolist() == order[kept[order]][:k].tolist()
        tied = order[distances[order] <= distances[order[k - 1]]]
        assert index.nearest(query, k, ties=True).ids.tolist() == tied.tolist()
    values, counts = np.unique(items, axis=0, return_counts=True)
    assert index.nearest(values[counts.argmax()], k).calls < SIZE / 4


def test_pairs_of_hashes():
    items = np.random.default_rng(0).integers(1 << 24, size=5000).astype(np.uint32)
    first, second = np.nonzero(np.triu(np.bitwise_count(items[:, None] ^ items) <= 1, 1))
    found = [pair[:2] for pair in ms.Index(items, BITS, "hashes").pairs(1)]
    assert found == list(zip(first.tolist(), second.tolist(), strict=True)) != []


def test_a_batch_over_more_hashes_than_the_cache_holds():
    rng = np.random.default_rng(0)
    items = rng.integers(256, size=(70_001, 128), dtype=np.uint8)
    items[100:400] = items[0]
    queries = np.vstack([items[:1], near_copies(rng, items[:3], 0.01), ~items[1:4]])
    index, kept = ms.Index(items, BITS, "hashes"), rng.random(len(items)) < 0.5
    table = [np.bitwise_count((items ^ query).view(np.uint64)).sum(axis=1) for query in queries]
    rows = [[(int(row[id]), id) for id in np.argsort(row)[:2000].tolist()] for row in table]
    for k, limit, ties, where in [
        (1, None, False, None),
        (10, None, True, None),
        (200, None, False, None),
        (5, 450, False, kept),
        (len(items), 452, False, None),
        (len(items), 470, False, kept),
    ]:
        batch = index.nearest_batch(queries, k, max_distance=limit, ties=ties, where=where)
        for found, row in zip(batch, rows, strict=True):
            row = [pair for pair in row if where is None or where[pair[1]]]
            assert_exact(found, expected_neighbors(row, k, limit, ties), f"k={k}")
