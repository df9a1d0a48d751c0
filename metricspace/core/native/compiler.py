"""Runs numba: types a `compiled` function and all that it calls, and writes their LLVM IR.

This module is imported only when some code is not stored.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
from collections.abc import Iterator
from typing import Any

import numba
from numba.core import bytecode, compiler, registry, typed_passes, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.extending import typeof_impl

from metricspace.core.errors import InvalidValueError
from metricspace.core.native import assembly, layout, simd
from metricspace.core.native.jit import Compiled, Entry, Form, Returns
from metricspace.core.native.linker import LLVM_LOCK, MachineCode
from metricspace.core.native.processor import Processor
from metricspace.core.runtime.locks import awaited_by_forks

# `simd` overloads operators, which numba does not notice in a function that it has begun to type.
__all__ = ["NumbaError", "simd"]

if numba.config.DISABLE_JIT:
    raise InvalidValueError(
        "metricspace cannot run with NUMBA_DISABLE_JIT set, because its searches call machine "
        "code by address; unset it, and debug a compiled function through its py_func"
    )

_PROBE = numba.from_dtype(layout.PROBE)
typeof_impl.register(layout.ProbeMemory)(lambda value, context: _PROBE)
awaited_by_forks(global_compiler_lock._lock)
awaited_by_forks(LLVM_LOCK)  # Again, as a thread that compiles takes it second.
_KEPT_ALIVE: list[Any] = []


def _number_functions_uniquely() -> None:
    """Start numba's count of compiled functions at a random 80-bit number.

    Each symbol holds that count. If it began at 1, a closure that numba's own cache kept from
    another process could share a symbol with one compiled here, and one would run for both.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(int.from_bytes(os.urandom(10)))


_number_functions_uniquely()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_functions_uniquely)


class _Pipeline(compiler.CompilerBase):
    """numba's usual steps, which here end in an `assembly.Piece` and not in machine code."""

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = assembly.Piece(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        steps = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        steps.passes = [step for step in steps.passes if step[0] is not typed_passes.AnnotateTypes]
        steps.finalize()
        return [steps]


class Callee(registry.CPUDispatcher):
    """A `compiled` function as other compiled code sees it. Python cannot call it."""

    def __init__(self, function: Compiled) -> None:
        options = function.options | {"nopython": True}
        local_types = options.pop("locals", None)
        with global_compiler_lock:
            super().__init__(function.py_func, local_types, options, _Pipeline)

    def add_overload(self, result: Any) -> None:
        # numba finds a callee's code under its entry point, which may be any object.
        result = result._replace(entry_point=object())
        self.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        self.overloads[tuple(result.signature.args)] = result

    def get_call_template(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Compile once for all constants, not once for each, unless their values are needed."""
        constants = (types.IntegerLiteral, types.BooleanLiteral)
        general = tuple(
            each.literal_type if isinstance(each, constants) else each for each in arguments
        )
        with contextlib.suppress(NumbaError):
            return super().get_call_template(general, keywords)
        return super().get_call_template(arguments, keywords)


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """Be the one thread that compiles. The garbage collector, which would add a tenth, waits."""
    with global_compiler_lock:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()


def translate(function: Compiled, arguments: tuple[Any, ...], form: Form) -> Any:
    """Type and lower `function` for arguments like these.

    Returns ``assemble(symbol, processor)``, which gives `MachineCode` and whether it may be stored.
    """
    argument_types = tuple(map(_type_of, arguments))
    function.callee.compile(argument_types)
    result = function.callee.overloads[argument_types]
    piece, name = result.library, result.fndesc.llvm_func_name
    if form is not Form.ADDRESS:
        piece = _python_wrapper(result, release_gil=form is Form.PYTHON)
        name = result.fndesc.llvm_cpython_wrapper_name
    returns = tuple(_returns(result))

    def assemble(symbol: str, target: Processor) -> tuple[MachineCode, bool]:
        return assembly.assemble(piece, name, symbol, target, returns)

    return assemble


def _python_wrapper(result: Any, release_gil: bool) -> assembly.Piece:
    """Return the C function that takes Python's arguments, makes the call and boxes its result."""
    context = result.target_context.subtarget(environment=result.environment, fndesc=result.fndesc)
    piece = assembly.Piece(context.codegen(), "wrapper")
    with context.push_code_library(piece):
        context.create_cpython_wrapper(
            piece, result.fndesc, result.environment, result.call_helper, release_gil
        )
    piece.add_linking_library(result.library)
    return piece


def _type_of(value: Any) -> Any:
    if type(value) is int:
        return types.int64  # Whatever its size, as later calls will not be typed again.
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    return numba.typeof(value)


def _returns(result: Any) -> Returns:
    returned = types.unliteral(result.signature.return_type)
    is_row = isinstance(returned, types.Array) and returned.ndim == 1
    element = returned.dtype if is_row else returned
    is_real = isinstance(element, (types.Float, types.Integer, types.Boolean))
    return Returns(str(returned), str(element) if is_real else None, is_row)


@global_compiler_lock
def jitted(function: Compiled) -> Any:
    """Return an ordinary numba function, for calls whose code cannot be made to stand alone."""
    return numba.njit(**function.options)(function.py_func)


@global_compiler_lock
def type_of_intrinsic(intrinsic: Any) -> Any:
    registry.cpu_target.target_context.refresh()
    return registry.cpu_target.typing_context.resolve_value_type(intrinsic)


@global_compiler_lock
def jitted_entry(function: Any, arguments: tuple[Any, ...]) -> Entry:
    """Say where a function made by numba's own ``jit`` starts, for arguments like these."""
    argument_types = tuple(map(_type_of, arguments))
    if function._can_compile:
        function.compile(argument_types)
    else:
        argument_types = _declared_signature(function, argument_types)
    result = function.overloads[argument_types]
    if result.metadata is None and "<locals>" in result.fndesc.qualname:
        # From numba's cache, so its symbol may be another closure's too.
        result = function._compiler.compile(argument_types, result.signature.return_type)
        _KEPT_ALIVE.append(result)
    if result.objectmode:
        raise NumbaError(f"{function} is compiled in object mode")
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return Entry(address, _returns(result))


def _declared_signature(function: Any, wanted: tuple[Any, ...]) -> tuple[Any, ...]:
    """Pick the explicit signature that takes these arrays; layouts share one calling convention."""

    def essence(arguments: tuple[Any, ...]) -> list[Any]:
        return [(a.dtype, a.ndim) if isinstance(a, types.Array) else a for a in arguments]

    for signature in function.overloads:
        if essence(signature) == essence(wanted):
            return signature
    raise NumbaError(f"{function} has no signature for {wanted}")
