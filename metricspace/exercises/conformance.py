"""The conformance suite's own compiled code, which counts a kernel's calls."""

from metricspace.testing import Conformance


def counting_kernels() -> None:
    class Counted(Conformance):
        algorithm, size = "full", 20

    Counted().test_calls_are_counted_and_errors_surface()
