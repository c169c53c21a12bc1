"""Interrupts at random moments: each must stop its job soon, and leave whole files and no draft.

Run `python -m bench.interrupts [COUNT] [JOB...]`. It exits with 1 if any interrupt went wrong.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py
import numpy as np

import streamsim

LONGEST_STOP = 2.0
STREAMSIM = [sys.executable, "-c", "from streamsim_cli.main import run; run()"]
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

Trial = tuple[str, float]
"""Either "ok" or what went wrong, and the seconds it took to stop."""


def importing(count: int, rows: int = 1_000_000) -> Iterator[Trial]:
    line = ",".join(["1.2345"] * 12)
    with open("in.csv", "w") as file:
        file.write(",".join(f"c{j}" for j in range(12)) + ",id\n")
        file.writelines(f"{line},{row}\n" for row in range(rows))
    return _commands("import in.csv out.h5", "id", count)


def predicting(count: int, rows: int = 3_000_000) -> Iterator[Trial]:
    streamsim.simulate("in.h5", "ridge", rows, columns=4)
    streamsim.fit("in.h5", model="linear").save("model.json")
    return _commands("predict model.json in.h5 --interval --out out.h5", "prediction", count)


def updating(count: int) -> Iterator[Trial]:
    """An interrupted stream that goes on from `rows_seen` must end as an undisturbed one."""
    x, y = _rows(120_000)

    def feed(sampler: streamsim.StreamSampler) -> streamsim.StreamSampler:
        while (at := sampler.rows_seen) < len(y):
            sampler.update(x[at : at + 10_000], y[at : at + 10_000])
        return sampler

    def fresh() -> streamsim.StreamSampler:
        return streamsim.StreamSampler("logistic", size=2000, pilot=1000, seed=1)

    expected, span = feed(fresh()).result(), _seconds(lambda: feed(fresh()))
    for _ in range(count):
        sampler = fresh()
        verdict, wait = _interrupt(lambda sampler=sampler: feed(sampler), span)
        try:
            found = feed(sampler).result()
            if found.rows != expected.rows or not np.array_equal(found.coef, expected.coef):
                verdict = "rows lost or repeated"
        except Exception as error:
            verdict = f"broken: {type(error).__name__}"
        yield verdict, wait


def saving(count: int) -> Iterator[Trial]:
    sampler = streamsim.StreamSampler("linear", seed=1).update(*_rows(60_000))
    expected, span = sampler.result().coef, _seconds(lambda: sampler.save("state.h5"))
    for _ in range(count):
        verdict, wait = _interrupt(lambda: sampler.save("state.h5"), 3 * span)
        if not np.array_equal(streamsim.StreamSampler.load("state.h5").result().coef, expected):
            verdict = "torn file"
        yield "draft left" if _drafts() else verdict, wait


def _commands(line: str, column: str, count: int) -> Iterator[Trial]:
    """The moment is taken from the draft's appearance, so that it falls in the work."""

    def start() -> subprocess.Popen[str]:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([*STREAMSIM, *line.split()], preexec_fn=_heed_signals, **pipes)
        while process.poll() is None and not _drafts():
            time.sleep(0.001)
        return process

    def written() -> np.ndarray:
        with h5py.File("out.h5") as file:
            return file[column][:]

    span = _seconds(start().communicate)
    expected = written()
    while count:
        before, process = os.stat("out.h5").st_ino, start()
        time.sleep(random.uniform(0, span))
        process.send_signal(random.choice(SIGNALS))
        sent, finished = time.perf_counter(), os.stat("out.h5").st_ino != before
        complaint, wait = process.communicate()[1], time.perf_counter() - sent
        faults = {
            "draft left": _drafts(),
            "torn file": not np.array_equal(written(), expected),
            complaint.strip()[-200:]: complaint,
            f"exit code {process.returncode}": process.returncode != 130 and not finished,
        }
        if any(faults.values()) or not finished:
            count -= 1
            yield next((name for name, found in faults.items() if found), "ok"), wait


def _interrupt(work: Callable[[], object], span: float) -> Trial:
    """Repeat the work until an alarm stops it, as Ctrl-C would."""
    delay = random.uniform(1e-4, span)
    before, due = (
        signal.signal(signal.SIGALRM, signal.default_int_handler),
        time.perf_counter() + delay,
    )
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while time.perf_counter() < due + LONGEST_STOP:
            work()
        return "interrupt lost", LONGEST_STOP
    except KeyboardInterrupt:
        return "ok", time.perf_counter() - due
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def _heed_signals() -> None:
    """A background job inherits some as ignored."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_DFL)


def _rows(count: int) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.random.default_rng(0)
    x = numbers.normal(size=(count, 5))
    return x, (numbers.logistic(size=count) < x[:, 0]).astype(float)


def _drafts() -> list[Path]:
    return list(Path().glob(".streamsim-*"))


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


JOBS = {"import": importing, "predict": predicting, "update": updating, "save": saving}


def main(count: str = "100", *names: str) -> bool:
    random.seed(0)
    failed = False
    for name in names or JOBS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            verdicts, waits = zip(*JOBS[name](int(count)), strict=True)
        print(f"{name}: {dict(Counter(verdicts))}; the slowest stop took {max(waits):.2f} s")
        failed |= set(verdicts) != {"ok"} or max(waits) > LONGEST_STOP
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
