"""Numbers for hashable values, which do not depend on Python's per-process hashes."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

import metricspace as ms

UNKNOWN = -1


def _spelling(value: Any) -> str:
    """Return a ``repr`` in which a frozenset's members do not follow their hashes."""
    if isinstance(value, frozenset):
        return f"{{{sorted(map(_spelling, value))}}}"
    if isinstance(value, tuple):
        return f"({list(map(_spelling, value))})"
    return hex(value) if isinstance(value, int) else repr(value)


def _sort_keys(values: list[Any]) -> np.ndarray:
    """Return numbers that sort as the values do: integers by size, then the rest by spelling."""
    kinds = set(map(type, values))
    if kinds == {int}:
        with contextlib.suppress(OverflowError):
            return np.array(values, np.int64)
    keys: list[Any] = (
        list(map(repr, values))
        if kinds == {str}
        else [(0, value) if type(value) is int else (1, _spelling(value)) for value in values]
    )
    return np.argsort(sorted(range(len(values)), key=keys.__getitem__))


class Vocabulary:
    """Numbers values from 0 as they first appear. Equal values, like 1 and 1.0, share a number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def learn(self, values: Iterable[Hashable]) -> None:
        """Number the new ones among `values`, in their order."""
        numbers = self._numbers
        for value in values:
            numbers.setdefault(value, len(numbers))

    def learn_sets(self, sets: ms.FlatSets) -> np.ndarray:
        """Number the new members of each set in turn, sorted; return every member's number."""
        # Fetching the members from memory takes longest, so that is done once, into a draft.
        draft: dict[Hashable, int] = collections.defaultdict(itertools.count().__next__)
        drafted = np.fromiter(map(draft.__getitem__, sets.members), np.int32, len(sets.members))
        distinct = list(draft)
        numbers = self.numbers(distinct, len(distinct))
        places = np.flatnonzero(numbers == UNKNOWN)
        new = [distinct[place] for place in places.tolist()] if self._numbers else distinct
        first_seen = np.maximum.accumulate(drafted).searchsorted(places.astype(np.int32))
        first_sets = sets.offsets.searchsorted(first_seen, "right")
        order = np.lexsort([_sort_keys(new), first_sets])
        numbers[places[order]] = np.arange(len(new)) + len(self._numbers)
        self._numbers.update(zip(new, numbers[places].tolist(), strict=True))
        return numbers[drafted]

    def numbers(self, values: Iterable[Hashable], count: int) -> np.ndarray:
        """Return the int32 numbers of `count` values, with `UNKNOWN` for those never learned."""
        found = map(self._numbers.get, values, itertools.repeat(UNKNOWN))
        return np.fromiter(found, np.int32, count)
