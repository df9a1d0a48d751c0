"""What the parts of a projection index take on one thread, for the build and for ``auto``."""

from __future__ import annotations

import metricspace as ms
from metricspace import costs
from metricspace.algorithms.projection.tables import MOST_AXES, filter_norm

FEWEST_ROWS = 256
"""Fewer rows do not show their principal axes."""


def scan_seconds(size: int, width: int) -> float:
    """Return the time to compare one query of a block with every code."""
    return costs.PYTHON + size * (24 + 2 * width) * costs.BYTE


def tree_seconds(size: float, width: int) -> float:
    """Return the time to read this many codes through the tree."""
    return 3 * size * (16 + 2 * width) * costs.BYTE


def rotation_seconds(space: ms.Space, p: float) -> float:
    """Return the time to find the principal axes and turn the items, or 0 if it cannot pay."""
    size, width = space.rows.shape
    # Finding the axes takes about as many products as turning ten thousand items.
    products = min(width, MOST_AXES) * width * (10_000 + size)
    seconds = 150 * costs.PYTHON + 0.6 * costs.PRODUCT * products
    scans = space.expected_queries * scan_seconds(size, width)
    rotates = filter_norm(p, width)[0] == 2 and size >= FEWEST_ROWS and scans > seconds
    return seconds if rotates else 0.0
