"""The machine code of `primitives.py`."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamsim.compiled import primitives

_INDEX = ir.IntType(32)
_ROOT_OF_HALF = 0x3FE6A09E667F3BCD  # as a double's bits


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, 8 * primitives.LANE_BYTES // dtype.bitwidth
        super().__init__(f"streamsim.Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.count))


def _shuffled(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    mask = [_INDEX(at) for at in order]
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(mask))(mask))


def _spread(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INDEX(0))
    return _shuffled(builder, one, one, [0] * count)


def _address(context: Any, builder: Any, kinds: Any, values: Any, count: int, down: int = 0) -> Any:
    """Of `count` items. The first three arguments are a matrix, a row and a column."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[k], kinds[k], types.intp) for k in (1, 2))
    rows = builder.add(row, row.type(down))
    start = builder.mul(rows, builder.extract_value(matrix.strides, 0))
    item = builder.gep(cgutils.pointer_add(builder, matrix.data, start), [column])
    return builder.bitcast(item, ir.VectorType(matrix.data.type.pointee, count).as_pointer())


@intrinsic
def _get(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = signature.return_type.count
        return builder.load(_address(context, builder, signature.args, values, count), align=1)

    return LanesType(matrix.dtype)(matrix, row, column), lower


@intrinsic
def _put(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, value = _address(context, builder, signature.args, values, lanes.count), values[3]
        if lanes.dtype != matrix.dtype:
            value = builder.fptrunc(value, address.type.pointee)
        builder.store(value, address, align=1)

    return types.none(matrix, row, column, lanes), lower


@intrinsic
def _pairs(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    lanes = LanesType(matrix.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def joined(rows: range) -> Any:
            if len(rows) == 1:
                address = _address(context, builder, signature.args, values, 2, rows[0])
                return builder.load(address, align=1)
            halves = joined(rows[: len(rows) // 2]), joined(rows[len(rows) // 2 :])
            return _shuffled(builder, *halves, range(2 * len(rows)))

        even, odd = (joined(range(first, lanes.count, 2)) for first in (0, 1))
        order = [at - at % 2 + at % 2 * lanes.count for at in range(lanes.count)]
        both = [_shuffled(builder, even, odd, (at + k for at in order)) for k in (0, 1)]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(lanes, 2)(matrix, row, column), lower


@intrinsic
def _spread_number(typing: Any, value: Any) -> Any:
    lanes = LanesType(value)
    return lanes(value), lambda _, builder, __, values: _spread(builder, values[0], lanes.count)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        return left if isinstance(left, LanesType) and right in (left, left.dtype) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (left, right), (kind, other) = values, signature.args
        right = right if other == kind else _spread(builder, right, kind.count)
        return getattr(builder, instruction)(left, right, flags=("contract",))

    type_callable(operation)(lambda context: result)
    lower_builtin(operation, LanesType, types.Any)(lower)


for _name in ("add", "sub", "mul"):
    _define(getattr(operator, _name), f"f{_name}")
    _define(getattr(operator, f"i{_name}"), f"f{_name}")


def _exp(x: float) -> float:
    """To 13 digits where it matters, by squaring a series; unlike libm's, it vectorises."""
    t = min(max(x, -primitives.LARGEST_EXPONENT), primitives.LARGEST_EXPONENT) / 1024
    tail = 1 / 120 + t * (1 / 720 + t * (1 / 5040 + t * (1 / 40320 + t / 362880)))
    value = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * tail))))
    for _ in range(10):
        value *= value
    return value


def _log(x: float) -> float:
    """As 2·atanh of the mantissa's distance from 1, plus the exponent; it vectorises too."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    tail = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t / 19)))
    series = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * tail))))
    return 2 * s * series + exponent * 0.6931471805599453


_pread = types.ExternalFunction("pread", types.intp(types.intc, *[types.uintp] * 2, types.int64))
_memcpy = types.ExternalFunction("memcpy", types.uintp(*[types.uintp] * 3))

NATIVE: dict[Any, Any] = {
    primitives.exp: _exp,
    primitives.log: _log,
    primitives.get: _get,
    primitives.put: _put,
    primitives.pairs: _pairs,
    primitives.spread: _spread_number,
    primitives.read_at: lambda file, out, offset: _pread(file, out.ctypes.data, len(out), offset),
    primitives.copy: lambda source, target, n: _memcpy(target.ctypes.data, source.ctypes.data, n),
}
