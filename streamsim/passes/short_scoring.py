"""Pass two on short rows. A row's projections are the sum of one stored vector for each value."""

from typing import Any, NamedTuple

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.scan_kernels import Metric, least_score, own_score
from streamsim.passes.short_kernels import AXES
from streamsim.passes.short_matrix import ShortMatrix


class Scored(NamedTuple):
    scores: Floats
    """And leverages."""
    weight: Floats
    """0 for a row that is not complete."""
    predictor: Floats
    mean: Floats
    y: Floats
    score: Floats
    curvature: Floats | float


class ShortScorer:
    def __init__(self, layout: Layout, fit: Fit[Linear], metric: Metric) -> None:
        self._fit, self._metric = fit, metric
        self._matrix = ShortMatrix(layout, fit.predictor.scaling)
        axes = metric.rotation[:AXES] * np.append(np.full(layout.width, metric.feature_unit), 1.0)
        weights = np.zeros((2, AXES))
        weights[:, : len(axes)] = metric.norm_weights[:AXES], metric.leverage_weights[:AXES]
        self._axes = self._matrix.slotted(axes), weights

    def measure(self, rows: Block) -> Scored:
        family, metric = self._fit.family, self._metric
        value, weight, squares = self._matrix.project(rows, self._fit.predictor.unmixed, self._axes)
        is_blind = metric.b > 0 and not metric.a
        y, mean = value if is_blind else family.encode(rows.y), family.mean(value)
        with np.errstate(invalid="ignore", over="ignore"):
            e, curvature, information = family.derivatives(mean if is_blind else y, value, mean)
            score = own_score(metric, e, information, *squares) + least_score(metric, value)
            squares[0] = np.where(weight > 0, weight * np.fmin(score, metric.cap), 0.0)
        return Scored(squares, weight, value, mean, y, e, curvature)

    def scan(self, rows: Block) -> tuple[Floats, tuple[Any, ...]]:
        """As the scan kernel does of dense rows."""
        found = self.measure(rows)
        pull = np.where(found.weight > 0, found.weight * found.score, 0.0)
        sums = self._matrix.column_sums(rows, found.weight, pull)
        return found.scores, (int(np.count_nonzero(found.weight)), sums, np.zeros((0, 4)))
