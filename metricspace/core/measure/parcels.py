"""What an executor's workers are sent, and what they run. A worker gets each parcel once."""

from __future__ import annotations

import contextlib
import os
import pickle
import time
import traceback
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from metricspace.core.errors import DistanceError, ExecutorError, brief
from metricspace.core.items import writable
from metricspace.core.items.prepared import PreparedItems
from metricspace.core.runtime.locks import fork_safe_lock, lazy

_KEPT_PARCELS = 32

# A thread, or a process that was forked after a parcel was made, finds it here.
_LOCAL: weakref.WeakValueDictionary[bytes, Parcel] = weakref.WeakValueDictionary()
_RECEIVED: OrderedDict[bytes, Any] = OrderedDict()
_RECEIVING = fork_safe_lock()


class Parcel:
    """Something that workers keep: a function, or the values of the slots from `start` on."""

    def __init__(self, make_content: Callable[[], Any], start: int = 0) -> None:
        self._make_content, self.start, self.token = make_content, start, os.urandom(16)
        _LOCAL[self.token] = self

    @classmethod
    def of(cls, items: PreparedItems, start: int, stop: int) -> Parcel:
        values = items.values
        return cls(lambda: [values[slot] for slot in range(start, stop)], start)

    @lazy
    def content(self) -> Any:
        return self._make_content()

    @lazy
    def pickled(self) -> bytes:
        import cloudpickle

        try:
            return cloudpickle.dumps(self.content)
        except Exception as error:
            raise ExecutorError(
                f"the distance and the items must pickle to reach an executor's workers: {error}"
            ) from error


class Outcome(NamedTuple):
    """What came of measuring some pairs: the function's results, up to any exception."""

    results: Sequence[Any]
    error: BaseException | None = None
    seconds: float = 0.0
    """How long the measuring took on an executor's worker."""

    def __reduce__(self) -> Any:
        # A process pool that is sent an exception which does not unpickle stops working for good.
        return _unpickled_outcome, (self.results, _pickled_error(self.error), self.seconds)


def _unpickled_outcome(results: Sequence[Any], error: bytes | None, seconds: float) -> Outcome:
    return Outcome(results, None if error is None else pickle.loads(error), seconds)


def _pickled_error(error: BaseException | None) -> bytes | None:
    """Pickle an exception as itself if that can be done, and otherwise a report of it."""
    if error is None:
        return None
    import cloudpickle

    # Only plain pickle keeps the identity of a class that a forked worker has inherited.
    for dumps in (pickle.dumps, cloudpickle.dumps):
        with contextlib.suppress(Exception):
            if str(pickle.loads(pickled := dumps(error))) == str(error):
                return pickled
        with contextlib.suppress(Exception):
            pickle.loads(pickled := dumps(_WithoutInit(error)))
            return pickled
    report = ExecutorError(f"a worker raised {error!r}, which does not pickle")
    report.__notes__ = getattr(error, "__notes__", [])
    return pickle.dumps(report)


class _WithoutInit:
    """Unpickles as an exception whose ``__init__`` takes other arguments than its ``args``."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def __reduce__(self) -> Any:
        return _blank_error, (type(self._error), self._error.args), vars(self._error)


def _blank_error(kind: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = kind.__new__(kind)
    error.args = arguments
    return error


def measure_each(function: Any, is_batched: bool, queries: list[Any], items: list[Any]) -> Outcome:
    """Call a distance on each pair, or its batched form on all, wherever this runs."""
    results: list[Any] = []
    try:
        if is_batched:
            return Outcome(_in_order(writable.call(function, queries, items)))
        for query, item in zip(queries, items, strict=True):
            results.append(function(writable.writable(query), writable.writable(item)))
    except BaseException as error:  # Ctrl-C too, so that the calls before it are counted and kept.
        return Outcome(results, error)
    return Outcome(results)


def _in_order(distances: Any) -> list[Any]:
    # A mapping or a DataFrame would yield its keys, which may pass for distances.
    is_listed = isinstance(distances, Iterable) and not hasattr(distances, "keys")
    if isinstance(distances, Set) or not (is_listed or getattr(distances, "ndim", 0) == 1):
        raise DistanceError(
            f"batched must return a list or an array of distances, not {brief(distances)}"
        )
    return list(distances)


class Side(NamedTuple):
    """One end of some pairs: their positions, and the parcels that hold their values."""

    positions: np.ndarray
    starts: list[int]
    tokens: list[bytes]

    def values(self, contents: dict[bytes, Any]) -> list[Any]:
        parts = np.searchsorted(self.starts, self.positions, "right") - 1
        places = self.positions - np.take(self.starts, parts)
        held = [contents[token] for token in self.tokens]
        return [held[part][at] for part, at in zip(parts.tolist(), places.tolist(), strict=True)]


def task(
    function: bytes, is_batched: bool, sides: list[Side], sent: dict[bytes, bytes], nonce: bytes
) -> Outcome | set[bytes]:
    """Run on a worker. Returns the tokens of any parcels that it lacks, in place of the outcome.

    The `nonce` keeps Dask from taking two tasks with equal arguments for one.
    """
    tokens = {function, *sides[0].tokens, *sides[1].tokens}
    contents = _opened(tokens, sent)
    if missing := tokens - set(contents):
        return missing
    began = time.perf_counter()
    outcome = measure_each(contents[function], is_batched, *(s.values(contents) for s in sides))
    if outcome.error is not None:
        # A traceback does not pickle.
        frames = traceback.format_tb(outcome.error.__traceback__)[1:]
        outcome.error.add_note("On the executor's worker:\n" + "".join(frames).rstrip())
    return outcome._replace(seconds=time.perf_counter() - began)


def _opened(tokens: set[bytes], sent: dict[bytes, bytes]) -> dict[bytes, Any]:
    """Return the content of each of these parcels that this process has, or was just sent."""
    contents = {}
    with _RECEIVING:
        for token in tokens:
            if (parcel := _LOCAL.get(token)) is not None:
                contents[token] = parcel.content
            elif token in _RECEIVED or token in sent:
                if token not in _RECEIVED:
                    _RECEIVED[token] = pickle.loads(sent[token])
                _RECEIVED.move_to_end(token)
                contents[token] = _RECEIVED[token]
        while len(_RECEIVED) > _KEPT_PARCELS:
            _RECEIVED.popitem(last=False)
    return contents
