import csv
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from streamsim.files import hdf5_table
from streamsim.files.cells import MISSING_INTEGER
from streamsim.files.kinds import Kind
from streamsim.files.writers import table_writer, writing_bytes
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


def test_parquet_keeps_every_type_in_any_layout_across_row_groups(tmp_path):
    count = np.arange(40_000)
    columns = {
        "strided": np.stack([count / 8, count], axis=1)[:, 0],
        "single": np.where(count % 3, count, np.nan).astype(np.float32),
        "big-endian": count.astype(">i4"),
        "unsigned": count.astype(np.uint64) + np.uint64(2**63),
        "flag": count % 3 == 0,
        "day": (count - 9).astype("M8[D]"),
        "time": count.astype("M8[us]"),
        "hour": count.astype("M8[h]"),
        "text": np.array([f"é{i}" for i in count], dtype=object),
    }
    found = pq.read_table(write(tmp_path / "t.parquet", [columns])).to_pydict()
    expected = {name: [v if v == v else None for v in c.tolist()] for name, c in columns.items()}
    assert found == expected


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.h5"])
def test_writing_holds_little_of_a_long_table(tmp_path, name):
    column = np.zeros((400_000, 2))[:, 0]
    write(tmp_path / name, [{"prediction": column[:0]}], rows=0)
    tracemalloc.start()
    write(tmp_path / name, [{"prediction": column}], rows=len(column))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < min(column.nbytes, writing_bytes(name))


def test_parquet_needs_no_pandas(tmp_path):
    code = (
        "import sys, numpy as np; from streamsim.files.writers import Kind, table_writer\n"
        "with table_writer('t.parquet', Kind.SAMPLE) as writer:\n"
        "    writer.append({'a': np.ones(2), 'b': np.array(['x', 'y'])})\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
