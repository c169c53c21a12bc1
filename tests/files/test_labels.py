import numpy as np
import pytest

from streamsim.files.labels import read_label_sheet
from streamsim.files.writers import write_label_sheet
from streamsim.interface.errors import StreamsimError

HEADER = "row,probability,y\n"


def read(tmp_path, text):
    (tmp_path / "s.csv").write_bytes(text.encode())
    return read_label_sheet(tmp_path / "s.csv", range(2000))


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "3,0.00015,1.5\n7,0.5,\n1200,1,1\n",
        "\ufeffRow;Probability;Y\r\n1.200;1;TRUE\r\n;;\r\n\r\n7;0,5\r\n3;1,5E-04;1,5\r\n",
        "My labels\n\nnote\ty\trow\tprobability\nx\t1,5\t3\t0,00015\n\tNA\t7\t50%\n\t1\t1200\t1",
        HEADER + '3,0.00015,\n3.0,0.00015,"1,5"\n7, 0.5, \n1200,1,1\n1200,1,1.0\n',
    ],
)
def test_sheets_as_spreadsheets_save_them(tmp_path, text):
    sheet = read(tmp_path, text)
    assert sheet.row.tolist() == [3, 7, 1200]
    assert sheet.probability.tolist() == [0.00015, 0.5, 1]
    assert sheet.label == [1.5, None, 1]


def test_text_labels_and_their_lines(tmp_path):
    sheet = read(tmp_path, "title\n" + HEADER + "9,1, spam \n\n2,1,ham\n")
    assert (sheet.label, sheet.line.tolist()) == (["ham", "spam"], [5, 3])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "2000,0.5,1", "line 2: row 2000 is outside the table"),
        (HEADER + "1.5,0.5,1", "line 2: .* not a row number"),
        (HEADER + "1,0,1", "line 2: the probability"),
        (HEADER + "1,1.5,1", "line 2: the probability"),
        (HEADER + "1,0.5,1\n1,0.5,0", "line 3: row 1 has a different label on line 2"),
        (HEADER + '1,0.5,"1,234"', "could be 1.234 or 1234"),
        (HEADER + "1,0.5,1,5", "line 2 has more cells"),
        (HEADER, "lists no rows"),
        ("row,y\n1,1", "no line names the columns"),
    ],
)
def test_bad_sheets(tmp_path, text, cause):
    with pytest.raises(StreamsimError, match=rf"s\.csv.*{cause}"):
        read(tmp_path, text)


def test_an_unfilled_sheet_is_replaced(tmp_path):
    path = tmp_path / "s.csv"
    for row in (1, 2):
        write_label_sheet(path, np.array([row]), np.array([0.25]), {"Y": np.array(["@a"])})
    assert path.read_text() == "row,probability,y,Y_\n2,0.25,,'@a\n"


@pytest.mark.parametrize("text", [HEADER + "1,0.5,0\n", "y;row;probability\nx;;", "a,b\n1,2\n"])
def test_labels_and_other_files_are_never_overwritten(tmp_path, text):
    path = tmp_path / "s.csv"
    path.write_text(text)
    with pytest.raises(StreamsimError, match="not overwritten"):
        write_label_sheet(path, np.array([1]), np.array([0.5]), {})
    assert path.read_text() == text


def test_an_open_quote_in_a_remark_loses_no_labels(tmp_path):
    path = tmp_path / "sheet.csv"
    path.write_text('row,probability,y,remark\n1,0.5,1,"unsure\n2,0.5,0,\n3,0.5,1,\n')
    with pytest.raises(StreamsimError, match="line 2 opens a quote"):
        read_label_sheet(path, range(9))
