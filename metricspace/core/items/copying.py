"""Copies the containers and arrays among items, so that later changes to them miss an index."""

from __future__ import annotations

import array
import collections
import copy
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.rows import read_only
from metricspace.core.items.frames import Frame

_MANY = 10_000
_MUTABLE = (list, set, dict, bytearray, array.array, collections.deque)


def copied_items(items: Any, depth: int) -> Any:
    """Copy a collection's items; with a `depth` of 1 their fields too, and so on."""
    if isinstance(items, Frame) and depth and items.values.dtype == object:
        given = items.values.reshape(-1).tolist()
        if (cells := _copies(given, depth - 1)) is given:
            return items
        values = np.fromiter(cells, object, len(cells)).reshape(items.values.shape)
        return attrs.evolve(items, values=read_only(values))
    if not isinstance(items, list):
        return items
    # Each few hundred new containers set off the cycle collector, which would double the time.
    pauses = len(items) > _MANY and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        return _copies(items, depth)
    finally:
        if pauses:
            gc.enable()


def copied_as_yielded(items: Iterator[Any]) -> list[Any]:
    """List what an iterator yields. It may fill one array or list again for each item."""
    copier: Any = _copier
    return [make(item) if (make := copier(type(item))) else item for item in items]


def _copies(values: list[Any], depth: int) -> list[Any]:
    kinds = set(map(type, values))
    if not any(map(_copier, kinds)) and not (depth and tuple in kinds):
        return values
    if depth:
        made: dict[int, Any] = {}
        return [_nested(value, depth, made) for value in values]
    copiers = {kind: _copier(kind) for kind in kinds}
    return [make(value) if (make := copiers[type(value)]) else value for value in values]


def _nested(value: Any, depth: int, made: dict[int, Any]) -> Any:
    """Copy a value to this depth. What many records share is copied once, and kept in `made`."""
    kind: Any = type(value)
    if kind is not tuple and _copier(kind) is None:
        return value
    if id(value) not in made:
        if depth and kind is dict:
            twin = {name: _nested(part, depth - 1, made) for name, part in value.items()}
        elif depth and kind in (list, tuple):
            twin = kind([_nested(part, depth - 1, made) for part in value])
        else:
            twin = make(value) if (make := _copier(kind)) else value
        made[id(value)] = twin
    return made[id(value)]


@functools.lru_cache(256)
def _copier(kind: Any) -> Callable[[Any], Any] | None:
    """Return what copies a value of this type; None if it cannot change, or is a user's own."""
    if kind is np.ndarray:
        return lambda value: read_only(value.copy())
    if kind in (list, set, dict):
        return kind.copy
    is_table = kind.__module__.startswith(("pandas", "scipy.sparse")) and hasattr(kind, "shape")
    return copy.deepcopy if is_table else copy.copy if issubclass(kind, _MUTABLE) else None
