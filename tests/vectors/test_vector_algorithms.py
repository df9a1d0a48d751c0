"""The vector indexes return what a sort returns."""

import math

import attrs
import numpy as np
import pytest
from scipy import sparse

import metricspace as ms
from metricspace.algorithms.postings import Postings
from metricspace.testing import SCENARIOS, Conformance, Scenario


def sparse_rows(values, width=40, least=0):
    def draw(rng, count):
        rows = np.zeros((count, width))
        for row in rows:
            columns = rng.zipf(1.3, rng.integers(least, 5)) % width
            row[columns] = values(rng, len(columns))
        return rows

    return draw


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "cosine",
        ms.get_metric("minkowski", p=1, weights=np.arange(40) % 3 * 0.3),
        ms.get_metric("minkowski", p=3.5),
    ],
)
@pytest.mark.parametrize(
    "values",
    [
        lambda rng, count: rng.choice([-1, 1, 2], count),
        lambda rng, count: 1.7e9 + rng.integers(3, size=count),
        lambda rng, count: rng.normal(size=count) * 10.0 ** rng.choice([-170, 0, 170], count),
    ],
    ids=["ties", "offset", "every scale"],
)
def test_postings_agree_with_a_scan(metric, values):
    rng, draw = np.random.default_rng(0), sparse_rows(values, least=int(metric == "cosine"))
    items, queries = (sparse.csr_array(draw(rng, count)) for count in (1500, 30))
    assert_agrees(ms.Index(items, metric, Postings()), ms.Index(items, metric, "full"), queries)


def assert_agrees(index, scan, queries):
    """Compare with Full Search, which the conformance suite holds to a plain sort."""
    radii = scan.nearest_batch(queries, 20).to_arrays()[0][:, -1]
    kept = np.random.default_rng(0).random(len(scan)) < 0.6
    for search in [
        *(lambda each, k=k: each.nearest_batch(queries, k) for k in (1, 10, 300)),
        lambda each: each.nearest_batch(queries, 5, ties=True),
        lambda each: each.nearest_batch(queries, 40, where=kept),
        lambda each: each.within_batch(queries, radii),
        lambda each: each.within_batch(queries, math.inf),
        lambda each: each.nearest(queries[0:1][0], 3),
    ]:
        found, expected = search(index), search(scan)
        np.testing.assert_array_equal(found.ids, expected.ids)
        np.testing.assert_array_equal(found.distances, expected.distances)
        assert np.max(found.calls) <= len(scan)
