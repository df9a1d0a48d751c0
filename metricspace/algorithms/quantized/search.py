"""Searches a quantized index for one query. Codes only filter; the metric decides."""

from __future__ import annotations

import numpy as np

from metricspace import lanes
from metricspace.algorithms.projection.tables import first_places
from metricspace.algorithms.quantized.codes import (
    PRODUCTS,
    QUERY_FACTS,
    Tables,
    encode_query,
    highest_score,
    least_scores,
    panel_floor,
    query_error,
)
from metricspace.algorithms.quantized.products import PANEL, panel_products
from metricspace.algorithms.quantized.sift import COUNT, CUTOFF, KEYS, bound_in
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    excludes,
    expect,
    hint_row,
    offer,
    query_row,
    radius,
    tolerance,
)

_AHEAD = 2
_ID_BITS = 0xFFFF_FFFF


@compiled(inline=True, allocates=False)
def _reach(tables: Tables, probe: Probe, facts: np.ndarray) -> float:
    """Return the score beyond which an item is ruled out."""
    limit = radius(probe) + tolerance(probe) * abs(radius(probe))
    return highest_score(tables, facts, limit)


@compiled(allocates=False)
def _measure(tables: Tables, probe: Probe, id: int) -> None:
    if tables.facts[PRODUCTS] or not excludes(probe, 0.0, id):
        offer(probe, id)


@compiled
def _scan(tables: Tables, probe: Probe, settled: np.ndarray) -> None:
    """Compare the query with every panel in reach. Items that are marked `settled` are left out."""
    wide_vectors()
    words, facts = np.zeros(tables.panels.shape[1] + 1, np.int32), stack(QUERY_FACTS, np.float64)
    encode_query(tables, query_row(probe, np.float64), words, facts)
    scores, reach, one = stack(PANEL, np.float32), _reach(tables, probe, facts), np.uint64(1)
    for panel in range(len(tables.panels)):
        least, greatest = tables.lengths[panel, 0], tables.lengths[panel, 1]
        if panel_floor(tables, facts, least, greatest) > reach:
            continue
        products, error = panel_products(tables.panels[panel], words), query_error(facts, greatest)
        bounds, ids = (
            least_scores(tables.terms[panel], products, facts),
            tables.ids[panel * PANEL :],
        )
        passed = ahead = lanes.bits(bounds <= reach + error) & first_places(len(ids))
        lanes.store(scores, 0, bounds)
        while ahead:
            expect(probe, np.int64(ids[trailing_zeros(ahead)]))
            ahead &= ahead - one
        while passed:
            place, passed = trailing_zeros(passed), passed & (passed - one)
            if scores[place] <= reach + error and not (len(settled) and settled[ids[place]]):
                _measure(tables, probe, np.int64(ids[place]))
                reach = _reach(tables, probe, facts)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    hints = hint_row(probe, np.int64)
    keys = hints[KEYS : KEYS + hints[COUNT]] if len(hints) else hints
    if len(hints):
        facts = hints.view(np.float64)
        for place in range(len(keys)):
            if bound_in(keys[place]) > _reach(tables, probe, facts):
                return
            expect(probe, keys[min(place + _AHEAD, len(keys) - 1)] & _ID_BITS)
            _measure(tables, probe, keys[place] & _ID_BITS)
        if _reach(tables, probe, facts) <= facts[CUTOFF]:
            return
    settled = np.zeros(len(tables.ids) if len(keys) else 0, np.bool_)
    for key in keys:
        settled[key & _ID_BITS] = True
    _scan(tables, probe, settled)
