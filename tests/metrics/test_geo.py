"""Distances over the sphere."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances

import metricspace as ms
from metricspace.testing import assert_exact, expected_neighbors

KILOMETERS = ms.get_metric("great_circle")


def places(count, seed=0):
    return np.random.default_rng(seed).uniform((-90, -180), (90, 180), (count, 2))


def test_values_are_scikit_learns():
    degrees = places(20)
    radians = np.radians(degrees)
    expected = haversine_distances(radians)
    angles = [[ms.get_metric("haversine")(a, b) for b in radians] for a in radians]
    np.testing.assert_allclose(angles, expected, 1e-12)
    lengths = [[KILOMETERS(a, b) for b in degrees] for a in degrees]
    np.testing.assert_allclose(lengths, 6371 * expected, 1e-12)


def test_the_date_line_is_crossed():
    found = ms.Index([(0, 179), (0, -170)], "great_circle").nearest((0, -179), 2)
    assert found.distances.round(2).tolist() == [222.39, 1000.75]


def test_every_name_of_a_place_is_that_place():
    assert KILOMETERS((90, 0), (90, 123.4)) == KILOMETERS((-90, 5), (-90, -77)) == 0
    assert KILOMETERS((12, 180), (12, -180)) == KILOMETERS((12, 350), (12, -10)) == 0
    assert KILOMETERS((90, 0), (-90, 0)) == 6371 * math.pi
    assert ms.get_metric("haversine")(np.radians(np.float32([90, 0])), (math.pi / 2, 1)) < 1e-7


def test_a_millimeter_is_seen_both_nearby_and_at_the_antipode():
    step = 1e-6 / 6371 * 180 / math.pi
    assert KILOMETERS((40, 20), (40 + step, 20)) == pytest.approx(1e-6, 1e-4)
    short = 6371 * math.pi - KILOMETERS((40, 20), (-40 + step, -160))
    assert short == pytest.approx(1e-6, 1e-4)


@pytest.mark.parametrize("algorithm", ["kdtree", "vptree"])
@pytest.mark.parametrize("spread", [1e-12, 1e-6, 1.0])
def test_pruning_is_exact_near_the_antipode_and_the_pole(algorithm, spread):
    items = [(-40, -160)] + spread * places(300) / 90
    items[::3, 0] = 90 - np.abs(items[::3, 0] + 40)
    index = ms.Index(items, KILOMETERS, algorithm)
    for query in [(40, 20), (-90, 0), (90, 3), items[1]]:
        row = [(KILOMETERS(query, item), id) for id, item in enumerate(items)]
        assert_exact(index.nearest(query, 120), expected_neighbors(row, 120))
        for radius in (sorted(row)[250][0], 1e5):
            assert_exact(index.within(query, radius), expected_neighbors(row, None, radius))


def test_the_radius_sets_the_unit():
    meters = ms.get_metric("great_circle", radius=6_371_000)
    found = ms.Index(places(200), meters, "kdtree").within((0, 0), 3e6)
    expected = ms.Index(places(200), KILOMETERS, "full").within((0, 0), 3e3)
    assert len(found) > 1 and found.ids.tolist() == expected.ids.tolist()


@pytest.mark.parametrize(
    ("metric", "items", "problem"),
    [
        ("great_circle", [(0, 0), (120, 0)], "item 1 .*latitude 120"),
        ("great_circle", [(-90.000001, 0)], "item 0 .*latitude"),
        ("haversine", [(0, 0), (48.8, 2.3)], "item 1 .*great_circle takes degrees"),
        ("great_circle", [(0, 0, 0)], "has 3 coordinates; expected 2"),
        ("great_circle", [(0, math.nan)], "NaN"),
        ("great_circle", pd.DataFrame({"X": [2.3], "Y": [48.8]}), "name them lat and lon"),
        ("great_circle", [dict.fromkeys(["lat1", "lon1", "lat2", "lon2"], 0)], "name one latitude"),
    ],
)
def test_bad_places(metric, items, problem):
    with pytest.raises(ms.InvalidValueError, match=problem):
        ms.Index(items, metric)


@pytest.mark.parametrize(
    "names",
    [
        ("lon", "lat"),
        ("Lng", "Latitude"),
        ("stop_lon", "stop_lat"),
        ("decimalLongitude", "decimalLatitude"),
        ("INTPTLONG", "INTPTLAT"),
        ("long", "north"),
    ],
)
def test_the_longitude_is_found_by_name(names):
    table = pd.DataFrame([[10, 61], [11.5, 60]], columns=names)
    index = ms.Index(table, "great_circle")
    for query in ({"lat": 60, "lon": 10}, pd.Series([10, 60], names)):
        found = index.nearest(query)
        assert (found.ids.tolist(), found.distances.round(2).tolist()) == ([1], [83.39])
    for use in (index.nearest, lambda pair: index.add([pair])):
        with pytest.raises(ms.InvalidValueError, match="no names"):
            use((60, 10))
    assert ms.Index(table.iloc[:, ::-1], "great_circle").nearest((60, 10)).ids.tolist() == [1]
    assert ms.Index([(61, 10), (60, 11.5)], "great_circle").nearest_batch(table).ids.tolist() == [
        0,
        1,
    ]


def test_other_columns_are_passed_over():
    assert ms.lat_lon(["population", "route_long_name", "lon", "lat"]) == ("lat", "lon")
    assert ms.lat_lon(["flat", "salon"]) is None
    index = ms.Index(pd.DataFrame({"a": [61, 60], "b": [10, 11.5]}), "great_circle")
    assert index.nearest({"b": 10, "note": "", "a": 60}).ids.tolist() == [1]
    with pytest.raises(ms.InvalidValueError, match="lacks the columns"):
        index.nearest({"p": 10, "q": 60})


def exact_point(place):
    """A point of the unit sphere to 50 digits, from Taylor series in decimal arithmetic."""
    pi = Decimal("3.14159265358979323846264338327950288419716939937510")
    ratios = []
    for degrees in place:
        angle = Decimal(degrees) % 360 * pi / 180
        terms = [Decimal(1)] + [angle**n / math.factorial(n) for n in range(1, 90)]
        ratios.append([sum(terms[n::4]) - sum(terms[n + 2 :: 4]) for n in (1, 0)])
    (height, ring), (sine, cosine) = ratios
    return np.array([ring * cosine, ring * sine, height])


@pytest.mark.parametrize("step", [1e-9, 1e-3, 1, 2.5, 4, 40, 720, 1e22])
def test_distances_are_within_nanometers_of_fifty_digit_arithmetic(step):
    firsts = np.r_[places(36), [(45, 45), (-45, 135), (0, 360), (90, -225)]]
    seconds = firsts + step * places(40, seed=1) / 90
    seconds[:, 0] = seconds[:, 0].clip(-90, 90)
    index = ms.Index(seconds, KILOMETERS)
    table = ms.distance_matrix(seconds, KILOMETERS, firsts)
    for id, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        with localcontext(prec=50):
            a, b = exact_point(first), exact_point(second)
            sides = (float((side @ side).sqrt()) for side in (a - b, a + b))
            assert table[id, id] == pytest.approx(2 * 6371 * math.atan2(*sides), 1e-15, 3e-12)
        alone = index.nearest(tuple(first.tolist()), 40)
        assert alone.distances.tolist() == table[id, alone.ids].tolist()


def test_a_lone_query_is_checked_as_a_batch_is():
    index = ms.Index(places(20), KILOMETERS)
    with pytest.raises(ms.InvalidValueError, match="latitude 91"):
        index.nearest((91, 0))
    assert index.nearest((5, 730), 3).distances[2] == index.nearest((5, 10), 3).distances[2]
