"""`Algorithm`: the contract between the core and a search method."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import attrs
import numpy as np

from metricspace.core.contracts.metric import GEOMETRIES, one_of, reaches
from metricspace.core.contracts.rows import Rows
from metricspace.core.errors import GeometryError, StorageError, UnmetNeedsError

if TYPE_CHECKING:
    from metricspace.core.build.sample import Sample
    from metricspace.core.measure.space import Space


@attrs.frozen
class Needs:
    """What an algorithm requires of a metric.

    Parameters
    ----------
    geometry
        The lowest rung that it is exact on.
    integer
        Distances must be whole numbers.
    lower_bound
        The metric must have a ``lower_bound`` or a ``vectorized`` form.
    view
        The name of a view that the metric's kernel must offer.
    """

    geometry: str = attrs.field(default="none", validator=one_of(GEOMETRIES))
    integer: bool = False
    lower_bound: bool = False
    view: str | None = None

    def __str__(self) -> str:
        wants = {
            f"geometry {self.geometry}": self.geometry != "none",
            "integer distances": self.integer,
            "a lower bound": self.lower_bound,
            f"the {self.view} view": self.view is not None,
        }
        return ", ".join(text for text, wanted in wants.items() if wanted) or "nothing"


@attrs.frozen(kw_only=True)
class Estimate:
    """An algorithm's forecast of its own cost, for one nearest neighbor on one thread.

    The seconds are its own work, apart from the calls.
    """

    build_calls: float = 0.0
    query_calls: float = 0.0
    build_seconds: float = 0.0
    query_seconds: float = 0.0


class Sifting(NamedTuple):
    """What a block of queries asks for, as `Algorithm.sift` sees it.

    It is advice: a predicate may rule out more items than `eligible` does.
    """

    k: int
    """How many neighbors each query wants."""
    radii: np.ndarray
    """Each query's limit, in the metric that algorithms prune in."""
    eligible: np.ndarray | None
    """A mask over the space, or None for all of it."""


class Algorithm(abc.ABC):
    """A search method: `build` makes tables, and ``search(tables, probe)`` walks them.

    Subclass it with ``@attrs.frozen``; the fields are its parameters. An instance holds no data,
    so one serves any number of indexes and threads.

    Attributes
    ----------
    name
        Its name in the registry.
    needs
        What it requires of a metric.
    search
        Either a method ``search(self, tables, probe)`` or a `compiled` function
        ``search(tables, probe)``. It must visit or offer every item that the probe does not
        exclude, and must not change the tables. None has the core measure every item.
    approximate
        Whether it may miss neighbors. It then serves only an index that has a ``recall``, which it
        must reach for any k, and always returns as many neighbors as an exact search would.
    table_version
        Raise it when the meaning of the tables changes; saved indexes are then rebuilt.
    """

    name: ClassVar[str]
    needs: ClassVar[Needs] = Needs()
    search: ClassVar[Callable[..., None] | None]
    approximate: ClassVar[bool] = False
    table_version: ClassVar[int] = 1

    @abc.abstractmethod
    def build(self, space: Space, rng: np.random.Generator) -> Any:
        """Return the tables for a space of one item or more: a NamedTuple of arrays.

        A `search` in plain Python may also have a dict of arrays.
        """

    def estimate(self, space: Space, sample: Sample) -> Estimate | None:
        """Forecast the cost without measuring anything, or return None to stay out of ``auto``."""
        return None

    def check(self, space: Space) -> None:
        """Raise one of our errors if this algorithm cannot serve `space`. Measure nothing."""
        needs, metric = self.needs, space.metric
        if self.approximate and space.recall is None:
            raise GeometryError(
                f"{self.name} needs a recall below 1, because it is approximate: "
                "ms.Index(..., recall=0.95)"
            )
        if not reaches(space.geometry, needs.geometry):
            lack = f"geometry={needs.geometry!r}, and {metric.label} declares {metric.geometry!r}. "
            if metric.signed and reaches(needs.geometry, "metric"):
                lack += "A distance that can be negative is no metric, so name another algorithm"
            else:
                lack += f"If it holds, declare it: ms.Metric(distance, geometry={needs.geometry!r})"
        elif needs.integer and not space.integer:
            lack = (
                f"whole-number distances. If {metric.label} has them, declare it: "
                "ms.Metric(distance, integer=True)"
            )
        elif needs.lower_bound and space.has_lower_bound is False:
            lack = (
                f"a lower bound, and {metric.label} has none. "
                "Declare one: ms.Metric(distance, lower_bound=...)"
            )
        elif needs.view and space.views is not None and needs.view not in space.views:
            lack = (
                f"a compiled metric with the {needs.view!r} view of its items, which "
                f"{metric.label} does not declare for these"
            )
        else:
            return
        raise UnmetNeedsError(f"{self.name} needs {lack}; or use algorithm='auto'")

    def restore(self, saved: SavedTables, space: Space) -> Any:
        """Return the tables from a file, checked so that no search of them can leave an array.

        Returns None, by default, to have them rebuilt.
        """
        return None

    def describe(self, tables: Any) -> str:
        """Return what ``explain`` should say of these tables, such as the recall measured."""
        return ""

    def schedule(self, tables: Any, queries: Rows) -> np.ndarray | None:
        """Return an order for packed queries in which neighbors in memory follow each other."""
        return None

    def candidate_pairs(
        self, space: Space, radius: float, most: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return ids ``(firsts, seconds)`` that include every pair within `radius`, for ``pairs``.

        They are sorted and distinct, each first below its second. Measure nothing. Return None to
        have each item searched for instead, as whenever there would be more than `most`.
        """
        return None

    def sift_block(self, tables: Any) -> int:
        """Return how many queries `sift` should get at a time, or 0 if it should not be called."""
        return 0

    def sift(self, tables: Any, queries: Rows, sifting: Sifting) -> Rows | None:
        """Work on a block of a batch's packed queries at once, and return a row of hints for each.

        `search` reads its row with ``hint_row``. That is empty for a single query, or if this
        returned None, so `search` must be exact without hints too.
        """
        return None

    @property
    def params(self) -> dict[str, Any]:
        """The keyword arguments that make this algorithm again."""
        kind: Any = type(self)
        if not attrs.has(kind):
            return dict(vars(self))
        return {f.alias: getattr(self, f.name) for f in attrs.fields(kind) if f.init}


class SavedTables:
    """The arrays of one algorithm's tables as a file holds them, not yet to be trusted."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = arrays

    def array(
        self,
        name: str,
        dtype: Any,
        shape: tuple[int | None, ...],
        within: tuple[float, float] | None = None,
    ) -> np.ndarray:
        """Return a table, or raise `StorageError` if it is not as described.

        Parameters
        ----------
        dtype
            Its dtype, or a tuple of those that it may have.
        shape
            Its shape, with None for any length.
        within
            ``(low, high)``: every value is at least `low` and below `high`.
        """
        array = self._arrays.get(name)
        self.require(array is not None, f"{name} is missing")
        assert array is not None
        allowed = dtype if isinstance(dtype, tuple) else (dtype,)
        self.require(any(array.dtype == each for each in allowed), f"{name} has another dtype")
        sizes = zip(array.shape, shape, strict=False)
        fits = array.ndim == len(shape) and all(want in (None, size) for size, want in sizes)
        self.require(fits, f"{name} has another shape")
        if within is not None and array.size:
            inside = within[0] <= array.min() and array.max() < within[1]
            self.require(inside, f"{name} holds a value out of range")
        return array

    @staticmethod
    def require(condition: Any, problem: str) -> None:
        """Raise `StorageError` unless `condition` holds."""
        if not condition:
            raise StorageError(f"the saved tables are damaged: {problem}")
