"""Matches a metric's parameters that have names, such as a Series of weights, to the columns."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

import metricspace as ms

Factory = Callable[..., ms.Metric]
Names = tuple[Hashable, ...]


def by_column(*parameters: str) -> Callable[[Factory], Factory]:
    """Let a registered factory take these parameters as mappings, Series or square DataFrames.

    The factory gets arrays: in the order of an index's columns once those are known.
    """

    def decorate(factory: Factory) -> Factory:
        @functools.wraps(factory)
        def make(*arguments: Any, **keywords: Any) -> ms.Metric:
            given = inspect.signature(factory).bind(*arguments, **keywords).arguments
            named = [name for name in parameters if ms.column_names(given.get(name))]
            if not named:
                return factory(**given)
            fit = functools.partial(_fit, factory.__name__, given, named)
            return attrs.evolve(factory(**_ordered(given, named, None)), fit=fit)

        return make

    return decorate


def _fit(metric: str, given: dict[str, Any], named: list[str], items: Any) -> ms.Metric:
    parameters = _ordered(given, named, ms.column_names(items[0]))
    return ms.get_metric(metric, **parameters).fitted(items)


def _ordered(given: dict[str, Any], named: list[str], columns: Names | None) -> dict[str, Any]:
    columns = columns or ms.column_names(given[named[0]]) or ()
    return given | {name: _in_order(name, given[name], columns) for name in named}


def _in_order(parameter: str, given: Any, columns: Names) -> np.ndarray:
    if not ms.is_table(given):
        names, values = ms.named_values(given) or ((), [])
        return np.array(values)[_places(parameter, names, columns)]
    frame, labels = ms.as_table(given).rows(), ms.row_labels(given)
    across = _places(parameter, frame.columns, columns)
    if len(frame) != len(frame.columns):
        return frame.values[0, across] if len(frame) == 1 else frame.values
    # Rows that have no labels of their own are in the order of the columns.
    down = None if labels is None else ms.name_order(columns, tuple(labels))
    return frame.values[np.ix_(down or across, across)]


def _places(parameter: str, names: Names, columns: Names) -> list[int]:
    if (places := ms.name_order(columns, names)) is not None:
        return places
    if any(each == tuple(range(len(each))) for each in (names, columns)):
        return list(range(len(names)))
    raise ms.InvalidValueError(
        f"{parameter} is given for {list(names)}, but the columns are {list(columns)}"
    )
