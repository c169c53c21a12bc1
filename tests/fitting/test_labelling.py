import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamsim
from streamsim import StreamsimError


def fill(path, label):
    with open(path, newline="") as file:
        lines = list(csv.DictReader(file))
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, lines[0])
        writer.writeheader()
        writer.writerows(line | {"y": label(int(line["row"]))} for line in lines)
    return path


def test_sheets_picks_and_a_callback_give_one_fit_from_distinct_rows(simulate, write_xy, tmp_path):
    x, y, truth = simulate("logistic", 30_000, columns=4)
    path, options = write_xy(x), {"model": "logistic", "seed": 3}
    pilot = streamsim.select(path, size=300, out=tmp_path / "pilot.csv", **options)
    sheets = [fill(tmp_path / "pilot.csv", lambda row: ["no", "Yes"][int(y[row])])]
    picks = streamsim.select(path, size=900, labels=sheets, out=tmp_path / "picks.csv", **options)
    sheets.append(fill(tmp_path / "picks.csv", lambda row: ["No", "yes"][int(y[row])]))
    assert len({*pilot.row, *picks.row}) == 1200

    result = streamsim.fit(path, labels=sheets[::-1], **options)
    assert (result.sample_rows, result.rows, result.event.lower()) == (1200, 30_000, "yes")
    assert (np.abs(result.coef - truth) < 4 * result.se).all()
    in_memory = streamsim.fit(
        path, labels=[one.labelled(y[one.row]) for one in (pilot, picks)], **options
    )
    called_back = streamsim.fit(path, labels=y.__getitem__, pilot=300, size=900, **options)
    assert_allclose([in_memory.coef, called_back.coef], [result.coef] * 2, atol=1e-6)


def test_blank_labels_are_counted_and_bad_ones_name_their_line(simulate, write_xy, tmp_path):
    x, y, _ = simulate("poisson", 5000, columns=2)
    path, sheet = write_xy(x), tmp_path / "pilot.csv"
    row = streamsim.select(path, size=100, out=sheet, seed=0).row
    fill(sheet, lambda at: "" if at in row[:7] else y[at])
    result = streamsim.fit(path, model="poisson", labels=sheet)
    assert (result.sample_rows, result.rows_unlabelled) == (93, 7)
    with pytest.raises(StreamsimError, match=r"pilot\.csv"):
        streamsim.select(path, size=100, out=sheet)
    for label, cause in ((-1, "negative"), ("many", "not a number")):
        fill(sheet, lambda at, label=label: label if at == row[9] else y[at])
        with pytest.raises(StreamsimError, match=f"pilot.csv, line 11: .*{cause}"):
            streamsim.fit(path, model="poisson", labels=sheet)


def test_a_pilot_of_one_class_still_selects(simulate):
    x = simulate("logistic", 5000, columns=2)[0]
    pilot = streamsim.select(x, size=50, seed=0).labelled(np.zeros(50))
    assert len(streamsim.select(x, size=200, model="logistic", labels=pilot, seed=0)) == 200


def test_auto_is_unweighted_only_while_the_model_holds(simulate):
    x, y, _ = simulate("ridge", 50_000, columns=3)
    options = {
        "model": "linear",
        "criterion": "response-free",
        "pilot": 500,
        "size": 3000,
        "seed": 0,
    }
    assert streamsim.fit(x, y, **options).estimator == "unweighted"
    bent = streamsim.fit(x, y + x[:, 0] ** 3, **options)
    assert bent.estimator == "weighted" and bent.hausman_p < 0.01
    assert abs(bent.coef[0] - 4) < 4 * bent.se[0]


@pytest.mark.parametrize("estimator", ["weighted", "unweighted"])
def test_response_free_standard_errors_are_the_spread_around_the_truth(simulate, estimator):
    errors = []
    for seed in range(60):
        x, y, truth = simulate("poisson", 8000, seed, columns=4)
        result = streamsim.fit(
            x,
            y,
            model="poisson",
            criterion="response-free",
            estimator=estimator,
            pilot=200,
            size=800,
            seed=seed,
        )
        errors.append((result.coef - truth) / result.se)
    assert np.std(errors) == pytest.approx(1, abs=0.15)
