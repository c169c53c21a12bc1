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

from streamsim.compiled.intrinsics import NATIVE
from streamsim.compiled.linker import ENTRY
from streamsim.compiled.routine import NUMBA_OPTIONS, Routine
from streamsim.compiled.signature import ArrayKind, is_record, leaves, members

_OPTIONS = NUMBA_OPTIONS | {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # the code must run without Numba's runtime
}
_WORD = ir.IntType(64)


def machine_code(routine: Routine) -> bytes:
    function, compiled = routine.function, _jitted(routine, is_step=False)
    kinds = tuple(map(_numba_type, members(function)))
    compiled.compile(kinds)
    result = compiled.overloads[kinds]
    module = llvm.parse_assembly(compiled.inspect_llvm(kinds))
    module.link_in(llvm.parse_assembly(str(_entry(function, result))))
    for called in module.functions:
        if called.is_declaration and called.name.startswith(("numba_", "NRT_", "Py", "__svml")):
            raise TypeError(f"{function.__name__} needs {called.name}, which only Numba provides")
    triple, cpu, features = result.target_context.codegen().magic_tuple()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    return bytes(machine.emit_object(module))


@functools.cache
def _jitted(routine: Routine, is_step: bool = True) -> Any:
    if native := NATIVE.get(routine.function):
        return _jitted(Routine(native)) if isinstance(native, FunctionType) else native
    if is_step and (own := routine.pruned()) != routine:  # so that families share its compilation
        return _jitted(own)
    return numba.njit(forceinline=is_step, **_OPTIONS)(routine.linked(_jitted))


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
