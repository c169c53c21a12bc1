"""Where a command's job runs, and what its process takes of a memory budget."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from streamsim.interface.errors import StreamsimError, import_extra

from .terminal import progress_bars

if TYPE_CHECKING:
    from streamsim.passes.job import Setting

# The interpreter, NumPy, h5py and the kernels' loader; --memory covers them too.
_PROCESS_BYTES = 110 * 2**20


@contextlib.contextmanager
def job_setting(scheduler: str | None = None, **outputs: Path | None) -> Iterator[Setting]:
    from streamsim.passes.job import Setting
    from streamsim.passes.memory import Outputs

    with contextlib.ExitStack() as stack:
        client = None
        if scheduler:
            distributed = import_extra("distributed", "dask")
            try:
                client = stack.enter_context(distributed.Client(scheduler, timeout=10))
            except (OSError, ValueError) as error:
                raise StreamsimError(
                    f"cannot reach the Dask scheduler at {scheduler}: {error}"
                ) from None
        yield Setting(
            stack.enter_context(progress_bars()), _PROCESS_BYTES, client, Outputs(**outputs)
        )
    if any(outputs.values()):
        return_freed_memory()


def return_freed_memory() -> None:
    """glibc keeps freed arrays for reuse, where libraries and Python's objects cannot use them."""
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
