"""How uncertain each row's prediction is, which sets the bandwidths of the sandwich."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streamsim.models.quantile import kernels
from streamsim.models.quantile.features import Features, few_axes
from streamsim.models.quantile.programme import used_root
from streamsim.numerics.arrays import Bools, Floats

_MOST_TURNS = 40
# The rule is for a window of quantiles. One of residuals overstates the density of a heavy tail.
_NARROWING = 0.6
SPARSITY = 4.0
"""A normal's 1 / density at the quantile, over the median distance from it, is about this."""
# Beside one off the fit, what a row on it weighs. It only holds what the others leave free.
_ON_FIT = 1e-8
# In standard errors, what a scale may exceed the table's by chance. A far row would multiply that.
_CHANCE = 2.0
# In local scales. A further residual counts as this far, so that outliers set no scale.
_FAR, _SCALED = 4.0, 0.05


class Sandwich(NamedTuple):
    hessian: Floats
    middle: Floats

    def error_axes(self, used: Bools) -> Floats:
        """Without multiplying it out: beside ties it has too few digits for that."""
        root = used_root(self.hessian, used)
        return few_axes(used_root(self.middle, used)) @ self.middle @ root.T @ root

    def changed(self, before: Sandwich, after: Sandwich, used: Bools) -> Sandwich:
        """The table's, by as much as its sample's has."""
        return Sandwich(*(_changed(*each, used) for each in zip(self, before, after, strict=True)))


def _changed(table: Floats, before: Floats, after: Floats, used: Bools) -> Floats:
    """T + M(A − B)Mᵀ with M = 2T(T + B)⁻¹. Unlike T + A − B, that is always positive."""
    root, change = used_root(table + before, used), after - before
    excess = (table - before) @ root.T
    change += excess @ (root @ change)
    change += (change @ root.T) @ excess.T
    return table + (change + change.T) / 2


@dataclass(frozen=True)
class Spread:
    tau: float
    leverage_axes: Floats
    error_axes: Floats
    """Under these a row's length is the standard error of its prediction."""

    @property
    def widening(self) -> float:
        """Hall and Sheather's bandwidth, over the standard error and the sixth root of the rows."""
        normal = NormalDist()
        z = normal.inv_cdf(self.tau)
        half_width = (1.5 * (1.96 * normal.pdf(z)) ** 2 / (2 * z * z + 1)) ** (1 / 3)
        return float(_NARROWING * half_width / np.sqrt(3 * self.tau * (1 - self.tau)))


@dataclass(frozen=True)
class KeptRows:
    """A sample's estimate of the table's sandwich, at a minimum on that sample."""

    features: Features
    residual: Floats
    own: Floats
    whole: Floats
    """A row's own weight, and that with the rows that it stands for."""
    used: Bools
    spread: Spread
    resolution: float
    sparsity: float
    """The pilot's, in case every row lies on the fit."""

    @cached_property
    def leverage(self) -> Floats:
        return self.own * self.features.squared_lengths(self.spread.leverage_axes)

    @cached_property
    def bandwidths(self) -> Floats:
        return kernels.bandwidths(self.leverage, self.spread.widening)

    @cached_property
    def borrowed(self) -> Floats:
        """The Hessian's part that no window has: each row's, for the share that is its leverage.

        So far as the fit follows a row, its small residual shows nothing of the density.
        """
        density = np.minimum(self.leverage, 1.0) / (2 * np.abs(self.residual) + self._sparsities())
        return self.features.gram(self.whole * density)

    def _sparsities(self) -> Floats:
        """1 / density at each row, by the residuals of rows like it, and at least the table's.

        Where quantiles are linear in the columns it is too, so this is a robust regression. A row
        weighs by the share that the fit cannot follow, or it would vouch for itself.
        """
        features, size = self.features, SPARSITY * np.abs(self.residual)
        is_off = size > SPARSITY * self.resolution
        if not is_off.any():
            return np.full(len(size), self.sparsity)
        least = np.quantile(size[is_off], 0.5, weights=self.whole[is_off], method="inverted_cdf")
        weight = self.whole * np.maximum(is_off * (1 - self.leverage), _ON_FIT)
        regression = Sandwich(features.gram(weight), features.gram(weight * weight))
        chance = _CHANCE * least * self.errors(regression.error_axes(self.used))
        root, local = used_root(regression.hessian, self.used), np.full(len(size), least)
        for _ in range(_MOST_TURNS):
            total = features.total(weight * is_off * (np.minimum(size, _FAR * local) - least))
            excess = features.times(root.T @ (root @ total)) - chance
            before, local = local, least + np.maximum(excess, 0)
            if (np.abs(local - before) <= _SCALED * before).all():
                break
        return local

    def sandwich(self, residual: Floats, error: Floats) -> Sandwich:
        tau, gram, leverage = self.spread.tau, self.features.gram, self.leverage
        density = kernels.density(residual, error, leverage, self.bandwidths, tau)
        middle = gram(self.whole * self.own * kernels.squared_score(residual, error, leverage, tau))
        return Sandwich(gram(self.whole * density) + self.borrowed, middle)

    def errors(self, axes: Floats) -> Floats:
        return np.sqrt(self.features.squared_lengths(axes)) + 1e-150

    def settled(
        self, start: Spread, noise: Floats | float, tolerance: float
    ) -> tuple[Spread, Sandwich]:
        """Errors that the sandwich gives back if the bandwidths come from them.

        A level with wide responses thus gets a wide window, and one with few rows too. `noise` is
        the variance that the draw adds to the gradient.
        """
        error = self.errors(start.error_axes)
        gap, pace = np.zeros(len(error)), np.ones(len(error))
        for _ in range(_MOST_TURNS):
            sandwich = self.sandwich(self.residual, error)
            axes = sandwich._replace(middle=sandwich.middle + noise).error_axes(self.used)
            before, gap = gap, np.log(self.errors(axes) / error)
            if np.abs(gap).max() <= tolerance:
                break
            # In a tail, a slightly wider window holds far more rows, and full steps would swing.
            pace = np.minimum(pace * np.where(gap * before < 0, 0.5, 1.25), 1.0)
            error = error * np.exp(pace * gap)
        return replace(self.spread, error_axes=axes), sandwich
