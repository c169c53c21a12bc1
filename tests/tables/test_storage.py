"""Every way to store a dataset gives the same rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamsim.sources import walker
from streamsim.tables.hdf5 import chunks, kernels, slabs

CHECKED = {"compression": "gzip", "shuffle": True, "fletcher32": True}
STORAGE = {
    "contiguous": {},
    "float32": {"dtype": "f4"},
    "big-endian": {"dtype": ">f8"},
    "row chunks": {"chunks": (600, 5)},
    "column chunks": {"chunks": (3000, 1)},
    "tiny chunks": {"chunks": (2, 3)},
    "tiny gzip": {"chunks": (16, 5), "compression": "gzip"},
    "gzip": {"chunks": (650, 5), "compression": "gzip"},
    "checked": {"chunks": (650, 2), **CHECKED},
    "checked float32": {"chunks": (1100, 2), "dtype": "f4", **CHECKED},
    "lzf": {"chunks": (650, 5), "compression": "lzf"},
    "zstd": {"chunks": (650, 3), **hdf5plugin.Zstd()},
}


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("storage", STORAGE)
def test_slices_and_scattered_rows(storage, transposed, xy, write, read, opened, monkeypatch):
    monkeypatch.setattr(slabs, "_BATCH_BYTES", 20_000)
    (x, y), options = xy, dict(STORAGE[storage])
    if transposed and "chunks" in options:
        options["chunks"] = options["chunks"][::-1]
    path = write({"X": x.T} if transposed else {"X": x, "y": y}, **options)
    arrays = {"y": y} if transposed else {}
    choice = {"arrays": arrays, "rows_axis": int(transposed)}
    block, _ = read(path, **choice)
    assert_array_equal(np.c_[block.x, block.y], np.c_[x, y])
    source = opened(path, x="4,0,1", **choice)
    for count in (0, 1, 9, 2000):
        rows = np.sort(np.random.default_rng(count).integers(0, 3000, count))
        block = source.read(rows)
        assert_array_equal(
            np.c_[block.row, block.x, block.y], np.c_[rows, x[rows][:, [4, 0, 1]], y[rows]]
        )


def test_evenly_spaced_columns_are_a_view_of_the_read_buffer(xy, write, opened):
    source = opened(write({"data": xy[0]}), x="0,2,4", y=1)
    block = source.read(slice(5, 50))
    assert block.x.strides == (40, 16)
    assert_array_equal(block.x, xy[0][5:50, ::2])


@pytest.mark.parametrize("storage", ["contiguous", "checked", "zstd"])
def test_threads_read_a_pickled_source(storage, xy, write, opened):
    path = write(dict(zip("Xy", xy, strict=True)), **STORAGE[storage])
    with pickle.loads(pickle.dumps(opened(path))) as source, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda at: source.read(slice(at, at + 50)).x.copy(), range(0, 3000, 50))
        assert_array_equal(np.concatenate(list(parts)), xy[0])


def test_only_needed_chunks_are_decoded_and_each_once(xy, write, opened, monkeypatch):
    decoded, undo = [], chunks.undo
    monkeypatch.setattr(chunks, "undo", lambda *given: decoded.append(1) or undo(*given))
    monkeypatch.setattr(slabs.SlabReader, "slab", None)  # HDF5 must not be needed
    source = opened(write({"data": xy[0]}, chunks=(600, 2), **CHECKED), x="0", y=1)
    assert source.chunk_rows == 600
    source.read(np.array([3, 4, 2999]))
    assert len(decoded) == 2
    for start in range(0, 1200, 100):
        source.read(slice(start, start + 100))
    assert len(decoded) == 4


def test_a_chunk_that_skipped_its_filter(xy, write, read):
    path = write({"X": xy[0], "y": xy[1]}, chunks=(600, 5), compression="gzip")
    with h5py.File(path, "r+") as file:
        file["X"].id.write_direct_chunk((600, 0), np.ones((600, 5)).tobytes(), filter_mask=1)
    assert (read(path)[0].x[600:1200] == 1).all()


def test_wide_rows_are_read_in_pieces(xy, write, read, monkeypatch):
    monkeypatch.setattr(walker, "_PIECE_BYTES", 4000)
    assert_array_equal(read(write({"X": xy[0], "y": xy[1]}))[0].x, xy[0])


@pytest.mark.parametrize("item_bytes", [1, 3, 4, 8])
def test_unshuffle_against_numpy(item_bytes):
    data = np.random.default_rng(1).integers(0, 256, 5000 * item_bytes, np.uint8)
    out = np.empty_like(data)
    kernels.unshuffle(data.reshape(-1, item_bytes).T.ravel(), item_bytes, out)
    assert_array_equal(out, data)


@pytest.mark.parametrize("size", [1, 2, 4097, 20_000])
def test_fletcher_sums_against_numpy(size):
    data = np.random.default_rng(2).integers(0, 256, size, np.uint8)
    words = np.frombuffer(data.tobytes() + bytes(size % 2), ">u2").astype(np.int64)
    assert divmod(kernels.fletcher32(data), 2**16) == (
        words.cumsum().sum() % 65535,
        words.sum() % 65535,
    )


def test_links_lead_to_the_other_file(xy, write, opened):
    home, path = write({"X": xy[0]}, "home.h5"), write({"decoy": -xy[0], "raw/y": xy[1]})
    with h5py.File(path, "r+") as file:
        file["X"], file["y"] = h5py.ExternalLink("home.h5", "/X"), h5py.SoftLink("/raw/y")
    source = opened(path)
    assert_array_equal(source.read(slice(0, 3000)).x, xy[0])
    assert set(source.paths) == {home, path}
