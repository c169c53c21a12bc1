"""Finding values that were never written, which HDF5 would hand back as if they were data."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import h5py

from streamsim.interface.errors import DataError
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.files import H5PY_ERRORS, FileHandle

_DEEPEST_NESTING = 8


def first_unwritten(dataset: h5py.Dataset, axis: int, rows: range) -> int | None:
    """The first of the rows that lacks storage."""
    if not rows or not dataset.size or dataset.external:
        return None
    if dataset.is_virtual:
        return _first_unmapped(dataset, axis, rows)
    if dataset.chunks is None:
        return None if dataset.id.get_storage_size() else rows.start
    grid = [range(0, size, step) for size, step in zip(dataset.shape, dataset.chunks, strict=True)]
    if dataset.id.get_num_chunks() >= math.prod(map(len, grid)):
        return None
    step = dataset.chunks[axis]
    for row in range(rows.start - rows.start % step, rows.stop, step):
        grid[axis] = range(row, row + 1)
        if not all(_is_stored(dataset, corner) for corner in itertools.product(*grid)):
            return max(row, rows.start)
    return None


def _is_stored(dataset: h5py.Dataset, corner: tuple[int, ...]) -> bool:
    # get_chunk_info walks the whole index on each call. This looks one chunk up and reads nothing.
    try:
        dataset.id.read_direct_chunk(corner, out=bytearray(1))
    except ValueError:  # the chunk is larger than the buffer, so it exists
        return True
    except H5PY_ERRORS:
        return False
    return True


def _first_unmapped(dataset: h5py.Dataset, axis: int, rows: range) -> int | None:
    space = dataset.id.get_space()
    corner, extent = [0] * dataset.ndim, list(dataset.shape)
    corner[axis], extent[axis] = rows.start, len(rows)
    space.select_hyperslab(tuple(corner), tuple(extent))
    for mapping in dataset.virtual_sources():
        if mapping.vspace.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
            return None
        if _is_unlimited(mapping.vspace):  # HDF5 sizes the dataset by what its sources hold
            return None
        space.modify_select(mapping.vspace, h5py.h5s.SELECT_NOTB)
        if not space.get_select_npoints():
            return None
    return int(space.get_select_bounds()[0][axis])


def _is_unlimited(space: h5py.h5s.SpaceID) -> bool:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    return any(h5py.h5s.UNLIMITED in part for part in space.get_regular_hyperslab())


def virtual_sources(dataset: h5py.Dataset, path: str, depth: int = 0) -> Iterator[h5py.Dataset]:
    """The datasets behind a virtual one, each open until the next. An absent one is refused."""
    if depth > _DEEPEST_NESTING:
        raise DataError(f"the virtual dataset {path} is its own source")
    home = Path(dataset.file.filename).absolute()
    for mapping in dataset.virtual_sources() if dataset.is_virtual else ():
        if "%b" in mapping.file_name + mapping.dset_name:  # a pattern, which ends at its first gap
            continue
        name = mapping.file_name.replace("%%", "%")
        problem = f"the virtual dataset {path} cannot be read: its source file {name}"
        found = home if name == "." else _locate(name, home)
        if found is None:
            raise DataError(f"{problem} is missing")
        with Workspace() as workspace:
            try:
                file = dataset.file if name == "." else FileHandle(found).open(workspace)
            except DataError as error:
                raise DataError(f"{problem}: {error}") from None
            source = file.get(mapping.dset_name.replace("%%", "%"))
            if not isinstance(source, h5py.Dataset):
                raise DataError(f"{problem} has no dataset {mapping.dset_name}")
            if _is_short(source, mapping):
                raise DataError(f"{problem} holds less of {mapping.dset_name} than is mapped")
            yield source
            yield from virtual_sources(source, path, depth + 1)


def _locate(name: str, home: Path) -> Path | None:
    """Looks where HDF5 looks, in its order."""
    typed = Path(name)
    rest = Path(typed.name) if typed.is_absolute() else typed
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(home.parent))
    folders = [Path(prefix) for prefix in prefixes.split(os.pathsep) if prefix]
    folders += [home.parent, Path(), home.resolve().parent]
    places = [typed] * typed.is_absolute() + [Path(folder, rest) for folder in folders]
    return next((place.absolute() for place in places if place.is_file()), None)


def _is_short(source: h5py.Dataset, mapping: h5py._hl.vds.VDSmap) -> bool:
    if _is_unlimited(mapping.vspace):
        return False
    if mapping.src_space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return bool(source.size < mapping.vspace.get_select_npoints())
    last = mapping.src_space.get_select_bounds()[1]
    return len(last) != source.ndim or any(map(int.__ge__, last, source.shape))


def external_files(dataset: h5py.Dataset, path: str) -> Iterator[Path]:
    """The raw files that hold a dataset's values. HDF5 pads a short one with zeros."""
    left = dataset.nbytes
    for name, offset, size in dataset.external or ():
        file, needed = Path(name).absolute(), min(size, left)
        if not file.is_file() or file.stat().st_size < offset + needed:
            raise DataError(f"{path} is stored in {name}, which is missing or truncated")
        left -= needed
        yield file
