"""The memory and the cores that this process may use, inside any container or job's limits."""

import contextlib
import ctypes
import functools
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")
_M_ARENA_MAX = -8
# A limit and the use that counts against it, in cgroup v2 and then v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current"),
    ("memory.high", "memory.current"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def available_bytes() -> int:
    """How much more this process can take without being swapped out, refused or killed."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_memory_rooms(_ROOT)]
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        rooms.append(addresses - psutil.Process().memory_info().vms)
    return max(int(min(rooms)), 0)


def core_count() -> int:
    """The cores that this process may run on, or as many as its CPU quota keeps busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_cpu_quotas(_ROOT)])


def spare_addresses() -> None:
    """Under `ulimit -v`, keep the allocators from reserving what they will never use.

    glibc takes 64 MB of addresses for each thread, and Arrow's own allocator as many as it can.
    """
    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        with contextlib.suppress(AttributeError):  # another C library
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _memory_rooms(root: Path) -> Iterator[int]:
    for group in _groups(root, "memory"):
        stat = dict(line.partition(" ")[::2] for line in _lines(group / "memory.stat"))
        # Cached files count as use, but give way. In v1 only the totals include child groups.
        names = ("active_file", "inactive_file")
        cached = sum(int(stat.get(f"total_{name}", stat.get(name, 0))) for name in names)
        for limit, use in _MEMORY_FILES:
            for most in _numbers(group / limit):
                yield most - max(sum(_numbers(group / use)) - cached, 0)


@functools.cache
def _cpu_quotas(root: Path) -> list[int]:
    quotas = []
    for group in _groups(root, "cpu"):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        found = [number for name in names for number in _numbers(group / name)]
        if len(found) == 2:  # without a quota there is only the period
            quotas.append(math.ceil(found[0] / found[1]))
    return quotas


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control groups, and of all above them that it can see."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for top, folder in _mounts(root, controller if controllers else None):
            # A container mounts its own group alone, which the line may name as the host does.
            with contextlib.suppress(ValueError):
                below = PurePosixPath(group).relative_to(top)
                yield from (folder / level for level in (below, *below.parents))


def _mounts(root: Path, controller: str | None) -> Iterator[tuple[str, Path]]:
    """The top group and the folder of each mount of a v1 controller, or, for None, of v2."""
    for line in _lines(root / "proc/self/mountinfo"):
        place, _, system = (part.split(" ") for part in line.partition(" - "))
        is_v1 = system[0] == "cgroup" and controller in system[-1].split(",")
        if is_v1 or (system[0] == "cgroup2" and controller is None):
            yield place[3].replace("\\134", "\\"), root / place[4].lstrip("/")


def _numbers(path: Path) -> list[int]:
    """Neither "max" nor -1, which mean no limit."""
    return [int(word) for line in _lines(path) for word in line.split() if word.isdigit()]


def _lines(path: Path) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []
