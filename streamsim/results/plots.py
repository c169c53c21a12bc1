"""The link, the coefficients and the residuals, side by side."""

import os
from typing import TYPE_CHECKING

import numpy as np

from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.interface.errors import import_extra, printable
from streamsim.interface.options import LEVEL
from streamsim.numerics.arrays import Floats
from streamsim.results.estimates import Estimates, normal_quantile

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COEFFICIENTS = 40
_BINS = 20
_LINE, _POINTS, _ACCENT = "#1f5fa8", "#8a8f98", "#d1622b"


def plot(result: Estimates, path: str | os.PathLike[str] | None, force: bool) -> "Figure":
    height = max(4.2, 1.2 + 0.17 * min(len(result.coef), _MOST_COEFFICIENTS))
    with import_extra("matplotlib", "plot").rc_context({"font.size": 9}):
        figure: Figure = import_extra("matplotlib.figure", "plot").Figure(
            (13, height), layout="constrained"
        )
        panels = figure.subplots(1, 3)
        for draw, axes in zip((_link, _coefficients, _residuals), panels, strict=True):
            draw(axes, result)
            axes.spines[["top", "right"]].set_visible(False)
        warning = "" if result.converged else " (not converged)"
        figure.suptitle(
            f"{result.model} model of {_short(result.response)}, {result.rows:,} rows{warning}"
        )
        if path is not None:
            with output(path, Kind.PLOT, result.inputs, force) as temporary:
                figure.savefig(temporary, dpi=110)
    return figure


def _link(axes: "Axes", result: Estimates) -> None:
    index, shown = result.fitted.points[:, :2].T
    grid, family = np.linspace(index.min(), index.max(), 300), result.fitted.fit.family
    is_fitted = result.fitted.fit.predictor.is_flexible
    axes.scatter(index, shown, s=6, color=_POINTS, alpha=0.4, linewidths=0, label="rows, by weight")
    if is_fitted:
        curve = result.link(grid)
        axes.fill_between(
            grid,
            curve.lower,
            curve.upper,
            color=_LINE,
            alpha=0.3,
            linewidth=0,
            label=f"{LEVEL:.0%} band",
        )
    axes.plot(grid, curve.value if is_fitted else family.mean(grid), color=_LINE, label="fit")
    if not family.has_even_noise:  # the rows alone then show little of the mean
        _binned_means(axes, index, shown)
    if _has_log_link(result) and shown.min() > 0:
        axes.set_yscale("log")
    less = " less linear terms" * (is_fitted and result.fitted.schema.linear_columns > 0)
    label = "index" if is_fitted else "linear predictor"
    axes.set(title="Link", xlabel=label, ylabel=_short(result.response) + less)
    axes.legend(frameon=False)


def _coefficients(axes: "Axes", result: Estimates) -> None:
    """Times each column's spread, which puts columns in any units on one axis."""
    scale = result.fitted.fit.predictor.scaling.scale
    effect, margin = result.coef * scale, normal_quantile(LEVEL) * np.nan_to_num(result.se) * scale
    shown = np.sort(np.argsort(-np.abs(effect))[:_MOST_COEFFICIENTS])
    position = -np.arange(len(shown))
    axes.axvline(0, color=_POINTS, linewidth=0.8)
    axes.errorbar(
        effect[shown], position, xerr=margin[shown], fmt="o", markersize=3, capsize=2, color=_LINE
    )
    axes.set_yticks(position, [_short(result.columns[j]) for j in shown])
    which = (
        "Coefficients" if len(shown) == len(effect) else f"The {len(shown)} largest coefficients"
    )
    axes.set(
        title=f"{which}, with {LEVEL:.0%} intervals",
        xlabel="coefficient × column's standard deviation",
    )


def _residuals(axes: "Axes", result: Estimates) -> None:
    mean, residual = result.fitted.points[:, 2:].T
    axes.axhline(0, color=_LINE, linewidth=0.8)
    axes.scatter(mean, residual, s=6, color=_POINTS, alpha=0.4, linewidths=0)
    _binned_means(axes, mean, residual)
    kind = "residual" if result.fitted.fit.family.has_even_noise else "Pearson residual"
    axes.set(title="Residuals", xlabel="fitted value", ylabel=kind)
    if _has_log_link(result) and mean.max() > 10 * mean.min() > 0:
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=5)  # long numbers would run into each other
    axes.legend(frameon=False)


def _has_log_link(result: Estimates) -> bool:
    probe = np.array([-1.0, 0.0, 1.0])
    return np.allclose(result.fitted.fit.family.mean(probe), np.exp(probe))


def _binned_means(axes: "Axes", x: Floats, y: Floats) -> None:
    bins = np.array_split(np.argsort(x), min(_BINS, len(x)))
    means = np.array([[x[rows].mean(), y[rows].mean()] for rows in bins])
    axes.plot(*means.T, "o", markersize=3.5, color=_ACCENT, label="binned means")


def _short(name: str) -> str:
    """Names are text, so a dollar sign must not start a formula."""
    return printable(name if len(name) <= 32 else name[:31] + "…").replace("$", r"\$")
