"""Categories and smooths on 10⁷ rows, against glum, fixest and mgcv's bam: whole processes."""

import argparse
import shutil
from pathlib import Path

import h5py
import numpy as np

from .pages import figure, publish, table
from .processes import Run, ours, peer, prepare, race

_LEVELS = {"g": 300, "h": 50, "ten": 10, "thousand": 1000}
_NUMBERS = "x0 + x1 + x2 + x3"
_SMOOTHS = "s(x0) + s(x1) + s(x2) + s(x3)"
_PART = 1_000_000


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    effects = {name: random.normal(0, 0.3, count) for name, count in _LEVELS.items()}
    with h5py.File(path, "w") as file:
        for start in range(0, rows, _PART):
            count = min(_PART, rows - start)
            x = random.standard_normal((4, count))
            codes = {name: random.integers(0, n, count, np.int32) for name, n in _LEVELS.items()}
            of = {name: effects[name][code] for name, code in codes.items()}
            line = np.array([0.3, -0.2, 0.1, 0.05]) @ x
            curves = np.sin(2 * x[0]) + 0.3 * x[1] ** 2 + np.tanh(2 * x[2]) + 0.2 * x[3] - 1
            columns = {f"x{j}": x[j] for j in range(4)} | codes
            columns["count"] = random.poisson(np.exp(line + of["g"] + of["h"] - 0.5)) * 1.0
            columns["amount"] = line + of["g"] + of["h"] + random.standard_normal(count)
            columns["event"] = (random.logistic(size=count) < curves + of["h"]) * 1.0
            for name in ("ten", "thousand"):
                columns[f"by_{name}"] = random.poisson(np.exp(line + of[name] - 0.5)) * 1.0
            for name, values in columns.items():
                dataset = file.require_dataset(name, (rows,), values.dtype)
                dataset[start : start + count] = values


def _cell(run: Run) -> str:
    return "failed" if run.failed else f"{figure(run.wall)} s, {run.megabytes:,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the table, of 0.9 GB")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument(
        "--rscript", default=shutil.which("Rscript"), help="with mgcv, fixest, hdf5r"
    )
    given = parser.parse_args()
    if not given.rscript:
        parser.error("there is no Rscript on the PATH; give --rscript")
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (path := given.folder / f"terms-{given.rows}.h5").exists():
        write_table(path, given.rows)
    prepare()

    def fit(formula: str, model: str, *more: str) -> list[str]:
        return ours("fit", path, "-f", formula, "--model", model, "--seed", 1, "--json", *more)

    def in_r(name: str) -> list[str]:
        return [given.rscript, str(Path(__file__).with_name("peers.R")), name, str(path)]

    plain = fit(f"count ~ {_NUMBERS}", "poisson")
    by_options = ours("fit", path, "-y", "count", "-x", "x0,x1,x2,x3", "--model", "poisson")
    transforms = "count ~ log(abs(x0)) + I(x1^2) + clip(x2, -1, 1) + x3"
    jobs = {
        ("Poisson, 300 and 50 levels", "glum"): (
            fit(f"count ~ {_NUMBERS} + C(g) + C(h)", "poisson"),
            peer("glum_levels", "poisson", path),
        ),
        ("linear, the same, `--exact`", "fixest"): (
            fit(f"amount ~ {_NUMBERS} + C(g) + C(h)", "linear", "--exact"),
            in_r("fixest"),
        ),
        ("logistic, four smooths and 50 levels", "`bam(discrete=TRUE)`"): (
            fit(f"event ~ {_SMOOTHS} + C(h)", "logistic"),
            in_r("bam"),
        ),
        ("Poisson, 1,000 levels", "10 levels"): (
            fit(f"by_thousand ~ {_NUMBERS} + C(thousand)", "poisson"),
            fit(f"by_ten ~ {_NUMBERS} + C(ten)", "poisson"),
        ),
        ("Poisson, a formula of plain columns", "`-x`"): (plain, [*by_options, "--json"]),
        ("Poisson, three transforms", "plain columns"): (fit(transforms, "poisson"), plain),
    }
    lines = []
    for (job, other), (own, theirs) in jobs.items():
        a, b = race({"own": own, "theirs": theirs}, warm=path).values()
        ratio = "" if a.failed or b.failed else figure(b.wall / a.wall)
        lines.append([job, _cell(a), other, _cell(b), ratio])
    publish(
        "terms", table(["job", "streamsim", "against", "its time and peak", "times as fast"], lines)
    )


if __name__ == "__main__":
    main()
