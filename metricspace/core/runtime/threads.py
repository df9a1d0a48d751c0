"""Spreads a range of work over threads, in chunks short enough for Ctrl-C and progress bars.

The caller works too, and the job ends only when every thread has left it.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from metricspace.core.runtime.helpers import Task

_CHUNK_SECONDS = 0.1
_WORTH_A_THREAD_SECONDS = 2e-4
# A quicker chunk is mostly the cost of starting it, and says little of the work that is left.
TELLING_SECONDS = 5e-5
_NEVER_CANCELLED = threading.Event()

Worker = Callable[[int, int], None]


class Cancelled(Exception):
    """Ends a thread's work because another's has failed."""


class _Chunks:
    """Hands out consecutive ranges, sized by how long the last one took."""

    def __init__(self, total: int, workers: int, first: int, fixed: bool) -> None:
        self.total, self.workers, self.fixed = total, workers, fixed
        self.size, self.next, self.pace, self.knows_pace = first, 0, 0.0, False
        self.cancel = threading.Event()
        self.lock = threading.Lock()

    def run_one(self, work: Worker, advance: Callable[[int], None]) -> bool:
        with self.lock:
            start, stop = self.next, min(self.next + self.size, self.total)
            self.next = stop
        if start == stop or self.cancel.is_set():
            return False
        began = time.perf_counter()
        work(start, stop)
        seconds = max(time.perf_counter() - began, 1e-9)
        self.pace = seconds / (stop - start)
        self.knows_pace |= seconds > TELLING_SECONDS
        if not self.fixed and not self.knows_pace:
            self.size = math.ceil(2.5 * TELLING_SECONDS / self.pace)
        elif not self.fixed:
            # Smaller toward the end, so that the threads finish together.
            left = self.total - self.next
            share = left if self.workers == 1 else left / (1.25 * self.workers)
            share = max(share, _WORTH_A_THREAD_SECONDS / self.pace)
            self.size = max(1, int(min(_CHUNK_SECONDS / self.pace, share, 256 * (stop - start))))
        with self.lock:
            advance(stop - start)
        return True


def spread(
    total: int,
    open_worker: Callable[[threading.Event], AbstractContextManager[Worker]],
    workers: int,
    advance: Callable[[int], None] = lambda _: None,
    *,
    first: int = 1,
    fixed: bool = False,
    seconds: float = 0.0,
) -> None:
    """Cover ``range(total)`` with calls to ``worker(start, stop)``; raise the first failure.

    Each thread enters its own ``open_worker(cancel)``. Chunks have `first` units to begin with,
    and always if `fixed`; then each is taken to be worth a thread. Otherwise the first are timed
    before any thread helps, unless the whole is forecast to take many `seconds`.
    """
    if 0 < total <= first:
        with open_worker(_NEVER_CANCELLED) as work:
            work(0, total)
        return advance(total)
    chunks = _Chunks(total, workers, first, fixed)
    failures: list[BaseException] = []
    helpers: list[Task] = []

    def help_out() -> None:
        try:
            with open_worker(chunks.cancel) as work:
                while chunks.run_one(work, advance):
                    pass
        except Cancelled:
            pass
        except BaseException as error:
            failures.append(error)
            chunks.cancel.set()

    def worth_threads() -> bool:
        left = total - chunks.next
        if fixed:
            return left > first
        if not chunks.knows_pace:
            return seconds > 4 * _WORTH_A_THREAD_SECONDS
        return left * chunks.pace > 2 * _WORTH_A_THREAD_SECONDS

    try:
        with open_worker(chunks.cancel) as work:
            while True:
                if not helpers and workers > 1 and worth_threads():
                    for _ in range(min(workers - 1, total - chunks.next)):
                        helpers.append(Task(help_out))
                if not chunks.run_one(work, advance):
                    break
        _close(helpers)
    except Cancelled:
        pass
    finally:
        chunks.cancel.set()
        _close(helpers)
    if failures:
        raise failures.pop(0)


def _close(helpers: list[Task]) -> None:
    for helper in helpers:
        helper.close()
