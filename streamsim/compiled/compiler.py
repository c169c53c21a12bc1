"""From a kernel's Python to machine code with one C entry."""

import functools
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.np.arrayobj import populate_array

from streamsim.compiled.cache import ENTRY
from streamsim.compiled.intrinsics import NATIVE
from streamsim.compiled.signature import ArrayKind, is_record, leaves, members

_OPTIONS: dict[str, Any] = {
    # Enough to vectorise sums. Full fastmath would also remove the checks for NaN.
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # the code must run without Numba's runtime
}
_WORD = ir.IntType(64)


def machine_code(function: Callable[..., Any]) -> bytes:
    compiled = _jitted(function, is_step=False)
    kinds = tuple(map(_numba_type, members(function)))
    compiled.compile(kinds)
    result = compiled.overloads[kinds]
    module = llvm.parse_assembly(compiled.inspect_llvm(kinds))
    module.link_in(llvm.parse_assembly(str(_entry(function, result))))
    for called in module.functions:
        if called.is_declaration and called.name.startswith(("numba_", "NRT_", "Py")):
            raise TypeError(f"{function.__name__} needs {called.name}, which only Numba provides")
    triple, cpu, features = result.target_context.codegen().magic_tuple()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    return bytes(machine.emit_object(module))


@functools.cache
def _jitted(function: Any, is_step: bool = True) -> Any:
    """A copy of the function that sees compiled steps under the names of the plain ones."""
    function = NATIVE.get(function, function)
    if not isinstance(function, FunctionType):
        return function
    names = dict(function.__globals__)
    for name in function.__code__.co_names:
        if hasattr(names.get(name), "is_step"):
            names[name] = _jitted(names[name])
    return numba.njit(forceinline=is_step, **_OPTIONS)(FunctionType(function.__code__, names))


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, ArrayKind):
        return types.Array(numba.from_dtype(kind.dtype), kind.dimensions, "AC"[kind.contiguous])
    if is_record(kind):
        return types.BaseTuple.from_types(list(map(_numba_type, members(kind))), kind)
    return numba.from_dtype(np.dtype(kind))


def _entry(function: Callable[..., Any], result: Any) -> ir.Module:
    """Takes numbers and NumPy's array objects; returns the kernel's count, or -1 for an error."""
    context, signature = result.target_context, result.signature
    module = context.create_module(ENTRY)
    c_types = [
        _WORD.as_pointer()
        if isinstance(kind, ArrayKind)
        else context.get_value_type(_numba_type(kind))
        for kind in leaves(function)
    ]
    entry = ir.Function(module, ir.FunctionType(_WORD, c_types), ENTRY)
    builder, given = ir.IRBuilder(entry.append_basic_block()), iter(entry.args)
    values = [_unpacked(context, builder, kind, given) for kind in signature.args]
    status, count = context.call_internal_no_propagate(builder, result.fndesc, signature, values)
    count = _WORD(0) if signature.return_type == types.none else count
    builder.ret(builder.select(status.is_error, _WORD(-1), count))
    return module


def _unpacked(context: Any, builder: ir.IRBuilder, kind: Any, given: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        fields = [_unpacked(context, builder, field, given) for field in kind]
        return context.make_tuple(builder, kind, fields)
    if not isinstance(kind, types.Array):
        return next(given)

    def words(address: Any, first: int, count: int) -> list[Any]:
        return [builder.load(builder.gep(address, [_WORD(first + at)])) for at in range(count)]

    # NumPy's C interface fixes the fields that follow an array's object header.
    data, _, *extents = words(next(given), object.__basicsize__ // 8, 4)
    shape, strides = (words(builder.inttoptr(e, _WORD.as_pointer()), 0, kind.ndim) for e in extents)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(data, array.data.type)
    return populate_array(array, data, shape, strides, kind.dtype.bitwidth // 8, None)._getvalue()
