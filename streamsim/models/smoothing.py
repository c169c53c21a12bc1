"""The penalised spline of a response on a given index, with knots and λ chosen by GCV."""

from typing import NamedTuple

import numpy as np

from streamsim.arrays import Floats
from streamsim.linear_algebra import inverse_root, solve
from streamsim.models.spline import Knots, Spline
from streamsim.rowmatrix import RowMatrix
from streamsim.threads import map_in_order

# Relative to the λ at which data and penalty weigh the same on a typical B-spline.
_PENALTIES = np.logspace(-9, 9, 109)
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


class Smooth(NamedTuple):
    spline: Spline
    penalty: float
    gcv: float


def weighted_quantiles(values: Floats, weight: Floats, shares: Floats) -> Floats:
    order = np.argsort(values)
    below = np.cumsum(weight[order]) - weight[order] / 2
    return np.interp(shares * weight.sum(), below, values[order])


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
        apart = (np.diff(at)[:-1] > 1e-3) & (high - at[1:-1] > 1e-3)  # ties make knots coincide
        placed.append(Knots(np.concatenate([[low], at[1:-1][apart], [high]])))
    return placed


class Smoother:
    """The normal equations of one set of knots."""

    def __init__(self, points: Scatter, knots: Knots, basis: str) -> None:
        self._points, self._knots = points, knots
        self._design = RowMatrix(np.empty((0, len(points.u))), knots.basis(points.u))
        total = points.weight.sum()
        # B-splines sum to one, so a level can be taken out, which keeps the digits of the rest.
        self._level = points.weight @ points.y / total
        self._gram = self._design.gram(points.weight / total)
        self._right = self._design.total(points.weight * (points.y - self._level)) / total
        root = knots.roughness(basis)
        self._roughness = root.T @ root

    def spline(self, penalty: float) -> Spline:
        coefficients = solve(self._gram + penalty * self._roughness, self._right)
        return Spline(self._knots, coefficients + self._level)

    def best(self, penalty: float | None) -> Smooth:
        """By GCV over the distinct rows, from one eigendecomposition."""
        data, rough = np.diagonal(self._gram), np.diagonal(self._roughness)
        both = (data > 0) & (rough > 0)
        unit = float(np.median(data[both] / rough[both])) if both.any() else 1.0
        relative = _PENALTIES if penalty is None else np.array([max(penalty / unit, 1e-12)])
        root = inverse_root(self._gram + unit * self._roughness)
        values, axes = np.linalg.eigh(root @ self._gram @ root.T)
        values, axes = np.clip(values, 0, 1)[:, None], root.T @ axes
        stiffness = values + relative * (1 - values)
        along = (self._right @ axes)[:, None] / stiffness

        # The loosest fit's error comes from its residuals; the others add what they give up.
        residual = self._points.y - self._level - self._design.times(axes @ along[:, 0])
        loosest = np.average(residual**2, weights=self._points.weight)
        change = along[:, :1] - along
        slope = relative[0] * (1 - values) * along[:, :1]
        error = loosest + (values * change**2 + 2 * slope * change).sum(axis=0)

        used = (values / stiffness).sum(axis=0) / len(residual)
        gcv = error / np.maximum(1 - used, 1e-6) ** 2
        best = int(np.argmin(np.where(used <= max(0.5, used[-1]), gcv, np.inf)))
        chosen = unit * relative[best] if penalty is None else penalty
        return Smooth(self.spline(chosen), float(chosen), float(gcv[best]))


def best_smooth(points: Scatter, layouts: list[Layout], basis: str, penalty: float | None) -> Smooth:
    def fit(knots: Knots) -> Smooth:
        return Smoother(points, knots, basis).best(penalty)

    return min(map_in_order(fit, place_knots(points, layouts)), key=lambda smooth: smooth.gcv)
