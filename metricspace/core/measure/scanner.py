"""`Scanner`: calls a Python function on a run of items, quicker than a loop in Python would."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from metricspace.core.native.jit import address_of
from metricspace.core.native.objects import NUMBER_CLASSES, call_on_each

# Runs stay short enough for a progress bar, and for another thread's failure to be seen.
_LONGEST_RUN, _RUN_SECONDS = 4096, 2e-3


class Scanner:
    """Belongs to one thread at a time. Its owner empties `odd` and `failures`.

    Attributes
    ----------
    run
        The most items for the next run.
    distances
        Those of the last run; NaN for each of `odd`.
    odd
        The results that were no plain numbers from `least` up, in order.
    failures
        The exception that ended the last run, if one did.
    """

    def __init__(self, least: float) -> None:
        self.run, self.distances = 1, np.empty(_LONGEST_RUN)
        self.odd: list[Any] = []
        self.failures: list[BaseException] = []
        addresses = address_of(self.distances), address_of(NUMBER_CLASSES)
        self._arguments = least, *addresses, id(self.odd), id(self.failures)
        self._call_on_each = call_on_each.specialized(0, 0, 0, *self._arguments)

    def measure(self, function: Callable[[Any, Any], Any], query: Any, items: Any) -> int:
        """Fill `distances` for up to `run` items; return for how many."""
        listed, began = items if type(items) is list else list(items), time.perf_counter()
        count = self._call_on_each(id(function), id(query), id(listed), *self._arguments)
        seconds = time.perf_counter() - began
        if count == self.run or seconds > _RUN_SECONDS:
            fitting = _RUN_SECONDS * count / (seconds + 1e-9)
            self.run = int(min(max(fitting, 1), 16 * self.run, _LONGEST_RUN))
        return count
