"""A scan calls a Python function from compiled code, whatever it returns or raises."""

import fractions
import gc
import sys
import traceback

import numpy as np
import pytest

import metricspace as ms

_KINDS = [float, int, np.float64, np.float32, np.int64, fractions.Fraction, np.array]


@pytest.mark.parametrize("cache", [None, False])
def test_results_of_every_type_may_be_mixed(cache):
    def distance(query, item):
        return _KINDS[item % len(_KINDS)](abs(query - item))

    items = np.random.default_rng(0).permutation(700).tolist()
    index = ms.Index(items, distance, "full", cache=cache)
    expected = sorted((abs(350 - item), id) for id, item in enumerate(items))
    for _ in range(2):
        assert [(each.distance, each.id) for each in index.nearest(350, 700)] == expected
    assert index.stats.query_calls == (700 if cache is None else 1400)


def test_whole_numbers_of_any_size_are_rounded_as_float_rounds_them():
    values = [2**53 + 1, 2**63 - 1, 2**63, 2**64 + 1, 10**30, True]
    index = ms.Index(range(len(values)), lambda _, item: values[item], "full")
    assert index.nearest(0, 9).distances.tolist() == sorted(map(float, values))


@pytest.mark.parametrize("bad", [None, "1.5", float("nan"), -1, -0.5, 1j, np.ma.masked])
def test_a_result_that_is_no_distance_names_its_item_every_time(bad):
    index = ms.Index(range(200), lambda _, item: bad if item == 150 else np.float32(1), "full")
    for _ in range(2):
        with pytest.raises(ms.DistanceError, match="item 150"):
            index.nearest(0)


@pytest.mark.parametrize("kind", [ValueError, StopIteration, KeyboardInterrupt])
def test_an_exception_arrives_as_itself_and_the_calls_before_it_are_kept(kind):
    error, broken = kind("mine"), [150]

    def distance(query, item):
        if item in broken:
            raise error
        return item

    index = ms.Index(range(200), distance, "full")
    with pytest.raises(kind) as caught:
        index.nearest(0)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "distance"
    assert index.stats.query_calls == 151
    broken.clear()
    assert index.nearest(0).calls == 50


@pytest.mark.parametrize("kind", [float, int, np.float32])
def test_no_reference_is_gained_or_lost(kind):
    result, item, query = kind(12345), object(), object()
    index = ms.Index([item] * 500, lambda a, b: result, "full", cache=False)
    index.nearest(query)
    gc.collect()
    before = [sys.getrefcount(each) for each in (result, item, query)]
    index.nearest(query)
    gc.collect()
    assert [sys.getrefcount(each) for each in (result, item, query)] == before
