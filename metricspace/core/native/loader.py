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
from metricspace.core.native.fingerprint import Source, digest, source_digest
from metricspace.core.native.jit import Compiled, Entry, Form, Returns
from metricspace.core.native.linker import MachineCode
from metricspace.core.native.processor import Processor
from metricspace.core.runtime.progress import note_compilation

seconds_spent = 0.0
observers: list[Callable[[Variant], None]] = []
"""Each is told of every variant that this process goes on to use."""

# A hash of types holds the addresses of classes, which must not pass to other classes.
_HASHED_CLASSES: set[type] = set()
# Code that cannot be stored may hold the addresses of what it reads, such as a large array.
_READ_BY_CODE: list[Source] = []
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
        self._source = Source(function)
        self.reached = [each.py_func for each in self._source.readings]
        self.key: str | None = None
        can_stand_alone = form is Form.ADDRESS or function.is_plain
        if self._source.digest and can_stand_alone and signatures.are_usual(arguments):
            parts = self._source.digest, signatures.describe(arguments), form.name, _toolchain()
            self.key = digest(repr(parts).encode())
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
        with _turn():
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
        with _turn():
            self._assemble = self._assemble or self._translate()
            code, has_no_addresses = self._assemble(f"code_{os.urandom(16).hex()}", target)
        note_compilation()
        self.compilations += 1
        content = marshal.dumps(tuple(code))
        # A class that is pickled whole, as a script's own are, would load as another class.
        if self.key and has_no_addresses and b"cloudpickle" not in content:
            store.write(self._cached, self.file_name(target), content)
        else:
            _READ_BY_CODE.append(self._source)
        return code

    def _translate(self) -> Any:
        leftovers, named = jit.module("leftovers"), self._source.digest
        self._source = Source(self.function)  # A value may have changed since the key was made.
        leftovers.forget_changed(self._source)
        assemble = jit.module("compiler").translate(self.function, self._arguments, self._form)
        if self._source.digest != named or leftovers.uses_extensions(self._source):
            self.key = None
        return assemble


def _turn() -> Any:
    """Return the turn to compile. Imports come first, as a fork takes their lock first."""
    jit.module("leftovers")
    return jit.module("compiler").turn()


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
    with _turn():
        jit.module("leftovers").forget_changed(Source(function))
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
