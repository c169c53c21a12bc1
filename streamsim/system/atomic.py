"""Output files appear whole or not at all, and never in place of an input."""

import contextlib
import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamsim.interface.errors import StreamsimError

PathLike = str | os.PathLike[str]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a path that cannot or must not be written."""
    try:
        obstacle = _obstacle(Path(path), inputs)
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        raise StreamsimError(f"{path}: cannot write here: {obstacle}. Choose another output.")


@contextlib.contextmanager
def whole_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path, with the same extension, that becomes `path` on success."""
    check_output(path, inputs)
    path = Path(path)
    target = Path(os.path.realpath(path))  # a link stays a link
    is_stream = _is_stream(path)
    folder = Path(tempfile.gettempdir()) if is_stream else target.parent
    draft = folder / f".streamsim-{secrets.token_hex(6)}{path.suffix[:16]}"
    try:
        draft.touch(exist_ok=False)
        yield draft
        if is_stream:
            with draft.open("rb") as finished, path.open("wb") as stream:
                shutil.copyfileobj(finished, stream)
        else:
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except (OSError, RuntimeError) as error:
        cause = _write_failure(error, draft)
        if cause is None:
            raise
        raise StreamsimError(f"{path}: cannot write: {cause}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_stream(path: Path) -> bool:
    """A device or a pipe: it is written to, never replaced."""
    return path.exists() and not path.is_file()


def _obstacle(path: Path, inputs: Iterable[PathLike]) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if path.exists():
        if any(os.path.exists(source) and path.samefile(source) for source in inputs):
            return "it is also an input"
        if not os.access(path, os.W_OK):
            return "it is read-only"
    if _is_stream(path):
        return None
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        return f"there is no folder {folder}"
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"the folder {folder} is not writable"
    return None


def _write_failure(error: Exception, draft: Path) -> str | None:
    """Why writing failed, or None for an error that is about something else."""
    for code in _NO_ROOM:
        # HDF5 quotes the system's error inside its own message.
        if getattr(error, "errno", None) == code or f"errno = {code}," in str(error):
            return f"the disk is full ({os.strerror(code)}). Free some space or write elsewhere."
    if isinstance(error, OSError) and str(error.filename) == str(draft):
        return error.strerror
    return None
