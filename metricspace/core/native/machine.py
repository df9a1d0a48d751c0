"""Dispatchers, their disk cache and the addresses of their machine code.

This module, `raw` and `simd` are the only ones that touch numba's internals.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import caching, environment, registry, runtime, types
from numba.core.errors import NumbaError
from numba.extending import typeof_impl
from numba.mviewbuf import memoryview_get_buffer as buffer_address

from metricspace.core.native import layout, simd
from metricspace.core.native.jit import Compiled, Deferred

# `simd` overloads operators, which numba does not notice in a function that it has begun to type.
__all__ = ["NumbaError", "buffer_address", "simd"]


def dispatcher(function: Compiled) -> Any:
    """Return a numba dispatcher for `function`, with a disk cache if one can be written."""
    jitted = numba.njit(**function.options)(function.py_func)
    jitted.get_call_template = functools.partial(_call_template, jitted.get_call_template)
    variant = [function.options.get(name) for name in ("nogil", "no_cpython_wrapper")]
    # numba raises RuntimeError when no folder is writable, or the function has no source file.
    with contextlib.suppress(RuntimeError, OSError):
        jitted._cache = _CodeCache(function.py_func, f"{_fingerprint(function)}{variant}")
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


def type_of_function(function: Any) -> Any:
    registry.cpu_target.target_context.refresh()
    context = registry.cpu_target.typing_context
    context.refresh()
    return context.resolve_value_type(function)


class Entry(NamedTuple):
    """One specialization of a compiled function."""

    address: int
    returns: Any


def entry(function: Any, *argument_types: Any) -> Entry:
    """Compile `function` for these argument types, or load it, and say where it starts."""
    jitted = function.callee if isinstance(function, Deferred) else function
    if jitted._can_compile:
        jitted.compile(argument_types)
    else:
        argument_types = _declared_signature(jitted, argument_types)
    result = jitted.overloads[argument_types]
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


def _fingerprint(function: Compiled) -> str:
    """Hash the source files of `function` and of every compiled function that it can reach."""
    reached, pending = {function.py_func}, [function.py_func]
    while pending:
        for callee in _callees(pending.pop()):
            if callee not in reached:
                reached.add(callee)
                pending.append(callee)
    files = sorted({_file_digest(each.__code__.co_filename) for each in reached})
    return layout.CORE_DIGEST + "".join(files)


def _callees(function: Any) -> list[Any]:
    names, codes = set(), [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes.extend(const for const in code.co_consts if isinstance(const, CodeType))
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [vars(module).get(name) for module in modules for name in names]
    kinds = (Compiled, registry.CPUDispatcher)
    return [value.py_func for value in values if isinstance(value, kinds)]


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class _BareEnvironment:
    """Pickles as one of numba's environments, less the globals that machine code never reads.

    Restoring those would import the module of each NumPy function used, and with them SciPy.
    """

    def __init__(self, original: Any) -> None:
        self._arguments = ("builtins", original.consts, original.env_name)

    def __reduce__(self) -> Any:
        return environment._rebuild_env, self._arguments


class _Reducer(caching.CompileResultCacheImpl):
    def reduce(self, cres: Any) -> Any:
        *rest, environments = super().reduce(cres)
        return (*rest, tuple(map(_BareEnvironment, environments)))


class _CodeCache(caching.FunctionCache):
    """numba's cache, with a file of its own for each signature and each version of the callees.

    numba numbers the signatures within one index file, so two processes that compile at the same
    time can file one's code under the other's signature.
    """

    _impl_class = _Reducer

    def __init__(self, function: Any, fingerprint: str) -> None:
        super().__init__(function)
        self._fingerprint = fingerprint

    def _select(self, signature: Any, codegen: Any) -> None:
        key = (self._fingerprint, self._index_key(signature, codegen), numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:20]
        self._cache_file = caching.IndexDataCacheFile(
            self._cache_path, f"{self._impl.filename_base}.{digest}", self._fingerprint
        )

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of numba's code generators; finished code needs only
        # the runtime.
        runtime.rtsys.initialize(target_context)
        self._select(sig, target_context.codegen())
        stored = self._load_overload(sig, target_context)
        if stored is None:
            logging.getLogger("metricspace.compiler").info("compiling %s", self._name)
        return stored

    def save_overload(self, sig: Any, data: Any) -> None:
        self._select(sig, data.codegen)
        with contextlib.suppress(OSError):  # A full disk costs a compilation, not the search.
            self._save_overload(sig, data)
