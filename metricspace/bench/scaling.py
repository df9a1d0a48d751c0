"""The time that brute force, the KD-tree and the ball tree take as size and dimension grow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.bench import plots, text
from metricspace.bench.comparing import compare
from metricspace.bench.results import Comparison, OptionalPath

SMALLEST = (500, 2)
DATA_SETS = 10
_QUERIES = 100
_ALGORITHMS = {"brute force": "full", "KD-tree": "kdtree", "ball tree": "balltree"}
# The float32 points, the two indexes' copies of them and the KD-tree's own, with room to spare.
_BYTES_A_COORDINATE, _BYTES_A_POINT = 20, 200


def shapes_up_to(largest: tuple[int, int]) -> list[tuple[int, int]]:
    """Return the points and dimensions of data sets that grow geometrically and fit in memory."""
    import psutil

    size = ms.whole_number(largest[0], "the largest size", SMALLEST[0])
    width = ms.whole_number(largest[1], "the largest dimension", SMALLEST[1])
    needed = size * (_BYTES_A_POINT + _BYTES_A_COORDINATE * width)
    if needed > (free := psutil.virtual_memory().available):
        raise ms.TooLargeError(
            f"{size:,} points in {width:,} dimensions need about {needed // 10**6:,} MB, and "
            f"{free // 10**6:,} MB is free"
        )
    return [(round(n), round(d)) for n, d in np.geomspace(SMALLEST, largest, DATA_SETS).tolist()]


def measure_scaling(
    shapes: list[tuple[int, int]], *, seed: int = 0, advance: Callable[[], Any] = lambda: None
) -> Scaling:
    """Time nearest-neighbor searches among uniform points of each shape, on one thread."""
    rng, comparisons = np.random.default_rng(seed), []
    for size, width in shapes:
        points, queries = (rng.random((count, width), np.float32) for count in (size, _QUERIES))
        comparisons.append(compare(points, queries, "euclidean", _ALGORITHMS, seed=seed))
        advance()
    return Scaling(shapes, comparisons)


@attrs.frozen
class Scaling:
    """A `Comparison` for each shape of data."""

    shapes: list[tuple[int, int]]
    comparisons: list[Comparison]

    def records(self) -> list[dict[str, Any]]:
        return [
            {"n": size, "dimensions": width, **record}
            for (size, width), comparison in zip(self.shapes, self.comparisons, strict=True)
            for record in comparison.records()
        ]

    def table(self) -> str:
        rows = [["n × dimensions", *_ALGORITHMS]]
        for (size, width), comparison in zip(self.shapes, self.comparisons, strict=True):
            times = [map(text.duration, (r.build_seconds, r.query_seconds)) for r in comparison]
            rows.append([f"{size:,} × {width:,}", *map(" / ".join, times)])
        return f"Time to build / time a query, on one thread\n{text.aligned(rows)}"

    def plot(self, path: OptionalPath = None) -> Any:
        """Return a figure of the build times beside the query times, saved to `path` if given."""
        figure, panels = plots.panels(2, (12.5, 4.6))
        ticks = [f"{size:,}\n× {width:,}" for size, width in self.shapes]
        charts = {"Time to build": "build_seconds", "Time a query": "query_seconds"}
        for axes, (title, field) in zip(panels, charts.items(), strict=True):
            for label in _ALGORITHMS:
                seconds = [getattr(comparison[label], field) for comparison in self.comparisons]
                axes.plot(seconds, marker="o", markersize=4, label=label)
            axes.set(title=title, xlabel="uniform points × dimensions", yscale="log")
            axes.set_xticks(range(len(ticks)), ticks, fontsize="small")
            axes.yaxis.set_major_formatter(lambda seconds, _: text.duration(seconds))
            axes.grid(alpha=0.25)
        panels[0].legend(frameon=False)
        return plots.saved(figure, path)
