"""Numbers for hashable values, which do not depend on Python's per-process hashes."""

from __future__ import annotations

import array
import collections
import contextlib
import itertools
from collections.abc import Collection, Hashable, Iterable
from operator import countOf
from typing import Any

import numpy as np

import metricspace as ms

UNKNOWN = -1
# An index has a table as long as the highest number, which limits the range for each member.
_SPREAD, _WIDEST_RANGE = 4, 1 << 30


def _spelling(value: Any) -> str:
    """Return a ``repr`` in which a frozenset's members do not follow their hashes."""
    if isinstance(value, frozenset):
        return f"{{{sorted(map(_spelling, value))}}}"
    if isinstance(value, tuple):
        return f"({list(map(_spelling, value))})"
    return hex(value) if isinstance(value, int) else repr(value)


def _sort_keys(values: list[Any]) -> np.ndarray:
    """Return numbers that sort as the values do: integers by size, then the rest by spelling."""
    if (integers := _as_integers(values)) is not None:
        return integers
    keys: list[Any] = (
        list(map(repr, values))
        if set(map(type, values)) == {str}
        else [(0, value) if type(value) is int else (1, _spelling(value)) for value in values]
    )
    return np.argsort(sorted(range(len(values)), key=keys.__getitem__))


def _as_integers(values: list[Any]) -> np.ndarray | None:
    """Return the values as an array, if all are plain integers that it can hold."""
    if values and type(values[0]) is int and countOf(map(type, values), int) == len(values):
        with contextlib.suppress(OverflowError):
            return np.frombuffer(array.array("q", values), np.int64)
    return None


def holds_nan(values: Collection[Any]) -> bool:
    floats = tuple(kind for kind in set(map(type, values)) if issubclass(kind, float | np.floating))
    return bool(floats) and any(isinstance(value, floats) and value != value for value in values)


class Vocabulary:
    """Numbers values from 0 as they first appear. Equal values, like 1 and 1.0, share a number.

    If the first sets hold only small integers, all of that range are their own numbers instead.
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._range = 0
        self.has_nan = False

    def learn(self, values: Iterable[Hashable]) -> None:
        """Number the new ones among `values`, in their order."""
        numbers = self._numbers
        for value in values:
            numbers.setdefault(value, len(numbers))

    def learn_sets(self, sets: ms.FlatSets) -> np.ndarray:
        """Number the new members of each set in turn, sorted; return every member's number."""
        members = sets.members
        integers = None if self._numbers or self._range else _as_integers(members)
        widest = min(_SPREAD * len(members), _WIDEST_RANGE)
        if integers is not None and 0 <= integers.min() <= integers.max() < widest:
            self._range = int(integers.max()) + 1
            return integers.astype(np.int32)
        # Fetching the members from memory takes longest, so that is done once, into a draft.
        draft: dict[Hashable, int] = collections.defaultdict(itertools.count().__next__)
        drafted = np.fromiter(map(draft.__getitem__, members), np.int32, len(members))
        distinct = list(draft)
        numbers = self.numbers(distinct, len(distinct))
        places = np.flatnonzero(numbers == UNKNOWN)
        new = distinct if len(places) == len(distinct) else [distinct[i] for i in places.tolist()]
        self.has_nan = self.has_nan or holds_nan(new)
        first_seen = np.maximum.accumulate(drafted).searchsorted(places.astype(np.int32))
        first_sets = sets.offsets.searchsorted(first_seen, "right")
        order = np.lexsort([_sort_keys(new), first_sets])
        numbers[places[order]] = np.arange(len(new)) + len(self._numbers) + self._range
        self._numbers.update(zip(new, numbers[places].tolist(), strict=True))
        return numbers[drafted]

    def numbers(self, values: Iterable[Hashable], count: int) -> np.ndarray:
        """Return the int32 numbers of `count` values, with `UNKNOWN` for those never learned."""
        if self._range:
            size, other = self._range, self._other
            own = [v if type(v) is int and 0 <= v < size else other(v) for v in values]
            return np.array(own, np.int32)
        found = map(self._numbers.get, values, itertools.repeat(UNKNOWN))
        return np.fromiter(found, np.int32, count)

    def _other(self, value: Hashable) -> int:
        # Whatever equals a small integer has that for its hash.
        own = hash(value)
        return own if 0 <= own < self._range and value == own else self._numbers.get(value, UNKNOWN)
