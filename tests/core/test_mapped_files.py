"""Rows are held once, and a mapped file is not held at all."""

import contextlib
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import metricspace as ms


def embeddings(count, dtype=np.float32, width=256, seed=0):
    return (20 * np.random.default_rng(seed).normal(size=(count, width))).astype(dtype)


def assert_finds(index, items):
    queries = embeddings(3, np.float64, items.shape[1], seed=1)
    expected = np.argsort(cdist(queries, items[index.ids], "cosine"))[:, :5]
    assert (index.nearest_batch(queries, 5).to_arrays()[1] == index.ids[expected]).all()


@contextlib.contextmanager
def traced():
    """Yield a list that ends up with the bytes still held, and the most that ever were."""
    tracemalloc.start()
    try:
        yield (sizes := [])
        sizes += tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("dtype", "most"), [("f4", 1.4), ("f2", 1.7), ("i1", 2.2)])
def test_a_cosine_index_holds_its_rows_once(dtype, most, tmp_path):
    np.save(tmp_path / "rows.npy", embeddings(16000, dtype))
    items = np.load(tmp_path / "rows.npy", mmap_mode="r")
    ms.Index(items, "cosine", workers=1).save(tmp_path / "index")  # Loads the code.
    with traced() as sizes:
        index = ms.Index(items, "cosine", workers=1)
        index.save(tmp_path / "index")
    assert sizes[0] < most * items.nbytes and sizes[1] < 2 * most * items.nbytes
    assert_finds(index, items)
    index.remove(0)
    with traced() as sizes:
        index.save(tmp_path / "index")
    assert sizes[1] < 1.15 * most * items.nbytes  # One new copy, beside the one that is replaced.

    ms.load(tmp_path / "index", mmap=True).nearest(items[0])
    with traced() as sizes:
        index = ms.load(tmp_path / "index", mmap=True)
        assert index.nearest(items[5]).ids == [5]
    assert sizes[1] < (tmp_path / "index").stat().st_size / 10


@pytest.mark.parametrize("hold", [np.array, pd.DataFrame])
def test_added_rows_are_held_once_too(hold):
    items = embeddings(2001)
    ms.Index(hold(items[:9]), "cosine", "full").add(hold(items[:1]))
    with traced() as sizes:
        index = ms.Index(hold(items[:2000]), "cosine", "full")
        index.add(hold(items[2000:]))
    assert sizes[0] < 1.7 * items.nbytes  # Half as much again is set aside, and not yet touched.
    assert_finds(index, items)


@pytest.mark.parametrize("algorithm", ["quantized", "projection", "kdtree", "vptree"])
def test_a_mapped_index_takes_updates_and_outlives_its_file(algorithm, tmp_path):
    items, path = embeddings(400, width=24), tmp_path / "index"
    ms.Index(items[:300], "cosine", algorithm).save(path)
    reader, writer = ms.load(path, mmap=True), ms.load(path, mmap=True)
    assert reader.stats.build_calls == 0
    writer.save(path)
    writer.update(add=items[300:], remove=range(0, 300, 7))
    writer.save(path)
    later = ms.load(path, mmap=True)
    path.unlink()
    assert (len(reader), len(later)) == (300, 357)
    for index in reader, writer, later, pickle.loads(pickle.dumps(reader)):
        assert_finds(index, items)


@pytest.mark.parametrize("count", [50, 5000])
@pytest.mark.parametrize("place", [30, 9000, -1])
def test_a_mapped_file_is_still_checked(place, count, tmp_path):
    ms.Index(embeddings(count), "cosine").save(path := tmp_path / "index")
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    for damaged in content, content[:place]:
        path.write_bytes(damaged)
        with pytest.raises(ms.StorageError, match="truncated"):
            ms.load(path, mmap=True, workers=2)


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize("name", ["cosine-float32", "euclidean-uint8", "mahalanobis"])
def test_files_with_the_earlier_packing_give_the_same_neighbors(name, mmap):
    """Release 0.1.0 made these. It normalized rows for cosine, and widened bytes to float32."""
    index = ms.load(Path(__file__).with_name("format-1-vectors") / f"{name}.index", mmap=mmap)
    table = np.multiply.outer(np.arange(1, 61) ** 2, np.arange(3, 23) ** 3) % 101 + 1
    items, options = table, {}
    if name == "mahalanobis":
        items, options = table[:, :4], {"VI": np.linalg.inv(np.cov(table[:, :4].T))}
    assert np.array_equal(list(index), items)
    queries = items[:9] + np.sin(np.arange(items.shape[1]))
    expected = cdist(queries, items, index.metric.name, **options)
    distances, ids = index.nearest_batch(queries, 5).to_arrays()
    assert (ids == np.argsort(expected, kind="stable")[:, :5]).all()
    np.testing.assert_allclose(distances, np.sort(expected)[:, :5], 1e-10)
