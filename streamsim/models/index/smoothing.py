"""The penalised spline of a response on a given index, with knots and λ chosen by GCV."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamsim.models.index.predictor import SingleIndex
from streamsim.models.penalty import Penalty
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Floats, weighted_quantiles
from streamsim.numerics.linear_algebra import inverse_root, solve
from streamsim.numerics.rowmatrix import sum_over_parts
from streamsim.system.threads import map_in_order

# Relative to the λ at which data and penalty weigh the same on a typical B-spline.
_PENALTIES = np.logspace(-9, 9, 109)
_TENSIONS = np.array([0, 1e-4, 1e-2, 0.1, 1, 10])  # in rows
_LEAST_SPACING = 0.015  # standard deviations of the index
_TOLERATED_NOISE = 0.005
_QUANTILE_SHARE = {"equal": 0.0, "mixed": 0.5, "quantile": 1.0}
_MOST_QUANTILE_ROWS = 20_000


class Layout(NamedTuple):
    spacing: str
    knots: int
    """Interior ones."""


class Scatter(NamedTuple):
    u: Floats
    y: Floats
    weight: Floats


@dataclass(frozen=True)
class Roughness(Penalty):
    """On the spline, whose coefficients are a predictor's last parameters."""

    basis: str
    tension: float
    """On the link's slope, used only where it would otherwise swing out between rows."""

    def on(self, knots: Knots) -> Floats:
        root = np.sqrt(self.strength) * knots.roughness(self.basis)
        if not self.tension:
            return root
        return np.vstack([root, np.sqrt(self.tension) * np.diff(np.eye(knots.size), axis=0)])

    def root(self, predictor: SingleIndex) -> Floats:
        root = self.on(predictor.spline.knots)
        return np.hstack([np.zeros((len(root), len(predictor.slopes))), root])


class Smooth(NamedTuple):
    spline: Spline
    penalty: Roughness
    error: float
    """The weighted mean squared residual."""
    freedom: float
    """The effective number of parameters."""
    leverage: float
    """The weighted mean leverage: freedom over the number of rows, if weights are equal."""


class _Equations(NamedTuple):
    gram: Floats
    right: Floats
    noise: Floats
    """The Gram matrix with squared weights."""


def place_knots(points: Scatter, layouts: list[Layout]) -> list[Knots]:
    """Equal spacing follows the tails; quantiles waste none when an outlier stretches the index."""
    low, high = points.u.min(), points.u.max()
    high = max(high, low + 1e-6)
    thin = slice(None, None, len(points.u) // _MOST_QUANTILE_ROWS + 1)
    shares = np.linspace(0, 1, 1001)
    quantiles = weighted_quantiles(points.u[thin], points.weight[thin], shares)
    quantiles[[0, -1]] = low, high
    placed = []
    for spacing, count in layouts:
        # Knots split a blend of the index's distribution and the uniform one evenly.
        share = _QUANTILE_SHARE[spacing]
        blend = share * shares + (1 - share) * (quantiles - low) / (high - low)
        at = np.interp(np.linspace(0, 1, count + 2), blend, quantiles)
        spaced = [low]
        for knot in at[1:-1].tolist():  # ties in the index pile quantiles up
            if min(knot - spaced[-1], high - knot) > _LEAST_SPACING:
                spaced.append(knot)
        placed.append(Knots(np.array([*spaced, high])))
    return placed


class Smoother:
    """The normal equations of one set of knots."""

    def __init__(self, points: Scatter, knots: Knots) -> None:
        self._points, self._knots = points, knots
        total = points.weight.sum()
        # B-splines sum to one, so a level can be taken out, which keeps the digits of the rest.
        self._level = points.weight @ points.y / total

        def of_part(part: slice) -> _Equations:
            u, share = points.u[part], points.weight[part] / total
            design = knots.design(u)
            right = design.total(share * (points.y[part] - self._level))
            return _Equations(design.gram(share), right, design.gram(share**2))

        self._gram, self._right, self._noise = sum_over_parts(of_part, len(points.u), 12)

    def _error(self, fitted: Floats) -> float:
        squares = np.square(np.subtract(fitted, self._points.y, out=fitted), out=fitted)
        return float(self._points.weight @ squares / self._points.weight.sum())

    def spline(self, penalty: Roughness) -> Spline:
        root = penalty.on(self._knots)
        return Spline(self._knots, solve(self._gram + root.T @ root, self._right) + self._level)

    def best(self, basis: str, penalty: float | None) -> Smooth:
        """By GCV over the distinct rows, from one eigendecomposition."""
        root = self._knots.roughness(basis)
        roughness = root.T @ root
        data, rough = np.diagonal(self._gram), np.diagonal(roughness)
        both = (data > 0) & (rough > 0)
        unit = float(np.median(data[both] / rough[both])) if both.any() else 1.0
        if penalty is not None:  # past this the fit does not change, but rounding takes over
            penalty = min(penalty, unit * _PENALTIES[-1])
        relative = _PENALTIES if penalty is None else np.array([max(penalty / unit, 1e-12)])
        root = inverse_root(self._gram + unit * roughness)
        values, axes = np.linalg.eigh(root @ self._gram @ root.T)
        values, axes = np.clip(values, 0, 1)[:, None], root.T @ axes
        stiffness = values + relative * (1 - values)
        along = (self._right @ axes)[:, None] / stiffness

        # The loosest fit's error comes from its residuals; the others add what they give up.
        loosest = self._error(
            Spline(self._knots, axes @ along[:, 0] + self._level)(self._points.u)[0]
        )
        change = along[:, :1] - along
        slope = relative[0] * (1 - values) * along[:, :1]
        error = loosest + (values * change**2 + 2 * slope * change).sum(axis=0)

        used = ((self._noise @ axes) * axes).sum(axis=0) @ (1 / stiffness)
        gcv = error / np.maximum(1 - used, 1e-6) ** 2
        best = int(np.argmin(np.where(used <= max(0.5, used[-1]), gcv, np.inf)))
        chosen = unit * relative[best] if penalty is None else penalty
        freedom = (values / stiffness)[:, best].sum()
        return self._tamed(Roughness(float(chosen), basis, 0.0), float(freedom), float(used[best]))

    def _tamed(self, penalty: Roughness, freedom: float, leverage: float) -> Smooth:
        """GCV sees only the rows, so it does not mind a link that soars across a gap in them."""
        for tension in _TENSIONS / len(self._points.u):
            penalty = replace(penalty, tension=float(tension))
            spline = self.spline(penalty)
            fitted = spline(self._points.u)[0]
            if not spline.swings_past(fitted):
                break
        return Smooth(spline, penalty, self._error(fitted), freedom, leverage)


def best_smooth(
    points: Scatter, table_rows: int, layouts: list[Layout], basis: str, penalty: float | None
) -> Smooth:
    """The layout with the least GCV on the table for which the points stand."""

    def fit(knots: Knots) -> Smooth:
        return Smoother(points, knots).best(basis, penalty)

    def gcv(smooth: Smooth) -> float:
        # One factor undoes the fit's optimism on the points. The other is its error on new rows:
        # the table's own, unless the points are too few to come close to that.
        on_new_rows = max(smooth.freedom / table_rows, smooth.leverage - _TOLERATED_NOISE)
        return smooth.error / max(1 - smooth.leverage, 1e-6) / max(1 - on_new_rows, 1e-6)

    return min(map_in_order(fit, place_knots(points, layouts)), key=gcv)
