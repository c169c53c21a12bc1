import datetime
import decimal
import gzip
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamsim.files.cells import MISSING_INTEGER
from streamsim.interface.errors import StreamsimError
from streamsim.tables.text.importing import import_tables

CLEAN = "n,x,city,day\n1,1234.5,Zürich,2024-01-02\n2,NA,,2024-02-13\n3,-0.25,Rome,\n"
TABLE = {
    "n": [1, 2, 3],
    "x": [1234.5, None, -0.25],
    "city": ["Zürich", None, "Rome"],
    "day": [datetime.datetime(2024, 1, 2), datetime.datetime(2024, 2, 13), None],
}


def save(content, name="a.csv"):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return name


def imported(*names, **options):
    """The stored columns as lists, with None for missing."""
    import_tables(names, "out.h5", **options)
    table = {}
    with h5py.File("out.h5") as file:
        for i, name in enumerate(file.attrs["columns"]):
            column = file[f"columns/{i}"]
            values = column[:]
            if column.attrs["kind"] == "category":
                values = np.array([*file[f"levels/{i}"].asstr(), None])[values]
            elif column.attrs["kind"] == "time":
                values = values.view(f"M8[{column.attrs['unit']}]")
            table[name] = [None if v != v or v == MISSING_INTEGER else v for v in values.tolist()]
    return table


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        "# " + CLEAN,
        "Sales, 2024\nBy city,,,\n\n" + CLEAN.replace("\n2", "\n,,,\n \n\n2") + "\n\n",
        CLEAN.replace("1234.5", '"1,234.5"').replace("2024-01-02", "2024/1/2"),
        "sep=;\nn;x;city;day\n1;1.234,5;Zürich;2.1.2024\n2;;;13.02.2024\n3;-2,5E-01;Rome;\n",
    ],
)
def test_files_as_people_save_them(text):
    assert imported(save(text)) == TABLE


def test_compressed_and_encoded_files():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
        archive.writestr("__MACOSX/._a.csv", "junk")
    assert imported("a.zip") == TABLE
    assert imported(save(gzip.compress(CLEAN.encode(), mtime=0), "a.CSV.GZ")) == TABLE
    for encoding in ("cp1252", "utf-16"):
        assert imported(save(CLEAN.encode(encoding)), encoding=encoding) == TABLE


def test_ids_and_codes_keep_every_digit():
    text = f"id,huge,zip,ok,gaps\n{2**62 + 1},{2**64},00501,TRUE,true\n,1,10001,false,\n"
    assert imported(save(text)) == {
        "id": [2**62 + 1, None],
        "huge": [str(2**64), "1"],
        "zip": ["00501", "10001"],
        "ok": [True, False],
        "gaps": [1.0, None],
    }


def test_the_report_names_kinds_and_lookalikes():
    report = import_tables([save("x,cost,day,t\n1,$5,1/2/2024,2024-01-02T10:00+01:00\n")], "o.h5")
    assert (report.rows, report.kinds) == (1, ("number", "category", "category", "time"))
    assert ['"$5"' in report.notes[0], '"1/2/2024"' in report.notes[1]] == [True, True]


def test_types_that_show_late(small_batches):
    early, late = "1,,,1.50,7\n" * 500, "".join(f"2.5,3,w,A{i},007\n" for i in range(5))
    table = imported(save("a,b,c,d,e\n" + early + late))
    assert [column[0] for column in table.values()] == [1.0, None, None, "1.50", "7"]
    assert [column[-1] for column in table.values()] == [2.5, 3, "w", "A4", "007"]
    assert len(table["a"]) == 505


def test_a_stray_word_stops_the_import_until_it_is_explained(small_batches):
    name = save("x,y\n\n \n" + "1,2\n" * 500 + "-9999.0,?\n")
    with pytest.raises(StreamsimError, match=r"""a.csv, line 504: column "y".*--missing '\?'"""):
        imported(name)
    table = imported(name, missing=["?", "-9999"])
    assert (table["x"][-2:], table["y"][-2:]) == ([1, None], [2, None])
    assert imported(name, text=["y"])["y"][-2:] == ["2", "?"]


def test_options_settle_what_is_ambiguous():
    assert imported(save("a;b\n1.234;1\n"), decimal=",")["a"] == [1234]
    assert imported(save("1990,2000\n1,2\n"), skip_rows=0) == {"1990": [1], "2000": [2]}
    assert imported(save("a b\n1 2\n"), delimiter=" ") == {"a": [1], "b": [2]}
    assert imported(save("a\n1,5\n2,5\n")) == {"a": [1.5, 2.5]}


def test_parquet_and_csv_are_matched_by_name():
    columns = {
        "day": pa.array([datetime.date(2020, 1, 1)]),
        "city": pa.array(["NA"]).dictionary_encode(),
        "x": pa.array([decimal.Decimal("0.30")]),
        "n": pa.array([None], pa.uint8()),
    }
    pq.write_table(pa.table(columns), "b.parquet")
    last = {"n": None, "x": 0.3, "city": "NA", "day": datetime.datetime(2020, 1, 1)}
    assert imported(save(CLEAN), "b.parquet") == {n: [*TABLE[n], last[n]] for n in TABLE}
    with pytest.raises(StreamsimError, match=r'c.csv: no column "city".*Did you mean "City"'):
        imported("a.csv", save(CLEAN.replace("city", "City"), "c.csv"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b\n", "no rows"),
        ("a.csv", "a,b", "no rows"),
        ("a.csv", "1,2.5\n3,4\n", "line 1 looks like data"),
        ("a.csv", "a,a\n1,2\n", '2 columns are named "a"'),
        ("a.csv", "a,b\n1,2\n1,2\n3\n", "line 4 has 1 fields"),
        ("a.csv", 'a,b\n1,x\n2,"y\n3,z\n4,w\n', "quote"),
        ("a.csv", "a;b\n1.234;1\n", "line 2.*--decimal"),
        ("a.csv", 'a,b\n"1,234",1\n', "line 2.*--decimal"),
        ("a.csv", "a,b\nx,1\ny,2\nTotal,3\n", "line 4 is a row of totals"),
        ("a.csv", CLEAN.encode("cp1252"), "--encoding"),
        ("a.xlsx", b"PK\x03\x04", "Save it as CSV"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cut short"),
        ("a.zip", "text", "damaged"),
        ("a.parquet", "text", "damaged"),
    ],
)
def test_bad_files_leave_nothing(tmp_path, name, content, cause):
    with pytest.raises(StreamsimError, match=f"^{name}.*{cause}"):
        imported(save(content, name))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_damage_far_into_a_file_is_found(small_batches):
    rows = "a,b\n" + "".join(f"{i},x\n" for i in range(5000))
    with pytest.raises(StreamsimError, match="cut short"):
        imported(save(gzip.compress(rows.encode(), mtime=0)[:-100], "a.gz"))
    with pytest.raises(StreamsimError, match="--encoding"):
        imported(save(rows.encode() + b"1,\xfc\n"))


@pytest.mark.parametrize("out", ["b.csv", "precious.h5"])
def test_other_files_are_not_overwritten(tmp_path, out):
    with h5py.File(out, "w") as file:
        file["x"] = [1]
    before = (tmp_path / out).read_bytes()
    with pytest.raises(StreamsimError, match=out):
        import_tables([save(CLEAN)], out)
    assert (tmp_path / out).read_bytes() == before


def test_pandas_and_numba_are_not_imported():
    code = (
        "import sys; from streamsim.tables.text.importing import import_tables\n"
        "import_tables(['a.csv'], 'out.h5', missing=['2'])\n"
        "assert not {'pandas', 'numba'} & set(sys.modules)"
    )
    save(CLEAN.replace(",", ", "))
    subprocess.run([sys.executable, "-c", code], check=True)
