"""``auto``: samples the data, asks each installed algorithm for an estimate, takes the cheapest."""

from __future__ import annotations

import functools
import math
import time
import warnings

import attrs
import numpy as np

from metricspace.core import registry
from metricspace.core.contracts.algorithm import Algorithm, Estimate, Needs
from metricspace.core.contracts.metric import reaches
from metricspace.core.errors import GeometryError, MetricSpaceError
from metricspace.core.measure.checks import Violation, find_violation
from metricspace.core.measure.space import Space
from metricspace.core.runtime.progress import LONG_SECONDS

_DISTRIBUTION = "metricspace-search"
_SAMPLE_ITEMS = 24
_TIMED_ITEMS = 6
_TINY = 6
_SHARE_OF_A_SCAN = 0.02
_SAMPLE_SHARES = _SHARE_OF_A_SCAN, 0.1
_SHARE_OF_THE_BUDGET = 0.05
_LEAST_PAIRS = 66
_TIMINGS = 3
_QUICK_CALLS = 2000
_QUICK_SECONDS = 1e-6
_LEAST_SECONDS = 5e-9
_LEAST_RANK = 2
# Taking a sample and asking again costs about a millisecond, apart from the calls.
_LEAST_SCAN_SECONDS, _LEAST_JOB_SECONDS = 2e-3, 2e-2
_TYPICAL_DIMENSION = 8.0
_HIGHEST_DIMENSION = 1000.0
_TYPICAL_CALL_SECONDS = 2e-6
# The most that rounding explains: a root or an arc cosine of a float32 near 0 or 1.
_ROUNDING = 1e-3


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
    size
        How many items it was drawn from.
    """

    ids: np.ndarray
    distances: np.ndarray
    call_seconds: float
    size: int

    @functools.cached_property
    def dimension(self) -> float:
        """The intrinsic dimension: 1 on a line, 2 in a plane, and about 1.4 d in a large d-cube.

        Seen from a third item, two items differ by ``d(p, x) - d(p, y)``, which is the part of
        ``d(x, y)`` along one direction; in d dimensions, a share of 1 / d of its square. Taking
        each item with its nearest measures clusters from within. The usual mean² / (2 · variance)
        of all the distances (Chávez and others) is the same for far pairs, but takes a few clusters
        of any dimension for a line.
        """
        table, count = self.distances, len(self.ids)
        if count < 3:
            return _TYPICAL_DIMENSION
        apart = np.where(table > 0, table, np.inf)
        own, nearest = np.arange(count), apart.argmin(axis=1)
        gaps = apart[own, nearest, None]
        with np.errstate(all="ignore"):
            parts = (table - table[nearest]) / np.where(gaps < np.inf, gaps, np.nan)
        known = np.isfinite(parts)
        known[own, own] = known[own, nearest] = False
        if not (seen := known.any(axis=1)).any():
            return _TYPICAL_DIMENSION
        squares = np.where(known, parts, 0.0)[seen].clip(-1.0, 1.0) ** 2
        shares = np.sort(squares.sum(axis=1) / known[seen].sum(axis=1))
        # A few near duplicates, such as strings one edit apart, look like a line.
        share = np.minimum(shares, 3 * shares[len(shares) // 2]).mean()
        return 1 / max(float(share), 1 / _HIGHEST_DIMENSION)

    def share_left(self, pivots: float) -> float:
        """Return the share of the items that so many pivots leave a query to measure.

        It is tried on the sample, at a radius that holds about one item, and is 1 with no sample.
        """
        shares = self._shares_left
        level = min(math.log2(max(pivots, 1)), len(shares) - 1)
        fewer, more = shares[math.floor(level)], shares[math.ceil(level)]
        return fewer * (more / fewer) ** (level % 1)

    @functools.cached_property
    def _shares_left(self) -> list[float]:
        """The share of pairs that 1, 2, 4 and more of the other items cannot tell apart."""
        table, (first, second) = self.distances, _pairs(len(self.ids))
        apart = np.sort(table[first, second])
        if not len(apart := apart[apart > 0]):
            return [1.0]
        rank = min(max(len(apart) // self.size, _LEAST_RANK), len(apart))
        radius = apart[rank - 1] * min(len(apart) / (rank * self.size), 1) ** (1 / self.dimension)
        with np.errstate(invalid="ignore"):
            left = ~(np.abs(table[:, first] - table[:, second]) > radius)
        # An item is no pivot for a pair that it is in.
        pairs, own = np.arange(len(first)), 2 * len(first)
        left[first, pairs] = left[second, pairs] = True
        shares = [(np.count_nonzero(left) - own + 1) / (left.size - own + 1)]
        while half := len(left) // 2:
            left = left[:half] & left[-half:]
            shares.append((np.count_nonzero(left) + 1) / (left.size + 1))
        return shares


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

    plans: list[Plan] = []
    sample = _no_sample(space)
    count, larger = (_sample_size(space, share) * (len(candidates) > 1) for share in _SAMPLE_SHARES)
    if space.known_call_seconds and _is_proven(space):
        # There is nothing to time or to audit, so a sample must repay itself by a better choice.
        plans, passed_over = _rank(candidates, space, sample, None)
    if not plans or _is_worth_a_sample(plans[0], space, count):
        sample, doubt = _take_sample(space, count, rng)
        plans, passed_over = _rank(candidates, space, sample, doubt)
        if _scans(plans[0], space) and larger > count and not doubt:
            # A small sample may hold no two items of a cluster, and a scan dwarfs a larger one.
            sample, doubt = _take_sample(space, larger, rng)
            plans, passed_over = _rank(candidates, space, sample, doubt)
    return attrs.evolve(plans[0], explanation=_explain(space, sample, plans, notes | passed_over))


def _is_worth_a_sample(plan: Plan, space: Space, count: int) -> bool:
    # A scan wins for want of evidence, so it has the most to gain.
    least = _LEAST_SCAN_SECONDS if _scans(plan, space) else _LEAST_JOB_SECONDS
    calls = math.comb(count, 2)
    return calls > 0 and least + 2 * calls * plan.call_seconds < _total_seconds(plan, space)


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
        elif estimate.build_calls and len(space) <= _TINY:
            notes[algorithm.name] = "is not worth a call on so few items"
        else:
            plans.append(Plan(algorithm, "", estimate, sample.call_seconds))
    return sorted(plans, key=lambda plan: _total_seconds(plan, space)), notes


def _unmet(error: MetricSpaceError) -> bool:
    return isinstance(error, GeometryError) and " needs " in str(error)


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


def _no_sample(space: Space) -> Sample:
    seconds = space.known_call_seconds or _TYPICAL_CALL_SECONDS
    return Sample(np.zeros(0, np.int64), np.zeros((0, 0)), seconds, len(space))


@functools.cache
def _pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(count, 1)


def _sample_size(space: Space, share_of_a_scan: float) -> int:
    if len(space) <= _TINY:
        return 0
    # An index saves nothing on its first query. Small collections get up to half of what the others
    # would cost, so that a false declaration shows there too.
    at_stake = len(space) * (space.expected_queries - 1)
    pairs = max(share_of_a_scan * at_stake, min(at_stake / 2, _LEAST_PAIRS))
    pairs = min(pairs, _SHARE_OF_THE_BUDGET * max(space.calls_left, 0))
    # Without the triangle inequality, the cost of the distances is all that they tell.
    most = _SAMPLE_ITEMS if reaches(space.geometry, "metric") else _TIMED_ITEMS
    return min(most, len(space), (1 + math.isqrt(1 + 8 * int(pairs))) // 2)


def _is_proven(space: Space) -> bool:
    """Tell whether the geometry is a theorem about our own code, not a claim of the user's."""
    origin = space.metric.origin
    ours = origin is not None and origin.package == _DISTRIBUTION
    return ours and space.metric.kind in ("vector", "string", "set")


def _take_sample(space: Space, count: int, rng: np.random.Generator) -> tuple[Sample, str | None]:
    """Measure a few items against each other. Also return what `_audit` doubts, if anything."""
    if count < 3:
        return _no_sample(space), None
    ids = np.sort(rng.choice(len(space), count, replace=False))
    rows, columns = upper = _pairs(count)
    if not (proven := _is_proven(space)):
        # An item against itself and a few pairs in reverse test identity and symmetry.
        back = slice(None, None, 1 + 3 * len(rows) // count)
        rows, columns = np.r_[0, columns[back], rows], np.r_[0, rows[back], columns]
    table = np.full((count, count), np.nan)
    if seconds := space.known_call_seconds:
        table[rows, columns] = space.distances(ids[rows], ids[columns])
    else:
        table[rows, columns], seconds = _measure_timed(space, ids[rows], ids[columns])
    distances = np.zeros_like(table)
    distances[upper] = distances.T[upper] = table[upper]
    doubt = None if proven else _audit(space, ids, table)
    return Sample(ids, distances, seconds, len(space)), doubt


def _measure_timed(
    space: Space, sources: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the distances, and the seconds that one takes.

    Compiling and pauses only add time, so the quickest of a few runs counts. Runs of one pair show
    what it costs to start a run.
    """

    def run(pairs: np.ndarray) -> tuple[int, float]:
        spent, began = space.calls_spent, time.perf_counter()
        distances[pairs] = space.distances(sources[pairs], targets[pairs])
        return space.calls_spent - spent, time.perf_counter() - began

    def pace(runs: list[tuple[int, float]]) -> float:
        paces = [(seconds - start) / (calls - 1) for calls, seconds in runs if calls > 1]
        return max(min(paces, default=start), _LEAST_SECONDS)

    distances, pairs = np.empty(len(sources)), np.arange(len(sources))
    start = min(run(pairs[first : first + 1])[1] for first in range(_TIMINGS))
    seconds = pace([run(pairs[_TIMINGS + first :: _TIMINGS]) for first in range(_TIMINGS)])
    scan = len(space) * space.expected_queries
    spare = min(_SHARE_OF_A_SCAN * scan, _SHARE_OF_THE_BUDGET * space.calls_left)
    if space.kernel and seconds < _QUICK_SECONDS and spare > _TIMINGS * _QUICK_CALLS:
        # So few compiled calls are lost in the cost of starting.
        again = np.repeat(pairs, _QUICK_CALLS // len(pairs))
        seconds = pace([run(again) for _ in range(_TIMINGS)])
    return distances, seconds


def _audit(space: Space, ids: np.ndarray, table: np.ndarray) -> str | None:
    """Raise if the sample contradicts the declaration by more than rounding could.

    A smaller breach is returned in words: the declaration may be true, but pruning is unsafe.
    """
    breach = find_violation(table, space.geometry, space.integer, space.tolerance)
    if breach is None:
        return None
    proof: Violation | None = breach
    if not space.integer:
        # Adding a constant to the distances of distinct items keeps every geometry.
        slack = _ROUNDING * np.median(np.append(table[np.isfinite(table)], 1.0)).clip(1.0)
        padded = np.where(np.eye(len(ids), dtype=bool), (table - slack).clip(0), table + slack)
        proof = find_violation(padded, space.geometry, False, space.tolerance)
    if proof is None:
        return breach.describe(lambda row: space.name(ids[row]))
    # The message shows the distances as they were measured, on the items that prove it.
    rows = np.unique(proof.rows)
    if shown := find_violation(table[np.ix_(rows, rows)], space.geometry, False, space.tolerance):
        breach, ids = shown, ids[rows]
    raise GeometryError(
        f"{space.metric.label} contradicts its declaration (geometry={space.geometry!r}, "
        f"integer={space.integer}) by breaking the {breach.rule} rule: "
        + breach.describe(lambda row: space.name(ids[row]))
    )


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
    lines += [
        f"  {plan.algorithm.name}: about {plan.estimate.build_calls:,.0f} calls to build and "
        f"{plan.estimate.query_calls:,.0f} a query; {_total_seconds(plan, space):.3g} s in all"
        for plan in plans
    ]
    lines += [f"  {name}: {note}" for name, note in sorted(notes.items())]
    return "\n".join(lines)
