"""`Components`: connected components of a graph whose edges arrive in blocks (union-find)."""

from __future__ import annotations

from typing import Any

import numpy as np

from metricspace.core.errors import InvalidValueError
from metricspace.core.native.jit import compiled


class Components:
    """Groups the nodes from 0 up to `size` by the edges that link them, in linear memory."""

    def __init__(self, size: int) -> None:
        self._parents = np.arange(size)

    def link(self, firsts: np.ndarray, seconds: np.ndarray) -> None:
        """Add an edge from each of `firsts` to the node at the same place in `seconds`."""
        ends = self._checked([firsts, seconds])
        _unite(self._parents, ends[0], ends[1])

    def roots(self, nodes: np.ndarray) -> np.ndarray:
        """Return, for each of `nodes`, the lowest node of its component."""
        found = self._checked(nodes)
        _replace_by_roots(self._parents, found.reshape(-1))
        return found

    def _checked(self, nodes: Any) -> np.ndarray:
        """Return a copy of `nodes` that compiled code can index by."""
        copy = np.array(nodes, np.int64, order="C")
        if copy.size and not 0 <= copy.min() <= copy.max() < len(self._parents):
            raise InvalidValueError(f"the nodes must be from 0 up to {len(self._parents)}")
        return copy


@compiled(inline=True)
def _root(parents: np.ndarray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@compiled
def _unite(parents: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    for edge in range(len(firsts)):
        first, second = _root(parents, firsts[edge]), _root(parents, seconds[edge])
        parents[max(first, second)] = min(first, second)


@compiled
def _replace_by_roots(parents: np.ndarray, nodes: np.ndarray) -> None:
    for place in range(len(nodes)):
        nodes[place] = _root(parents, nodes[place])
