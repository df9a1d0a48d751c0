"""The layout of a KD-tree.

The root is node 0, and a node's left child comes straight after it. Some places for nodes are
unused. The points are stored in tree order, in blocks that hold each coordinate side by side, so
that a leaf is measured with vector instructions.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from metricspace.kernels import compiled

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
    starts: np.ndarray
    copies: np.ndarray
    """Empty, unless many items are equal. Then each point stands for a group of them, `ids` holds
    the number of its group, and the group's ids are ``copies[starts[group]:starts[group + 1]]``."""


@compiled(inline=True, allocates=False)
def span(tables: Tables, node: Any) -> tuple[Any, Any]:
    """Return the range of blocks under a node."""
    return np.int64(tables.nodes[node, FIRST]), np.int64(tables.nodes[node, STOP])
