import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim import StreamsimError
from streamsim.files.retyped import differs

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RANDOM.normal(size=4000), "id": np.arange(4000) + 7})
Y = TABLE.a.to_numpy() + RANDOM.normal(size=4000)
JOB = {"model": "linear", "x": "a"}


def sheet(path, picks, y):
    picks.save(path)
    pd.read_csv(path).assign(y=y).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("mark", [-999.9, "unsure"])
def test_missing_applies_to_labels(tmp_path, mark):
    picks = streamsim.select(TABLE, size=200, seed=0)
    y = Y[picks.row].astype("f4")
    marked = [mark] * 20 + y[20:].tolist()
    lists = [sheet(tmp_path / "s.csv", picks, marked)]
    lists += [picks.labelled(np.array(marked, "f4"))] if mark == -999.9 else []
    for labels in lists:
        result = streamsim.fit(TABLE, labels=labels, missing=[mark], **JOB)
        assert_allclose(result.coef, np.polyfit(TABLE.a[picks.row[20:]], y[20:], 1)[0])
        assert (result.rows_unlabelled, result.hausman_p) == (20, None)


def test_a_table_in_another_order_is_refused(tmp_path):
    picks = streamsim.select(TABLE, size=200, keep="id", seed=0)
    for labels in (sheet(tmp_path / "s.csv", picks, Y[picks.row]), picks.labelled(Y[picks.row])):
        assert streamsim.fit([TABLE[:999], TABLE[999:]], labels=labels, **JOB).rows == 4000
        with pytest.raises(StreamsimError, match="column id disagrees with the table in 200 of"):
            streamsim.fit(TABLE[::-1], labels=labels, **JOB)


@pytest.mark.parametrize("part", [{"where": "a > 0"}, {"rows": ":2000"}])
def test_a_list_from_other_rows_is_refused(part):
    picks = streamsim.select(TABLE, size=400, seed=0, **part).labelled(Y.__getitem__)
    assert streamsim.fit(TABLE, labels=picks, **JOB, **part).converged
    for route, more in ((streamsim.fit, {}), (streamsim.select, {"size": 50})):
        with pytest.raises(StreamsimError, match="was drawn from about"):
            route(TABLE, labels=picks, **JOB, **more)


def test_sound_lists_pass_however_short_or_long():
    for seed in range(40):
        pilot = streamsim.select(TABLE, size=(12, 3000)[seed % 2], seed=seed)
        lists = [pilot.labelled(Y.__getitem__)]
        picks = streamsim.select(
            TABLE, size=(3, 990)[seed % 4 // 2], labels=lists, seed=seed, **JOB
        )
        lists.append(picks.labelled(Y.__getitem__))
        assert streamsim.fit(TABLE, labels=lists, **JOB).rows == 4000


@pytest.mark.parametrize(
    ("written", "same", "other"),
    [
        ("1234567890123456789", ["1.23457E+18", "1234567890123450000", "1,23E+18"], "1.3E+18"),
        ("0.123456", ["0,12", "12%", "123456", "123.456"], "0.13"),
        ("1234", ["1,234.00", "1.234", "$1,234", "####", ""], "1235"),
        ("007", ["7"], "8"),
        ("-1.5", ["-1,5", "−1.50", "01. Mai", "01.05.2024"], "-2.5"),
        ("2020-01-31T10:00:00", ["1/31/20 10:00", "31.01.2020", "31-Jan-20", "43861"], "1/30/20"),
        ("SEPT2", ["2-Sep", "sept2"], "SEPT3"),
        ("Zürich", ["Z\ufffdrich", "ZÃ¼rich"], "Bern"),
        ("=A1", ["'=A1", "#NAME?"], "A2"),
        ("True", ["TRUE", "WAHR", "1"], "FALSE"),
    ],
)
def test_what_spreadsheets_do_is_no_disagreement(written, same, other):
    assert [cell for cell in same if differs(written, cell)] == [] and differs(written, other)


def test_work_in_a_sheet_is_not_overwritten(tmp_path):
    path = tmp_path / "s.csv"
    for _ in range(2):
        streamsim.select(TABLE, size=9, keep="id", out=path)
    written = pd.read_csv(path)
    written.assign(label=1).to_csv(path, index=False)
    with pytest.raises(StreamsimError, match='column "label" is filled in'):
        streamsim.select(TABLE, size=9, keep="id", out=path)
    written.assign(y=1).to_csv(path, index=False, sep="\t", encoding="utf-16")
    with pytest.raises(StreamsimError, match="holds labels"):
        streamsim.select(TABLE, size=9, out=path, force=True)
    assert pd.read_csv(path, sep="\t", encoding="utf-16").y.sum() == 9
