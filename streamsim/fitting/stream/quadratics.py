"""A stream of short rows sums each row's loss as the quadratic that its pilot makes of it.

That costs a row its values alone, and the sums under all pilots add up to one set of moments.
"""

from typing import NamedTuple

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.short_matrix import short_moments
from streamsim.passes.short_scoring import Scored
from streamsim.sampling.top import Top

# Times the usual row's. A row with more curvature would take the digits of all the others.
_STEEPEST = 1e8
_PREFIX = "quadratic/"


class Quadratics(NamedTuple):
    """Each row's deviance, near a predictor without its offset. All 0 for a row that has none."""

    predictor: Floats
    deviance: Floats
    score: Floats
    curvature: Floats

    @staticmethod
    def of(family: Family, rows: Block, at: Scored) -> "Quadratics":
        plain = at.predictor if rows.offset is None else at.predictor - rows.offset
        loss = family.deviance(at.y, at.predictor, at.mean)
        each = np.stack([plain, loss, at.score, np.maximum(at.curvature, 0)])
        usual = np.median(each[3, :: len(rows) // 1000 + 1])
        each[:, np.flatnonzero(~(each[3] <= _STEEPEST * usual))] = 0.0
        return Quadratics(*each)

    @staticmethod
    def of_squares(rows: Block) -> "Quadratics":
        y = rows.y if rows.offset is None else rows.y - rows.offset
        return Quadratics(y, 0 * y, 0 * y, np.ones(len(y)))

    @staticmethod
    def none(rows: Block) -> "Quadratics":
        return Quadratics(*np.zeros((4, len(rows))))

    @staticmethod
    def kept_in(sample: Top) -> "Quadratics":
        columns = sample.rows(_PREFIX)
        return Quadratics(*(columns[_PREFIX + name] for name in Quadratics._fields))

    def columns(self) -> dict[str, Floats]:
        """For a sample to keep."""
        return {_PREFIX + name: column for name, column in self._asdict().items()}

    def at(self, predictor: Floats | float) -> tuple[Floats, Floats]:
        """The deviance and the score."""
        move = predictor - self.predictor
        score = self.score - self.curvature * move
        return self.deviance - move * (self.score + score), score

    def moments(self, layout: Layout, rows: Block) -> Moments:
        """Those of the least squares problem that they add up to."""
        weight = rows.weights()
        curvature = weight * self.curvature
        if not (total := curvature.sum()) > 0:
            return Moments.of_no_rows(layout.width)
        mean = float(curvature @ self.predictor + weight @ self.score) / total
        loss, score = self.at(mean)
        return short_moments(layout, rows, curvature, mean, weight * score, float(weight @ loss))
