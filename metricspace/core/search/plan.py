"""`Plan`: the algorithm that an index uses, and why."""

from __future__ import annotations

import functools

import attrs

from metricspace.core.contracts.algorithm import Algorithm, Estimate
from metricspace.core.runtime.progress import LONG_SECONDS


@attrs.frozen
class Plan:
    """The algorithm for an index, what it is expected to cost, and the reasons in words."""

    algorithm: Algorithm
    explanation: str
    estimate: Estimate = attrs.field(factory=Estimate)
    call_seconds: float = 0.0
    """0 where unknown."""

    @property
    def build_seconds(self) -> float:
        return self.estimate.build_seconds + self.estimate.build_calls * self.call_seconds

    @property
    def query_seconds(self) -> float:
        return self.estimate.query_seconds + self.estimate.query_calls * self.call_seconds

    @functools.cached_property
    def is_slow(self) -> bool:
        """Whether even one query is long enough to be announced."""
        return self.query_seconds > LONG_SECONDS
