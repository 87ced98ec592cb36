"""`Lanes`: WIDTH float32 values that numba keeps in vector registers.

Loops that the compiler vectorises on its own store their sums at every step. With this type the
kernels read as formulas, and LLVM turns each operation into AVX2, AVX-512 or NEON as it finds them.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 64
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INT = ir.IntType(32)


class Lanes(types.Type):
    pass


lanes = Lanes("Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.intp)
    start = builder.gep(matrix.data, [builder.mul(row, row.type(WIDTH))])
    return builder.bitcast(start, _VECTOR.as_pointer())


def _as_lanes(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, WIDTH)(None))


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    signature = ir.FunctionType(vector, [vector] * len(args))
    full_name = f"llvm.{name}.v{vector.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def _lanewise(emit: Any) -> Any:
    """Code for `emit` on arguments that are Lanes or numbers; a number fills every lane."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    return codegen


@intrinsic
def load(_: Any, matrix: Any, row: Any) -> Any:
    """Row `row` of a contiguous float32 array, read as a matrix of WIDTH columns."""
    return lanes(matrix, row), lambda c, b, s, a: b.load(_row_pointer(c, b, s, a), align=4)


@intrinsic
def store(_: Any, matrix: Any, row: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=4)

    return types.void(matrix, row, lanes), codegen


@intrinsic
def zeros(_: Any) -> Any:
    return lanes(), lambda *_: _VECTOR(None)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c"""
    return lanes(a, b, c), _lanewise(lambda builder, *args: _llvm(builder, "fmuladd", *args))


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return lanes(a), _lanewise(lambda builder, a: _llvm(builder, "sqrt", a))


@intrinsic
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above 0 or NaN, and 0 in the others."""

    def emit(builder: Any, test: Any, value: Any) -> Any:
        zero = _VECTOR(None)
        return builder.select(builder.fcmp_unordered(">", test, zero), value, zero)

    return lanes(test, value), _lanewise(emit)


@intrinsic
def where_bit(_: Any, bits: Any, value: Any) -> Any:
    """`value` in the lanes whose bit is set, and 0 in the others."""

    def codegen(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Each lane shifts its own bit to the sign, then smears it. LLVM would unpack a vector of
        # one-bit flags one lane at a time.
        words, integers = (
            builder.bitcast(args[0], ir.VectorType(_INT, 2)),
            ir.VectorType(_INT, WIDTH),
        )
        spread = builder.shuffle_vector(words, words, integers([i // 32 for i in range(WIDTH)]))
        signs = builder.shl(spread, integers([31 - i % 32 for i in range(WIDTH)]))
        kept = builder.and_(builder.ashr(signs, integers(31)), builder.bitcast(args[1], integers))
        return builder.bitcast(kept, _VECTOR)

    return lanes(types.uint64, lanes), codegen


@intrinsic
def nonzero_bits(_: Any, a: Any) -> Any:
    """A bit for each lane, set where it is not 0."""

    def emit(builder: Any, a: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered("!=", a, _VECTOR(None)), ir.IntType(WIDTH))

    return types.uint64(lanes), _lanewise(emit)


@intrinsic
def dot(_: Any, a: Any, b: Any) -> Any:
    """Σ a·b, always added in the same order."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        def part(vector: Any, start: int, size: int) -> Any:
            picks = ir.VectorType(_INT, size)(list(range(start, start + size)))
            return builder.shuffle_vector(vector, vector, picks)

        total = builder.fmul(part(a, 0, 16), part(b, 0, 16))
        for start in range(16, WIDTH, 16):
            total = _llvm(builder, "fmuladd", part(a, start, 16), part(b, start, 16), total)
        for half in (8, 4, 2, 1):
            total = builder.fadd(part(total, 0, half), part(total, half, half))
        return builder.extract_element(total, _INT(0))

    return types.float32(lanes, lanes), _lanewise(emit)


def _define(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return lanes(a, b), _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b))

    @overload(python_operator, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the lambda's exact signature
        return (lambda a, b: apply(a, b)) if lanes in (a, b) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
