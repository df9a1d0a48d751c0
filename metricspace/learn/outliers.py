"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

import metricspace as ms
from metricspace.learn.base import KNeighborsBase
from metricspace.learn.precomputed import search_table

# These three are scikit-learn's, so that the scores and the verdicts are too.
_LEAST_REACH = 1e-10
_AUTOMATIC_OFFSET = -1.5
_SUSPECT_FACTOR = 1e7


def _needs_novelty(wanted: bool) -> Callable[[Any], Any]:
    def check(estimator: LocalOutlierFactor) -> bool:
        if bool(estimator.novelty) != wanted:
            use = "new items" if wanted else "the training items"
            raise AttributeError(f"this method judges {use}, and needs novelty={wanted}")
        return True

    return available_if(check)


class LocalOutlierFactor(OutlierMixin, KNeighborsBase):
    """Finds items, of any kind, that lie in sparser surroundings than their neighbors do.

    Parameters
    ----------
    n_neighbors : int, default=20
    contamination : "auto" or float, default="auto"
        The share of the training items that are outliers, up to 0.5. With ``"auto"``, an outlier
        is an item whose factor is above 1.5.
    novelty : bool, default=False
        Judge new items, by `predict`, `decision_function` and `score_samples`, rather than the
        training items, by `fit_predict`.
    {shared}

    Attributes
    ----------
    negative_outlier_factor_ : array
        Near -1 for an ordinary training item, and lower for an outlier.
    offset_ : float
        Scores below this are outliers.
    n_neighbors_ : int
        `n_neighbors`, or as many as there are.
    """

    contamination: Any
    novelty: bool

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: Any = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None) -> Self:
        """Store the items `X` and score them. `y` is ignored."""
        self._fit_index(self._read_training(X))
        count = self.n_samples_fit_
        if ms.whole_number(self.n_neighbors, "n_neighbors") > count:
            message = (
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples"
            )
            warnings.warn(f"{message} ({count}); all the others are used.", stacklevel=2)
        self.n_neighbors_ = max(1, min(self.n_neighbors, count - 1))
        distances, ids = self.kneighbors(n_neighbors=self.n_neighbors_)
        self._radii = distances[:, -1].copy()
        if np.isinf(self._radii).any():
            raise ms.InvalidValueError(
                f"item {self._radii.argmax()} has fewer than {self.n_neighbors_} neighbors at a "
                "finite distance, so it has no density; lower n_neighbors"
            )
        self._widen_crowded(distances, ids)
        self._densities = 1.0 / self._mean_reach(distances, ids)
        scores = self.negative_outlier_factor_ = self._scores(distances, ids)
        if self.contamination == "auto":
            self.offset_ = _AUTOMATIC_OFFSET
        else:
            self.offset_ = np.percentile(scores, 100.0 * self.contamination)
        if scores.min() < -_SUSPECT_FACTOR and not self.novelty:
            message = "Duplicate values are leading to incorrect results; raise n_neighbors."
            warnings.warn(message, stacklevel=2)
        return self

    def _refuse_signed(self, metric: ms.Metric) -> None:
        if metric.signed:
            raise ms.InvalidValueError(
                f"a density needs distances from 0 up, and those of {metric.label} may be negative"
            )

    def _widen_crowded(self, distances: np.ndarray, ids: np.ndarray) -> None:
        """Give an item whose neighbors are all its own copies the paper's k-distinct-distance.

        That is the distance to the k-th nearest other place. Its radius of 0 would make it
        infinitely dense, and everything near it an outlier.
        """
        if not len(crowded := np.flatnonzero(self._radii == 0)):
            return
        everyone = np.arange(len(ids))
        firsts = np.where(distances[:, 0] == 0, np.minimum(everyone, ids[:, 0]), everyone)
        places, place_of = np.unique(firsts[crowded], return_inverse=True)
        are_firsts, k = firsts == everyone, self.n_neighbors_ + 1
        if self.index_ is None:
            table = self._distances[places][:, np.flatnonzero(are_firsts)]
            found: Any = search_table(table, None, np.inf, skip_diagonal=False)
        else:
            queries = [self.index_[id] for id in places.tolist()]
            found = self.index_.nearest_batch(
                queries, k, where=are_firsts, max_calls=self.max_calls
            )
        rows = np.split(found.distances, found.offsets[1:-1])
        apart = [row[(row > 0) & (row < np.inf)][: k - 1] for row in rows]
        self._radii[crowded] = np.array([row.max(initial=0.0) for row in apart])[place_of]

    def _mean_reach(self, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return np.maximum(distances, self._radii[ids]).mean(axis=1) + _LEAST_REACH

    def _scores(self, distances: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return -self._densities[ids].mean(axis=1) * self._mean_reach(distances, ids)

    def _verdicts(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores < self.offset_, -1, 1)

    @_needs_novelty(False)
    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return -1 for each outlier in `X` and 1 for the rest."""
        return self._verdicts(self.fit(X).negative_outlier_factor_)

    @_needs_novelty(True)
    def predict(self, X: Any = None) -> np.ndarray:
        """Return -1 for each outlier in `X` and 1 for the rest."""
        return self._verdicts(self.score_samples(X))

    @_needs_novelty(True)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return `score_samples`, shifted so that outliers are below 0."""
        return self.score_samples(X) - self.offset_

    @_needs_novelty(True)
    def score_samples(self, X: Any) -> np.ndarray:
        """Return the negative outlier factor of each of `X`."""
        self._require_fitted()
        return self._scores(*self.kneighbors(X, self.n_neighbors_))
