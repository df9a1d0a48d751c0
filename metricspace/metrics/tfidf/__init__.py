"""``tfidf``: how little two names, titles or addresses share of what is rare."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.tfidf.kernel import TermKernel
from metricspace.views.terms import HEAVIEST

_MOST_ITEMS_TO_LEARN_FROM = 200_000
_ALL_EQUALLY_RARE = np.ones(1, np.int64)


def tfidf(weights: Any = None, rarity: Any = None) -> ms.Metric:
    """How little two names, titles or addresses share of what is rare, from 0 to 1.

    Text is folded and cut into n-grams and pairs of words, which are weighed by their rarity among
    an index's first items. The distance is 1 less their cosine, and more where numbers disagree.
    Text that is blank or missing has nothing in common with any, and so is at 1.

    Parameters
    ----------
    weights
        Compare records, as one text in which each column counts by its weight: a mapping by
        column, or a list by position. A value that slipped into another column still matches.
    rarity
        What an index learned. Pass on ``index.metric`` to use it again.
    """
    if named := ms.named_values(weights):
        weights = dict(zip(*named, strict=True))
    elif isinstance(weights, np.ndarray):
        weights = weights.tolist()
    learned = _ALL_EQUALLY_RARE if rarity is None else _checked_rarity(rarity)
    return ms.Metric.from_kernel(
        _Shared(_checked_weights(weights), learned),
        version=1,
        geometry="symmetric",
        proven=True,
        tolerance=1e-14,
        fit=functools.partial(_fit, weights) if rarity is None else None,
        kind="string" if weights is None else "record",
    )


class _Shared:
    """Makes the kernel once: it learns nothing from the items, and its table may be large."""

    def __init__(self, *settings: Any) -> None:
        self._settings = settings

    @functools.cached_property
    def _kernel(self) -> TermKernel:
        return TermKernel(*self._settings)

    def __call__(self, items: Any) -> TermKernel:
        return self._kernel


def _fit(weights: Any, items: Any) -> ms.Metric:
    step = math.ceil(len(items) / _MOST_ITEMS_TO_LEARN_FROM) or 1
    kernel = TermKernel(_checked_weights(weights), _ALL_EQUALLY_RARE)
    try:
        rarity = kernel.rarity_in(items[::step])
    except ms.BadItem as bad:
        raise ms.BadItem(bad.position * step, bad.problem, bad.error) from None
    return ms.get_metric("tfidf", weights=weights, rarity=rarity)


def _checked_weights(weights: Any) -> dict[Hashable, float] | None:
    """Return the columns that count, with their weights."""
    if weights is None:
        return None
    if not isinstance(weights, (Mapping, list, tuple)):
        raise ms.InvalidTypeError(f"weights must be a mapping by column or a list, not {weights!r}")
    given = dict(weights.items() if isinstance(weights, Mapping) else enumerate(weights))
    for name, weight in given.items():
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise ms.InvalidValueError(
                f"the weight of {name!r} must be a finite number from 0 up, not {weight!r}"
            )
    if not any(given.values()):
        raise ms.InvalidValueError("at least one column needs a weight above 0")
    return {name: float(weight) for name, weight in given.items() if weight}


def _checked_rarity(rarity: Any) -> np.ndarray:
    is_terms = isinstance(rarity, np.ndarray) and rarity.dtype == np.int64 and rarity.ndim == 1
    if not (is_terms and len(rarity) and 0 < rarity[0] <= HEAVIEST):
        raise ms.InvalidValueError("rarity must be what an index learned; leave it out")
    return rarity


def register_metrics(register: Callable[..., None]) -> None:
    register(tfidf, name="tfidf")
