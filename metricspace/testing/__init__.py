"""The conformance suite that every algorithm runs, ours or a plugin's.

With pytest::

    from metricspace.testing import Conformance


    class TestMine(Conformance):
        algorithm = "mine"
"""

from metricspace.testing.conformance import Conformance
from metricspace.testing.oracle import assert_exact, assert_true, expected_neighbors
from metricspace.testing.scenarios import SCENARIOS, Scenario

__all__ = [
    "SCENARIOS",
    "Conformance",
    "Scenario",
    "assert_exact",
    "assert_true",
    "expected_neighbors",
]
