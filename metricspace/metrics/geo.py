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
from metricspace.kernels import compiled
from metricspace.metrics.vectors import by_chord
from metricspace.metrics.vectors.distances import angle
from metricspace.metrics.vectors.kernel import Recipe, VectorKernel, vector_metric
from metricspace.metrics.vectors.parameters import number_above

Names = tuple[Hashable, ...]

EARTH_RADIUS = 6371.0
"""The Earth's mean radius, in kilometers."""

_UNNAMED = frozenset({tuple, list, np.ndarray})
_FLOAT64 = np.dtype(np.float64)


@compiled(inline=True)
def _sine_and_cosine(value: float, right_angle: float) -> tuple[float, float]:
    """Exact at right angles, so that all the names of a pole or a meridian give one point."""
    if abs(value) >= 4.0 * right_angle:
        value = np.fmod(value, 4.0 * right_angle)
    quarters = math.floor(value / right_angle + 0.5)
    rest = (value - quarters * right_angle) * (0.5 * math.pi / right_angle)
    sine, cosine = math.sin(rest), math.cos(rest)
    if quarters & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quarters & 2 else (sine, cosine)


@compiled
def _place(places: np.ndarray, right_angle: float, pole: float, points: np.ndarray) -> int:
    """Fill in `points`; return the first row whose latitude is beyond `pole`, or -1."""
    for row in range(len(places)):
        if abs(places[row, 0]) > pole:
            return row
        height, ring = _sine_and_cosine(places[row, 0], right_angle)
        sine, cosine = _sine_and_cosine(places[row, 1], right_angle)
        points[row, 0], points[row, 1], points[row, 2] = ring * cosine, ring * sine, height
    return -1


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
        super().__init__(Recipe(angle, norm=2.0, factor=radius, width=2), items)
        names = ms.column_names(items[0])
        self.columns = _columns(names, 0) if names else None
        # Beside such items, a plain pair may be in the metric's order or in the table's.
        self.needs_names = False
        if names and self.columns and None not in _names_of_each(items):
            self.needs_names = names.index(self.columns[0]) > names.index(self.columns[1])
        self.right_angle = 90.0 if degrees else math.pi / 2
        # In float32, π/2 rounds up.
        self.pole = float(np.float32(self.right_angle))
        self.range = "-90 to 90 degrees" if degrees else "-π/2 to π/2 (great_circle takes degrees)"

    def pack(self, items: Any) -> np.ndarray:
        return self.pack_queries(items)

    def pack_queries(self, queries: Any) -> np.ndarray:
        places = self.reader.dense(self._latitude_first(queries), _FLOAT64)
        points = np.empty((len(places), 3))
        if (row := _place(places, self.right_angle, self.pole, points)) >= 0:
            raise ms.BadItem(
                row,
                f"has the latitude {places[row, 0]}; expected {self.range}, "
                "in the order (latitude, longitude)",
            )
        return points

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
    metric = vector_metric(kernel, geometry="metric", monotone=by_chord(radius), **declarations)
    return attrs.evolve(metric, version=2, reads_names=True, proven=True)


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
