"""Each algorithm opens the files of format 1, and survives tables that were tampered with.

The file for a new algorithm is made by running this module. Never make an old one again.
"""

import contextlib
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from collections_to_search import ROUNDS

import metricspace as ms
from metricspace.core.storage import container
from metricspace.testing import assert_exact, expected_neighbors

FOLDER = Path(__file__).with_name("format-1")


def collections(size):
    """Return metrics with items, by arithmetic that no library's release can change."""
    numbers = np.arange(1, size + 1)
    table = np.multiply.outer(numbers**2, np.arange(3, 11) ** 3) % 101
    words = [format(n**3 * 7919 % 99991, "x") for n in numbers.tolist()]
    return [
        ("euclidean", table / 8),
        ("levenshtein", words),
        ("jaccard", list(map(set, words))),
        ("euclidean", scipy.sparse.csr_array(table * (table > 60))),
        ("dtw", table / 8),
        ("hamming", table > 50),
        ("tfidf", words),
        ("gower", list(zip(words, table[:, 0].tolist(), strict=True))),
        ("prefix_osa", words),
    ]


def index_by(algorithm, size):
    recall = 0.9 if ms.get_algorithm(algorithm).approximate else None
    for metric, items in collections(size):
        with contextlib.suppress(ms.GeometryError):
            return ms.Index(items, metric, algorithm, recall=recall), items
    raise AssertionError(f"{algorithm} takes none of the collections")


@pytest.mark.parametrize("algorithm", ms.list_algorithms())
def test_a_file_of_format_1_opens_whole(algorithm):
    index, (fresh, items) = ms.load(FOLDER / f"{algorithm}.index"), index_by(algorithm, 41)
    assert (index.algorithm.name, index.metric.name) == (algorithm, fresh.metric.name)
    assert (index.ids.tolist(), index.next_id) == ([*range(1, 40)], 41)
    if index.algorithm.table_version == 1:
        assert index.stats.build_calls == 0
    for query in fresh:
        distances = [(fresh.metric(query, fresh[id]), id) for id in range(1, 40)]
        assert_exact(index.nearest(query, 3), expected_neighbors(distances, 3))
    assert index.add(items[:1]).tolist() == [41]


def tampered(table, rng):
    table, style = table.copy(), rng.integers(8)
    flat = table.reshape(-1)
    if style == 0 or not table.size:
        return np.resize(table, [max(side + rng.integers(-1, 2), 0) for side in table.shape])
    if style == 1:
        return table[: rng.integers(len(table))]
    if style == 2:
        return rng.permuted(table)
    if table.dtype.kind == "f":
        values = [0, -1, np.nan, np.inf, -np.inf, 1e30, 0.5]
    else:
        limits = np.iinfo(table.dtype if table.dtype != bool else np.uint8)
        values = [0, 1, limits.min, limits.max, int(flat.max()) + 1, int(flat.min()) - 1, -1]
    value = np.array(values[rng.integers(len(values))], object)
    value = float(value) if table.dtype.kind == "f" else np.uint64(int(value) % 2**64)
    places = slice(None) if style == 3 else rng.choice([0, -1, rng.integers(table.size)])
    with np.errstate(over="ignore"):
        flat[places] = np.array(value).astype(table.dtype)
    return table


@pytest.mark.parametrize("algorithm", ms.list_algorithms())
@pytest.mark.parametrize("seed", ROUNDS)
def test_forged_tables_are_refused_or_stay_in_bounds(algorithm, seed, tmp_path):
    """The checksum is right, as in a hostile file. `make hunt` turns on numba's bounds checks."""
    rng, path = np.random.default_rng(seed), tmp_path / "index"
    index, items = index_by(algorithm, 2000 if algorithm == "clusters" else 150)
    index.save(path)
    header, arrays = container.read(path)
    for _ in range(150):
        forged, which = list(arrays), rng.integers(len(arrays))
        forged[which] = tampered(arrays[which], rng)
        container.write(path, header, forged)
        with contextlib.suppress(ms.MetricSpaceError), np.errstate(all="ignore"):
            loaded = ms.load(path)
            for found in loaded.nearest_batch(items[:20], 4), loaded.within(index[0], 3):
                assert np.isin(found.ids, index.ids).all()


if __name__ == "__main__":
    for name in ms.list_algorithms():
        if not (target := FOLDER / f"{name}.index").exists():
            made, _ = index_by(name, 41)
            made.remove([0, 40])
            made.save(target)
