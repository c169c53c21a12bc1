"""The link, the coefficients and the residuals side by side, and a panel for each smooth."""

import math
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streamsim.design.smooths import Curve
from streamsim.files.kinds import Kind
from streamsim.files.outputs import output
from streamsim.interface.errors import import_extra
from streamsim.interface.options import LEVEL
from streamsim.numerics.arrays import Floats
from streamsim.results import class_plots, path_plots
from streamsim.results.estimates import Estimates, normal_quantile
from streamsim.results.plot_style import ACCENT, LINE, POINTS, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COEFFICIENTS, _MOST_CURVES = 40, 24
_MOST_LINES = 10  # as many as there are colours
_BINS = 20


def plot(result: Estimates, path: str | os.PathLike[str] | None, force: bool) -> Figure:
    schema = result.fitted.schema
    count = int((~schema.is_smooth).sum()) * min(schema.lines, _MOST_LINES) ** 0.5
    height = max(4.2, 1.2 + 0.17 * min(count, _MOST_COEFFICIENTS))
    drawers: list[Any] = [_link, *[_coefficients] * (not schema.is_smooth.all()), _residuals]
    if schema.classes:
        drawers = [class_plots.confusion, _coefficients, class_plots.calibration]
    drawers += [partial(_smooth, curve) for curve in schema.curves[:_MOST_CURVES]]
    drawers += [path_plots.coefficients, path_plots.criterion, path_plots.sizes] * bool(result.path)
    heights = [height] + [3.4] * ((len(drawers) - 1) // 3)
    with import_extra("matplotlib", "plot").rc_context({"font.size": 9}):
        figure: Figure = import_extra("matplotlib.figure", "plot").Figure(
            (13, sum(heights)), layout="constrained"
        )
        grid = figure.add_gridspec(len(heights), 3, height_ratios=heights)
        for at, draw in enumerate(drawers):
            draw(axes := figure.add_subplot(grid[at]), result)
            axes.spines[["top", "right"]].set_visible(False)
        warning = "" if result.converged else " (not converged)"
        if len(schema.curves) > _MOST_CURVES:
            warning += f"; the first {_MOST_CURVES} of {len(schema.curves):,} smooths"
        figure.suptitle(
            f"{result.model} model of {short(result.response)}, {result.rows:,} rows{warning}"
        )
        if path is not None:
            with output(path, Kind.PLOT, result.inputs, force) as temporary:
                figure.savefig(temporary, dpi=110)
    return figure


def _link(axes: Axes, result: Estimates) -> None:
    index, shown = result.fitted.points[:, :2].T
    grid, family = np.linspace(index.min(), index.max(), 300), result.fitted.fit.family
    is_fitted = result.fitted.fit.predictor.is_flexible
    axes.scatter(index, shown, s=6, color=POINTS, alpha=0.4, linewidths=0, label="rows, by weight")
    if is_fitted:
        curve = result.link(grid)
        axes.fill_between(
            grid,
            family.mean(curve.lower),
            family.mean(curve.upper),
            color=LINE,
            alpha=0.3,
            linewidth=0,
            label=f"{LEVEL:.0%} band",
        )
    axes.plot(grid, family.mean(curve.value if is_fitted else grid), color=LINE, label="fit")
    if not family.has_even_noise:  # the rows alone then show little of the mean
        _binned(axes, result, index, shown)
    if _has_log_link(result) and shown.min() > 0:
        axes.set_yscale("log")
    if is_fitted and result.event is not None:  # a residual carried to the link may be huge
        axes.set_ylim(-0.1, 1.1)
    less = " less linear terms" if family.has_even_noise else ", with the other terms at 0"
    less *= is_fitted and result.fitted.schema.linear_columns > 0
    less = " for each trial" * bool(result.fitted.schema.trials) + less
    label = "index" if is_fitted else "linear predictor"
    axes.set(title="Link", xlabel=label, ylabel=short(result.response) + less)
    axes.legend(frameon=False)


def _coefficients(axes: Axes, result: Estimates) -> None:
    """Times each column's spread, which puts columns in any units on one axis."""
    scale = result.fitted.fit.predictor.scaling.scale
    coef, se = np.atleast_2d(result.coef, np.nan_to_num(result.se))
    effect, margin = (one[:_MOST_LINES] * scale for one in (coef, normal_quantile(LEVEL) * se))
    size = np.abs(effect).max(axis=0)[~result.fitted.schema.is_smooth]
    shown = np.sort(np.argsort(-size)[: int(_MOST_COEFFICIENTS / len(effect) ** 0.5)])
    if result.l1_ratio:
        shown, size = shown[size[shown] > 0], size[size > 0]
    position = -np.arange(len(shown))
    axes.axvline(0, color=POINTS, linewidth=0.8)
    style: Any = {
        "fmt": "o",
        "markersize": 3,
        "capsize": 0 if result.l1_ratio else 2,
        "color": None if result.classes else LINE,
    }
    bars = [
        axes.errorbar(
            one[shown], position + 0.35 - 0.7 * (k + 0.5) / len(effect), None, own[shown], **style
        )
        for k, (one, own) in enumerate(zip(effect, margin, strict=True))
    ]
    if result.classes:
        reference, *others = (short(str(one)) for one in result.classes)
        title = f"against {reference}" + f"\n(first {len(bars)})" * (len(bars) < len(others))
        place: Any = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        axes.legend(bars, others[: len(bars)], title=title, **place)
        for edge in position[1:] + 0.5:
            axes.axhline(edge, color=POINTS, linewidth=0.3)
    axes.set_yticks(position, [short(result.columns[j]) for j in shown])
    axes.locator_params(axis="x", nbins=5)
    which = "Coefficients" if len(shown) == len(size) else f"The {len(shown)} largest coefficients"
    axes.set(
        title=which + (" that are not 0" if result.l1_ratio else f", with {LEVEL:.0%} intervals"),
        xlabel="coefficient × column's standard deviation",
    )


def _residuals(axes: Axes, result: Estimates) -> None:
    mean, residual = result.fitted.points[:, 2:].T
    axes.axhline(0, color=LINE, linewidth=0.8)
    axes.scatter(mean, residual, s=6, color=POINTS, alpha=0.4, linewidths=0)
    _binned(axes, result, mean, residual)
    kind = "residual" if result.fitted.fit.family.has_even_noise else "Pearson residual"
    kind += " over √trials" * bool(result.fitted.schema.trials)
    axes.set(title="Residuals", xlabel="fitted value", ylabel=kind)
    if _has_log_link(result) and mean.max() > 100 * mean.min() > 0:  # or its labels overlap
        axes.set_xscale("log")
    else:
        axes.locator_params(axis="x", nbins=5)  # long numbers would run into each other
    axes.legend(frameon=False)


def _smooth(curve: Curve, axes: Axes, result: Estimates) -> None:
    at, value, lower, upper = result.smooth(curve.name)
    freedom = next(one["edf"] for one in result.smooths if one["name"] == curve.name)
    names = [short(spline.variable) for spline in curve.term.splines]
    axes.set(title=f"{short(curve.name)}, {freedom:.1f} degrees of freedom", xlabel=names[0])
    axes.locator_params(axis="x", nbins=6)
    if at.ndim == 1:
        axes.axhline(0, color=POINTS, linewidth=0.8)
        axes.fill_between(at, lower, upper, color=LINE, alpha=0.3, linewidth=0)
        axes.plot(at, value, color=LINE)
        axes.set(ylabel=f"effect, with {LEVEL:.0%} band")
        return
    sides = [one.reshape(math.isqrt(len(at)), -1) for one in (*at.T, value)]
    filled = axes.contourf(*sides, levels=14, cmap="RdBu_r", norm=_centred(value))
    axes.figure.colorbar(filled, ax=axes, label="effect")
    axes.set(ylabel=names[1])


def _centred(value: Floats) -> Any:
    return import_extra("matplotlib.colors", "plot").CenteredNorm(0, np.abs(value).max() or 1.0)


def _has_log_link(result: Estimates) -> bool:
    probe = np.array([-1.0, 0.0, 1.0])
    return np.allclose(result.fitted.fit.family.mean(probe), np.exp(probe))


def _binned(axes: Axes, result: Estimates, x: Floats, y: Floats) -> None:
    bins = np.array_split(np.argsort(x), min(_BINS, len(x)))
    names, values = zip(
        *(result.fitted.fit.family.statistic(y[rows]) for rows in bins), strict=True
    )
    middles = [x[rows].mean() for rows in bins]
    axes.plot(middles, values, "o", markersize=3.5, color=ACCENT, label=f"binned {names[0]}")
