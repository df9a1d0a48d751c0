"""Helper threads. One that has finished a task waits a moment for another, and then ends.

Starting a thread holds up its caller ten times as long as waking one does. A task never waits for a
thread to be free: if none is idle, a new one starts. So a search can run inside another's metric.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable

_IDLE_SECONDS = 0.05

_current_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else lambda: -1


class Task:
    """Offers `work`, which must not raise, to another thread."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._busy_core, self._running = _current_core(), threading.Lock()
        try:
            _idle.pop().tasks.put(self)
        except IndexError:
            _Helper(self).start()

    def close(self) -> None:
        """Wait for the work to end; or withdraw it if it has not begun, as on a busy machine."""
        with self._running:
            self._work = None

    def run(self, helper: _Helper) -> None:
        _leave_core(self._busy_core)
        with self._running:
            if self._work is not None:
                self._work()
            _idle.append(helper)


class _Helper(threading.Thread):
    def __init__(self, first: Task) -> None:
        super().__init__(name="metricspace", daemon=True)
        self.tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self.tasks.put(first)

    def run(self) -> None:
        while True:
            try:
                task = self.tasks.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with contextlib.suppress(ValueError):  # It has just been taken for a task.
                    return _idle.remove(self)
                continue
            if task is None:
                return None
            task.run(self)


_idle: list[_Helper] = []


def _leave_core(core: int) -> None:
    """Linux may run a thread on its caller's core, and leave both there for a whole short job."""
    if core >= 0 and _current_core() == core:
        with contextlib.suppress(OSError):
            allowed = os.sched_getaffinity(0)
            os.sched_setaffinity(0, allowed - {core})
            os.sched_setaffinity(0, allowed)


def _end_idle_helpers() -> None:
    """Python warns of a fork while there are other threads, and a child has none of them."""
    with contextlib.suppress(IndexError):
        while helper := _idle.pop():
            helper.tasks.put(None)
            helper.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_end_idle_helpers, after_in_child=_idle.clear)
