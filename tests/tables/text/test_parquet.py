"""An imported Parquet file holds the values of its Arrow table."""

import datetime
import decimal
import os
import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsim
from streamsim.interface.errors import StreamsimError
from streamsim.tables.text import parquet
from streamsim.tables.text.importing import import_tables

ROWS = 200


def imported(values, writing=None, **options):
    random = np.random.default_rng(0)
    a, t = random.normal(size=(2, len(values)))
    pq.write_table(pa.table({"v": values, "a": a, "t": t}), "a.parquet", **writing or {})
    return import_tables(["a.parquet"], "a.h5", **options)


def stored(name="v"):
    with h5py.File("a.h5") as file:
        unit = file[name].attrs.get("unit")
        return file[name][:].view(f"M8[{unit}]") if unit else file[name][:]


def used(**options):
    result = streamsim.fit("a.h5", "t", x=["a"], model="linear", **options)
    return result.rows


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_floats_are_compared_in_their_own_width(dtype):
    values = np.array([0.1, 0.2, -999.9, 0.3] * 50, dtype)
    imported(values)
    assert used(where=["v <= 0.1"]) == 100
    assert used(where=["v <= 0.1"], missing=["-999.9"]) == 50
    imported(values, missing=["-999.9"])
    assert np.isnan(stored()).tolist() == [False, False, True, False] * 50


def test_decimals_meet_their_boundaries():
    imported(pa.array([decimal.Decimal(k) / 100 for k in range(ROWS)], pa.decimal128(12, 2)))
    assert stored().tolist() == [k / 100 for k in range(ROWS)]
    imported(pa.array([10**30, 1], pa.decimal128(38, 0)))
    assert stored().tolist() == [1e30, 1]


def test_int96_times_do_not_wrap():
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1)]
    imported(pa.array(days), {"use_deprecated_int96_timestamps": True, "store_schema": False})
    assert stored().tolist() == days


@pytest.mark.parametrize(
    ("last", "dtype"), [([2**62 + 1], "i8"), ([2**64 - 1], "u8"), ([None, 2**63], "f8")]
)
def test_uint64_stays_a_number(monkeypatch, last, dtype):
    monkeypatch.setattr(parquet, "CHUNK_ROWS", 50)
    values = [*range(ROWS), *last]
    report = imported(pa.array(values, pa.uint64()))
    assert (report.kinds[0], stored().dtype, stored()[-1]) == ("number", dtype, last[-1])
    assert len(report.notes) == (dtype == "f8")
    assert used(where=["v >= 100"]) == 101


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "+09:00"])
def test_times_keep_their_zone(zone):
    times = pd.date_range("2024-01-01", periods=ROWS, freq="h", tz=zone)
    imported(pa.array(times))
    with h5py.File("a.h5") as file:
        assert file["v"].attrs["zone"] == zone
    assert stored()[0] == np.datetime64("2023-12-31T15:00")
    assert used(where=["v < 2024-01-02"]) == 24


def test_periods_are_their_first_moments():
    frequencies = ["Y", "Y-MAR", "Q", "Q-JAN", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ns"]
    frame = pd.DataFrame(
        {f: pd.PeriodIndex(["1961-02-03 04:05", None, "2024-11-30"], freq=f) for f in frequencies}
    )
    frame.to_parquet("a.parquet")
    code = "from streamsim.tables.text.importing import *; import_tables(['a.parquet'], 'a.h5')"
    for has_pandas in (True, False):
        if has_pandas:
            import_tables(["a.parquet"], "a.h5")
        else:
            subprocess.run([sys.executable, "-c", code], check=True)
        for name in frame:
            np.testing.assert_array_equal(stored(name), frame[name].dt.start_time.to_numpy())


def test_dictionaries_that_differ_and_index_columns():
    codes = pa.array(range(100), pa.int8())
    parts = [pa.DictionaryArray.from_arrays(codes, [f"{w}{k}" for k in range(100)]) for w in "uv"]
    imported(pa.chunked_array(parts), {"row_group_size": 100})
    with h5py.File("a.h5") as file:
        labels = file["levels/0"].asstr()[:][stored()]
    assert labels.tolist() == pa.chunked_array(parts).to_pylist()
    pd.DataFrame({"x": [1, 2, 3]}, index=[5, 1, 2]).to_parquet("a.parquet")
    assert import_tables(["a.parquet"], "a.h5").columns == ("x",)
    pd.DataFrame({"x": [1, 2, 3], "id": [5, 1, 2]}).set_index("id").to_parquet("a.parquet")
    import_tables(["a.parquet"], "a.h5")
    with h5py.File("a.h5") as file:
        assert [file[name].attrs.get("role") for name in ("x", "id")] == [None, "index"]


@pytest.mark.parametrize(
    "content", ["", "a,b\n" + "3,4\n" * 500_000, "a,b\n" + "344\n" * 500_000], ids=len
)
def test_an_input_that_changes_is_refused(content):
    def rewrite(stage, rows, total):
        with open("a.csv", "w") as file:
            file.write(content)
        os.utime("a.csv", (1, 1))

    with open("a.csv", "w") as file:
        file.write("a,b\n" + "1,2\n" * 500_000)
    with pytest.raises(StreamsimError, match=r"a\.csv: the file changed while it was read"):
        import_tables(["a.csv"], "a.h5", progress=rewrite)
    assert os.listdir() == ["a.csv"]
