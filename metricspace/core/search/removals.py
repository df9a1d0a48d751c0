"""`Removals`: which slots hold removed items, in every snapshot of an index at once."""

from __future__ import annotations

import attrs
import numpy as np

_NEVER = np.iinfo(np.uint32).max


@attrs.define(eq=False)
class Removals:
    """The snapshots of an index share one of these, so that a removal copies nothing.

    A slot's *stamp* is how many items had been removed before the update that removed it. So a
    snapshot from which `removed` items are gone lacks exactly the slots with a lower stamp,
    whatever later updates write. Slots past the end of `stamps` are in use.
    """

    stamps: np.ndarray = attrs.field(factory=lambda: np.zeros(0, np.uint32))
    _latest: tuple[int, np.ndarray | None] = (-1, None)

    def are_live(self, slots: np.ndarray, removed: int) -> np.ndarray:
        """`removed` must not be 0."""
        return (slots >= len(self.stamps)) | (self.stamps.take(slots, mode="clip") >= removed)

    def live_mask(self, size: int, removed: int) -> np.ndarray:
        mask, stamps = np.ones(size, bool), self.stamps[:size]
        mask[: len(stamps)] = stamps >= removed
        return mask

    def marked(self, slots: np.ndarray, removed: int, size: int) -> Removals:
        """Return these removals and `slots`, for an update of the newest snapshot."""
        stamp, abandoned = self._latest
        if stamp == removed:
            # The last update stamped these slots but failed before its snapshot was published.
            self.stamps[abandoned] = _NEVER
        if slots.max() >= len(self.stamps):
            room = np.full(size + size // 2 - len(self.stamps), _NEVER, np.uint32)
            return Removals(np.concatenate([self.stamps, room])).marked(slots, removed, size)
        self._latest = removed, slots
        self.stamps[slots] = removed
        return self
