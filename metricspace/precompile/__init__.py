"""Compiles ahead of time, by running *exercises* and keeping the machine code that they use.

An exercise is a public function without arguments in the ``exercises`` module, or package of
modules, of `metricspace` or of a plugin. Those named ``common_...`` are the ones that an install
from source runs.
"""

from metricspace.precompile.running import Exercise, Outcome, find_exercises, run_exercises
from metricspace.precompile.searches import search_every_way

__all__ = ["Exercise", "Outcome", "find_exercises", "run_exercises", "search_every_way"]
