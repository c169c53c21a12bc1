"""The thesis's first design, run again beside its published figures. Writes docs/thesis.md."""

from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from streamsim.numerics.arrays import Floats

from .pages import DOCS, figure, publish, table
from .tables import Table, on_all_cores, run_sections, simulated

ROWS, PILOT, DRAWS = 100_000, 500, 200
SIZES = (500, 1000, 3000, 5000)
MODEL = {"knots": 10, "spacing": "quantile"}
CRITERIA = {"uniform": "uniform", "exact π": "a-optimal", "π̃": "pi-tilde"}
# Smithson (2019), chapter 4: the mean squared error on d1 with B-splines, at SIZES.
PUBLISHED = {
    "uniform": (0.0022, 0.0022, 0.0025, 0.0026),
    "exact π": (5.7e-4, 3.3e-4, 1.7e-4, 1.3e-4),
    "π̃": (3.0e-4, 2.9e-4, 2.7e-4, 2.6e-4),
}


@cache
def _full_fit() -> tuple[Table, Floats]:
    data = simulated("d1", ROWS, 1)
    return data, data.fit(**MODEL, size=ROWS).coef


def _errors(case: tuple[str, int]) -> list[float]:
    """(4.5): the squared distance from the same model's fit to all rows."""
    (data, full), plain = _full_fit(), {"criterion": CRITERIA[case[0]], "calibrate": False}
    fits = (data.fit(**MODEL, **plain, pilot=PILOT, size=case[1], seed=s) for s in range(DRAWS))
    return [float(np.square(fit.coef - full).sum()) for fit in fits]


def first_design(folder: Path) -> None:
    found = np.reshape(on_all_cores(_errors, product(CRITERIA, SIZES)), (len(CRITERIA), -1, DRAWS))
    rows, plot = [], Figure((6.5, 4), layout="constrained")
    axes = plot.subplots()
    for number, (name, errors) in enumerate(zip(CRITERIA, found, strict=True)):
        median = np.median(errors, axis=1)
        for what, values in ("median", median), ("mean", errors.mean(axis=1)):
            rows.append([name, what, *map(figure, values)])
        rows.append([name, "published mean", *map(figure, PUBLISHED[name])])
        axes.loglog(SIZES, median, "o-", color=f"C{number}", label=f"{name}, median")
        axes.loglog(SIZES, PUBLISHED[name], ":", color=f"C{number}", label=f"{name}, published")
    axes.set(xlabel="sample size r", ylabel="squared distance from the full fit")
    axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
    axes.set_xticks([], minor=True)
    plot.legend(loc="outside upper center", ncols=3, frameon=False)
    plot.savefig(DOCS / "thesis.png", dpi=90)
    publish("thesis", table(["sampler", "", *(f"r = {size:,}" for size in SIZES)], rows))


if __name__ == "__main__":
    run_sections(__doc__, {"first_design": first_design})
