"""Machine code on disk."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from streamsim.compiled.routine import Routine
from streamsim.compiled.signature import leaves
from streamsim.interface.errors import StreamsimError
from streamsim.system.atomic import whole_file

_HERE = Path(__file__).parent
_SEAL_BYTES = 32
# Any other of Numba's settings, also one that a later release adds, is taken to change the code.
_CODE_SETTING = re.compile(r"NUMBA_(?!CACHE_|CUDA_|NUM_THREADS|THREADING_LAYER|DISABLE_JIT)")


def kernel_files() -> list[Path]:
    """Kernels stand in these alone."""
    return sorted([*_HERE.parent.glob("*kernels.py"), *_HERE.parent.glob("[!_]*/**/*kernels.py")])


def fetch(
    routine: Routine, target: str, compile_: Callable[[], bytes]
) -> tuple[bytes, Path | None]:
    """A kernel's code for the target processor, and the folder that holds it, if any can."""
    name, sources = _name(routine, target), _sources(routine)

    def seal(code: bytes) -> bytes:
        """Fails to match if the code is damaged, or was compiled from other sources."""
        return hashlib.sha256(sources + code).digest()

    for folder in _folders():
        with contextlib.suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored[:_SEAL_BYTES] == seal(stored[_SEAL_BYTES:]):
                return stored[_SEAL_BYTES:], folder
    code = compile_()
    for folder in _folders():
        with contextlib.suppress(OSError, StreamsimError):
            folder.mkdir(parents=True, exist_ok=True)
            with whole_file(folder / name) as draft:
                draft.write_bytes(seal(code) + code)
            return code, folder
    return code, None


def _folders() -> list[Path]:
    """Never inside the package: pip would leave its folder behind, to shadow the next install."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "streamsim")]
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "streamsim")
    return [Path(sys.prefix, "var/cache/streamsim"), *[home] * home.is_absolute()]


def _name(routine: Routine, target: str) -> str:
    given = sorted(routine.given.items())
    steps = [(name, s.__module__, s.__qualname__, s.__code__.co_firstlineno) for name, s in given]
    settings = sorted(item for item in os.environ.items() if _CODE_SETTING.match(item[0]))
    facts = [steps, target, settings, _content(".numba_config.yaml"), _numba_release()]
    words = [
        f"{routine.function.__module__}.{routine.function.__name__}",
        *dict.fromkeys(step.__module__.rpartition(".")[2] for _, step in given),
        hashlib.sha256(repr(facts).encode()).hexdigest()[:12],
    ]
    return "-".join(words) + ".bin"


def _sources(routine: Routine) -> bytes:
    """A step may stand in any module, and take its constants from yet another."""
    functions = dict.fromkeys(reached.function for reached in routine.reached())
    files = dict.fromkeys(function.__code__.co_filename for function in functions)
    constants = [
        value
        for function in functions
        for value in map(function.__globals__.get, function.__code__.co_names)
        if isinstance(value, int | float | tuple)
    ]
    facts = repr([constants, list(leaves(routine.function))]).encode()
    return b"".join([_shared_sources(), *map(_content, files), facts])


@functools.cache
def _shared_sources() -> bytes:
    files = [*sorted(_HERE.glob("*.py")), *kernel_files()]
    return hashlib.sha256(b"".join(map(_content, files))).digest()


@functools.cache
def _numba_release() -> bytes:
    """The file that names it. Importing Numba, or even importlib.metadata, takes too long."""
    spec = importlib.util.find_spec("numba")
    return _content(Path(spec.origin).with_name("_version.py")) if spec and spec.origin else b""


def _content(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
