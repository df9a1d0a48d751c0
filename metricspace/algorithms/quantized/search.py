"""Answers queries from their shortlists. Codes only filter; the metric decides.

``fill(tables, lists, mask, probe)`` compares the queries with all the panels, or with some.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import metricspace as ms
from metricspace.algorithms.copies import members
from metricspace.algorithms.heaps import ID_BITS, heapify, key_in, retire
from metricspace.algorithms.quantized.codes import Tables, highest_score
from metricspace.algorithms.quantized.shortlist import (
    COUNT,
    CUTOFF,
    KEYS,
    begin,
    trim,
    usual_room,
)
from metricspace.kernels import compiled
from metricspace.probe import (
    Probe,
    excludes,
    expect,
    hint_row,
    measure_copy,
    offer,
    offer_tied,
    query_row,
    radius,
    tolerance,
    wanted,
)

_AHEAD = 3
_LARGEST_K = 4096


@compiled(inline=True, allocates=False)
def _radius(probe: Probe) -> float:
    return radius(probe) + tolerance(probe) * abs(radius(probe))


@compiled(inline=True, allocates=False)
def _listed_k(tables: Tables, k: int) -> int:
    """For very many neighbors, as for a radius, only the room for keys lowers the cutoff."""
    return k if k < min(_LARGEST_K, len(tables.ids) // 2) else 0


@compiled(inline=True, allocates=False)
def _offer(tables: Tables, probe: Probe, id: int) -> None:
    if len(tables.copies):
        equal = members(tables.copies, id)
        offer_tied(probe, equal, measure_copy(probe, equal[0]))
    elif not excludes(probe, -np.inf, id):
        offer(probe, id)


@compiled(allocates=False)
def _measure(tables: Tables, probe: Probe, row: np.ndarray, settled: np.ndarray) -> bool:
    """Measure a shortlist's items, least bound first, and tell whether no others are in reach.

    `settled` marks the items to leave out, or is empty. The keys are only reordered.
    """
    trim(row, len(row))
    facts, keys = row.view(np.float64), row[KEYS : KEYS + row[COUNT]]
    heapify(keys)
    # The heap is sorted toward its end, a few keys ahead, so that their rows are being fetched.
    for done in range(-_AHEAD, len(keys)):
        if done + _AHEAD < len(keys):
            if not len(tables.copies):
                expect(probe, keys[0] & ID_BITS)
            retire(keys, done + _AHEAD)
        if done < 0:
            continue
        key = keys[-1 - done]
        if key_in(key) > highest_score(tables, facts, _radius(probe)):
            return True
        if not (len(settled) and settled[key & ID_BITS]):
            _offer(tables, probe, key & ID_BITS)
    return highest_score(tables, facts, _radius(probe)) <= facts[CUTOFF]


def search_by(fill: Callable[..., None]) -> Callable[..., None]:
    """Return an algorithm's ``search``."""

    @compiled
    def search(tables: Tables, probe: Probe) -> None:
        done, size, settled = hint_row(probe, np.int64), len(tables.ids), np.zeros(0, np.bool_)
        if len(done) and _measure(tables, probe, done, settled):
            return
        query = query_row(probe, np.float64).reshape(1, -1)
        # Upper bounds can fail, by bad luck or where distances underflow. Then a radius follows.
        for k in (_listed_k(tables, wanted(probe)), 0):
            if len(done):
                settled = settled if len(settled) else np.zeros(size, np.bool_)
                for key in done[KEYS : KEYS + done[COUNT]]:
                    settled[key & ID_BITS] = True
            lists = begin(tables, query, np.full(1, _radius(probe)), k, size)
            fill(tables, lists, settled[:0], probe)
            done = lists.rows[0]
            if _measure(tables, probe, done, settled):
                return

    return search


def sift_by(fill: Callable[..., None]) -> Callable[[Any, np.ndarray, ms.Sifting], np.ndarray]:
    """Return what makes the shortlists of a block of queries."""

    @compiled
    def shortlists(tables: Tables, queries: Any, radii: Any, k: int, mask: Any) -> Any:
        k = _listed_k(tables, k)
        lists = begin(tables, queries, radii, k, usual_room(tables, k))
        fill(tables, lists, mask, None)
        return lists.rows

    def sift(tables: Tables, queries: np.ndarray, sifting: ms.Sifting) -> np.ndarray:
        mask = np.zeros(0, bool) if sifting.eligible is None else np.array(sifting.eligible)
        queries, radii = np.require(queries, requirements="W"), np.array(sifting.radii)
        return shortlists(tables, queries, radii, sifting.k, mask)

    return sift
