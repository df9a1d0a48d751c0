"""Regressors: the neighbors' mean, or a model that is fitted on them."""

from __future__ import annotations

import copy
import warnings
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import MultiOutputMixin, RegressorMixin, clone
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_array, has_fit_parameter

import metricspace as ms
from metricspace.learn import inputs
from metricspace.learn.arguments import as_our_errors
from metricspace.learn.base import KNeighborsBase, NeighborsBase, RadiusNeighborsBase
from metricspace.learn.neighborhoods import Weights


class _Regressor(MultiOutputMixin, RegressorMixin, NeighborsBase):
    weights: Weights

    def fit(self, X: Any, y: Any) -> Self:
        """Store the items `X` and their targets `y`, which may have a column for each output."""
        self._fit_targets(self._read_training(X), y)
        return self

    def _fit_targets(self, items: Any, y: Any) -> None:
        targets = inputs.read_targets(self, y, inputs.size(items))
        with as_our_errors():
            self._targets = check_array(
                targets, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="y"
            )
        self._fit_index(items)

    def predict(self, X: Any) -> np.ndarray:
        """Return a value for each query; with None, for each fitted item from the others.

        A query with no neighbors, or none with any weight, gets NaN and a warning.
        """
        predictions = self._predict(X)
        if np.isnan(predictions).any():
            message = "One or more samples have no neighbors within specified radius"
            warnings.warn(f"{message}, or none with any weight; predicting NaN.", stacklevel=2)
        return predictions.reshape(-1, *self._targets.shape[1:])

    def _predict(self, X: Any) -> np.ndarray:
        found = self._neighborhoods(X)
        targets = self._targets.reshape(self.n_samples_fit_, -1)
        return found.mean(targets, found.weights(self.weights))


class KNeighborsRegressor(_Regressor, KNeighborsBase):
    """Predicts a number for any kind of item, as the mean of its nearest neighbors' targets.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        ``"distance"`` weighs a neighbor by the inverse of its distance, and lets exact matches
        alone decide. A function takes an array of distances and returns one of weights.
    {shared}

    Attributes
    ----------
    index_ : Index
    effective_metric_, effective_metric_params_, n_samples_fit_
        As in scikit-learn; for tables, also ``n_features_in_`` and ``feature_names_in_``.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: Any = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())


class RadiusNeighborsRegressor(_Regressor, RadiusNeighborsBase):
    """Predicts a number for any kind of item, as the mean of the targets within a radius.

    Parameters
    ----------
    radius : float, default=1.0
    weights
        As for `KNeighborsRegressor`. A function gets an array that holds an array for each query.
    {shared}
    """

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: Any = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())


class LocalRegressor(_Regressor, KNeighborsBase):
    """Fits an ordinary regressor on each query's nearest neighbors, and asks it about the query.

    Parameters
    ----------
    estimator : regressor, default=LinearRegression()
        It gets the items as you gave them, so for strings it can be a pipeline that begins with a
        vectorizer. A pipeline's last step gets the weights.
    n_neighbors : int, default=10
    weights : {"distance", "uniform"} or callable, default="distance"
        As for `KNeighborsRegressor`. They are passed as ``sample_weight``, scaled to a mean of 1
        so that a penalty's strength does not depend on the unit of distance.
    {shared}
    """

    estimator: Any

    def __init__(
        self,
        estimator: Any = None,
        n_neighbors: int = 10,
        *,
        weights: Weights = "distance",
        algorithm: Any = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any) -> Self:
        """Store the items `X` and their targets `y`. The regressors are fitted by `predict`."""
        items = self._read_training(X)
        if self._is_precomputed:
            raise ms.InvalidValueError("a local model needs the items, not precomputed distances")
        with as_our_errors():
            self.estimator_ = clone(self._template)
        uniform = self.weights in (None, "uniform")
        self._is_routed = not uniform and _requests_weights(self.estimator_)
        self._weight_keyword = "sample_weight" if self._is_routed else None
        if not uniform and not self._is_routed:
            self._weight_keyword = _weight_keyword(self.estimator_)
        features = _features(X, items)
        self._features: Any = (
            list(features) if isinstance(features, list) else copy.deepcopy(features)
        )
        self._fit_targets(items, y)
        return self

    @property
    def _template(self) -> Any:
        return LinearRegression() if self.estimator is None else self.estimator

    def _predict(self, X: Any) -> np.ndarray:
        self._require_fitted()
        queries: Any = self._features if X is None else _features(X, self._read(X))
        found = self._neighborhoods(None if X is None else queries)
        if ms.is_table(queries) and ms.is_table(self._features):
            names = ms.column_names(queries) or ()
            queries = _safe_indexing(queries, list(map(names.index, self._columns or ())), axis=1)
        rows = zip(
            found.in_rows(found.ids), found.in_rows(found.weights(self.weights)), strict=True
        )
        jobs = (
            delayed(_fit_and_predict)(
                self.estimator_,
                _safe_indexing(self._features, ids),
                self._targets[ids],
                weights,
                self._weight_keyword,
                _safe_indexing(queries, [number]),
            )
            for number, (ids, weights) in enumerate(rows)
        )
        # With routing on, a pipeline would refuse weights that are addressed to one step.
        routing = {"enable_metadata_routing": self._is_routed} if self._weight_keyword else {}
        with config_context(**routing):
            return np.array(Parallel(self.n_jobs)(jobs), np.float64)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self._template)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags


def _features(X: Any, items: Any) -> Any:
    """Return `X`, which was read as `items`, in a form that a regressor takes."""
    is_data_frame = ms.is_table(X) and len(getattr(X, "shape", ())) == 2
    return X if is_data_frame else inputs.unwrapped(items)


def _requests_weights(estimator: Any) -> bool:
    """Tell whether metadata routing is on, and some part of the estimator has asked for weights."""
    is_on = get_config()["enable_metadata_routing"]
    return is_on and bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def _weight_keyword(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise ms.InvalidValueError(
            f"{type(estimator).__name__} takes no sample_weight; use weights='uniform'"
        )
    return "sample_weight"


def _fit_and_predict(
    estimator: Any,
    features: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    weight_keyword: str | None,
    query: Any,
) -> np.ndarray:
    if not weights.any():
        return np.full(targets[0].size, np.nan)
    options = {weight_keyword: weights / weights.mean()} if weight_keyword else {}
    return np.ravel(clone(estimator).fit(features, targets, **options).predict(query))
