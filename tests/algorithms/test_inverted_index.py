import numpy as np
import pytest
from scipy import sparse

import metricspace as ms
from metricspace.testing import Conformance, Scenario

COUNT = ms.get_metric("hamming", count=True)


def baskets(rng, count, largest=9, members=40):
    sizes = rng.integers(largest, size=count)
    drawn = np.split(rng.zipf(1.3, sizes.sum()) % members, np.cumsum(sizes))
    return [set(basket.tolist()) for basket in drawn[:count]]


def bits(rng, count, width=70):
    return rng.random((count, width)) < rng.random((count, 1)) ** 2


def symbols(rng, count):
    return rng.choice([0, 1, 2, 256, -0.5, 1e300], (count, 6))


def strings(rng, count):
    return ["".join(row) for row in rng.choice(list("ACGTŁ"), (count, 8))]


def scattered(rng, count):
    """Sparse rows whose few columns are spread too widely for each to have its own term."""
    rows, columns = np.nonzero(bits(rng, count, 30))
    values = rng.integers(1, 3, len(rows))
    return sparse.csr_array((values, (rows, columns**4)), shape=(count, 10**6))


class TestInverted(Conformance):
    algorithm = "inverted"
    size = 80
    scenarios = (
        Scenario("sets", "jaccard", baskets),
        Scenario("bits", "dice", bits),
        Scenario("strings", COUNT, strings),
    )


def same(found, expected):
    assert found.offsets.tolist() == expected.offsets.tolist()
    assert found.ids.tolist() == expected.ids.tolist()
    assert found.distances.tolist() == expected.distances.tolist()


@pytest.mark.parametrize("size", [5, 3 * 4096 + 1])
@pytest.mark.parametrize(
    ("metric", "draw"),
    [
        ("jaccard", lambda rng, count: baskets(rng, count, 25, 20000)),
        ("dice", baskets),
        (COUNT, baskets),
        ("jaccard", lambda rng, count: bits(rng, count, 600)),
        ("hamming", bits),
        ("hamming", lambda rng, count: bits(rng, count).astype(np.uint8)),
        ("hamming", symbols),
        (COUNT, strings),
        ("jaccard", scattered),
        ("hamming", scattered),
    ],
)
def test_many_tiles_answer_as_a_scan_does(metric, draw, size):
    rng = np.random.default_rng(size)
    items, queries, mask = draw(rng, size), draw(rng, 20), rng.random(size) < 0.5
    index, scan = (ms.Index(items, metric, algorithm) for algorithm in ("inverted", "full"))
    for k in (1, 10, 200):
        for options in ({}, {"ties": True}, {"where": mask}):
            same(*(each.nearest_batch(queries, k, **options) for each in (index, scan)))
        radii = scan.nearest_batch(queries, k).to_arrays()[0][:, -1]
        same(index.within_batch(queries, radii), scan.within_batch(queries, radii))


@pytest.mark.parametrize("metric", ["jaccard", "hamming"])
def test_sparse_rows_survive_updates_and_saving(metric, tmp_path):
    rng = np.random.default_rng(0)
    items, queries = scattered(rng, 4096 + 50), scattered(rng, 10)
    index, scan = (ms.Index(items[:4096], metric, algorithm) for algorithm in ("inverted", "full"))
    for each in (index, scan):
        each.update(add=items[4096:], remove=range(0, 4096, 3))
    index.save(tmp_path / "index")
    for each in (index, ms.load(tmp_path / "index")):
        same(each.nearest_batch(queries, 5), scan.nearest_batch(queries, 5))


def test_auto_picks_it_and_measures_few():
    rng = np.random.default_rng(0)
    for draw in (baskets, bits):
        index = ms.Index(draw(rng, 10000), "jaccard")
        assert index.algorithm.name == "inverted"
        assert index.nearest_batch(draw(rng, 50)).calls.mean() < 30


def test_ties_are_not_all_measured():
    index = ms.Index([{1, 2}] * 10000, "dice", "inverted")
    for query in ({1, 2}, {1}, {"unknown"}, set()):
        found = index.nearest(query, 3)
        assert (found.ids.tolist(), found.calls) == ([0, 1, 2], 3)


def test_sets_too_large_for_a_short_counter():
    sets = [set(range(shift, 70000)) for shift in (9000, 1, 4465)]
    found = ms.Index(sets, COUNT, "inverted").within(set(range(70000)), 4465)
    assert (found.ids.tolist(), found.distances.tolist()) == ([1, 2], [1, 4465])


def test_other_metrics_are_refused():
    with pytest.raises(ms.GeometryError, match="overlap"):
        ms.Index([[0.0]], "euclidean", "inverted")
