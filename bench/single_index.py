"""The single index: between seeds, against the truth, and its band. Writes docs/accuracy.md."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import streamsim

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

SEEDS, EXACT_SEEDS, ENLARGED = 20, 4, 600_000


def _spread(fits: list[streamsim.Result]) -> str:
    """The largest, over the coefficients, of their standard deviation over their error."""
    if len(fits := [fit for fit in fits if fit.converged]) < 2:
        return ""
    se = np.median([fit.se for fit in fits], axis=0)
    return figure(float(np.nanmax(np.std([fit.coef for fit in fits], axis=0, ddof=1) / se)))


def _real_row(folder: Path, case: tuple[str, bool]) -> list[str]:
    data, random = real(folder, case[0]), np.random.default_rng(0)
    if data.offset is not None:  # a log link's offset is just a predictor here
        data = Table(np.column_stack([data.offset, data.x]), data.y)
    is_held = random.random(len(data.y)) < 0.2
    rows, test = np.flatnonzero(~is_held), data.take(np.flatnonzero(is_held))
    if case[1]:
        rows = random.choice(rows, ENLARGED) if len(rows) < ENLARGED else random.permutation(rows)
    train = data.take(rows)
    fits = [train.fit(seed=0)]
    fits += [train.fit(seed=seed) for seed in range(1, SEEDS * (not fits[0].exact))]
    exact = [train.fit(seed=seed, exact=True) for seed in range(EXACT_SEEDS * (len(fits) > 1))]
    line, *errors = (
        np.sqrt(np.mean(np.square(fit.predict(test.x) - test.y)))
        for fit in (train.fit(model="linear", exact=True), *fits)
    )
    converged = f"{sum(fit.converged for fit in fits)} of {len(fits)}"
    held_out = f"{max(errors):.5g}", f"{max(errors) / line:.3f}"
    return [
        case[0] + ", mixed" * case[1],
        f"{len(rows):,}",
        converged,
        _spread(fits),
        _spread(exact),
        *held_out,
    ]


def seeds(folder: Path) -> None:
    rows = on_all_cores(partial(_real_row, folder), product((*REGRESSIONS, *GLMS), (False, True)))
    header = [
        "table",
        "rows",
        "converged",
        "spread",
        "`--exact`",
        "worst held-out RMSE",
        "over linear's",
    ]
    publish("index-real", table(header, rows))


def _design_row(design: str) -> list[str]:
    truth, errors, distances, converged = ALL_DESIGNS[design].coefficients(), [], [], 0
    for seed in range(SEEDS):
        data = simulated(design, 100_000, seed)
        fit, exact = data.fit(seed=seed), data.fit(seed=SEEDS + seed, exact=True)
        errors.append(np.square(fit.coef - truth).sum())
        distances.append(Yardstick(exact, data)(fit))
        converged += fit.converged
    figures = np.mean(errors), np.mean(distances), max(distances)
    return [design, f"{converged} of {SEEDS}", *(figure(float(one)) for one in figures)]


def designs(folder: Path) -> None:
    rows = on_all_cores(_design_row, ("d1", "d2", "d3", "d4", "sine"))
    header = ["design", "converged", "mean ‖β̂ − β‖²", "mean distance", "worst"]
    publish("index-designs", table(header, rows))


LINKS = {
    "sin 2u": lambda u: np.sin(2 * u),
    "0.1 sin 2u": lambda u: 0.1 * np.sin(2 * u),
    "0.3u + 0.03 sin 4u": lambda u: 0.3 * u + 0.03 * np.sin(4 * u),
}
TABLES_BY_ROWS = {10**4: 40, 10**5: 20, 10**6: 8, 10**7: 3}


def _band_row(link: str) -> list[str]:
    grid, cells = np.linspace(-2.5, 2.5, 51), []
    for rows, count in TABLES_BY_ROWS.items():
        covered = []
        for seed in range(count):
            random = np.random.default_rng(seed)
            x = random.standard_normal((rows, 3))
            y = LINKS[link](x @ [0.8, 0.48, -0.36]) + random.standard_normal(rows)
            fit = Table(x, y).fit(seed=seed)
            band, truth = fit.link(np.sign(fit.coef[0]) * grid), LINKS[link](grid)
            covered.append(np.mean((band.lower <= truth) & (truth <= band.upper)))
        cells.append(f"{np.mean(covered):.0%}")
    return [link, *cells]


def bands(folder: Path) -> None:
    header = ["link", *(f"{rows:,} rows ({count})" for rows, count in TABLES_BY_ROWS.items())]
    publish("index-bands", table(header, on_all_cores(_band_row, LINKS)))


if __name__ == "__main__":
    run_sections(__doc__, {section.__name__: section for section in (seeds, designs, bands)})
