import numpy as np
import pytest

import metricspace as ms
from metricspace.testing import SCENARIOS, Conformance


class TestLAESA(Conformance):
    algorithm = ms.get_algorithm("laesa", pivots=5)
    scenarios = tuple(s for s in SCENARIOS if s.name not in ("long strings", "sets"))
    size = 72


def test_a_query_in_the_plane_takes_a_few_calls():
    points, queries = np.random.default_rng(0).random((2, 1000, 2))
    index = ms.Index(points, "euclidean", "laesa")
    assert index.stats.build_calls == 16 * 1000
    assert index.nearest_batch(queries).calls.mean() < 8


def test_there_are_no_more_pivots_than_distinct_items():
    index = ms.Index([[0.0], [1.0]] * 500, "euclidean", "laesa")
    assert index.stats.build_calls == 2 * 1000


def test_pivots_must_be_positive():
    with pytest.raises(ms.InvalidValueError, match="pivots"):
        ms.get_algorithm("laesa", pivots=0)
