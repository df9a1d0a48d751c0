"""``auto``: samples the data, asks each installed algorithm for an estimate, takes the cheapest."""

from __future__ import annotations

import functools
import math
import time
import warnings

import attrs
import numpy as np

from metricspace.core import registry
from metricspace.core.algorithm import Algorithm, Estimate, Needs
from metricspace.core.checks import find_violation
from metricspace.core.errors import GeometryError, MetricSpaceError
from metricspace.core.metric import reaches
from metricspace.core.progress import LONG_SECONDS
from metricspace.core.space import Space

_SAMPLE_ITEMS = 24
_SHARE_OF_A_SCAN = 0.02
_SHARE_OF_THE_BUDGET = 0.05
_TYPICAL_DIMENSION = 8.0
_TYPICAL_CALL_SECONDS = 2e-6


@attrs.frozen(eq=False)
class Sample:
    """What the planner saw of the data.

    Attributes
    ----------
    ids
        A few items chosen at random. There are none if the algorithm was named, or if planning
        would cost a real share of the work.
    distances
        The square table of their distances.
    call_seconds
        What one distance call costs.
    """

    ids: np.ndarray
    distances: np.ndarray
    call_seconds: float

    @property
    def dimension(self) -> float:
        """The intrinsic dimension, mean² / (2 · variance) of the distances (Chávez and others)."""
        pairs = self.distances[np.triu_indices(len(self.ids), 1)]
        pairs = pairs[np.isfinite(pairs)]
        if len(pairs) < 3 or not pairs.any():
            return _TYPICAL_DIMENSION
        pairs = pairs / pairs.max()
        return float(pairs.mean() ** 2 / max(2 * pairs.var(), 1e-4))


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


def named_plan(algorithm: Algorithm, space: Space) -> Plan:
    """Check that an algorithm can serve `space`, without measuring anything."""
    algorithm.check(space)
    explanation = f"{_facts(space)}\n{algorithm.name} was named, so no other was considered."
    if not len(space):
        return Plan(algorithm, explanation)
    estimate = algorithm.estimate(space, _no_sample(space)) or Estimate()
    return Plan(algorithm, explanation, estimate, space.known_call_seconds or 0.0)


def automatic_plan(space: Space, rng: np.random.Generator) -> Plan:
    """Choose the algorithm with the least estimated time for the build and all the queries."""
    candidates, notes = [], {}
    for algorithm in registry.default_algorithms():
        try:
            algorithm.check(space)
            candidates.append(algorithm)
        except MetricSpaceError as error:
            notes[algorithm.name] = f"needs {algorithm.needs}" if _unmet(error) else str(error)
    if not len(space):
        plain = [algorithm for algorithm in candidates if algorithm.needs == Needs()]
        return Plan(plain[0], f"{_facts(space)}\nThe choice waits for the first items.")

    sample = _take_sample(space, rng) if len(candidates) > 1 else _no_sample(space)
    plans = []
    for algorithm in candidates:
        estimate = _ask(algorithm, space, sample)
        if estimate is None:
            notes[algorithm.name] = "does not offer itself here"
        elif estimate.build_calls > space.calls_left:
            notes[algorithm.name] = f"its {estimate.build_calls:,.0f} calls pass max_build_calls"
        else:
            plans.append(Plan(algorithm, "", estimate, sample.call_seconds))
    plans.sort(key=lambda plan: _total_seconds(plan, space))
    return attrs.evolve(plans[0], explanation=_explain(space, sample, plans, notes))


def _unmet(error: MetricSpaceError) -> bool:
    return isinstance(error, GeometryError) and " needs " in str(error)


def _ask(algorithm: Algorithm, space: Space, sample: Sample) -> Estimate | None:
    try:
        return algorithm.estimate(space, sample)
    except Exception as error:
        warnings.warn(f"auto skips {algorithm.name}: its estimate raised {error!r}", stacklevel=2)
        return None


def _total_seconds(plan: Plan, space: Space) -> float:
    return plan.build_seconds + space.expected_queries * plan.query_seconds


def _no_sample(space: Space) -> Sample:
    seconds = space.known_call_seconds or _TYPICAL_CALL_SECONDS
    return Sample(np.zeros(0, np.int64), np.zeros((0, 0)), seconds)


def _take_sample(space: Space, rng: np.random.Generator) -> Sample:
    """Measure a few items against each other, and raise if they contradict the declaration."""
    scan = len(space) * space.expected_queries
    calls = min(_SHARE_OF_A_SCAN * scan, _SHARE_OF_THE_BUDGET * space.calls_left)
    count = min(_SAMPLE_ITEMS, len(space), math.isqrt(int(2 * max(calls, 0))))
    if not reaches(space.geometry, "metric"):
        count = min(count, 4)  # Distances would tell nothing; their cost is all that matters.
    if count < 3:
        return _no_sample(space)
    ids = np.sort(rng.choice(len(space), count, replace=False))
    table = np.full((count, count), np.nan)
    rows, columns = np.triu_indices(count, 1)
    # The first pairs, both ways, test symmetry and identity, and take the compiler's time.
    few = count // 3
    table[columns[:few], rows[:few]] = space.distances(ids[columns[:few]], ids[rows[:few]])
    table[0, 0] = space.distances(ids[0], ids[0])
    began = time.perf_counter()
    table[rows, columns] = space.distances(ids[rows], ids[columns])
    seconds = space.known_call_seconds or (time.perf_counter() - began) / len(rows)

    violation = find_violation(table, space.geometry, space.integer, space.tolerance)
    if violation is not None:
        raise GeometryError(
            f"{space.metric.label} contradicts its declaration (geometry={space.geometry!r}, "
            f"integer={space.integer}) by breaking the {violation.rule} rule: "
            + violation.describe(lambda row: space.name(ids[row]))
        )
    upper = np.triu(table, 1)
    return Sample(ids, upper + upper.T, seconds)


def _facts(space: Space) -> str:
    form = "compiled" if space.kernel else "called in Python"
    return f"{len(space):,} items under {space.metric.label} ({space.metric.geometry}, {form})."


def _explain(space: Space, sample: Sample, plans: list[Plan], notes: dict[str, str]) -> str:
    lines = [_facts(space)]
    if len(sample.ids):
        lines.append(
            f"A sample of {len(sample.ids)} items shows an intrinsic dimension of "
            f"{sample.dimension:.1f} and {sample.call_seconds * 1e6:.3g} µs a call."
        )
    best = plans[0]
    scans = best.estimate.query_calls >= len(space)
    reason = "no index would repay its build, so a scan wins" if scans else "it should be quickest"
    lines.append(
        f"Chose {best.algorithm.name} for {space.expected_queries:,} expected queries: {reason}."
    )
    lines += [
        f"  {plan.algorithm.name}: about {plan.estimate.build_calls:,.0f} calls to build and "
        f"{plan.estimate.query_calls:,.0f} a query; {_total_seconds(plan, space):.3g} s in all"
        for plan in plans
    ]
    lines += [f"  {name}: {note}" for name, note in sorted(notes.items())]
    return "\n".join(lines)
