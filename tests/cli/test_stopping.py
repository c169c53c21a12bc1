"""Signals, closed streams and lack of memory."""

import os
import random
import runpy
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from streamsim_cli.main import main

import streamsim
from streamsim.interface.errors import StreamsimError, import_extra, is_out_of_memory

BENCH = runpy.run_path(str(Path(__file__).parents[2] / "bench/interrupts.py"))
STREAMSIM = BENCH["STREAMSIM"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("job", "sizes"), [("import", (2, 200_000)), ("predict", (2, 500_000)), ("save", (15,))]
)
def test_interrupts_at_random_moments(job, sizes):
    random.seed(0)
    assert {verdict for verdict, _ in BENCH["JOBS"][job](*sizes)} == {"ok"}


def writing(hangup=signal.SIG_DFL):
    """A process that has begun its output."""
    process = subprocess.Popen(
        [*STREAMSIM, "simulate", "big.h5", "--rows", "1500000"],
        preexec_fn=lambda: signal.signal(signal.SIGHUP, hangup),
    )
    while not any(path.stat().st_size for path in Path().iterdir()) and process.poll() is None:
        time.sleep(0.002)
    return process


@pytest.mark.parametrize(
    ("hangup", "code", "left"), [(signal.SIG_DFL, 130, []), (signal.SIG_IGN, 0, ["big.h5"])]
)
def test_a_hangup_stops_a_job_unless_it_is_ignored(hangup, code, left):
    process = writing(hangup)
    process.send_signal(signal.SIGHUP)
    assert (process.wait(), os.listdir()) == (code, left)


def test_a_draft_is_cleared_once_its_process_is_dead():
    process = writing()
    process.send_signal(signal.SIGSTOP)
    try:
        streamsim.simulate("other.h5", rows=10)
        assert len(os.listdir()) == 2
    finally:
        process.kill()
        process.wait()
    streamsim.simulate("other.h5", rows=10)
    assert os.listdir() == ["other.h5"]


@pytest.mark.parametrize(
    ("line", "code", "lines"),
    [("simulate a.h5 --rows 9 >&- <&-", 0, 0), ("fit no.h5 2>&-", 1, 0), ("fit - <&-", 1, 1)],
)
def test_closed_streams(line, code, lines):
    done = subprocess.run(["sh", "-c", f'"$@" {line}', "sh", *STREAMSIM], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (code, b"", lines)


def test_a_thread_that_cannot_start_is_lack_of_memory(monkeypatch, capsys):
    def fail(self):
        raise RuntimeError("can't start new thread")

    streamsim.simulate("a.h5", rows=200_000)
    monkeypatch.setattr(threading.Thread, "start", fail)
    with pytest.raises(MemoryError):
        streamsim.fit("a.h5", model="linear", threads=13)
    assert main(["fit", "a.h5", "--model", "linear", "--threads", "13"]) == 1
    assert "out of memory" in capsys.readouterr().err


def test_a_library_that_does_not_fit_in_memory_is_not_called_missing(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("huge.py").write_text(
        "raise ImportError('a.so: failed to map segment from shared object')"
    )
    with pytest.raises(MemoryError):
        import_extra("huge", "plot")
    with pytest.raises(StreamsimError, match="pip install"):
        import_extra("absent_library", "plot")
    assert not is_out_of_memory(StreamsimError('no column "out of memory"'))
