"""Fill the cache with every kernel."""

import importlib
from pathlib import Path

from streamsim.compiled.cache import kernel_files
from streamsim.compiled.kernel import Kernel


def compile_everything() -> list[Path | None]:
    """The folder in which each kernel is cached, if there is one."""
    root = Path(__file__).parents[2]
    names = (".".join(file.relative_to(root).with_suffix("").parts) for file in kernel_files())
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    kernels = {member for member in members if isinstance(member, Kernel)}
    for kernel in kernels:
        kernel.load()
    return [kernel.cached_in for kernel in kernels]
