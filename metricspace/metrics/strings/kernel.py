"""`SequenceKernel`: what the string metrics share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.metrics.strings import pattern
from metricspace.metrics.strings.bounds import JARO, Rule
from metricspace.metrics.strings.symbols import Alphabet, code_points


class SequenceKernel(ms.Kernel):
    """Measures rows of symbols. Its ``"symbols"`` view is the metric's `Rule`.

    It has the ``"alignments"`` view too if the symbols that it matches must be in the same order.

    Parameters
    ----------
    distance
        A compiled distance whose context is the query's pattern.
    rule
        How the distance is bounded.
    cell_seconds
        What one cell of the table costs it, or 0 if it computes 64 at a time.
    """

    focus = pattern.focus
    lower_bound = pattern.lower_bound

    def __init__(
        self, distance: Callable[..., float], rule: Rule, cell_seconds: float, items: Any
    ) -> None:
        self.distance = distance
        self.constants = np.array(rule, np.float64)
        self.views = {"symbols": rule} | ({} if rule.form == JARO else {"alignments": rule})
        self.alphabet = Alphabet()
        self._cell_seconds = cell_seconds

    def pack(self, items: Any) -> ms.Ragged:
        return self.alphabet.pack(items, learn=True)

    def pack_queries(self, queries: Any) -> Any:
        if len(queries) == 1 and type(text := queries[0]) is str:
            return code_points(text, (1, len(text)))
        return self.alphabet.pack(queries, learn=False)

    def seconds(self, length: float) -> float:
        return 1e-8 + 3e-9 * length * (1 + length / 128) + self._cell_seconds * length**2
