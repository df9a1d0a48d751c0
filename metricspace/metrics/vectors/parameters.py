"""Checks the parameters of vector metrics, and learns those that come from the items."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.vectors.reading import Reader, is_sparse, width_of

_SQUARABLE = 1e152
_FAR_OFF = 1e3
_FLAT = 1e-12
"""A direction with less than this share of the variance is rounding error."""


def number_above(name: str, value: Any, low: float, *, finite: bool = True) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ms.InvalidTypeError(f"{name} must be a number, not {value!r}")
    if not float(value) > low or (finite and math.isinf(value)):
        wanted = f"{'finite and ' if finite else ''}above {low:g}"
        raise ms.InvalidValueError(f"{name} must be {wanted}, not {value!r}")
    return float(value)


def finite_array(name: str, value: Any, dimensions: int = 1) -> np.ndarray:
    """Return a copy of a row or a square matrix of finite numbers."""
    wanted = "one number for each column" if dimensions == 1 else "a square matrix of numbers"
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        raise ms.InvalidTypeError(f"{name} must be {wanted}") from None
    if array.ndim != dimensions or len(set(array.shape)) != 1 or not array.size:
        raise ms.InvalidValueError(f"{name} must be {wanted}, not of shape {array.shape}")
    if not np.isfinite(array).all():
        raise ms.InvalidValueError(f"{name} must hold no NaN or infinite value")
    return array


def _rows(items: Any, width: int | None = None) -> np.ndarray:
    if is_sparse(items):
        problem = "is sparse, and this metric would fill in its zeros; pass items.toarray()"
        raise ms.BadItem(0, problem, ms.InvalidTypeError)
    return Reader(width or width_of(items), _SQUARABLE).dense(items, np.dtype(np.float64))


def _deviations(rows: np.ndarray) -> np.ndarray:
    """Return rows whose squares add up to the sample variance; exactly 0 in a constant column."""
    moved = rows - rows[0]
    moved -= moved.mean(axis=0)
    moved /= math.sqrt(max(len(rows) - 1, 1))
    return moved


def _usable(variances: np.ndarray, varies: Any) -> np.ndarray:
    """Give constant columns a variance of 1, as scikit-learn's StandardScaler does."""
    if (faint := varies & (variances < 1e-306)).any():
        raise ms.InvalidValueError(
            f"column {faint.argmax()} varies too little for a float64 to hold its variance; "
            "scale it up"
        )
    return np.where(varies, variances, 1.0)


def variances_of(items: Any) -> np.ndarray:
    """Return each column's sample variance."""
    _require_more(items, 1, "variances", "V")
    if not is_sparse(items):
        deviations = _deviations(_rows(items))
        return _usable(np.einsum("ij,ij->j", deviations, deviations), deviations.any(axis=0))
    matrix = Reader(width_of(items), _SQUARABLE).sparse(items)
    (count, width), columns = matrix.shape, matrix.indices
    means = np.bincount(columns, matrix.data, width) / count
    zeros, share = count - np.bincount(columns, minlength=width), 1 / max(count - 1, 1)
    stored = np.bincount(columns, share * (matrix.data - means[columns]) ** 2, width)
    varies = (matrix.max(axis=0) - matrix.min(axis=0)).toarray().reshape(-1) > 0
    return _usable(stored + share * zeros * means**2, varies)


def _require_more(items: Any, too_few: int, what: str, parameter: str) -> None:
    if len(items) <= too_few:
        raise ms.InvalidValueError(
            f"learning {what} takes more than {too_few} items, and the index starts with "
            f"{len(items)}; start with more, or give {parameter}="
        )


def precision_of(items: Any) -> np.ndarray:
    """Return the inverse of the sample covariance, or its pseudo-inverse if it has none."""
    deviations = _deviations(_rows(items))
    _require_more(items, deviations.shape[1], "a covariance", "VI")
    covariance = deviations.T @ deviations
    spreads = np.sqrt(_usable(np.diagonal(covariance), deviations.any(axis=0)))
    # On correlations, what counts as flat does not depend on the columns' units.
    units = np.outer(spreads, spreads)
    return np.linalg.pinv(covariance / units, _FLAT, hermitian=True) / units


def center_of(items: Any, width: int | None) -> np.ndarray:
    """Return the medians of columns that lie far from 0 for their spread, and 0 for the rest."""
    rows = _rows(items, width)
    low, middle, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0, method="nearest")
    return np.where(np.abs(middle) > _FAR_OFF * (high - low), middle, 0.0)


def square_root(matrix: np.ndarray) -> np.ndarray:
    """Return a square ``R`` with ``R @ R.T == matrix``, by Cholesky's method with pivoting.

    Unlike LAPACK's, the result is the same on every machine, as saved tables need it to be.
    """
    diagonal = np.diagonal(matrix)
    spreads = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    rest, root = (matrix / 2 + matrix.T / 2) / np.outer(spreads, spreads), np.zeros(matrix.shape)
    for column in root.T:
        pivot = np.diagonal(rest).argmax()
        if rest[pivot, pivot] <= len(rest) * np.finfo(np.float64).eps:
            break
        column[:] = rest[pivot] / math.sqrt(rest[pivot, pivot])
        rest -= np.outer(column, column)
    if np.abs(rest).max() > 1e-6 or (diagonal < 0).any():
        raise ms.InvalidValueError("VI must be positive semidefinite, as an inverse covariance is")
    return root * spreads[:, None]
