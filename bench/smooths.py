"""Smooths against the truth and against mgcv's bam, on simulated tables and on freMTPL2."""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

import streamsim
from streamsim.numerics.arrays import Floats

from .pages import figure, publish, table


class Design(NamedTuple):
    formula: str
    truth: dict[str, Any]
    """Each curve, as a function of a frame."""


DESIGNS = {
    "Gu and Wahba's four": Design(
        "y ~ s(a) + s(b) + s(c) + s(d)",
        {
            "s(a)": lambda t: 0.6 * np.sin(np.pi * t.a),
            "s(b)": lambda t: 0.3 * np.exp(2 * t.b) - 1,
            "s(c)": lambda t: (
                6e4 * t.c**11 * (1 - t.c) ** 6 + 3e4 * t.c**3 * (1 - t.c) ** 10 / 10 - 1
            ),
            "s(d)": lambda t: 0 * t.d,
        },
    ),
    "gentle curves": Design(
        "y ~ s(a) + s(normal)",
        {"s(a)": lambda t: (t.a - 0.3) ** 2, "s(normal)": lambda t: 0.5 * np.sin(t.normal)},
    ),
    "normal and lognormal": Design(
        "y ~ s(normal) + s(skewed)",
        {
            "s(normal)": lambda t: np.sin(2 * t.normal),
            "s(skewed)": lambda t: np.log1p(t.skewed) / 2,
        },
    ),
    "cyclic, and by a category": Design(
        'y ~ g + s(a, by=g) + s(hour, bs="cc")',
        {
            "s(a):g[p]": lambda t: np.sin(5 * t.a) * (t.g == "p"),
            "s(a):g[q]": lambda t: t.a**2 * (t.g == "q"),
            "s(hour)": lambda t: 0.3 * np.exp(np.cos(t.hour * np.pi / 12)),
        },
    ),
    "a surface": Design("y ~ te(a, b)", {"te(a, b)": lambda t: np.sin(4 * t.a * t.b)}),
}
MODELS = ("linear", "logistic", "poisson", "gamma")
_INSURANCE = (
    "ClaimNb ~ s(DrivAge) + s(VehAge) + s(BonusMalus) + s(LogDensity) + VehPower"
    " + VehBrand + VehGas + Region + offset(log_Exposure)"
)


def simulated(design: Design, model: str, rows: int, seed: int) -> tuple[pd.DataFrame, Floats]:
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.uniform(size=(rows, 4)), columns=[*"abcd"])
    frame["normal"], frame["skewed"] = random.normal(size=rows), random.lognormal(size=rows)
    frame["hour"], frame["g"] = random.uniform(0, 24, rows), random.choice([*"pq"], rows)
    truth = sum(curve(frame) for curve in design.truth.values()).to_numpy()
    frame["y"] = {
        "linear": lambda: truth + random.normal(size=rows),
        "logistic": lambda: 1.0 * (random.logistic(size=rows) < truth),
        "poisson": lambda: 1.0 * random.poisson(np.exp(truth)),
        "gamma": lambda: random.gamma(2, np.exp(truth) / 2),
    }[model]()
    return frame, truth


def coverage(result: streamsim.Result, design: Design, frame: pd.DataFrame) -> float:
    """Of the 95% bands at the rows, averaged over the curves."""
    shares = []
    for curve in result.fitted.schema.curves:
        rows = frame[frame.g == curve.name[-2]] if curve.name.endswith("]") else frame
        truth = design.truth[curve.name](rows).to_numpy()
        truth, at = truth - truth.mean(), rows[[s.variable for s in curve.term.splines]]
        band = result.smooth(curve.name, at[:2000])
        shares.append(np.mean((band.lower <= truth[:2000]) & (truth[:2000] <= band.upper)))
    return float(np.mean(shares))


def by_mgcv(
    rscript: str, formula: str, model: str, train: pd.DataFrame, test: pd.DataFrame
) -> Floats:
    with tempfile.TemporaryDirectory() as folder:
        with h5py.File(path := Path(folder) / "rows.h5", "w") as file:
            for group, frame in (("train", train), ("test", test)):
                for name, column in frame.items():
                    is_number = pd.api.types.is_numeric_dtype(column)
                    file[f"{group}/{name}"] = column.to_numpy(float if is_number else "S")
        script = Path(__file__).with_suffix(".R")
        subprocess.run([rscript, script, path, formula, model], check=True)
        with h5py.File(path) as file:
            return np.asarray(file["predicted"])


def against_the_truth(rscript: str, design: Design, rows: int, repeats: int) -> list[str]:
    """Each repeat takes the next family."""
    errors, covered, distances = [], [], []
    for seed in range(repeats):
        frame, truth = simulated(design, model := MODELS[seed % len(MODELS)], rows, seed)
        job: Any = {
            "formula": design.formula.replace('"cc"', '"cc", range=[0, 24]'),
            "model": model,
        }
        result, exact = (streamsim.fit(frame, seed=1 + on, exact=on, **job) for on in (False, True))
        some = frame[:10_000]
        ours = result.predict_columns(some, index=True)["index"]
        theirs = by_mgcv(rscript, design.formula, model, frame, some)
        errors.append([np.mean(np.square(one - truth[: len(some)])) for one in (ours, theirs)])
        covered.append(coverage(result, design, frame))
        distances.append(np.mean(np.square((result.coef - exact.coef) / exact.se)))
    ratio = np.sqrt(np.divide(*np.mean(errors, axis=0)))
    return [f"{ratio:.2f}", f"{np.mean(covered):.1%}", figure(max(distances))]


def insurance(rscript: str, path: Path) -> str:
    with h5py.File(path) as file:
        coded = pd.DataFrame(file["X"][()], columns=file["X"].attrs["columns"])
        frame = coded.iloc[:, :5].assign(ClaimNb=file["y"][()], LogDensity=np.log(coded.Density))
    for name in ("VehBrand", "VehGas", "Region"):
        dummies = coded.filter(like=name)
        frame[name] = dummies.idxmax(axis=1).where(dummies.any(axis=1), "other")
    is_held = np.random.default_rng(0).random(len(frame)) < 0.2
    train, test = frame[~is_held], frame[is_held]
    y, lines = test.ClaimNb.to_numpy(), []
    for size in ("", "k=10", "k=20", "k=40"):
        formula = re.sub(r"\bs\((\w+)", rf"s(\1, {size}", _INSURANCE) if size else _INSURANCE
        ours = streamsim.fit(train, formula=formula, model="poisson", seed=1).predict(test)
        theirs = np.exp(by_mgcv(rscript, formula, "poisson", train, test))
        a, b = (2 * np.sum(y * np.log(np.maximum(y, 1) / mu) - y + mu) for mu in (ours, theirs))
        lines.append([size or "defaults", f"{a:,.0f}", f"{b:,.0f}", f"{a / b - 1:+.2%}"])
    return table(["smooths", "held-out deviance", "`bam`'s", "difference"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with fremtpl2.h5")
    parser.add_argument("--repeats", type=int, default=12)
    parser.add_argument("--rscript", default=shutil.which("Rscript"), help="with mgcv and hdf5r")
    given = parser.parse_args()
    if not given.rscript:
        parser.error("there is no Rscript on the PATH; give --rscript")
    if given.data:
        publish("smooths-insurance", insurance(given.rscript, given.data / "fremtpl2.h5"))
    lines = [
        [name, f"{rows:,}", *against_the_truth(given.rscript, design, rows, given.repeats)]
        for name, design in DESIGNS.items()
        for rows in (5_000, 200_000)
    ]
    header = ["curves", "rows", "error over `bam`'s", "95% bands cover", "largest distance"]
    publish("smooths", table(header, lines))


if __name__ == "__main__":
    main()
