"""Opening an HDF5 file, or saying plainly why that failed."""

import contextlib
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py

from streamsim.interface.errors import DataError, StreamsimError, suggestion
from streamsim.tables.columns.workspace import Workspace

H5PY_ERRORS = (OSError, RuntimeError, KeyError, TypeError, ValueError)
"""What h5py raises for a damaged file depends on which part of HDF5 noticed."""
_METADATA_BYTES = 2**17
_IMPORTABLE = re.compile(r"(\.(csv|tsv|txt|gz|zip|parquet|pq))+$", re.IGNORECASE)


@dataclass(eq=False)
class FileHandle:
    """The way to a file from any thread or process."""

    path: Path
    growing: bool = False
    """Whether a writer has it open in SWMR mode."""
    borrowed: h5py.File | None = None
    """The caller's own open file, which is never closed here."""

    @staticmethod
    def borrow(file: h5py.File) -> FileHandle:
        return FileHandle(location(file) or Path(file.filename).absolute(), file.swmr_mode, file)

    def open(self, workspace: Workspace) -> h5py.File:
        if self.borrowed is not None and not self.borrowed:
            raise DataError("the file was closed while it was read")
        return self.borrowed or workspace.hold(self, self._open)

    def _open(self) -> h5py.File:
        try:
            return h5py.File(self.path, "r", swmr=self.growing)
        except H5PY_ERRORS as error:
            if self.growing or not re.search("already open for write|SWMR", str(error)):
                raise DataError(_why_unopened(self.path, error)) from None
        self.growing = True
        return self._open()

    def __getstate__(self) -> dict[str, Any]:
        if self.borrowed is not None and not (self.borrowed and location(self.borrowed)):
            raise StreamsimError(
                f"{self.path}: this path does not lead to the open file, so workers cannot read it"
            )
        return vars(self) | {"borrowed": None}


def location(file: h5py.File) -> Path | None:
    """Where an open file lies now. Its name may lead to another since a rename or a chdir."""
    named = Path(file.filename).absolute()
    if file.driver != "sec2":
        return named if file.driver not in ("core", "fileobj") and named.is_file() else None
    descriptor = file.id.get_vfd_handle()
    with contextlib.suppress(OSError):
        if os.path.samestat(os.fstat(descriptor), named.stat()):
            return named
    with contextlib.suppress(OSError):
        moved = Path(f"/proc/self/fd/{descriptor}").resolve(strict=True)
        return moved if os.path.samestat(os.fstat(descriptor), moved.stat()) else None
    return None


def shrink_index_cache(file: h5py.File) -> None:
    """An index of many chunks takes ten times the room in memory that HDF5 counts for it."""
    config = file.id.get_mdc_config()
    config.set_initial_size = True
    config.initial_size = config.min_size = config.max_size = _METADATA_BYTES
    file.id.set_mdc_config(config)


def find_file(typed: str | os.PathLike[str]) -> FileHandle:
    path = Path(typed).expanduser()
    try:
        if not path.exists():
            others = os.listdir(path.parent) if path.parent.is_dir() else []
            raise DataError(f"no such file.{suggestion(path.name, others)}".rstrip("."))
        if not path.is_file():
            raise DataError("this is a folder" if path.is_dir() else "this is not a regular file")
        if _IMPORTABLE.search(path.name) and not h5py.is_hdf5(path):
            raise DataError(f"not an HDF5 file. Convert it first: {_import_command(path)}")
    except OSError as error:
        raise DataError(f"cannot open the file: {error.strerror or one_line(error)}") from None
    return FileHandle(path.absolute())


def command_word(path: str | os.PathLike[str]) -> str:
    """A path as it must be typed in a shell."""
    text = os.fspath(path)
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def _import_command(path: Path) -> str:
    stem = _IMPORTABLE.sub("", path.name)
    out = path.with_name(f"{path.stem}_imported.h5" if stem == path.name else f"{stem}.h5")
    return f"streamsim import {command_word(path)} {command_word(out)}"


def _why_unopened(path: Path, error: Exception) -> str:
    message = one_line(error)
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"cannot open the file: {os.strerror(error.errno or 0).lower()}"
    if "unable to lock" in message.lower() or "already open for write" in message:
        return (
            "the file is locked: a program has it open for writing, or ended without closing it. "
            "Close it there, or have the writer use SWMR mode"
        )
    if "truncated file" in message:
        return "the file is truncated: it is shorter than its header says. Copy or write it again"
    if "signature not found" not in message:
        return f"the file is corrupt: {message}"
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        return "the file is empty"
    if start.startswith(b"MATLAB"):
        return "not an HDF5 file, but an older MAT-file. In MATLAB, save it with -v7.3"
    if start.startswith(b"CDF"):
        return "not an HDF5 file, but classic netCDF. Convert it with nccopy -k nc4"
    return f"not an HDF5 file. If it is CSV, TSV or Parquet, run: {_import_command(path)}"
