"""The bytes that are read are those that h5py would hand the user, and were really written."""

import os
import pickle

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t
from numpy.testing import assert_array_equal

from streamsim.interface.errors import StreamsimError


def test_an_open_file_is_not_found_again_by_its_name(
    xy, write, read, opened, tmp_path, monkeypatch
):
    x, y = xy
    (tmp_path / "other").mkdir()
    path, decoy = write({"X": x, "y": y}), write({"X": -x, "y": -y}, "other/t.h5")
    monkeypatch.chdir(tmp_path)
    with h5py.File("t.h5") as file:
        monkeypatch.chdir(decoy.parent)
        assert_array_equal(read(file)[0].x, x)
        os.replace(decoy, path)
        assert_array_equal(read(file)[0].x, x)
        with pytest.raises(StreamsimError, match="workers cannot read it"):
            pickle.dumps(opened(file))


@pytest.mark.parametrize("options", [{}, {"chunks": (600, 5)}, {"compression": "gzip"}])
def test_writes_that_are_not_flushed(options, xy, write, opened):
    path = write({"X": xy[0], "y": xy[1]}, **options)
    with h5py.File(path, "r+") as file:
        held = file["X"]
        for value, data in enumerate((path, file)):
            held[10] = value
            with opened(data) as source:
                assert (source.read(slice(10, 11)).x == value).all()
                source.check_unchanged()


@pytest.mark.parametrize("fill", [None, np.nan])
def test_an_unlimited_virtual_dataset_with_a_short_source(fill, xy, write, read, refused):
    x, y = xy
    layout = h5py.VirtualLayout((3000, 2), "f8", maxshape=(None, 2))
    for at, values in enumerate((x[:, 0], y[:1000])):
        name = write({"v": values}, f"{at}.h5", maxshape=(None,))
        source = h5py.VirtualSource(name, "v", (3000,), maxshape=(None,))
        layout[: h5s.UNLIMITED, at] = source[: h5s.UNLIMITED]
    with h5py.File(path := write({}), "r+") as file:
        file.create_virtual_dataset("M", layout, fill)
    if fill is None:
        refused("never written.*--rows 0:1000", path, y=1)
    block = read(path, y=1, rows=":1000" if fill is None else None)[0].complete()
    assert_array_equal(block.y, y[:1000])


def test_numbered_sources_of_which_one_series_ends_early(write, read, refused):
    for name in ("a0", "a1", "a2", "b0", "b1"):
        write({"v": np.ones(10)}, f"{name}.h5")
    plan, space = h5p.create(h5p.DATASET_CREATE), h5s.create_simple((0, 2), (h5s.UNLIMITED, 2))
    for at, pattern in enumerate((b"a%b.h5", b"b%b.h5")):
        space.select_hyperslab((0, at), (h5s.UNLIMITED, 1), (10, 1), (10, 1))
        plan.set_virtual(space, pattern, b"v", h5s.create_simple((10,)))
    with h5py.File(path := write({}), "r+") as file:
        h5d.create(file.id, b"M", h5t.NATIVE_DOUBLE, space, plan)
    refused("never written, first row 20", path, y=1)
    assert read(path, y=1, rows=":20")[0].y.tolist() == [1] * 20
