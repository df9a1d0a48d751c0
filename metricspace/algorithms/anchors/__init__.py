"""Approximate search under any function, by guessing distances from those of a few anchors.

*Anchors* are random items, each measured as a query against all the others. Together they show how
a query's distances to different items rise and fall together, so a few distances from a new query
tell much about the rest. A search measures the items that it guesses to be nearest, learns from
each, and stops when it is as confident as the recall requires. Nothing is assumed of the function,
not even symmetry: one that is hard to guess costs more calls, and not recall.
"""

from __future__ import annotations

import math

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import calibration, pivoting
from metricspace.algorithms.anchors import hunt
from metricspace.algorithms.anchors.build import FIRST_ANCHORS, affordable, build
from metricspace.algorithms.anchors.hunt import Tables

_USUAL_ANCHORS = 144
_BYTES_A_CALL = 12
_REHEARSALS = 400


@attrs.frozen
class Anchors(ms.Algorithm):
    """Measures the items that it guesses are nearest; approximate, for any costly function.

    Parameters
    ----------
    anchors
        How many items to measure against all the others. By default that follows from the data,
        ``expected_queries`` and ``max_build_calls``, and is at most 144 unless more queries than
        items are expected.
    """

    anchors: int | None = attrs.field(default=None, validator=ms.at_least(24))

    name = "anchors"
    approximate = True
    search = hunt.search

    def _counts(self, space: ms.Space) -> tuple[int, int]:
        """Return the fewest and the most anchors to measure."""
        first = self.anchors or FIRST_ANCHORS
        most = pivoting.allowance(space, _USUAL_ANCHORS, _BYTES_A_CALL) // len(space)
        return affordable(space, first), affordable(space, self.anchors or max(first, most))

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space, rng, *self._counts(space))

    def describe(self, tables: Tables) -> str:
        return calibration.describe(tables.calibration)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        size, (anchors, _) = len(space), self._counts(space)
        if not anchors:
            return None
        calls = min(20 + math.sqrt(size), 12 + 3 * sample.dimension)
        # Every item is guessed at and ranked about four times, and each call teaches a lesson.
        seconds = 4 * size * (costs.JUMP + 4 * anchors * costs.BYTE)
        seconds += calls * 24 * anchors**2 * costs.BYTE
        if space.kernel is None:
            # Whoever gives up recall for a function of their own means to save its calls.
            seconds = min(seconds, calls * sample.call_seconds)
        return ms.Estimate(
            build_calls=anchors * (size - 1),
            query_calls=calls,
            build_seconds=_REHEARSALS * seconds,
            query_seconds=seconds,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        profiles = saved.array("profiles", np.float32, (len(space), None))
        settings = saved.array("settings", np.float64, (3,), (1e-9, 3))
        return Tables(profiles, settings, calibration.restore(saved, "calibration"))
