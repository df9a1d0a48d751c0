"""Full Search: measure every item. It assumes nothing about the distance."""

from __future__ import annotations

from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms


class Tables(NamedTuple):
    size: np.ndarray


@attrs.frozen
class FullSearch(ms.Algorithm):
    """Measures every item; right for any distance, asymmetric or non-metric."""

    name = "full"
    search = None

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return Tables(np.array([len(space)]))

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        return ms.Estimate(query_calls=len(space))

    def restore(self, saved: ms.SavedTables, space: ms.Space) -> Tables:
        return Tables(saved.array("size", np.int64, (1,), (len(space), len(space) + 1)))
