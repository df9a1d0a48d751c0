"""The Dask plugin on two workers, against one process."""

from __future__ import annotations

import math
import time
from typing import Any

import distributed
import numpy as np
from harness import duration, main, race, run
from metricspace_dask import ShardedIndex

import metricspace as ms


def _costly(a: Any, b: Any) -> float:
    """Holds the GIL for a millisecond of processor time."""
    done = time.thread_time() + 1e-3
    while time.thread_time() < done:
        pass
    return math.dist(a, b)


def _client() -> Any:
    return distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def costly_metric() -> None:
    rng = np.random.default_rng(0)
    items, queries = rng.random((600, 4)).tolist(), rng.random((100, 4)).tolist()
    metric, options = ms.Metric(_costly, geometry="metric"), {"cache": False}
    with _client() as client:
        ShardedIndex(items[:9], metric, "vptree", client=client, shards=2).nearest(queries[0])
        built = run(lambda: ms.Index(items, metric, "vptree", **options), 0)
        expected = run(lambda: built.answer.nearest_batch(queries).ids, 0)
        for replicate in (True, False):
            ours = run(
                lambda replicate=replicate: ShardedIndex(
                    items, metric, "vptree", client=client, replicate=replicate, **options
                ),
                0,
            )
            found = run(lambda ours=ours: ours.answer.nearest_batch(queries).ids, 0)
            label = f"1 ms metric, replicate={replicate}"
            race(f"{label}, build", ours, {"one process": built}, _same_size)
            race(f"{label}, batch", found, {"one process": expected}, np.array_equal)


def _same_size(ours: Any, theirs: Any) -> bool:
    return len(ours) == len(theirs)


def round_trips() -> None:
    rng = np.random.default_rng(0)
    points, queries = rng.random((10**6, 3)), rng.random((100_000, 3))
    with _client() as client:
        index = ShardedIndex(points, "euclidean", client=client)
        single = run(lambda: index.nearest(queries[0])).seconds
        batch = run(lambda: index.nearest_batch(queries, 10)).seconds / len(queries)
    print(f"| 1M points on two shards, one query | | {duration(single)} | | |")
    print(f"| the same, a batch of 100,000, k = 10 | | {duration(batch)} | | |")


if __name__ == "__main__":
    main(costly_metric, round_trips)
