"""Tools for writing compiled metrics and algorithms. Importing them does not import numba.

``in_a_loop(distance)`` makes a kernel's plainest block form. All the others but `compiled`,
`address_of` and `seconds_compiling` are for use inside compiled code:

``popcount(word)``, ``trailing_zeros(word)``
    Bit counts, as int64.
``low_bits(count)``
    A uint64 with its lowest `count` bits set: none below 1, and all from 64.
``sorted_lanes(lanes)``, ``merge_runs(keys, count)``
    Sort 16 lanes of 32 bits; sort the first `count` of an array that holds such runs end to end.
``stack(length, dtype)``
    Scratch of a constant length, valid until the calling function returns.
``wide_vectors()``
    Let the calling function, with all that is inlined into it, use 512-bit vectors.
``prefetch(address)``
    Start loading memory, such as ``array.ctypes.data + offset``.
``view(address, length, dtype)``
    A 1-D array over memory that something else keeps alive.
``row_at(values, offsets, width, row)``
    One of the rows that a block form is given. If `offsets` is empty, all have one `width`.
``erased(address, length, itemsize)``, ``call_for_float(address, arguments, dtype)`` and
``call_for_array(address, arguments)``
    Let one kernel call others, at the addresses that `Kernel.entries` gives.
"""

import numpy as np

from metricspace.core.contracts.kernel import in_a_loop, row_at
from metricspace.core.native.jit import (
    address_of,
    call_for_array,
    call_for_float,
    compiled,
    erased,
    popcount,
    prefetch,
    seconds_compiling,
    stack,
    trailing_zeros,
    view,
    wide_vectors,
)
from metricspace.core.native.sorting import merge_runs, sorted_lanes

__all__ = [
    "address_of",
    "call_for_array",
    "call_for_float",
    "compiled",
    "erased",
    "in_a_loop",
    "low_bits",
    "merge_runs",
    "popcount",
    "prefetch",
    "row_at",
    "seconds_compiling",
    "sorted_lanes",
    "stack",
    "trailing_zeros",
    "view",
    "wide_vectors",
]


@compiled(inline=True, allocates=False)
def low_bits(count: int) -> np.uint64:
    one = np.uint64(1)
    return ~np.uint64(0) if count >= 64 else (one << np.uint64(max(count, 0))) - one
