"""Progress bars and notices on standard error, shown only on a terminal."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from streamsim.interface.progress import Progress, silent


class _Bars:
    """One bar at a time, for the stage under way."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if self._bar is None or self._bar.desc != stage or done < self._bar.n:
            from tqdm import tqdm

            self.close()
            self._bar = tqdm(desc=stage, total=total, unit=" rows", unit_scale=True, leave=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


class _CompileNotice(logging.Handler):
    """Says once what the wait is for. The library logs nothing else."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write("Compiling kernels; later runs load them from the cache.", file=sys.stderr)
        self.setLevel(logging.ERROR)


@contextlib.contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    log = logging.getLogger("streamsim")
    log.handlers = [_CompileNotice()]
    log.setLevel(logging.INFO)
    with contextlib.closing(_Bars()) as bars:
        yield bars
