"""Tables as other programs print them, and blocks cut at any place."""

import csv
import io
import random

import numpy as np
import pandas as pd
import pytest

from streamsim.interface.errors import StreamsimError
from streamsim.tables.text.batches import TableReader
from streamsim.tables.text.dialect import Dialect

TABLE = {"n": [1, 20, 3], "x": [-1.5, 2.0, 30.25], "y": [0, 1, 1]}
FRAME = pd.DataFrame(TABLE)
UNNAMED = {f"column_{at}": values for at, values in enumerate(TABLE.values())}
PSQL = """\
 n  |   x   | y
----+-------+---
  1 |  -1.5 | 0
 20 |     2 | 1
  3 | 30.25 | 1
(3 rows)

"""
MYSQL = """\
+----+-------+---+
| n  | x     | y |
+----+-------+---+
|  1 |  -1.5 | 0 |
| 20 |     2 | 1 |
|  3 | 30.25 | 1 |
+----+-------+---+
3 rows in set (0.00 sec)
"""


def read(text, text_columns=(), **dialect):
    with open("a.txt", "w", newline="") as file:
        file.write(text)
    reader, table = TableReader(Dialect(**dialect), (), text_columns), {}
    for source, cells in reader.cells(["a.txt"]):
        for name, values in reader.typed(source, cells).to_pydict().items():
            table.setdefault(name, []).extend(values)
    return table


def savetxt(**options):
    text = io.StringIO()
    np.savetxt(text, FRAME.to_numpy(), **options)
    return text.getvalue()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text",
    [
        PSQL,
        PSQL + "Time: 0.412 ms\n",
        "n|x|y\n1|-1.5|0\n20|2|1\n3|30.25|1\n(3 rows)\n",
        MYSQL,
        MYSQL.translate(str.maketrans("+|", "┼│")).replace("--", "──").replace("─-", "──"),
        "Timing is on.\nSET\n" + PSQL.replace("rows", "Zeilen"),
        "| n | x | y |\n|--:|:--|---|\n| 1 | -1.5 | 0 |\n| 20 | 2 | 1 |\n| 3 | 30.25 | 1 |\n",
        "```csv\n" + FRAME.to_csv(index=False) + "```\n",
        "n   x      y\n--  -----  -\n1   -1.5   0\n20  2      1\n3   30.25  1\n\n(3 rows affected)",
        "Results of the second run\n\nn \t x y\n 1 -1.5\t0 \n20\t\t2 1\n3 30.25 1\n",
        "n x y\n1 -1,5 0\n20 2,0 1\n3 30,25 1\n",
        '"n" "x" "y"\n1 -1.5 0\n20 2 1\n3 30.25 1\n',
        FRAME.to_string(index=False),
        FRAME.to_csv(sep=" ", index=False),
        savetxt(header="n x y"),
        savetxt(header="n x y", comments="#", fmt="%8.2f"),
        savetxt(header="made by me\non a Monday, in 2024\nn x y", footer="the end"),
        savetxt(header="n,x,y", delimiter=",", footer="the end"),
    ],
)
def test_printed_tables(text, ending):
    assert read(text.replace("\n", ending)) == TABLE


@pytest.mark.parametrize(
    "text",
    [
        '"n" "x" "y"\n"0" 1 -1.5 0\n"1" 20 2 1\n"2" 3 30.25 1\n',
        '"n","x","y"\n"0",1,-1.5,0\n"1",20,2,1\n"2",3,30.25,1\n',
        "n\tx\ty\n0\t1\t-1.5\t0\n1\t20\t2\t1\n2\t3\t30.25\t1\n",
        FRAME.to_string(),
    ],
)
def test_row_names_are_text(text):
    assert read(text) == {"row.names": ["0", "1", "2"], **TABLE}


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(index=False, header=False),
        FRAME.to_string(index=False, header=False),
        savetxt(),
        savetxt(delimiter=", "),
        savetxt(delimiter="\t"),
        "".join(PSQL.splitlines(keepends=True)[2:5]),
    ],
)
def test_no_header_is_suggested_and_works(text):
    with pytest.raises(StreamsimError, match=r"line 1 looks like data.*--no-header"):
        read(text)
    assert read(text, no_header=True) == UNNAMED
    assert read("# some remarks here\n" + text, no_header=True) == UNNAMED
    assert read("a 1\nb\n" + text, no_header=True, skip_rows=2) == UNNAMED


@pytest.mark.parametrize("first", ["0,Rome,a", "0,1,a", "1.5,?,a", "inf,2,a"])
def test_a_first_row_never_passes_for_names(first):
    rest = "\n1,Oslo,b\n2,Bern,c\n" if "Rome" in first else "\n1,0,b\n0,1,c\n"
    with pytest.raises(StreamsimError, match="line 1 looks like data"):
        read(first + rest)
    assert len(read(first + rest, no_header=True)["column_0"]) == 3


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ('"a b"  "c"\n"x,  y"  1\n"z,"""  NA\n', {"a b": ["x,  y", 'z,"'], "c": [1, None]}),
        ('"g" "c"\n"x,y" 1\n"z,w" 2\n', {"g": ["x,y", "z,w"], "c": [1, 2]}),
        ("a b c\n1  3\n4 5 6\n 8 \n", {"a": [1, 4, None], "b": [None, 5, 8], "c": [3, 6, None]}),
        ("weight\n2.5 kg\n3.5 kg\n", {"weight": ["2.5 kg", "3.5 kg"]}),
        ("city name\nNew York\nSan Jose\n", {"city name": ["New York", "San Jose"]}),
        (" x \n---\n 1\n 2\n(2 rows)\n", {"x": [1, 2]}),
        (
            " g   | x\n-----+---\n a b |  \n     | 2\n(2 rows)\n",
            {"g": ["a b", None], "x": [None, 2]},
        ),
        ('"x"\n"a" 0.5\n"b" 2\n', {"row.names": ["a", "b"], "x": [0.5, 2]}),
        ("#colour,x\n#fff,2\n#000,4\n", {"#colour": ["#fff", "#000"], "x": [2, 4]}),
        ("0,1\n0.5,1\n", {"0": [0.5], "1": [1]}),
    ],
)
def test_blanks_that_do_and_do_not_separate(text, table):
    assert read(text) == table


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PSQL.replace("(3 rows)", "(2 rows)"), "footer counts 2"),
        (PSQL + PSQL, "line 6 has 1 fields"),
        ("a  b  c\n1  2  3\n1  2  3\n4     6\n", "line 4 has 2 fields"),
        ("id when y\n1 2024-01-02 10:00 3.5\n2 2024-01-03 10:00 4.5\n", "line"),
        ("id  city      y\n1   New York  2\n2   San Jose  3\n", "line 1 has 3 fields, not 4"),
        ("a,b\n1,2,3\n2,4,5\n", "line 2"),
    ],
)
def test_what_would_shift_or_add_values_is_refused(text, cause):
    with pytest.raises(StreamsimError, match=cause):
        read(text)


@pytest.mark.parametrize("seed", range(20))
def test_blocks_agree_with_the_csv_module(small_batches, seed):
    pick = random.Random(seed).choice
    cells = ["a", '5"', 'a""b', '"a\nb"', '"a,""\n,"', '"""a"', '"a\r\n"""', '",a,"', 'a"b"c"']
    text = "p,q\n" + "".join(f"{pick(cells)},{pick(cells)}\r\n" for _ in range(300))
    p, q = zip(*list(csv.reader(io.StringIO(text, newline="")))[1:], strict=True)
    assert read(text, ["p", "q"], delimiter=",") == {"p": list(p), "q": list(q)}


@pytest.mark.parametrize("rows", range(150, 200, 3))
def test_a_footer_is_found_wherever_a_block_ends(small_batches, rows):
    text = " x | y\n---+---\n" + " 1 | 2\n" * rows + f"({rows} rows)\n\n"
    assert read(text) == {"x": [1] * rows, "y": [2] * rows}
