"""Fill the cache with every kernel."""

import importlib
import os
from pathlib import Path

from streamsim.compiled import Kernel


def compile_everything() -> tuple[int, str | None]:
    """The number of kernels, and the folder under which they are cached, if there is one."""
    package = Path(__file__).parent
    files = package.rglob("*kernels.py")
    names = (".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files)
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    kernels = {member for member in members if isinstance(member, Kernel)}
    folders = [kernel.load().stats.cache_path for kernel in kernels]  # type: ignore[attr-defined]
    return len(kernels), os.path.commonpath(folders) if folders and all(folders) else None
