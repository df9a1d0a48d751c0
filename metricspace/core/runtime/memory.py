"""How much memory a result may take."""

from __future__ import annotations

import contextlib
from pathlib import Path

from metricspace.core.errors import TooLargeError

SMALL_BYTES = 64 << 20
"""A result below this size is never refused, so the system need not be asked."""


def available_bytes() -> int:
    """Return what this process can still allocate: the least of every limit on it."""
    import psutil

    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            room.append(limit - process.memory_info().vms)
        # A container's limit; the file is absent, or says "max", where there is none.
        with contextlib.suppress(OSError, ValueError):
            limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
            room.append(limit - process.memory_info().rss)
    return min(room)


def require_room(neighbors: float, held: int = 0) -> None:
    """Refuse a result of this many neighbors, of which `held` are in memory already."""
    needed = 16 * neighbors
    # Rows of unknown length are held twice while they are put in order.
    if needed > SMALL_BYTES and 2 * needed - 16 * held > (room := 0.9 * available_bytes()):
        raise TooLargeError(
            f"the result would hold about {neighbors:,.0f} neighbors and take "
            f"{2 * needed / 1e9:.1f} GB to assemble, and {room / 1e9:.1f} GB is free; ask for "
            "fewer neighbors or a smaller radius, split the queries, or stream with pairs()"
        )
