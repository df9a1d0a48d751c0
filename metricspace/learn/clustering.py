"""`DBSCAN` over any items."""

from __future__ import annotations

import functools
from typing import Any, Self

import attrs
import numpy as np
from sklearn.base import ClusterMixin
from sklearn.cluster import DBSCAN as PrecomputedDBSCAN
from sklearn.utils.validation import check_array

import metricspace as ms
from metricspace.learn import inputs, names
from metricspace.learn.arguments import as_our_errors
from metricspace.learn.base import IndexEstimator
from metricspace.learn.density import Clustering


class DBSCAN(ClusterMixin, IndexEstimator):
    """Clusters any kind of item by density, in memory that is linear however dense they are.

    The distance must be symmetric. A bare function is taken to be, as in scikit-learn, and is
    called once for a pair; a `Metric` must declare it.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighborhood, inclusive.
    min_samples : int, default=5
        The items, or their total weight, that make a neighborhood dense. Its center counts.
    {shared}

    Attributes
    ----------
    labels_ : array
        Each item's cluster, from 0, or -1 for noise.
    core_sample_indices_ : array
        The items whose neighborhoods are dense.
    components_ : array, sparse matrix or list
        Those items themselves.

    Examples
    --------
    >>> DBSCAN(1, min_samples=2, metric="levenshtein").fit_predict(["cat", "dog", "cot"]).tolist()
    [0, -1, 0]
    """

    eps: float
    min_samples: int

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: Any = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the items `X`. A weight may be negative, and `y` is ignored."""
        items = self._read_training(X)
        weights = _read_weights(sample_weight, inputs.size(items))
        if self._is_precomputed:
            # The distances are in memory already, so there is nothing to save.
            model = PrecomputedDBSCAN(
                self.eps, min_samples=self.min_samples, metric="precomputed", n_jobs=self.n_jobs
            ).fit(items, sample_weight=weights)
            cores, labels = model.core_sample_indices_, model.labels_
        else:
            cores, labels = self._cluster(self._searchable(items), weights)
        self.core_sample_indices_, self.labels_ = cores, labels
        self.components_ = inputs.unwrapped(inputs.take(items, cores))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Cluster the items `X`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _cluster(self, items: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        metric = self._make_metric()
        if names.is_bare_function(self.metric):
            metric = attrs.evolve(metric, geometry="symmetric")
        index = self._make_index(items, metric)
        if not ms.reaches(index.metric.pruning_geometry, "symmetric"):
            raise ms.GeometryError(
                f"DBSCAN needs a symmetric distance. If {metric.label} is one, declare it: "
                "ms.Metric(distance, geometry='symmetric')"
            )
        # Indexes of some of the items must use what the metric learned from all of them.
        make_index = functools.partial(self._make_index, metric=index.metric)
        return Clustering(items, weights, self.eps, self.min_samples, index, make_index).run()


def _read_weights(sample_weight: Any, count: int) -> np.ndarray:
    given = 1.0 if sample_weight is None else sample_weight
    with as_our_errors():
        weights = check_array(
            np.full(count, given) if np.isscalar(given) else given,
            ensure_2d=False,
            dtype=np.float64,
            input_name="sample_weight",
        )
    if weights.shape != (count,):
        raise ms.InvalidValueError(f"sample_weight has shape {weights.shape}, not {(count,)}")
    if not weights.any():
        raise ms.InvalidValueError("Sample weights must contain at least one non-zero number")
    return weights
