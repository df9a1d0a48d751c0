"""A trie, for the edit distance from a query to the beginnings of items (Ji and others, 2009).

A node stands for the items that begin with the symbols on its path, and holds one column of the
table of edits for all of them. None is nearer than the lesser of that column's least cell and the
least last cell on the path. Nodes are numbered level by level, and a node's children are next to
each other in order of their least ids, so that ties are mostly ruled out unmeasured.

A node's *own* items are those that end there, or all of them if it has only one or is deepest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import attrs
import numpy as np

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.strings.buckets import mean_length, rows_of
from metricspace.kernels import compiled, stack
from metricspace.probe import Probe, excludes, offer, query_row, radius, ranks
from metricspace.views import Prefixes
from metricspace.views.prefixes import next_column

_DEEPEST = 32
_LEVELS = _DEEPEST + 1
# The distance from the start of a query is a bound on that from all of it.
_MOST_SYMBOLS = 47
_CELLS = _LEVELS * (_MOST_SYMBOLS + 1)


class Tables(NamedTuple):
    """A node's children, and its own `items`, run from its entry up to the next node's."""

    symbols: np.ndarray
    least_ids: np.ndarray
    children: np.ndarray
    owned: np.ndarray
    items: np.ndarray
    transposes: np.ndarray


@compiled(allocates=False)
def _walk(tables: Tables, probe: Probe, query: np.ndarray, done: int, horizon: float) -> float:
    """Offer the items with bounds above `done`, up to `horizon`. Return the least bound left."""
    symbols, least_ids, children, owned, items, transposes = tables
    size, cells = len(query) + 1, stack(_CELLS, np.int64)
    for row in range(size):
        cells[row] = row
    # For each node on the path: the node, the next child to try, the least last cell, the bound.
    nodes, turns = stack(_LEVELS, np.int64), stack(_LEVELS, np.int64)
    bests, bounds = stack(_LEVELS, np.int64), stack(_LEVELS, np.int64)
    depth, node, best, bound, left = 0, 0, len(query), 0, np.inf
    while True:
        nodes[depth], turns[depth], bests[depth], bounds[depth] = node, children[node], best, bound
        for id in items[owned[node] : owned[node + 1] if bound > done else 0]:
            if excludes(probe, bound, id):
                break
            offer(probe, id)
        while True:
            parent, node = nodes[depth], turns[depth]
            if node == children[parent + 1] or excludes(probe, bounds[depth], least_ids[node]):
                if not depth:
                    return left
                depth -= 1
                continue
            turns[depth] += 1
            best = bound = bests[depth]
            if best > bounds[depth]:
                at, before = depth * size, symbols[parent] if transposes[0] else -1
                older, new = cells[max(at - size, 0) :], cells[at + size :]
                least = next_column(query, older, cells[at:], new, before, symbols[node])
                best = min(best, new[len(query)])
                bound = min(best, least)
            if bound <= horizon:
                depth += 1
                break
            left = min(left, bound)


@compiled
def search(tables: Tables, probe: Probe) -> None:
    query = query_row(probe, np.uint32)[:_MOST_SYMBOLS]
    done, horizon = -1, 0.0 if ranks(probe) else radius(probe)
    while True:
        left = _walk(tables, probe, query, done, horizon)
        if left == np.inf or excludes(probe, left, 0):
            return
        done, horizon = int(horizon), max(left, 1.5 * horizon)


@attrs.frozen
class Trie(ms.Algorithm):
    """Shares the work on items that begin alike; for the prefix edit distances."""

    name = "trie"
    needs = ms.Needs(view=Prefixes.name)
    search = search

    def build(self, space: ms.Space, rng: np.random.Generator) -> Tables:
        view, rows = Prefixes.of(space), rows_of(space)
        ids, nodes = np.arange(len(space)), np.zeros(len(space), np.int64)
        symbols, least_ids, parents = [np.array([-1])], [np.array([0])], [np.zeros(0, np.int64)]
        homes, lengths, first = nodes.copy(), rows.lengths, 0
        for depth in range(_DEEPEST):
            goes_on = (lengths[ids] > depth) & (np.bincount(nodes)[nodes] > 1)
            ids, nodes = ids[goes_on], nodes[goes_on]
            if not len(ids):
                break
            branches = nodes << 32 | rows.values[rows.offsets[ids] + depth]
            branches, firsts, nodes = np.unique(branches, return_index=True, return_inverse=True)
            order = np.lexsort((firsts, branches >> 32))
            nodes = np.argsort(order)[nodes]
            parents.append(first + (branches[order] >> 32))
            first += len(symbols[-1])
            symbols.append(branches[order] & 0xFFFFFFFF)
            least_ids.append(ids[firsts[order]])
            homes[ids] = first + nodes
        numbers, items = np.arange(first + len(symbols[-1]) + 1), np.argsort(homes, kind="stable")
        return Tables(
            np.concatenate(symbols),
            np.concatenate(least_ids),
            1 + np.searchsorted(np.concatenate(parents), numbers),
            np.searchsorted(homes[items], numbers),
            items,
            np.array([view.transposes]),
        )

    def estimate(self, space: ms.Space, sample: ms.Sample) -> ms.Estimate:
        size = len(space)
        levels = min(mean_length(space), 2 + math.log(size, 4))
        return ms.Estimate(
            query_calls=min(size, 10 + size**0.25),
            build_seconds=levels * (30 * costs.PYTHON + costs.sorting(size)),
            query_seconds=2 * costs.JUMP * math.sqrt(size),
        )
