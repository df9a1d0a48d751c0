"""`Remote`: spreads pairs over an executor's workers."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import attrs
import numpy as np

from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import ExecutorError
from metricspace.core.measure.parcels import Outcome, Parcel, Side, task
from metricspace.core.runtime.limits import available_cores
from metricspace.core.runtime.threads import spread

_FIRST_RUN, _RUN_SECONDS = 16, 0.1
# A run takes at least this many times the cost of sending it, which on Dask is tens of ms.
_RUN_OVER_TRIP = 20


@attrs.define
class _Known:
    """What is kept for a metric between jobs: its function, and the pace of its last run."""

    function: Parcel
    pair_seconds: float = 0.0
    trip_seconds: float = math.inf

    def run_length(self) -> int:
        seconds = max(_RUN_SECONDS, _RUN_OVER_TRIP * self.trip_seconds)
        return math.ceil(seconds / self.pair_seconds) if self.pair_seconds else _FIRST_RUN


_KNOWN: weakref.WeakKeyDictionary[Metric, _Known] = weakref.WeakKeyDictionary()


class Remote:
    """An executor, with the function that its workers measure by."""

    def __init__(self, executor: Any, workers: int | None, metric: Metric) -> None:
        function = metric.batched or metric.distance
        self._known = _KNOWN.setdefault(metric, _Known(Parcel(lambda: function)))
        self._function = self._known.function
        self._executor, self._is_batched = executor, metric.batched is not None
        self._workers = workers or getattr(executor, "_max_workers", None) or available_cores()

    def measure(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        parcels: tuple[Sequence[Parcel], Sequence[Parcel]],
        most: int,
        receive: Callable[[int, int, Outcome], None],
    ) -> None:
        """Measure pairs in runs of up to `most`; call ``receive(start, stop, outcome)`` on each."""
        known, one_at_a_time, done = self._known, threading.Lock(), 0

        def run(first: int, last: int) -> None:
            start, stop, began = done + first, done + last, time.perf_counter()
            outcome = self._submit((sources[start:stop], targets[start:stop]), parcels)
            trip = time.perf_counter() - began - outcome.seconds
            with one_at_a_time:
                known.trip_seconds = min(known.trip_seconds, trip)
                if outcome.error is None:
                    known.pair_seconds = max(outcome.seconds, 1e-9) / (stop - start)
                receive(start, stop, outcome)

        # Each thread keeps one worker busy, and does nothing but wait for it.
        worker = contextlib.nullcontext(run)
        while left := len(sources) - done:
            # A batched function's time is mostly its trip's, which shorter runs would not cut.
            wave = self._workers * (most if self._is_batched else min(known.run_length(), most))
            count = left if known.pair_seconds else min(left, wave)
            # Runs of equal length, in whole waves, so that the workers finish together.
            length = math.ceil(count / (self._workers * math.ceil(count / wave)))
            spread(count, lambda _: worker, self._workers, first=length, fixed=True)
            done += count

    def _submit(self, ends: Sequence[np.ndarray], parcels: Sequence[Sequence[Parcel]]) -> Outcome:
        sides = [
            Side(positions, [each.start for each in held], [each.token for each in held])
            for positions, held in zip(ends, parcels, strict=True)
        ]
        by_token = {each.token: each for each in (self._function, *parcels[0], *parcels[1])}
        sent: dict[bytes, bytes] = {}
        while True:
            arguments = self._function.token, self._is_batched, sides, sent, os.urandom(8)
            try:
                reply = self._executor.submit(task, *arguments).result()
            except BrokenExecutor as error:
                raise ExecutorError(f"a worker of the executor has died: {error}") from error
            except Exception as error:
                raise ExecutorError(f"the executor failed to measure: {error!r}") from error
            if isinstance(reply, Outcome):
                return reply
            sent = sent | {token: by_token[token].pickled for token in reply}
