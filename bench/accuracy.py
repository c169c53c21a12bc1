"""Distance from the full fit, error against the truth, and coverage. Writes docs/accuracy.md."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .distance import Yardstick
from .pages import figure, publish, table
from .tables import (
    ALL_DESIGNS,
    GLMS,
    REGRESSIONS,
    Table,
    on_all_cores,
    real,
    run_sections,
    simulated,
)

SEEDS = range(20)
MILLION = 10**6
Z = 1.959964


def _sampled(data: Table, model: str) -> list[str]:
    exact, sizes = data.fit(model=model, exact=True, seed=0), {}
    if is_whole := len(data.y) <= 65_000:  # by default, so the row shows what sampling would give
        size = min(20_000, len(data.y) // 2)
        sizes = {"pilot": size // 4, "size": size}
    yardstick = Yardstick(exact, data)
    fits, quick = (
        [data.fit(model=model, seed=seed, quick=quick, **sizes) for seed in SEEDS[:10]]
        for quick in (False, True)
    )
    distances = [yardstick(fit) for fit in fits]
    is_close = [np.abs(fit.se / exact.se - 1)[np.isfinite(exact.se)] <= 0.05 for fit in fits]
    return [
        f"{len(data.y):,}" + "*" * is_whole,
        model,
        *(figure(float(d)) if d > 1e-9 else "0" for d in (np.mean(distances), max(distances))),
        f"{np.mean(is_close):.0%}",
        f"{np.mean([fit.checks for fit in fits]):.1f}",
        figure(float(np.mean([yardstick(fit) for fit in quick]))),
    ]


def _real_row(folder: Path, case: tuple[str, str]) -> list[str]:
    return [case[0], *_sampled(real(folder, case[0]), case[1])]


def _simulated_rows(case: tuple[str, int, bool, int]) -> list[list[str]]:
    design, rows, in_order, columns = case
    data, model = simulated(design, rows, 0, columns), ALL_DESIGNS[design].model
    data = data.sorted() if in_order else data
    models = ("linear", "ridge") if model == "ridge" else (model,)
    name = design + ", sorted" * in_order + f", {columns} columns" * (columns != 12)
    return [[name, *_sampled(data, one)] for one in models]


def linear_and_glm(folder: Path) -> None:
    real_cases = [(name, model) for name in REGRESSIONS for model in ("linear", "ridge")]
    rows = on_all_cores(partial(_real_row, folder), [*real_cases, *GLMS.items()])
    kinds = [("ridge", False), ("t3", False), ("ridge", True)]
    cases = [(design, n * MILLION, in_order, 12) for n in (1, 10, 50) for design, in_order in kinds]
    kinds = [
        ("logistic", False),
        ("logistic", True),
        ("0.1% events", False),
        ("0.01% events", False),
        ("poisson", False),
        ("gamma", False),
    ]
    cases += [(design, n * MILLION, in_order, 12) for n in (1, 10) for design, in_order in kinds]
    cases += [(design, 600_000, False, 300) for design in ("ridge", "logistic", "poisson")]
    rows += [row for found in on_all_cores(_simulated_rows, cases) for row in found]
    header = ["table", "rows", "model", "mean distance", "worst", "se within 5%", "checks"]
    header += ["`--quick` distance"]
    publish("distance", table(header, rows))


def _index_row(case: tuple[str, int]) -> list[str]:
    data, distances, rounds = simulated(*case), [], []
    for seed in SEEDS[
        :5
    ]:  # --exact keeps its sample's knots, so each seed has a full fit of its own
        fit = data.fit(seed=seed)
        distances.append(Yardstick(data.fit(seed=seed, exact=True), data.take(slice(MILLION)))(fit))
        rounds.append(fit.rounds)
    return [case[0], f"{case[1]:,}", figure(float(np.mean(distances))), f"{np.mean(rounds):.1f}"]


def single_index(folder: Path) -> None:
    cases = [(design, n * MILLION) for n in (1, 10) for design in ("d1", "d2", "d3", "d4", "sine")]
    publish(
        "index-distance",
        table(["design", "rows", "distance", "rounds"], on_all_cores(_index_row, cases)),
    )


def _real_index_row(folder: Path, name: str) -> list[str]:
    data = real(folder, name)
    seeds = SEEDS[:1] if len(data.y) <= 65_000 else SEEDS  # a whole fit uses no seed
    fits, exacts = ([data.fit(seed=seed, exact=exact) for seed in seeds] for exact in (False, True))
    errors, best = (
        [np.mean((data.y - f.predict(data.x)) ** 2) for f in each] for each in (fits, exacts)
    )
    excess = np.array(errors) / min(best) - 1
    if fits[0].exact:
        return [name, f"{min(best):.6g}", "0 (whole)", "", ""]
    covered = np.mean(
        [np.abs(f.coef - e.coef) <= Z * f.se_subsampling for f, e in zip(fits, exacts, strict=True)]
    )
    return [
        name,
        f"{min(best):.6g}",
        f"{excess.mean():.2%}",
        f"{excess.max():.2%}",
        f"{covered:.0%}",
    ]


def real_index(folder: Path) -> None:
    header = [
        "table",
        "best `--exact` MSE",
        "mean excess",
        "worst excess",
        "`se_subsampling` covers",
    ]
    publish(
        "index-real", table(header, on_all_cores(partial(_real_index_row, folder), REGRESSIONS))
    )


def _against_truth(
    design: str, options: dict[str, Any], seed: int
) -> tuple[float, float, float, bool]:
    """Squared error, share covered, largest error in standard errors, and convergence."""
    fit = simulated(design, 100_000, seed).fit(
        **{"model": ALL_DESIGNS[design].model, "seed": seed} | options
    )
    error = fit.coef - ALL_DESIGNS[design].coefficients()
    z = np.abs(error) / fit.se
    return float(error @ error), float(np.mean(z < Z)), z.max(), fit.converged


def _repeated(design: str, count: int, **options: Any) -> Any:
    return np.array(on_all_cores(partial(_against_truth, design, options), range(count)), float).T


def truth(folder: Path) -> None:
    rows = []
    small = {"pilot": 500, "size": 1000}
    cases: list[tuple[str, int, dict[str, Any]]] = [
        (d, 20, {}) for d in ("d1", "d2", "d3", "d4", "square")
    ] + [(d, 200, small) for d in ("d1", "d2", "d3")]
    for design, count, sizes in cases:
        error, _, z, converged = _repeated(design, count, **sizes)
        wrong = int(((z > 6) & (converged > 0)).sum())
        rows.append(
            [
                design,
                "500, 1,000" if sizes else "default",
                count,
                figure(error.mean()),
                f"{converged.sum():.0f}",
                wrong,
            ]
        )
    header = [
        "design",
        "pilot, sample",
        "tables",
        "mean ‖β̂ − β‖²",
        "converged",
        "of those, over 6 se off",
    ]
    publish("truth", table(header, rows))


def coverage(folder: Path) -> None:
    cases = [(d, m) for d in ("ridge", "ridge, unequal variances") for m in ("linear", "ridge")]
    cases += [
        (d, ALL_DESIGNS[d].model)
        for d in ("logistic", "poisson", "poisson, overdispersed", "d4", "d4, unequal variances")
    ]
    rows = [
        [design, model, f"{_repeated(design, 500, model=model)[1].mean():.1%}"]
        for design, model in cases
    ]
    publish("coverage", table(["design", "model", "95% intervals cover"], rows))


if __name__ == "__main__":
    sections = (linear_and_glm, real_index, truth, coverage, single_index)
    run_sections(__doc__, {section.__name__: section for section in sections})
