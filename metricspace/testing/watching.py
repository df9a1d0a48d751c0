"""Copies of a metric that count their own calls and can be made to fail, apart from any index."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

import metricspace as ms
from metricspace.kernels import address_of, call_for_array, call_for_float, compiled, erased, view

_CALLS, _FAILS = range(2)
# The constants of a counting kernel: its ledger, then the watched kernel's entries and constants.
_LEDGER, _DISTANCE, _FOCUS, _BOUND, _CONSTANTS, _LENGTH, _STEP = range(7)


@compiled(inline=True)
def _context(query: np.ndarray, words: np.ndarray) -> np.ndarray:
    constants = erased(words[_CONSTANTS], words[_LENGTH], words[_STEP])
    return call_for_array(words[_FOCUS], (query, constants)) if words[_FOCUS] else constants


@compiled
def _counted(query: np.ndarray, item: np.ndarray, words: np.ndarray, limit: float) -> float:
    ledger = view(words[_LEDGER], 2, np.int64)
    ledger[_CALLS] += 1
    if ledger[_FAILS]:
        ledger[_FAILS] = 0
        return math.nan
    arguments = query, item, _context(query, words), limit
    return call_for_float(words[_DISTANCE], arguments, np.float64)


@compiled
def _bound(query: np.ndarray, item: np.ndarray, words: np.ndarray) -> float:
    return call_for_float(words[_BOUND], (query, item, _context(query, words)), np.float64)


class _Counting(ms.Kernel):
    """Only its entries are used, in place of those of the kernel that it calls."""

    distance = _counted

    def __init__(self, ledger: np.ndarray, watched: Any) -> None:
        distance, focus, bound, self._kept = watched[:4]
        places = address_of(self._kept), len(self._kept), self._kept.itemsize
        self.constants = np.array([address_of(ledger), distance, focus, bound, *places], np.int64)
        self.lower_bound = _bound if bound else None

    def pack(self, items: Any) -> Any:
        raise NotImplementedError


class WatchedKernel:
    """A compiled metric's copy, for one thread. A failing call returns NaN."""

    def __init__(self, metric: ms.Metric) -> None:
        self._ledger, self._make = np.zeros(2, np.int64), metric.kernel
        self._counting: list[_Counting] = []
        self.metric = attrs.evolve(metric, kernel=self._kernel, fit=None)

    def _kernel(self, items: Any) -> ms.Kernel:
        assert self._make is not None
        kernel: Any = self._make(items)
        own_entries = kernel.entries

        def entries(*dtypes: Any) -> Any:
            self._counting.append(counting := _Counting(self._ledger, own_entries(*dtypes)))
            return counting.entries(*dtypes)

        # With no block form, every call passes through the counter.
        kernel.entries, kernel.block_entry = entries, lambda *_: 0
        return kernel

    @property
    def calls(self) -> int:
        return int(self._ledger[_CALLS])

    def fail_once(self) -> None:
        self._ledger[_FAILS] = 1

    def is_the_failure(self, error: BaseException) -> bool:
        return isinstance(error, ms.DistanceError)


class WatchedFunction:
    """A Python metric's copy, which also refuses whatever is not one of `items`, as prepared."""

    def __init__(self, metric: ms.Metric, items: Iterable[Any]) -> None:
        self._original, self._fails = metric, False
        # Holding them keeps their ids from being used again.
        self._real = {id(item): item for item in items}
        prepare = metric.prepare and self._prepare
        self.metric = attrs.evolve(
            metric, distance=self._distance, prepare=prepare, bounded=None, batched=None, fit=None
        )
        self.calls = 0
        self._error = KeyboardInterrupt()

    def _prepare(self, item: Any) -> Any:
        assert self._original.prepare is not None
        prepared = self._original.prepare(item)
        self._real[id(prepared)] = prepared
        return prepared

    def _is_real(self, value: Any) -> bool:
        if id(value) in self._real:
            return True
        # An index may hold its own copy of an array.
        is_numpy = isinstance(value, (np.ndarray, np.generic))
        return is_numpy and any(np.array_equal(value, item) for item in self._real.values())

    def _distance(self, query: Any, item: Any) -> float:
        self.calls += 1
        if not (self._is_real(query) and self._is_real(item)):
            raise AssertionError("the function was given something that is not an item")
        if self._fails:
            self._fails = False
            raise self._error
        return self._original.distance(query, item)

    def fail_once(self) -> None:
        self._fails = True

    def is_the_failure(self, error: BaseException) -> bool:
        return error is self._error
