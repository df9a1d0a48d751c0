import numpy as np
import pytest

import metricspace as ms
from metricspace.testing import SCENARIOS, Conformance


class TestRefine(Conformance):
    """Bounds in Python; the time-series plugin's tests cover compiled ones."""

    algorithm = "refine"
    size = 80
    scenarios = tuple(each for each in SCENARIOS if not isinstance(each.metric, str))


def squared(a, b):
    return (a - b) ** 2


def test_only_what_the_bound_cannot_rule_out_is_measured():
    measured = []

    def distance(query, item):
        measured.append(item)
        return squared(query, item)

    metric = ms.Metric(distance, lower_bound=lambda a, b: squared(a, b) / 5)
    found = ms.Index(range(100), metric, "refine").nearest(48, 5)
    assert found.items == [48, 47, 49, 46, 50]
    assert measured == [48, 47, 49, 46, 50, 45, 51, 44, 52]


def test_auto_uses_a_bound_or_a_vectorized_form():
    for form in ({"lower_bound": squared}, {"vectorized": lambda a, b: squared(a, np.array(b))}):
        index = ms.Index(range(1000), ms.Metric(squared, **form))
        assert index.algorithm.name == "refine"
        assert index.within(48, 4).items == [48, 47, 49, 46, 50]


def test_filtered_items_are_not_bounded():
    def bound(query, item):
        assert item % 2
        return 0

    index = ms.Index(range(100), ms.Metric(squared, lower_bound=bound), "refine")
    assert index.nearest(48, where=lambda item: item % 2).items == [47]


def test_an_error_in_the_bound_surfaces():
    index = ms.Index([0, 1], ms.Metric(squared, lower_bound=lambda a, b: 0 / a), "refine")
    with pytest.raises(ZeroDivisionError):
        index.nearest(0)
    assert index.nearest(1).items == [1]


def test_a_metric_without_a_bound_is_refused():
    with pytest.raises(ms.GeometryError, match="lower_bound="):
        ms.Index([0, 1], squared, "refine")
