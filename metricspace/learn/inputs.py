"""Reads the ``X`` and ``y`` that estimators are given.

``X`` is a *table* of numbers, validated as scikit-learn does, if scikit-learn could have taken it
with the same metric. Anything else is a collection of items, which the metric judges.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_array, check_non_negative, validate_data

import metricspace as ms
from metricspace.learn.arguments import as_our_errors
from metricspace.learn.names import BOOLEAN_METRICS, SKLEARN_METRICS, is_bare_function

_ALSO_FOR_ITEMS = frozenset({"dice", "hamming", "jaccard"})
_CELL_TYPES = {"string": (str,), "set": (set, frozenset)}
_EXACT_IN_FLOAT = 2**53
_WRONG_METRIC = (
    "This metric takes rows of numbers. For other items, name one that suits them, such as "
    "metric='levenshtein' for strings or metric='jaccard' for sets. "
)


@attrs.frozen(kw_only=True)
class Table:
    """How a fitted estimator reads rows of numbers."""

    dtype: Any = None
    """What to convert them to, if anything."""
    finite: bool | str = True
    """As scikit-learn's ``ensure_all_finite``."""
    precomputed: bool = False
    rounds: bool = False
    """Whether integers too large for a float64 become the nearest one, as in scikit-learn."""

    def read(self, estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
        X = _for_sklearn(X)
        rows = None if reset else self._plainly_valid(estimator, X)
        if rows is None:
            rows = self._validated(estimator, X, reset)
        if self.precomputed:
            with as_our_errors():
                check_non_negative(rows, "X, a table of precomputed distances")
        if self.rounds and not sparse.issparse(rows):
            rows = _as_floats(X, rows)
        if self.dtype is None:
            return rows
        converted = rows.astype(self.dtype, copy=False)
        if self.dtype is bool and (converted != rows).sum():
            message = "Data was converted to boolean for this metric; give sets of items as sets."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        return converted

    def _plainly_valid(self, estimator: BaseEstimator, X: Any) -> np.ndarray | None:
        """Return queries that need no validation, which takes longer than searching for a few."""
        if hasattr(estimator, "feature_names_in_"):
            if table_names(X) != tuple(estimator.feature_names_in_.tolist()):
                return None
        elif type(X) not in (np.ndarray, list):
            return None
        rows = _as_numbers(X)
        if rows is None or not len(rows) or rows.shape[1] != estimator.n_features_in_:
            return None
        return rows if rows.dtype.kind != "f" or np.isfinite(rows).all() else None

    def _validated(self, estimator: BaseEstimator, X: Any, reset: bool) -> Any:
        if self.precomputed and sparse.issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise ms.InvalidTypeError(
                f"a sparse graph in {X.format} format is not supported, because it cannot tell a "
                "distance of 0 from a missing one; use csr"
            )
        with as_our_errors(_WRONG_METRIC if _starts_with_object(X) else ""):
            return validate_data(
                estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=self.finite
            )


def table_names(X: Any) -> tuple[Any, ...] | None:
    """Return the names of the columns of a table, or of a list of records."""
    if isinstance(X, (list, tuple)):
        return ms.column_names(X[0]) if X and not ms.is_table(X[0]) else None
    return ms.column_names(X) if ms.is_table(X) else None


def _for_sklearn(X: Any) -> Any:
    """Return `X` itself, or as an array if it is a table of a kind that scikit-learn misreads."""
    is_known = type(X) is not ms.Frame and len(getattr(X, "shape", ())) == 2
    return X if is_known or table_names(X) is None else ms.as_table(X, "X").rows().values


def _as_floats(X: Any, rows: np.ndarray) -> np.ndarray:
    """Round large integers, such as timestamps, unless distinct ones would then be equal."""
    has_integers = rows.dtype.kind in "iu" or (rows.dtype.kind == "f" and X is not rows)
    if not has_integers or not (large := (abs(rows) >= _EXACT_IN_FLOAT).any(axis=0)).any():
        return rows
    floats, given = rows.astype(np.float64), ms.as_table(X if hasattr(X, "shape") else list(X), "X")
    for place in np.flatnonzero(large).tolist():
        name = given.names[place]
        if len(set(given[name].values.tolist())) > len(set(floats[:, place].tolist())):
            raise ms.InvalidValueError(
                f"the column {name!r} of X has distinct integers that are one float64; subtract "
                "an offset from it, or convert it to float to accept the rounding"
            )
    return floats


def choose_table(metric: Any, params: Mapping[str, Any], X: Any) -> Table | None:
    """Return how to read `X` and later queries as tables, or None if they are items."""
    if is_precomputed(metric, params):
        return Table(precomputed=True)
    if is_bare_function(metric):
        rows = X.tocsr().data if sparse.issparse(X) else _as_numbers(X)
        if rows is None or (isinstance(X, (list, tuple)) and isinstance(X[0], tuple)):
            return None
        exact = rows.dtype.kind not in "iu" or np.all(abs(rows) < _EXACT_IN_FLOAT)
        # The function decides what NaN means.
        return Table(dtype=np.float64 if exact else None, finite=False)
    if isinstance(metric, DistanceMetric):
        return Table(dtype=np.float64)
    if not isinstance(metric, str) or metric not in SKLEARN_METRICS - {"precomputed"}:
        return None
    if metric in _ALSO_FOR_ITEMS and not sparse.issparse(X) and _as_numbers(X) is None:
        return None
    return Table(
        dtype=bool if metric in BOOLEAN_METRICS else None,
        finite="allow-nan" if metric == "nan_euclidean" else True,
        rounds=metric not in _ALSO_FOR_ITEMS,
    )


def is_precomputed(metric: Any, params: Mapping[str, Any] | None) -> bool:
    """Tell whether ``X`` holds distances. With parameters, the name is that of our own metric."""
    return isinstance(metric, str) and metric == "precomputed" and not params


def choose_adapter(kind: str, items: Any) -> Callable[[Any], Any] | None:
    """Return what to make of each item and query, for a metric of this `kind`, if anything.

    scikit-learn's habit is to give strings as a table of one column, whose rows a string metric
    would take for sentences of one word. Baskets come as lists of different lengths.
    """
    cell_types = _CELL_TYPES.get(kind)
    if cell_types is None or isinstance(items, ms.SparseRows):
        return None
    if all(isinstance(_only_cell(item), cell_types) for item in items):
        return _only_cell
    are_lists = kind == "set" and all(isinstance(item, (list, tuple)) for item in items)
    return _members if are_lists and len(set(map(len, items))) > 1 else None


def _only_cell(item: Any) -> Any:
    return item[0] if isinstance(item, (list, tuple, np.ndarray)) and len(item) == 1 else item


def _members(item: Any) -> Any:
    with as_our_errors():
        return frozenset(item) if isinstance(item, (list, tuple, np.ndarray)) else item


def read_items(estimator: BaseEstimator, X: Any, *, reset: bool, fields: bool) -> Any:
    """Return `X` as a collection. Its columns are recorded, but only the metric enforces them."""
    if isinstance(X, Mapping):
        raise ms.InvalidTypeError("X must be a collection of items, not a mapping")
    items = ms.as_collection(X, "X", own=False, fields=fields)
    if not len(items):
        raise ms.InvalidValueError(f"X has 0 samples; {type(estimator).__name__} needs at least 1")
    if reset and len(getattr(X, "shape", ())) == 2:
        with as_our_errors():
            validate_data(estimator, X, y=(), skip_check_array=True)
    return items


def read_targets(estimator: BaseEstimator, y: Any, count: int) -> np.ndarray:
    """Return a finite 1-D or 2-D array, with a row for each of `count` items."""
    if y is None:
        name = type(estimator).__name__
        raise ms.InvalidValueError(f"{name} requires y to be passed, but the target y is None")
    with as_our_errors():
        dense = y.toarray() if sparse.issparse(y) else y
        targets = check_array(dense, ensure_2d=False, dtype=None, input_name="y")
    if len(targets) != count:
        raise ms.InvalidValueError(
            f"Found input variables with inconsistent numbers of samples: {[count, len(targets)]}"
        )
    return targets


def take(items: Any, ids: np.ndarray) -> Any:
    """Return some items of a table or a collection."""
    return [items[id] for id in ids.tolist()] if isinstance(items, list) else items[ids]


def unwrapped(items: Any) -> Any:
    """Return a collection as a plain array, sparse matrix or list."""
    if isinstance(items, ms.Frame):
        return items.values
    return items.matrix if isinstance(items, ms.SparseRows) else items


def with_zeros_directed(rows: Any, as_queries: bool) -> Any:
    """Add two axes to a table: one for stored rows of zeros to point along, one for such queries.

    Our cosine refuses a zero vector, and scikit-learn's puts it at distance 1 from everything.
    So do these axes, to which every other row is at right angles.
    """
    axes = np.zeros((rows.shape[0], 2), rows.dtype)
    axes[:, int(as_queries)] = np.ravel((rows != 0).sum(axis=1)) == 0
    if sparse.issparse(rows):
        return sparse.hstack([rows, sparse.csr_matrix(axes)], "csr")
    return np.hstack([rows, axes])


def size(items: Any) -> int:
    return items.shape[0] if sparse.issparse(items) else len(items)


def _as_numbers(X: Any) -> np.ndarray | None:
    """Return `X` as a 2-D array of numbers, if it is one."""
    if isinstance(X, (list, tuple)):
        if not X or not isinstance(X[0], (list, tuple, np.ndarray)):
            return None
    elif not hasattr(X, "__array__"):
        return None
    elif ms.is_table(X) and not isinstance(X, np.ndarray):
        rows = ms.as_table(X, "X").rows().values
        return rows if rows.dtype.kind in "biuf" else None
    try:
        rows = np.asarray(X)
        if rows.dtype == object and rows.ndim == 2:
            rows = np.array(rows.tolist())
    except ValueError:
        return None
    return rows if rows.ndim == 2 and rows.dtype.kind in "biuf" else None


def _starts_with_object(X: Any) -> bool:
    first = next(iter(X), 0) if isinstance(X, (list, tuple)) or getattr(X, "ndim", 0) == 1 else 0
    return isinstance(first, (str, bytes, set, frozenset, Mapping))
