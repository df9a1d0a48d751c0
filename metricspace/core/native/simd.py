"""Intrinsics for explicit vector arithmetic; `metricspace.lanes` describes them.

They emit LLVM's portable vector types, so one source runs on any processor.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from metricspace.core.native.raw import by_processor

_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    """`count` values of one dtype, held in registers."""

    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element}, {count})")

    @property
    def is_float(self) -> bool:
        return isinstance(self.element, types.Float)

    @property
    def is_signed(self) -> bool:
        return getattr(self.element, "signed", False)

    @property
    def width(self) -> int:
        return getattr(self.element, "bitwidth", 1)

    @property
    def suffix(self) -> str:
        return f"v{self.count}{'f' if self.is_float else 'i'}{self.width}"

    @property
    def llvm(self) -> Any:
        floats = {32: ir.FloatType(), 64: ir.DoubleType()}
        scalar = floats[self.width] if self.is_float else ir.IntType(self.width)
        return ir.VectorType(scalar, self.count)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, kind.llvm)


def call_builtin(builder: Any, name: str, returns: Any, *values: Any, flags: Any = ()) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, values, fastmath=flags)


def some_lanes(builder: Any, values: Any, first: int, count: int) -> Any:
    picks = ir.VectorType(_INDEX, count)(list(range(first, first + count)))
    return builder.shuffle_vector(values, values, picks)


def _spread(context: Any, builder: Any, value: Any, given: Any, kind: Lanes) -> Any:
    """Return lanes as they are, and a scalar in every lane."""
    if isinstance(given, Lanes):
        return value
    scalar = context.cast(builder, value, given, kind.element)
    first = builder.insert_element(kind.llvm(ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, kind.count)(None))


def _common(*operands: Any) -> Lanes | None:
    """Return the one type of lanes among operands that are otherwise scalars."""
    kinds = {each for each in operands if isinstance(each, Lanes)}
    usable = all(isinstance(each, (Lanes, types.Number, types.Boolean)) for each in operands)
    return kinds.pop() if usable and len(kinds) == 1 else None


def _lanewise(emit: Callable[..., Any], *operands: Any, returns: Any = None) -> Any:
    """Return an intrinsic's signature and builder, given ``emit(builder, kind, *values)``."""
    kind = _common(*operands)
    if kind is None:
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, kind, *(_spread(context, builder, *pair, kind) for pair in pairs))

    return (returns or kind)(*operands), build


def lanes_at(context: Any, builder: Any, array: Any, args: Any, kind: Lanes) -> Any:
    held = context.make_array(array)(context, builder, args[0])
    if context.enable_boundscheck:
        for end in (0, kind.count - 1):
            index = builder.add(args[1], args[1].type(end))
            cgutils.do_boundscheck(context, builder, index, held.nitems)
    return builder.bitcast(builder.gep(held.data, [args[1]]), kind.llvm.as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, start: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral) or array.layout != "C":
        return None
    kind = Lanes(array.dtype, count.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(lanes_at(context, builder, array, args, kind), align=1)

    return kind(array, types.int64, count), build


def _can_store(array: Any, values: Any) -> bool:
    return array.mutable and array.layout == "C" and array.dtype == values.element


@intrinsic
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    if not _can_store(array, values):
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], lanes_at(context, builder, array, args, values), align=1)
        return context.get_dummy_value()

    return types.none(array, types.int64, values), build


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(types.unliteral(value), count.literal_value)
    return kind(value, count), lambda c, builder, _, args: _spread(c, builder, args[0], value, kind)


@intrinsic(prefer_literal=True)
def places(typing: Any, count: Any, dtype: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(dtype.dtype, count.literal_value)
    return kind(count, dtype), lambda *_: kind.llvm(list(range(kind.count)))


@intrinsic
def convert(typing: Any, values: Any, dtype: Any) -> Any:
    kind = Lanes(dtype.dtype, values.count)
    wider = kind.width > values.width
    name = {
        (True, True): "fpext" if wider else "fptrunc",
        (True, False): "fptosi" if kind.is_signed else "fptoui",
        (False, True): "sitofp" if values.is_signed else "uitofp",
        (False, False): ("sext" if values.is_signed else "zext") if wider else "trunc",
    }[values.is_float, kind.is_float]
    return kind(values, dtype), lambda _, builder, __, args: getattr(builder, name)(
        args[0], kind.llvm
    )


@intrinsic
def reinterpret(typing: Any, values: Any, dtype: Any) -> Any:
    kind = Lanes(dtype.dtype, values.count * values.width // dtype.dtype.bitwidth)
    return kind(values, dtype), lambda _, builder, __, args: builder.bitcast(args[0], kind.llvm)


def _compare(builder: Any, kind: Lanes, symbol: str, left: Any, right: Any) -> Any:
    if kind.is_float:
        method = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        method = builder.icmp_signed if kind.is_signed else builder.icmp_unsigned
    return method(symbol, left, right)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, a, b: builder.select(_compare(builder, kind, symbol, a, b), a, b)


@intrinsic
def lesser(typing: Any, first: Any, second: Any) -> Any:
    return _lanewise(_pick("<"), first, second)


@intrinsic
def greater(typing: Any, first: Any, second: Any) -> Any:
    return _lanewise(_pick(">"), first, second)


@intrinsic
def choose(typing: Any, mask: Any, first: Any, second: Any) -> Any:
    kind = _common(first, second)
    if kind is None:
        return None

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], (first, second), strict=True)
        return builder.select(args[0], *(_spread(context, builder, *pair, kind) for pair in pairs))

    return kind(mask, first, second), build


def _compress_by_table(builder: Any, kind: Lanes, values: Any, mask: Any) -> Any:
    """Move the wanted lanes of a 256-bit register to its front, by AVX2's one permutation."""
    words, row = ir.VectorType(_INDEX, 8), ir.VectorType(ir.IntType(8), 8)
    picks = bytearray()
    for flags in range(1 << kind.count):
        picks += bytes(sorted(range(8), key=lambda word: ~flags >> word * kind.count // 8 & 1))
    table = cgutils.global_constant(builder.module, "picks", cgutils.make_bytearray(picks))
    flags = builder.zext(builder.bitcast(mask, ir.IntType(kind.count)), _WORD)
    order = builder.load(builder.gep(builder.bitcast(table, row.as_pointer()), [flags]), align=1)
    operands = builder.bitcast(values, words), builder.zext(order, words)
    return builder.bitcast(call_builtin(builder, "x86.avx2.permd", words, *operands), kind.llvm)


@intrinsic
def store_where(typing: Any, array: Any, start: Any, values: Any, mask: Any) -> Any:
    def emit(builder: Any, pointer: Any, lanes: Any, features: frozenset[str]) -> Any:
        # AVX-512 compresses one register in one instruction, and AVX2 nearly so. Elsewhere each
        # lane is stored in turn, and the next overwrites it if it is unwanted.
        large = values.width >= 32
        compresses = "avx512f" in features and large
        permutes = "avx2" in features and large and values.count * values.width % 256 == 0
        register = 512 if compresses else 256 if permutes else values.width
        part = Lanes(values.element, min(values.count, register // values.width))
        base, kept = builder.bitcast(pointer, part.llvm.element.as_pointer()), _WORD(0)
        for first in range(0, values.count, part.count):
            some, wanted = (some_lanes(builder, each, first, part.count) for each in lanes)
            if compresses:
                name = f"experimental.vector.compress.{part.suffix}"
                some = call_builtin(builder, name, part.llvm, some, wanted, some)
            elif permutes:
                some = _compress_by_table(builder, part, some, wanted)
            target = builder.bitcast(builder.gep(base, [kept]), part.llvm.as_pointer())
            builder.store(some, target, align=1)
            flags = builder.zext(builder.bitcast(wanted, ir.IntType(part.count)), _WORD)
            kept = builder.add(kept, builder.ctpop(flags))
        return kept

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = lanes_at(context, builder, array, args, values)
        return by_processor(context, builder, functools.partial(emit, builder, pointer, args[2:]))

    usable = _can_store(array, values) and mask == Lanes(types.boolean, values.count)
    return (types.int64(array, types.int64, values, mask), build) if usable else None


@intrinsic
def multiply_add(typing: Any, first: Any, second: Any, addend: Any) -> Any:
    def emit(builder: Any, kind: Lanes, *values: Any) -> Any:
        return call_builtin(builder, f"fmuladd.{kind.suffix}", kind.llvm, *values)

    return _lanewise(emit, first, second, addend)


@intrinsic
def pair_products(typing: Any, first: Any, second: Any) -> Any:
    if first != second or first.element != types.int16:
        return None
    kind, wide = Lanes(types.int32, first.count // 2), Lanes(types.int32, first.count)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # LLVM knows this shape as one instruction: pmaddwd, or vpdpwssd with the sum that follows.
        products = builder.mul(*(builder.sext(arg, wide.llvm) for arg in args))
        picks = (ir.VectorType(_INDEX, kind.count)(list(range(i, wide.count, 2))) for i in (0, 1))
        return builder.add(*(builder.shuffle_vector(products, products, each) for each in picks))

    return kind(first, second), build


@intrinsic
def popcounts(typing: Any, values: Any) -> Any:
    return _lanewise(
        lambda b, kind, x: call_builtin(b, f"ctpop.{kind.suffix}", kind.llvm, x), values
    )


@intrinsic
def least(typing: Any, values: Any) -> Any:
    def emit(builder: Any, kind: Lanes, value: Any) -> Any:
        name, flags = "smin" if kind.is_signed else "umin", ()
        if kind.is_float:
            name, flags = "fmin", ("nnan",)  # type: ignore[assignment]
        name = f"vector.reduce.{name}.{kind.suffix}"
        return call_builtin(builder, name, kind.llvm.element, value, flags=flags)

    return _lanewise(emit, values, returns=values.element)


@intrinsic
def total(typing: Any, values: Any) -> Any:
    def emit(builder: Any, kind: Lanes, value: Any) -> Any:
        scalar = kind.llvm.element
        if not kind.is_float:
            return call_builtin(builder, f"vector.reduce.add.{kind.suffix}", scalar, value)
        name = f"vector.reduce.fadd.{kind.suffix}"
        return call_builtin(builder, name, scalar, scalar(-0.0), value, flags=("reassoc",))

    return _lanewise(emit, values, returns=values.element)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    def emit(builder: Any, kind: Lanes, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(kind.count)), _WORD)

    usable = mask.element == types.boolean and mask.count <= 64
    return _lanewise(emit, mask, returns=types.uint64) if usable else None


def _define_operator(function: Any, emit: Callable[..., Any], compares: bool = False) -> None:
    def resolve(left: Any, right: Any) -> Any:
        kind = _common(left, right)
        mask = Lanes(types.boolean, kind.count) if kind and compares else None
        return _lanewise(emit, left, right, returns=mask)

    @type_callable(function)
    def _(typing: Any) -> Any:
        return lambda left, right: (resolve(left, right) or [None])[0]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return resolve(*signature.args)[1](context, builder, signature, args)

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(real: str, signed: str, unsigned: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Lanes, left: Any, right: Any) -> Any:
        name = real if kind.is_float else signed if kind.is_signed else unsigned
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, kind, left, right: _compare(builder, kind, symbol, left, right)


_ARITHMETIC = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "and": ("", "and_", "and_"),
    "or": ("", "or_", "or_"),
    "xor": ("", "xor", "xor"),
    "lshift": ("", "shl", "shl"),
    "rshift": ("", "ashr", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

for _name, _instructions in _ARITHMETIC.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define_operator(getattr(operator, _form), _arithmetic(*_instructions))
for _name, _symbol in _COMPARISONS.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), compares=True)
type_callable(operator.invert)(lambda _: lambda lanes: lanes if isinstance(lanes, Lanes) else None)
lower_builtin(operator.invert, Lanes)(lambda _, builder, __, args: builder.not_(args[0]))


@intrinsic
def magnitude(typing: Any, values: Any) -> Any:
    def emit(builder: Any, kind: Lanes, value: Any) -> Any:
        if kind.is_float:
            return call_builtin(builder, f"fabs.{kind.suffix}", kind.llvm, value)
        return _pick(">")(builder, kind, value, builder.sub(kind.llvm(None), value))

    return _lanewise(emit, values)


@intrinsic(prefer_literal=True)
def exchanged(typing: Any, values: Any, flips: Any) -> Any:
    if not isinstance(flips, types.IntegerLiteral):
        return None
    places = [place ^ flips.literal_value for place in range(values.count)]
    picks = ir.VectorType(_INDEX, values.count)(places)
    return values(values, flips), lambda _, b, __, args: b.shuffle_vector(args[0], args[0], picks)


@intrinsic
def quotients(typing: Any, first: Any, second: Any) -> Any:
    if first != second or not first.is_float:
        return None
    return first(first, second), lambda _, builder, __, args: builder.fdiv(*args)


@intrinsic
def square_roots(typing: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_builtin(builder, f"sqrt.{values.suffix}", values.llvm, *args)

    return (values(values), build) if values.is_float else None
