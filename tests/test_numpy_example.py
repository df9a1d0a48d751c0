"""People copy the example, so it is held to the same standard as the built-in algorithms."""

import runpy
from pathlib import Path

from metricspace.testing import SCENARIOS, Conformance

EXAMPLE = Path(__file__).parents[1] / "examples" / "numpy_algorithm.py"


class TestPivotTable(Conformance):
    algorithm = runpy.run_path(str(EXAMPLE))["PivotTable"]()
    scenarios = tuple(each for each in SCENARIOS if not isinstance(each.metric, str))
    size = 40
