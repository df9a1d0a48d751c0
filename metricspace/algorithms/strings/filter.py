"""`StringFilter`: what the string algorithms do alike."""

from __future__ import annotations

from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms.strings.buckets import by_length
from metricspace.algorithms.strings.deletions import one_edit_apart


class StringFilter(ms.Algorithm):
    def schedule(self, tables: Any, queries: Any) -> np.ndarray:
        """Queries of one length read the same buckets."""
        return by_length(queries)

    def candidate_pairs(
        self, space: ms.Space, radius: float, most: int
    ) -> tuple[np.ndarray, np.ndarray] | None:
        return one_edit_apart(space, radius, most)
