"""Links stored machine code into this process, without importing numba.

Importing numba takes longer than most searches. Finished code needs none of its Python: only LLVM's
linker and numba's small C extensions, which make arrays, count references and raise exceptions.
"""

from __future__ import annotations

import builtins
import ctypes
import functools
import importlib.machinery
import importlib.util
import os
import pickle
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from metricspace.core.runtime.locks import LOADING, awaited_by_forks

LLVM_LOCK = awaited_by_forks(llvm.ffi.lib._lock._lock)

UNPICKLE = "metricspace_unpickle"
"""The symbol of a Python function that makes a constant, such as an exception, from its bytes."""
_unpickle = functools.cache(pickle.loads)
_ADDRESSES: dict[str, int] = {}
_ENVIRONMENTS: list[Any] = []


class MachineCode(NamedTuple):
    """One function for one processor and one set of argument types, with all that it calls.

    Attributes
    ----------
    content
        An object file.
    symbol
        The function's name in it, which no other code has.
    imports
        The symbols that it expects to find in the process.
    environments
        For each symbol that must point to a list of Python objects, that list, pickled.
    returns
        The fields of a `Returns`.
    """

    content: bytes
    symbol: str
    imports: list[str]
    environments: dict[str, bytes]
    returns: tuple[Any, ...]


@functools.cache
def numba_folder() -> str:
    spec = importlib.util.find_spec("numba")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'numba'", name="numba")
    return os.path.dirname(spec.origin)


@functools.cache
def extension(path: str) -> ModuleType:
    """Return one of numba's C extensions, without running the packages around it.

    Python sets up such a module once for each name, so a later ``import numba`` shares its state.
    """
    name = f"numba.{path}"
    with LOADING:
        if "numba" in sys.modules:
            return importlib.import_module(name)
        folder = os.path.join(numba_folder(), *path.split(".")[:-1])
        spec = importlib.machinery.PathFinder.find_spec(name, [folder])
        assert spec is not None, f"numba has no {path}"
        module = importlib.util.module_from_spec(spec)
        # Left in, it would not become an attribute of its package when that is imported.
        sys.modules.pop(name, None)
        return module


def _runtime_symbols() -> dict[str, int]:
    """Return what numba offers to all machine code, under the names that numba uses."""
    memory = extension("core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()
    helpers = extension("_helperlib").c_helpers | extension("_dynfunc").c_helpers
    return {
        **{f"NRT_{name}": address for name, address in memory.c_helpers.items()},
        **{f"numba_{name}": address for name, address in helpers.items()},
        **{name: helpers[name] for stem in _MATH for name in (stem, f"{stem}f")},
        **{
            f"PyExc_{kind.__name__}": id(kind)
            for kind in vars(builtins).values()
            if isinstance(kind, type) and issubclass(kind, BaseException)
        },
        "_Py_NoneStruct": id(None),
        UNPICKLE: id(_unpickle),
    }


_MATH = (
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "atan2"),
    *("asinh", "acosh", "atanh", "exp", "expm1", "log", "log10", "log1p", "pow", "sqrt"),
    *("fabs", "floor", "ceil", "trunc", "round", "fmod"),
)


def _new_engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name, address in _runtime_symbols().items():
        llvm.add_symbol(name, address)
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


_ENGINE = _new_engine()
buffer_address = extension("mviewbuf").memoryview_get_buffer


def missing_symbols(code: MachineCode) -> list[str]:
    """Return the symbols that `code` needs and this process lacks. LLVM would abort on them."""
    return [name for name in code.imports if not llvm.address_of_symbol(name)]


def link(code: MachineCode) -> int:
    """Load `code` for the life of the process, and return its function's address."""
    _unpickle.cache_clear()  # A module may have been reloaded, and so have new classes.
    with LOADING:
        if code.symbol not in _ADDRESSES:
            _ENGINE.add_object_file(llvm.ObjectFileRef.from_data(code.content))
            _ENGINE.finalize_object()
            for name, constants in code.environments.items():
                cell = ctypes.c_void_p.from_address(_ENGINE.get_global_value_address(name))
                cell.value = id(_environment(constants))
            _ADDRESSES[code.symbol] = _ENGINE.get_function_address(code.symbol)
    return _ADDRESSES[code.symbol]


def _environment(constants: bytes) -> Any:
    environment = extension("_dynfunc").Environment({})
    environment.consts.extend(pickle.loads(constants))
    _ENVIRONMENTS.append(environment)
    return environment


def python_function(name: str, address: int) -> Callable[..., Any]:
    """Return the built-in function whose C code, a wrapper that numba made, is at `address`."""
    functions = extension("_dynfunc")
    blank = functions.Environment({})
    return functions.make_function(sys.modules[__name__], name, "", address, blank, None)
