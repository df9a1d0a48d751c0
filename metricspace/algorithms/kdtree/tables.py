"""The layout of a KD-tree.

The root is node 0, and a node's left child comes straight after it. Some places for nodes are
unused. The points are stored in tree order, in blocks that hold each coordinate side by side, so
that a leaf is measured with vector instructions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from metricspace.kernels import compiled, view

BLOCK = 16
DEEPEST = 128
"""No node is this many levels down."""
AXIS, LEFT, RIGHT, FIRST, STOP = range(5)
"""Places in a row of `Tables.nodes`."""
NORM, IS_TIGHT, ERROR = range(3)
"""Places in `Tables.norm`."""


class Tables(NamedTuple):
    blocks: np.ndarray
    """(block, axis, place in the block); the last block is padded."""
    ids: np.ndarray
    nodes: np.ndarray
    """For each: the axis of its split; how far on its two children are, or 0; its blocks' range."""
    splits: np.ndarray
    """No point of the left child is above it on the axis, and none of the right is below."""
    boxes: np.ndarray
    """(node, low or high, axis): the tight box around each node's points."""
    norm: np.ndarray
    """1, 2 or infinity: the norm to filter in, which is never above the metric's. Whether it is the
    metric's. The absolute error to allow for, which is 0 unless rows stand for their directions."""
    copies: np.ndarray
    """Empty, unless many items are equal. Then each point stands for a group of them, `ids` holds
    the number of its group, and the group's ids are ``copies[copies[group]:copies[group + 1]]``."""


@compiled(inline=True, allocates=False)
def field(tables: Tables, node: Any, place: int) -> Any:
    """Return ``tables.nodes[node, place]``, sooner for knowing the length of a row."""
    nodes = view(tables.nodes.ctypes.data, tables.nodes.size, np.uint32)
    return nodes[np.uint64(node) * np.uint64(STOP + 1) + np.uint64(place)]


@compiled(inline=True, allocates=False)
def coordinate(tables: Tables, point: Any, axis: int, width: int) -> Any:
    values = view(tables.blocks.ctypes.data, tables.blocks.size, tables.blocks.dtype)
    lane = np.int64(point) & (BLOCK - 1)
    return values[np.uint64((np.int64(point) - lane) * width + axis * BLOCK + lane)]


@compiled(inline=True, allocates=False)
def span(tables: Tables, node: Any) -> tuple[Any, Any]:
    """Return the range of blocks under a node."""
    return np.int64(field(tables, node, FIRST)), np.int64(field(tables, node, STOP))
