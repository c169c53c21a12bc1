"""Damaged, unfinished and changing files are refused, never read as zeros."""

import os
import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamsim.interface.errors import StreamsimError

WRITER = """
import sys, h5py
with h5py.File(sys.argv[1], "w", libver="latest") as file:
    for name, rows in (("a", 12), ("y", 10)):
        file.create_dataset(name, data=range(rows), dtype="f8", maxshape=(None,), chunks=(1024,))
    if sys.argv[2] == "swmr":
        file.swmr_mode = True
    file.flush()
    print(flush=True)
    for line in sys.stdin:
        file["y"].resize((5000,))
        file["y"][10:] = 1
        file.flush()
        print(flush=True)
"""


def test_files_that_are_no_tables(xy, write, refused, tmp_path):
    path = write({"X": xy[0], "y": xy[1]})
    refused('no such file. Did you mean "t.h5"', tmp_path / "tt.h5")
    refused("folder", tmp_path)
    for content, cause in (
        (path.read_bytes()[:9000], "truncated"),
        (b"", "empty"),
        (b"a,b", "not an HDF5"),
    ):
        path.write_bytes(content)
        refused(f"t.h5: .*{cause}", path)
    (tmp_path / "my data.csv.gz").write_bytes(b"x")
    refused("streamsim import '.*my data.csv.gz' '.*my data.h5'", tmp_path / "my data.csv.gz")


def test_shapes_that_are_no_tables(xy, write, refused):
    x, y = xy
    refused("/X has 3,000 rows, /y has 2,999", write({"X": x, "y": y[1:]}))
    refused("/b has 2,999", write({"a": y, "b": y[1:], "y": y}))
    refused("no rows", write({"X": x[:0], "y": y[:0]}))
    refused("/X has 3 dimensions", write({"X": x[:, :4].reshape(-1, 2, 2), "y": y}))


@pytest.mark.parametrize("options", [{"fletcher32": True}, {"compression": "gzip"}])
def test_a_corrupt_chunk(options, xy, write, refused):
    path = write({"X": xy[0], "y": xy[1]}, chunks=(600, 5), **options)
    with h5py.File(path) as file:
        at = file["X"].id.get_chunk_info(2).byte_offset + 60
    content = bytearray(path.read_bytes())
    content[at] ^= 0x10
    path.write_bytes(content)
    refused("a chunk of /X is corrupt", path)


def test_unwritten_rows(write, read, refused):
    path = write({"y": np.ones(3000)})
    with h5py.File(path, "r+") as file:
        file.create_dataset("never", (3000,), "f8")
        for name, fill in (("zero", None), ("nan", np.nan), ("marked", -9)):
            file.create_dataset(name, (3000,), "f8", chunks=(1000,), fillvalue=fill)[:2000] = 2
    refused("/never has rows that were never written", path, x="never")
    refused("never written.*--rows 0:2000", path, x="zero")
    assert (read(path, x="zero", rows=":2000")[0].x == 2).all()
    assert len(read(path, x="nan,marked", missing="-9")[0].complete()) == 2000


def test_unknown_filters_and_huge_chunks(write, refused):
    path = write({"y": np.ones(4)})
    with h5py.File(path, "r+") as file:
        file.create_dataset("a", (4,), "f8", compression=305, allow_unknown_filter=True)
        file.create_dataset("b", (4,), "f8", chunks=(2**28,), maxshape=(None,))
    refused("/a needs the filter LZO", path, x="a")
    refused("/b has chunks of 2.0 GiB", path, x="b")


def test_virtual_datasets(xy, write, read, refused, opened):
    x, y = xy
    shards = [write({"X": x[at : at + 1500]}, f"{at}.h5", compression="gzip") for at in (0, 1500)]
    path = write({"y": y})
    with h5py.File(path, "r+") as file:
        layout = h5py.VirtualLayout(x.shape, "f8")
        for at, name in ((0, "half"), (1500, "X")):
            layout[at : at + 1500] = h5py.VirtualSource(f"{at}.h5", "X", (1500, 5))
            file.create_virtual_dataset(name, layout)
    assert_array_equal(read(path)[0].x, x)
    assert set(opened(path).paths) == {path, *shards}
    refused("never written, first row 1,500", path, x="/half", y="/y")
    write({"X": x[:10]}, "1500.h5")
    refused("1500.h5 holds less", path)
    shards[1].unlink()
    refused("source file 1500.h5 is missing", path)


def test_a_broken_link(xy, write, refused):
    path = write({"y": xy[1]})
    with h5py.File(path, "r+") as file:
        file["X"] = h5py.ExternalLink("gone.h5", "/X")
    refused("gone.h5, which is missing", path)


def test_a_file_truncated_between_passes(xy, write, opened):
    path = write({"X": xy[0], "y": xy[1]})
    source = opened(path)
    source.check_unchanged()
    os.truncate(path, 5000)
    for step in (source.check_unchanged, lambda: source.read(slice(0, 3000))):
        with pytest.raises(StreamsimError, match=r"t\.h5: .*changed while it was read"):
            step()


@pytest.mark.parametrize("mode", ["swmr", "locked"])
def test_a_file_that_its_writer_holds(mode, tmp_path, opened, refused):
    path, pipes = tmp_path / "log.h5", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, path, mode], **pipes) as writer:
        writer.stdout.readline()
        if mode == "locked":
            refused("locked", path)
            return
        source = opened(path)
        writer.stdin.write(b"append\n")
        writer.stdin.flush()
        writer.stdout.readline()
        source.check_unchanged()
        assert_array_equal(source.read(slice(source.start, source.stop)).y, range(10))
