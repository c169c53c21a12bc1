"""Machine code into this process, through Numba's back end alone."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

ENTRY = "entry"
_C_TYPES: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_double, np.uint64: ctypes.c_uint64}


def link(code: bytes, kinds: Iterable[Any]) -> Callable[..., int]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    if not (address := engine.get_function_address(ENTRY)):
        raise LookupError("the machine code has no entry")
    c_types = (_C_TYPES.get(kind, ctypes.py_object) for kind in kinds)
    entry: Any = ctypes.CFUNCTYPE(ctypes.c_int64, *c_types)(address)
    entry.engine = engine  # it owns the code's memory
    return entry


@functools.cache
def target() -> str:
    """Names what the code is made for: the processor, the back end and Python's objects."""
    facts = [llvmlite.__version__, llvm.get_process_triple(), object.__basicsize__]
    facts.append(sys.implementation.cache_tag)
    if os.environ.get("NUMBA_CPU_NAME") != "generic":
        facts.append(llvm.get_host_cpu_name())
        with contextlib.suppress(RuntimeError):  # LLVM cannot list them on every system
            facts.append(llvm.get_host_cpu_features().flatten())
    return repr(facts)
