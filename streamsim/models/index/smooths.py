"""Smooths beside the index: linear terms under an additive model's penalty."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamsim.models.index.predictor import SingleIndex
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.roughness import Roughness
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats

# Times a coefficient's information. Any stiffer, and the Hessian has no digits left for the rows.
_STIFFEST = 1e10


@dataclass(frozen=True)
class Smooths:
    penalty: Roughness
    rows: int = 0
    """Each point chooses their λ for so many. With none they stay, which spares a search."""

    @property
    def first(self) -> int:
        """Of their columns, which are the last."""
        return self.penalty.curves[0].first

    def root(self, index: SingleIndex) -> Floats:
        """On the slopes."""
        return self.penalty.root(_line(index))[:, :-1]

    def bias(self, index: SingleIndex, whitener: Floats, weight: float) -> Floats:
        """The covariance of what smoothing removes, in the coordinates of the slopes' whitener."""
        pull = self.penalty.rough_root(_line(index)) @ np.pad(whitener, ((0, 0), (0, 1))).T
        return self.penalty.noise * weight * pull.T @ pull

    def tuned(self, index: SingleIndex, totals: Totals, noise: float) -> Self:
        """`totals` are in the slopes of the linear terms, with the index and its link following."""
        outside = np.arange(len(index.kept)) >= len(index.normal)
        line = replace(_line(index), kept=index.kept & outside)
        around = len(index.normal), 1
        hessian = np.pad(totals.hessian, around)
        hessian[-1, -1] = 1.0  # an intercept that meets nothing: the link has the level
        totals = totals._replace(hessian=hessian, gradient=np.pad(totals.gradient, around))
        return self.with_penalty(self.penalty.tuned(line, totals, self.rows, noise))

    def with_penalty(self, penalty: Roughness) -> Self:
        curves = []
        for curve in penalty.curves:
            most = _STIFFEST * curve.information / curve.roughness.max(axis=1)
            own = np.minimum(curve.strengths or curve.ranges[:, 1], most)
            curves.append(replace(curve, strengths=tuple(own.tolist())))
        return replace(self, penalty=replace(penalty, curves=tuple(curves)))


def _line(index: SingleIndex) -> Linear:
    return Linear(index.scaling, index.slopes, index.kept, 0.0)
