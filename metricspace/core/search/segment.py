"""`Segment`: an algorithm's tables over a run of slots, ready to be searched by address."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import PluginError
from metricspace.core.measure.landmarks import Landmarks
from metricspace.core.measure.parcels import Parcel
from metricspace.core.native import layout
from metricspace.core.native.jit import array_words, entry, is_compiled
from metricspace.core.runtime.locks import lazy

_SOME_PROBE = layout.ProbeMemory.blank()


def named_arrays(tables: Any) -> dict[str, np.ndarray]:
    return dict(tables) if isinstance(tables, Mapping) else tables._asdict()


def _frozen(algorithm: Algorithm, tables: Any) -> Any:
    """Return the tables as contiguous, read-only arrays."""
    is_named_tuple = isinstance(tables, tuple) and hasattr(tables, "_asdict")
    if not is_named_tuple and (is_compiled(algorithm.search) or not isinstance(tables, Mapping)):
        raise PluginError(f"{algorithm.name} must build a NamedTuple, not {type(tables).__name__}")
    arrays = named_arrays(tables)
    for name, array in arrays.items():
        if not isinstance(array, np.ndarray) or not array.ndim or array.dtype.kind not in "biuf":
            raise PluginError(f"{algorithm.name}'s table {name!r} must be an array of numbers")
        arrays[name] = read_only(np.ascontiguousarray(array))
    return type(tables)(**arrays) if is_named_tuple else arrays


@attrs.define(eq=False, slots=False)
class Segment:
    """The tables for the slots from `start` up to `stop`."""

    algorithm: Algorithm
    tables: Any
    start: int
    stop: int
    rounding: float = 0.0
    """How far rounding may break the triangle inequality, beyond the metric's tolerance."""
    landmarks: Landmarks | None = None
    """What the build measured, to check searches against, unless the geometry is proven."""
    parcel: Parcel | None = None

    def __attrs_post_init__(self) -> None:
        self.tables = _frozen(self.algorithm, self.tables)

    def __len__(self) -> int:
        return self.stop - self.start

    @lazy
    def sift_block(self) -> int:
        return self.algorithm.sift_block(self.tables)

    @lazy
    def row(self) -> list[int]:
        """Its row in a probe's table of segments, up to the last word: the probe's address."""
        row = [0] * layout.WORDS
        row[layout.START], row[layout.SIZE] = self.start, self.stop - self.start
        if not is_compiled(self.algorithm.search):
            return row
        words = [word for array in self.tables for word in array_words(array)]
        if len(words) >= layout.MAX_WORDS:
            raise PluginError(f"{self.algorithm.name} has too many tables; 17 always fit")
        address, returns = entry(self.algorithm.search, self.tables, _SOME_PROBE)
        if returns.name != "none":
            raise PluginError(f"{self.algorithm.name}'s search must return nothing")
        row[layout.SEARCH], row[layout.WORD_COUNT] = address, len(words) + 1
        return row + words
