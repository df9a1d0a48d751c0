"""Finds exercises, runs them on all cores, and reports the machine code that each one used."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import io
import multiprocessing
import pkgutil
import signal
import tempfile
import traceback
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from metricspace.core.contracts.hookspecs import PROJECT
from metricspace.core.errors import MissingExtraError
from metricspace.core.native import jit, store
from metricspace.core.runtime.limits import available_cores

if TYPE_CHECKING:
    from metricspace.core.native.loader import Variant


class Exercise(NamedTuple):
    """The place of a function that `run_exercises` can run."""

    module: str
    name: str

    @property
    def is_common(self) -> bool:
        return self.name.startswith("common_")


@attrs.define
class Outcome:
    """What came of one exercise. Code that its process had used before is not listed again.

    Attributes
    ----------
    files
        The code that it used: the content of each file, by its path in a wheel.
    reached
        The module and qualified name of each function in that code.
    compiled
        How many of the files had to be compiled.
    unstored
        The names of the functions whose code could not be kept.
    lacks
        Why it was skipped, if it needs a library that is not installed.
    failure
        A traceback, if it raised any other exception.
    """

    exercise: Exercise
    files: dict[str, bytes] = attrs.field(factory=dict, repr=False)
    reached: set[tuple[str, str]] = attrs.field(factory=set, repr=False)
    compiled: int = 0
    unstored: list[str] = attrs.Factory(list)
    lacks: str | None = None
    failure: str | None = None


def find_exercises(package: str | None = None) -> list[Exercise]:
    """Return the exercises of one package, or of `metricspace` and all installed plugins."""
    plugins = importlib.metadata.entry_points(group=PROJECT)
    packages = [package] if package else [PROJECT, *(each.module for each in plugins)]
    return [
        Exercise(module, name)
        for top in dict.fromkeys(each.partition(".")[0] for each in packages)
        for module in _exercise_modules(top)
        for name in _function_names(module)
        if not name.startswith("_")
    ]


def _function_names(module: str) -> list[str]:
    """Read them from the source, as the module may import a library that is not installed."""
    spec: Any = importlib.util.find_spec(module)
    statements = ast.parse(spec.loader.get_source(module)).body
    return [each.name for each in statements if isinstance(each, ast.FunctionDef)]


def _exercise_modules(package: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(f"{package}.exercises")
    except Exception:  # A plugin that is one module, or is broken, which the registry reports.
        return []
    if spec is None:
        return []
    inside = pkgutil.iter_modules(spec.submodule_search_locations or [], f"{spec.name}.")
    return [spec.name, *(each.name for each in inside if "._" not in each.name)]


def run_exercises(exercises: Iterable[Exercise], *, every_level: bool = False) -> Iterator[Outcome]:
    """Run exercises in new processes, which store what they compile, and yield each as it ends.

    Parameters
    ----------
    every_level
        Also compile for the other levels of x86-64, whether or not this processor can run them.
    """
    context = multiprocessing.get_context("spawn")
    # Ctrl-C reaches the workers too, and should end them at once and silently.
    pool = ProcessPoolExecutor(
        available_cores(), context, signal.signal, (signal.SIGINT, signal.SIG_DFL)
    )
    try:
        futures = [pool.submit(run_here, exercise, every_level) for exercise in exercises]
        for future in as_completed(futures):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_here(exercise: Exercise, every_level: bool = False) -> Outcome:
    """Run one exercise in this process, in a temporary folder and with its output hidden."""
    outcome, used = Outcome(exercise), _used_variants()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")),
        contextlib.redirect_stderr(io.TextIOWrapper(io.BytesIO(), "utf-8")),
    ):
        try:
            getattr(importlib.import_module(exercise.module), exercise.name)()
        except (ModuleNotFoundError, MissingExtraError) as error:
            outcome.lacks = str(error)
        except Exception:
            outcome.failure = traceback.format_exc()
    while used:
        _gather(used.pop(), every_level, outcome)
    return outcome


@functools.cache
def _used_variants() -> list[Variant]:
    """Return a list to which each variant is added as this process first uses it."""
    used: list[Variant] = []
    jit.module("loader").observers.append(used.append)
    return used


def _gather(variant: Variant, every_level: bool, outcome: Outcome) -> None:
    processor, function = jit.module("processor"), variant.function
    others = processor.LEVELS if every_level and processor.is_x86() else ()
    outcome.reached.update((each.__module__, each.__qualname__) for each in variant.reached)
    for target in dict.fromkeys((processor.chosen(), *others)):
        if variant.key and variant.stored(target) is None:
            variant.compile(target)
        if (content := variant.stored(target)) is None:
            outcome.unstored.append(function.__qualname__)
            return
        name = variant.file_name(target)
        path = f"{variant.package}/{store.SHIPPED}/{target.name}/{name}"
        outcome.files[path] = store.sealed(name, content)
    outcome.compiled += variant.compilations
