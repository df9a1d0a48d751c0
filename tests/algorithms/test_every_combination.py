"""Every metric under every algorithm that accepts it gives what a sort of all distances gives.

Another library, or plain arithmetic, first confirms each of those distances.
"""

import numpy as np
import pytest
from collections_to_search import CASES, ROUNDS, case_name, indexes
from reference_distances import CHECKED_APART, REFERENCES, assert_agrees

import metricspace as ms
from metricspace.testing import assert_exact, expected_neighbors

QUERIES = 6


def test_every_metric_has_a_case_and_a_reference():
    assert {name for name, _, _ in CASES} == {*REFERENCES, *CHECKED_APART} == set(ms.list_metrics())


@pytest.mark.parametrize("case", CASES, ids=case_name)
@pytest.mark.parametrize("seed", ROUNDS)
def test_answers_match_a_sort(case, seed):
    name, parameters, draw = case
    rng = np.random.default_rng([seed, *case_name(case).encode()])
    size = int(rng.choice([9, 70, 300, 700])) if seed else 130
    drawn = draw(rng, size + QUERIES // 2)
    # Half of the queries are stored items.
    items, queries = drawn[:size], drawn[size - QUERIES // 2 :]
    metric = ms.Index(items, ms.get_metric(name, **parameters), "full").metric
    stored = list(ms.as_collection(items, "items", own=False))
    asked = list(ms.as_collection(queries, "queries", own=False))
    rows = [[(metric(query, item), id) for id, item in enumerate(stored)] for query in asked]
    for query, row in zip(asked, rows, strict=True) if name not in CHECKED_APART else ():
        for distance, id in row:
            assert_agrees(metric, query, stored[id], distance)
    radii = [sorted(row)[rng.integers(size) // 8][0] for row in rows]
    mask = rng.random(size) < 0.6

    for index in indexes(items, metric, seed=seed):
        for k, limits, ties, where in [
            (1, None, False, None),
            (int(rng.choice([2, 10, 140])), None, False, None),
            (3, None, True, mask),
            (5, radii, False, None),
            (size, radii, False, None),
        ]:
            options = {"ties": ties, "where": where}
            batch = index.nearest_batch(queries, k, max_distance=limits, **options)
            for number, row in enumerate(rows):
                limit = limits and limits[number]
                kept = row if where is None else [pair for pair in row if mask[pair[1]]]
                expected = expected_neighbors(kept, k, limit, ties)
                note = f"{index.algorithm.name}, query {number}, k={k}, limit={limit}, ties={ties}"
                assert_exact(batch[number], expected, note)
                single = index.nearest(asked[number], k, max_distance=limit, **options)
                assert_exact(single, expected, note)


@pytest.mark.parametrize("case", CASES, ids=case_name)
@pytest.mark.parametrize("seed", ROUNDS)
def test_a_changed_and_reloaded_index_matches_full_search(case, seed, tmp_path):
    """At sizes where the specialized algorithms have many blocks, and `auto` picks them."""
    name, parameters, draw = case
    rng = np.random.default_rng([seed, *case_name(case).encode()])
    size = int(rng.choice([600, 2000, 6000])) if seed else 1100
    drawn, removed = draw(rng, size + 40), rng.choice(size, size // 5, replace=False)
    first, queries = size * 9 // 10, drawn[size - 10 :]
    answers = []
    for algorithm in ("full", "auto"):
        index = ms.Index(
            drawn[:first], ms.get_metric(name, **parameters), algorithm, expected_queries=10**6
        )
        index.update(add=drawn[first:size], remove=removed[removed < first])
        nearest = index.nearest_batch(queries, 10)
        radius = np.quantile(nearest.distances, 0.1, method="lower")
        batches = [nearest, index.within_batch(queries, radius)]
        index.save(tmp_path / "index")
        batches.append(ms.load(tmp_path / "index").nearest_batch(queries))
        answers.append([side for batch in batches for side in (batch.ids, batch.distances)])
        if size <= 2000 and index.metric.geometry != "none":
            answers[-1] += map(np.concatenate, zip(*index.pairs(radius).blocks(), strict=True))
    for expected, found in zip(*answers, strict=True):
        np.testing.assert_array_equal(found, expected, index.algorithm.name)
