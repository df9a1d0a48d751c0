"""Plain neighbor search, and neighbor graphs for other estimators to consume."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

import metricspace as ms
from metricspace.learn import arguments
from metricspace.learn.base import KNeighborsBase, NeighborsBase, RadiusNeighborsBase


class _Unsupervised(NeighborsBase):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the items `X`. `y` is ignored."""
        self._fit_index(self._read_training(X))
        return self


class NearestNeighbors(_Unsupervised, KNeighborsBase, RadiusNeighborsBase):
    """Finds the neighbors of any kind of item, by count or by radius.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    {shared}

    Attributes
    ----------
    index_ : Index
    effective_metric_, effective_metric_params_, n_samples_fit_
        As in scikit-learn; for tables, also ``n_features_in_`` and ``feature_names_in_``.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: Any = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Unsupervised):
    mode: str

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


class KNeighborsTransformer(_Transformer, KNeighborsBase):
    """Turns items into a sparse graph of their nearest fitted items.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    n_neighbors : int, default=5
        In distance mode a row has one entry more, since a fitted item is its own neighbor.
    {shared}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: Any = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())

    def transform(self, X: Any) -> Any:
        """Return a CSR graph with a row for each of `X`, sorted by distance, zeros kept."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)


class RadiusNeighborsTransformer(_Transformer, RadiusNeighborsBase):
    """Turns items into a sparse graph of the fitted items within a radius.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
    radius : float, default=1.0
    {shared}
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        algorithm: Any = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def transform(self, X: Any) -> Any:
        """Return a CSR graph with a row for each of `X`, sorted by distance, zeros kept."""
        return self.radius_neighbors_graph(X, mode=self.mode)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    algorithm: Any = "auto",
    cache: ms.DistanceCache | bool | None = None,
    executor: Any = None,
    recall: float | None = None,
    max_calls: int | None = None,
) -> Any:
    """Return the CSR graph that links each item to its `n_neighbors` nearest.

    Parameters
    ----------
    X
        Any items, or a fitted estimator with the same `metric`, `p` and `metric_params`.
    mode : {"connectivity", "distance"}
    include_self : bool or "auto"
        Whether an item can be its own neighbor; with ``"auto"``, in connectivity mode.
    metric, p, metric_params, n_jobs, algorithm, cache, executor, recall, max_calls
        As for `NearestNeighbors`.
    """
    model, queries = _self_join(KNeighborsBase, locals())
    return model.kneighbors_graph(queries, n_neighbors, mode)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
    algorithm: Any = "auto",
    cache: ms.DistanceCache | bool | None = None,
    executor: Any = None,
) -> Any:
    """Return the CSR graph that links each item to those within `radius`.

    The other parameters are those of `kneighbors_graph`, but for `recall` and `max_calls`.
    """
    model, queries = _self_join(RadiusNeighborsBase, locals())
    return model.radius_neighbors_graph(queries, radius, mode)


def _self_join(kind: type[NeighborsBase], given: dict[str, Any]) -> tuple[Any, Any]:
    """Return a fitted estimator for a graph function's arguments, and the queries to give it."""
    X, mode, include_self = given.pop("X"), given.pop("mode"), given.pop("include_self")
    arguments.MODE.check("mode", mode)
    (arguments.BOOLEAN | arguments.one_of("auto")).check("include_self", include_self)
    if include_self == "auto":
        include_self = mode == "connectivity"
    if not isinstance(X, kind):
        X = list(X) if isinstance(X, Iterator) else X
        return NearestNeighbors(**given).fit(X), X if include_self else None
    for name in ("metric", "p", "metric_params"):
        if given[name] is not getattr(X, name) and given[name] != getattr(X, name):
            raise ms.InvalidValueError(
                f"Got {given[name]} for {name}, while the estimator has {getattr(X, name)}"
            )
    return X, X._fitted_items() if include_self else None
