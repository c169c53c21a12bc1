"""Timing whole processes, interleaved, so that the machine's moods fall on all alike."""

import compileall
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_SLOW_SECONDS, _LIMIT_SECONDS = 8.0, 300

# A child's peak memory starts from its parent's, so a small launcher stands between.
LAUNCHER = f"""
import json, os, signal, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm({_LIMIT_SECONDS})
_, status, usage = os.wait4(child, 0)
wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print(json.dumps([status, wall, cpu, usage.ru_maxrss / 1024]))
"""


class Run(NamedTuple):
    failed: int
    wall: float
    cpu: float
    megabytes: float
    output: dict[str, Any]

    def seconds(self, *stages: str) -> float:
        """As the process itself reported them, so without its start-up."""
        return float(
            sum(self.output["seconds"][stage] for stage in stages or self.output["seconds"])
        )


def ours(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("streamsim")), *map(str, arguments)]


def peer(name: str, model: str, path: Path) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name("peers.py")), name, model, str(path)]


def script(code: str) -> list[str]:
    return [sys.executable, "-c", code]


def prepare() -> None:
    """Bytecode and kernels, as an installed copy has them after its first run."""
    for package in ("streamsim", "cli"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    run(ours("warmup"))


def run(command: Sequence[str]) -> Run:
    done = subprocess.run(
        [sys.executable, "-Sc", LAUNCHER, *command], capture_output=True, text=True, check=True
    )
    *lines, usage = done.stdout.splitlines()
    output = {}
    with contextlib.suppress(ValueError, IndexError):
        output = json.loads(lines[-1])
    result = Run(*json.loads(usage), output)  # type: ignore[call-arg]
    print(
        f"{result.wall:7.2f} s {result.megabytes:6.0f} MB  {' '.join(command[1:])[-110:]!r}",
        done.stderr[-300:] * bool(result.failed),
        flush=True,
    )
    return result


def race(
    commands: Mapping[str, Sequence[str]],
    cold: Path | None = None,
    warm: Path | None = None,
    repeats: int = 3,
) -> dict[str, Run]:
    """Each command's median run. One that is slow runs only once."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            if not runs[name] or min(one.wall for one in runs[name]) < _SLOW_SECONDS:
                if cold:
                    _evict(cold)
                if warm:
                    _read_through(warm)
                runs[name].append(run(command))
    return {
        name: sorted(each, key=lambda one: one.wall)[(len(each) - 1) // 2]
        for name, each in runs.items()
    }


def _evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_through(path: Path) -> None:
    """A peer that fills the memory pushes the file out of the cache, and so does a pause."""
    buffer = bytearray(2**22)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
