"""Distances between rows of numbers. A name that SciPy or scikit-learn uses gives their value."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import compiled
from metricspace.metrics.vectors import distances, parameters, products, transforms
from metricspace.metrics.vectors.kernel import Recipe, vector_metric
from metricspace.metrics.vectors.named import by_column
from metricspace.metrics.vectors.reading import LARGEST

_PLAIN_NORMS = {1.0: distances.manhattan, 2.0: distances.euclidean, math.inf: distances.chebyshev}


@compiled
def _root(square: float) -> float:
    return math.sqrt(square)


@compiled
def _chord_of_cosine(distance: float) -> float:
    return math.sqrt(2.0 * distance)


@compiled
def _chord_of_angle(angle: float) -> float:
    # The sine flattens toward the antipode, so it never magnifies an error in the angle.
    return 2.0 * math.sin(0.5 * min(angle, math.pi))


def _norm(p: float, weights: np.ndarray | None, summary: str) -> ms.Metric:
    if weights is None and p in _PLAIN_NORMS:
        recipe = Recipe(_PLAIN_NORMS[p], norm=p)
    else:
        steps = 0.6 if p in _PLAIN_NORMS else 3 if p.is_integer() else 30
        width = None if weights is None else len(weights)
        recipe = Recipe(distances.minkowski, norm=p, weights=weights, width=width, term_steps=steps)
    geometry = "hilbert" if p == 2 else "metric" if p >= 1 else "symmetric"
    return vector_metric(recipe, geometry=geometry, summary=summary)


@by_column("weights", "w")
def minkowski(p: float = 2, weights: Any = None, w: Any = None) -> ms.Metric:
    """Return ``sum(weights * abs(a - b) ** p) ** (1 / p)``.

    Parameters
    ----------
    p
        Above 0, and perhaps infinite. Below 1 it is not a metric.
    weights, w
        One for each column, none negative; `w` is SciPy's name for them.
    """
    if weights is not None and w is not None:
        raise ms.InvalidValueError("minkowski takes weights or w, not both")
    if (weights := w if weights is None else weights) is not None:
        weights = parameters.finite_array("weights", weights)
        if (weights < 0).any():
            raise ms.InvalidValueError(f"weights must not be negative, and one is {weights.min()}")
    p = parameters.number_above("p", p, 0, finite=False)
    return _norm(p, weights, "The p-norm of the difference, with optional weights")


def _unfitted(name: str, needed: str, items: Any) -> ms.Kernel:
    raise ms.InvalidValueError(
        f"{name} learns {needed} from an index's items; to measure without an index, "
        f"pass it: ms.get_metric({name!r}, {needed}=...)"
    )


def _fit_seuclidean(items: Any) -> ms.Metric:
    return ms.get_metric("seuclidean", V=parameters.variances_of(items))


@by_column("V")
def seuclidean(V: Any = None) -> ms.Metric:
    """Return Euclidean distance with each column divided by its standard deviation.

    Parameters
    ----------
    V
        Each column's variance; by default, the sample variance of an index's first items.
    """
    summary = "Euclidean distance in standard deviations"
    if V is None:
        kernel = functools.partial(_unfitted, "seuclidean", "V")
        return vector_metric(kernel, geometry="hilbert", fit=_fit_seuclidean, summary=summary)
    variances = parameters.finite_array("V", V)
    if (variances < np.finfo(np.float64).tiny).any():
        raise ms.InvalidValueError(f"V must be positive, and one variance is {variances.min()}")
    return _norm(2.0, 1 / variances, summary)


def _fit_mahalanobis(
    precision: np.ndarray | None, root: np.ndarray | None, items: Any
) -> ms.Metric:
    if precision is None:
        root = parameters.whitening_of(items)
        precision = root @ root.T
    center, more = (
        parameters.center_of(items, len(precision)),
        {} if root is None else {"root": root},
    )
    return ms.get_metric("mahalanobis", VI=precision, center=center, **more)


@by_column("VI", "center")
def mahalanobis(VI: Any = None, center: Any = None, root: Any = None) -> ms.Metric:
    """Return ``sqrt((a - b) @ VI @ (a - b))``.

    Parameters
    ----------
    VI
        The inverse covariance; by default, that of an index's first items.
    center
        A point near the items. It only keeps rounding small, and an index finds it by itself.
    root
        A square matrix such that ``root @ root.T`` is `VI`. It too only keeps rounding small.
    """
    precision = None if VI is None else parameters.finite_array("VI", VI, 2)
    root = None if root is None else parameters.checked_root(root, precision)
    fit = None
    if precision is None or center is None:
        fit = functools.partial(_fit_mahalanobis, precision, root)
    kernel: Callable[[Any], ms.Kernel] = functools.partial(_unfitted, "mahalanobis", "VI")
    if precision is not None:
        width, root = len(precision), parameters.square_root(precision) if root is None else root
        middle = np.zeros(width) if center is None else parameters.finite_array("center", center)
        if len(middle) != width:
            raise ms.InvalidValueError(f"center must have {width} values, as VI has columns")
        kernel = Recipe(
            distances.euclidean,
            norm=2.0,
            transform=functools.partial(transforms.whiten, center=middle, root=root),
            width=width,
            largest=lambda _: LARGEST / max(np.abs(root).sum(), 1.0),
            keeps_zeros=False,
        )
    summary = "Euclidean distance after removing the columns' covariance"
    return vector_metric(kernel, geometry="hilbert", fit=fit, summary=summary)


def jensenshannon(base: float | None = None) -> ms.Metric:
    """Return the root of the Jensen-Shannon divergence. Rows are divided by their sums.

    Parameters
    ----------
    base
        Of the logarithm; e by default.
    """
    nats = 1.0 if base is None else math.log(parameters.number_above("base", base, 1))
    recipe = Recipe(
        distances.jensenshannon,
        factor=0.5 / nats,
        transform=transforms.to_probabilities,
        term_steps=50,
    )
    return vector_metric(recipe, geometry="hilbert", summary="Distance between distributions")


def _fixed_metrics() -> dict[tuple[str, ...], ms.Metric]:
    """Return the metrics that take no parameters, each under all its names."""
    between = functools.partial(Recipe, norm=2.0, transform=transforms.to_directions)
    cosine = between(distances.cosine, of_cosine=products.one_minus)
    centered = between(
        distances.cosine, transform=transforms.to_centered_directions, keeps_zeros=False
    )
    by_cosine = ms.Monotone("hilbert", _chord_of_cosine)
    return {
        ("euclidean", "l2"): _norm(2.0, None, "Straight-line distance"),
        ("manhattan", "cityblock", "l1"): _norm(1.0, None, "Sum of the absolute differences"),
        ("chebyshev",): _norm(math.inf, None, "Largest absolute difference"),
        ("sqeuclidean",): vector_metric(
            # An overflow to infinity would pass for a true distance, and spoil the bounds.
            Recipe(distances.sqeuclidean, norm=2.0, largest=lambda width: 6e153 / width**0.5),
            geometry="symmetric",
            monotone=ms.Monotone("hilbert", _root),
            summary="Squared straight-line distance",
        ),
        ("cosine",): vector_metric(
            cosine, geometry="symmetric", monotone=by_cosine, summary="1 minus cosine similarity"
        ),
        ("correlation",): vector_metric(
            centered, geometry="symmetric", monotone=by_cosine, summary="1 minus Pearson's r"
        ),
        ("angular",): vector_metric(
            between(distances.angle, of_cosine=products.arc, factor=1.0),
            geometry="metric",
            monotone=ms.Monotone("hilbert", _chord_of_angle),
            summary="Angle between vectors, in radians",
        ),
        ("inner_product",): vector_metric(
            Recipe(products.inner_product, products=True, largest=lambda width: 1e150 / width**0.5),
            geometry="symmetric",
            signed=True,
            summary="Minus the inner product, so that the largest comes first; not a metric",
        ),
        ("canberra",): vector_metric(
            Recipe(distances.canberra, term_steps=1.5),
            geometry="metric",
            summary="Sum of the relative differences",
        ),
        ("braycurtis",): vector_metric(
            Recipe(distances.braycurtis, term_steps=0.8),
            geometry="symmetric",
            summary="Total difference over total sum; not a metric",
        ),
        ("nan_euclidean",): vector_metric(
            Recipe(distances.nan_euclidean, gaps=True, term_steps=1),
            geometry="symmetric",
            summary="Euclidean distance, scaled up for missing values; not a metric",
        ),
    }


def register_metrics(register: Callable[..., None]) -> None:
    for names, metric in _fixed_metrics().items():
        for name in names:
            register(attrs.evolve(metric, name=name))
    for factory in (minkowski, seuclidean, mahalanobis, jensenshannon):
        register(factory, name=factory.__name__)
