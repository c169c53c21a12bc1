"""The link under a family whose deviance a sweep's quadratic only approximates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsim.models.index.smoothing import Smoother
from streamsim.models.index.sweep import ONE, RESIDUAL
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import solve

_DAMPINGS = 4
_HEIGHT = 4  # of a link that is not flat: from odds of 1 in 7 to 7 in 1


@dataclass(frozen=True)
class Likelihood(Smoother):
    """Its forecasts count the quadratic's error against them, so none leads far from the sweep."""

    @cached_property
    def _squares(self) -> float:
        return float(self.sweep.losses[0])

    def deviance(self, penalty: float | Floats) -> Floats:
        return super().deviance(penalty) + self.error(penalty)

    def error(self, penalty: float | Floats) -> Floats:
        """The cubic term, where a unit of the predictor changes the curvature by at most itself.

        Rows that are predicted badly have a score but hardly a curvature, so that counts too.
        """
        return np.abs(self.change(penalty) @ self._at_pieces) ** 3 @ self._cubic / 3

    @cached_property
    def _cubic(self) -> Floats:
        pieces = self.sweep.pieces[:, 0]
        return pieces[:, ONE] + np.abs(pieces[:, RESIDUAL])

    @cached_property
    def _at_pieces(self) -> Floats:
        """[axis, piece]: its mean over the rows."""
        powers = self.sweep.pieces[:, :4, ONE]
        means = powers / np.where(powers[:, :1] > 0, powers[:, :1], 1.0)
        return self.axes.T @ (self.knots.wide * means).sum(axis=2)

    def safe_change(self, penalty: float) -> Floats:
        """About the one that gains most after its error, so that no one piece holds back all."""
        stiffness, along = self.stiffness(penalty), self._at_pieces
        pull, size = stiffness * self.change(penalty), np.ones(along.shape[1])
        for _ in range(_DAMPINGS):
            change = solve(np.diag(stiffness) + along * (self._cubic * size / 2) @ along.T, pull)
            size = np.sqrt(size * np.abs(change @ along))
        return change

    def measured(self, penalty: float | Floats) -> Floats:
        """The objective of the sweep's own link."""
        return np.asarray(self._squares + penalty * (np.square(self.own) @ self.rough))

    def objective(self, penalty: float | Floats) -> Floats:
        """No worse than the sweep's own, or one far row's error would straighten the whole link."""
        return np.minimum(super().objective(penalty), self.measured(penalty))

    def dispersion(self, penalty: float) -> float:
        """A huge response inflates the scores' own, and a surprising event Pearson's."""
        _, squares, information, pearson = self.sweep.losses
        return float(min(self.sweep.weight * squares / (information or 1.0), pearson))

    @property
    def tails(self) -> Floats:
        return self.sweep.noise

    @property
    def _bend_price(self) -> float:
        height = _HEIGHT**2 * (1 + self.explained / self.sweep.total(ONE))
        return float(self._squares / self.sweep.weight / self.effective_rows / height)

    @property
    def _most_noise(self) -> float:
        """A surprising event's own noise is all that keeps the link from bending to it."""
        return 1e100
