"""What a writer or a library means by its markers, times and types."""

import subprocess
import sys
from datetime import UTC, date, timedelta, timezone
from zoneinfo import ZoneInfo

import anndata
import duckdb
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from streamsim.interface.errors import DataError
from streamsim.interface.options import Selection
from streamsim.tables.inputs import open_table, vector_column

Y = [1.0, 2.0, 3.0, 4.0]


@pytest.fixture
def passing(read):
    def passing(data, where, **options):
        return np.flatnonzero(~np.isnan(read(data, where=where, **options)[0].y)).tolist()

    return passing


@pytest.fixture
def netcdf(tmp_path):
    def netcdf(stored, **attributes):
        with netCDF4.Dataset(tmp_path / "t.nc", "w") as file:
            file.createDimension("row", None)
            file.createDimension("ends", 2)
            for name in ("a", "y"):
                file.createVariable(name, "f8", ("row",))[:] = Y
            variable = file.createVariable("v", stored.dtype, ("row",))
            variable[: len(stored)] = stored
            variable.setncatts(attributes)
            if "bounds" in attributes:
                file.createVariable(attributes["bounds"], "f8", ("row", "ends"))[:] = np.c_[Y, Y]
        return tmp_path / "t.nc"

    return netcdf


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (
            np.int16([0, 10, 20, 30]),
            {"scale_factor": 0.5, "valid_range": [5.0, 10.0]},
            [nan, 5, 10, nan],
        ),
        (np.int16([0, 10, 20, 30]), {"scale_factor": -0.5, "valid_min": -10.0}, [0, -5, -10, nan]),
        (
            np.int16([0, 10, 20, 30]),
            {"scale_factor": 0.5, "valid_max": np.int16(10)},
            [0, 5, nan, nan],
        ),
        (np.float32([1, 2]), {}, [1, 2, nan, nan]),
        (np.uint8([255, 2, 255]), {}, [255, 2, nan, nan]),
        (np.int64([1, -(2**63), 3, 4]), {"units": "days"}, [1, nan, 3, 4]),
    ],
)
def test_netcdf_markers(stored, attributes, expected, netcdf, read, opened):
    path = netcdf(stored, **attributes)
    assert_array_equal(read(path, x="v")[0].x[:, 0], expected)
    assert_array_equal(opened(path, x="v").read(np.array([3])).x[0], expected[3:])


@pytest.mark.parametrize(
    "units",
    [
        "hours since 1-1-1 00:00:0.0",
        "seconds since 1992-10-8 15:15:42.5 -06:00",
        "days since 2000-02-01T06:00:00Z",
    ],
)
def test_cf_times_against_cftime(units, netcdf, opened, passing):
    times = pd.date_range("2020-12-31 22:00", periods=4, freq="h")
    path = netcdf(
        netCDF4.date2num(times.to_pydatetime(), units, "standard").astype(float),
        units=units,
        bounds="edges",
    )
    source = opened(path, keep="v")
    assert source.schema.columns == ["a"]
    assert_array_equal(source.kept(slice(0, 4))["v"], times)
    assert passing(path, "v >= 2021-01-01") == [2, 3]


def test_a_model_calendar_has_no_dates(netcdf, refused):
    path = netcdf(np.arange(4), units="days since 2000-01-01", calendar="360_day")
    refused("compared with a number", path, where="v > 2000-01-02")


def test_repeated_flag_meanings_are_one_level(netcdf, read):
    path = netcdf(np.int8([0, 1, 2, 1]), flag_values=np.int8([0, 1, 2]), flag_meanings="no yes no")
    assert_array_equal(read(path, x="v", reference="v=no")[0].x[:, 0], [0, 1, 0, 1])


def test_variables_on_one_grid(tmp_path, read, opened):
    u, t = np.random.default_rng(0).normal(size=(2, 400, 3))
    dataset = xr.Dataset({"u": (("time", "site"), u), "t": (("time", "site"), t)})
    dataset.to_netcdf(tmp_path / "t.nc")
    rows = np.array([0, 5, 700, 701, 1199])
    for data in (dataset, tmp_path / "t.nc"):
        block, schema = read(data, y="t")
        assert_array_equal(np.c_[block.x, block.y], np.c_[u.ravel(), t.ravel()])
        source = opened(data, schema=schema, response="absent")
        assert_array_equal(source.read(rows).x[:, 0], u.ravel()[rows])


def test_rhdf5_marks_its_missing_text(write, read):
    columns = {"s": np.array(["a", "NA", "b", "a"], "S"), "y": Y}
    assert read(write(columns), x="s")[1].terms[0].levels == ("NA", "a", "b")
    assert read(write(columns, attrs={"s": {"as.na": 1}}), x="s")[1].terms[0].levels == ("a", "b")


def test_anndatas_matrix(tmp_path, read, refused):
    x, path = np.arange(8.0).reshape(4, 2), tmp_path / "t.h5ad"
    obs = pd.DataFrame({"age": pd.array([1, None, 3, 4], "Int64")}, list("abcd"))
    var = pd.DataFrame(index=["CD4", "CD8"])
    anndata.AnnData(x, obs, var, layers={"raw": scipy.sparse.csr_matrix(x)}).write_h5ad(path)
    block, schema = read(path, x="/X", y="/obs/age")
    assert schema.columns == ["CD4", "CD8"]
    assert_array_equal(np.c_[block.x, block.y], np.c_[x, [1, nan, 3, 4]])
    refused("is a sparse matrix", path, x="/layers/raw", y="/obs/age")


def frames(values, path):
    """A frame with this column, and what it becomes in Arrow and in pandas' table store."""
    frame = pd.DataFrame({"v": values, "a": Y, "y": Y})
    frame.to_hdf(path, key="df", format="table")
    return frame, pa.table(frame), path


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", ZoneInfo("Europe/Paris"), UTC, timezone(-timedelta(hours=5.5))]
)
def test_a_date_is_read_in_its_columns_zone(zone, tmp_path, passing):
    times = pd.date_range("2024-05-30 23:58", periods=4, freq="min", tz=zone)
    frame, *others = frames(times, tmp_path / "t.h5")
    frame.to_hdf(tmp_path / "fixed.h5", key="df")
    for data in (frame, *others, tmp_path / "fixed.h5", frame.astype({"v": "category"})):
        assert passing(data, "v >= 2024-05-31") == [2, 3]
        assert passing(data, f"v == {times[1].tz_convert('Asia/Kolkata').isoformat()}") == [1]
        assert passing(data, "v < 9999-12-31") == [0, 1, 2, 3]
    frame.set_index("v").to_hdf(tmp_path / "index.h5", key="df", format="table")
    assert passing(tmp_path / "index.h5", "index >= 2024-05-31") == [2, 3]


def test_an_hour_that_came_twice_is_refused(refused):
    frame = pd.DataFrame({"v": pd.date_range("2024-10-26", periods=4, tz="Europe/Paris")})
    refused("came twice.*[+]02:00", frame.assign(a=Y, y=Y), where="v > 2024-10-27 02:30")


@pytest.mark.parametrize("freq", ["Y", "Q", "M", "W", "D", "min"])
def test_a_period_is_its_start(freq, opened):
    periods = pd.period_range("2020-01-01", periods=4, freq=freq).insert(1, pd.NaT)[:4]
    frame = pd.DataFrame({"v": periods, "a": Y, "y": Y})
    for data in (frame, pa.table(frame)):
        assert_array_equal(opened(data, keep="v").kept(slice(0, 4))["v"], periods.start_time)


@pytest.mark.parametrize(
    ("values", "levels", "where"),
    [
        ([False, True, None, True], ("False", "True"), "v == true"),
        ([5, 70, None, 70], ("5", "70"), "v == 70.0"),
        (
            pd.to_datetime([date(2020, 1, 1), date(2020, 1, 2), None, date(2020, 1, 2)]),
            ("2020-01-01", "2020-01-02"),
            "v > 2020-01-01",
        ),
    ],
)
def test_categories_of_other_types(values, levels, where, tmp_path, read, passing):
    for data in frames(pd.Categorical(values), tmp_path / "t.h5"):
        assert read(data, x="v")[1].terms[0].levels == levels
        assert passing(data, where) == [1, 3]


def test_a_stores_encoding_and_odd_names(tmp_path, read):
    frame = pd.DataFrame({"да": Y, "s": list("даад"), "y": Y}).astype({"s": "category"})
    frame.to_hdf(tmp_path / "t.h5", key="df", format="table", encoding="cp1251")
    assert read(tmp_path / "t.h5", x="да,s")[1].columns == ["да", "s[д]"]
    for form in ("fixed", "table"):
        pd.DataFrame({0.5: Y, 1.0: Y, 2.0: Y}).to_hdf(tmp_path / "n.h5", key="df", format=form)
        assert read(tmp_path / "n.h5", y="2.0")[1].columns == ["0.5", "1.0"]


def test_arrow_dictionaries_that_together_outgrow_their_codes(opened):
    codes, words = pa.array(range(100), pa.int8()), np.arange(200).astype(str).reshape(2, -1)
    column = pa.chunked_array([pa.DictionaryArray.from_arrays(codes, half) for half in words])
    source = opened({"g": column, "y": np.ones(200)}, x="g", keep="g")
    assert source.kept(np.array([0, 99, 100, 199]))["g"].tolist() == ["0", "99", "100", "199"]


def test_an_index_and_the_response_are_no_predictors(opened):
    frame = pd.DataFrame({"a": Y, "price": Y}, [5, 3, 8, 1])
    relation = duckdb.from_arrow(pa.table(frame))
    for data in (pa.table(frame), pa.table(frame.rename_axis("id")).to_reader(), relation):
        assert opened(data, arrays={"y": relation.select("price")}).schema.columns == ["a"]


def test_a_netcdf4_variable_reads_as_its_file_does(netcdf, read):
    path = netcdf(np.int16([0, 10, 20, 30]), scale_factor=0.5, valid_range=[5.0, 10.0])
    with netCDF4.Dataset(path) as file:
        assert_array_equal(read(dict(file.variables), x="v")[0].x[:, 0], [nan, 5, 10, nan])
        assert file["v"].mask and file["v"].scale


def test_an_xarray_matrix_keeps_its_columns(xy, read):
    block, _ = read(xr.DataArray(xy[0]), arrays={"y": xr.DataArray(xy[1])})
    assert_array_equal(np.c_[block.x, block.y], np.c_[xy])


def test_masks_on_matrices_and_rows(read):
    x = np.ma.masked_equal([[1, -9], [3, 4], [-9, 6], [7, 8]], -9)
    for data in (x, list(x), x.astype(object), x.view(type("Subclass", (np.ma.MaskedArray,), {}))):
        block, _ = read(data, arrays={"y": list(x[:, 0])})
        assert_allclose(np.c_[block.x, block.y], x.astype(float).filled(nan)[:, [0, 1, 0]])


@pytest.mark.parametrize(
    "thing",
    [
        None,
        3,
        {1, 2},
        iter(Y),
        {},
        {"a": 3},
        pa.scalar(1),
        pd.Series(Y).rolling(2),
        scipy.sparse.eye(3),
    ],
)
def test_what_is_no_table_is_refused(thing):
    for take in (lambda: open_table(thing, Selection()), lambda: vector_column("y", thing)):
        with pytest.raises(DataError):
            take()


def test_frames_need_no_pyarrow():
    script = """
import sys; sys.modules["pyarrow"] = None
import pandas, polars
from streamsim.interface.options import Selection
from streamsim.tables.inputs import open_table
for library in (pandas, polars):
    frame = library.DataFrame({"a": [1, None], "s": ["u", None], "b": [True, None]})
    for column in open_table(frame, Selection()).columns:
        assert column.all_cells().is_missing().tolist() == [False, True]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
