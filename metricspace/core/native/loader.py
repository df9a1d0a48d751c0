"""Finds a `compiled` function's machine code in the store, or has it compiled, and links it."""

from __future__ import annotations

import contextlib
import functools
import logging
import marshal
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import llvmlite
import numpy as np

from metricspace.core.errors import PluginError
from metricspace.core.native import jit, layout, linker, processor, signatures, store
from metricspace.core.native.fingerprint import (
    Unfingerprintable,
    digest,
    fingerprint,
    source_digest,
)
from metricspace.core.native.jit import Compiled, Entry, Form, Returns
from metricspace.core.native.linker import MachineCode
from metricspace.core.native.processor import Processor
from metricspace.core.runtime.progress import note_compilation

seconds_spent = 0.0
observers: list[Callable[[Variant], None]] = []
"""Each is told of every variant that this process goes on to use."""

# A hash of types holds the addresses of classes, which must not pass to other classes.
_HASHED_CLASSES: set[type] = set()
_CODE_GENERATORS = ("assembly", "compiler", "processor", "raw", "simd")


class Variant:
    """A function, the types of its arguments, and the form in which it is entered.

    Attributes
    ----------
    key
        A hash of all that the code depends on, but for the processor; None if it cannot be stored.
    reached
        The Python functions that the code is made from.
    package
        Whose wheel carries the code: a plugin's, if any of those functions is a plugin's.
    """

    def __init__(self, function: Compiled, arguments: tuple[Any, ...], form: Form) -> None:
        self.function, self._arguments, self._form = function, arguments, form
        self._cached = store.cache_folders(function.py_func)
        self._assemble: Any = None
        self.compilations = 0
        try:
            source, self.reached = fingerprint(function)
            parts = source, signatures.describe(arguments), form.name, _toolchain()
            self.key: str | None = digest(repr(parts).encode())
        except (Unfingerprintable, signatures.Unusual):
            self.key, self.reached = None, []
        if form is not Form.ADDRESS and not function.is_plain:
            self.key = None
        packages = ((each.__module__ or "").partition(".")[0] for each in self.reached)
        self.package = next((name for name in packages if name != store.CORE), store.CORE)

    def file_name(self, target: Processor) -> str:
        model = target.name
        if model == processor.NATIVE:
            model = digest(repr((target.model, sorted(target.features))).encode())[:12]
        return f"{self.function.__name__.strip('<>')[:40]}-{self.key}.{model}.code"

    def stored(self, target: Processor) -> bytes | None:
        shipped = store.shipped_folder(self.package, target.name)
        folders = [shipped, *self._cached] if shipped else self._cached
        return store.read(folders, self.file_name(target)) if self.key else None

    def code(self) -> MachineCode:
        """Return the code for this process, compiling it if it is not stored."""
        target = processor.chosen()
        if code := self._linkable(target):
            return code
        with jit.module("compiler").turn():
            # Another thread may have had its turn first.
            return self._linkable(target) or self.compile(target)

    def _linkable(self, target: Processor) -> MachineCode | None:
        if (content := self.stored(target)) is None:
            return None
        code = MachineCode(*marshal.loads(content))
        # Some of numba's helpers come into being only when it compiles a use of them.
        return None if linker.missing_symbols(code) else code

    def compile(self, target: Processor) -> MachineCode:
        """Compile for `target`, and keep the code if that is possible."""
        _log_compiling(self.function)
        compiler = jit.module("compiler")
        symbol = f"code_{self.key or os.urandom(16).hex()}"
        with compiler.turn():
            self._assemble = self._assemble or compiler.translate(
                self.function, self._arguments, self._form
            )
            code, storable = self._assemble(symbol, target)
        note_compilation()
        self.compilations += 1
        if self.key and storable:
            store.write(self._cached, self.file_name(target), marshal.dumps(tuple(code)))
        return code


def _log_compiling(function: Compiled) -> None:
    logging.getLogger("metricspace.compiler").info("compiling %s", function.__qualname__)


@functools.cache
def _toolchain() -> Sequence[Any]:
    """Return all that decides the machine code, apart from the function and the processor."""
    here = os.path.dirname(__file__)
    return (
        *(sys.implementation.cache_tag, sys.platform, linker.llvm.get_process_triple()),
        *(getattr(sys, "abiflags", ""), llvmlite.__version__, np.__version__.partition(".")[0]),
        source_digest(os.path.join(linker.numba_folder(), "_version.py")),
        *(os.environ.get(f"NUMBA_{name}") for name in ("BOUNDSCHECK", "DEBUGINFO", "DEBUG_NRT")),
        *(source_digest(os.path.join(here, f"{name}.py")) for name in _CODE_GENERATORS),
        layout.MAX_WORDS,
    )


@contextlib.contextmanager
def _timed() -> Iterator[None]:
    global seconds_spent
    began = time.perf_counter()
    try:
        yield
    finally:
        seconds_spent += time.perf_counter() - began


def _code(function: Compiled, arguments: tuple[Any, ...], form: Form) -> MachineCode:
    variant = Variant(function, arguments, form)
    code = variant.code()
    for observer in observers:
        observer(variant)
    return code


@_timed()
def python_function(function: Compiled, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """Return the built-in function that runs `function` on arguments of these types."""
    _HASHED_CLASSES.update(signatures.classes_in(arguments))
    form = Form.PYTHON if function.options["nogil"] else Form.HOLDING_GIL
    if function.is_plain and signatures.are_usual(arguments):
        code = _code(function, arguments, form)
        return linker.python_function(function.__name__, _linked(function, code))
    _log_compiling(function)
    for observer in observers:
        observer(Variant(function, arguments, form))
    return jit.module("compiler").jitted(function)


@_timed()
def entry(function: Compiled, arguments: tuple[Any, ...]) -> Entry:
    """Say where `function` starts, for arguments of these types."""
    _HASHED_CLASSES.update(signatures.classes_in(arguments))
    code = _code(function, arguments, Form.ADDRESS)
    return Entry(_linked(function, code), Returns(*code.returns))


def _linked(function: Compiled, code: MachineCode) -> int:
    if missing := linker.missing_symbols(code):
        raise PluginError(f"{function.__name__} calls {missing[0]}, which is not in this process")
    return linker.link(code)


def type_hasher() -> Callable[[int], int]:
    """Return the function that hashes the types in a tuple, given its id."""
    hash_types = python_function(signatures.hash_types, (0, 0))
    return functools.partial(hash_types, jit.address_of(signatures.CLASSES))
