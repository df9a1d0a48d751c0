"""Reads a ``where`` mask: by label if it is a pandas Series, and otherwise by position."""

from __future__ import annotations

import contextlib
import importlib
from typing import Any

import attrs
import numpy as np

from metricspace.core.errors import InvalidTypeError, InvalidValueError, brief
from metricspace.core.items.columns import Column
from metricspace.core.runtime.arguments import as_array, at_least


def row_labels(value: Any) -> Any:
    """Return the row labels of a pandas DataFrame or Series; None for anything else."""
    return value.index if hasattr(type(value), "iloc") else None


@attrs.define(eq=False)
class RowLabels:
    """The labels of an index's first `count` items, if those came from pandas.

    A file or a pickle holds only a digest, which shows nothing of a removed item. The labels
    are known again once a mask brings them.
    """

    count: int = attrs.field(validator=at_least(1))
    _digest: str | None
    _labels: Any = None

    @classmethod
    def of(cls, items: Any) -> RowLabels | None:
        labels = row_labels(items)
        return None if labels is None or not len(labels) else cls(len(labels), None, labels)

    @property
    def summary(self) -> tuple[int, str]:
        """What a file holds: the arguments that make this again."""
        return self.count, self._digest or _digest(self._labels)

    def __reduce__(self) -> Any:
        return RowLabels, self.summary

    def are(self, labels: Any) -> bool:
        """Tell whether these are the items' labels, in the items' order."""
        if self._labels is None and _digest(labels) == self._digest:
            self._labels = labels
        return self._labels is not None and self._labels.equals(labels)

    def places_in(self, labels: Any) -> np.ndarray | None:
        """Return where each item is among `labels`, if they are the items' own in any order."""
        with contextlib.suppress(TypeError):  # Labels of mixed types have no order.
            if self._labels is None:
                self.are(labels.sort_values())
        ours = self._labels
        if ours is None or not (len(labels) == self.count and labels.is_unique and ours.is_unique):
            return None
        places = labels.get_indexer(ours)
        return places if places.min() >= 0 else None


def _digest(labels: Any) -> str:
    import xxhash

    hashes = importlib.import_module("pandas").util.hash_pandas_object(labels, categorize=False)
    return xxhash.xxh3_128_hexdigest(hashes.to_numpy("<u8").tobytes())


def as_mask(where: Any, length: int, labels: RowLabels | None = None) -> np.ndarray:
    """Return a ``where`` that is not a predicate as a boolean array over ids, or raise.

    A Series is matched to the items' `labels`. Over items that had none, or were added later, its
    labels must rise: nothing else shows that it has not been sorted since.
    """
    is_sequence = isinstance(where, (list, tuple)) or hasattr(where, "__array__")
    mask = as_array(where) if is_sequence else None
    if mask is not None and mask.ndim == 1 and mask.dtype == object:
        _refuse_gaps(mask)
    if mask is None or mask.ndim != 1 or (mask.dtype != bool and len(mask)):
        raise InvalidTypeError(
            f"where must be a boolean mask over ids or a predicate on items, not {brief(where)}"
        )
    if len(mask) != length:
        raise InvalidValueError(f"where has {len(mask)} entries; it needs next_id = {length}")
    if (theirs := row_labels(where)) is not None and length:
        mask = mask[_order(theirs, labels)]
    return np.ascontiguousarray(mask, bool)


def _refuse_gaps(mask: np.ndarray) -> None:
    if (gaps := Column(mask).missing).any():
        raise InvalidTypeError(
            f"where must be a boolean mask, but its entry {gaps.argmax()} is missing; fill the "
            "gaps with True or False"
        )


def _order(theirs: Any, ours: RowLabels | None) -> slice | np.ndarray:
    """Return what puts a mask that has the labels `theirs` in the order of the ids."""
    if ours is None:
        if theirs.is_monotonic_increasing:
            return slice(None)
    elif ours.are(theirs[: ours.count]) and theirs[ours.count :].is_monotonic_increasing:
        return slice(None)
    elif (places := ours.places_in(theirs)) is not None:
        return places
    elif len(theirs) > ours.count and np.array_equal(theirs, np.arange(len(theirs))):
        return slice(None)
    raise InvalidValueError(
        f"where is a Series whose labels ({brief(theirs[:4].tolist())[1:-1]}, ...) cannot be "
        "matched to the items; put it in the items' order and pass where.to_numpy()"
    )
