"""Weighted, unweighted and auto response-free fits against theory. Writes docs/labelling.md."""

from functools import partial
from pathlib import Path

import numpy as np

from streamsim.numerics.arrays import Floats

from .accuracy import Z
from .pages import figure, publish, table
from .tables import ALL_DESIGNS, GLMS, Table, on_all_cores, real, run_sections, simulated

ROWS, PILOT, SIZE = 100_000, 500, 2_000
ESTIMATORS = ("weighted", "unweighted", "auto")


def _fits(data: Table, model: str, seed: int) -> list[tuple[Floats, Floats, bool]]:
    """Coefficients, standard errors and whether unweighted: uniform labels, then each estimator."""
    uniform = data.take(
        np.sort(
            np.random.default_rng([seed, 1, 1]).choice(len(data.y), PILOT + SIZE, replace=False)
        )
    )
    sizes = {
        "model": model,
        "criterion": "response-free",
        "pilot": PILOT,
        "size": SIZE,
        "seed": seed,
    }
    fits = [uniform.fit(model=model), *(data.fit(**sizes, estimator=name) for name in ESTIMATORS)]
    return [(fit.coef, fit.se, fit.estimator == "unweighted") for fit in fits]


def _theory(design: str, model: str) -> list[float]:
    """The poster's variances, summed over the slopes, for the pilot and the draw as one design."""
    data, truth = simulated(design, 10 * ROWS), ALL_DESIGNS[design]
    mean = data.x @ truth.coefficients() + truth.intercept
    v = {"logistic": 0.25 / np.cosh(mean / 2) ** 2, "poisson": np.exp(mean)}.get(
        model, np.ones(len(mean))
    )
    spread = data.x.std(axis=0)
    x = np.column_stack([data.x / spread, np.ones(len(v))])

    def expectation(factor: Floats) -> Floats:
        return (x.T * (factor * v)) @ x / len(v)

    phi = np.linalg.inv(expectation(np.ones(len(v))))
    h = np.sqrt(v) * np.linalg.norm(x @ phi, axis=1)
    h = SIZE * (h / h.mean() + 0.1) / 1.1 + PILOT
    h /= h.mean()
    gamma = np.linalg.inv(expectation(h))
    # No row is drawn twice, so the formulas' ρ terms, which count repeats, drop out.
    return [
        float(m.diagonal()[:-1] @ spread**-2 / (PILOT + SIZE))
        for m in (phi @ expectation(1 / h) @ phi, gamma)
    ]


def _simulated_fits(design: str, model: str, seed: int) -> list[tuple[Floats, Floats, bool]]:
    return _fits(simulated(design, ROWS, seed), model, seed)


def designs(folder: Path) -> None:
    rows = []
    for design, model in (
        ("logistic", "logistic"),
        ("poisson", "poisson"),
        ("t3 predictors", "linear"),
    ):
        runs = on_all_cores(partial(_simulated_fits, design, model), range(500))
        error = (
            np.array([[coef for coef, _, _ in run] for run in runs])
            - ALL_DESIGNS[design].coefficients()
        )
        covered = (np.abs(error) < Z * np.array([[se for _, se, _ in run] for run in runs])).mean(
            axis=(0, 2)
        )
        cells = [
            f"{e:.3g} ({c:.1%})"
            for e, c in zip(np.square(error).sum(axis=2).mean(axis=0), covered, strict=True)
        ]
        rows.append([design, *cells, *(f"{value:.3g}" for value in _theory(design, model))])
    publish(
        "labels",
        table(["design", "uniform", *ESTIMATORS, "formula, weighted", "formula, unweighted"], rows),
    )


def _real_row(folder: Path, case: tuple[str, str]) -> list[str]:
    data = real(folder, case[0])
    full = data.fit(model=case[1], exact=True, seed=0)
    runs = [_fits(data, case[1], seed) for seed in range(40)]
    gap = (np.array([[coef for coef, _, _ in run] for run in runs]) - full.coef) * data.x.std(
        axis=0
    )
    errors = map(figure, np.square(gap).sum(axis=2).mean(axis=0))
    return [case[0], *errors, f"{np.mean([run[-1][2] for run in runs]):.0%}"]


def real_tables(folder: Path) -> None:
    cases = [
        *((name, "linear") for name in ("electric", "flights", "sgemm", "diamonds")),
        *GLMS.items(),
    ]
    rows = on_all_cores(partial(_real_row, folder), cases)
    publish("labels-real", table(["table", "uniform", *ESTIMATORS, "auto chose unweighted"], rows))


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (designs, real_tables)})
