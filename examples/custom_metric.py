"""Register a metric on your own objects, and let `auto` prune with it."""

from __future__ import annotations

import random
from dataclasses import dataclass

import metricspace as ms


@dataclass(frozen=True)
class Shift:
    """A work shift: it starts at an hour of the day, and lasts some hours."""

    start: float
    hours: float


def shift_distance(a: Shift, b: Shift) -> float:
    """Hours between the starts, around the clock, plus the difference in length."""
    apart = abs(a.start - b.start)
    return min(apart, 24 - apart) + abs(a.hours - b.hours)


rng = random.Random(0)
shifts = [Shift(rng.uniform(0, 24), rng.uniform(2, 10)) for _ in range(2000)]

# Declaring a geometry is a promise, so test it first.
print(ms.check_metric(shift_distance, shifts))
ms.register(ms.Metric(shift_distance, name="shift", geometry="metric"))

index = ms.Index(shifts, "shift")
found = index.nearest(Shift(23.9, 8), k=3)
for neighbor in found:
    print(f"{neighbor.item.start:5.2f} for {neighbor.item.hours:.2f} h: {neighbor.distance:.3f}")
print(f"{index.algorithm.name} measured {found.calls} of {len(index)} shifts")
