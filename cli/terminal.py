"""Progress bars and notices on standard error, shown only on a terminal."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from streamsim.progress import Progress, silent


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


@contextlib.contextmanager
def progress_bars(compiles: bool = True) -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    with (
        contextlib.closing(_Bars()) as bars,
        _compile_notice() if compiles else contextlib.nullcontext(),
    ):
        yield bars


def _compile_notice() -> Any:
    from numba.core import event
    from tqdm import tqdm

    class Notice(event.Listener):
        shown = False

        def on_start(self, event: Any) -> None:
            if not self.shown:
                self.shown = True
                tqdm.write(
                    "Compiling kernels; later runs load them from the cache.", file=sys.stderr
                )

        def on_end(self, event: Any) -> None:
            pass

    return event.install_listener("numba:compile", Notice())
