"""Finding values that were never written, which HDF5 would hand back as if they were data."""

import itertools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import h5py
from h5py._hl.vds import VDSmap

from streamsim.interface.errors import DataError
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.hdf5.files import H5PY_ERRORS, FileHandle, location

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
        filled = _filled(dataset, mapping) if _is_unlimited(mapping.vspace) else mapping.vspace
        if filled.get_select_npoints():
            space.modify_select(filled, h5py.h5s.SELECT_NOTB)
        if not space.get_select_npoints():
            return None
    return int(space.get_select_bounds()[0][axis])


def _filled(dataset: h5py.Dataset, mapping: VDSmap) -> h5py.h5s.SpaceID:
    """What an unlimited mapping's sources hold. HDF5 pads all of them to the longest."""
    start, stride, count, block = map(list, mapping.vspace.get_regular_hyperslab())
    axis, held = _unlimited_axis(mapping.vspace), 0
    for source in _sources(dataset, mapping, dataset.name):
        held += block[axis] if _is_pattern(mapping) else _steps(mapping.src_space, source.shape)
    blocks, rest = divmod(held, block[axis])
    space = dataset.id.get_space()
    space.select_none()
    for repeats, length in ((blocks, block[axis]), (1, rest)):
        count[axis], block[axis] = repeats, length
        if repeats and length:
            slab = (tuple(part) for part in (start, count, stride, block))
            space.select_hyperslab(*slab, op=h5py.h5s.SELECT_OR)
        start[axis] += blocks * stride[axis]
    return space


def _steps(space: h5py.h5s.SpaceID, shape: tuple[int, ...]) -> int:
    """How many positions along its unlimited axis a selection finds in this shape."""
    axis = _unlimited_axis(space)
    start, stride, _, block = (part[axis] for part in space.get_regular_hyperslab())
    length = max(shape[axis] - start, 0)
    whole, rest = (0, length) if block == h5py.h5s.UNLIMITED else divmod(length, stride)
    return int(whole * block + min(rest, block))


def _unlimited_axis(space: h5py.h5s.SpaceID) -> int:
    axes = zip(*space.get_regular_hyperslab(), strict=True)
    return next(at for at, parts in enumerate(axes) if h5py.h5s.UNLIMITED in parts)


def _is_pattern(mapping: VDSmap) -> bool:
    return "%b" in f"{mapping.file_name} {mapping.dset_name}".replace("%%", "")


def _is_unlimited(space: h5py.h5s.SpaceID) -> bool:
    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return False
    return any(h5py.h5s.UNLIMITED in part for part in space.get_regular_hyperslab())


def virtual_sources(dataset: h5py.Dataset, path: str, depth: int = 0) -> Iterator[h5py.Dataset]:
    """The datasets behind a virtual one, each open until the next. An absent one is refused."""
    if depth > _DEEPEST_NESTING:
        raise DataError(f"the virtual dataset {path} is its own source")
    for mapping in dataset.virtual_sources() if dataset.is_virtual else ():
        for source in _sources(dataset, mapping, path):
            yield source
            yield from virtual_sources(source, path, depth + 1)


def _sources(dataset: h5py.Dataset, mapping: VDSmap, path: str) -> Iterator[h5py.Dataset]:
    """A mapping's one source, or those that its pattern numbers, up to the first gap."""
    home = location(dataset.file) or Path(dataset.file.filename).absolute()
    is_pattern = _is_pattern(mapping)
    for number in itertools.count() if is_pattern else [0]:
        name, key = (
            "%".join(piece.replace("%b", str(number)) for piece in typed.split("%%"))
            for typed in (mapping.file_name, mapping.dset_name)
        )
        problem = f"the virtual dataset {path} cannot be read: its source file {name}"
        found = home if name == "." else _locate(name, home)
        with Workspace() as workspace:
            try:
                file = dataset.file if name == "." else found and FileHandle(found).open(workspace)
            except DataError as error:
                raise DataError(f"{problem}: {error}") from None
            source = file.get(key) if file else None
            if not isinstance(source, h5py.Dataset):
                if is_pattern:
                    return
                raise DataError(f"{problem} " + (f"has no dataset {key}" if file else "is missing"))
            if _is_short(source, mapping):
                raise DataError(f"{problem} holds less of {key} than is mapped")
            yield source


def _locate(name: str, home: Path) -> Path | None:
    """Looks where HDF5 looks, in its order."""
    typed = Path(name)
    rest = Path(typed.name) if typed.is_absolute() else typed
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(home.parent))
    folders = [Path(prefix) for prefix in prefixes.split(os.pathsep) if prefix]
    folders += [home.parent, Path(), home.resolve().parent]
    places = [typed] * typed.is_absolute() + [Path(folder, rest) for folder in folders]
    return next((place.absolute() for place in places if place.is_file()), None)


def _is_short(source: h5py.Dataset, mapping: VDSmap) -> bool:
    if _is_unlimited(mapping.src_space):
        return False
    if mapping.src_space.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        if _is_pattern(mapping):
            return bool(source.size < math.prod(mapping.vspace.get_regular_hyperslab()[3]))
        return bool(source.size < mapping.vspace.get_select_npoints())
    last = mapping.src_space.get_select_bounds()[1]
    return len(last) != source.ndim or any(map(int.__ge__, last, source.shape, strict=False))


def external_files(dataset: h5py.Dataset, path: str) -> Iterator[Path]:
    """The raw files that hold a dataset's values. HDF5 pads a short one with zeros."""
    left = dataset.nbytes
    for name, offset, size in dataset.external or ():
        file, needed = Path(name).absolute(), min(size, left)
        if not file.is_file() or file.stat().st_size < offset + needed:
            raise DataError(f"{path} is stored in {name}, which is missing or truncated")
        left -= needed
        yield file
