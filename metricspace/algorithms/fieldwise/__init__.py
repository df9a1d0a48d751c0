"""``fieldwise``: searches a sum over fields through an index of each field's distinct values.

It does what a hand-written blocking rule does, but chooses the blocks for each query and proves
that nothing outside them is nearer. It needs no triangle inequality.
"""

from __future__ import annotations

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.fieldwise.build import build, kind_of
from metricspace.algorithms.fieldwise.search import search
from metricspace.algorithms.fieldwise.tables import UNBOUNDED, Tables
from metricspace.views import Fields

_MOST_CELLS = 2**31 - 2**24


@attrs.frozen
class Fieldwise(ms.Algorithm):
    """Looks records up by each field's own values; for ``fields`` and ``gower``."""

    name = "fieldwise"
    needs = ms.Needs(view=Fields.name)
    search = search

    def check(self, space: ms.Space) -> None:
        super().check(space)
        if len(space) and len(space) * len(Fields.of(space).fields) > _MOST_CELLS:
            raise ms.LimitError(f"fieldwise takes at most {_MOST_CELLS:,} items times fields")

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        return build(space, Fields.of(space).fields, rng)

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate | None:
        size, fields = len(space), Fields.of(space).fields
        bounded = sum(field.share for field in fields if kind_of(field) != UNBOUNDED)
        if not bounded:
            return None
        count, blind = len(fields), 1 - bounded / sum(field.share for field in fields)
        # Among independent fields, the nearest item is this far down each field's own order.
        candidates = size * min(0.1 * count * size ** (-1 / count), 1)
        return ms.Estimate(
            query_calls=min(2 + size * blind**3 + candidates * blind, size),
            build_seconds=count * (150 * costs.PYTHON + 8 * size * costs.JUMP),
            query_seconds=count * (8 * costs.JUMP + size * costs.STEP / 20)
            + candidates * (costs.JUMP + count * costs.STEP),
        )
