"""`Components`: connected components of a graph whose edges arrive in blocks (union-find)."""

from __future__ import annotations

import numpy as np

from metricspace.core.errors import InvalidValueError
from metricspace.core.native.jit import compiled


class Components:
    """Groups the nodes from 0 up to `size` by the edges that link them, in linear memory."""

    def __init__(self, size: int) -> None:
        self._parents = np.arange(size)

    def link(self, firsts: np.ndarray, seconds: np.ndarray) -> None:
        """Add an edge from each of `firsts` to the node at the same place in `seconds`."""
        ends = np.array([firsts, seconds], np.int64)
        if ends.size and not 0 <= ends.min() <= ends.max() < len(self._parents):
            raise InvalidValueError(f"the nodes must be from 0 up to {len(self._parents)}")
        _unite(self._parents, ends[0], ends[1])

    def roots(self) -> np.ndarray:
        """Return, for each node, the lowest node of its component."""
        _flatten(self._parents)
        return self._parents.copy()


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
def _flatten(parents: np.ndarray) -> None:
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]  # A parent is never later than its child.
