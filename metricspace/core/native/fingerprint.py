"""Hashes everything that a compiled function's machine code is made from.

numba bakes in the value of each global, module attribute and closure variable that a function
reads, and the code of each function that it calls. So the hash covers all of those, at any depth.
It holds no path and no date, and so is the same wherever the source is installed.
"""

from __future__ import annotations

import dis
import enum
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from metricspace.core.native.jit import Compiled, Intrinsic

_CONSTANTS = (type(None), type(...), bool, int, float, complex, str, bytes)
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_STANDARD_LIBRARY = os.path.dirname(os.__file__)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@functools.cache
def source_digest(path: str | Path) -> str:
    return digest(Path(path).read_bytes())


def is_library(module: str) -> bool:
    """Tell whether the versions of Python, NumPy and numba settle what a module means."""
    top = module.partition(".")[0]
    if top not in sys.stdlib_module_names:
        return top in ("numba", "numpy")
    # A user's own file may have such a name, as ``trace.py`` does.
    file = getattr(sys.modules.get(top), "__file__", None)
    return file is None or file.startswith(_STANDARD_LIBRARY)


class Reading(NamedTuple):
    """What one function reads, apart from the insides of the functions that it calls.

    Attributes
    ----------
    objects
        Those that its code may refer to by address, so that an equal object would not do.
    """

    description: str
    callees: list[Compiled]
    objects: list[Any]


class Source:
    """A function, its options, and all that it reads or calls, as they are now.

    Attributes
    ----------
    readings
        For the function, and for each that it may call.
    digest
        A hash of all that; None if something cannot be described, so that no code may be stored.
    """

    def __init__(self, function: Compiled) -> None:
        self._functions: list[Compiled] = []
        self._callees: list[Compiled] = []
        self._objects: list[Any] = []
        self._is_described = True
        self.readings: dict[Compiled, Reading] = {}
        parts = [self._value(function)]
        for reached in self._functions:  # The list grows as callees are found.
            reading = self.readings[reached] = self._read(reached.py_func)
            parts.append((reading.description, list(map(self._functions.index, reading.callees))))
        self.digest = digest(repr(parts).encode()) if self._is_described else None

    def _read(self, function: Any) -> Reading:
        self._callees, self._objects = [], []
        code, global_names, attributes = _read_code(function.__code__)
        read = [function.__globals__.get(name) for name in global_names]
        try:
            read += [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:  # One is not set yet.
            self._is_described = False
        read += [function.__defaults__, tuple((function.__kwdefaults__ or {}).items())]
        values = [self._value(each, attributes) for each in read]
        description = repr((function.__module__, function.__qualname__, code, values))
        return Reading(description, self._callees, self._objects)

    def _value(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        """Turn a value into plain data. If it is a module, these `attributes` may be read."""
        if type(value) in _CONSTANTS or isinstance(value, np.dtype):
            return repr(value)
        if isinstance(value, tuple):
            return self._value(type(value)), [self._value(part, attributes) for part in value]
        if isinstance(value, Intrinsic):
            return value.__name__, source_digest(value.source)
        if isinstance(value, Compiled):
            return self._callee(value)
        if isinstance(value, ModuleType):
            return self._module(value, attributes)
        self._objects.append(value)
        if isinstance(value, (np.ndarray, np.generic)):
            return repr(value.dtype), value.shape, value.strides, digest(value.tobytes())
        if isinstance(value, enum.Enum):
            return self._value(type(value)), value.name
        if isinstance(value, type):
            return self._class(value)
        owner = getattr(value, "__module__", None) or type(value).__module__
        if is_library(owner) and callable(value):
            name = getattr(value, "__qualname__", None) or getattr(value, "name", None)
            if isinstance(name, str) and owner != "ctypes":
                return owner, name
        # A function of numba's own ``jit``, say, may have been compiled with earlier values.
        self._is_described = False

    def _callee(self, callee: Compiled) -> Any:
        if callee not in self._functions:
            self._functions.append(callee)
        self._callees.append(callee)
        return sorted((name, _constant(option)) for name, option in callee.options.items())

    def _module(self, module: ModuleType, attributes: tuple[str, ...]) -> Any:
        if is_library(module.__name__):
            return module.__name__
        return [
            (name, self._value(getattr(module, name), attributes[:place] + attributes[place + 1 :]))
            for place, name in enumerate(attributes)
            if hasattr(module, name)
        ]

    def _class(self, kind: Any) -> Any:
        name = kind.__module__, kind.__qualname__
        if issubclass(kind, enum.Enum):
            return name, [(key, self._value(each.value)) for key, each in kind.__members__.items()]
        if hasattr(kind, "_fields"):
            return name, kind._fields, self._value(tuple(kind._field_defaults.items()))
        self._is_described &= issubclass(kind, BaseException) or is_library(kind.__module__)
        return name


@functools.lru_cache(4096)
def _read_code(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return a hash of the bytecode, the names of the globals that it reads, and all its names."""
    inner = [_read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    global_names = set(_global_names(code))
    global_names = global_names.union(*(names for _, names, _ in inner))
    all_names = set(code.co_names).union(*(names for _, _, names in inner))
    if "getattr" in global_names:
        all_names.update(each for each in code.co_consts if isinstance(each, str))
    constants = list(map(_constant, code.co_consts))
    arguments = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_freevars
    body = code.co_code, code.co_exceptiontable, code.co_flags, code.co_names, constants
    hashed = digest(repr((arguments, body)).encode())
    return hashed, tuple(sorted(global_names)), tuple(sorted(all_names))


def _global_names(code: CodeType) -> Iterator[str]:
    """Yield the names that a function reads as globals. `dis` would take ten times as long."""
    high = 0
    for operation, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            yield code.co_names[(high | low) >> 1]  # The lowest bit is a flag.
        high = (high | low) << 8 if operation == dis.EXTENDED_ARG else 0


def _constant(value: Any) -> str:
    if isinstance(value, CodeType):
        return _read_code(value)[0]
    # The order of a set differs from process to process.
    return repr(sorted(map(repr, value)) if isinstance(value, (set, frozenset)) else value)
