"""What the simplest operations take on one core, in seconds: the units of every estimate.

An algorithm's ``estimate`` and a kernel's ``seconds`` count their operations and multiply by these,
so that ``auto`` compares like with like. They are constants, not timed at run time, so that a
choice repeats. ``benchmarks/unit_costs.py`` measures them.

``BYTE``
    Streaming one byte through vector instructions.
``PRODUCT``
    One multiply-add of a float64 matrix product.
``STEP``
    One turn of a short compiled loop, or one element of a NumPy operation.
``JUMP``
    A read at an unforeseen place, or a branch that goes either way: a node, a heap, a candidate.
``SORT``
    One comparison in a sort.
``PYTHON``
    One call from Python into NumPy or compiled code, apart from its elements.
"""

import math

__all__ = ["BYTE", "JUMP", "PRODUCT", "PYTHON", "SORT", "STEP", "sorting"]

BYTE = 7e-12
PRODUCT = 4e-11
STEP = 6e-10
JUMP = 1.2e-8
SORT = 4e-9
PYTHON = 1.3e-6


def sorting(count: float) -> float:
    """Return the time to sort this many values."""
    return SORT * count * math.log2(max(count, 2))
