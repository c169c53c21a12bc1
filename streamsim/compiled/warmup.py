"""Fill the cache with every kernel."""

import importlib
from collections.abc import Iterable
from pathlib import Path

from streamsim.compiled.cache import kernel_files
from streamsim.compiled.kernel import Kernel
from streamsim.interface.errors import StreamsimError


def every_kernel() -> set[Kernel]:
    """A module's `variants()` lists specialisations, which take the place of their kernel."""
    root = Path(__file__).parents[2]
    names = (".".join(file.relative_to(root).with_suffix("").parts) for file in kernel_files())
    modules = [vars(importlib.import_module(name)) for name in names]
    variants = {variant for module in modules for variant in module.get("variants", list)()}
    templates = {variant.routine.function for variant in variants}
    kernels = {item for module in modules for item in module.values() if isinstance(item, Kernel)}
    return variants | {k for k in kernels if k.routine.given or k.routine.function not in templates}


def compile_everything(more: Iterable[Kernel] = ()) -> list[Path | None]:
    """The folder in which each kernel is cached, if there is one."""
    kernels = every_kernel().union(more)
    for kernel in kernels:
        kernel.load()
        if kernel.uncompiled:
            raise StreamsimError(f"there is no machine code to cache: {kernel.uncompiled}")
    return [kernel.cached_in for kernel in kernels]
