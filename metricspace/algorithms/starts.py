"""Random places for searches to start at, which repeat exactly for a seed.

A generator's next number would depend on the batch and the threads, and a query need not be
hashable. So a search hashes the first distance that it measures.
"""

from __future__ import annotations

import numpy as np

from metricspace.kernels import compiled


def draw_multiplier(rng: np.random.Generator) -> int:
    """Return a large odd number, which picks the hash function."""
    return int(rng.integers(1 << 62, 1 << 63)) | 1


@compiled(inline=True)
def random_place(distance: float, multiplier: int, places: int) -> int:
    """Return a number from 0 up to `places`."""
    mixed = np.float64(distance).view(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(multiplier)
    return int(np.int64(mixed >> np.uint64(16)) % places)
