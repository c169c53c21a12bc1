"""Quantiles: the intervals' coverage, real tables, and a race with conquer and quantreg."""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy.special import ndtri

import streamsim
from streamsim.numerics.arrays import Floats

from .pages import figure, publish, table
from .processes import ours, prepare, race
from .quantile_reference import exact_change, pinball
from .tables import REGRESSIONS, real

TAUS = (0.5, 0.95)
_SLOPES, _PART = np.array([0.3, -0.2, 0.1, 0.05]), 1_000_000
# A noise's values from uniform ones, which is also its quantile function.
NOISES: dict[str, Callable[[Floats], Floats]] = {
    "normal": ndtri,
    "Cauchy": lambda u: np.tan(np.pi * (u - 0.5)),
    "exponential": lambda u: -np.log1p(-u),
}
DESIGNS = ("equal spread", "unequal spread", "skewed predictor", "levels", "weights")
_SHARES, _SPREADS = (0.6, 0.3, 0.08, 0.02), np.array([1, 20, 0.05, 3])


def simulated(
    design: str, noise: str, tau: float, rows: int, seed: int
) -> tuple[streamsim.Result, Floats]:
    """A fit, and its true slopes. The spread is linear in the columns, so each quantile is."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": random.exponential(size=rows), "b": random.normal(size=rows)})
    level = random.choice(len(_SHARES), rows, p=_SHARES)
    slopes, growth, spread = np.array([1.0, -1.0]), np.zeros(2), np.ones(rows)
    if design == "unequal spread":
        growth[0], spread = 2.0, 0.2 + 2 * frame["a"]
    if design == "skewed predictor":
        frame["a"] = random.lognormal(sigma=2, size=rows)
        growth[0], spread = 1.0, 1 + frame["a"]
    if design == "levels":
        frame["g"], spread = pd.Categorical(level), _SPREADS[level]
        slopes, growth = np.append(slopes, np.zeros(3)), np.append(growth, _SPREADS[1:] - 1)
    y = frame["a"] - frame["b"] + spread * NOISES[noise](random.random(rows))
    weights = random.lognormal(size=rows) if design == "weights" else None
    result = streamsim.fit(
        frame, y, x=list(frame), weights=weights, model="quantile", tau=tau, seed=seed, threads=1
    )
    return result, slopes + growth * NOISES[noise](np.array(tau))


def coverage(design: str, tau: float, rows: int, seeds: range) -> Floats:
    """Of each slope's 95% intervals, with each noise in turn."""
    fits = (simulated(design, list(NOISES)[s % len(NOISES)], tau, rows, s) for s in seeds)
    return np.mean([np.abs(fit.coef - truth) <= 1.96 * fit.se for fit, truth in fits], axis=0)


def _coverage(given: argparse.Namespace) -> None:
    def cell(design: str, tau: float) -> str:
        each = 100 * coverage(design, tau, 10_000, range(given.repeats))
        return f"{each.mean():.1f}% ({each.min():.0f}–{each.max():.0f})"

    lines = [[design, *(cell(design, tau) for tau in TAUS)] for design in DESIGNS]
    publish(
        "quantile-coverage",
        table([f"design, in {given.repeats} tables", *(f"τ = {tau}" for tau in TAUS)], lines),
    )


def _real(given: argparse.Namespace) -> None:
    lines = []
    for name in REGRESSIONS:
        rows = real(given.folder, name)
        for tau in TAUS:
            cells = []
            for exact in (False, True):
                fit = rows.fit(model="quantile", tau=tau, seed=1, exact=exact)
                kept, residual = np.isfinite(fit.se), rows.y - fit.predict(rows.x)
                ones = np.ones(len(residual))
                change, gain = exact_change(rows.x[:, kept], residual, ones, tau)
                distance = np.mean(np.square(change / np.append(fit.intercept_se, fit.se[kept])))
                excess = gain / pinball(residual, ones, tau)
                cells += [f"{excess:.0e}"] if exact else [fit.checks, f"{distance:.0e}"]
            lines.append([name, tau, *cells])
    header = ["table", "τ", "passes", "distance", "excess loss with `--exact`"]
    publish("quantile-real", table(header, lines))


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        for start in range(0, rows, _PART):
            x = random.standard_normal((4, min(_PART, rows - start)))
            y = _SLOPES @ x + random.standard_normal(x.shape[1])
            for name, values in ({f"x{j}": x[j] for j in range(4)} | {"y": y}).items():
                file.require_dataset(name, (rows,), float)[start : start + len(y)] = values


def _race(given: argparse.Namespace) -> None:
    if not given.rscript:
        raise SystemExit("there is no Rscript on the PATH; give --rscript")
    given.folder.mkdir(parents=True, exist_ok=True)
    if not (path := given.folder / f"quantile-{given.rows}.h5").exists():
        write_table(path, given.rows)
    prepare()
    own = ours("fit", path, "-y", "y", "--model", "quantile", "--tau", 0.9, "--seed", 1, "--json")
    in_r = [given.rscript, str(Path(__file__).with_suffix(".R"))]
    commands = {"streamsim": own, "streamsim `--exact`": [*own, "--exact"]}
    commands |= {name: [*in_r, name, str(path), "0.9"] for name in ("conquer", "quantreg")}
    runs, lines = race(commands, warm=path), []
    first, exact = runs["streamsim"], runs["quantreg"].output
    for name, run in runs.items():
        if run.failed or not exact:
            lines.append([name, "failed", "", "", ""])
            continue
        gap = (np.array(run.output["coef"]) - exact["coef"]) / first.output["se"]
        figures = figure(run.wall), f"{run.megabytes:,.0f}", figure(run.wall / first.wall)
        lines.append([name, *figures, f"{np.mean(np.square(gap)):.0e}"])
    header = ["program", "seconds", "peak MB", "times as long", "distance from quantreg"]
    publish("quantile-race", table(header, lines))


def main() -> None:
    sections = {"race": _race, "real": _real, "coverage": _coverage}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=".", help="of the real tables, or for the race's"
    )
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=900)
    parser.add_argument(
        "--rscript", default=shutil.which("Rscript"), help="with conquer, quantreg, hdf5r"
    )
    given = parser.parse_args()
    sections[given.section](given)


if __name__ == "__main__":
    main()
