"""Numbers for hashable values, which do not depend on Python's per-process hashes."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

UNKNOWN = -1


def _spelling(value: Any) -> str:
    """Return a ``repr`` in which a frozenset's members do not follow their hashes."""
    if isinstance(value, frozenset):
        return f"{{{sorted(map(_spelling, value))}}}"
    if isinstance(value, tuple):
        return f"({list(map(_spelling, value))})"
    return hex(value) if isinstance(value, int) else repr(value)


class Vocabulary:
    """Numbers values from 0 as they first appear. Equal values, like 1 and 1.0, share a number."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def learn(self, values: Iterable[Hashable]) -> None:
        """Number the new ones among `values`, in their order."""
        numbers = self._numbers
        for value in values:
            numbers.setdefault(value, len(numbers))

    def learn_sets(self, sets: Sequence[set[Any] | frozenset[Any]]) -> None:
        """Number the new members of each set in turn, in the order of their spelling."""
        for members in sets:
            if new := members.difference(self._numbers):
                self.learn(sorted(new, key=_spelling) if len(new) > 1 else new)

    def numbers(self, values: Iterable[Hashable], count: int) -> np.ndarray:
        """Return the int32 numbers of `count` values, with `UNKNOWN` for those never learned."""
        found = map(self._numbers.get, values, itertools.repeat(UNKNOWN))
        return np.fromiter(found, np.int32, count)
