"""Intrinsics for narrow numbers: products of bytes, and float16. `metricspace.lanes` has them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from metricspace.core.native.raw import by_processor
from metricspace.core.native.simd import Lanes, call_builtin, lanes_at, some_lanes

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


def _register_bytes(features: frozenset[str]) -> int:
    return 64 if "avx512bw" in features else 32 if "avx2" in features else 16


def _has_vnni(features: frozenset[str]) -> bool:
    return ("avx512vnni" if _register_bytes(features) == 64 else "avxvnni") in features


def _constant(value: Callable[[frozenset[str]], int]) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return by_processor(context, builder, lambda features: _WORD(value(features)))

    return types.int64(), build


@intrinsic
def register_bytes(typing: Any) -> Any:
    return _constant(_register_bytes)


@intrinsic
def largest_byte(typing: Any) -> Any:
    # Without VNNI, x86 adds each two products in 16 bits, and 2 * 255 * 64 just fits.
    return _constant(lambda has: 64 if "avx2" in has and not _has_vnni(has) else 127)


def _add_in_one_register(builder: Any, features: frozenset[str], *operands: Any) -> Any:
    totals, unsigned, signed = operands
    count, kind = totals.type.count, totals.type
    if _has_vnni(features):
        operands = totals, builder.bitcast(unsigned, kind), builder.bitcast(signed, kind)
        return call_builtin(builder, f"x86.avx512.vpdpbusd.{32 * count}", kind, *operands)
    if "avx2" in features:
        halves = ir.VectorType(ir.IntType(16), 2 * count)
        by_two, by_four = "avx2.pmadd.ub.sw", "avx2.pmadd.wd"
        if count == 16:
            by_two, by_four = "avx512.pmaddubs.w.512", "avx512.pmaddw.d.512"
        pairs = call_builtin(builder, f"x86.{by_two}", halves, unsigned, signed)
        return builder.add(totals, call_builtin(builder, f"x86.{by_four}", kind, pairs, halves(1)))
    wide = ir.VectorType(_INDEX, 4 * count)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    for first in range(4):
        picks = kind(list(range(first, wide.count, 4)))
        totals = builder.add(totals, builder.shuffle_vector(products, products, picks))
    return totals


def _add_byte_products(builder: Any, operands: Any, features: frozenset[str]) -> Any:
    (totals, *factors), step = operands, _register_bytes(features) // 4
    parts = [
        _add_in_one_register(
            builder,
            features,
            some_lanes(builder, totals, first, step),
            *(some_lanes(builder, each, 4 * first, 4 * step) for each in factors),
        )
        for first in range(0, totals.type.count, step)
    ]
    while len(parts) > 1:
        both = ir.VectorType(_INDEX, 2 * step)(list(range(2 * step)))
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts, step = [builder.shuffle_vector(low, high, both) for low, high in pairs], 2 * step
    return parts[0]


@intrinsic
def add_byte_products(typing: Any, totals: Any, unsigned: Any, signed: Any) -> Any:
    count = totals.count
    kinds = Lanes(types.int32, count), Lanes(types.uint8, 4 * count), Lanes(types.int8, 4 * count)
    if (totals, unsigned, signed) != kinds or count not in (16, 32, 64):
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return by_processor(context, builder, functools.partial(_add_byte_products, builder, args))

    return totals(*kinds), build


def _from_float16(builder: Any, bits: Any, features: frozenset[str]) -> Any:
    """Return float32 for one value or a vector of them."""
    count = getattr(bits.type, "count", 0)

    def like(scalar: Any) -> Any:
        return ir.VectorType(scalar, count) if count else scalar

    words, floats = like(_INDEX), like(ir.FloatType())
    if "f16c" in features:
        return builder.fpext(builder.bitcast(bits, like(ir.HalfType())), floats)
    # Elsewhere LLVM may call a library that is not loaded. With its bits moved to a float32's
    # places, a finite value is only short of the difference between the exponents' biases.
    moved = builder.and_(builder.shl(builder.sext(bits, words), words(13)), words(0x8FFF_FFFF))
    return builder.fmul(builder.bitcast(moved, floats), floats(2.0**112))


def _read(array: Any, count: int | None) -> Callable[..., Any]:
    """Return what builds a load of `count` values as float64 lanes, or of one as a scalar."""
    kind = Lanes(array.dtype, count or 1)
    doubles = Lanes(types.float64, count).llvm if count else ir.DoubleType()

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = lanes_at(context, builder, array, args, kind)
        if not count:
            pointer = builder.bitcast(pointer, kind.llvm.element.as_pointer())
        values = builder.load(pointer, align=1)
        if array.dtype == types.uint16:
            emit = functools.partial(_from_float16, builder, values)
            values = by_processor(context, builder, emit)
        elif not kind.is_float:
            return (builder.sitofp if kind.is_signed else builder.uitofp)(values, doubles)
        return builder.fpext(values, doubles)

    return build


@intrinsic(prefer_literal=True)
def load_floats(typing: Any, array: Any, start: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    kind = Lanes(types.float64, count.literal_value)
    return kind(array, types.int64, count), _read(array, kind.count)


@intrinsic
def float_at(typing: Any, array: Any, place: Any) -> Any:
    return (types.float64(array, types.int64), _read(array, None)) if array.layout == "C" else None
