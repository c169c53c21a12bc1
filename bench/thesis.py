"""The thesis's simulation tables, run again beside its published figures. Writes docs/thesis.md."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .distance import Yardstick
from .pages import DOCS, figure, publish, table
from .tables import Table, on_all_cores, real, run_sections, simulated

ROWS, PILOT, REPEATS = 100_000, 500, 5
SIZES = (100, 300, 500, 1000, 3000, 5000)
CRITERIA = {"uniform": "uniform", "exact π": "a-optimal", "π̃": "pi-tilde"}

# Smithson (2019), tables 4.7 to 4.31: MSE at SIZES under uniform, exact π and π̃.
PUBLISHED = {
    ("d1", "bspline"): (
        ".25 .011 .0022 .0022 .0025 .0026",
        ".040 .0012 5.7e-4 3.3e-4 1.7e-4 1.3e-4",
        ".0076 3.0e-4 3.0e-4 2.9e-4 2.7e-4 2.6e-4",
    ),
    ("d2", "bspline"): (
        ".88 .49 .38 .25 .13 .12",
        ".34 .11 .12 .12 .039 .043",
        ".74 .30 .14 .056 .023 .032",
    ),
    ("d3", "bspline"): (
        "1.2 1.0 1.0 .99 .92 .87",
        ".98 .70 .65 .58 .55 .53",
        "1.1 .80 .56 .45 .35 .34",
    ),
    ("d4", "bspline"): (
        "1.5e-6 8.3e-7 6.7e-7 5.5e-7 4.2e-7 3.3e-7",
        ".0046 1.4e-6 9.8e-7 5.2e-7 2.2e-7 1.5e-7",
        "6.9e-4 8.0e-7 5.0e-7 2.7e-7 1.1e-7 7.0e-8",
    ),
    ("d1", "truncated"): (
        ".26 .012 .0039 .0040 .0041 .0038",
        ".10 .050 .0037 .0021 3.7e-4 2.3e-4",
        ".56 .10 .014 .0011 .0011 .0011",
    ),
    ("d2", "truncated"): (
        "1.3 .96 .79 .63 .44 .39",
        "1.4 .89 .70 .51 .42 .37",
        "1.3 .78 .67 .50 .23 .16",
    ),
    ("d3", "truncated"): (
        "1.8 1.8 1.8 1.9 1.9 1.9",
        "1.7 1.7 1.7 1.7 1.7 1.7",
        ".93 .64 .62 .57 .55 .54",
    ),
    ("d4", "truncated"): (
        "1.9e-6 1.2e-6 1.1e-6 9.0e-7 6.6e-7 5.4e-7",
        "2.4e-4 2.1e-6 1.3e-6 6.9e-7 2.9e-7 1.5e-7",
        ".0021 2.1e-6 1.0e-6 6.3e-7 2.7e-7 1.8e-7",
    ),
    ("ridge", ""): (
        ".0040 .0016 .0013 .0010 8.2e-4 7.8e-4",
        ".0032 9.4e-4 5.6e-4 3.3e-4 1.9e-4 1.8e-4",
        ".0032 9.4e-4 5.6e-4 3.3e-4 1.9e-4 1.8e-4",
    ),
}
# Table 4.4: d1 with B-splines and r = 1,000, at pilots of SIZES.
PUBLISHED_BY_PILOT = "2.8e-4 3.0e-4 3.0e-4 2.4e-4 2.9e-4 2.8e-4"


def _settings(basis: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The thesis's model, and ours."""
    if not basis:
        return {"model": "ridge", "folds": 10}, {"model": "ridge"}
    return {"basis": basis, "knots": 10, "spacing": "quantile"}, {"basis": basis}


def _errors(data: Table, model: dict[str, Any], runs: list[dict[str, Any]]) -> list[float]:
    """(4.5): the mean squared distance from the same model's fit to all rows."""
    full = data.fit(**model, size=len(data.y)).coef
    fits = ([data.fit(**model, **run, seed=seed).coef for seed in range(REPEATS)] for run in runs)
    return [float(np.square(np.array(coefs) - full).sum(axis=1).mean()) for coefs in fits]


def _design_curves(case: tuple[str, str]) -> dict[str, list[float]]:
    data, (theirs, ours) = simulated(case[0], ROWS), _settings(case[1])
    runs = [
        {"pilot": PILOT, "size": size, "criterion": criterion, "calibrate": False}
        for criterion, size in product(CRITERIA.values(), SIZES)
    ]
    curves = dict(
        zip(
            CRITERIA,
            np.reshape(_errors(data, theirs, runs), (len(CRITERIA), -1)).tolist(),
            strict=True,
        )
    )
    return curves | {
        "streamsim": _errors(data, ours, [{"pilot": PILOT, "size": size} for size in SIZES])
    }


def designs(folder: Path) -> None:
    rows, plot = [], Figure((12, 10), layout="constrained")
    found = on_all_cores(_design_curves, PUBLISHED)
    for axes, (case, published), curves in zip(
        plot.subplots(3, 3).flat, PUBLISHED.items(), found, strict=True
    ):
        for number, (name, curve) in enumerate(curves.items()):
            cells = list(map(figure, curve))
            axes.loglog(SIZES, curve, "o-", color=f"C{number}", markersize=4, label=name)
            if name in CRITERIA:
                theirs = list(map(float, published[number].split()))
                cells = [
                    f"{ours} ({figure(value)})" for ours, value in zip(cells, theirs, strict=True)
                ]
                axes.loglog(SIZES, theirs, ":", color=f"C{number}", label=f"{name}, published")
            rows.append([" ".join(case), name, *cells])
        axes.set(title=" ".join(case), xlabel="sample size r", ylabel="MSE")
    plot.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False
    )
    plot.savefig(DOCS / "thesis.png", dpi=80)
    publish("thesis", table(["design", "sampler", *(f"r = {size:,}" for size in SIZES)], rows))


def _pilot_curve(case: tuple[str, int]) -> list[str]:
    name, size = case
    model = _settings("bspline")[name == "streamsim"]
    plain = {} if name == "streamsim" else {"criterion": CRITERIA[name], "calibrate": False}
    errors = _errors(
        simulated("d1", ROWS), model, [{"pilot": pilot, "size": size} | plain for pilot in SIZES]
    )
    return [name, f"{size:,}", *map(figure, errors)]


def pilots(folder: Path) -> None:
    rows = on_all_cores(
        _pilot_curve, [*product(["π̃"], SIZES), ("uniform", 1000), ("streamsim", 1000)]
    )
    rows.append(["π̃, published", "1,000", *PUBLISHED_BY_PILOT.split()])
    publish("thesis-pilots", table(["sampler", "r", *(f"r0 = {size:,}" for size in SIZES)], rows))


def _real_row(folder: Path, case: tuple[str, str]) -> list[str]:
    data, model = real(folder, case[0]), case[1]
    full = data.fit(model=model, exact=True, seed=0)
    yardstick, least = Yardstick(full, data), np.mean((data.y - full.predict(data.x)) ** 2)
    cells = []
    for options in [{"criterion": c, "calibrate": False} for c in CRITERIA.values()] + [{}]:
        fits = [
            data.fit(model=model, pilot=PILOT, size=1000, seed=seed, **options)
            for seed in range(REPEATS)
        ]
        if model == "sim":
            excess = np.median(
                [np.mean((data.y - fit.predict(data.x)) ** 2) / least - 1 for fit in fits]
            )
            cells.append(f"{excess:+.1%}")
        else:
            cells.append(figure(float(np.median([yardstick(fit) for fit in fits]))))
    return [case[0], model, "MSE over the full fit's" if model == "sim" else "distance", *cells]


def real_tables(folder: Path) -> None:
    rows = on_all_cores(
        partial(_real_row, folder), list(product(("news", "supercon_part"), ("sim", "ridge")))
    )
    publish("thesis-real", table(["table", "model", "median of", *CRITERIA, "streamsim"], rows))


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (designs, pilots, real_tables)})
