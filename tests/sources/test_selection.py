"""Columns, rows, categories and missing values, on tables in memory."""

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from streamsim.interface.errors import StreamsimError
from streamsim.interface.options import Selection
from streamsim.sources.batches import open_batch

TABLE = {
    "id": [2**60 + 1, 2, 3, 4, 5],
    "Age ": [10, None, 30, -9999, 50],
    "site": ["b", "a", "b", None, "c"],
    "w": [1.0, 0.0, 2.0, 4.0, 1.0],
    "y": [1.0, 2.0, 3.0, 4.0, 5.0],
}
FORMS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas nullable": lambda t: pd.DataFrame(t).convert_dtypes().astype({"site": "category"}),
    "pandas arrow": lambda t: pa.table(t).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars arrow": lambda t: pl.DataFrame(t).cast({"site": pl.Categorical}).to_arrow(),
    "arrow table": lambda t: pa.concat_tables([pa.table(t)[:2], pa.table(t)[2:]]),
    "arrow batch": pa.record_batch,
    "records": lambda t: pd.DataFrame(t).to_records(index=False),
}


@pytest.mark.parametrize("form", FORMS)
def test_frames(form, opened):
    source = opened(FORMS[form](TABLE), x="age,site", keep="id,site", missing="-9999")
    assert source.schema.columns == ["Age ", "site[a]", "site[c]"]
    expected = np.array([[10, 0, 0], [nan, 1, 0], [30, 0, 0], [nan, nan, nan], [50, 0, 1]])
    for rows in (slice(0, 5), np.array([1, 3, 4])):
        assert_array_equal(source.read(rows).x, expected[rows])
    assert source.missing_counts(slice(0, 5)) == {"Age ": 2, "site": 1}
    kept = {name: column.tolist() for name, column in source.kept(slice(0, 5)).items()}
    assert kept == {"id": TABLE["id"], "site": ["b", "a", "b", "", "c"]}


def test_arrays_are_not_copied(xy, opened, tmp_path):
    np.save(tmp_path / "x.npy", xy[0])
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    source = opened(mapped, arrays={"y": xy[1]}, first_row=100)
    block = source.read(slice(100, 110))
    assert np.shares_memory(block.x, mapped) and block.row[0] == 100
    assert source.paths == (tmp_path / "x.npy",)


@pytest.mark.parametrize("driver", [None, "core"])
def test_open_datasets(driver, xy, read, tmp_path):
    with h5py.File(tmp_path / "t.h5", "w", driver=driver) as file:
        file["a"], file["b"] = xy
        block, _ = read(file["a"], arrays={"y": file["b"]})
        assert file
    assert_array_equal(np.c_[block.x, block.y], np.c_[xy])


def test_default_predictors(opened):
    frame = pd.DataFrame(TABLE)
    source = opened(frame, arrays={"y": frame["y"]}, keep="id", linear="age")
    assert source.schema.columns == ["w", "Age "] and list(source.census.left_out) == ["site"]
    assert opened(TABLE, drop="id", weights="w").schema.columns == ["Age "]
    source = opened(TABLE, response="absent")
    assert "y" not in source.schema.columns and not source.read(slice(0, 5)).y.any()


def test_rows_and_conditions(read):
    block, schema = read(TABLE, x="site", rows="1:", where=["age >= 30", "site != 'a'"])
    assert_array_equal(np.c_[block.row, block.y], [[1, nan], [2, 3], [3, nan], [4, 5]])
    assert block.filtered == 2 and schema.terms[0].levels == ("b", "c")
    assert read(TABLE, where=f"id == {2**60}")[0].filtered == 5


def test_offsets_and_weights(read):
    block, _ = read(TABLE, x="age", offset="y", exposure="w", weights="w", y="id")
    assert_array_equal(block.weight, [1, nan, 2, 4, 1])
    assert_array_equal(block.offset, TABLE["y"] + np.log(block.weight))


def test_levels(read):
    schema = read(TABLE, x="w", categorical="w", reference="w=2.0")[1]
    assert schema.columns == ["w[0]", "w[1]", "w[4]"]
    block, schema = read({"a": [1, 2, 3], "y": ["yes", "no", None]})
    assert schema.response_levels == ("no", "yes")
    assert_array_equal(block.y, [1, 0, nan])


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ('no column "sitte". Did you mean "site"', {"x": "sitte"}),
        ("numbered from 0 to 4", {"x": "9"}),
        ("site is not numeric", {"y": "site"}),
        ("site is not numeric", {"weights": "site"}),
        ("is the response", {"x": "y"}),
        ("negative weight, -9999, in row 3", {"weights": "age"}),
        ('no level "q"', {"x": "site", "reference": "site=q"}),
        ("no condition", {"where": "w + 1"}),
        ("with a number", {"where": "w > 'one'"}),
        ("START:STOP", {"rows": "5"}),
        ("none of the table's 5 rows", {"rows": "7:9"}),
        ("5 rows, y has 2", {"arrays": {"y": [1, 2]}}),
    ],
)
def test_bad_selections(message, options, refused):
    refused(f"^the table: .*{message}", TABLE, **options)


def test_limits(refused):
    many = np.arange(6000)
    refused("a has more than 5,000 levels", {"a": many, "y": many}, categorical="a")
    wide = dict.fromkeys("abcy", many % 1900)
    refused("5,697 columns.* a alone", wide, categorical="a,b,c")
    refused("5,999 predictors", np.ones((2, 6000)), y=0)


def test_new_rows_under_a_schema(opened):
    schema = opened(TABLE, x="site,age", weights="w").schema
    source = opened({"Age ": [1, 2], "site": ["new", "c"]}, schema=schema, response="optional")
    assert_array_equal(source.read(slice(0, 2)).x, [[nan, nan, 1], [0, 1, 2]])
    assert source.unseen_levels(slice(0, 2)) == {"site": {"new": 1}} and not source.has_response


def test_unnamed_columns_under_a_schema(xy, read, refused):
    x = xy[0]
    block, schema = read(x, y=2, linear="0")
    for new in (x, x[:, [0, 1, 3, 4]]):
        assert_array_equal(read(new, schema=schema, response="optional")[0].x, block.x)
    assert not read(x[:, :4], schema=schema, response="optional")[0].y.any()
    for wrong in (x[:, :3], np.c_[x, x]):
        refused("the model has 4 predictors", wrong, schema=schema, response="absent")


def encode_batch(data, arrays, selection, census):
    with open_batch(data, arrays, selection, census) as source:
        return source.read(slice(source.start, source.stop)), source.census


def test_batches_grow_their_levels():
    def encode(site, y, schema):
        return encode_batch({"y": y, "site": site}, {}, Selection(x="site"), schema)[:2]

    block, first = encode(["m", "m"], ["yes", "no"], None)
    assert first.schema.response_levels == ("yes", "no") and block.y.tolist() == [0, 1]
    assert encode(["m", None], ["no", "no"], first)[1].schema is first.schema
    assert encode([None], [None], first)[1].schema is first.schema
    block, second = encode(["z", "a"], ["no", "no"], first)
    assert second.schema.columns == ["site[a]", "site[m]", "site[z]"]
    assert_array_equal(block.x, [[0, 0, 1], [1, 0, 0]])
    for site, y, message in ((1, "no", "now holds numbers"), ("m", "maybe", "two values")):
        with pytest.raises(StreamsimError, match=message):
            encode([site], [y], second)


def test_later_batches_must_match_the_first(xy):
    x, y = xy
    frame = pd.DataFrame(x, columns=list("abcde"))
    named, unnamed = (encode_batch(data, {"y": y}, Selection(), None)[1] for data in (frame, x))
    assert_array_equal(encode_batch(frame.iloc[:, ::-1], {"y": y}, Selection(), named)[0].x, x)
    for data, schema, message in (
        (frame.drop(columns="c"), named, 'no column "c"'),
        (frame.assign(c="text"), named, "c is not numeric"),
        (np.c_[x, y], unnamed, "6 columns"),
    ):
        with pytest.raises(StreamsimError, match=message):
            encode_batch(data, {"y": y}, Selection(), schema)
