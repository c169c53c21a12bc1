"""A value means the same in a frame, in an import and in a pipe."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamsim
from streamsim import StreamsimError
from streamsim.files.cells import as_text
from streamsim.tables.columns.stores import ArrayStore, WindowStore
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect
from streamsim.tables.text.importing import import_tables
from streamsim.tables.text.pipe import read_pipe

K = np.tile([1, 1, 2, 3], 15)
BASE = pd.DataFrame({"a": np.sin(np.arange(60)), "y": np.cos(np.arange(60))})
JOB = {"model": "linear", "y": "y", "x": "a"}


def imported(table, **options):
    pq.write_table(pa.table(table), "t.parquet")
    import_tables(["t.parquet"], "t.h5", **options)
    return "t.h5"


def levels(source):
    return streamsim.fit(source, categorical="v", **JOB).columns[1:]


def test_truths_with_a_gap_and_as_bytes():
    frame = BASE.assign(v=pd.array([None, *(K[1:] == 2)], "boolean"))
    frame.to_csv("t.csv", index=False)
    import_tables(["t.csv"], "c.h5")
    as_bytes = pa.table(BASE).append_column("v", pa.array(K == 2).cast("int8").cast(pa.bool8()))
    assert levels("c.h5") == levels(imported(frame)) == levels(imported(as_bytes)) == ["v[True]"]


def test_durations():
    frame = BASE.assign(v=pd.to_timedelta(K * 12, "h").astype("m8[us]"))
    for source in (frame, frame.astype({"v": object}), pl.from_pandas(frame), imported(frame)):
        assert levels(source) == ["v[1 days]", "v[36 hours]"]
        assert streamsim.fit(source, where=["v > 0", "v < 1441 min"], **JOB).rows == 45
        assert streamsim.fit(source, categorical="v", missing="1 day", **JOB).rows == 45
    with pytest.raises(StreamsimError, match="a duration such as"):
        streamsim.fit(frame, where="v > 5", **JOB)
    slope = streamsim.fit("t.h5", **JOB | {"x": "v"}).coef[0]
    assert slope == pytest.approx(np.polyfit(K * 12 * 3600e9, BASE.y, 1)[0], rel=1e-6, abs=0)


def test_an_offset_is_kept_and_a_date_may_be_missing(pipe):
    frame = BASE.assign(v=pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(K, "D"))
    frame.to_csv("t.csv", index=False)
    assert not import_tables(["t.csv"], "c.h5").notes
    pipe(frame.to_csv(index=False))
    (batch,) = read_pipe(TableReader(Dialect(), ()))
    for source in (frame, "c.h5", batch, imported(frame)):
        assert streamsim.fit(source, where="v >= 2020-01-03", **JOB).rows == 30
        assert streamsim.fit(source, categorical="v", missing="2020-01-03", **JOB).rows == 45
    assert streamsim.fit(imported(frame, missing=["2020-01-03"]), categorical="v", **JOB).rows == 45
    frame.assign(v=frame.v + pd.to_timedelta(K * 50, "D")).to_csv("t.csv", index=False)
    assert "several offsets from UTC" in import_tables(["t.csv"], "c.h5").notes[0]


@pytest.mark.parametrize("first", [2**60, 2**63, 2**66])
def test_whole_decimals_keep_their_digits(first):
    ids = pa.array([Decimal(first + int(k)) for k in K], pa.decimal128(20, 0))
    table = pa.table(BASE).append_column("v", ids)
    sources = [table, pl.from_arrow(table), imported(table), table.to_pandas()]
    for source in sources[: 4 if first < 2**64 else 3]:
        assert levels(source) == [f"v[{first + 2}]", f"v[{first + 3}]"]


def test_parquet_takes_no_text_options_and_notes_a_lost_index():
    BASE.rename_axis("day").to_parquet("t.parquet")
    assert 'index "day" is left out' in import_tables(["t.parquet"], "t.h5").notes[0]
    with pytest.raises(StreamsimError, match="--skip-rows is for text"):
        import_tables(["t.parquet"], "t.h5", skip_rows=3)


@pytest.mark.parametrize("names", [["unit price", "y"], ["y", "a b"], ["a b c", "d"]])
@pytest.mark.parametrize("index", [True, False])
def test_a_blank_in_a_printed_name_is_refused(names, index):
    Path("t.txt").write_text(BASE.set_axis(names, axis=1).to_string(index=index))
    with pytest.raises(StreamsimError):
        import_tables(["t.txt"], "t.h5")


def test_decimal_commas_between_blanks():
    Path("t.txt").write_text("1,5 2,5\n3,5 4,5\n5,5 6,5\n")
    with pytest.raises(StreamsimError, match="--delimiter blanks"):
        import_tables(["t.txt"], "t.h5", no_header=True)
    import_tables(["t.txt"], "t.h5", no_header=True, delimiter="blanks")
    assert streamsim.fit("t.h5", y=1, model="linear").intercept == pytest.approx(1)


def test_two_predictors_cannot_share_a_name():
    frame = BASE.assign(g=np.array(["", "v", "u", "w"])[K], **{"g[u]": K})
    with pytest.raises(StreamsimError, match=r'both give a predictor "g\[u\]"'):
        streamsim.fit(frame, **JOB | {"x": ["g", "g[u]"]})


def test_the_top_bit_is_a_value_and_a_derived_store_grows():
    assert as_text(np.array([2**63], np.uint64)) == [str(2**63)]
    store = ArrayStore(K)
    store.growing = True
    assert WindowStore(store, range(9)).growing
