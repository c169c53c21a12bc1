import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from streamsim_cli.main import app, main

import streamsim

STREAMSIM = str(Path(sys.executable).with_name("streamsim"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        code = main(line.split())
        return code, *capsys.readouterr()

    assert run("simulate data.h5 --design d4 --rows 70000 --seed 3")[0] == 0
    return run


def test_json_is_the_python_result(run):
    code, out, err = run("fit data.h5 --seed 4 --json")
    found, result = json.loads(out), streamsim.fit("data.h5", seed=4)
    assert (code, err) == (0, "")
    assert found | {"seconds": None} == {
        name: np.asarray(getattr(result, name)).tolist() for name in found
    } | {"seconds": None}
    assert found["seconds"].keys() == {"pilot", "score", "draw", "fit", "check"}
    with h5py.File("data.h5") as file:
        assert_allclose(found["coef"], file.attrs["coef"], atol=1e-3)


def test_a_picked_seed_is_printed_and_repeats_the_fit(run):
    first = run("fit data.h5 --model ridge -x x0,3")[1].splitlines()
    seed = first[1].split("seed ")[1].split(";")[0]
    assert (
        run(f"fit data.h5 --model ridge -x 0 -x x3 --seed {seed}")[1].splitlines()[2:] == first[2:]
    )


def test_predict_writes_every_row_and_reports_quality(run):
    run("fit data.h5 --out model.json")
    with h5py.File("data.h5", "r+") as file:
        file["X"][5, 2] = np.nan
        x, y = file["X"][()], file["y"][()]
    code, out, _ = run("predict model.json data.h5 --out pred.h5 --json")
    with h5py.File("pred.h5") as file:
        prediction = file["prediction"][()]
    assert code == 0 and list(np.flatnonzero(np.isnan(prediction))) == [5]
    assert_allclose(prediction, streamsim.load("model.json").predict(x))
    assert json.loads(out)["r_squared"] == pytest.approx(
        1 - np.nanmean((y - prediction) ** 2) / np.delete(y, 5).var()
    )
    run("predict model.json data.h5 --out pred.csv --index --interval --rows :9")
    assert list(pd.read_csv("pred.csv")) == ["prediction", "index", "lower", "upper"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.h5", "absent.h5"),
        ("fit data.h5 -x x0,xx11", 'Did you mean "x11"'),
        ("fit data.h5 --size -3", "size must be"),
        ("fit data.h5 --size many", "--size"),
        ("fit data.h5 --model forest", "model must be one of"),
        ("fit data.h5 --memory 100MB", "this job needs"),
        ("fit data.h5 --out data.h5", "data.h5"),
        ("fit data.h5 --plot fit.txt", "must end in"),
        ("sample data.h5 --out data.h5", "data.h5"),
        ("predict data.h5 data.h5 --out p.csv", "not a streamsim model"),
        ("select data.h5 --size 80000 --out p.csv", "only 70,000"),
        ("simulate new.h5 --rows 10 --design d9", "no design"),
    ],
)
def test_bad_input_gets_one_line_and_harms_nothing(run, line, cause):
    before = Path("data.h5").read_bytes()
    code, out, err = run(line)
    assert code and not out and cause in err and err.count("\n") == 1
    assert os.listdir() == ["data.h5"] and Path("data.h5").read_bytes() == before


def test_simulate_does_not_replace_someones_table(run, write_xy):
    assert run(f"simulate {write_xy(np.ones((3, 2)))} --rows 10")[0] == 1
    assert run("simulate data.h5 --rows 10")[0] == 0


def test_a_fit_that_did_not_converge_says_so_and_fails(run, write_xy):
    x = np.random.default_rng(0).normal(size=(500, 2))
    code, out, err = run(f"fit {write_xy(x, x[:, 0] > 0)} --model logistic --json")
    assert code == 3 and not json.loads(out)["converged"] and "separation" in err


def test_every_command_has_an_example(run):
    for command in app.registered_commands:
        assert f"streamsim {command.name}" in " ".join(
            run(f"{command.name} --help")[1].split("Example")[1].split()
        )


def test_a_pipe_gives_the_fit_of_the_table(shop):
    options = ["-y", "spend", "-x", "price,town", "--model", "linear", "--json"]
    done = subprocess.run(
        [STREAMSIM, "fit", "-", *options],
        input=pd.DataFrame(shop).to_csv(index=False),
        capture_output=True,
        text=True,
    )
    assert_allclose(
        json.loads(done.stdout)["coef"],
        streamsim.fit(shop, "spend", x="price,town", model="linear").coef,
    )


def test_help_and_inspect_do_not_import_numba(run):
    code = (
        "import sys;"
        "from streamsim_cli.main import main;"
        "main(['--help']);"
        "main(['inspect', 'data.h5']);"
        "sys.exit('numba' in sys.modules);"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_ctrl_c_leaves_no_partial_output(tmp_path):
    process = subprocess.Popen(
        [STREAMSIM, "simulate", "big.h5", "--rows", "10000000"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    )
    while not os.listdir(tmp_path) and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and b"Traceback" not in process.stderr.read()
    assert os.listdir(tmp_path) == []
