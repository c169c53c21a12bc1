"""Whole processes, file to answer, beside their peers. Writes docs/benchmarks.md and its plot."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from matplotlib.figure import Figure

import streamsim
from streamsim.api.simulation import DESIGNS

from . import interfaces
from .distance import Yardstick
from .pages import DOCS, figure, publish, table
from .processes import Run, ours, peer, prepare, race
from .tables import Table, simulated_file

LIBRARIES = {
    "scipy_projection": "SciPy, hand-written",
    "projection_pursuit": "projection-pursuit",
    "numpy_newton": "NumPy Newton step, hand-written",
    "numpy_cross_products": "NumPy cross-products, hand-written",
    "sklearn_lbfgs": "scikit-learn lbfgs",
    "sklearn_sgd": "scikit-learn SGD",
    "sklearn_ridge": "scikit-learn Ridge",
    "sklearn_ridge_cv": "scikit-learn RidgeCV",
    "glum": "glum",
    "dask_ml": "dask-ml",
}
INDEX = ["scipy_projection", "projection_pursuit"]
GLM = ["numpy_newton", "sklearn_lbfgs", "glum"]
RIDGE = ["numpy_cross_products", "sklearn_ridge", "glum"]
# Design, rows, predictors, peers.
# RidgeCV needs more than 22 GB for 5·10⁷ rows.
CELLS = [
    ("d1", 10**4, 12, INDEX),
    ("d1", 10**6, 12, INDEX),
    ("d1", 10**7, 12, INDEX),
    ("logistic", 10**4, 12, GLM),
    ("logistic", 10**6, 12, GLM),
    ("logistic", 10**7, 4, [*GLM, "dask_ml"]),
    ("logistic", 5 * 10**7, 12, [*GLM, "sklearn_sgd"]),
    ("poisson", 5 * 10**7, 12, GLM),
    ("ridge", 4 * 10**7, 12, ["sklearn_ridge_cv"]),
    ("ridge", 5 * 10**7, 12, RIDGE),
    ("d1", 10**6, 50, INDEX),
    ("logistic", 10**7, 50, [*GLM, "sklearn_sgd"]),
    ("ridge", 10**7, 50, RIDGE),
    ("logistic", 2 * 10**6, 300, ["sklearn_lbfgs", "sklearn_sgd", "glum"]),
    ("ridge", 2 * 10**6, 300, RIDGE),
]
REAL_CELLS = [
    ("electric", "sim", INDEX),
    ("electric", "ridge", [*RIDGE, "sklearn_ridge_cv"]),
    ("flights", "ridge", [*RIDGE, "sklearn_ridge_cv"]),
    ("skin", "logistic", GLM),
    ("fremtpl2", "poisson", GLM),
]
_METRIC_VALUES = 30_000_000


def _jobs(folder: Path, data: Path | None) -> Iterator[tuple[str, Path, str, list[str]]]:
    for design, count, columns, peers in CELLS:
        model = DESIGNS[design].model
        with simulated_file(folder, design, count, columns) as path:
            yield f"{model}, {count:,} × {columns}", path, model, peers
    for name, model, peers in REAL_CELLS:
        if data:
            yield f"{model}, {name}", data / f"{name}.h5", model, peers


def _cell(path: Path, model: str, peers: list[str], out: Path) -> list[tuple[str, Run, float]]:
    fit = ours("fit", path, "--model", model, "--seed", 1, "--json")
    commands = {"streamsim": fit, **{LIBRARIES[name]: peer(name, model, path) for name in peers}}
    commands["streamsim --quick"] = [*fit, "--quick"]
    runs = race(commands | {"streamsim --exact": [*fit, "--exact", "--out", str(out)]}, warm=path)
    with h5py.File(path) as file:
        some = slice(_METRIC_VALUES // file["X"].shape[1])
        yardstick = Yardstick(streamsim.load(out), Table(file["X"][some], file["y"][some]))
    return [
        (
            name,
            run,
            np.nan
            if run.failed
            else yardstick.of(np.array(run.output["coef"]), run.output["intercept"]),
        )
        for name, run in runs.items()
    ]


def against_peers(folder: Path, data: Path | None = None) -> None:
    rows, ratios = [], {}
    for job, path, model, peers in _jobs(folder, data):
        found = _cell(path, model, peers, folder / "exact.json")
        for number, (name, run, distance) in enumerate(found):
            wall = f"no answer after {run.wall:.0f}" if run.failed else f"{run.wall:.2f}"
            cost = [
                wall,
                f"{run.wall / found[0][1].wall:.1f}",
                f"{run.cpu:.1f}",
                f"{run.megabytes:,.0f}",
            ]
            rows.append(
                [job * (number == 0), name, *cost, "" if run.failed else figure(round(distance, 4))]
            )
        ratios[job] = {
            name: run.wall / found[0][1].wall for name, run, _ in found[1:-2] if not run.failed
        }
    publish(
        "peers",
        table(["job", "tool", "wall s", "× streamsim", "CPU s", "peak MB", "distance"], rows),
    )
    _plot(ratios)


def _plot(ratios: dict[str, dict[str, float]]) -> None:
    plot = Figure((10, 7), layout="constrained")
    axes = plot.subplots()
    for name, marker in zip(LIBRARIES.values(), "s^sso^DvPX", strict=True):
        points = [(found[name], -row) for row, found in enumerate(ratios.values()) if name in found]
        axes.semilogx(
            *np.transpose(points),
            marker,
            label=name,
            fillstyle="none" if "hand" in name else "full",
        )
    axes.axvline(1, color="black", linewidth=1)
    axes.axvline(2, color="grey", linewidth=1, linestyle=":")
    axes.set_yticks(-np.arange(len(ratios)), list(ratios))
    ticks = [0.2, 0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set_xlabel("wall time over streamsim's (right of the line, streamsim is faster)")
    axes.grid(axis="y", color="0.92")
    plot.legend(loc="outside right upper", frameon=False)
    plot.savefig(DOCS / "benchmarks.png", dpi=90)


if __name__ == "__main__":
    sections: dict[str, Callable[[Path], None]] = {
        section.__name__: section for section in (against_peers, *interfaces.SECTIONS)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--scratch", type=Path, help="a folder with 12 GB free, on a real disk")
    parser.add_argument("--data", type=Path, help="the folder of real tables")
    arguments = parser.parse_args()
    sections["against_peers"] = partial(against_peers, data=arguments.data)
    prepare()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        for name in arguments.only:
            sections[name](Path(scratch))
