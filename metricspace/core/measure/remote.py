"""`Remote`: spreads pairs over an executor's workers."""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np

from metricspace.core.contracts.metric import Metric
from metricspace.core.errors import ExecutorError
from metricspace.core.measure.parcels import Outcome, Parcel, Side, task
from metricspace.core.runtime.limits import available_cores
from metricspace.core.runtime.threads import spread

_FIRST_RUN, _RUN_SECONDS = 16, 0.1
_FUNCTIONS: weakref.WeakKeyDictionary[Metric, Parcel] = weakref.WeakKeyDictionary()


class Remote:
    """An executor, with the function that its workers measure by."""

    def __init__(self, executor: Any, workers: int | None, metric: Metric) -> None:
        function = metric.batched or metric.distance
        self._function = _FUNCTIONS.setdefault(metric, Parcel(lambda: function))
        self._executor, self._is_batched = executor, metric.batched is not None
        self._workers = workers or getattr(executor, "_max_workers", None) or available_cores()
        self._run = _FIRST_RUN

    def measure(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        parcels: tuple[Sequence[Parcel], Sequence[Parcel]],
        most: int,
        receive: Callable[[int, int, Outcome], None],
    ) -> None:
        """Measure pairs in runs of up to `most`; call ``receive(start, stop, outcome)`` on each."""
        one_at_a_time = threading.Lock()

        def run(start: int, stop: int) -> None:
            began = time.perf_counter()
            outcome = self._submit((sources[start:stop], targets[start:stop]), parcels)
            self._run = 1 + int(_RUN_SECONDS * (stop - start) / (time.perf_counter() - began))
            with one_at_a_time:
                receive(start, stop, outcome)

        def runs(start: int, stop: int) -> None:
            for first in range(start, stop, most):
                run(first, min(first + most, stop))

        # Each thread keeps one worker busy, and does nothing but wait for it.
        first = min(-(-len(sources) // self._workers), self._run)
        worker = contextlib.nullcontext(runs)
        spread(len(sources), lambda _: worker, self._workers, first=first, at_once=True)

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
