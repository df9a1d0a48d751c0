"""Rules of thumb that the estimates of the metric algorithms share, so that they compare fairly.

They were fitted to uniform points, images and words, and are right within a factor of about three.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import metricspace as ms
from metricspace.algorithms.crowding import unavoidable_items


def hard_items(space: ms.Space, sample: ms.Sample) -> float:
    """Return how many items a metric tree would fail to rule out, if there were enough."""
    return 0.015 * sample.dimension**4 * len(space) ** (1 / 3)


def query_calls(
    space: ms.Space,
    sample: ms.Sample,
    pivots: float,
    descent: float,
    missed: float,
    gain: float = 1,
) -> float:
    """Return `descent` calls to get near a query, and about `missed` more where those are few.

    Where they are many, the limit is what that many `pivots` leave of the sample: everything, or
    in clustered data a cluster. It is neared slowly, because some queries lie much nearer to an
    item than items do. `gain` is how many times fewer a stronger bound than theirs leaves.
    """
    size = len(space)
    most = size * sample.share_left(pivots)
    left = most if missed > 50 * most else missed / (1 + (missed / most) ** 0.7) ** (1 / 0.7)
    return min(size, descent + max(left / gain, unavoidable_items(space, sample)))


def tree_calls(space: ms.Space, sample: ms.Sample, descent: float = 1, miss: float = 1) -> float:
    """Return the calls of one query, given their two parts as multiples of a VP-tree's."""
    depth = 1 + math.log2(len(space))
    return query_calls(space, sample, depth / 5, descent * depth, miss * hard_items(space, sample))


def best_size(space: ms.Space, most: int, calls: Callable[[float], float]) -> tuple[float, float]:
    """Return the build calls, up to `most`, and the query calls of a build that sizes itself.

    ``calls(per_item)`` is a query's cost after that many build calls an item.
    """
    size = len(space)
    options, per_item = [(0.0, float(size))], most / size
    while per_item >= 1.9:
        # That a pivot does not pay shows only after it has been measured.
        options.append((min((per_item + 1) * size, most), calls(per_item)))
        per_item /= 1.6
    return min(options[1:] or options, key=lambda o: o[0] + space.expected_queries * o[1])
