"""Searches a quantized index for one query. Codes only filter; the metric decides."""

from __future__ import annotations

import numpy as np

from metricspace.algorithms.quantized.codes import Tables, encode_query, highest_score
from metricspace.algorithms.quantized.products import PANEL, panel_products
from metricspace.algorithms.quantized.shortlist import (
    BESIDE_KEYS,
    COUNT,
    CUTOFF,
    KEYS,
    bound_in,
    enlist,
    id_in,
    is_in_reach,
    sink,
    trim,
    within_cutoff,
)
from metricspace.kernels import compiled, stack, trailing_zeros, wide_vectors
from metricspace.probe import (
    Probe,
    eligible,
    excludes,
    expect,
    hint_row,
    offer,
    query_row,
    radius,
    tolerance,
    wanted,
)

_AHEAD = 3


@compiled(inline=True, allocates=False)
def _reach(tables: Tables, probe: Probe, facts: np.ndarray) -> float:
    """Return the score beyond which an item is ruled out."""
    return highest_score(tables, facts, radius(probe) + tolerance(probe) * abs(radius(probe)))


@compiled(allocates=False)
def _scan(
    tables: Tables, probe: Probe, words: np.ndarray, uppers: np.ndarray, shortlist: np.ndarray
) -> None:
    wide_vectors()
    facts, scores = shortlist.view(np.float64), stack(PANEL, np.float32)
    facts[CUTOFF], shortlist[COUNT] = _reach(tables, probe, facts), 0
    for panel in range(len(tables.panels)):
        if not is_in_reach(tables, panel, facts):
            continue
        products = panel_products(tables.panels[panel], words)
        passed = left = within_cutoff(tables, panel, products, facts, scores)
        while left:
            place, left = trailing_zeros(left), left & (left - np.uint64(1))
            if not eligible(probe, np.int64(tables.ids[panel * PANEL + place])):
                passed ^= np.uint64(1) << np.uint64(place)
        if passed:
            enlist(tables, panel, passed, scores, uppers, shortlist)


@compiled(allocates=False)
def _measure(tables: Tables, probe: Probe, shortlist: np.ndarray, settled: np.ndarray) -> bool:
    """Measure a shortlist's items, least bound first, and tell whether no others are in reach.

    `settled` marks the items to leave out, or is empty. The keys are only reordered.
    """
    trim(shortlist, len(shortlist))
    facts, keys = shortlist.view(np.float64), shortlist[KEYS : KEYS + shortlist[COUNT]]
    for place in range(len(keys) // 2 - 1, -1, -1):
        sink(keys, place, keys[place])
    # The heap is sorted toward its end, a few keys ahead, so that their rows are being fetched.
    for left in range(len(keys) - 1, -1 - _AHEAD, -1):
        if left >= 0:
            least = keys[0]
            sink(keys[: max(left, 1)], 0, keys[left])
            keys[left] = least
            expect(probe, id_in(least))
        if left + _AHEAD >= len(keys):
            continue
        key, id = keys[left + _AHEAD], id_in(keys[left + _AHEAD])
        if bound_in(key) > _reach(tables, probe, facts):
            return True
        if not (len(settled) and settled[id]) and not excludes(probe, -np.inf, id):
            offer(probe, id)
    return _reach(tables, probe, facts) <= facts[CUTOFF]


@compiled
def search(tables: Tables, probe: Probe) -> None:
    done, size, settled = hint_row(probe, np.int64), len(tables.ids), np.zeros(0, np.bool_)
    if len(done) and _measure(tables, probe, done, settled):
        return
    words = np.zeros(tables.panels.shape[1] + 1, np.int32)
    shortlist = np.empty(BESIDE_KEYS + size, np.int64)
    encode_query(tables, query_row(probe, np.float64), words, shortlist.view(np.float64))
    # Where distances underflow, more items can tie than the upper bounds foretell.
    for k in (wanted(probe) if wanted(probe) < size else 0, 0):
        if len(done):
            settled = settled if len(settled) else np.zeros(size, np.bool_)
            for key in done[KEYS : KEYS + done[COUNT]]:
                settled[id_in(key)] = True
        _scan(tables, probe, words, np.full(k, -np.inf), shortlist)
        if _measure(tables, probe, shortlist, settled):
            return
        done = shortlist
