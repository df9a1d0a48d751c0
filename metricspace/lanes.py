"""Explicit vector arithmetic for compiled code, for loops that the compiler will not vectorize.

*Lanes* are a constant number of values of one dtype, held in registers. They take the operators
``+ - * & | ^ ~ << >>``, with other lanes of the same type or with a scalar, which is cast to their
dtype; a comparison gives a *mask*. The same source runs on any processor. Lanes may be passed
between functions that are compiled with ``inline=True``, but not to or from Python.

``load(array, start, count)``, ``store(array, start, lanes)``
    Read or write at a flat position of a C-contiguous array. Bounds are not checked.
``load_within(array, start, others)``, ``store_within(array, start, lanes)``
    The same from a `start` inside the array, for lanes that may pass its end. Nothing is written
    there, and what is read there is taken from the lanes `others`.
``load_floats(array, start, count)``, ``float_at(array, place)``
    Read any real dtype as float64 lanes, or as one float64. numba has no float16, so these take
    uint16 for the bits of finite float16 values.
``splat(value, count)``, ``places(count, dtype)``
    One value in every lane; 0, 1, 2 and so on.
``convert(lanes, dtype)``, ``reinterpret(lanes, dtype)``
    The same values in another dtype; the same bits.
``exchanged(lanes, flips)``
    In lane ``i``, the value of lane ``i ^ flips``, for a constant `flips`.
``lesser(a, b)``, ``greater(a, b)``, ``magnitude(a)``, ``popcounts(a)``
    Lane by lane.
``quotients(a, b)``, ``square_roots(a)``
    The same for floats, rounded exactly as scalars are.
``multiply_add(a, b, c)``
    ``a * b + c``, rounded once where the processor can: for filters, not for reported distances.
``pair_products(a, b)``
    For int16 lanes, the int32 sums of each two neighboring products.
``add_byte_products(totals, unsigned, signed)``, ``largest_byte()``
    To 16, 32 or 64 int32 lanes, add the sums of each four neighboring products of uint8 lanes with
    int8 lanes. No int8 may be larger in size than ``largest_byte()``: 127, or 64 where only that
    is quick.
``register_bytes()``
    The size of the processor's vector registers, as a constant.
``choose(mask, a, b)``, ``bits(mask)``
    `a` where the mask is true and `b` elsewhere; the mask as a uint64, lane 0 lowest.
``store_where(array, start, lanes, mask)``
    Write the lanes where the mask is true, side by side, and return how many they are. The rest
    of the room that `store` would fill may be overwritten.
``least(lanes)``, ``total(lanes)``
    The minimum of lanes that hold no NaN; the sum, in no fixed order.
"""

from metricspace.core.native.lanes import *  # noqa: F403
