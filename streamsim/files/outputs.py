"""Where an output may go, and what it may replace."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamsim.files.kinds import Kind, kinds_of
from streamsim.files.labels import holds_labels
from streamsim.interface.errors import StreamsimError, import_extra
from streamsim.system.atomic import PathLike, is_stream, whole_file
from streamsim.system.interrupts import kept_interrupts

HDF5_EXTENSIONS = (".h5", ".hdf5")
PLOT_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_TABLE_EXTENSIONS = (*HDF5_EXTENSIONS, ".csv", ".parquet")
_EXTENSIONS = {
    Kind.PLOT: PLOT_EXTENSIONS,
    Kind.PREDICTION: _TABLE_EXTENSIONS,
    Kind.SAMPLE: _TABLE_EXTENSIONS,
    Kind.TABLE: HDF5_EXTENSIONS,
}


@kept_interrupts()
def check_output(
    path: PathLike, kind: Kind, inputs: Iterable[PathLike] = (), force: bool = False
) -> None:
    """Refuse, before a long job, what `output` would refuse after it."""
    extension, allowed = Path(path).suffix.lower(), _EXTENSIONS.get(kind)
    if allowed and extension not in allowed:
        raise StreamsimError(
            f"{path}: the output is {kind.value}, whose name must end in "
            f"{', '.join(allowed[:-1])} or {allowed[-1]}"
        )
    if kind is Kind.PLOT:
        import_extra("matplotlib", "plot")
    elif allowed and extension == ".parquet":
        import_extra("pyarrow.parquet", "arrow")
    try:
        refusal = _refusal(Path(path), kind, inputs, force)
    except OSError as error:
        refusal = f"cannot write here: {error.strerror}. Choose another output"
    if refusal:
        raise StreamsimError(f"{path}: {refusal}.")


@contextlib.contextmanager
def output(
    path: PathLike, kind: Kind, inputs: Iterable[PathLike] = (), force: bool = False
) -> Iterator[Path]:
    """Yield a draft that becomes `path` on success.

    It replaces only an empty file or an earlier output of its kind, unless forced; and never an
    input or a sheet that holds labels.
    """
    inputs = tuple(inputs)
    check_output(path, kind, inputs, force)
    with whole_file(path) as draft:
        yield draft
        check_output(path, kind, inputs, force)  # a file may have been put there meanwhile


def _refusal(path: Path, kind: Kind, inputs: Iterable[PathLike], force: bool) -> str | None:
    if obstacle := _obstacle(path, inputs):
        return f"cannot write here: {obstacle}. Choose another output"
    if not path.is_file() or not path.stat().st_size:
        return None
    if holds_labels(path):
        return "not overwritten, because it holds labels. Choose another output"
    if force or kind in kinds_of(path):
        return None
    return (
        f"not overwritten, because it is not {kind.value} that streamsim wrote. "
        "Choose another output, or give --force (force=True in Python)"
    )


def _obstacle(path: Path, inputs: Iterable[PathLike]) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    if is_stream(path):
        return None
    if any(_is_same(path, os.path.expanduser(source)) for source in inputs):
        return "it is also an input"
    with contextlib.suppress(OSError):
        if os.path.samestat(path.stat(), os.fstat(0)):
            return "it is also the standard input"
    folder = Path(os.path.realpath(path)).parent
    if not folder.is_dir():
        return f"there is no folder {folder}"
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"the folder {folder} is not writable"
    return None


def _is_same(path: Path, other: str) -> bool:
    try:
        return path.samefile(other)
    except OSError:
        return os.path.realpath(path) == os.path.realpath(other)
