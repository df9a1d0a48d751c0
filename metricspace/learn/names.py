"""Translates scikit-learn's ways of naming a metric and an algorithm into ours."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import VALID_METRICS

import metricspace as ms

BOOLEAN_METRICS = frozenset(
    {"dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule"}
)
SKLEARN_METRICS = frozenset().union(*VALID_METRICS.values(), BOOLEAN_METRICS)

_NORMS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
_POWERS = {"cityblock": 1, "l1": 1, "l2": 2} | {name: p for p, name in _NORMS.items()}
_SYNONYMS = {"infinity": "chebyshev", "sokalmichener": "rogerstanimoto"}
_TREES = {"kd_tree": "kdtree", "ball_tree": "balltree"}


def effective_metric(
    metric: Any, p: float | None, metric_params: Mapping[str, Any] | None
) -> tuple[Any, dict[str, Any]]:
    """Return what scikit-learn calls the effective metric and its parameters."""
    params = dict(metric_params or {})
    if not isinstance(metric, str) or metric not in ("minkowski", "p"):
        return metric, params
    if "p" in params and p is not None:
        message = "Parameter p is found in metric_params, so the estimator's own p is ignored."
        warnings.warn(message, SyntaxWarning, stacklevel=2)
    p, weights = params.pop("p", 2 if p is None else p), params.pop("w", None)
    if weights is None and not params and p in _NORMS:
        return _NORMS[p], params
    return "minkowski", {**params, "p": p, "w": weights}


def make_metric(metric: Any, params: dict[str, Any]) -> ms.Metric:
    """Return the `Metric` for an effective metric and its parameters."""
    if isinstance(metric, str):
        return _named_metric(_SYNONYMS.get(metric, metric), dict(params))
    if isinstance(metric, (ms.Metric, DistanceMetric)) and params:
        raise ms.InvalidValueError("a metric object has its own parameters; omit metric_params")
    if isinstance(metric, DistanceMetric):
        return _from_pairwise(metric.pairwise)
    if params and callable(metric):
        return ms.Metric(_WithKeywords(metric, params), params=params)
    return ms.as_metric(metric)


def _named_metric(name: str, params: dict[str, Any]) -> ms.Metric:
    if name == "pyfunc" and "func" in params:
        return make_metric(params.pop("func"), params)
    if (weights := params.pop("w", None)) is not None:
        params["w"] = weights
        if name in _POWERS:
            name, params = "minkowski", {"p": _POWERS[name], **params}
    if name == "mahalanobis" and "V" in params:
        params["VI"] = np.linalg.inv(params.pop("V"))
    only_scipy_weighs = weights is not None and name != "minkowski"
    if name in SKLEARN_METRICS - {"pyfunc"} and (
        only_scipy_weighs or name not in ms.list_metrics()
    ):
        pairwise = functools.partial(_scipy_pairwise, name, params)
        return _from_pairwise(pairwise, name=name, version=1, params=params)
    return ms.get_metric(name, **params)


class _WithKeywords:
    """A function with some arguments bound.

    Like a bound method it names the function as ``__func__``, by which a cache knows it again in
    the next fit. A new ``functools.partial`` would be a stranger each time.
    """

    def __init__(self, function: Callable[..., float], keywords: dict[str, Any]) -> None:
        self.__func__, self._keywords = function, keywords
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, query: Any, item: Any) -> float:
        return self.__func__(query, item, **self._keywords)


def _scipy_pairwise(name: str, params: dict[str, Any], queries: Any, items: Any) -> np.ndarray:
    distances = cdist(queries, items, name, **params)
    # SciPy divides 0 by 0 for two rows that are all false.
    return np.nan_to_num(distances) if name in BOOLEAN_METRICS else distances


def _from_pairwise(pairwise: Callable[[Any, Any], np.ndarray], **declarations: Any) -> ms.Metric:
    distances, declarations["geometry"] = _Pairwise(pairwise), "symmetric"
    return ms.Metric(distances.one, vectorized=distances.many, kind="vector", **declarations)


class _Pairwise:
    """The distances of a function that measures two tables of rows against each other."""

    def __init__(self, pairwise: Callable[[Any, Any], np.ndarray]) -> None:
        self._pairwise = pairwise

    def one(self, query: Any, item: Any) -> float:
        return float(self.many(query, [item])[0])

    def many(self, query: Any, items: Any) -> np.ndarray:
        return self._pairwise(np.array([query]), np.asarray(items))[0]


def is_bare_function(metric: Any) -> bool:
    """Tell whether `metric` is a function as scikit-learn takes one, with nothing declared."""
    if isinstance(metric, str):
        return metric == "pyfunc"
    return callable(metric) and not isinstance(metric, ms.Metric)


def algorithms_to_try(algorithm: Any, leaf_size: int, metric: Any, items: Any) -> list[Any]:
    """Return the algorithm to use, and then the one to use if that cannot serve the metric.

    No answer depends on the algorithm, so whatever scikit-learn accepts is accepted here.
    """
    if not isinstance(algorithm, str):
        return [algorithm]
    if algorithm == "brute":
        # scikit-learn's brute force is its fast path in high dimensions; a plain scan is not ours.
        return ["auto" if isinstance(metric, (str, DistanceMetric)) else "full"]
    if algorithm not in _TREES:
        return [algorithm]
    tree = ms.get_algorithm(_TREES[algorithm], leaf_size=leaf_size)
    if isinstance(metric, str):
        accepted = metric in VALID_METRICS[algorithm]
    elif isinstance(metric, DistanceMetric):
        accepted = True
    else:
        accepted = algorithm == "ball_tree" and not isinstance(metric, ms.Metric)
    return [tree, "auto"] if accepted or sparse.issparse(items) else [tree]
