"""Intrinsics for `metricspace.lanes` that load and store lanes which may pass an array's end."""

from __future__ import annotations

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from metricspace.core.native.simd import Lanes, call_builtin

_INDEX = ir.IntType(32)


def _within(
    context: Any, builder: Any, array: Any, args: Any, kind: Lanes, whole: Any, masked: Any
) -> None:
    """Emit ``whole(pointer)`` if the lanes end inside the array, else ``masked(pointer, mask)``."""
    held, start = context.make_array(array)(context, builder, args[0]), args[1]
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, start, held.nitems)
    pointer = builder.bitcast(builder.gep(held.data, [start]), kind.llvm.as_pointer())
    left, words = builder.sub(held.nitems, start), ir.VectorType(_INDEX, kind.count)
    with builder.if_else(builder.icmp_signed(">=", left, left.type(kind.count))) as (fits, passes):
        with fits:
            whole(pointer)
        with passes:
            first = builder.insert_element(words(None), builder.trunc(left, _INDEX), _INDEX(0))
            lefts = builder.shuffle_vector(first, first, words(None))
            masked(pointer, builder.icmp_signed("<", words(list(range(kind.count))), lefts))


@intrinsic
def load_within(typing: Any, array: Any, start: Any, others: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, loaded = f"masked.load.{others.suffix}.p0", cgutils.alloca_once(builder, others.llvm)

        def whole(pointer: Any) -> None:
            builder.store(builder.load(pointer, align=1), loaded)

        def masked(pointer: Any, mask: Any) -> None:
            some = call_builtin(builder, name, others.llvm, pointer, _INDEX(1), mask, args[2])
            builder.store(some, loaded)

        _within(context, builder, array, args, others, whole, masked)
        return builder.load(loaded)

    usable = array.layout == "C" and array.dtype == others.element
    return (others(array, types.int64, others), build) if usable else None


@intrinsic
def store_within(typing: Any, array: Any, start: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def masked(pointer: Any, mask: Any) -> None:
            name = f"masked.store.{values.suffix}.p0"
            call_builtin(builder, name, ir.VoidType(), args[2], pointer, _INDEX(1), mask)

        whole = functools.partial(builder.store, args[2], align=1)
        _within(context, builder, array, args, values, whole, masked)
        return context.get_dummy_value()

    usable = array.mutable and array.layout == "C" and array.dtype == values.element
    return (types.none(array, types.int64, values), build) if usable else None
