"""Keeps what numba has compiled earlier in this process from deciding what it compiles now.

Whether a callee was typed before depends on which code happened to be stored. So a callee is
reused only while typing it again would give the same result.
"""

from __future__ import annotations

import operator
from typing import Any

from numba.core import environment

from metricspace.core.native import assembly, store
from metricspace.core.native.fingerprint import Reading, Source, is_library
from metricspace.core.native.jit import Compiled


def forget_changed(source: Source) -> None:
    """Have numba type again each function for which a value, or a callee, has changed."""
    readings = source.readings.items()
    while stale := [function for function, reading in readings if _is_stale(function, reading)]:
        for function in stale:
            del function.callee
    for function, reading in readings:
        function.callee.typed_from = reading.description, _objects(reading)


def _objects(reading: Reading) -> list[Any]:
    return [*reading.objects, *(each.callee for each in reading.callees)]


def _is_stale(function: Compiled, reading: Reading) -> bool:
    if "callee" not in vars(function) or not function.callee.overloads:
        return False
    # One of numba's own functions may have had it typed, with values that nobody noted.
    description, objects = getattr(function.callee, "typed_from", (None, []))
    return description != reading.description or any(
        map(operator.is_not, objects, _objects(reading))
    )


def uses_extensions(source: Source) -> bool:
    """Tell whether typed code calls a user's ``overload``, as of a NumPy function.

    No name in the source leads to one, so its digest would not follow an edit.
    """
    pieces = (
        each.library for caller in source.readings for each in caller.callee.overloads.values()
    )
    libraries = {each for piece in pieces for each in piece.callees}
    found = (
        environment.lookup_environment(variable.name)
        for library in libraries
        if not isinstance(library, assembly.Piece)
        for variable in library._get_module_for_linking().global_variables
    )
    modules = (each.globals.get("__name__", "numba") for each in found if each is not None)
    return not all(is_library(name) or name.startswith(f"{store.CORE}.") for name in modules)
