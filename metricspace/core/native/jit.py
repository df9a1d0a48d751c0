"""``@compiled``: numba's ``njit``, without importing numba until the function is first used."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, overload

import numpy as np

from metricspace.core.runtime.locks import LOADING, lazy


class Deferred:
    """Stands in for a numba function, in Python and in compiled code alike."""

    __name__: str
    __qualname__: str

    @lazy
    def target(self) -> Any:
        """The numba dispatcher or intrinsic."""
        return self.load()

    @property
    def callee(self) -> Any:
        """The same for compiled callers."""
        return self.target

    def load(self) -> Any:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)

    @property
    def _numba_type_(self) -> Any:
        return machine().type_of_function(self.callee)

    def __reduce__(self) -> Any:
        return self.__qualname__


class Compiled(Deferred):
    """A function that `compiled` has wrapped."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function
        self.options = options

    def load(self) -> Any:
        return machine().dispatcher(self)

    def __reduce__(self) -> Any:
        is_nested = "<locals>" in self.__qualname__
        return (Compiled, (self.py_func, self.options)) if is_nested else self.__qualname__

    @lazy
    def callee(self) -> Any:
        """Leaves out the entry from Python, which takes as long to compile as the function."""
        return Compiled(self.py_func, self.options | {"no_cpython_wrapper": True}).target

    @lazy
    def holding_gil(self) -> Compiled:
        """The same function for work that calls Python all the time.

        Releasing the GIL between calls costs each of them a switch interval, 5 ms, whenever
        another Python thread is busy.
        """
        return Compiled(self.py_func, self.options | {"nogil": False})


class Intrinsic(Deferred):
    """One of the intrinsics in `raw` or `simd`, by name."""

    def __init__(self, name: str, module: str = "raw") -> None:
        self._module = f"{__package__}.{module}"
        self.source = Path(__file__).with_name(f"{module}.py")
        self.__name__ = self.__qualname__ = name

    def load(self) -> Any:
        return getattr(importlib.import_module(self._module), self.__name__)


@overload
def compiled(function: Callable[..., Any], /) -> Compiled: ...
@overload
def compiled(
    *, inline: bool = False, allocates: bool = True, **options: Any
) -> Callable[[Any], Compiled]: ...
def compiled(
    function: Any = None, /, *, inline: bool = False, allocates: bool = True, **options: Any
) -> Any:
    """Compile a function with numba when it is first used, and keep the code on disk.

    The function releases the GIL, and divides by zero as NumPy does. Unlike
    ``njit(cache=True)``, its stored code is dropped when any function that it calls or any
    constant that it reads changes, whichever file that is in.

    Parameters
    ----------
    inline
        Always inline the function into its compiled callers.
    allocates
        False drops all reference counting, for a function that makes no arrays but views and
        `stack`, and is returned none that another function made.
    **options
        Passed to ``numba.njit``, such as ``fastmath={"reassoc"}``.
    """
    # All are spelled out because numba otherwise inherits them from the first caller.
    defaults = {"nogil": True, "error_model": "numpy", "fastmath": False}
    defaults |= {"forceinline": inline, "_nrt": allocates, "no_cfunc_wrapper": True}
    wrap = functools.partial(Compiled, options=defaults | options)
    return wrap if function is None else wrap(function)


def is_compiled(function: object) -> bool:
    """Tell whether `function` was made by `compiled` or by numba's ``jit``."""
    return isinstance(function, Compiled) or hasattr(type(function), "get_compile_result")


@functools.cache
def machine() -> ModuleType:
    """Return the module that talks to numba, importing numba if need be."""
    with LOADING:
        return importlib.import_module(f"{__package__}.machine")


def address_of(array: np.ndarray | None) -> int:
    """Return where a contiguous array's data starts, or 0 for None."""
    return 0 if array is None else machine().buffer_address(array, True)


view = Intrinsic("view")
erased = Intrinsic("erased")
stack = Intrinsic("stack")
call_for_float = Intrinsic("call_for_float")
try_for_float = Intrinsic("try_for_float")
call_for_array = Intrinsic("call_for_array")
call_with_words = Intrinsic("call_with_words")
call_python = Intrinsic("call_python")
wide_vectors = Intrinsic("wide_vectors")
clock = Intrinsic("clock")
prefetch = Intrinsic("prefetch")
popcount = Intrinsic("popcount")
trailing_zeros = Intrinsic("trailing_zeros")
