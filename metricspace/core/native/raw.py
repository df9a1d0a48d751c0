"""Intrinsics: raw addresses, calls by address, calls into Python, and bit counts.

Calls use numba's own convention, so an exception in the callee unwinds the caller.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from metricspace.core.native import assembly, processor
from metricspace.core.native.layout import MAX_WORDS

_WORD = ir.IntType(64)
_BYTES = types.Array(types.uint8, 1, "C")
_FEW_WORDS = 64


def _array(context: Any, builder: Any, kind: Any, data: Any, length: Any, itemsize: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    array.data = builder.bitcast(data, array.data.type)
    array.nitems, array.itemsize = length, itemsize
    array.shape = cgutils.pack_array(builder, [length])
    array.strides = cgutils.pack_array(builder, [itemsize])
    return array._getvalue()


def _try(context: Any, builder: Any, address: Any, returns: Any, kinds: Any, values: Any) -> Any:
    convention = context.call_conv
    pointer = builder.inttoptr(address, convention.get_function_type(returns, kinds).as_pointer())
    return convention.call_function(builder, pointer, returns, kinds, values)


def _call(context: Any, builder: Any, address: Any, returns: Any, kinds: Any, values: Any) -> Any:
    status, result = _try(context, builder, address, returns, kinds, values)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _external(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def by_processor(context: Any, builder: Any, emit: Callable[[frozenset[str]], Any]) -> Any:
    """Emit code that depends on the processor, and return its value.

    ``emit(features)`` is called for each level. The branches of the other levels are dropped when
    the code is assembled for one.
    """
    if not isinstance(context.active_code_library, assembly.Piece) or not processor.is_x86():
        return emit(processor.optional_features())
    name, int32 = assembly.LEVEL_SYMBOL, ir.IntType(32)
    level = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, int32, name)
    oldest, done = builder.append_basic_block(), builder.append_basic_block()
    switch, branches = builder.switch(builder.load(level), oldest), {oldest: frozenset[str]()}
    for place, each in enumerate(processor.LEVELS):
        branches[block := builder.append_basic_block()] = each.features
        switch.add_case(int32(place), block)
    results = []
    for block, features in branches.items():
        builder.position_at_end(block)
        results.append((emit(features), builder.block))
        builder.branch(done)
    builder.position_at_end(done)
    merged = builder.phi(results[0][0].type)
    for value, block in results:
        merged.add_incoming(value, block)
    return merged


@intrinsic
def view(typing: Any, address: Any, length: Any, dtype: Any) -> Any:
    """``view(address, length, dtype)``: an array over memory that someone else keeps alive."""
    kind = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(args[0], cgutils.voidptr_t)
        return _array(context, builder, kind, data, args[1], itemsize)

    return kind(types.int64, types.int64, dtype), build


@intrinsic
def erased(typing: Any, address: Any, length: Any, itemsize: Any) -> Any:
    """``erased(address, length, itemsize)``: an array of any dtype, to pass on by address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.inttoptr(args[0], cgutils.voidptr_t)
        return _array(context, builder, _BYTES, data, args[1], args[2])

    return _BYTES(types.int64, types.int64, types.int64), build


@intrinsic(prefer_literal=True)
def stack(typing: Any, length: Any, dtype: Any) -> Any:
    """``stack(length, dtype)``: scratch of constant length, valid until the caller returns."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(kind.dtype)
        data = cgutils.alloca_once(builder, element, size=length.literal_value)
        data.align = 64
        itemsize = _WORD(context.get_abi_sizeof(element))
        return _array(context, builder, kind, data, _WORD(length.literal_value), itemsize)

    return kind(length, dtype), build


@intrinsic(prefer_literal=True)
def call_c(typing: Any, name: Any, words: Any) -> Any:
    """``call_c(name, words)``: call a C function that takes a tuple of words and returns one."""
    if not isinstance(name, types.StringLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        return _external(builder, name.literal_value, _WORD, *values)

    return types.int64(name, types.UniTuple(types.int64, len(words))), build


@intrinsic
def call_for_float(typing: Any, address: Any, arguments: Any, dtype: Any) -> Any:
    """``call_for_float(address, arguments, dtype)``: call a function that returns a `dtype`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        result = _call(context, builder, args[0], dtype.dtype, tuple(arguments), values)
        return context.cast(builder, result, dtype.dtype, types.float64)

    return types.float64(types.int64, arguments, dtype), build


@intrinsic
def try_for_float(typing: Any, address: Any, arguments: Any) -> Any:
    """``try_for_float(address, arguments)``: call for a float64; it is NaN if the call raises."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        status, result = _try(context, builder, args[0], types.float64, tuple(arguments), values)
        return builder.select(status.is_error, result.type(float("nan")), result)

    return types.float64(types.int64, arguments), build


@intrinsic
def call_for_array(typing: Any, address: Any, arguments: Any) -> Any:
    """``call_for_array(address, arguments)``: call a function that returns any 1-D array.

    The result is `erased`: its length, ``itemsize`` and ``nbytes`` are the real array's.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        return _call(context, builder, args[0], _BYTES, tuple(arguments), values)

    return _BYTES(types.int64, arguments), build


@intrinsic
def call_with_words(typing: Any, address: Any, words: Any, count: Any) -> Any:
    """``call_with_words(address, words, count)``: call a function whose arguments are words.

    numba passes a tuple of arrays as the fields of each array in turn, all of them integers or
    pointers. C conventions let a callee ignore trailing arguments, so one compiled caller serves
    every algorithm's tables. `words` must hold ``MAX_WORDS`` values.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(words)(context, builder, args[1]).data
        with builder.if_else(builder.icmp_signed("<=", args[2], _WORD(_FEW_WORDS))) as branches:
            for branch, size in zip(branches, (_FEW_WORDS, MAX_WORDS), strict=True):
                with branch:
                    values = [builder.load(cgutils.gep(builder, data, i)) for i in range(size)]
                    _call(context, builder, args[0], types.none, (types.int64,) * size, values)
        return context.get_dummy_value()

    return types.none(types.int64, words, types.int64), build


@intrinsic
def call_python(typing: Any, function: Any, host: Any, number: Any, value: Any) -> Any:
    """``call_python(id(function), id(host), int, float)``: call Python for a float.

    Returns the float, and whether the call succeeded. Any exception, KeyboardInterrupt included, is
    left for `keep_exception`. A ctypes callback would swallow it and return 0.0, a perfect match.
    """
    returns = types.Tuple([types.float64, types.boolean])

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        callee, owner = (builder.inttoptr(address, python.pyobj) for address in args[:2])
        boxed = [python.long_from_longlong(args[2]), python.float_from_double(args[3])]
        returned = python.call_function_objargs(callee, [owner, *boxed])
        for each in boxed:
            python.decref(each)
        result = cgutils.alloca_once_value(builder, args[3])
        succeeded = cgutils.is_not_null(builder, returned)
        with builder.if_then(succeeded, likely=True):
            builder.store(python.float_as_double(returned), result)
            python.decref(returned)
        python.gil_release(gil)
        return context.make_tuple(builder, returns, [builder.load(result), succeeded])

    return returns(types.int64, types.int64, types.int64, types.float64), build


@intrinsic
def clock(typing: Any) -> Any:
    """``clock()``: the time in whole seconds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _external(builder, "time", _WORD, cgutils.voidptr_t(None))

    return types.int64(), build


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """``prefetch(address)``: start loading memory that will be read soon."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        read, keep_close, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        pointer = builder.inttoptr(args[0], cgutils.voidptr_t)
        _external(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, keep_close, data)
        return context.get_dummy_value()

    return types.none(types.int64), build


@intrinsic
def wide_vectors(typing: Any) -> Any:
    """``wide_vectors()``: let the calling function use 512-bit vectors where there are any."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # llvmlite's own `add` knows no attributes that have values.
        set.add(builder.function.attributes, assembly.WIDE_VECTORS)
        return context.get_dummy_value()

    return types.none(), build


@intrinsic
def popcount(typing: Any, word: Any) -> Any:
    """``popcount(word)``: how many bits are set, as an int64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.ctpop(args[0]), word, types.int64)

    return types.int64(word), build


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    """``trailing_zeros(word)``: the place of the lowest set bit, or the width if none is."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.cttz(args[0], cgutils.false_bit), word, types.int64)

    return types.int64(word), build
