"""Five classes and 12 columns on 10⁷ rows, against scikit-learn: whole processes."""

import argparse
from pathlib import Path

import h5py
import numpy as np

from streamsim.numerics.arrays import Floats

from .pages import figure, publish, table
from .processes import ours, prepare, race, script

_PART = 1_000_000
# It prints each class's slopes less the first's, as streamsim does.
_SCIKIT_LEARN = """
import json, h5py, numpy as np
from sklearn.linear_model import LogisticRegression
with h5py.File({path!r}) as file:
    fit = LogisticRegression(C=np.inf, solver={solver!r}).fit(file["X"][()], file["y"][()])
print(json.dumps({{"coef": (fit.coef_[1:] - fit.coef_[0]).tolist()}}))
"""


def true_lines(classes: int, columns: int) -> Floats:
    """A row of slopes and an intercept for each class. The first, the reference, is 0."""
    slopes = np.random.default_rng(0).normal(0, columns**-0.5, (classes, columns))
    return np.column_stack([slopes - slopes[0], np.linspace(0, -1.5, classes)])


def simulated(lines: Floats, rows: int, seed: int) -> tuple[Floats, Floats]:
    """Neighbouring columns have a correlation of 0.5, as in `streamsim simulate`."""
    random, at = np.random.default_rng([1, seed]), np.arange(lines.shape[1] - 1)
    root = np.linalg.cholesky(0.5 ** np.abs(at - at[:, None]))
    x = random.standard_normal((rows, len(at))) @ root.T
    utility = x @ lines[:, :-1].T + lines[:, -1] + random.gumbel(size=(rows, len(lines)))
    return x, 1.0 * utility.argmax(axis=1)


def write_table(path: Path, rows: int) -> None:
    with h5py.File(path, "w") as file:
        x, y = file.create_dataset("X", (rows, 12), "f8"), file.create_dataset("y", (rows,), "i4")
        for start in range(0, rows, _PART):
            part = slice(start, min(start + _PART, rows))
            x[part], y[part] = simulated(true_lines(5, 12), part.stop - start, start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table, of 1 GB")
    parser.add_argument("--rows", type=int, default=10_000_000)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (path := given.folder / f"classes-{given.rows}.h5").exists():
        write_table(path, given.rows)
    prepare()
    fit = ours("fit", path, "--model", "multinomial", "--reference", "y=0", "--seed", 1, "--json")
    commands = {"streamsim": fit, "streamsim `--exact`": [*fit, "--exact"]}
    for solver in ("lbfgs", "newton-cholesky"):
        code = _SCIKIT_LEARN.format(path=str(path), solver=solver)
        commands[f"scikit-learn, {solver}"] = script(code)
    runs = race(commands, warm=path)
    own, exact, *_ = runs.values()
    lines = []
    for name, run in runs.items():
        if run.failed:
            lines.append([name, "failed", "", "", ""])
            continue
        gap = np.subtract(run.output["coef"], exact.output["coef"]) / exact.output["se"]
        figures = figure(run.wall), f"{run.megabytes:,.0f}", f"{np.mean(gap**2):.1g}"
        lines.append([name, *figures, figure(run.wall / own.wall)])
    publish(
        "classes-speed",
        table(["fit", "seconds", "peak MB", "distance", "over streamsim's time"], lines),
    )


if __name__ == "__main__":
    main()
