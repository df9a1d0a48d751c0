"""The cores and the memory that this process may use."""

from __future__ import annotations

import functools
import math
import os

from metricspace.core.errors import TooLargeError
from metricspace.core.runtime import cgroups

SMALL_BYTES = 64 << 20
"""A result below this size is never refused, so the system need not be asked."""


_core_limit = functools.cache(cgroups.core_limit)


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _core_limit()))


def available_bytes() -> float:
    """Return what this process can still allocate: the least of every limit on it."""
    import psutil

    room = [psutil.virtual_memory().available, cgroups.memory_left()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
    return min(room)


def usable_bytes() -> float:
    """Return how much of the available memory one result may take."""
    return 0.9 * available_bytes()


def require_room(neighbors: float, held: int = 0, certain: float = 1.0) -> None:
    """Refuse a result of this many neighbors, of which `held` are in memory already.

    Of a forecast, only the share that is `certain` has to fit.
    """
    needed = 16 * neighbors
    # Rows of unknown length are held twice while they are put in order.
    if needed <= SMALL_BYTES:
        return
    if 2 * needed * certain - 16 * held > (room := usable_bytes()):
        raise TooLargeError(
            f"the result would hold about {neighbors:,.0f} neighbors and take "
            f"{2 * needed / 1e9:.1f} GB to assemble, and {room / 1e9:.1f} GB is free; ask for "
            "fewer neighbors or a smaller radius, split the queries, or stream with pairs()"
        )
