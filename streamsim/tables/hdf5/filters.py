"""A dataset's filters: their names, whether HDF5 has them, and undoing the common ones."""

import importlib
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5z

from streamsim.interface.errors import DataError
from streamsim.tables.columns.cells import label_of
from streamsim.tables.hdf5 import kernels

_NAMES = {
    h5z.FILTER_DEFLATE: "gzip",
    305: "LZO",
    307: "bzip2",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32015: "zstd",
    32026: "blosc2",
}
_CHECKSUM_BYTES = 4


class Filter(NamedTuple):
    code: int
    name: str
    settings: tuple[int, ...]


def filters_of(dataset: h5py.Dataset) -> tuple[Filter, ...]:
    """In the order in which they were applied."""
    properties = dataset.id.get_create_plist()
    stored = map(properties.get_filter, range(properties.get_nfilters()))
    return tuple(
        Filter(code, _NAMES.get(code) or label_of(name) or f"number {code}", settings)
        for code, _, settings, name in stored
    )


def require_filters(filters: tuple[Filter, ...], path: str) -> None:
    for code, name, _ in filters:
        if not h5z.filter_avail(code):
            importlib.import_module("hdf5plugin")  # only now, as it is slow to load
        if not h5z.filter_avail(code):
            raise DataError(
                f"{path} needs the filter {name}, which h5py and hdf5plugin lack. "
                "Write it again with gzip, with the program that made it"
            )


def can_undo(filters: tuple[Filter, ...], compiled: bool) -> bool:
    codes = {one.code for one in filters}
    known = {h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32} if compiled else set()
    # HDF5 may store edge chunks unfiltered, and a shuffle alone could not notice that.
    return codes <= {h5z.FILTER_DEFLATE, *known} and codes != {h5z.FILTER_SHUFFLE}


def undo(filters: tuple[Filter, ...], skipped: int, stored: Any, size: int) -> np.ndarray | None:
    """A chunk's bytes, or None if they are not as expected. `skipped` is its filter mask."""
    import deflate

    data = np.frombuffer(stored, np.uint8)
    for at, (code, _, settings) in reversed(list(enumerate(filters))):
        if skipped >> at & 1:
            continue
        if code == h5z.FILTER_DEFLATE:
            try:
                inflated = deflate.zlib_decompress(data, size + _CHECKSUM_BYTES)
            except deflate.DeflateError:
                return None
            data = np.frombuffer(inflated, np.uint8)
        elif code == h5z.FILTER_SHUFFLE:
            shuffled, data = data, np.empty_like(data)
            kernels.unshuffle(shuffled, max(settings[0], 1), data)
        else:
            data, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:].tobytes()
            high, low = divmod(int.from_bytes(checksum, "little"), 2**16)
            if kernels.fletcher32(data) != high % kernels.MODULUS << 16 | low % kernels.MODULUS:
                return None
    return data if len(data) == size else None
