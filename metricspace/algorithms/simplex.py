"""Simplex projection (Connor and others, 2017), for costly metrics that embed in a Hilbert space.

There, an item's distances to some pivots fix its coordinates in their span and its altitude above
it. Two items are nearest when their altitudes point the same way, so

    d(query, x)² >= |coordinates(query) - coordinates(x)|² + (altitude(query) - altitude(x))².

The table holds only squared distances to the pivots. Each query builds its own simplex, from the
pivots that look nearest to it: those span its neighborhood best, and few of them are needed.

Rounding
--------
Measured distances may fit no points at all, and a thin simplex magnifies their errors without
limit. So every point is lifted along a private dimension, which adds its squared *lift* to each of
its squared distances. Squares ``D`` belong to points if ``-Σ z[a] z[b] D[a, b] >= 0``, summed over
pairs, for all ``z`` that add up to 0. Lifts add ``Σ lift[a] z[a]²`` to that sum. An error of
``2 e D`` in one square takes away at most ``e (s z[a]² + D² / s z[b]²)``, for any ``s > 0``. Lifts
that cover these terms thus make the measured distances exactly those of real points, whatever the
pivots, and no altitude is near 0. The bound is then lowered by the lifts of the query and the item.
The pivot takes the side with ``s``, and far the greater share, which keeps those two small.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms import forecasts, pivoting
from metricspace.algorithms.heaps import heap_of, pop
from metricspace.algorithms.pivoting import (
    UNMEASURED,
    another_pivot_pays,
    distance_to,
    eligible_ids,
    guess,
    recent_gain,
    survivors,
)
from metricspace.kernels import compiled
from metricspace.probe import Probe, excludes, offer, tolerance

_USUAL_CALLS = 200
_BYTES_A_CALL = 4
_PIVOT_SHARE = 20.0
# Covers the float32 table and this module's own arithmetic, with room to spare.
_OWN_ERROR = 2e-7
# These cover underflow: of float32 in the table, and of a metric that reports squares.
_LEAST_LIFT = 1e-30
_LEAST_UNIT = 1e-140
_LARGEST_SQUARE = 1e38
_CONTRADICTION = 1e-2


class Tables(NamedTuple):
    pivots: np.ndarray
    squares: np.ndarray
    """A row for each pivot, in units squared; NaN where too large."""
    unit: np.ndarray
    """A typical distance."""


class Simplex(NamedTuple):
    """The vertices chosen so far.

    A point's coordinate ``j`` is ``axes[j, 0]`` plus ``axes[j, 1:]`` times its squared distances
    to the vertices. In place of coordinate 0 comes its squared distance from vertex 0.
    """

    rows: np.ndarray
    """Each vertex's row in the table."""
    scales: np.ndarray
    """Each vertex's ``s``."""
    axes: np.ndarray


@compiled
def _empty_simplex(most: int) -> Simplex:
    return Simplex(np.zeros(most, np.int64), np.ones(most), np.empty((most, most + 1)))


@compiled(inline=True)
def _relative_error(tolerance: float) -> float:
    """Return ``e``: half the error of a measured square, as a share of it."""
    return (1.0 / (1.0 - tolerance) ** 2 - 1.0) / 2 + _OWN_ERROR


@compiled(fastmath={"reassoc"})
def _coordinate(axis: np.ndarray, squares: np.ndarray, count: int) -> float:
    total, weights = axis[0], axis[1:]
    for vertex in range(count):
        total += weights[vertex] * squares[vertex]
    return total


@compiled
def _add_vertex(simplex: Simplex, table: np.ndarray, count: int, id: int, error: float) -> bool:
    """Make the axis toward vertex `count`, which is item `id`; return whether there is one."""
    rows, scales, axes = simplex
    lift = error * scales[count] * (len(rows) + 2 * _PIVOT_SHARE)
    axis = axes[count]
    if count == 0:
        axis[0], axis[1] = lift, 1.0
        return True
    squares = np.empty(count)
    for vertex in range(count):
        squares[vertex] = table[rows[vertex], id]
        lift += error * squares[vertex] ** 2 / scales[vertex]
        axis[vertex + 1] = 0.0
    # The inner product with the new edge, from which Gram-Schmidt removes the earlier axes.
    axis[0], axis[1], axis[count + 1] = axes[0, 0] + squares[0] / 2, 0.5, -0.5
    altitude = axes[0, 0] + squares[0] + lift
    for vertex in range(1, count):
        earlier = axes[vertex]
        along = _coordinate(earlier, squares, vertex + 1)
        altitude -= along * along
        for term in range(vertex + 2):
            axis[term] -= along * earlier[term]
    for term in range(count + 2):
        axis[term] /= math.sqrt(altitude)
    return altitude > error * scales[count] * _PIVOT_SHARE


@compiled
def _coordinates(simplex: Simplex, table: np.ndarray, vertex: int, ids: np.ndarray) -> np.ndarray:
    axis, rows = simplex.axes[vertex], simplex.rows
    coordinates = np.full(len(ids), axis[0])
    for term in range(0, vertex + 1, 2):
        # Two rows a pass halve the traffic to `coordinates`.
        other = min(term + 1, vertex)
        first, second = table[rows[term]], table[rows[other]]
        weight, next_weight = axis[term + 1], axis[other + 1] * (other > term)
        for place in range(len(ids)):
            id = np.uint64(ids[place])
            coordinates[place] += weight * first[id] + next_weight * second[id]
    return coordinates


@compiled
def search(tables: Tables, probe: Probe) -> None:
    pivots, table, unit = tables.pivots, tables.squares, tables.unit[0]
    size, error = table.shape[1], _relative_error(tolerance(probe))
    bounds, estimates, known = np.zeros(size), np.zeros(size), np.full(size, UNMEASURED)
    # For each item, all squared: its distance from the query in the span, its altitude, its lift.
    apart, altitudes, lifts = np.zeros(size), np.zeros(size), np.full(size, _LEAST_LIFT)
    own_squares, own_altitude, own_lift = np.empty(len(pivots)), 0.0, _LEAST_LIFT
    pivots_apart, simplex = np.zeros(len(pivots)), _empty_simplex(len(pivots))
    live, count, gain = eligible_ids(probe, size), 0, np.inf
    for used in range(len(pivots)):
        row, before = _least(pivots_apart), len(live)
        if not another_pivot_pays(probe, before, used, gain):
            break
        pivots_apart[row] = np.inf
        distance = distance_to(probe, pivots[row], known) / unit
        own_squares[count] = square = distance * distance
        simplex.rows[count], simplex.scales[count] = row, max(square, 1.0)
        if square >= _LARGEST_SQUARE or not _add_vertex(simplex, table, count, pivots[row], error):
            continue

        own = _coordinate(simplex.axes[count], own_squares, count + 1)
        share, squares = error / (_PIVOT_SHARE * simplex.scales[count]), table[row]
        own_altitude += -own * own if count else own
        own_lift += share * square * square
        own_height = math.sqrt(own_altitude + own_lift)
        coordinates = _coordinates(simplex, table, count, live)
        for place, id in enumerate(live):
            along, stored = coordinates[place], np.float64(squares[id])
            apart[id] += (along - own) ** 2 if count else 0.0
            altitudes[id] += -along * along if count else along
            lifts[id] += share * stored * stored
            height = math.sqrt(altitudes[id] + lifts[id])
            least = apart[id] + (height - own_height) ** 2
            # Altitudes of near items tend to be about 60 degrees apart.
            estimates[id] = least + height * own_height
            # The plain triangle bound sees finer detail than the lifts leave.
            root = math.sqrt(stored)
            triangle = abs(root - distance) - error * (root + distance) - math.sqrt(_LEAST_LIFT)
            # A lift can dwarf the distance, and then so can the rounding of `least`.
            bound = np.fmax(math.sqrt(least * (1.0 - error) - lifts[id] - own_lift), triangle)
            bounds[id] = np.fmax(bounds[id], bound * (1.0 - error) * unit)
        coordinates = _coordinates(simplex, table, count, pivots)
        for other in range(len(pivots) if count else 0):
            pivots_apart[other] += np.fmin((coordinates[other] - own) ** 2, _LARGEST_SQUARE)
        count += 1
        live = survivors(probe, live, bounds, known)
        gain = recent_gain(gain, before, len(live))
        live = guess(probe, live, bounds, estimates, known, used + 1)

    heap = heap_of(survivors(probe, live, bounds, known), bounds)
    for popped in range(len(heap)):
        item = pop(heap, popped)
        if not excludes(probe, bounds[item], item):
            offer(probe, item)


@compiled(inline=True)
def _least(values: np.ndarray) -> int:
    least = 0
    for place in range(len(values)):
        if values[place] < values[least]:
            least = place
    return least


def _in_units(distances: np.ndarray, unit: float) -> np.ndarray:
    squares = np.square(distances / unit)
    return np.where(squares < _LARGEST_SQUARE, squares, np.nan)


def _build(
    table: pivoting.PivotTable,
    most: int,
    trial: pivoting.Rehearsal | None,
    rng: np.random.Generator,
) -> Tables:
    """Draw pivots with odds that follow their squared altitudes, so that each adds a dimension."""
    space, size = table.space, len(table.space)
    error, everyone = _relative_error(space.tolerance), np.arange(size, dtype=np.uint32)
    simplex, squares, unit = _empty_simplex(most), np.empty((most, size), np.float32), 1.0
    altitudes, lifts, odds = np.zeros(size), np.zeros(size), np.ones(size)
    apart, count = np.zeros((len(trial.queries) if trial else 0, size)), 0
    while (row := len(table.ids)) < most and table.can_grow() and odds.any():
        pivot = int(rng.choice(size, p=odds / odds.sum()))
        distances = table.add(pivot)
        if not row and len(usable := distances[np.isfinite(distances) & (distances > 0)]):
            unit = max(float(np.quantile(usable, 0.5, method="lower")), _LEAST_UNIT)
        odds[distances == 0] = 0.0
        squares[row] = _in_units(distances, unit)
        squares[row, table.ids[:-1]] = squares[:row, pivot]
        simplex.rows[count] = row
        if not _add_vertex(simplex, squares, count, pivot, error):
            continue
        along = _coordinates(simplex, squares, count, everyone)
        altitudes += -(along**2) if count else along
        lifts += error * np.square(squares[row], dtype=float)
        _require_hilbert(table, altitudes + lifts, squares[0])
        odds = np.where(odds > 0, np.fmax(altitudes, _LEAST_LIFT), 0.0)
        if trial is not None:
            apart += np.square(along[trial.queries, None] - along) if count else 0.0
            if trial.is_due() and not _pays(trial, apart, altitudes, unit):
                break
        count += 1
    return Tables(np.array(table.ids, np.int64), squares[: len(table.ids)].copy(), np.array([unit]))


def _pays(trial: pivoting.Rehearsal, apart: np.ndarray, altitudes: np.ndarray, unit: float) -> bool:
    heights = np.sqrt(np.fmax(altitudes, 0.0))
    own = heights[trial.queries, None]
    least = apart + np.square(heights - own)
    return trial.pays(np.sqrt(least) * unit, least + heights * own)


def _require_hilbert(table: pivoting.PivotTable, altitudes: np.ndarray, reach: np.ndarray) -> None:
    """Raise if a squared altitude is clearly negative, which no rounding within tolerance gives."""
    impossible = altitudes < -_CONTRADICTION * np.maximum(reach, 1.0)
    impossible[table.ids] = False
    if impossible.any():
        space = table.space
        names = ", ".join(map(space.name, table.ids[:5])) + ", ..." * (len(table.ids) > 5)
        raise ms.GeometryError(
            f"{space.metric.label} contradicts its declaration (geometry='hilbert'): no point in a "
            f"Hilbert space has the distances that {space.name(impossible.argmax())} has to {names}"
            ". Declare geometry='metric', or a larger tolerance if rounding is the cause"
        )


@attrs.frozen
class SimplexSearch(ms.Algorithm):
    """Locates items by their distances to pivots; the fewest calls for a Hilbert metric.

    Parameters
    ----------
    pivots
        How many items to measure against all the others. By default that follows from the data,
        ``expected_queries`` and ``max_build_calls``, and is at most 200 unless more queries than
        items are expected.
    """

    pivots: int | None = attrs.field(default=None, validator=ms.at_least(1))

    name = "simplex"
    needs = ms.Needs(geometry="hilbert")
    search = search

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if self.pivots is not None:
            pivoting.require_calls(space, self.name, self._most_calls(space))

    def _most_calls(self, space: ms.Space) -> int:
        if self.pivots is None:
            return pivoting.allowance(space, _USUAL_CALLS, _BYTES_A_CALL)
        count = min(self.pivots, len(space))
        return count * len(space) - count * (count + 1) // 2

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        table = pivoting.PivotTable(space, self._most_calls(space))
        trial = None if self.pivots else pivoting.Rehearsal(table, rng)
        most = min(self.pivots or 2 * table.calls_left // len(space) + 1, len(space))
        with np.errstate(all="ignore"):  # An infinite distance becomes NaN, which bounds nothing.
            return _build(table, most, trial, rng)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        if sample.call_seconds < pivoting.CHEAP_SECONDS:
            return None
        size, dimension, hard = len(space), sample.dimension, forecasts.hard_items(space, sample)

        def calls(pivots: float) -> float:
            # Little is left to measure once the pivots span the data.
            share = min(math.exp(-16 * (pivots / dimension) ** 2), 1.5 / pivots)
            return forecasts.query_calls(
                space,
                sample,
                pivots,
                2.5 + min(dimension, 3 * pivots, 24),
                hard * share,
                min(1 + pivots / 8, 4),
            )

        most = self._most_calls(space)
        build, query = forecasts.best_size(space, most, calls)
        # Each vertex that a query adds takes a pass over the items for every earlier one.
        vertices = min(dimension, 200)
        steps = 32 + 12 * vertices * (1 + dimension / 100)
        return ms.Estimate(
            build_calls=build if self.pivots is None else most,
            query_calls=query,
            build_seconds=(800 + 300 * build / size) * costs.PYTHON + 8 * build * costs.JUMP,
            query_seconds=8 * costs.PYTHON + size * steps * costs.STEP,
        )

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        size = len(space)
        pivots = saved.array("pivots", np.int64, (None,), (0, size))
        saved.require(len(pivots) <= size, "there are more pivots than items")
        return Tables(
            pivots=pivots,
            squares=saved.array("squares", np.float32, (len(pivots), size)),
            unit=saved.array("unit", np.float64, (1,), (_LEAST_UNIT, np.inf)),
        )
