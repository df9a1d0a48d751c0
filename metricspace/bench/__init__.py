"""Compare algorithms on your own data, and repeat the paper's experiments."""

from metricspace.bench.comparing import compare
from metricspace.bench.plots import check_plot_path
from metricspace.bench.results import Comparison, Result

__all__ = ["Comparison", "Result", "check_plot_path", "compare"]
