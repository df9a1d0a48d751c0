"""`PreparedItems`: items or queries, made ready to be measured."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.rows import Rows
from metricspace.core.errors import BadItem, brief
from metricspace.core.items.collection import take
from metricspace.core.items.frames import Frame
from metricspace.core.items.growth import appended
from metricspace.core.items.writable import applied


@attrs.frozen
class _Selection:
    items: Any
    positions: np.ndarray

    def __getitem__(self, position: int) -> Any:
        return self.items[int(self.positions[position])]


def _array_in(items: Any) -> np.ndarray | None:
    values = items.values if isinstance(items, Frame) else items
    return values if isinstance(values, np.ndarray) else None


@attrs.define(eq=False)
class PreparedItems:
    """Stored items or queries, in each form that the core needs. Any may be longer than `size`."""

    size: int
    originals: Any
    values: Any
    """After the index's key and the metric's ``prepare``: what the distance is called on."""
    packed: Rows | None = None
    tags: list[Hashable | None] | None = None
    """Cache keys, if there is a cache; None for an item that cannot be keyed."""
    ids: np.ndarray | None = None
    """None where ids equal positions."""
    noun: str = "item"
    unprepared: Any = None
    """The values before the metric's ``prepare``, if it has one, until the cache has keyed them."""

    @property
    def is_packed_as_given(self) -> bool:
        """Whether the packed rows are the very array that holds the items."""
        if self.originals is self.packed:
            return isinstance(self.packed, np.ndarray)
        given, packed = _array_in(self.originals), _array_in(self.packed)
        if given is packed:
            return given is not None
        if given is None or packed is None or given.ctypes.data != packed.ctypes.data:
            return False
        return (given.dtype, given.shape[1:]) == (packed.dtype, packed.shape[1:])

    def prepare(self, function: Callable[[Any], Any]) -> None:
        self.unprepared, self.values = self.values, applied(function, self.values)

    def __enter__(self) -> None:
        """Within ``with prepared:``, a `BadItem` becomes the user's error, naming the item."""

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, BadItem):
            raise self.explained(error) from None

    def explained(self, bad: BadItem) -> Exception:
        return bad.named(self.label(bad.position), self.originals[bad.position])

    def name(self, position: int) -> str:
        """Return what messages call an item."""
        return f"{self.label(position)} ({brief(self.originals[position])})"

    def label(self, position: int) -> str:
        if self.noun == "query" and self.size == 1:
            return "the query"
        return f"{self.noun} {position if self.ids is None else self.ids[position]}"

    def take(self, positions: np.ndarray) -> PreparedItems:
        """Return copies of some items, which hold nothing of the others."""
        return self._part(positions, take, positions)

    def select(self, positions: np.ndarray) -> PreparedItems:
        """Return the items at rising `positions`, for brief use. Only packed rows are copied."""
        is_run = len(positions) and positions[-1] - positions[0] + 1 == len(positions)
        rows = slice(positions[0], positions[-1] + 1) if is_run else positions
        return self._part(positions, _Selection, rows)

    def _part(self, positions: np.ndarray, pick: Callable[..., Any], rows: Any) -> PreparedItems:
        originals = pick(self.originals, positions)
        values = originals if self.values is self.originals else pick(self.values, positions)
        if pick is take and self.is_packed_as_given:
            packed = _array_in(originals)
        else:
            packed = None if self.packed is None else self.packed[rows]
        tags = None if self.tags is None else pick(self.tags, positions)
        ids = positions if self.ids is None else self.ids[positions]
        return PreparedItems(len(positions), originals, values, packed, tags, ids, self.noun)

    def extended(self, more: PreparedItems) -> PreparedItems:
        """Return these items and then `more`, whose ids are set. These stay as they are."""
        if not self.size:
            return more
        size, widen = self.size, self.packed is not None
        apart = self.values is not self.originals or more.values is not more.originals
        originals = values = appended(
            self.originals, size, more.originals, widen=widen and not apart
        )
        if apart:
            held = list(self.values[:size]) if self.values is self.originals else self.values
            values = appended(held, size, more.values, widen=widen)
        packed = None if self.packed is None else self._packed_with(more, originals)
        tags = None if self.tags is None else appended(self.tags, size, more.tags)
        ids = self.ids
        assert more.ids is not None
        if ids is not None or more.ids[0] != size:
            ids = appended(np.arange(size) if ids is None else ids, size, more.ids)
        return PreparedItems(size + more.size, originals, values, packed, tags, ids)

    def _packed_with(self, more: PreparedItems, originals: Any) -> Rows:
        """Return the packed rows and those of `more`: if they were held once, they still are."""
        old: Any = self.packed
        new: Any = more.packed
        if not self.is_packed_as_given:
            return appended(old, self.size, new)
        grown, added = _array_in(originals), slice(self.size, self.size + more.size)
        if (
            grown is not None
            and grown.dtype in (old.dtype, new.dtype)
            and (more.is_packed_as_given or np.array_equal(grown[added], new))
        ):
            return grown
        return appended(old[: self.size], self.size, new)  # The spare room is the originals'.
