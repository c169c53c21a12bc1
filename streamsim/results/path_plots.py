"""A lasso's panels: its coefficients, its criterion and its size along the path."""

from typing import TYPE_CHECKING

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.results.estimates import Estimates
from streamsim.results.plot_style import ACCENT, LINE, POINTS, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_PATHS, _MOST_PATHS = 6, 200


def coefficients(axes: Axes, result: Estimates) -> None:
    path = _along_path(axes, result, "Path", "coefficient × column's standard deviation")
    effects = path["coef"] * result.fitted.fit.predictor.scaling.scale
    order = np.argsort(-np.abs(effects).max(axis=0))
    for j in order[_NAMED_PATHS:_MOST_PATHS]:
        axes.plot(path["lambda"], effects[:, j], color=POINTS, linewidth=0.6)
    named = [axes.plot(path["lambda"], effects[:, j])[0] for j in order[:_NAMED_PATHS]]
    names = [short(result.columns[j]) for j in order[:_NAMED_PATHS]]
    axes.legend(named, names, frameon=False, loc="upper left", fontsize=7)


def criterion(axes: Axes, result: Estimates) -> None:
    path = _along_path(axes, result, f"BIC, at λ = {result.lambda_:.3g}", "above the chosen fit's")
    axes.plot(path["lambda"], path["bic"], "o-", markersize=2, color=LINE)
    axes.set_yscale("symlog", linthresh=10)
    axes.set_ylim(bottom=path["bic"].min() - 2)


def sizes(axes: Axes, result: Estimates) -> None:
    path = _along_path(axes, result, "Columns kept", "coefficients that are not 0")
    axes.step(path["lambda"], np.count_nonzero(path["coef"], axis=1), where="mid", color=LINE)
    axes.locator_params(axis="y", integer=True)


def _along_path(axes: Axes, result: Estimates, title: str, label: str) -> dict[str, Floats]:
    assert result.path
    axes.set(title=title, xlabel="λ", ylabel=label, xscale="log")
    axes.xaxis.set_inverted(True)
    axes.axvline(result.lambda_, color=ACCENT, linewidth=0.8, linestyle="--")
    return result.path
