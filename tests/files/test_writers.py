import csv

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from streamsim.files import hdf5_table
from streamsim.files.cells import MISSING_INTEGER
from streamsim.files.kinds import Kind
from streamsim.files.writers import table_writer
from streamsim.interface.errors import StreamsimError

COLUMNS = {
    "weight": np.array([0.1 + 0.2, np.nan, -1e-300]),
    "id": np.array([2**62 + 1, MISSING_INTEGER, -3]),
    "a/b": np.array([True, False, True]),
    "levels": np.array(["2024-01-02", "NaT", "1969-12-31"], dtype="M8[s]"),
    "=name": np.array(["=1+1", None, 'a,"b"'], dtype=object),
}


def write(path, batches, **options):
    with table_writer(path, Kind.PREDICTION, **options) as writer:
        for batch in batches:
            writer.append(batch)
    return path


@pytest.mark.parametrize("rows", [None, 6])
def test_hdf5_layout(tmp_path, rows):
    path = write(tmp_path / "t.H5", [COLUMNS] * 2, rows=rows, attributes={"response": "id"})
    assert path.stat().st_size < 20_000
    with h5py.File(path) as file:
        assert (file.attrs["streamsim_table"], file.attrs["response"]) == (1, "id")
        assert list(file.attrs["columns"]) == list(COLUMNS)
        assert set(file) == {"columns", "levels", "weight", "id", "=name"}
        kinds = [file[f"columns/{i}"].attrs["kind"] for i in range(5)]
        assert kinds == ["number", "number", "number", "time", "category"]
        np.testing.assert_array_equal(file["weight"][3:], COLUMNS["weight"])
        assert file["weight"].chunks is None
        assert file["id"][:3].tolist() == [2**62 + 1, MISSING_INTEGER, -3]
        assert file["columns/2"].dtype == bool
        assert file["columns/3"][:3].tolist() == [1704153600, MISSING_INTEGER, -86400]
        assert file["columns/3"].attrs["unit"] == "s"
        assert file["=name"][:].tolist() == [0, -1, 1] * 2
        assert file["levels/4"].asstr()[:].tolist() == ["=1+1", 'a,"b"']


def test_a_long_table_is_chunked_and_a_reused_buffer_is_copied(tmp_path):
    buffer = np.empty(10_000)
    with table_writer(tmp_path / "t.h5", Kind.TABLE) as writer:
        for start in range(0, 90_000, 10_000):
            buffer[:] = np.arange(start, start + 10_000)
            writer.append({"x": buffer})
    with h5py.File(tmp_path / "t.h5") as file:
        assert file["x"].chunks == (32_768,)
        np.testing.assert_array_equal(file["x"], np.arange(90_000))


@pytest.mark.parametrize("rows", [None, 40])
def test_a_category_with_too_many_levels_becomes_text(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(hdf5_table, "MAX_LEVELS", 20)
    monkeypatch.setattr(hdf5_table, "CHUNK_ROWS", 8)
    names = np.array(["", *(f"é{i}" for i in range(39))], dtype=object)
    write(tmp_path / "t.h5", [{"name": part} for part in np.split(names, 8)], rows=rows)
    with h5py.File(tmp_path / "t.h5") as file:
        assert file["name"].attrs["kind"] == "text"
        assert file["name"].asstr()[:].tolist() == names.tolist()


def test_csv_is_exact_and_inert(tmp_path):
    with write(tmp_path / "t.csv", [COLUMNS]).open() as file:
        assert list(csv.reader(file)) == [
            ["weight", "id", "a/b", "levels", "'=name"],
            ["0.30000000000000004", "4611686018427387905", "True", "2024-01-02T00:00:00", "'=1+1"],
            ["", "", "False", "", ""],
            ["-1e-300", "-3", "True", "1969-12-31T00:00:00", 'a,"b"'],
        ]


def test_csv_keeps_a_row_whose_only_cell_is_missing(tmp_path):
    path = write(tmp_path / "t.csv", [{"p": np.array([np.nan, 1.0])}])
    assert path.read_text() == 'p\n""\n1.0\n'


def test_parquet_has_nulls(tmp_path):
    table = pq.read_table(write(tmp_path / "t.parquet", [COLUMNS] * 2))
    assert table["id"].to_pylist() == [2**62 + 1, None, -3] * 2
    assert [column.null_count for column in table.columns] == [2, 2, 0, 2, 2]


@pytest.mark.parametrize(
    ("name", "rows", "cause"), [("t.xlsx", 3, "must end in"), ("t.h5", 4, "instead of 4")]
)
def test_a_refused_table_leaves_nothing(tmp_path, name, rows, cause):
    with pytest.raises(StreamsimError, match=cause):
        write(tmp_path / name, [COLUMNS], rows=rows)
    assert not list(tmp_path.iterdir())
