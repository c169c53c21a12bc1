"""A pipe gives what import and fit give, or says why it cannot."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from streamsim_cli.main import main

COMMAND = [sys.executable, "-c", "from streamsim_cli.main import run; run()"]
LINEAR = ["--model", "linear", "--json"]


def table(cell, delimiter=",", header="v,a,y\n"):
    a, y = np.random.default_rng(0).normal(size=(2, 400)).round(3)
    rows = [f"{cell(row)},{a[row]},{y[row]}\n" for row in range(400)]
    return (header + "".join(rows)).replace(",", delimiter)


@pytest.mark.parametrize(
    ("text", "dialect", "model"),
    [
        (table(lambda r: r if r < 300 else r + 0.5), [], []),
        (table(lambda r: "" if r < 200 else r), [], []),
        (table(lambda r: 2**62 + r % 3), [], ["--categorical", "v"]),
        (table(lambda r: 2**62 + r % 3 if r % 7 else ""), [], ["--categorical", "v"]),
        (table(lambda r: ["true", "false"][r % 2] if r < 390 else ""), [], ["--categorical", "v"]),
        (table(lambda r: "" if r < 200 else "note"), [], ["-x", "a"]),
        (table(lambda r: f"2024-01-{1 + r % 28:02}T01:00+02:00"), [], ["--where", "v<2024-01-09"]),
        (table(lambda r: r % 3 if r < 390 else "007"), ["--text", "v"], ["-x", "v,a"]),
        (table(lambda r: r, "  ", ""), ["--no-header"], ["-y", "column_2"]),
        (table(lambda r: r, ";").replace(".", ","), ["--decimal", ",", "--delimiter", ";"], []),
        (
            table(lambda r: r % 9 or "?", header="x,x,x\nv,a,y\n"),
            ["--skip-rows", "1", "--missing", "?"],
            [],
        ),
    ],
    ids=range(11),
)
def test_both_routes_give_one_fit(small_batches, pipe, capsys, text, dialect, model):
    Path("a.csv").write_text(text)
    assert main(["import", "a.csv", "a.h5", *dialect]) == 0
    assert main(["fit", "a.h5", *LINEAR, *model]) == 0
    pipe(text)
    assert main(["fit", "-", *LINEAR, *dialect, *model]) == 0
    from_file, from_pipe = map(json.loads, capsys.readouterr().out.splitlines()[-2:])
    assert from_pipe["rows"] == from_file["rows"]
    np.testing.assert_allclose(from_pipe["coef"], from_file["coef"], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table(lambda r: r if r < 300 else f"w{r}"), 'line 302: column "v" holds numbers, but'),
        (table(lambda r: r if r < 300 else "007"), "that it holds text"),
        (table(lambda r: "2024-01-02" if r < 300 else "soon"), "that it holds text"),
        (table(lambda r: "" if r < 300 else r, header=",a,y\n"), "that it holds numbers"),
        ("", "it is empty"),
        (b"\x1f\x8b\x08", "gzip"),
        ("é,y\n1,2\n".encode("cp1252"), "--encoding"),
    ],
    ids=range(7),
)
def test_refusals(small_batches, pipe, capsys, content, cause):
    pipe(content)
    assert main(["fit", "-", *LINEAR]) == 1
    error = capsys.readouterr().err
    assert error.startswith("streamsim: standard input")
    assert cause in error


@pytest.mark.parametrize("spelling", ["{}.5 kg", "${}.23", "{}.5kg", "({}.5)"])
def test_numbers_with_units_get_a_note(pipe, capsys, spelling):
    pipe(table(lambda r: spelling.format(r % 5)))
    assert main(["sample", "-", "--model", "linear", "--out", "s.csv"]) == 0
    assert f'as text, because of values such as "{spelling.format(0)}"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "a.h5", "--no-header"], "--no-header describes text"),
        (["sample", "a.h5", "--out", "s.csv", "--skip-rows", "0"], "--skip-rows describes text"),
        (["fit", "-"], "standard input: it is closed"),
    ],
)
def test_refusals_before_reading(monkeypatch, capsys, arguments, cause):
    monkeypatch.setattr("sys.stdin", None)
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_wait_on_a_quiet_pipe(number):
    with subprocess.Popen([*COMMAND, "fit", "-", *LINEAR], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"x,y\n" + b"0.123456789012345678901234567890,2\n" * 25_000)
        process.stdin.flush()
        process.send_signal(number)
        assert process.wait(30) >= 128
