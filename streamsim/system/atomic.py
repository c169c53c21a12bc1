"""Files appear whole or not at all."""

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamsim.interface.errors import StreamsimError
from streamsim.system.interrupts import deferred_interrupts, kept_interrupts, raise_if_interrupted

PathLike = str | os.PathLike[str]
_DRAFT = ".streamsim-draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same extension, that becomes `path` on success."""
    path = Path(path)
    target = Path(os.path.realpath(path))  # a link stays a link
    streamed = is_stream(path)
    folder = Path(tempfile.gettempdir()) if streamed else target.parent
    draft = folder / f"{_DRAFT}{secrets.token_hex(6)}{path.suffix[:16]}"
    _clear_abandoned_drafts(folder)
    with kept_interrupts():
        descriptor = None
        try:
            with deferred_interrupts():
                descriptor = _create_locked(draft)
            yield draft
            if streamed:
                raise_if_interrupted()
                with draft.open("rb") as finished, path.open("wb") as stream:
                    shutil.copyfileobj(finished, stream)
            else:
                _replace(target, draft, descriptor)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise StreamsimError(
                    f"{path}: cannot write: the disk is full ({os.strerror(error.errno)}). "
                    "Free some space or write elsewhere."
                ) from error
            if str(error.filename) == str(draft):
                raise StreamsimError(f"{path}: cannot write: {error.strerror}") from error
            raise
        finally:
            if descriptor is not None:
                with deferred_interrupts(), contextlib.suppress(OSError):
                    os.close(descriptor)
                    draft.unlink()


def is_stream(path: Path) -> bool:
    """A device or a pipe: it is written to, never replaced."""
    return path.exists() and not path.is_file()


def _create_locked(draft: Path) -> int:
    """The lock tells that the draft's writer lives: the system drops it however a process ends."""
    while True:
        descriptor = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        with contextlib.suppress(OSError):  # where there are no locks, nothing is cleared either
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        if draft.exists():  # or it was cleared in the moment before the lock
            return descriptor
        os.close(descriptor)


def _clear_abandoned_drafts(folder: Path) -> None:
    for draft in folder.glob(f"{_DRAFT}*"):
        with contextlib.suppress(OSError), draft.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            draft.unlink()


def _replace(target: Path, draft: Path, descriptor: int) -> None:
    """Synced first, so that a power cut leaves the old file or the new one."""
    if target.exists():
        shutil.copymode(target, draft)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system syncs
            error.filename = str(draft)
            raise
    raise_if_interrupted()
    draft.replace(target)
