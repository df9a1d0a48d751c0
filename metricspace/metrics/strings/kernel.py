"""`SequenceKernel`: what the string metrics share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import metricspace as ms
from metricspace import costs
from metricspace.metrics.strings import bitparallel, block, jaro, pattern
from metricspace.metrics.strings.symbols import Alphabet
from metricspace.views import Symbols, code_points, declare

SUM_TOLERANCE = 1e-9
"""Room for the rounding in a sum of millions of costs."""
_LONGEST_IN_BLOCKS = {bitparallel.__name__: block.LONGEST_ITEM, jaro.__name__: 64}


class SequenceKernel(ms.Kernel):
    """Measures rows of symbols.

    Parameters
    ----------
    distance
        A compiled distance whose context is the query's pattern.
    view
        How the distance is bounded.
    cell_steps
        How many `costs.STEP` one cell of the table takes, or 0 if it computes 64 at a time.
    """

    focus = pattern.focus
    lower_bound = pattern.lower_bound

    def __init__(
        self, distance: Callable[..., float], view: Symbols, cell_steps: float, items: Any
    ) -> None:
        self.distance = distance
        self.constants = view.rule(SUM_TOLERANCE)
        self.views = declare(view)
        self.alphabet = Alphabet()
        self._cell_steps = cell_steps
        self._longest_in_blocks = _LONGEST_IN_BLOCKS.get(distance.__module__, 0)
        if self._longest_in_blocks:
            self.block = block.block

    def pack(self, items: Any) -> ms.Ragged:
        return self.alphabet.pack(items, learn=True)

    def pack_queries(self, queries: Any) -> Any:
        return self.alphabet.pack(queries, learn=False)

    def plain_row(self, query: Any) -> Any:
        return code_points(query) if type(query) is str else None

    def block_entry(self, query_dtype: Any, item_dtype: Any, length: float) -> int:
        is_short = length <= self._longest_in_blocks
        return super().block_entry(query_dtype, item_dtype, length) if is_short else 0

    def seconds(self, length: float) -> float:
        # A column is one word of 64 cells, and about half of a longer column is in the band.
        words = length * (1 + length / 128)
        return costs.JUMP + (5 * words + self._cell_steps * length**2) * costs.STEP

    def block_seconds(self, length: float) -> float:
        if length > self._longest_in_blocks or self.block is None:
            return self.seconds(length)
        # Each symbol of a query passes over a bit for each symbol of an item, and some spare.
        passes = 2 if self.distance is jaro.jaro_winkler else 1
        return passes * (1 + length * max(length, 12) / 200) * costs.STEP
