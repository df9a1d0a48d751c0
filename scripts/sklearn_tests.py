"""Runs scikit-learn's own installed tests with our estimators in place of theirs.

    python scripts/sklearn_tests.py [pytest's options]

It fails if a test fails in a way that sklearn_differences.toml does not explain.
"""

from __future__ import annotations

import collections
import os
import pathlib
import re
import sys
import tomllib
from typing import Any

import pytest
import sklearn.cluster
import sklearn.manifold  # Imported before the swap, so that the graphs' consumers stay theirs.
import sklearn.neighbors

from metricspace import learn
from metricspace.learn.base import KNeighborsBase

ROOT = pathlib.Path(sklearn.__file__).parent
MODULES = [
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_lof.py",
    "neighbors/tests/test_graph.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "cluster/tests/test_dbscan.py",
]
DIFFERENCES = pathlib.Path(__file__).with_name("sklearn_differences.toml")


def swap_estimators() -> None:
    for module in (sklearn.neighbors, sklearn.cluster, sklearn.cluster._dbscan):
        for name in learn.__all__:
            if hasattr(module, name):
                setattr(module, name, getattr(learn, name))
    # By this class, the tests tell an estimator that takes a count from one that takes a radius.
    sklearn.neighbors._base.KNeighborsMixin = KNeighborsBase


class Judge:
    """A pytest plugin that marks each explained failure as expected, and counts them by kind."""

    def __init__(self) -> None:
        self.kinds = tomllib.loads(DIFFERENCES.read_text())
        self.counts: collections.Counter[str] = collections.Counter()

    def kind_of(self, test: str, error: str) -> str | None:
        for kind, tests in self.kinds.items():
            if test in tests and re.search(tests[test], error, re.DOTALL):
                return kind
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
        report = yield
        if report.failed:
            kind = self.kind_of(item.originalname, call.excinfo.exconly())
            self.counts[kind or "unexplained"] += 1
            if kind is not None:
                report.outcome, report.wasxfail = "skipped", kind
        return report

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for kind, count in self.counts.most_common():
            terminalreporter.write_line(f"{count:5} {kind}")


def main() -> int:
    swap_estimators()
    os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")
    options = ["-q", "--tb=line", "-p", "no:cacheprovider", "--disable-warnings"]
    places = ["-c", os.devnull, f"--rootdir={ROOT}", *(str(ROOT / name) for name in MODULES)]
    return pytest.main([*options, *places, *sys.argv[1:]], plugins=[Judge()])


if __name__ == "__main__":
    sys.exit(main())
