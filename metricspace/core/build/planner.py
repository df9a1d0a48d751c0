"""``auto``: samples the data, asks each installed algorithm for an estimate, takes the cheapest."""

from __future__ import annotations

import functools
import math
import warnings

import attrs
import numpy as np

from metricspace.core import registry
from metricspace.core.build.sample import (
    SHARE_OF_A_SCAN,
    TINY,
    Sample,
    no_sample,
    sample_size,
    take_sample,
)
from metricspace.core.contracts.algorithm import Algorithm, Estimate, Needs
from metricspace.core.contracts.metric import reaches
from metricspace.core.errors import MetricSpaceError, UnmetNeedsError
from metricspace.core.measure.space import Space
from metricspace.core.search.plan import Plan

_SAMPLE_SHARES = SHARE_OF_A_SCAN, 0.1
# Asking every algorithm for its estimate, and the smallest of builds.
_PLANNING_SECONDS = 5e-4
# Taking a sample and asking again costs about a millisecond, apart from the calls.
_LEAST_OPEN_SECONDS, _LEAST_JOB_SECONDS = 2.5e-3, 2e-2
_SHORT_SCAN_SECONDS = 4e-3
_CLOSE = 1.5


def named_plan(algorithm: Algorithm, space: Space) -> Plan:
    """Check that an algorithm can serve `space`, without measuring anything."""
    algorithm.check(space)
    explanation = f"{_facts(space)}\n{algorithm.name} was named, so no other was considered."
    if not len(space):
        return Plan(algorithm, explanation)
    estimate = algorithm.estimate(space, no_sample(space)) or Estimate()
    seconds = space.known_call_seconds if algorithm.search else space.known_scan_seconds
    return Plan(algorithm, explanation, estimate, seconds or 0.0)


def automatic_plan(space: Space, seed: int) -> Plan:
    """Choose the algorithm with the least estimated time for the build and all the queries."""
    if not len(space):
        return Plan(_scan(), f"{_facts(space)}\nThe choice waits for the first items.")
    seconds = space.known_scan_seconds if space.metric.proven else None
    if seconds and len(space) * space.expected_queries * seconds < _PLANNING_SECONDS:
        scan, queries = _scan(), space.expected_queries
        reason = f"Chose {scan.name} for {queries:,} expected queries: they take less than a build."
        return Plan(scan, f"{_facts(space)}\n{reason}", Estimate(query_calls=len(space)), seconds)

    candidates, notes = [], {}
    for algorithm in registry.default_algorithms():
        try:
            algorithm.check(space)
            candidates.append(algorithm)
        except UnmetNeedsError:
            notes[algorithm.name] = f"needs {algorithm.needs}"
        except MetricSpaceError as error:
            notes[algorithm.name] = str(error)
    plans: list[Plan] = []
    sample = no_sample(space)
    count, larger = (sample_size(space, share) * (len(candidates) > 1) for share in _SAMPLE_SHARES)
    if seconds:
        # There is nothing to time or to audit, so a sample must repay itself by a better choice.
        plans, passed_over = _rank(candidates, space, sample, None)
    if not plans or _is_worth_a_sample(plans, space, count):
        rng = np.random.default_rng([seed, 1])
        sample, doubt = take_sample(space, count, rng)
        plans, passed_over = _rank(candidates, space, sample, doubt)
        if _scans(plans[0], space) and larger > count and not doubt:
            # A small sample may hold no two items of a cluster, and a scan dwarfs a larger one.
            sample, doubt = take_sample(space, larger, rng)
            plans, passed_over = _rank(candidates, space, sample, doubt)
    return attrs.evolve(plans[0], explanation=_explain(space, sample, plans, notes | passed_over))


@functools.cache
def _scan() -> Algorithm:
    """Return the first exact algorithm that needs nothing of a metric. Our own come first."""
    algorithms = registry.default_algorithms()
    return next(each for each in algorithms if each.needs == Needs() and not each.approximate)


def _is_worth_a_sample(plans: list[Plan], space: Space, count: int) -> bool:
    best, total = plans[0], _total_seconds(plans[0], space)
    # A scan wins for want of evidence, and a close rival may lose for want of it.
    has_rival = any(_total_seconds(plan, space) < _CLOSE * total for plan in plans[1:2])
    least = _LEAST_OPEN_SECONDS if has_rival or _scans(best, space) else _LEAST_JOB_SECONDS
    calls = math.comb(count, 2)
    return calls > 0 and least + 2 * calls * best.call_seconds < total


def _scans(plan: Plan, space: Space) -> bool:
    return plan.estimate.query_calls >= len(space)


def _rank(
    candidates: list[Algorithm], space: Space, sample: Sample, doubt: str | None
) -> tuple[list[Plan], dict[str, str]]:
    """Return the possible plans, cheapest first, and why each other candidate has none."""
    plans, notes = [], {}
    for algorithm in candidates:
        if doubt and reaches(algorithm.needs.geometry, "symmetric"):
            notes[algorithm.name] = f"is unsafe, as rounding passes the tolerance: {doubt}"
        elif (estimate := _ask(algorithm, space, sample)) is None:
            notes[algorithm.name] = "does not offer itself here"
        elif estimate.build_calls > space.calls_left:
            notes[algorithm.name] = f"its {estimate.build_calls:,.0f} calls pass max_build_calls"
        elif estimate.build_calls and len(space) <= TINY:
            notes[algorithm.name] = "is not worth a call on so few items"
        else:
            plans.append(Plan(algorithm, "", estimate, _call_seconds(algorithm, space, sample)))
    return sorted(plans, key=lambda plan: _total_seconds(plan, space)), notes


def _call_seconds(algorithm: Algorithm, space: Space, sample: Sample) -> float:
    """Price a short scan as a batch. A long one would lose too much if the queries came singly."""
    seconds = None if algorithm.search else space.known_scan_seconds
    if seconds and len(space) * space.expected_queries * seconds < _SHORT_SCAN_SECONDS:
        return seconds
    return sample.call_seconds


def _ask(algorithm: Algorithm, space: Space, sample: Sample) -> Estimate | None:
    """Return an estimate that can be compared; one broken plugin must not break ``auto``."""
    try:
        estimate = algorithm.estimate(space, sample)
        if estimate is None or (
            estimate.build_calls >= 0 <= estimate.query_calls
            and estimate.build_seconds >= 0 <= estimate.query_seconds
        ):
            return estimate
        problem = f"is {estimate}"
    except Exception as error:
        problem = f"raised {error!r}"
    warnings.warn(f"auto skips {algorithm.name}: its estimate {problem}", stacklevel=2)
    return None


def _total_seconds(plan: Plan, space: Space) -> float:
    return plan.build_seconds + space.expected_queries * plan.query_seconds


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
    scans = _scans(best, space)
    reason = "no index would repay its build, so a scan wins" if scans else "it should be quickest"
    lines.append(
        f"Chose {best.algorithm.name} for {space.expected_queries:,} expected queries: {reason}."
    )
    lines.append("The forecasts that it was chosen by, before any build:")
    lines += [
        f"  {plan.algorithm.name}: about {plan.estimate.build_calls:,.0f} calls to build and "
        f"{plan.estimate.query_calls:,.0f} a query; {_total_seconds(plan, space):.3g} s in all"
        for plan in plans
    ]
    lines += [f"  {name}: {note}" for name, note in sorted(notes.items())]
    return "\n".join(lines)
