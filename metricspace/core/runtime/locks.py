"""Locks that are safe across a fork, whatever the parent's other threads were doing."""

from __future__ import annotations

import _imp
import contextlib
import importlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_RESET_IN_CHILD: weakref.WeakSet[Any] = weakref.WeakSet()
_AWAITED: weakref.WeakKeyDictionary[Any, None] = weakref.WeakKeyDictionary()
_FORKING = threading.local()
_IMPORT_SECONDS = 10.0


def fork_safe_lock() -> threading.RLock:
    """Return a lock that a forked child finds unlocked."""
    lock = threading.RLock()
    _RESET_IN_CHILD.add(lock)
    return lock


def awaited_by_forks(lock: Any) -> Any:
    """Make a fork wait for this reentrant lock, because a child cannot use half of its work.

    Locks are taken in the order that they were last given here.
    """
    _AWAITED.pop(lock, None)
    _AWAITED[lock] = None
    return lock


LOADING = awaited_by_forks(threading.RLock())
"""Held while numba or the plugins are imported: a child would hang on a half-imported module."""


class lazy(Generic[Value]):
    """``functools.cached_property``, without the lock that it has in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def _before_fork() -> None:
    _take_all()
    # A child would hang on a module that another thread had half imported, such as one of those
    # that NumPy imports on first use. The limit is for an import that itself waits for this fork.
    deadline = time.monotonic() + _IMPORT_SECONDS
    while _another_thread_imports() and time.monotonic() < deadline:
        _release()
        time.sleep(0.002)
        _take_all()


def _take_all() -> None:
    _FORKING.held = []
    # The holder of one lock may add another, as importing numba does.
    while pending := [lock for lock in list(_AWAITED) if lock not in _FORKING.held]:
        pending[0].acquire()
        _FORKING.held.append(pending[0])
    _imp.acquire_lock()  # No import can start without it.


def _another_thread_imports() -> bool:
    """Tell whether some other thread is in an import that began within one of our functions."""
    frame: FrameType | None
    for thread, frame in sys._current_frames().items():
        importing = False
        while frame is not None and thread != threading.get_ident():
            module = str(frame.f_globals.get("__name__"))
            importing |= module in ("importlib._bootstrap", "_frozen_importlib")
            if importing and module.startswith("metricspace"):
                return True
            frame = frame.f_back
    return False


def _release() -> None:
    with contextlib.suppress(RuntimeError):  # Ctrl-C came before it was taken.
        _imp.release_lock()
    while _FORKING.held:
        _FORKING.held.pop().release()


def _reset() -> None:
    _release()
    for lock in list(_RESET_IN_CHILD):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    # The handlers run last first. That of `logging` takes a lock which the threads that we wait
    # for may need, so it must be registered before ours.
    importlib.import_module("logging")
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_reset)
