"""What other programs write reads as they meant it."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from streamsim.tables.layouts.pickles import parse_pickle, pickled_name

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")

FRAME = pd.DataFrame(
    {
        "größe": np.array([1.5, 2.5, nan], "f4"),
        "when": pd.to_datetime(["2020-01-01", "2021-01-01", None]),
        "n": [1, 2, 3],
        "site": ["north", None, "south"],
        "ok": [True, False, True],
        "y": [7.0, 8.0, 9.0],
    }
)


def test_a_column_named_y_beside_the_dataset_y(xy, write, read):
    attrs = {"X": {"columns": list("wxyzv")}, "/": {"response": "price"}}
    path = write({"X": xy[0], "y": xy[1]}, attrs=attrs)
    for options in ({}, {"y": "/y"}, {"y": "y"}, {"y": "price"}, {"x": "X"}, {"x": "x,y,z"}):
        block, schema = read(path, **options)
        assert schema.response == "price" and "y" in schema.columns
        assert_array_equal(block.y, xy[1])
    assert_array_equal(read(path, y=2)[0].y, xy[0][:, 2])


def test_tables_and_responses_are_listed_not_guessed(xy, write, read, refused):
    x, y = xy
    path = write({"X_train": x, "y_train": y, "X_test": x[:9], "y_test": y[:9]})
    refused("2 tables: /X_test, /X_train", path)
    assert_array_equal(read(path, table="X_test")[0].y, y[:9])
    refused("which column is the response.* a, b", write({"a": y, "b": y}))
    refused("which column is the response", write({"x": y, "y": y, "z": y}))


def test_datasets_from_several_groups(xy, write, read):
    x, y = xy
    path = write({"a/X": x, "b/y": y[:, None], "c/more": 2 * y})
    block, schema = read(path, x="/a/X,/c/more", y="/b/y")
    assert_array_equal(np.c_[block.x, block.y], np.c_[x, 2 * y, y])
    assert_array_equal(read(path, schema=schema)[0].x, block.x)


@pytest.mark.parametrize("seed", range(12))
def test_any_fields_of_any_record_read_as_their_own_values(seed, write, read):
    random = np.random.default_rng(seed)
    kinds = np.repeat(random.choice(["f8", "f8", ">f8", "f4", "i1"], 3), 4)
    fields = [(f"f{j}", kind) for j, kind in enumerate(kinds)]
    records = np.zeros(50, np.dtype([*fields, ("y", "f8")], align=bool(seed % 2)))
    for name in records.dtype.names:
        records[name] = random.integers(-100, 100, 50)
    names = [name for name, _ in fields][:: [1, 2, -1][seed % 3]][: 2 + seed]
    block, schema = read(write({"t": records}), x=names)
    assert sorted(schema.columns) == sorted(names)
    assert_array_equal(block.x, np.column_stack([records[name] for name in schema.columns]))


def test_records(write, read, opened):
    colour = h5py.enum_dtype({"red": 7, "blue": -2}, "i1")
    fields = [
        ("c", colour),
        ("v", ">f4", 2),
        ("in", [("r", "i4")]),
        ("s", h5py.string_dtype()),
        ("y", "f8"),
    ]
    rows = [(7, (1, 2), (5,), "é", 1), (-2, (3, 4), (-(2**31),), "b", 2), (7, (5, 6), (6,), "é", 3)]
    path = write({"t": np.array(rows, fields)})
    assert list(opened(path).census.left_out) == ["c", "s"]
    block, schema = read(path, categorical="c,s")
    assert schema.columns == ["v_0", "v_1", "in.r", "c[blue]", "s[b]"]
    assert_array_equal(block.x, [[1, 2, 5, 0, 0], [3, 4, nan, 1, 1], [5, 6, 6, 0, 0]])


@pytest.mark.parametrize(
    "options", [{}, {"data_columns": True}, {"complib": "blosc", "complevel": 5}, {"complevel": 5}]
)
def test_pandas_table(options, tmp_path, read, opened, refused):
    path = tmp_path / "t.h5"
    frame = FRAME.rename(columns={"größe": "size"}) if "data_columns" in options else FRAME
    frame.assign(k=pd.Categorical([50, 70, 70])).to_hdf(path, key="df", format="table", **options)
    block, schema = read(path, categorical="site,k")
    assert schema.columns == [frame.columns[0], "n", "ok", "site[south]", "k[50]"]
    assert_array_equal(block.x, [[1.5, 1, 1, 0, 1], [2.5, 2, 0, nan, 0], [nan, 3, 1, 1, 0]])
    assert list(opened(path).census.left_out) == ["when", "site", "k", "index"]
    assert read(path, where="when > 2020-06-01")[0].filtered == 2
    refused("when is not numeric", path, x="when")


def test_pandas_fixed(tmp_path, read, opened, refused):
    path = tmp_path / "t.h5"
    FRAME.to_hdf(path, key="df")
    block, schema = read(path)
    assert schema.columns == ["größe", "n", "ok"]
    assert_array_equal(block.x, [[1.5, 1, 1], [2.5, 2, 0], [nan, 3, 1]])
    assert_array_equal(opened(path, keep="when").kept(slice(0, 3))["when"], FRAME["when"])
    refused("site cannot be read: it is pickled", path, x="site")


@pytest.mark.parametrize("protocol", range(6))
def test_names_are_parsed_and_calls_are_not_made(protocol):
    names = [(1, ["é", ("a", "é"), 3, None, np.float64(2)])]
    ((axis, parsed),) = parse_pickle(pickle.dumps(names, protocol))
    assert (axis, parsed[:4], parsed[4].name) == (1, ["é", ["a", "é"], 3, None], "scalar")
    assert protocol > 2 or pickled_name(parsed[4], "") == "2.0"


def test_vaex(write, read):
    columns = {
        "a/data": [1.0, 0.0, 3.0],
        "a/mask": [False, True, False],
        "s/data": np.frombuffer(b"nozyes", "S1"),
        "s/indices": [0, 2, 3, 6],
        "s/null_bitmap": np.array([0b101], "u1"),
        "t/data": [1, 2, 3],
        "y/data": [4, 5, 6],
    }
    attrs = {"table": {"type": "table"}, "table/columns/t/data": {"dtype": "datetime64[ns]"}}
    path = write({f"table/columns/{key}": v for key, v in columns.items()}, attrs=attrs)
    block, schema = read(path, categorical="s")
    assert schema.columns == ["a", "s[yes]"]
    assert_array_equal(block.x, [[1, 0], [nan, nan], [3, 1]])


@pytest.mark.parametrize("mark", [{"MATLAB_class": "double"}, {"rhdf5-NA.OK": 1}])
def test_matlab_and_r_are_transposed(mark, write, read):
    square = np.arange(9.0).reshape(3, 3)
    assert_array_equal(read(write({"m": square.T}, attrs={"m": mark}), y=2)[0].x, square[:, :2])


def test_a_matlab_table_is_refused(write, refused):
    path = write({"t": np.ones((1, 6), "u4")}, attrs={"t": {"MATLAB_class": "table"}})
    refused("MATLAB table object.*matrix", path)


def test_a_matlab_table_is_named_before_other_objects(write, refused):
    classes = {"a": {"MATLAB_class": "char"}, "t": {"MATLAB_class": "table"}}
    path = write(dict.fromkeys(classes, np.ones((1, 6), "u4")), attrs=classes)
    refused("/t is a MATLAB table object", path)


def test_netcdf_masks_before_it_scales(write, read):
    packed = {"_FillValue": np.int8(-1), "_Unsigned": "true", "valid_min": np.int8(2)}
    attrs = {
        "a": packed | {"scale_factor": 0.5, "add_offset": 10.0},
        "time": {"units": "days since 2000-01-01"},
        "f": {"flag_values": [1, 4], "flag_meanings": "good bad"},
    }
    columns = {
        "a": np.array([-1, -2, 1, 4], "i1"),
        "f": [1, 1, 4, 9],
        "time": range(4),
        "y": range(4),
    }
    block, schema = read(write(columns, attrs=attrs), categorical="f")
    assert schema.columns == ["a", "f[bad]"]
    assert_array_equal(block.x.T, [[nan, 137, nan, 12], [0, 0, 1, nan]])


def test_streamsims_own_layout(write, read, opened, refused):
    datasets = {
        "columns/0": [2**60 + 1, -(2**63), 5],
        "columns/1": np.array([1, -1, 0], "i4"),
        "levels/1": ["z", "a"],
        "columns/2": [1.0, 2.0, 3.0],
        "design/X": np.ones((3, 3)),
    }
    root = {"streamsim_table": 1, "columns": ["id", "c", "a/b"], "response": "a/b"}
    path = write(datasets, attrs={"/": root, "columns/1": {"kind": "category"}})
    assert_array_equal(read(path, x="id,c")[0].x, [[2.0**60, 0], [nan, nan], [5, 1]])
    assert opened(path, x="c", keep="id").kept(np.array([2, 0]))["id"].tolist() == [5, 2**60 + 1]
    refused("newer streamsim", write(datasets, attrs={"/": root | {"streamsim_table": 2}}))


def test_files_are_matched_by_name(xy, write, read, refused, opened):
    x, y = xy
    first = write({"X": x[:1000], "y": y[:1000]}, "1.h5", {"X": {"columns": list("abcde")}})
    second = write({"X": x[1000:, ::-1], "y": y[1000:]}, "2.h5", {"X": {"columns": list("edcba")}})
    assert_array_equal(read([first, second])[0].x, x)
    assert_array_equal(opened([first, second]).read(np.array([3, 999, 1000])).x, x[[3, 999, 1000]])
    assert_array_equal(read([first, second], arrays={"y": -y})[0].y, -y)
    other = write({"X": x, "y": y}, "3.h5", {"X": {"columns": list("abcdq")}})
    refused('3.h5: it has a column "q"', [first, other])
    refused('3.h5: no column "e"', [first, other], x="a,e")
