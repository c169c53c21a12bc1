"""Peak resident memory against --memory, at the least budget that each command accepts and above.

Run `python -m bench.memory FOLDER [WORD…]`; the words pick commands. It fails if one overshoots.
"""

import contextlib
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np

from bench.processes import LAUNCHER, ours, prepare

ABOVE = (1.0, 1.5)
COMMANDS = [
    "fit narrow.h5",
    "fit narrow.h5 --model linear --draw priority",
    "fit narrow.h5 --model ridge --folds 10 --exact",
    "fit narrow.h5 --plot out.png",
    "fit wide.h5",
    "fit wide.h5 --model linear --out out.json",
    "fit wide.h5 --model logistic -x X -y event --exact",
    "fit narrow.h5 --model linear --criterion response-free",
    "fit chunks.h5 --model linear",
    "sample narrow.h5 --model linear --out out.parquet",
    "sample wide.h5 --model linear --out out.h5",
    "select narrow.h5 --size 1000 --out sheet.csv",
    "fit sample.h5",
    "fit sample.h5 --model ridge --drop 2",
    "predict narrow.json narrow.h5 --interval --out pred.parquet",
    "predict wide.json wide.h5 --interval --out pred.h5",
    "fit - -y y < narrow.csv",
    "sample - -y y --model linear --out out.csv < narrow.csv",
    "fit - -y y -x g,a --model linear < levels.csv",
]


def make_tables() -> None:
    random = np.random.default_rng(0)
    for name, shape in {"narrow": (2_000_000, 12), "wide": (60_000, 500)}.items():
        x = random.standard_normal(shape, "f4")
        y = x[:, 0] + np.sin(x[:, 0]) + random.normal(size=len(x))
        with h5py.File(f"{name}.h5", "w") as file:
            file.update(X=x, y=y, event=y > 0)
        if name == "narrow":
            with h5py.File("chunks.h5", "w") as file:
                file.create_dataset("X", data=x[:200_000], chunks=(1, 12))
                file["y"] = y[:200_000]
            header, table = ",".join("abcdefghijkly"), np.column_stack([x, y])[:300_000]
            np.savetxt("narrow.csv", table, "%.4f", ",", header=header, comments="")
        subprocess.run(ours("fit", f"{name}.h5", "--model", "linear", "--out", f"{name}.json"))
    subprocess.run(ours("sample", "wide.h5", "--model", "linear", "--out", "sample.h5"))
    lines = (f"L{at // 200},{a:.3f},{y:.3f}\n" for at, (a, y) in enumerate(x[:, :2]))
    Path("levels.csv").write_text("g,a,y\n" + "".join(lines))


def attempt(command: str, budget: int) -> tuple[float, int | None, str]:
    """The peak in MB, the budget that a refusal asks for, and any other failure."""
    words, _, piped = command.partition(" < ")
    with Path(piped or "/dev/null").open("rb") as text:
        line = ours(*words.split(), "--force", "--memory", f"{budget}MB")
        done = subprocess.run(
            [sys.executable, "-Sc", LAUNCHER, *line], stdin=text, capture_output=True, text=True
        )
    status, *_, peak = done.stdout.splitlines()[-1].strip("[]").split(",")
    asked = re.search(r"needs (\d+) MB", done.stderr)
    failure = "" if asked or not int(status) else done.stderr.strip()[-200:] or "killed"
    return float(peak), asked and int(asked[1]), failure  # type: ignore[return-value]


def holds(commands: Iterable[str], above: Sequence[float] = ABOVE) -> bool:
    """Only a pipe, which shows its columns and levels late, may be refused more than once."""
    faults = 0
    for command in commands:
        least, refusals = 1, 0
        while (first := attempt(command, least))[1]:
            least, refusals = first[1], refusals + 1
        for budget in (int(factor * least) for factor in above):
            peak, asked, failure = first if budget == least else attempt(command, budget)
            is_fault = peak > budget or bool(asked) or (refusals > 1 and "<" not in command)
            faults += is_fault
            mark = "FAULT" * is_fault
            print(
                f"{peak:5.0f} of {budget:5} MB {mark:5} {refusals} {command} {failure}", flush=True
            )
    return not faults


if __name__ == "__main__":
    folder, *words = sys.argv[1:]
    Path(folder).mkdir(exist_ok=True)
    prepare()
    with contextlib.chdir(folder):
        if not Path("levels.csv").exists():
            make_tables()
        print(" peak    budget          refusals, command")
        sys.exit(not holds(one for one in COMMANDS if all(word in one for word in words)))
