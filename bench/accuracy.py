"""Distance from the full fit, and coverage. Writes docs/accuracy.md."""

from functools import partial
from pathlib import Path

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
_OTHER_FAMILIES = ("tweedie", "negative binomial", "probit", "proportions")
_HEADER = ["table", "rows", "model", "mean distance", "worst", "se within 5%", "checks"]
_HEADER += ["`--quick` distance"]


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
    publish("distance", table(_HEADER, rows))


def other_families(folder: Path) -> None:
    cases = [("fremtpl2", "negative-binomial"), ("fremtpl2", "tweedie"), ("diamonds", "tweedie")]
    cases += [("sgemm", "tweedie"), ("skin", "probit"), ("adult", "probit")]
    rows = on_all_cores(partial(_real_row, folder), cases)
    designs = [(design, 2 * MILLION, False, 12) for design in _OTHER_FAMILIES]
    rows += [row for found in on_all_cores(_simulated_rows, designs) for row in found]
    publish("distance-families", table(_HEADER, rows))


def _covered(design: str, model: str, seed: int) -> float:
    fit = simulated(design, 100_000, seed).fit(model=model, seed=seed)
    return float(np.mean(np.abs(fit.coef - ALL_DESIGNS[design].coefficients()) < Z * fit.se))


def coverage(folder: Path) -> None:
    cases = [(d, m) for d in ("ridge", "ridge, unequal variances") for m in ("linear", "ridge")]
    cases += [
        (d, ALL_DESIGNS[d].model)
        for d in ("logistic", "poisson", "poisson, overdispersed", "d4", "d4, unequal variances")
    ]
    cases += [(design, ALL_DESIGNS[design].model) for design in _OTHER_FAMILIES]
    rows = [
        [
            design,
            model,
            f"{np.mean(on_all_cores(partial(_covered, design, model), range(500))):.1%}",
        ]
        for design, model in cases
    ]
    publish("coverage", table(["design", "model", "95% intervals cover"], rows))


if __name__ == "__main__":
    sections = (linear_and_glm, other_families, coverage)
    run_sections(__doc__, {section.__name__: section for section in sections})
