"""Searches the clusters. Codes choose the candidates; the metric decides among them."""

from __future__ import annotations

import numpy as np

import metricspace as ms
from metricspace.algorithms.clusters.walk import COUNT, KEYS, OVERFLOWED, K, Tables, begin, finish
from metricspace.algorithms.heaps import ID_BITS, key_in
from metricspace.algorithms.quantized.codes import highest_score
from metricspace.kernels import compiled
from metricspace.probe import (
    Probe,
    eligible,
    expect,
    hint_row,
    offer,
    query_row,
    radius,
    ranks,
    tolerance,
    wanted,
)

BLOCK = 512
"""How many queries walk together."""

_SPARE_KEYS, _KEYS_A_NEIGHBOR = 1024, 4
_LARGEST_K = 1024
_AHEAD = 2


@compiled
def _sift(
    tables: Tables, queries: np.ndarray, radii: np.ndarray, k: int, mask: np.ndarray
) -> np.ndarray:
    walk = begin(tables, queries, radii, k, _SPARE_KEYS + _KEYS_A_NEIGHBOR * k)
    finish(tables, walk, mask, None)
    return walk.notes


def sift(tables: Tables, queries: np.ndarray, sifting: ms.Sifting) -> np.ndarray | None:
    """Return the notes of a block of queries, or None if they would be too long."""
    k = sifting.k if sifting.k < tables.sizes.sum() else 0
    if k > _LARGEST_K:
        return None
    mask = np.zeros(0, bool) if sifting.eligible is None else np.array(sifting.eligible)
    return _sift(tables, np.require(queries, requirements="W"), np.array(sifting.radii), k, mask)


@compiled(allocates=False)
def _can_use(notes: np.ndarray, probe: Probe) -> bool:
    """Tell whether a block's notes hold, although they knew nothing of a predicate."""
    if not len(notes) or notes[OVERFLOWED]:
        return False
    refused = 0
    for key in notes[KEYS : KEYS + notes[COUNT]]:
        refused += not eligible(probe, key & ID_BITS)
    return not notes[K] or refused <= max(notes[K] - wanted(probe), 0)


@compiled(allocates=False)
def _offer_keys(tables: Tables, notes: np.ndarray, probe: Probe) -> None:
    keys, facts = notes[KEYS : KEYS + notes[COUNT]], notes.view(np.float64)
    for place in range(len(keys) - 1, -1, -1):
        limit = radius(probe) + tolerance(probe) * abs(radius(probe))
        if key_in(keys[place]) > highest_score(tables, facts, limit):
            return
        expect(probe, keys[max(place - _AHEAD, 0)] & ID_BITS)
        offer(probe, keys[place] & ID_BITS)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    if _can_use(hint_row(probe, np.int64), probe):
        _offer_keys(tables, hint_row(probe, np.int64), probe)
        return
    query, k = query_row(probe, np.float64), wanted(probe) * ranks(probe)
    walk = begin(tables, query.reshape(1, -1), np.full(1, radius(probe)), k, len(tables.ids))
    finish(tables, walk, np.zeros(0, np.bool_), probe)
    _offer_keys(tables, walk.notes[0], probe)
