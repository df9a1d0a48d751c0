"""The layout of a KD-tree.

The tree is perfect and implicit: the root is node 1, and the children of ``n`` are ``2n`` and
``2n + 1``. The points are stored in tree order, in blocks that hold each coordinate side by side,
so that a leaf is measured with vector instructions. The leaves share the blocks evenly.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from metricspace.kernels import compiled

BLOCK = 16
NORM, IS_TIGHT, ERROR = range(3)
"""Places in `Tables.norm`."""


class Tables(NamedTuple):
    blocks: np.ndarray
    """(block, axis, place in the block); the last block is padded."""
    ids: np.ndarray
    axes: np.ndarray
    """For each inner node; their number, counting the unused 0, is that of the leaves."""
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
def span(tables: Tables, node: int, height: int, depth: int) -> tuple[int, int]:
    """Return the range of blocks under a node that is `height` levels above the leaves."""
    leaf, blocks = (node << height) - (1 << depth), len(tables.blocks)
    return (leaf * blocks) >> depth, ((leaf + (1 << height)) * blocks) >> depth
