"""`FlatSets`: a copy of many sets that is no more than a list of their members."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np


def are_plain_sets(items: Any) -> bool:
    return type(items) is list and set(map(type, items)) == {set}


@attrs.define(eq=False)
class FlatSets(Sequence[Any]):
    """Sets whose members lie end to end: set ``i`` has ``members[offsets[i]:offsets[i + 1]]``.

    It reads as a list of sets, each of which is made when it is asked for.
    """

    members: list[Any]
    offsets: np.ndarray

    @classmethod
    def of(cls, sets: Iterable[Iterable[Any]]) -> FlatSets:
        """Copy the members of these sets."""
        members: list[Any] = []
        offsets = [0]
        for each in sets:
            members.extend(each)
            offsets.append(len(members))
        return cls(members, np.array(offsets, np.int64))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, which: Any) -> Any:
        """Return one set, or those in a slice or at an array of positions."""
        members, offsets = self.members, self.offsets
        if not isinstance(which, (slice, np.ndarray)):
            position = range(len(self))[which]
            return set(members[offsets.item(position) : offsets.item(position + 1)])
        spans = map(slice, offsets[:-1][which].tolist(), offsets[1:][which].tolist())
        return FlatSets.of(map(members.__getitem__, spans))
