"""The hooks that plugins implement, in a module named by a ``metricspace`` entry point."""

from __future__ import annotations

from collections.abc import Callable

import pluggy

PROJECT = "metricspace"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def register_metrics(register: Callable[..., None]) -> None:
    """Call ``register(metric)``, or ``register(factory, name=...)`` for one with parameters."""


@hookspec
def register_algorithms(register: Callable[..., None]) -> None:
    """Call ``register(SomeAlgorithm)``; the class's keyword arguments are its parameters."""
