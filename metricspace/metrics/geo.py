"""Distances over a sphere, between (latitude, longitude) pairs, or columns that are named so.

Places are packed as points of the unit sphere in three dimensions, where the poles and the date
line are nothing special. Algorithms prune by the chord, through the ``"coordinates"`` view.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.kernels import compiled, view, wide_vectors
from metricspace.metrics.vectors.distances import FACTOR, angle
from metricspace.metrics.vectors.kernel import Recipe, VectorKernel, vector_metric
from metricspace.metrics.vectors.parameters import number_above

Names = tuple[Hashable, ...]

EARTH_RADIUS = 6371.0
"""The Earth's mean radius, in kilometers."""

_UNNAMED = frozenset({tuple, list, np.ndarray})
_FLOAT64 = np.dtype(np.float64)

# Taylor series in the square, the last term first. What they leave out is below the rounding.
_SINE = np.array([(-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1)])
_COSINE = np.array([(-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1)])
_ARCSINE = np.array([math.comb(2 * n, n) / 4**n / (2 * n + 1) for n in range(4, 0, -1)])
_SHORT_SINE = _SINE[4:].copy()
_SHORT = 1 / 16
"""The longest arc or chord for `_ARCSINE` and `_SHORT_SINE`: 400 km on the Earth."""


@compiled(inline=True, allocates=False)
def _series(terms: np.ndarray, square: float) -> float:
    """Sum a series past its first term. Unlike the C library's, it inlines and vectorizes."""
    fourth, even, odd = square * square, terms[0], terms[1]
    for place in range(2, len(terms), 2):
        even, odd = even * fourth + terms[place], odd * fourth + terms[place + 1]
    return even * fourth + odd * square


@compiled(inline=True, allocates=False)
def _sine_and_cosine(value: float, right_angle: float) -> tuple[float, float]:
    """Exact at right angles, so that all the names of a pole or a meridian give one point."""
    quarters = np.floor(value * (1.0 / right_angle) + 0.5)
    rest = (value - quarters * right_angle) * (0.5 * math.pi / right_angle)
    sine, cosine = rest + rest * _series(_SINE, rest**2), 1.0 + _series(_COSINE, rest**2)
    if np.int32(quarters) & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if np.int32(quarters) & 2 else (sine, cosine)


@compiled(allocates=False)
def _place(places: np.ndarray, right_angle: float, pole: float, points: np.ndarray) -> bool:
    """Fill in `points`. Tell whether all latitudes are within `pole`, and longitudes a turn."""
    wide_vectors()
    pairs, fit = view(places.ctypes.data, places.size, np.float64), True
    triples = view(points.ctypes.data, points.size, np.float64)
    for row in range(len(pairs) // 2):
        latitude, longitude = pairs[np.uint64(2 * row)], pairs[np.uint64(2 * row + 1)]
        fit &= (abs(latitude) <= pole) & (abs(longitude) < 4.0 * right_angle)
        height, ring = _sine_and_cosine(latitude, right_angle)
        sine, cosine = _sine_and_cosine(longitude, right_angle)
        triples[np.uint64(3 * row)] = ring * cosine
        triples[np.uint64(3 * row + 1)] = ring * sine
        triples[np.uint64(3 * row + 2)] = height
    return fit


@compiled(allocates=False)
def _arc(query: np.ndarray, item: np.ndarray, context: np.ndarray, limit: float) -> float:
    """Return `angle`, by a short cut where it is short."""
    square = (query[0] - item[0]) ** 2 + (query[1] - item[1]) ** 2 + (query[2] - item[2]) ** 2
    if not 1e-280 < square < _SHORT**2:
        return angle(query, item, context, limit)
    return context[FACTOR] * (1.0 + _series(_ARCSINE, 0.25 * square)) * math.sqrt(square)


@compiled(allocates=False)
def _chord(arc: float) -> float:
    # The sine flattens toward the antipode, so it never magnifies an error in the angle.
    if arc > _SHORT:
        return 2.0 * math.sin(0.5 * min(arc, math.pi))
    return arc + arc * _series(_SHORT_SINE, 0.25 * arc**2)


def _columns(names: Names, position: int) -> Names:
    """Return the latitude's and the longitude's names. Two that say nothing are in that order."""
    if (found := ms.lat_lon(names)) is not None:
        return found
    if len(names) != 2:
        problem = f"has the columns {list(names)}; name one latitude and one longitude, as lat, lon"
        raise ms.BadItem(position, problem)
    return names


def _names_of_each(items: Any) -> list[Names | None]:
    """Return each item's names, or just one entry for a table or an array."""
    return list(map(ms.column_names, items if type(items) is list and items else [items]))


class Sphere(VectorKernel):
    """Packs places, given in degrees or in radians."""

    def __init__(self, radius: float, degrees: bool, items: Any) -> None:
        super().__init__(Recipe(_arc, norm=2.0, factor=radius, width=2), items)
        names = ms.column_names(items[0])
        self.columns = _columns(names, 0) if names else None
        # Beside such items, a plain pair may be in the metric's order or in the table's.
        self.needs_names = False
        if names and self.columns and None not in _names_of_each(items):
            self.needs_names = names.index(self.columns[0]) > names.index(self.columns[1])
        if not self.needs_names:
            self.plain_row = self._plain_place
        self.right_angle = 90.0 if degrees else math.pi / 2
        # In float32, π/2 rounds up.
        self.pole = float(np.float32(self.right_angle))
        self.range = "-90 to 90 degrees" if degrees else "-π/2 to π/2 (great_circle takes degrees)"

    def pack(self, items: Any) -> np.ndarray:
        return self.pack_queries(items)

    def pack_queries(self, queries: Any) -> np.ndarray:
        places = self.reader.dense(self._latitude_first(queries), _FLOAT64)
        points = np.empty((len(places), 3))
        while not _place(places, self.right_angle, self.pole, points):
            row = int(np.argmax(np.abs(places[:, 0]) > self.pole))
            if abs(places[row, 0]) > self.pole:
                raise ms.BadItem(
                    row,
                    f"has the latitude {places[row, 0]}; expected {self.range}, "
                    "in the order (latitude, longitude)",
                )
            places = np.fmod(places, 4.0 * self.right_angle)
        return points

    def _plain_place(self, query: Any) -> np.ndarray | None:
        if (place := self.reader.plain_row(query)) is None:
            return None
        places, points = np.array(place, ndmin=2), np.empty((1, 3))
        return points[0] if _place(places, self.right_angle, self.pole, points) else None

    def _latitude_first(self, items: Any) -> Any:
        if type(items) is list and _UNNAMED.issuperset(map(type, items)) and not self.needs_names:
            return items
        names = _names_of_each(items)
        if self.needs_names and None in names and len(items):
            problem = (
                "has no names, and the items have the longitude first; say which is which, as in "
                "{'lat': 60, 'lon': 10}"
            )
            raise ms.BadItem(names.index(None), problem)
        if len(set(names)) == 1:
            return self._named(items, names[0], 0)
        return [self._named([item], names[at], at)[0] for at, item in enumerate(items)]

    def _named(self, items: Any, names: Names | None, position: int) -> Any:
        """Read items that all have these names. Any that say nothing must be the stored items'."""
        if names is None:
            return items
        if ms.lat_lon(names) or self.columns is None:
            return ms.in_columns(items, _columns(names, position))
        if set(self.columns) <= set(names):
            return ms.in_columns(items, self.columns)
        raise ms.BadItem(position, f"lacks the columns {list(self.columns)}")

    def seconds(self, length: float) -> float:
        return 50 * costs.STEP


def _arcs(radius: float, degrees: bool, **declarations: Any) -> ms.Metric:
    kernel = functools.partial(Sphere, radius, degrees)
    by_chord = ms.Monotone("hilbert", _chord, unit=radius)
    metric = vector_metric(kernel, geometry="metric", monotone=by_chord, **declarations)
    return attrs.evolve(metric, version=3, reads_names=True, proven=True)


def great_circle(radius: float = EARTH_RADIUS) -> ms.Metric:
    """Return the distance over a sphere between (latitude, longitude) pairs in degrees.

    Parameters
    ----------
    radius
        The sphere's, in the unit that distances should have; by default, the Earth's in kilometers.
    """
    summary = "Kilometers over the Earth between (latitude, longitude) in degrees"
    return _arcs(number_above("radius", radius, 0), True, summary=summary)


def register_metrics(register: Callable[..., None]) -> None:
    register(great_circle, name="great_circle")
    summary = "Angle between (latitude, longitude) in radians"
    register(_arcs(1.0, False, name="haversine", summary=summary))
