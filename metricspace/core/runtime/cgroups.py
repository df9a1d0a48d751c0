"""The limits that Linux's control groups put on this process, as in a container."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

ROOT, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's group and of each group above it, in either version."""
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(group.lstrip("/"))
                top = ROOT / controller if controllers else ROOT
                yield from (top / each for each in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Return the numbers in these files; none if one is absent, or says "max"."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []


def core_limit() -> float:
    """Return how many cores' worth of time the process may use."""
    limit = math.inf
    for folder in _folders("cpu"):
        first_version = folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"
        quota, period = _numbers(folder / "cpu.max") or _numbers(*first_version) or (-1, 1)
        if quota > 0:
            limit = min(limit, quota / period)
    return limit


def memory_left() -> float:
    """Return the bytes that the process's groups can still take, once cached files are dropped."""
    left = math.inf
    for folder in _folders("memory"):
        found = _numbers(folder / "memory.max", folder / "memory.current") or _numbers(
            folder / "memory.limit_in_bytes", folder / "memory.usage_in_bytes"
        )
        if found:
            left = min(left, found[0] - found[1] + _cached_bytes(folder))
    return left


def _cached_bytes(folder: Path) -> int:
    try:
        counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    names = "active_file", "inactive_file"
    return sum(int(counts.get(f"total_{name}", counts.get(name, 0))) for name in names)
