"""Tweedie regression on 10⁷ rows of 12 columns, against glum and scikit-learn: whole processes."""

import argparse
from pathlib import Path

import h5py
import numpy as np

from streamsim.api.simulation import blocks

from .pages import figure, publish, table
from .processes import Run, ours, peer, prepare, race, run
from .tables import ALL_DESIGNS

ROWS, _COLUMNS = 10_000_000, 12


def write_table(path: Path, rows: int) -> None:
    design, done = ALL_DESIGNS["tweedie"], 0
    with h5py.File(path, "w") as file:
        x, y = (
            file.create_dataset("X", (rows, _COLUMNS), "f8"),
            file.create_dataset("y", rows, "f8"),
        )
        for more_x, more_y in blocks(design, rows, 0, _COLUMNS):
            x[done : done + len(more_y)], y[done : done + len(more_y)] = more_x, more_y
            done += len(more_y)


def _line(name: str, one: Run, own: Run, exact: Run) -> list[str]:
    if one.failed:
        return [name, "failed", "", "", ""]
    gap = np.subtract(one.output["coef"], exact.output["coef"]) / exact.output["se"]
    times = f"{figure(one.wall)} s", f"{one.megabytes:,.0f} MB", figure(one.wall / own.wall)
    return [name, *times, f"{np.mean(gap**2):.1g}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table, of 1 GB")
    parser.add_argument("--rows", type=int, default=ROWS)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (path := given.folder / f"tweedie-{given.rows}.h5").exists():
        write_table(path, given.rows)
    prepare()
    run(ours("warmup", "--model", "tweedie"))
    fit = ours("fit", path, "--model", "tweedie", "--seed", 1, "--json")
    commands = {
        "streamsim": fit,
        "streamsim `--exact`": [*fit, "--exact"],
        "glum": peer("glum", "tweedie", path),
        "scikit-learn": peer("sklearn_lbfgs", "tweedie", path),
    }
    runs = race(commands, warm=path)
    own, exact, *_ = runs.values()
    header = ["tool", "time", "peak memory", "times streamsim's time", "distance"]
    text = table(header, [_line(name, one, own, exact) for name, one in runs.items()])
    if given.rows == ROWS:
        publish("families", text)
    else:
        print(f"\n{text}")


if __name__ == "__main__":
    main()
