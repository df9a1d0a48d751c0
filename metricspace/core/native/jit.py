"""``@compiled``: numba's ``njit``, whose machine code is kept, and then runs without numba."""

from __future__ import annotations

import enum
import functools
import importlib
import inspect
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, overload

import numpy as np

from metricspace.core.runtime.locks import LOADING, lazy


class Form(enum.Enum):
    """How a function's machine code is entered."""

    ADDRESS = "by other machine code"
    PYTHON = "from Python, releasing the GIL"
    HOLDING_GIL = "from Python, holding the GIL"


class Returns(NamedTuple):
    """What a function returns.

    Attributes
    ----------
    name
        numba's name for the type, such as ``"none"`` or ``"float64"``.
    dtype
        That of a real number, or of a 1-D array of them; None for any other type.
    """

    name: str
    dtype: str | None
    is_array: bool


class Entry(NamedTuple):
    """Where a function starts, for arguments of some types."""

    address: int
    returns: Returns


class Compiled:
    """A function that `compiled` has wrapped."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.options = function, options
        code = function.__code__
        self._arity = code.co_argcount + code.co_kwonlyargcount
        self.is_plain = not code.co_flags & (inspect.CO_VARARGS | inspect.CO_GENERATOR)
        # Both are keyed by a hash of the arguments' types.
        self._calls: dict[int, Callable[..., Any]] = {}
        self._entries: dict[int, Entry] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs or len(args) != self._arity:
            args = self._all_arguments(args, kwargs)
        return (self._calls.get(_hash_types(id(args))) or self.specialized(*args))(*args)

    def _all_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return (*bound.args, *bound.kwargs.values())

    @lazy
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.py_func)

    def specialized(self, *args: Any) -> Callable[..., Any]:
        """Return the function for arguments of exactly these types, which it does not check."""
        types = _hash_types(id(args))
        if types not in self._calls:
            self._calls[types] = module("loader").python_function(self, args)
        return self._calls[types]

    def entry(self, *args: Any) -> Entry:
        """Say where other machine code can call the function, with arguments like these."""
        types = _hash_types(id(args))
        if types not in self._entries:
            self._entries[types] = module("loader").entry(self, args)
        return self._entries[types]

    @lazy
    def holding_gil(self) -> Compiled:
        """The same function for work that calls Python all the time.

        Releasing the GIL between calls costs each of them a switch interval, 5 ms, whenever
        another Python thread is busy.
        """
        return Compiled(self.py_func, self.options | {"nogil": False})

    @lazy
    def callee(self) -> Any:
        """What numba takes it for in compiled code."""
        return module("compiler").Callee(self)

    @property
    def _numba_type_(self) -> Any:
        return self.callee._numba_type_

    def __reduce__(self) -> Any:
        return module("by_value").reduced(self)


def _hash_types(arguments: int) -> int:
    """Hash the types in the tuple that has this id. The first call swaps in the machine code."""
    global _hash_types
    _hash_types = module("loader").type_hasher()
    return _hash_types(arguments)


class Intrinsic:
    """Stands in for one of the intrinsics in `raw` or `simd`, until numba is needed."""

    def __init__(self, name: str, module: str = "raw") -> None:
        self._module = f"{__package__}.{module}"
        self.source = os.path.join(os.path.dirname(__file__), f"{module}.py")
        self.__name__ = self.__qualname__ = name

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError(f"{self.__name__} can be called only from compiled code")

    @lazy
    def _numba_type_(self) -> Any:
        compiler = module("compiler")
        intrinsic = getattr(importlib.import_module(self._module), self.__name__)
        return compiler.type_of_intrinsic(intrinsic)

    def __reduce__(self) -> str:
        return self.__qualname__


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
    constant that it reads changes, whichever file that is in. Code is stored for arguments that
    are arrays of numbers or records, numbers, dtypes, strings, None, or tuples of those. A Python
    integer is an int64.

    Parameters
    ----------
    inline
        Always inline the function into its compiled callers.
    allocates
        False drops all reference counting, for a function that makes no arrays but views and
        `stack`, and is returned none that another function made.
    **options
        As for ``numba.njit``, such as ``fastmath={"reassoc"}``.
    """
    # All are spelled out because numba otherwise inherits them from the first caller.
    defaults = {"nogil": True, "error_model": "numpy", "fastmath": False}
    defaults |= {"forceinline": inline, "_nrt": allocates, "no_cfunc_wrapper": True}
    wrap = functools.partial(Compiled, options=defaults | options)
    return wrap if function is None else wrap(function)


def is_compiled(function: object) -> bool:
    """Tell whether `function` was made by `compiled` or by numba's ``jit``."""
    return isinstance(function, Compiled) or hasattr(type(function), "get_compile_result")


def entry(function: Any, *args: Any) -> Entry:
    """Say where a function for which `is_compiled` holds starts, for arguments like these."""
    if isinstance(function, Compiled):
        return function.entry(*args)
    return module("compiler").jitted_entry(function, args)


def is_refusal(error: Exception) -> bool:
    """Tell whether `error` is numba's, saying that it cannot compile a function."""
    return "numba" in sys.modules and isinstance(error, module("compiler").NumbaError)


def seconds_compiling() -> float:
    """Return the time that this process has spent compiling, and loading machine code."""
    return module("loader").seconds_spent


@functools.cache
def module(name: str) -> ModuleType:
    """Import one of the modules beside this one, which are slow to import and not always needed."""
    with LOADING:
        return importlib.import_module(f"{__package__}.{name}")


def address_of(array: np.ndarray | None) -> int:
    """Return where a contiguous array's data starts, or 0 for None."""
    return 0 if array is None else module("linker").buffer_address(array, True)


def array_words(array: np.ndarray) -> tuple[int, ...]:
    """Return the words in which machine code is passed an array that someone else keeps alive."""
    no_owner = no_object = 0
    head = no_owner, no_object, array.size, array.itemsize, address_of(array)
    return (*head, *array.shape, *array.strides)


view = Intrinsic("view")
erased = Intrinsic("erased")
stack = Intrinsic("stack")
call_c = Intrinsic("call_c")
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
