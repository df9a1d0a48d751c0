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
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from metricspace.core.native.jit import Compiled, Intrinsic, is_compiled

# What numba knows how to compile from these is settled by their versions, which are in every key.
_LIBRARIES = frozenset({"numba", "numpy", *sys.stdlib_module_names})
_CONSTANTS = (type(None), type(...), bool, int, float, complex, str, bytes)
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]

_FIRST_DESCRIPTIONS: weakref.WeakKeyDictionary[FunctionType, str] = weakref.WeakKeyDictionary()


class Unfingerprintable(Exception):
    """The code depends on something that cannot be described, so it must not be stored."""


def fingerprint(function: Compiled) -> tuple[str, list[FunctionType]]:
    """Return the hash of `function`, its options, and all that it reads or calls.

    With it come the Python functions behind `function` and behind each that it may call.
    """
    describer = _Describer()
    parts = [describer.value(function)]
    for reached in describer.functions:  # The list grows as callees are found.
        parts.append(describer.function(reached))
    return digest(repr(parts).encode()), describer.functions


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@functools.cache
def source_digest(path: str | Path) -> str:
    return digest(Path(path).read_bytes())


class _Describer:
    """Turns values into nested plain data. A function is described once, apart from its uses."""

    def __init__(self) -> None:
        self.functions: list[FunctionType] = []
        self._callees: list[int] = []

    def function(self, function: FunctionType) -> Any:
        self._callees = []
        code, global_names, attributes = _read_code(function.__code__)
        read = [function.__globals__.get(name) for name in global_names]
        try:
            read += [cell.cell_contents for cell in function.__closure__ or ()]
        except ValueError:
            raise Unfingerprintable("a closure variable is not set") from None
        read += [function.__defaults__, tuple((function.__kwdefaults__ or {}).items())]
        values = [self.value(each, attributes) for each in read]
        description = repr((function.__module__, function.__qualname__, code, values))
        # This process may already hold code with the earlier values, and would link it in.
        if _FIRST_DESCRIPTIONS.setdefault(function, description) != description:
            raise Unfingerprintable(f"a value that {function.__qualname__} reads has changed")
        return description, self._callees

    def value(self, value: Any, attributes: tuple[str, ...] = ()) -> Any:
        """Describe a value, of which these `attributes` may be read if it is a module."""
        if type(value) in _CONSTANTS or isinstance(value, np.dtype):
            return repr(value)
        if isinstance(value, (np.ndarray, np.generic)):
            return repr(value.dtype), value.shape, value.strides, digest(value.tobytes())
        if isinstance(value, tuple):
            return self.value(type(value)), [self.value(part, attributes) for part in value]
        if isinstance(value, Intrinsic):
            return value.__name__, source_digest(value.source)
        if is_compiled(value):
            return self._callee(value)
        if isinstance(value, ModuleType):
            return self._module(value, attributes)
        if isinstance(value, enum.Enum):
            return self.value(type(value)), value.name
        if isinstance(value, type):
            return self._class(value)
        owner = getattr(value, "__module__", None) or type(value).__module__
        if owner.partition(".")[0] in _LIBRARIES and callable(value):
            name = getattr(value, "__qualname__", None) or getattr(value, "name", None)
            if isinstance(name, str) and owner != "ctypes":
                return owner, name
        # An overload of a plain function, say, may be defined anywhere.
        raise Unfingerprintable(f"an object of type {type(value).__name__}")

    def _callee(self, callee: Any) -> Any:
        if isinstance(callee, Compiled):
            options = callee.options
        elif callee.stats.cache_path is None:
            declared = [] if callee._can_compile else list(map(str, callee.nopython_signatures))
            options = callee.targetoptions | {"locals": callee.locals, "declared": declared}
        else:
            raise Unfingerprintable("numba's own cache may hold stale code for a callee")
        if callee.py_func not in self.functions:
            self.functions.append(callee.py_func)
        self._callees.append(self.functions.index(callee.py_func))
        return sorted((name, _constant(option)) for name, option in options.items())

    def _module(self, module: ModuleType, attributes: tuple[str, ...]) -> Any:
        if module.__name__.partition(".")[0] in _LIBRARIES:
            return module.__name__
        return [
            (name, self.value(vars(module)[name], attributes[:place] + attributes[place + 1 :]))
            for place, name in enumerate(attributes)
            if name in vars(module)
        ]

    def _class(self, kind: Any) -> Any:
        name = kind.__module__, kind.__qualname__
        if issubclass(kind, enum.Enum):
            return name, [(key, self.value(each.value)) for key, each in kind.__members__.items()]
        if hasattr(kind, "_fields"):
            return name, kind._fields, self.value(tuple(kind._field_defaults.items()))
        if issubclass(kind, BaseException) or kind.__module__.partition(".")[0] in _LIBRARIES:
            return name
        raise Unfingerprintable(f"the class {kind.__name__}")


@functools.lru_cache(4096)
def _read_code(code: CodeType) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return a hash of the bytecode, the names of the globals that it reads, and all its names."""
    inner = [_read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    global_names = set(_global_names(code))
    global_names = global_names.union(*(names for _, names, _ in inner))
    all_names = set(code.co_names).union(*(names for _, _, names in inner))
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
