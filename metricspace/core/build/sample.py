"""`Sample`: a few items measured against each other, for ``auto`` to choose by."""

from __future__ import annotations

import functools
import math
import time

import attrs
import numpy as np

from metricspace.core.contracts.metric import reaches
from metricspace.core.errors import GeometryError
from metricspace.core.measure.geometry import ROUNDING, Violation, contradiction, find_violation
from metricspace.core.measure.space import Space

TINY = 6
"""So few items are never worth a call."""
SHARE_OF_A_SCAN = 0.02

_SAMPLE_ITEMS = 24
_TIMED_ITEMS = 6
_SHARE_OF_THE_BUDGET = 0.05
_LEAST_PAIRS = 66
_TIMINGS = 3
# Where pairs are measured in bulk, about this many of a search's share the cost of one trip.
_PAIRS_A_TRIP = 16
_QUICK_CALLS = 2000
_QUICK_SECONDS = 1e-6
# Noise in the cost of starting can hide a few quick calls, but none is quicker than this.
_LEAST_SECONDS, _LEAST_PYTHON_SECONDS = 5e-9, 2.5e-7
_LEAST_RANK = 2
_TYPICAL_DIMENSION = 8.0
_HIGHEST_DIMENSION = 1000.0
_TYPICAL_CALL_SECONDS = 2e-6
_SIMILARITY_ITEMS = 4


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


def no_sample(space: Space) -> Sample:
    seconds = space.known_call_seconds or _TYPICAL_CALL_SECONDS
    return Sample(np.zeros(0, np.int64), np.zeros((0, 0)), seconds, len(space))


@functools.cache
def _pairs(count: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(count, 1)


def sample_size(space: Space, share_of_a_scan: float) -> int:
    if len(space) <= TINY:
        return 0
    # An index saves nothing on its first query. Small collections get up to half of what the others
    # would cost, so that a false declaration shows there too.
    at_stake = len(space) * (space.expected_queries - 1)
    pairs = max(share_of_a_scan * at_stake, min(at_stake / 2, _LEAST_PAIRS))
    pairs = min(pairs, _SHARE_OF_THE_BUDGET * max(space.calls_left, 0))
    # Without the triangle inequality, the cost of the distances is all that they tell.
    most = _SAMPLE_ITEMS if reaches(space.geometry, "metric") else _TIMED_ITEMS
    return min(most, len(space), (1 + math.isqrt(1 + 8 * int(pairs))) // 2)


def take_sample(space: Space, count: int, rng: np.random.Generator) -> tuple[Sample, str | None]:
    """Measure a few items against each other. Also return what `_audit` doubts, if anything."""
    if count < 3:
        return no_sample(space), None
    ids = np.sort(rng.choice(len(space), count, replace=False))
    rows, columns = upper = _pairs(count)
    if not (proven := space.metric.proven):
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

    least = _LEAST_SECONDS if space.kernel else _LEAST_PYTHON_SECONDS

    def run(pairs: np.ndarray) -> tuple[int, float]:
        spent, began = space.calls_spent, time.perf_counter()
        distances[pairs] = space.distances(sources[pairs], targets[pairs])
        return space.calls_spent - spent, time.perf_counter() - began

    def pace(runs: list[tuple[int, float]]) -> float:
        paces = [(seconds - start) / (calls - 1) for calls, seconds in runs if calls > 1]
        return max(min(paces, default=start), least)

    distances, pairs = np.empty(len(sources)), np.arange(len(sources))
    start = min(run(pairs[first : first + 1])[1] for first in range(_TIMINGS))
    seconds = pace([run(pairs[_TIMINGS + first :: _TIMINGS]) for first in range(_TIMINGS)])
    if space.bulk:
        seconds += start / _PAIRS_A_TRIP
    scan = len(space) * space.expected_queries
    spare = min(SHARE_OF_A_SCAN * scan, _SHARE_OF_THE_BUDGET * space.calls_left)
    if space.kernel and seconds < _QUICK_SECONDS and spare > _TIMINGS * _QUICK_CALLS:
        # A few compiled calls take less time than starting them does, so time many more.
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
        slack = ROUNDING * np.median(np.append(table[np.isfinite(table)], 1.0)).clip(1.0)
        padded = np.where(np.eye(len(ids), dtype=bool), (table - slack).clip(0), table + slack)
        proof = find_violation(padded, space.geometry, False, space.tolerance)
    if proof is None:
        return breach.describe(lambda row: space.name(ids[row]))
    # The message shows the distances as they were measured, on the items that prove it.
    rows = np.unique(proof.rows)
    if shown := find_violation(table[np.ix_(rows, rows)], space.geometry, False, space.tolerance):
        breach, ids = shown, ids[rows]
    raise contradiction(space.metric, breach, lambda row: space.name(ids[row]))


def refuse_a_similarity(space: Space) -> None:
    """Raise if items are farther from themselves than from each other. It is usually one call."""
    if space.metric.proven or reaches(space.geometry, "metric"):
        return  # The sample tests a declared metric for this, with the rest of the declaration.
    ids = np.unique(np.linspace(0, len(space) - 1, _SIMILARITY_ITEMS).astype(np.int64))
    if len(ids) < 2 or space.calls_left <= 2 * len(ids) ** 2:
        return
    try:
        own = space.reported_distances(ids[-1], ids[-1])
        if not own or own <= space.reported_distances(ids[-1], ids[:-1]).min():
            return
        table = space.reported_distances(ids[:, None], ids)
    except Exception:
        return  # The function may take queries of another kind than its items.
    own = np.diagonal(table)
    with np.errstate(invalid="ignore"):
        excess = (own[:, None] + own - table - table.T)[np.triu_indices(len(ids), 1)]
        rounding = ROUNDING * np.abs(table).max()
    if (excess >= -rounding).all() and 2 * (excess > rounding).sum() >= len(excess):
        first, second = ids[np.array(np.triu_indices(len(ids), 1))[:, excess.argmax()]]
        row, column = np.searchsorted(ids, [first, second])
        raise GeometryError(
            f"{space.metric.label} looks like a similarity, not a distance: {space.name(first)} "
            f"scores {own[row]:g} against itself and {table[row, column]:g} against "
            f"{space.name(second)}, so the least alike would come first. Subtract it from its "
            "highest score, as in lambda a, b: 100 - similarity(a, b), or negate it with "
            "ms.Metric(..., signed=True). To use it as it is, name algorithm='full'"
        )
