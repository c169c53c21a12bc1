"""Every output, aimed at every kind of file."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from streamsim_cli.main import main

import streamsim
from streamsim.files.kinds import KIND_ATTRIBUTE, Kind, kinds_of
from streamsim.files.outputs import check_output, output
from streamsim.interface.errors import StreamsimError

TABLES = (".h5", ".csv", ".parquet")
COMMANDS = {
    "simulation.h5": "simulate {} --rows 300 --columns 2",
    "table.h5": "import raw.csv {}",
    "model.json": "fit simulation.h5 --model linear --out {}",
    "sheet.csv": "select simulation.h5 --size 20 --out {}",
    **{f"plot{e}": "plot model.json --out {}" for e in (".png", ".svg", ".pdf", ".jpg")},
    **{f"sample{e}": "sample simulation.h5 --model linear --out {}" for e in TABLES},
    **{f"prediction{e}": "predict model.json simulation.h5 --interval --out {}" for e in TABLES},
}
FOREIGN = {
    "raw.csv": "x,y,prediction\n1.5,2,3.5\n2.5,1,0.5\n",
    "scores.csv": "prediction,y\n1,2\n",
    "settings.json": '{"kept": {"format": "streamsim-model"}}',
    "paper.pdf": "%PDF-1.4\n",
    "cut.h5": "\x89HDF\r\n",
    "cut.parquet": "PAR1",
}


def run(command, out):
    return main(command.format(out).split())


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("outputs")):
        for name, text in FOREIGN.items():
            Path(name).write_text(text, encoding="latin-1")
        assert not any(run(command, name) for name, command in COMMANDS.items())
        streamsim.StreamSampler("linear").save("sampler.h5")
        return Path.cwd()


@pytest.fixture(autouse=True)
def _among_the_outputs(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_each_file_is_of_its_own_kind_alone():
    for name in [*COMMANDS, "sampler.h5"]:
        assert kinds_of(Path(name)) == {Kind[Path(name).stem.upper()]}
    for name in FOREIGN.keys() - {"raw.csv"}:
        assert kinds_of(Path(name)) == set()


def test_tables_that_do_not_name_their_kind_and_reformatted_models_are_known():
    assert main(["import", "scores.csv", "table.h5"]) == 0
    for name in ("table.h5", "sample.h5", "prediction.h5"):
        with h5py.File(name, "r+") as file:
            del file.attrs[KIND_ATTRIBUTE]
        assert kinds_of(Path(name)) == {Kind[Path(name).stem.upper()]}
    model = Path("model.json")
    model.write_text(json.dumps(json.loads(model.read_text()), sort_keys=True))
    assert kinds_of(model) == {Kind.MODEL}


@pytest.mark.parametrize(
    "name", [name for name in COMMANDS if name[:5] != "plot." or "svg" in name]
)
def test_a_command_replaces_its_own_output_and_others_only_by_force(name, capsys):
    command, out = COMMANDS[name], Path("out" + Path(name).suffix)
    out.write_text("precious")
    assert run(command, out) == 1
    assert out.read_text() == "precious"
    assert "--force" in capsys.readouterr().err
    assert run(command + " --force", out) == run(command, out) == 0
    assert kinds_of(out) == kinds_of(Path(name))


def test_python_calls_take_force():
    data, options = "simulation.h5", {"model": "linear"}
    result = streamsim.load("model.json")
    for name, write in [
        ("a.json", result.save),
        ("a.svg", result.plot),
        ("a.h5", streamsim.StreamSampler().save),
        ("a.csv", streamsim.sample(data, **options).save),
        ("a.csv", streamsim.select(data, size=5).save),
        ("a.csv", lambda out, **force: streamsim.sample(data, out=out, **options, **force)),
        ("a.csv", lambda out, **force: streamsim.select(data, size=5, out=out, **force)),
        ("a.h5", lambda out, **force: streamsim.simulate(out, rows=10, **force)),
    ]:
        Path(name).write_text("precious")
        with pytest.raises(StreamsimError, match="force=True"):
            write(name)
        write(name, force=True)
        assert Path(name).read_bytes() != b"precious"


def test_the_refusal_comes_before_the_job():
    with pytest.raises(StreamsimError, match="not overwritten"):
        streamsim.sample(np.zeros((0, 0)), out="scores.csv")


@pytest.mark.parametrize("label", ["0", "yes", "1,5"])
@pytest.mark.parametrize("kind", [Kind.SHEET, Kind.PREDICTION, Kind.MODEL])
def test_labels_are_never_replaced(kind, label):
    Path("sheet.csv").write_text(f"row,probability,y\n1,0.5,\n2,0.5,{label}\n")
    with pytest.raises(StreamsimError, match="holds labels"):
        check_output("sheet.csv", kind, force=True)


@pytest.mark.parametrize("link", [Path.hardlink_to, Path.symlink_to])
def test_an_input_is_never_replaced_under_any_name(link):
    link(Path("link.h5"), "sample.h5")
    with pytest.raises(StreamsimError, match="also an input"):
        check_output("link.h5", Kind.SAMPLE, ["sample.h5"], force=True)


def test_nor_is_standard_input():
    code = "from streamsim_cli.main import run; run()"
    command = [sys.executable, "-c", code, "sample", "-", "--out", "raw.csv", "--force"]
    with open("raw.csv") as source:
        done = subprocess.run(command, stdin=source, capture_output=True, text=True)
    assert "standard input" in done.stderr
    assert Path("raw.csv").read_text() == FOREIGN["raw.csv"]


def test_nor_a_file_that_appears_during_the_job():
    with pytest.raises(StreamsimError, match="not overwritten"), output("new", Kind.MODEL):
        Path("new").write_text("precious")
    assert Path("new").read_text() == "precious"


@pytest.mark.parametrize(("name", "cause"), [(".", "is a folder"), ("no/out", "no folder")])
def test_impossible_places_are_refused(name, cause):
    with pytest.raises(StreamsimError, match=cause):
        check_output(name, Kind.MODEL)
