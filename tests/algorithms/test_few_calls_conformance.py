import math

import metricspace as ms
from metricspace.testing import SCENARIOS, Conformance, Scenario


def _islands(a, b):
    return math.dist(a[1:], b[1:]) if a[0] == b[0] else math.inf


def _draw_islands(rng, count):
    return list(map(tuple, rng.integers(4, size=(count, 3)).tolist()))


class TestSimplex(Conformance):
    algorithm = "simplex"
    size = 120
    scenarios = (
        *SCENARIOS,
        Scenario("planes infinitely apart", ms.Metric(_islands, geometry="hilbert"), _draw_islands),
    )


class TestPivots(Conformance):
    algorithm = "pivots"
    size = 120
    scenarios = tuple(each for each in SCENARIOS if each.name != "long strings")


class TestPivotsWithLinks(Conformance):
    algorithm = ms.get_algorithm("pivots", pivots=2, links=6)
    size = 80
    scenarios = tuple(each for each in SCENARIOS if isinstance(each.metric, ms.Metric))


class TestAnchors(Conformance):
    algorithm = "anchors"
    size = 120
    scenarios = tuple(each for each in SCENARIOS if each.name != "long strings")


class TestClusters(Conformance):
    algorithm = "clusters"
    size = 120
