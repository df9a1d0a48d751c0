import math

import numpy as np


def assert_agrees(index, scan, queries):
    """Compare with Full Search, which the conformance suite holds to a plain sort."""
    radii = scan.nearest_batch(queries, 20).to_arrays()[0][:, -1]
    kept = np.random.default_rng(0).random(scan.next_id) < 0.6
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
