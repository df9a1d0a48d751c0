"""What the estimators share: fitting an index, and searching it by count or by radius."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import metricspace as ms
from metricspace.learn import arguments, inputs, names
from metricspace.learn.neighborhoods import Neighborhoods
from metricspace.learn.precomputed import search_table

_SHARED_DOC = """algorithm : str or Algorithm, default="auto"
        One of ours, or scikit-learn's ``"brute"``, ``"kd_tree"`` or ``"ball_tree"``. It changes
        the speed, never the results.
    leaf_size : int, default=30
        For ``"kd_tree"`` and ``"ball_tree"``.
    metric : str, Metric or callable
        One of our names or scikit-learn's, a `Metric`, or a function of two items. With
        ``"precomputed"``, ``X`` holds distances to the fitted items.
    p : float
        The power of the Minkowski metric.
    metric_params : dict, optional
        The parameters of a named metric, or keyword arguments for a function.
    n_jobs : int, optional
        Threads, fixed by `fit`. None means 1, and -1 means every core.
    cache : DistanceCache or bool, optional
        As for `Index`. A `DistanceCache` is shared by all clones of the estimator.
    executor : Executor or Dask client, optional
        Where to call a Python function, as for `Index`. Clones share it, and a pickle omits it."""
_APPROXIMATE_DOC = """
    recall : float, optional
        Allow approximate neighbors, which hold this share of the true ones on average.
    max_calls : int, optional
        The most distance calls for each query, which then gets the best neighbors found."""


class IndexEstimator(BaseEstimator):
    """An estimator that fits an `Index`. ``{shared}`` in a docstring stands for its parameters."""

    _rules: ClassVar[Mapping[str, arguments.Rule]] = arguments.RULES
    _adapt: Callable[[Any], Any] | None = None

    algorithm: Any
    leaf_size: int
    metric: Any
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    cache: ms.DistanceCache | bool | None
    executor: Any
    recall: float | None = None
    max_calls: int | None = None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        has_recall = "recall" in inspect.signature(cls.__init__).parameters
        shared = _SHARED_DOC + _APPROXIMATE_DOC * has_recall
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("{shared}", shared)

    def _store(self, parameters: Mapping[str, Any]) -> None:
        """Keep the parameters of ``__init__``, given as its ``locals()``."""
        for name, value in parameters.items():
            if name != "self":
                setattr(self, name, value)

    def _begin_fit(self) -> None:
        """Check the parameters, and forget any earlier fit so that none of it outlives this one."""
        for name, rule in self._rules.items():
            if name in vars(self) and not rule.holds(value := getattr(self, name)):
                is_limit = name in ("radius", "eps") and self._is_signed()
                (arguments.ANY_NUMBER if is_limit else rule).check(name, value)
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _is_signed(self) -> bool:
        metric, params = names.effective_metric(self.metric, None, self.metric_params)
        is_ours = isinstance(metric, ms.Metric) or metric not in names.SKLEARN_METRICS
        return is_ours and names.make_metric(metric, params).signed

    def _refuse_signed(self, metric: ms.Metric) -> None:
        """Refuse a metric whose distances may be negative, if the estimator divides by them."""
        weights = getattr(self, "weights", None)
        if metric.signed and weights in ("distance", "similarity"):
            raise ms.InvalidValueError(
                f"weights={weights!r} needs distances from 0 up, and those of {metric.label} "
                "may be negative; use 'uniform' or a function"
            )

    def _read_training(self, X: Any) -> Any:
        """Begin a fit, and return `X` as the index will take it."""
        self._begin_fit()
        metric, params = names.effective_metric(self.metric, self.p, self.metric_params)
        if (source := _fitted_source(X)) is not None:
            X, *theirs = source
            # As in scikit-learn, what was fitted brings its metric, unless another is named.
            if isinstance(metric, str) and metric == "euclidean":
                metric, params = theirs
        self.effective_metric_, self.effective_metric_params_ = metric, params
        self._table, self._adapt = inputs.choose_table(metric, params, X), None
        made = None if self._is_precomputed else self._make_metric()
        self._has_fields = made is not None and made.kind == "record"
        self._takes_names = (
            made is not None
            and not self._is_cosine
            and (names.is_bare_function(metric) or made.reads_names or made.fit is not None)
        )
        self._columns = inputs.table_names(X)
        if self._is_precomputed and self._columns and (labels := ms.row_labels(X)) is not None:
            # Each column holds the distances to the item of that label.
            is_labeled = ms.name_order(tuple(labels), self._columns) is not None
            self._columns = tuple(labels) if is_labeled else self._columns
        items = self._read(X, reset=True)
        if made is not None and self._table is None:
            self._adapt = inputs.choose_adapter(made.kind, items)
        if self._is_precomputed and items.shape[0] != items.shape[1]:
            raise ms.InvalidValueError(f"Precomputed matrix must be square, not {items.shape}")
        return items

    def _read(self, X: Any, *, reset: bool = False) -> Any:
        if self._table is None:
            return inputs.read_items(self, X, reset=reset, fields=self._has_fields)
        columns = inputs.table_names(X)
        rows = self._table.read(self, X, reset=reset)
        if columns and self._columns and columns != self._columns:
            # scikit-learn has refused those that it can see: names that are text, in a DataFrame.
            if (order := ms.name_order(self._columns, columns)) is not None:
                rows, columns = rows[:, order], self._columns
            elif all(isinstance(each[0], str) for each in (columns, self._columns)):
                raise ms.InvalidValueError(f"X has the columns {columns}, not {self._columns}")
        columns = self._columns or columns
        is_named = self._takes_names and columns and not sparse.issparse(rows)
        return ms.Frame(rows, columns) if columns and is_named else rows

    @property
    def _is_precomputed(self) -> bool:
        return self._table is not None and self._table.precomputed

    @property
    def _is_cosine(self) -> bool:
        is_named = isinstance(self.effective_metric_, str) and self.effective_metric_ == "cosine"
        return is_named and self.effective_metric_params_.get("w") is None

    def _searchable(self, items: Any, *, as_queries: bool = False) -> Any:
        """Return items that were read, as the index is to get them."""
        if self._adapt is not None:
            return [self._adapt(item) for item in items]
        return inputs.with_zeros_directed(items, as_queries) if self._is_cosine else items

    def _make_metric(self) -> ms.Metric:
        return names.make_metric(self.effective_metric_, self.effective_metric_params_)

    def _make_index(self, items: Any, metric: ms.Metric, **options: Any) -> ms.Index[Any]:
        self._refuse_signed(metric)
        # With an executor, the index's workers are the tasks that it keeps going there.
        is_unset = self.executor is not None and self.n_jobs is None
        options |= {"workers": None if is_unset else effective_n_jobs(self.n_jobs)}
        options |= {"cache": self.cache, "executor": self.executor, "recall": self.recall}
        *preferred, last = names.algorithms_to_try(
            self.algorithm, self.leaf_size, self.effective_metric_, items
        )
        for algorithm in preferred:
            try:
                return ms.Index(items, metric, algorithm, **options)
            except ms.GeometryError:
                continue
        return ms.Index(items, metric, last, **options)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"executor": None}

    def __sklearn_clone__(self) -> Self:
        twin = BaseEstimator.__sklearn_clone__(copy.copy(self))  # The copy has no executor.
        twin.executor = self.executor
        if isinstance(self.cache, ms.DistanceCache) and not hasattr(self.metric, "get_params"):
            # A cache knows a function by its identity, which a copied callable object would lose.
            twin.metric = self.metric
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = inputs.is_precomputed(self.metric, self.metric_params)
        tags.input_tags.positive_only = tags.input_tags.pairwise
        takes_nan = self.metric == "nan_euclidean" or names.is_bare_function(self.metric)
        tags.input_tags.allow_nan = takes_nan
        return tags


class NeighborsBase(IndexEstimator):
    """An estimator that keeps its index, as `index_`, and searches it."""

    _distances: Any

    def _fit_index(self, items: Any) -> None:
        self._distances = self.index_ = None
        if self._is_precomputed:
            self._distances = items.copy()
        else:
            self.index_ = self._make_index(self._searchable(items), self._make_metric())
        self.n_samples_fit_ = inputs.size(items)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_samples_fit_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _fitted_items(self) -> Any:
        self._require_fitted()
        if self.index_ is None:
            return self._distances
        items = list(self.index_)
        if self._table is None:
            return items
        table = sparse.vstack(items, "csr") if sparse.issparse(items[0]) else np.array(items)
        return table[:, : self.n_features_in_]

    def _neighborhoods(self, X: Any) -> Neighborhoods:
        """Return the neighbors that the estimator's own parameters ask for."""
        raise NotImplementedError

    def _search(self, X: Any, *, k: int | None = None, radius: Any = None) -> Neighborhoods:
        """Search for `X`; or if it is None, for each fitted item among the others."""
        self._require_fitted()
        queries = None if X is None else self._searchable(self._read(X), as_queries=True)
        if k is not None and k + (X is None) > self.n_samples_fit_:
            raise ms.InvalidValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if X is None else inputs.size(queries)}"
            )
        index = self.index_
        if index is None:
            table = self._distances if queries is None else queries
            return search_table(table, k, radius, skip_diagonal=X is None)
        if queries is None:
            found = index.graph(k, radius=radius, max_calls=self.max_calls)
        elif k is None:
            found = index.within_batch(queries, radius, max_calls=self.max_calls)
        elif type(queries) in (np.ndarray, list) and len(queries) == 1 and not self.max_calls:
            # Setting up a batch takes several times as long as one search.
            only = index.nearest(queries[0], k)
            return Neighborhoods(only.distances, only.ids, np.array([0, k]), k)
        else:
            found = index.nearest_batch(queries, k, max_calls=self.max_calls)
        if k is not None and len(found.ids) < k * len(found):
            raise ms.InvalidValueError(
                f"max_calls={self.max_calls} is too few to find {k} neighbors"
            )
        return Neighborhoods(found.distances, found.ids, found.offsets, k)


class KNeighborsBase(NeighborsBase):
    """Searches by count."""

    n_neighbors: int

    def _neighborhoods(self, X: Any, n_neighbors: int | None = None) -> Neighborhoods:
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        return self._search(X, k=ms.whole_number(k, "n_neighbors"))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest fitted items, ordered by distance and then by position.

        Parameters
        ----------
        X
            The queries. By default each fitted item, which is then not its own neighbor.
        n_neighbors
            By default, the estimator's own.

        Returns
        -------
        distances, indices : arrays of shape (n_queries, n_neighbors)
            Only `indices` unless `return_distance`.
        """
        return _arrays(self._neighborhoods(X, n_neighbors), return_distance)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return `kneighbors` as a CSR graph of ones, or with ``mode="distance"`` of distances."""
        arguments.MODE.check("mode", mode)
        return self._neighborhoods(X, n_neighbors).to_graph(mode, self.n_samples_fit_)


class RadiusNeighborsBase(NeighborsBase):
    """Searches by radius."""

    radius: float

    def _neighborhoods(self, X: Any, radius: Any = None) -> Neighborhoods:
        return self._search(X, radius=self.radius if radius is None else radius)

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the fitted items at `radius` or nearer, ordered by distance and then by position.

        Parameters
        ----------
        X
            The queries. By default each fitted item, which is then not its own neighbor.
        radius
            A number, or one for each query. By default, the estimator's own.
        sort_results
            Has no effect: the results are always sorted.

        Returns
        -------
        distances, indices : arrays that hold an array for each query
            Only `indices` unless `return_distance`.
        """
        return _arrays(RadiusNeighborsBase._neighborhoods(self, X, radius), return_distance)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return `radius_neighbors` as a CSR graph of ones, or of distances, by `mode`."""
        arguments.MODE.check("mode", mode)
        found = RadiusNeighborsBase._neighborhoods(self, X, radius)
        return found.to_graph(mode, self.n_samples_fit_)


def _fitted_source(X: Any) -> tuple[Any, Any, dict[str, Any]] | None:
    """Return the items, metric and parameters of a fitted estimator or of scikit-learn's trees."""
    if isinstance(X, NeighborsBase):
        return X._fitted_items(), X.effective_metric_, X.effective_metric_params_
    if isinstance(X, BaseEstimator) and hasattr(X, "_fit_X"):
        metric, params = names.effective_metric(
            X.effective_metric_, None, X.effective_metric_params_
        )
        return X._fit_X, metric, params
    if isinstance(X, (BallTree, KDTree)):
        # A tree shows its metric nowhere else.
        metric = next(part for part in X.__getstate__() if isinstance(part, DistanceMetric))
        is_default = type(metric) is type(DistanceMetric.get_metric("euclidean"))
        return np.asarray(X.data), "euclidean" if is_default else metric, {}
    return None


def _arrays(found: Neighborhoods, return_distance: bool) -> Any:
    indices: np.ndarray = found.in_rows(found.ids)
    return (found.in_rows(found.distances), indices) if return_distance else indices
