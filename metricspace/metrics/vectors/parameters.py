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
_THIN = 1e-6
"""Beside the widest direction, a narrower one may be nothing but rounding."""
_THINNEST = 1e-12
"""A narrower one would leave distances fewer than four digits."""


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


def _medians(rows: np.ndarray) -> np.ndarray:
    return np.quantile(rows, 0.5, axis=0, method="nearest")


def _deviations(rows: np.ndarray) -> np.ndarray:
    """Return rows whose squares add up to the sample variance; exactly 0 in a constant column."""
    moved = rows - _medians(rows[:: len(rows) // 64 + 1])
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
    # Moving each column by one of its values keeps a large offset out of the sums.
    first = matrix[:1].toarray().reshape(-1)
    zeros, share = count - np.bincount(columns, minlength=width), 1 / max(count - 1, 1)
    moved = matrix.data - first[columns]
    means = (np.bincount(columns, moved, width) - zeros * first) / count
    stored = np.bincount(columns, share * (moved - means[columns]) ** 2, width)
    varies = (matrix.max(axis=0) - matrix.min(axis=0)).toarray().reshape(-1) > 0
    return _usable(stored + share * zeros * (first + means) ** 2, varies)


def _require_more(items: Any, too_few: int, what: str, parameter: str) -> None:
    if len(items) <= too_few:
        raise ms.InvalidValueError(
            f"learning {what} takes more than {too_few} items, and the index starts with "
            f"{len(items)}; start with more, or give {parameter}="
        )


def whitening_of(items: Any) -> np.ndarray:
    """Return a square ``R`` such that ``R @ R.T`` is the sample covariance's (pseudo-)inverse.

    The covariance itself is never formed: beside one far row, its squares would lose the others.
    """
    rows = _rows(items)
    width, deviations = rows.shape[1], _deviations(rows)
    _require_more(items, width, "a covariance", "VI")
    varies = deviations.any(axis=0)
    spreads = np.sqrt(_usable(np.einsum("ij,ij->j", deviations, deviations), varies))
    # On correlations, what counts as thin does not depend on the columns' units.
    deviations /= spreads
    sizes, axes = _singular(deviations)
    rank = int(np.count_nonzero(sizes > _THIN * sizes[0]))
    if rank < varies.sum():
        rank = max(rank, _rank(rows[:, varies]))
    if rank and sizes[rank - 1] < _THINNEST * sizes[0]:
        raise ms.BadItem(
            int(np.abs(deviations @ axes[0]).argmax()),
            "lies too far out, beside the items' narrowest direction, for a float64 to invert "
            "their covariance; if it stands for a missing value, leave it out, or else give VI=",
        )
    root = np.zeros((width, width))
    root[varies, :rank] = (axes[:rank].T / sizes[:rank] / spreads[:, None])[varies]
    return root


def _singular(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values of a tall matrix, falling, and the axis of each as a row."""
    return np.linalg.svd(np.linalg.qr(rows, "r"))[1:]


def _rounding(rows: np.ndarray) -> np.ndarray:
    """Return each column's relative rounding: float32's, if its values must have come from one."""
    with np.errstate(over="ignore"):
        coarse = (rows == rows.astype(np.float32)).all(axis=0) & (rows % 1).any(axis=0)
    return np.where(coarse, np.finfo(np.float32).eps, np.finfo(np.float64).eps)


def _rank(rows: np.ndarray) -> int:
    """Count the directions in which rows vary by more than their rounding.

    Scaling a row's or a column's differences keeps the rank, so far rows are first pulled in.
    """
    gaps = np.abs(rows - _medians(rows))
    units = np.array([np.median(column[column > 0]) for column in gaps.T])
    central = rows[(gaps / units).max(axis=1).argmin()]
    moved = (rows - central) / units
    lengths = np.abs(moved).max(axis=1, initial=1.0, keepdims=True)
    sizes, axes = _singular(moved / lengths)
    errors = _rounding(rows) * (np.abs(rows) + np.abs(central)) / units / lengths
    # The second term allows for rounding that the values no longer show, as after centering.
    noise = np.abs(axes) @ np.linalg.norm(errors, axis=0) + _THINNEST * sizes[0]
    return int(np.count_nonzero(sizes > np.minimum(4 * noise, _THIN * sizes[0])))


def center_of(items: Any, width: int | None) -> np.ndarray:
    """Return the medians of columns that lie far from 0 for their spread, and 0 for the rest."""
    rows = _rows(items, width)
    low, middle, high = np.quantile(rows, [0.25, 0.5, 0.75], axis=0, method="nearest")
    sizes = np.abs(middle)
    # Subtracting the median would round away any value that is much smaller.
    harmless = ((np.abs(rows) * _FAR_OFF > sizes) | (rows == 0)).all(axis=0)
    return np.where((sizes > _FAR_OFF * (high - low)) & harmless, middle, 0.0)


def checked_root(value: Any, precision: np.ndarray | None) -> np.ndarray:
    root = finite_array("root", value, 2)
    if precision is not None and root.shape == precision.shape:
        spreads = np.sqrt(np.abs(np.diagonal(precision)))
        if (np.abs(root @ root.T - precision) <= 1e-9 * np.outer(spreads, spreads)).all():
            return root
    raise ms.InvalidValueError("root needs a VI that equals root @ root.T")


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
