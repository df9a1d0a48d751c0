"""What `pivots` and `simplex` share: how many pivots to build, and how many a query should use.

Both keep, for one query, a lower bound and an estimate of each item's distance. Bounds rule items
out. Estimates only say what to measure next, so a poor one costs calls and never an answer.
"""

from __future__ import annotations

import math

import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.heaps import heap_of, pop
from metricspace.kernels import compiled
from metricspace.probe import Probe, eligible, excludes, radius, ranks, visit, wanted

UNMEASURED = -1.0
CHEAP_SECONDS = 4 * costs.JUMP
"""A call that takes less is not worth a pass over every item's bound."""

_FIRST_PIVOTS = 3
_MOST_PER_ITEM = 256
_TABLE_BYTES = 2**30
_REHEARSED_QUERIES = 16
_REHEARSED_BOUNDS = 2**20
_REHEARSED_NEIGHBORS = 3


def allowance(space: ms.Space, usual: int, bytes_a_call: int) -> int:
    """Return the most calls that a build which sizes itself may make.

    That is `usual` an item, or more where there are more queries than items. A query's cost falls
    roughly as the inverse of the number of pivots, so the best number grows as a square root.
    """
    size, queries = len(space), space.expected_queries
    per_item = min(
        queries / 2,
        usual * math.sqrt(max(queries / size, 1)),
        _MOST_PER_ITEM,
        max(_TABLE_BYTES / (bytes_a_call * size), 8),
    )
    return int(max(min(per_item * size, size * (size - 1) / 2, space.calls_left), 0))


def require_calls(space: ms.Space, name: str, calls: int) -> None:
    """Refuse, before the first call, a size that ``max_build_calls`` cannot pay for."""
    if calls > space.calls_left:
        raise ms.LimitError(
            f"{name} may need {calls:,} calls with these parameters, more than max_build_calls "
            "leaves; raise it, or leave the parameters out"
        )


class PivotTable:
    """Measures pivots against every item, within a number of calls."""

    def __init__(self, space: ms.Space, calls: int) -> None:
        self.space, self.calls_left = space, calls
        self.ids: list[int] = []
        self._others = np.ones(len(space), bool)

    def can_grow(self) -> bool:
        return 0 < len(self.space) - len(self.ids) - 1 <= self.calls_left

    def measure(self, sources: np.ndarray | int, targets: np.ndarray) -> np.ndarray:
        self.calls_left -= len(targets)
        return self.space.distances(sources, targets)

    def add(self, pivot: int) -> np.ndarray:
        """Return a new pivot's distances, with 0 for earlier pivots, whose rows hold those."""
        self.ids.append(pivot)
        self._others[pivot] = False
        distances = np.zeros(len(self.space))
        distances[self._others] = self.measure(pivot, np.flatnonzero(self._others))
        return distances


class Rehearsal:
    """Tries a few items as queries while the table grows, to see whether pivots still pay.

    Attributes
    ----------
    queries
        The ids of those items.
    survivors
        How many items the pivots so far leave a query to measure.
    """

    def __init__(self, table: PivotTable, rng: np.random.Generator) -> None:
        size = len(table.space)
        count = min(1 + size // 16, _REHEARSED_QUERIES, 3 + _REHEARSED_BOUNDS // size)
        self.queries = rng.choice(size, count, replace=False)
        self.survivors = float(size)
        self._table, self._pivots = table, 0
        self._bounds = np.zeros((len(self.queries), size))
        self._tried = np.zeros(self._bounds.shape, bool)
        self._nearest = np.full((len(self.queries), _REHEARSED_NEIGHBORS), np.inf)

    def is_due(self) -> bool:
        """Tell whether enough pivots are new for their gain to stand out from chance."""
        affordable = self._table.calls_left >= self._nearest.size < len(self._table.space)
        return affordable and len(self._table.ids) >= 1.3 * self._pivots

    def pays(self, bounds: np.ndarray, estimates: np.ndarray) -> bool:
        """Tell whether to go on, given a row of bounds and of estimates for each query."""
        space, pivots = self._table.space, len(self._table.ids)
        radii = self._radii(np.where(self._tried | ~(bounds > 0), np.inf, estimates))
        before, self.survivors = (
            np.count_nonzero(~(each >= radii)) / len(radii) for each in (self._bounds, bounds)
        )
        # The next pivot should save about what the last did, but hardly half of what is left.
        gain = min((before - self.survivors) / (pivots - self._pivots), self.survivors / 2)
        self._bounds, self._pivots = bounds.copy(), pivots
        # In many dimensions the first pivots rule nothing out, so stake a little on later ones.
        too_early = self.survivors > len(space) / 2 and pivots < space.expected_queries / 8
        return bool(too_early or gain * space.expected_queries > len(space))

    def _radii(self, estimates: np.ndarray) -> np.ndarray:
        """Measure each query's most promising items; return how far its few nearest reach.

        A few, and no duplicates, because real queries often lie farther out or ask for more.
        """
        count = _REHEARSED_NEIGHBORS
        guesses = np.argpartition(estimates, count - 1, axis=1)[:, :count]
        np.put_along_axis(self._tried, guesses, True, axis=1)
        distances = self._table.measure(np.repeat(self.queries, count), guesses.ravel())
        distances = np.where(distances > 0, distances, np.inf).reshape(guesses.shape)
        self._nearest = np.sort(np.hstack([self._nearest, distances]))[:, :count]
        return self._nearest[:, -1:]


@compiled
def eligible_ids(probe: Probe, size: int) -> np.ndarray:
    ids, count = np.empty(size, np.uint32), 0
    for id in range(size):
        ids[count] = id
        count += eligible(probe, id)
    return ids[:count]


@compiled
def survivors(probe: Probe, live: np.ndarray, bounds: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Drop, in place, the items that are measured or ruled out."""
    count = 0
    for id in live:
        live[np.uint64(count)] = id
        count += (known[id] == UNMEASURED) & (not excludes(probe, bounds[id], id))
    return live[:count]


@compiled
def distance_to(probe: Probe, id: int, known: np.ndarray) -> float:
    """`visit` an item, unless this query already has."""
    if known[id] == UNMEASURED:
        known[id] = visit(probe, id)
    return known[id]


@compiled(inline=True)
def another_pivot_pays(probe: Probe, live: int, used: int, gain: float) -> bool:
    """Tell whether to measure another pivot, with `live` items left after `used` pivots.

    `gain` is how many items recent pivots ruled out, each. It says little while many are left.
    """
    if live <= 2:
        return False
    return used < _FIRST_PIVOTS or gain >= 1.0 or live > 4 * (used + wanted(probe))


@compiled(inline=True)
def recent_gain(gain: float, before: int, after: int) -> float:
    # The first pivots rule out thousands, which says nothing about the next.
    return 0.7 * min(gain, after / 2) + 0.3 * (before - after)


@compiled
def guess(
    probe: Probe,
    live: np.ndarray,
    bounds: np.ndarray,
    estimates: np.ndarray,
    known: np.ndarray,
    used: int,
) -> np.ndarray:
    """After some of the pivots, measure the likeliest neighbors, so that the radius shrinks.

    It does so less and less often, and only until one fails to be among the best so far.
    Returns what is left of `live`.
    """
    too_early = used < min(_FIRST_PIVOTS, 1 + wanted(probe))
    if too_early or used % (1 + used // 6) or not ranks(probe):
        return live
    heap = heap_of(live, estimates)
    for popped in range(min(wanted(probe), len(heap))):
        id, limit = pop(heap, popped), radius(probe)
        if not excludes(probe, bounds[id], id) and distance_to(probe, id, known) >= limit:
            break
    return survivors(probe, live, bounds, known)
