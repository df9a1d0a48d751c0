"""Search with a pure-Python distance on several processes. Needs the metricspace-dask plugin."""

from __future__ import annotations

import random

from metricspace_dask import ShardedIndex

import metricspace as ms


def rank_disagreements(a: tuple[int, ...], b: tuple[int, ...]) -> int:
    """Kendall's distance: the pairs of things that two rankings put in opposite orders."""
    return sum((a[i] < a[j]) != (b[i] < b[j]) for i in range(len(a)) for j in range(i))


# Workers import this file, so what starts them must be guarded.
if __name__ == "__main__":
    rng = random.Random(0)
    rankings = [tuple(rng.sample(range(8), 8)) for _ in range(505)]
    metric = ms.Metric(rank_disagreements, geometry="metric", integer=True)

    with ShardedIndex(rankings[5:], metric, replicate=True, expected_queries=5) as index:
        for query, found in zip(rankings, index.nearest_batch(rankings[:5]), strict=False):
            print(f"{query} is {found.distances[0]:.0f} swaps from {found.items[0]}")
        print(index.stats)
