"""Noticing that a file was rewritten during a job, when HDF5 would hand back zeros."""

from dataclasses import dataclass
from pathlib import Path

from streamsim.interface.errors import StreamsimError


@dataclass(frozen=True)
class Stamp:
    path: Path
    inode: int
    size: int
    modified: int | None
    """None for a file that its writer may append to."""

    @staticmethod
    def of(path: Path, growing: bool) -> Stamp:
        status = path.stat()
        return Stamp(path, status.st_ino, status.st_size, None if growing else status.st_mtime_ns)

    def check(self) -> None:
        try:
            now = Stamp.of(self.path, self.modified is None)
        except OSError:
            raise StreamsimError(f"{self.path}: the file was removed while it was read") from None
        has_grown = self.modified is None and now.inode == self.inode and now.size > self.size
        if now != self and not has_grown:
            raise StreamsimError(
                f"{self.path}: the file changed while it was read. Run again once it is complete"
            )
