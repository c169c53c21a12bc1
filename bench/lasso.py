"""A logistic lasso path against glmnet and glum, as whole processes; and the lasso's accuracy."""

import argparse
import shutil
from pathlib import Path

import h5py
import numpy as np

from .lasso_reference import Problem, Yardstick
from .pages import figure, publish, table
from .processes import Run, ours, prepare, race, script
from .tables import GLMS, REGRESSIONS, Table, real, simulated

_PART = 100_000
# Its path goes as far down as glmnet's does before that stops by itself.
_GLUM = """
import json, glum, h5py
with h5py.File({path!r}) as file:
    x, y = file["X"][()], file["y"][()]
fit = glum.GeneralizedLinearRegressor(
    family="binomial", l1_ratio=1, alpha_search=True, n_alphas=70, min_alpha_ratio=1.6e-3,
    scale_predictors=True, copy_X=False,
).fit(x, y)
print(json.dumps({{"lambda": list(fit._alphas), "coef": fit.coef_path_.tolist()}}))
"""


def write_table(path: Path, rows: int, columns: int) -> None:
    """Neighbouring columns are correlated, and a fifth have an effect."""
    random, slopes = np.random.default_rng(0), np.zeros(columns)
    slopes[::5] = np.geomspace(0.6, 0.005, len(slopes[::5])) * (-1) ** np.arange(len(slopes[::5]))
    mixing = np.linalg.cholesky(0.5 ** np.abs(np.subtract.outer(*2 * [np.arange(columns)]))).T
    with h5py.File(path, "w") as file:
        all_x, all_y = file.create_dataset("X", (rows, columns), "f8"), np.empty(rows)
        for start in range(0, rows, _PART):
            x = random.standard_normal((min(_PART, rows - start), columns)) @ mixing
            all_x[start : start + len(x)] = x
            all_y[start : start + len(x)] = random.logistic(size=len(x)) < x @ slopes - 1
        file["y"] = all_y


def _path_gap(own: Run, other: Run) -> str:
    """The largest difference of a coefficient, at the other's λ."""
    path, at = own.output["path"], -np.array(other.output["lambda"])
    between = [np.interp(at, -np.array(path["lambda"]), one) for one in np.transpose(path["coef"])]
    return figure(np.abs(np.transpose(between) - other.output["coef"]).max())


def speed(given: argparse.Namespace) -> None:
    if not given.rscript:
        raise SystemExit("there is no Rscript on the PATH; give --rscript")
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (path := given.folder / f"lasso-{given.rows}.h5").exists():
        write_table(path, given.rows, 100)
    prepare()
    commands = {
        "streamsim": ours(
            "fit", path, "--model", "logistic", "--l1-ratio", 1, "--seed", 1, "--json"
        ),
        "glmnet": [given.rscript, str(Path(__file__).with_name("lasso.R")), str(path)],
        "glum": script(_GLUM.format(path=str(path))),
    }
    runs = race(commands, warm=path)
    own = runs.pop("streamsim")
    lines = [
        ["streamsim", figure(own.wall), f"{own.megabytes:,.0f}", len(own.output["path"]["df"])]
    ]
    lines[0] += ["", ""]
    for name, run in runs.items():
        lines.append([name, figure(run.wall) + ", failed" * bool(run.failed)])
        lines[-1] += [f"{run.megabytes:,.0f}", len(run.output.get("lambda", ()))]
        lines[-1] += ["", ""] if run.failed else [figure(run.wall / own.wall), _path_gap(own, run)]
    header = ["", "seconds", "MB", "λ tried", "times streamsim's", "paths differ by at most"]
    publish("lasso-speed", table(header, lines))


def _accuracy(name: str, model: str, rows: Table, seeds: int) -> list[object]:
    ones = np.ones(len(rows.y))
    offset = 0 * ones if rows.offset is None else rows.offset
    yardstick = Yardstick(Problem(model, rows.x.astype(float), rows.y, ones, offset))
    options = {"model": "lasso" if model == "linear" else model, "l1_ratio": 1}
    exact = rows.fit(**options, exact=True, seed=0)
    chosen = [rows.fit(**options, seed=seed) for seed in range(1, seeds + 1)]
    given = [rows.fit(**options, lambda_=exact.lambda_ * 10**k, seed=k) for k in range(seeds)]
    gaps = [
        [yardstick.gap(one.intercept, one.coef, one.lambda_, 1) for one in fits]
        for fits in (chosen, given)
    ]
    return [
        name,
        f"{np.count_nonzero(exact.coef)} of {len(exact.coef)}",
        sum(one.lambda_ != exact.lambda_ or not one.converged for one in chosen),
        *(figure(max(gap.distance for gap in own)) for own in gaps),
        sum(len(gap.mispicked) for own in gaps for gap in own),
    ]


def accuracy(given: argparse.Namespace) -> None:
    designs = {"ridge": "linear", "t3": "linear", "0.1% events": "logistic"}
    designs |= {name: name for name in ("logistic", "poisson", "gamma")}
    lines = [
        _accuracy(f"simulated, {design}", model, simulated(design, given.rows, 1, 30), given.seeds)
        for design, model in designs.items()
    ]
    for name, model in (dict.fromkeys(REGRESSIONS, "linear") | GLMS).items():
        lines.append(_accuracy(name, model, real(given.data, name), given.seeds))
    header = ["table", "columns kept", "another λ than `--exact`", "distance, λ chosen"]
    publish("lasso-accuracy", table([*header, "λ given", "columns picked wrongly"], lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    (one := commands.add_parser("speed")).set_defaults(run=speed)
    one.add_argument("folder", type=Path, help="for the table, of 1.6 GB")
    one.add_argument("--rows", type=int, default=2_000_000)
    one.add_argument("--rscript", default=shutil.which("Rscript"), help="with glmnet and hdf5r")
    (one := commands.add_parser("accuracy")).set_defaults(run=accuracy)
    one.add_argument("data", type=Path, help="the folder of real tables")
    one.add_argument("--rows", type=int, default=300_000, help="of the simulated ones")
    one.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    given.run(given)


if __name__ == "__main__":
    main()
