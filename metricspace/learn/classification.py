"""Classifiers: the neighbors vote."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

import metricspace as ms
from metricspace.learn import inputs
from metricspace.learn.arguments import as_our_errors
from metricspace.learn.base import KNeighborsBase, NeighborsBase, RadiusNeighborsBase
from metricspace.learn.neighborhoods import NO_WINNER, Neighborhoods, Weights


class _Classifier(MultiOutputMixin, ClassifierMixin, NeighborsBase):
    weights: Weights
    tie_break: str

    def fit(self, X: Any, y: Any) -> Self:
        """Store the items `X` and their labels `y`, which may have a column for each output."""
        items = self._read_training(X)
        self._fit_labels(inputs.read_targets(self, y, inputs.size(items)))
        self._fit_index(items)
        return self

    def _fit_labels(self, labels: np.ndarray) -> None:
        if labels.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; use ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
            labels = labels.ravel()
        with as_our_errors():
            check_classification_targets(labels)
        columns = labels.reshape(len(labels), -1).T
        self._classes = [np.unique(column) for column in columns]
        self._codes = list(map(np.searchsorted, self._classes, columns))
        self.outputs_2d_ = labels.ndim == 2
        self.classes_ = self._classes if self.outputs_2d_ else self._classes[0]

    def predict(self, X: Any) -> np.ndarray:
        """Return a label for each query; with None, for each fitted item from the others."""
        columns = []
        for output, (winners, _) in enumerate(self._votes(X, with_shares=False)):
            column = self._classes[output][winners]
            if (undecided := winners == NO_WINNER).any():
                column[undecided] = self._label_without_votes(output, undecided)
            columns.append(column)
        return np.stack(columns, axis=1) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of each query's votes; a list of them for several outputs."""
        tables = []
        for output, (winners, shares) in enumerate(self._votes(X, with_shares=True)):
            if (undecided := winners == NO_WINNER).any():
                label = self._label_without_votes(output, undecided)
                shares[undecided] = self._classes[output] == label
            tables.append(shares)
        return tables if self.outputs_2d_ else tables[0]

    def _votes(self, X: Any, *, with_shares: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        found = self._neighborhoods(X)
        return self._count(found, found.weights(self.weights), with_shares)

    def _count(
        self, found: Neighborhoods, weights: np.ndarray, with_shares: bool
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        nearest = self.tie_break == "nearest"
        return [
            found.vote(
                codes, len(classes), weights, prefer_nearest=nearest, with_shares=with_shares
            )
            for classes, codes in zip(self._classes, self._codes, strict=True)
        ]

    def _label_without_votes(self, output: int, undecided: np.ndarray) -> Any:
        """Return the label for the queries in the mask `undecided`, or raise."""
        raise ms.InvalidValueError(
            f"All neighbors of some sample are getting zero weights (query {undecided.argmax()}); "
            "change weights so that each query has a vote"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsClassifier(_Classifier, KNeighborsBase):
    """Classifies any kind of item by a vote of its nearest neighbors.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        ``"distance"`` weighs a vote by the inverse of its distance, and lets exact matches alone
        decide. A function takes an array of distances and returns one of weights.
    tie_break : {"label", "nearest"}, default="label"
        Who wins a split vote: the label that sorts first, as in scikit-learn, or the one with the
        nearest neighbor, so that renaming the labels changes nothing.
    {shared}

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
    index_ : Index
    effective_metric_, effective_metric_params_, n_samples_fit_, outputs_2d_
        As in scikit-learn; for tables, also ``n_features_in_`` and ``feature_names_in_``.

    Examples
    --------
    >>> model = KNeighborsClassifier(1, metric="levenshtein")
    >>> model.fit(["cat", "cart", "dog"], ["pet", "thing", "pet"]).predict(["carts"]).tolist()
    ['thing']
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
        tie_break: str = "label",
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
        recall: float | None = None,
        max_calls: int | None = None,
    ) -> None:
        self._store(locals())


class RadiusNeighborsClassifier(_Classifier, RadiusNeighborsBase):
    """Classifies any kind of item by a vote of the neighbors within a radius.

    Parameters
    ----------
    radius : float, default=1.0
    weights, tie_break
        As for `KNeighborsClassifier`. A function gets an array that holds an array for each query.
    outlier_label : label, list of labels or "most_frequent", optional
        For a query with no neighbors, which is otherwise an error. A list has one for each output.
    {shared}

    Attributes
    ----------
    outlier_label_ : list or None
        The rest are those of `KNeighborsClassifier`.
    """

    outlier_label: Any

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Weights = "uniform",
        algorithm: Any = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "label",
        cache: ms.DistanceCache | bool | None = None,
        executor: Any = None,
    ) -> None:
        self._store(locals())

    def _fit_labels(self, labels: np.ndarray) -> None:
        super()._fit_labels(labels)
        given, count = self.outlier_label, len(labels)
        if given is None:
            self.outlier_label_ = None
        elif isinstance(given, str) and given == "most_frequent":
            everyone = Neighborhoods(np.zeros(count), np.arange(count), np.array([0, count]))
            votes = zip(self._classes, self._count(everyone, np.ones(count), False), strict=True)
            self.outlier_label_ = [classes[winners[0]] for classes, (winners, _) in votes]
        else:
            is_list = np.iterable(given) and not isinstance(given, str)
            self.outlier_label_ = list(given) if is_list else [given] * len(self._classes)
            self._check_outlier_labels(self.outlier_label_)

    def _check_outlier_labels(self, labels: list[Any]) -> None:
        if len(labels) != len(self._classes):
            raise ms.InvalidValueError(
                f"The length of outlier_label {labels} is inconsistent with the output length "
                f"{len(self._classes)}"
            )
        for classes, label in zip(self._classes, labels, strict=True):
            if np.ndim(label):
                raise ms.InvalidTypeError(f"outlier_label is supposed to be a scalar, not {label}")
            both_text = classes.dtype.kind == "U" and isinstance(label, str)
            if not both_text and np.append(classes, label).dtype != classes.dtype:
                raise ms.InvalidTypeError(
                    f"The dtype of outlier_label {label!r} is inconsistent with classes {classes}"
                )
        # Predictions take their dtype from these, and a longer label must not be cut short.
        self._classes = [np.append(*pair)[:-1] for pair in zip(self._classes, labels, strict=True)]

    def _label_without_votes(self, output: int, undecided: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            raise ms.InvalidValueError(
                f"No neighbors found for test samples {np.flatnonzero(undecided)}, or none with "
                "any weight; use a larger radius, or give an outlier_label"
            )
        label = self.outlier_label_[output]
        if label not in self._classes[output]:
            message = f"Outlier label {label} is not in training classes; its probabilities are 0."
            warnings.warn(message, stacklevel=3)
        return label
