"""The minimum of a weighted pinball loss, by Newton's method as its kink is rounded ever less."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamsim.models.quantile.features import Features
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.linear_algebra import inverse_root

_MOST_STEPS = 300
_SHRINKAGE = 30.0
# Of a row's rounded residual. Once no step moves a row further, the width may shrink.
_CLOSE = 0.5
# Where the loss is flat, as between a level's two middle rows, rounding would set the step.
_LEAST_CURVATURE = 1e-8
# Of its distance from ±1, what a row's sign keeps in any step.
_KEPT = 0.01


class Minimum(NamedTuple):
    change: Floats
    sign: Floats
    """Of each row's residual there. It lies between ±1 for the rows that hold the fit."""
    is_reached: bool


@dataclass(frozen=True)
class Programme:
    """Over the change c: Σ weight·pinball(residual − aᵀc) − pullᵀc + ½·cᵀ·hold·c."""

    features: Features
    residual: Floats
    weight: Floats
    tau: float
    used: Bools
    """The parameters that may change."""
    pull: Floats
    hold: Floats

    def minimum(self, scale: float, finest: float) -> Minimum:
        """|r| is taken as √(r² + width²), from a width near the residuals' `scale` to `finest`.

        The rows' signs are unknowns of their own, as in Chan, Golub and Mulet's primal-dual method.
        Unlike in an interior-point method, no one row can hold up a step, so extreme quantiles and
        uneven weights take no more steps than others.
        """
        features, weight, residual = self.features, self.weight / 2, self.residual
        width = max(0.2 * scale * np.sqrt(self.tau * (1 - self.tau)), finest)
        change, lean = np.zeros(len(self.used)), (2 * self.tau - 1) * features.total(weight)
        sign = residual / _rounded(residual, width)
        for _ in range(_MOST_STEPS):
            size = _rounded(residual, width)
            slope, pull = residual / size, lean + self.pull - self.hold @ change
            curvature = (1 + _LEAST_CURVATURE - sign * slope) / size
            root = used_root(features.gram(weight * curvature) + self.hold, self.used)
            white = root @ (features.total(weight * slope) + pull)
            step = root.T @ white
            move = features.times(step)
            length, weighted = 1.0, weight * move
            while length > 1e-30:  # until the loss no longer rises steeply at the step's end
                left = residual - length * move
                fall = weighted @ (left / _rounded(left, width))
                if fall + (pull - length * self.hold @ step) @ step >= -(white @ white) / 2:
                    break
                length /= 2
            bound = 1 - _KEPT * (1 - np.abs(slope))
            sign = np.clip(slope - length * curvature * move, -bound, bound)
            change, residual = change + length * step, left
            if (np.abs(move) <= _CLOSE * size).all():
                if width == finest:
                    return Minimum(change, sign, True)
                width = max(width / _SHRINKAGE, finest)
        return Minimum(change, sign, False)

    def gain(self, change: Floats, residual: Floats) -> float:
        """How far the loss falls at these residuals, which may differ from ours by their ties.

        It is summed as a slope and what crossing rows add, since far rows would swamp a difference.
        """
        move, is_below = self.features.times(change), self.residual < 0
        before, after = (np.abs(r) * (is_below != (r < 0)) for r in (residual, residual - move))
        fall = move * (self.tau - is_below) + before - after
        return float(self.weight @ fall + self.pull @ change)


def _rounded(residual: Floats, width: float) -> Floats:
    return np.sqrt(residual * residual + width * width)


def used_root(gram: Floats, used: Bools) -> Floats:
    """R with RᵀR the inverse among the parameters that are used, and 0 for the others."""
    if used.all():
        return inverse_root(gram)
    root = np.zeros((used.sum(), len(used)))
    root[:, used] = inverse_root(gram[np.ix_(used, used)])
    return root
