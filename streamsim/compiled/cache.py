"""Machine code on disk, and into this process."""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from streamsim.interface.errors import StreamsimError
from streamsim.system.atomic import whole_file

ENTRY = "entry"
_HERE = Path(__file__).parent
_SEAL_BYTES = 32


def kernel_files() -> list[Path]:
    """Kernels, with their steps and constants, stand in these alone."""
    return sorted([*_HERE.parent.glob("*kernels.py"), *_HERE.parent.glob("[!_]*/**/*kernels.py")])


def fetch(name: str, compile_: Callable[[], bytes]) -> tuple[bytes, Path | None]:
    """A kernel's code, and the folder that holds it, if any can."""
    paths = [folder / f"{name}-{_processor()}.bin" for folder in _folders()]
    for path in paths:
        with contextlib.suppress(OSError):
            stored = path.read_bytes()
            if stored[:_SEAL_BYTES] == _seal(stored[_SEAL_BYTES:]):
                return stored[_SEAL_BYTES:], path.parent
    code = compile_()
    for path in paths:
        with contextlib.suppress(OSError, StreamsimError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with whole_file(path) as draft:
                draft.write_bytes(_seal(code) + code)
            return code, path.parent
    return code, None


def link(code: bytes) -> tuple[object, int]:
    """What keeps the code in memory, and the address of its entry."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine, engine.get_function_address(ENTRY)


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "streamsim")]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamsim")
    return [_HERE / "__pycache__", *[home] * home.is_absolute()]


def _seal(code: bytes) -> bytes:
    """Fails to match if the code is damaged, or was compiled from other sources."""
    return hashlib.sha256(_sources() + code).digest()


@functools.cache
def _sources() -> bytes:
    files = [*sorted(_HERE.glob("*.py")), *kernel_files()]
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()


@functools.cache
def _processor() -> str:
    """Names all that decides which instructions the code may hold."""
    settings = [os.environ.get(f"NUMBA_{n}") for n in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    facts = [*settings, llvmlite.__version__, llvm.get_process_triple(), object.__basicsize__]
    if settings[0] != "generic":
        facts.append(llvm.get_host_cpu_name())
        with contextlib.suppress(RuntimeError):  # LLVM cannot list them on every system
            facts.append(llvm.get_host_cpu_features().flatten())
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
