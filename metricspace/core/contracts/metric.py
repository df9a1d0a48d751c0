"""`Metric`: a distance function, and what may be assumed about it."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from metricspace.core.contracts.kernel import Kernel, measure_pair
from metricspace.core.errors import InvalidTypeError, InvalidValueError, brief
from metricspace.core.native.jit import is_compiled

GEOMETRIES = ("none", "symmetric", "metric", "hilbert")
"""The ladder of geometries. Each rung includes those before it."""

KINDS = ("any", "vector", "string", "set", "record")

# Room for a function that adds up a few thousand float32 terms.
_DEFAULT_TOLERANCE = 1e-5


def reaches(geometry: str, rung: str) -> bool:
    """Tell whether `geometry` includes `rung`."""
    return GEOMETRIES.index(geometry) >= GEOMETRIES.index(rung)


def one_of(choices: Sequence[str]) -> Callable[[Any, Any, Any], None]:
    def validate(_: Any, field: Any, value: Any) -> None:
        if value not in choices:
            raise InvalidValueError(f"{field.name} must be one of {choices}, not {brief(value)}")

    return validate


def _function(_: Any, field: Any, value: Any) -> None:
    if not callable(value) and not (value is None and field.default is None):
        raise InvalidTypeError(f"{field.name} must be a function, not {brief(value)}")


class Origin(NamedTuple):
    """How to get a metric from the registry again."""

    name: str
    params: dict[str, Any]
    package: str | None


@attrs.frozen
class Monotone:
    """Says that a distance is an increasing function of a true metric.

    Algorithms prune in that metric; results are reported and ordered in the distance itself.

    Parameters
    ----------
    geometry
        The true metric's geometry: ``"metric"`` or ``"hilbert"``.
    to_metric
        Converts a distance to the true metric: ``math.sqrt`` for squared Euclidean distance.
        It may be compiled.
    unit
        Distances are divided by this first, so that one compiled function serves every scale.
    """

    geometry: str = attrs.field(validator=one_of(GEOMETRIES[2:]))
    to_metric: Callable[[float], float] = attrs.field(validator=_function)
    unit: float = attrs.field(default=1.0, converter=float, validator=attrs.validators.gt(0))


def _monotone(_: Any, __: Any, value: Any) -> None:
    if not isinstance(value, (Monotone, type(None))):
        raise InvalidTypeError(
            f"monotone must be ms.Monotone(geometry, to_metric), not {brief(value)}"
        )


@attrs.frozen
class _OnePair:
    """The distance of a metric that was given only in bulk."""

    batched: Callable[[list[Any], list[Any]], Any]

    @property
    def __name__(self) -> str:
        return getattr(self.batched, "__name__", type(self.batched).__name__)

    def __call__(self, query: Any, item: Any) -> float:
        (distance,) = self.batched([query], [item])
        return distance


@attrs.frozen(eq=False, repr=False, kw_only=True)
class Metric:
    """A distance function, and what may be assumed about it.

    Parameters
    ----------
    distance
        ``distance(query, item)``: a number from 0 to infinity that depends on nothing else. It
        may be left out if there is a `batched`.
    name, version
        Identify the function in the registry and in a cache on disk. Change `version` whenever
        its values change.
    geometry
        ``"none"``, ``"symmetric"``, ``"metric"`` (the triangle inequality holds; distinct items
        may be at 0) or ``"hilbert"`` (the items embed in a Hilbert space).
    integer
        Every distance is a whole number, or infinite.
    signed
        Distances may be negative, as minus an inner product is. Such a function is no metric.
    proven
        The geometry is a theorem about this very code, so no time is spent on checking it.
    lower_bound
        ``lower_bound(query, item)``: a cheap value that is never above the distance.
    tolerance
        The relative rounding error of a distance. The default, 1e-5, allows for float32
        arithmetic; integer metrics need none.
    prepare
        ``prepare(item)``, run once on each item and query. The other functions get its results.
    bounded
        ``bounded(query, item, limit)``: the distance, or any value above `limit` once the distance
        is known to be.
    vectorized
        ``vectorized(query, items)``: an array of all the distances, each within `tolerance` times
        the largest. It filters, and `distance` decides.
    batched
        ``batched(queries, items)``: exactly ``map(distance, queries, items)``, computed in bulk or
        elsewhere. Builds and searches then make few, large calls of it.
    monotone
        The true metric that this distance is an increasing function of.
    fit
        ``fit(items)`` returns the `Metric` to use, with parameters learned from an index's first
        items. They are frozen from then on.
    kernel
        ``kernel(items)`` returns a `Kernel` that computes `distance` in compiled code.
    params
        The parameters, by name, that the values depend on. They are part of a cache's key.
    kind
        What items it takes: ``"vector"``, ``"string"``, ``"set"``, ``"record"`` or ``"any"``.
    reads_names
        It finds its own columns in items that have names, so an index passes them on as they came.
    summary
        One line for listings.
    """

    distance: Callable[[Any, Any], float] = attrs.field(default=None, kw_only=False)
    name: str | None = None
    version: str | int | None = None
    geometry: str = attrs.field(default="none", validator=one_of(GEOMETRIES))
    integer: bool = False
    signed: bool = False
    proven: bool = False
    lower_bound: Callable[[Any, Any], float] | None = attrs.field(default=None, validator=_function)
    prepare: Callable[[Any], Any] | None = attrs.field(default=None, validator=_function)
    bounded: Callable[[Any, Any, float], float] | None = attrs.field(
        default=None, validator=_function
    )
    vectorized: Callable[[Any, Any], Any] | None = attrs.field(default=None, validator=_function)
    batched: Callable[[list[Any], list[Any]], Any] | None = attrs.field(
        default=None, validator=_function
    )
    monotone: Monotone | None = attrs.field(default=None, validator=_monotone)
    tolerance: float = attrs.field()
    fit: Callable[[Any], Metric] | None = attrs.field(default=None, validator=_function)
    kernel: Callable[[Any], Kernel] | None = attrs.field(default=None, validator=_function)
    params: Mapping[str, Any] = attrs.field(factory=dict)
    kind: str = attrs.field(default="any", validator=one_of(KINDS))
    reads_names: bool = False
    summary: str = ""
    # Set by the registry alone, so that a changed copy never passes for the registered metric.
    origin: Origin | None = attrs.field(default=None, init=False)

    def __attrs_post_init__(self) -> None:
        if self.distance is None and self.batched is not None:
            object.__setattr__(self, "distance", _OnePair(self.batched))
        if not callable(self.distance):
            raise InvalidTypeError(f"distance must be a function, not {brief(self.distance)}")
        if self.signed and reaches(self.pruning_geometry, "metric"):
            raise InvalidValueError(
                "a signed distance is no metric: its geometry can be 'none' or 'symmetric'"
            )

    @tolerance.default
    def _default_tolerance(self) -> float:
        return 0.0 if self.integer and self.monotone is None else _DEFAULT_TOLERANCE

    @tolerance.validator
    def _check_tolerance(self, _: Any, value: float) -> None:
        if not isinstance(value, numbers.Real) or not 0 <= value < 1:
            raise InvalidValueError(f"tolerance must be at least 0 and below 1, not {value}")

    @classmethod
    def from_kernel(cls, kernel: Callable[[Any], Kernel], **declarations: Any) -> Metric:
        """Make a metric whose distance is its kernel's, so that it is written once."""
        return cls(functools.partial(measure_pair, kernel), kernel=kernel, **declarations)

    @property
    def pruning_geometry(self) -> str:
        """The geometry that algorithms may rely on."""
        return self.geometry if self.monotone is None else self.monotone.geometry

    @property
    def least(self) -> float:
        """The least that a distance can be."""
        return -np.inf if self.signed else 0.0

    @property
    def calls_python(self) -> bool:
        """Whether a search calls Python functions even where the distance is compiled."""
        converts = self.monotone is not None and not is_compiled(self.monotone.to_metric)
        return converts or self.lower_bound is not None or self.vectorized is not None

    @property
    def label(self) -> str:
        """What messages call this metric."""
        return self.name or getattr(self.distance, "__name__", type(self.distance).__name__)

    def fitted(self, items: Any) -> Metric:
        """Return the metric with its parameters learned from `items`, if it learns any."""
        if self.fit is None:
            return self
        metric = self.fit(items)
        if not isinstance(metric, Metric):
            raise InvalidTypeError(f"fit must return a Metric, not {brief(metric)}")
        if metric.origin is None and not metric.params:
            # Nothing records what was learned, so its values must not reach a cache on disk.
            return attrs.evolve(metric, version=None, fit=None)
        return metric

    def to_metric(self, distances: np.ndarray) -> np.ndarray:
        """Convert reported distances to the metric that algorithms prune in."""
        if self.monotone is None:
            return distances
        distinct, places = np.unique(distances / self.monotone.unit, return_inverse=True)
        convert = self.monotone.to_metric
        return np.array([d if d == np.inf else convert(d) for d in distinct.tolist()])[places]

    def reach(self, limits: np.ndarray) -> np.ndarray:
        """Convert limits on reported distances to radii to prune at, with room for rounding."""
        radii = self.to_metric(limits)
        return radii * (1 + np.sign(radii) * self.tolerance)

    def __call__(self, query: Any, item: Any) -> float:
        """Return one distance."""
        if self.prepare is not None:
            query, item = self.prepare(query), self.prepare(item)
        return self.distance(query, item)

    def __repr__(self) -> str:
        params = "".join(f", {name}={brief(value)}" for name, value in self.params.items())
        return f"Metric({self.label!r}{params}, geometry={self.geometry!r})"

    def __deepcopy__(self, memo: Any) -> Metric:
        return self
