"""A stream of short rows sums each row's loss as the quadratic that its pilot makes of it.

That costs a row its values alone, and the sums under all pilots add up to one set of moments.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.short_matrix import short_moments
from streamsim.passes.short_scoring import Scored
from streamsim.passes.short_sums import summed_in_memory
from streamsim.sampling.top import Top

# Times the usual row's squared distance, or curvature. A larger row would take the others' digits,
# and scores so high that the sample can stand for it.
_LARGEST = 1e6
_PREFIX = "quadratic/"


class Quadratics(NamedTuple):
    """Each row's deviance, near a predictor without its offset. All 0 for a row that has none."""

    predictor: Floats
    deviance: Floats
    score: Floats
    curvature: Floats

    @staticmethod
    def of(family: Family, rows: Block, at: Scored) -> Quadratics:
        plain = rows.less_offset(at.predictor)
        loss = family.deviance(at.y, at.predictor, at.mean)
        each = np.stack([plain, loss, at.score, np.maximum(at.curvature, 0)])
        sizes = np.stack([at.scores[1], each[3]])
        usual = np.median(sizes[:, :: len(rows) // 1000 + 1], axis=1, keepdims=True)
        each[:, np.flatnonzero(~(sizes <= _LARGEST * usual).all(axis=0))] = 0.0
        return Quadratics(*each)

    @staticmethod
    def of_squares(rows: Block) -> Quadratics:
        y = rows.less_offset(rows.y)
        return Quadratics(y, 0 * y, 0 * y, np.ones(len(y)))

    @staticmethod
    def none(rows: Block) -> Quadratics:
        return Quadratics(*np.zeros((4, len(rows))))

    @staticmethod
    def kept_in(sample: Top) -> Quadratics:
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


def corrected(
    layout: Layout, line: Linear, rows: Block, own: Quadratics, table: Moments, count: int
) -> Callable[[Fit[Linear], bool], Solution[Linear]]:
    """The totals of a table of `count` rows: a sample's, with the table's quadratics for its own.

    The sample has to estimate only what they leave out. Fits must keep the scaling of `line`.
    """
    theirs, ours = expanded(line, table), expanded(line, own.moments(layout, rows))
    deviance, gradient, hessian = theirs[0] - ours[0], theirs[1] - ours[1], theirs[2] - ours[2]

    def evaluate(fit: Fit[Linear], bent: bool) -> Solution[Linear]:
        totals, move = (
            summed_in_memory(layout, rows, fit).totals,
            fit.predictor.unmixed - line.unmixed,
        )
        slope = gradient - hessian @ move
        total = max(totals.deviance + deviance - float(move @ (gradient + slope)), 0.0)
        if fit.family.has_even_noise:
            totals = totals._replace(squares=total, pearson=total)
        totals = totals._replace(gradient=totals.gradient + slope, hessian=totals.hessian + hessian)
        return Solution(fit, totals._replace(rows=count, deviance=total))

    return evaluate


def expanded(line: Linear, moments: Moments) -> tuple[float, Floats, Floats]:
    """The deviance, the gradient and the Hessian of their least squares, at this line."""
    weight, cross = moments.weight, replace(moments, weight=1.0).covariance(line.scaling)
    mean = np.append((moments.mean[:-1] - line.scaling.centre) / line.scaling.scale, 1.0)
    residual, bias = np.append(-line.slopes, 1.0), moments.mean[-1] - mean @ line.unmixed
    pull, hessian = cross @ residual, weight * np.outer(mean, mean)
    hessian[:-1, :-1] += cross[:-1, :-1]
    gradient = np.append(pull[:-1], 0.0) + weight * bias * mean
    return float(residual @ pull + weight * bias**2), gradient, hessian
