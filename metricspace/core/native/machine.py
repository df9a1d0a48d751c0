"""Dispatchers, their disk cache and the addresses of their machine code.

This module, `raw` and `simd` are the only ones that touch numba's internals.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import logging
import os
import pickle
import sys
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from llvmlite.binding import ffi
from numba.core import bytecode, caching, compiler, environment, registry, runtime, serialize, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.extending import typeof_impl
from numba.mviewbuf import memoryview_get_buffer as buffer_address

from metricspace.core.errors import InvalidValueError
from metricspace.core.native import layout, simd, store
from metricspace.core.native.fingerprint import (
    Unfingerprintable,
    digest,
    fingerprint,
    source_digest,
)
from metricspace.core.native.jit import Compiled, Deferred
from metricspace.core.runtime.locks import awaited_by_forks
from metricspace.core.runtime.progress import note_compilation

# `simd` overloads operators, which numba does not notice in a function that it has begun to type.
__all__ = ["NumbaError", "buffer_address", "simd"]

if numba.config.DISABLE_JIT:
    raise InvalidValueError(
        "metricspace cannot run with NUMBA_DISABLE_JIT set, because its searches call machine "
        "code by address; unset it, and debug a compiled function through its py_func"
    )

_KEPT_ALIVE: list[Any] = []


def _number_functions_uniquely() -> None:
    """Start numba's count of compiled functions at a random 80-bit number.

    Each symbol holds that count. If it began at 1, two closures stored by different processes
    could share a symbol, and whichever was loaded last would run for both.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(10)))


_number_functions_uniquely()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_functions_uniquely)
awaited_by_forks(global_compiler_lock._lock)
awaited_by_forks(ffi.lib._lock._lock)


def dispatcher(function: Compiled) -> Any:
    """Return a numba dispatcher for `function`, which keeps its code in the store."""
    with global_compiler_lock:
        jitted = numba.njit(**function.options)(function.py_func)
    jitted.get_call_template = functools.partial(_call_template, jitted.get_call_template)
    jitted._cache = _StoredCode(function)
    return jitted


def _call_template(original: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Compile a callee once for all constants, not once for each, unless it needs their values."""
    constants = (types.IntegerLiteral, types.BooleanLiteral)
    general = tuple(
        each.literal_type if isinstance(each, constants) else each for each in arguments
    )
    with contextlib.suppress(NumbaError):
        return original(general, keywords)
    return original(arguments, keywords)


@global_compiler_lock
def type_of_function(function: Any) -> Any:
    registry.cpu_target.target_context.refresh()
    context = registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(function)


class Entry(NamedTuple):
    """One specialization of a compiled function."""

    address: int
    returns: Any


@global_compiler_lock
def entry(function: Any, *argument_types: Any) -> Entry:
    """Compile `function` for these argument types, or load it, and say where it starts."""
    jitted = function.callee if isinstance(function, Deferred) else function
    if jitted._can_compile:
        jitted.compile(argument_types)
    else:
        argument_types = _declared_signature(jitted, argument_types)
    result = jitted.overloads[argument_types]
    from_numbas_cache = result.metadata is None and not isinstance(function, Deferred)
    if from_numbas_cache and "<locals>" in result.fndesc.qualname:
        # Its symbol may be another closure's too; see `_number_functions_uniquely`.
        result = jitted._compiler.compile(argument_types, result.signature.return_type)
        _KEPT_ALIVE.append(result)
    if result.objectmode:
        raise NumbaError(f"{jitted} is compiled in object mode")
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Entry(address, result.signature.return_type)


def _declared_signature(jitted: Any, wanted: tuple[Any, ...]) -> tuple[Any, ...]:
    """Pick the explicit signature that takes these arrays; layouts share one calling convention."""

    def essence(arguments: tuple[Any, ...]) -> list[Any]:
        return [(a.dtype, a.ndim) if isinstance(a, types.Array) else a for a in arguments]

    for signature in jitted.overloads:
        if essence(signature) == essence(wanted):
            return signature
    raise NumbaError(f"{jitted} has no signature for {wanted}")


def row_type(dtype: np.dtype) -> Any:
    """Return numba's type for a read-only row."""
    return types.Array(numba.from_dtype(dtype), 1, "C", readonly=True)


def scalar_dtype(numba_type: Any) -> np.dtype | None:
    """Return the dtype of a real number's type, or None for any other type."""
    real = isinstance(numba_type, (types.Float, types.Integer, types.Boolean))
    return np.dtype(str(types.unliteral(numba_type))) if real else None


typeof = numba.typeof
FLOAT = types.float64
PROBE = numba.from_dtype(layout.PROBE)
NOTHING = types.none

typeof_impl.register(layout.ProbeMemory)(lambda value, context: PROBE)


def _described(numba_type: Any) -> Any:
    """Return what sets an argument's type apart from all others, in every process alike."""
    if isinstance(numba_type, types.BaseNamedTuple):
        kind = numba_type.instance_class
        return kind.__module__, kind.__qualname__, kind._fields, list(map(_described, numba_type))
    if isinstance(numba_type, types.BaseTuple):
        return list(map(_described, numba_type))
    module = type(numba_type).__module__
    if module == simd.__name__:
        return str(numba_type), source_digest(simd.__file__)
    if isinstance(numba_type, _SELF_DESCRIBING) and module.startswith("numba."):
        return str(numba_type)
    raise Unfingerprintable(f"an argument of type {numba_type}")


_SELF_DESCRIBING = (
    *(types.Array, types.Boolean, types.DTypeSpec, types.NoneType, types.Number, types.Omitted),
    *(types.Record, types.StringLiteral, types.UnicodeType),
)


def _toolchain(codegen: Any) -> Any:
    """Return all that decides the machine code, apart from the function and its arguments."""
    config = numba.config
    return (
        *(sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__),
        *(config.BOUNDSCHECK, repr(config.OPT), config.DEBUG_NRT, codegen.magic_tuple()),
        *(source_digest(__file__), layout.MAX_WORDS),
    )


class _BareEnvironment:
    """Pickles as one of numba's environments, less the globals that machine code never reads.

    Restoring those would import the module of each NumPy function used, and with them SciPy.
    """

    def __init__(self, original: Any) -> None:
        self._arguments = ("builtins", original.consts, original.env_name)

    def __reduce__(self) -> Any:
        return environment._rebuild_env, self._arguments


class _StoredCode(caching.NullCache):
    """Stands in for numba's cache, whose keys miss callees, globals and module attributes."""

    def __init__(self, function: Compiled) -> None:
        self._function = function
        self._folders = store.folders(function.py_func.__code__.co_filename)

    def _key(self, arguments: Any, codegen: Any) -> str:
        described = fingerprint(self._function), list(map(_described, arguments))
        name = self._function.__name__.strip("<>")[:40]
        return f"{name}-{digest(repr((described, _toolchain(codegen))).encode())}"

    def load_overload(self, arguments: Any, context: Any) -> Any:
        # Finished code needs only the runtime, and none of numba's code generators.
        runtime.rtsys.initialize(context)
        with contextlib.suppress(Unfingerprintable):
            stored = store.read(self._folders, self._key(arguments, context.codegen()))
            if stored is not None:
                stored_arguments, parts = pickle.loads(stored)
                # A class that cannot be imported by name comes back as another class.
                if stored_arguments == tuple(arguments):
                    return compiler.CompileResult._rebuild(context, *parts)
        logging.getLogger("metricspace.compiler").info("compiling %s", self._function.__qualname__)
        return None

    def save_overload(self, arguments: Any, result: Any) -> None:
        note_compilation()
        if result.lifted or result.library.has_dynamic_globals:
            return  # It holds addresses that are valid in this process alone.
        with contextlib.suppress(Unfingerprintable):
            key = self._key(arguments, result.codegen)
            library, description, own, *middle, _, reload, others = result._reduce()
            own, *others = map(_BareEnvironment, (own, *others))
            parts = library, description, own, *middle, "", reload, others
            store.write(self._folders, key, serialize.dumps((tuple(arguments), parts)))
