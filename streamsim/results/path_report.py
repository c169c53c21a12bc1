"""A lasso in a summary: the columns that it keeps, and its path."""

import numpy as np

from streamsim.interface.errors import printable
from streamsim.numerics.arrays import Floats
from streamsim.results.estimates import Estimates

_MOST_COLUMNS, _MOST_STOPS = 60, 10


def selection_cells(result: Estimates) -> list[list[list[str]]]:
    """The tables' cells."""
    return [_coefficients(result), *([_path(result.path, result.lambda_)] if result.path else [])]


def selection_notes(result: Estimates) -> list[str]:
    kind = "Lasso" if result.l1_ratio == 1 else f"Elastic net, l1 ratio {result.l1_ratio:g},"
    how = ", chosen by BIC" * ("lambda" not in result.options)
    return [
        f"{kind} with lambda {result.lambda_:.3g}{how}: {np.count_nonzero(result.coef):,} of "
        f"{len(result.coef):,} coefficients are not 0. Choosing the columns makes standard errors "
        "invalid, so none are given. Distances are in those of a fit without the lasso."
    ]


def _coefficients(result: Estimates) -> list[list[str]]:
    ratio, kept = result.fitted.fit.family.ratio, np.flatnonzero(result.coef)
    effect = result.coef * result.fitted.fit.predictor.scaling.scale
    shown = np.sort(kept[np.argsort(-np.abs(effect[kept]))[:_MOST_COLUMNS]])

    def line(name: str, coef: float, standardised: str) -> list[str]:
        ratios = [f"{np.exp(min(coef, 700)):.5g}"] * bool(ratio)
        return [printable(name), f"{coef:.5g}", standardised, *ratios]

    cells = [["column", "coef", "standardised", *[ratio] * bool(ratio)]]
    cells += [line(result.columns[j], result.coef[j], f"{effect[j]:.3g}") for j in shown]
    if rest := len(kept) - len(shown):
        cells.append([f"... {rest:,} smaller", *[""] * (len(cells[0]) - 1)])
    return cells + ([] if result.intercept is None else [line("(intercept)", result.intercept, "")])


def _path(path: dict[str, Floats], chosen: float) -> list[list[str]]:
    is_chosen = path["lambda"] == chosen
    spread = np.linspace(0, len(is_chosen) - 1, _MOST_STOPS).round().astype(int)
    return [["lambda", "columns", "deviance", "BIC above"]] + [
        [
            f"{path['lambda'][k]:.3g}" + " (chosen)" * int(is_chosen[k]),
            f"{np.count_nonzero(path['coef'][k]):,}",
            f"{path['deviance'][k]:.7g}",
            f"{path['bic'][k]:,.1f}",
        ]
        for k in np.union1d(spread, np.flatnonzero(is_chosen))
    ]
