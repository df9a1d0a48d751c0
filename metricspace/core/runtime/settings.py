"""`Settings`: the options of an index that shape its work."""

from __future__ import annotations

import os
from typing import Any

import attrs

from metricspace.core.runtime.limits import available_cores
from metricspace.core.runtime.stats import Counter, Stats


@attrs.frozen(kw_only=True)
class Settings:
    """The options that `Index` describes, and the index's running counts."""

    seed: int = 0
    workers: int | None = None
    cache: Any = None
    executor: Any = None
    process: int = attrs.field(factory=os.getpid)
    """The process in which the executor was given."""
    recall: float | None = None
    expected_queries: int | None = None
    max_build_calls: int | None = None
    progress: bool | None = None
    counter: Counter = attrs.field(factory=lambda: Counter(Stats()))

    def threads(self, compiled: bool) -> int:
        """A Python function may not be thread-safe, so it gets threads only on request."""
        return self.workers or (available_cores() if compiled else 1)
