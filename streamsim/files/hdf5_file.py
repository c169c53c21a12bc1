"""The one way to write an HDF5 file.

HDF5 does not recover from a failed write: the file can no longer be closed, and the process
crashes later. So it never learns of one. It writes through an object that notes the failure,
which is raised once HDF5 has returned.
"""

import atexit
import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py

from streamsim.system.interrupts import deferred_interrupts

_open_files: dict[int, NewHdf5File] = {}


class NewHdf5File(h5py.File):
    """Every change to it belongs inside `with file.changing()`."""

    def __init__(self, path: Path, **options: Any) -> None:
        self._disk = _ForgivingFile(path)
        with deferred_interrupts():
            super().__init__(self._disk, "w", **options)
            _open_files[id(self)] = self

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        with deferred_interrupts():  # to HDF5, an interrupted write is a failed one
            yield
        if self._disk.failure:
            raise self._disk.failure

    def close(self) -> None:
        with self.changing(), self._disk:
            _open_files.pop(id(self), None)
            super().close()


@atexit.register
def _close_abandoned_files() -> None:
    """HDF5 would do so after Python has gone, and crash. An interrupt can leave one open."""
    for file in list(_open_files.values()):
        with contextlib.suppress(OSError):
            file.close()


class _ForgivingFile(io.FileIO):
    """What cannot be written is held in memory, since HDF5 may read it back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        start, view, done = self.tell(), memoryview(data), 0
        with self._noting_failure():
            while done < len(view) and not self.failure:
                done += os.pwrite(self.fileno(), view[done:], start + done)
        if self.failure:
            self._unwritten.append((start, bytes(view)))
        self.seek(start + len(view))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        found = super().readinto(view) or 0
        view[found:] = bytes(len(view) - found)
        for at, data in self._unwritten:
            first, stop = max(at, start), min(at + len(data), start + len(view))
            if first < stop:
                view[first - start : stop - start] = data[first - at : stop - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_failure():
            super().truncate(size)
        return size or 0

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = self.failure or OSError(error.errno, error.strerror, str(self.name))
