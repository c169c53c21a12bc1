"""One generated table gives the same rows, levels and conditions through every container."""

import operator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import anndata
import astropy.table
import duckdb
import h5py
import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xarray as xr
from astropy.time import Time
from astropy.utils.masked import Masked
from numpy.testing import assert_array_equal
from streamsim_cli.main import main

ROWS, ZONE = 900, ZoneInfo("America/New_York")
START = datetime(2024, 3, 9)  # the clocks go forward on the next day
TYPES = {
    "double": pa.float64(),
    "single": pa.float32(),
    "whole": pa.int64(),
    "unsigned": pa.uint64(),
    "truth": pa.bool_(),
    "decimal": pa.decimal128(9, 2),
    "category": pa.dictionary(pa.int8(), pa.string()),
    "text": pa.string(),
    "naive": pa.timestamp("us"),
    "zoned": pa.timestamp("us", ZONE.key),
    "y": pa.float64(),
}
NUMBERS = ("double", "single", "whole", "unsigned", "truth", "decimal")
STORED = dict(zip(NUMBERS, ("f8", "f4", "i8", "u8", "?", "O"), strict=True))
STORED |= {"category": "U4", "text": "U4", "naive": "M8[us]", "zoned": "O", "y": "f8"}
SIGNS = {"<=": operator.le, "==": operator.eq, ">": operator.gt}


def generate(seed):
    """Python values, with None for missing. Few are distinct, so that conditions meet ties."""
    random = np.random.default_rng(seed)
    makers = {
        "double": lambda k: k / 7,
        "single": lambda k: np.float32(k / 10),
        "whole": lambda k: (k - 20) * 1001,
        "unsigned": lambda k: 2**63 - 20 + k,
        "truth": lambda k: k % 2 == 0,
        "decimal": lambda k: Decimal(35 + 6 * (k % 3)) / 100,
        "category": lambda k: ("b", "a", "é")[k % 3],
        "text": lambda k: ("да", "x y", "Z", "z")[k % 4],
        "naive": lambda k: START + timedelta(hours=3 * k),
        "zoned": lambda k: (START.replace(tzinfo=UTC) + timedelta(hours=3 * k)).astimezone(ZONE),
    }
    table = {
        name: [None if k < 0 else make(k) for k in random.integers(-4, 40, ROWS).tolist()]
        for name, make in makers.items()
    }
    return table | {"y": list(map(float, range(ROWS)))}


def without(table, *names):
    return {name: values for name, values in table.items() if name not in names}


def masked(table):
    """What lies under a mask looks like data."""
    arrays = {}
    for name, values in table.items():
        decoy = next(value for value in values if value is not None)
        filled = np.array([decoy if value is None else value for value in values], STORED[name])
        arrays[name] = np.ma.array(filled, mask=[value is None for value in values])
    return arrays


def records(table):
    arrays = masked(table)
    out = np.ma.zeros(ROWS, [(name, array.dtype) for name, array in arrays.items()])
    for name, array in arrays.items():
        out[name] = array
    return out


def arrow(table, start=0, stop=ROWS):
    return pa.table({name: pa.array(v[start:stop], TYPES[name]) for name, v in table.items()})


def chunked(table):
    """Each chunk has its own dictionary."""
    return pa.concat_tables(arrow(table, *ends) for ends in ((0, 5), (5, 5), (5, 400), (400, ROWS)))


def nullable(table):
    kinds = {"double": "Float64", "single": "Float32", "whole": "Int64", "unsigned": "UInt64"}
    kinds |= {"truth": "boolean", "category": "category", "text": "string[python]"}
    return pd.DataFrame({name: pd.Series(v, dtype=kinds.get(name)) for name, v in table.items()})


def plain_frame(table):
    return arrow(without(table, "unsigned", "truth", "decimal")).to_pandas()


def astropy_table(table):
    arrays = masked(table)
    arrays["double"] = Masked(arrays["double"].data * astropy.units.m, arrays["double"].mask)
    arrays["naive"] = Time(Masked(arrays["naive"].data, arrays["naive"].mask))
    return astropy.table.QTable(arrays)


def astropy_file(table, path):
    arrays = masked(without(table, "decimal", "naive", "zoned"))
    astropy.table.Table(arrays).write(path, path="t", serialize_meta=True)
    return path


def h5py_file(table, path):
    """With each type's usual marker."""
    arrays = masked(table)
    with h5py.File(path, "w") as file:
        for name, marker in (("double", np.nan), ("single", np.nan), ("whole", -(2**63))):
            file.create_dataset(name, data=arrays[name].filled(marker), compression="gzip")
        file["text"], file["y"] = [value or "" for value in table["text"]], table["y"]
        for name, codes in (
            ("truth", {"FALSE": 0, "TRUE": 1, "NA": 2}),
            ("category", {"a": 1, "b": 3, "é": 4}),
        ):
            keys = [str(value).upper() if name == "truth" else value for value in table[name]]
            file[name] = np.array([codes.get(key, 2) for key in keys], h5py.enum_dtype(codes))
    return path


def pandas_store(table, path, **options):
    frame = plain_frame(table)
    frame = frame if options else frame.drop(columns=["text", "category"])
    frame.to_hdf(path, key="df", **options)
    return path


def netcdf_file(table, path):
    arrays = masked(table)
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("row", None)
        file.createDimension("letters", 5)
        for name in ("double", "single", "whole", "unsigned", "y"):
            file.createVariable(name, STORED[name], ("row",))[:] = arrays[name]
        letters = np.strings.encode(arrays["text"].filled("")).astype("S5").view("S1")
        file.createVariable("text", "S1", ("row", "letters"))[:] = letters.reshape(-1, 5)
        codes = {"a": 0, "b": 1, "é": 2, "none": 9}
        kind = file.createEnumType("u1", "kind", codes)
        variable = file.createVariable("category", kind, ("row",), fill_value=9)
        variable[:] = np.array([codes[value or "none"] for value in table["category"]], "u1")
        variable = file.createVariable("naive", "f8", ("row",))
        variable.units = "days since 1900-1-1 0:0:0"
        variable[:] = netCDF4.date2num(arrays["naive"].astype(object), variable.units)
    return path


def xarray_dataset(table):
    frame = plain_frame(without(table, "zoned", "category")).fillna({"text": ""})
    return xr.Dataset({name: ("row", series.to_numpy()) for name, series in frame.items()})


def xarray_file(table, path):
    xarray_dataset(table).to_netcdf(path)
    return path


def anndata_file(table, path):
    frame = nullable(without(table, "double", "single", "decimal", "naive", "zoned"))
    with anndata.settings.override(allow_write_nullable_strings=True):
        data = anndata.AnnData(obs=frame.set_axis(frame.index.astype(str)))
        data.write_h5ad(path, convert_strings_to_categoricals=False)
    return path


def imported(table, path, suffix):
    """Without uint64, which a stored table cannot mark as missing."""
    source, table = path.with_suffix(suffix), without(table, "unsigned")
    if suffix == ".csv":  # text has neither a float's width nor a zone's name
        nullable(without(table, "single", "zoned")).to_csv(source, index=False)
    else:
        pyarrow.parquet.write_table(chunked(table), source, row_group_size=333)
    assert main(["import", str(source), str(path)]) == 0
    return path


class Stream:
    """Speaks Arrow's C interface and nothing else."""

    def __init__(self, held):
        self.held = held

    def __arrow_c_stream__(self, requested_schema=None):
        return self.held.__arrow_c_stream__(requested_schema)


# Each route, and the columns that it has no type for.
NO_OBJECTS = ("unsigned", "truth", "decimal")
ROUTES = {
    "lists": (lambda t, _: t, ()),
    "masked arrays": (lambda t, _: masked(t), ()),
    "masked records": (lambda t, _: records(t), ()),
    "pandas": (lambda t, _: plain_frame(t), NO_OBJECTS),
    "pandas nullable": (lambda t, _: nullable(t), ()),
    "pandas on Arrow": (lambda t, _: chunked(t).to_pandas(types_mapper=pd.ArrowDtype), ()),
    "polars": (lambda t, _: pl.from_arrow(arrow(t)).lazy(), ()),
    "Arrow": (lambda t, _: chunked(t), ()),
    "Arrow stream": (lambda t, _: Stream(chunked(t)), ()),
    "Arrow columns": (lambda t, _: {name: Stream(chunked(t)[name]) for name in t}, ()),
    "DuckDB": (lambda t, _: duckdb.from_arrow(arrow(without(t, "zoned"))), ("zoned",)),
    "astropy": (lambda t, _: astropy_table(t), ()),
    "astropy file": (astropy_file, ("decimal", "naive", "zoned")),
    "h5py": (h5py_file, ("unsigned", "decimal", "naive", "zoned")),
    "pandas fixed": (pandas_store, (*NO_OBJECTS, "text", "category")),
    "pandas table": (lambda t, path: pandas_store(t, path, format="table"), NO_OBJECTS),
    "netCDF": (netcdf_file, ("truth", "decimal", "zoned")),
    "netCDF4": (lambda t, p: netCDF4.Dataset(netcdf_file(t, p)), ("truth", "decimal", "zoned")),
    "xarray": (lambda t, _: xarray_dataset(t), (*NO_OBJECTS, "zoned", "category")),
    "xarray file": (xarray_file, (*NO_OBJECTS, "zoned", "category")),
    "anndata": (anndata_file, ("double", "single", "decimal", "naive", "zoned")),
    "CSV": (lambda t, path: imported(t, path, ".csv"), ("unsigned", "single", "zoned")),
    "Parquet": (lambda t, path: imported(t, path, ".parquet"), ("unsigned",)),
}


@pytest.mark.parametrize(("seed", "route"), list(enumerate(ROUTES)))
def test_rows_levels_and_conditions(seed, route, tmp_path, read, opened):
    table, (make, lacking) = generate(seed), ROUTES[route]
    data, names = make(table, tmp_path / "t.h5"), list(without(table, "y", *lacking))
    numbers = [name for name in names if name in NUMBERS]
    expected = np.array([table[name] for name in numbers], float).T
    source, rows = opened(data), np.arange(0, ROWS, 7)
    assert sorted(source.schema.columns) == sorted(numbers)
    order = [numbers.index(name) for name in source.schema.columns]
    assert_array_equal(read(data)[0].x, expected[:, order])
    assert_array_equal(source.read(rows).x, expected[rows][:, order])
    for name in names:
        values = table[name]
        present = sorted({value for value in values if value is not None})
        if name in ("category", "text"):
            block, schema = read(data, x=name)
            assert list(schema.terms[0].levels) == present
            assert np.isnan(block.x[:, 0]).tolist() == [value is None for value in values]
        limit = present[len(present) // 2]
        typed = limit.strftime("%Y-%m-%d %H:%M") if isinstance(limit, datetime) else str(limit)
        for sign, holds in SIGNS.items():
            passed = read(data, where=f"{name} {sign} {typed}")[0].y
            wanted = [at for at, v in enumerate(values) if v is not None and holds(v, limit)]
            assert passed[~np.isnan(passed)].tolist() == wanted, (name, sign)
    if "single" in names:
        kept = read(data, x="single", missing="0.7")[0].x[:, 0]
        assert np.isnan(kept).tolist() == [v in (None, np.float32(0.7)) for v in table["single"]]
