"""Which instructions machine code may use here.

Code is made for a *level* of x86-64 processors and not for one model, so that it can be shipped.
A processor below every level, or of another architecture, gets code for its very model.
"""

from __future__ import annotations

import contextlib
import functools
import os
from typing import NamedTuple

from llvmlite import binding as llvm

from metricspace.core.errors import InvalidValueError
from metricspace.core.native import store


class Processor(NamedTuple):
    """What code is compiled for.

    Attributes
    ----------
    model, features
        LLVM's names for the processor, and for the instructions that the code may use.
    lacks
        Features of the model that the code must not use.
    """

    name: str
    model: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()


_V3 = frozenset(
    {"cx16", "sahf", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"}
    | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
)
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
_VNNI = _V4 | {"avx512vnni", "avx512vpopcntdq", "avx512bitalg", "avx512vbmi", "avx512vbmi2"}

LEVELS = (
    # Ice Lake, Zen 4 and later. Unlike Skylake they do not slow down for 512-bit vectors.
    Processor("x86-64-v4-vnni", "x86-64-v4", _VNNI, frozenset({"prefer-256-bit"})),
    Processor("x86-64-v4", "x86-64-v4", _V4),
    Processor("x86-64-v3", "x86-64-v3", _V3),
)
"""Best first. Each has all the features of those after it."""

NATIVE = "native"
_NUMBA_SETTINGS = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")


@functools.cache
def this_model() -> Processor:
    """Return the very processor that runs this, or the one that numba is told to compile for."""
    model, flags, avx = map(os.environ.get, _NUMBA_SETTINGS)
    if flags is None and model != "generic":
        with contextlib.suppress(RuntimeError):  # LLVM cannot ask every kind of processor.
            flags = llvm.get_host_cpu_features().flatten()
    named = {flag[1:]: flag[0] == "+" for flag in (flags or "").split(",") if flag}
    barred = ("avx",) if avx == "0" else ()
    features = frozenset(name for name, on in named.items() if on and not name.startswith(barred))
    lacks = frozenset(named) - features
    return Processor(NATIVE, model or llvm.get_host_cpu_name(), features, lacks)


def levels_within(processor: Processor) -> list[Processor]:
    """Return the levels whose code `processor` can run, best first."""
    return [level for level in LEVELS if level.features <= processor.features]


@functools.cache
def chosen() -> Processor:
    """Return what all code in this process is for: the best level installed, or else possible.

    Levels are never mixed, because a function may size its output for the instructions at hand.
    """
    here, wanted = this_model(), os.environ.get("METRICSPACE_PROCESSOR")
    possible = {each.name: each for each in (*levels_within(here), here)}
    if not wanted:
        installed = [name for name in possible if store.shipped_folder(__name__, name)]
        wanted = next(iter(installed or possible))
    if wanted not in possible:
        raise InvalidValueError(
            f"METRICSPACE_PROCESSOR is {wanted!r}, but this processor can run only code for "
            + ", ".join(possible)
        )
    return possible[wanted]


def is_x86() -> bool:
    """Tell whether this is the architecture that has levels."""
    return llvm.get_process_triple().startswith("x86_64")


def optional_features() -> frozenset[str]:
    """Return the features that the intrinsics may choose their instructions by."""
    levels = levels_within(chosen())
    return levels[0].features if levels else frozenset() if is_x86() else chosen().features
