"""A file, an archive's one member or standard input, opened as text."""

import contextlib
import gzip
import io
import os
import select
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from streamsim.interface.errors import DataError
from streamsim.system.interrupts import raise_if_interrupted

STANDARD_INPUT = "-"
PARQUET = b"PAR1\x15"
_NOT_TEXT = {
    b"\x89HDF": "it is HDF5 already. Give fit the file's name",
    PARQUET: "it is Parquet, which import reads from a plain file only",
    b"PK\x03\x04": "it is a workbook or an archive. Save it as CSV, or import it as a .zip",
    b"\xd0\xcf\x11\xe0": "it is a workbook. Save it as CSV",
    b"\x1f\x8b": "it is compressed with gzip. Unpack it, or import it as a .gz",
}


class _Pipe(io.RawIOBase):
    """Waits in short spells. A plain read misses a signal that came just before it began."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not select.select([self._descriptor], [], [], 0.1)[0]:
            raise_if_interrupted()
        return os.readv(self._descriptor, [buffer])


@contextlib.contextmanager
def open_text(path: str, encoding: str) -> Iterator[TextIO]:
    with _open_bytes(path) as stream:
        for signature, cause in _NOT_TEXT.items():
            if stream.peek(len(signature)).startswith(signature):
                raise DataError(cause)
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text


@contextlib.contextmanager
def _open_bytes(path: str) -> Iterator[Any]:
    extension = Path(path).suffix.lower()
    if path == STANDARD_INPUT:
        if sys.stdin is None:
            raise DataError("it is closed. Pipe a table in, or name a file")
        yield io.BufferedReader(_Pipe(sys.stdin.fileno()))
    elif extension == ".zip":
        with zipfile.ZipFile(path) as archive, archive.open(_only_member(archive)) as member:
            yield member
    else:
        with gzip.open(path) if extension == ".gz" else open(path, "rb") as file:
            yield file


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    # macOS adds hidden files of its own.
    members = [m for m in archive.infolist() if not m.is_dir() and Path(m.filename).name[0] != "."]
    if len(members) != 1:
        raise DataError(f"it holds {len(members)} files, not one. Unpack it and name the tables")
    if members[0].flag_bits & 1:
        raise DataError("it is encrypted. Unpack it first")
    return members[0]
