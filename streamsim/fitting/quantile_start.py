"""Where a quantile's passes begin: the table's scales and rank, and the fit to a pilot."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamsim.fitting.sufficiency import check_enough
from streamsim.models.families.quantile import Quantile
from streamsim.models.linear.predictor import Linear
from streamsim.models.model import Model, check_squares
from streamsim.models.quantile.features import few_axes, linearised
from streamsim.models.quantile.programme import Programme, used_root
from streamsim.models.quantile.spread import SPARSITY, Spread
from streamsim.models.rank import clear_columns, independent_columns
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.job import Job
from streamsim.passes.nearby import Nearby
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.passes.sums import Sum
from streamsim.sampling.randomness import stream_key

# Of a row's mean loss. Parting ties by a quarter of this adds less than a millionth to the loss.
_RESOLUTION = 1e-6
# Of the terms of a prediction, and of the response's spread.
_ROUNDING, _SOLVED = 4e-15, 1e-12
HOLD = 1e-4
"""Of a Hessian. It keeps finite a direction that the rows in memory leave open."""


class Start(NamedTuple):
    line: Linear
    family: Quantile
    spread: Spread
    """That of a fit to the pilot, were the responses equally spread."""
    scale: float
    """A typical residual."""
    root: Floats
    """Of the inverse of the table's Σw·aaᵀ."""


class Responses(NamedTuple):
    """The pilot's, less their offsets."""

    values: Floats
    weight: Floats

    @staticmethod
    def of(rows: Block) -> Responses:
        return Responses(rows.less_offset(rows.y), rows.weights())

    def quantile(self, share: float) -> float:
        """One of the values, so that it is exact among ties."""
        share = min(max(share, 0.0), 1.0)
        return float(np.quantile(self.values, share, weights=self.weight, method="inverted_cdf"))

    def beyond(self, level: float, share: float) -> float:
        """The value that has so much more of the weight below it than `level` has."""
        return self.quantile(float(np.average(self.values < level, weights=self.weight)) + share)


class _Gram(NamedTuple):
    matrix: Floats


def used_parameters(line: Linear) -> Bools:
    return np.append(line.kept, line.has_intercept)


def rounding(line: Linear) -> float:
    """Of a prediction."""
    return _ROUNDING * float(np.abs(line.unmixed).sum())


def table_frame(
    job: Job, model: Model, layout: Layout, pilot: Block, some_rows: Floats
) -> tuple[Linear, Floats] | None:
    """A line of 0 in the table's independent columns, and its Σw·aaᵀ.

    None if short rows leave the rank in doubt.
    """
    # About values that the columns have, so that a constant becomes exactly 0.
    middle, has_intercept = np.sort(pilot.x, axis=0)[len(pilot) // 2], model.schema.intercept
    matrix = ShortMatrix.from_row(layout, middle * has_intercept)
    every = matrix.scaling.varies
    line = Linear(matrix.scaling, np.zeros(layout.width), every, 0.0, None, has_intercept)
    gram = job.run("pilot", Sum(partial(_gram, layout, line))).total.matrix
    check_enough(model, job.tally)
    check_squares(np.diagonal(gram)[:-1])
    moments = matrix.moments(gram, job.tally.used)
    scaling = replace(moments.scaling(), centre=line.scaling.centre)
    ratio, moments = np.append(1 / scaling.scale, 1.0), moments.about(has_intercept)
    gram = gram * ratio * ratio[:, None]
    if (kept := clear_columns(moments, line.kept, some_rows)) is not None:
        return replace(line, scaling=scaling, kept=kept), gram
    if job.plan.is_short:
        return None
    # Rows drawn by their leverage span all that the table does, so their QR can decide.
    line = replace(line, scaling=scaling, kept=moments.scaling().varies)
    axes = few_axes(used_root(gram, used_parameters(line)))
    drawing = Spread(0.5, axes, axes), stream_key(job.seed, "rank"), job.plan.size
    rows = job.run("pilot", Nearby(layout, line, Quantile(), *drawing, 1e50, False)).drawn()[0]
    weighted = rows.weighted()
    kept = independent_columns(weighted, model.moments(weighted), line.has_intercept)
    line = replace(line, kept=kept).conditioned(weighted, weighted.weights())
    return line, linearised(layout, line, weighted)[0].gram(weighted.weights())


def _gram(layout: Layout, line: Linear, rows: Block) -> _Gram:
    with np.errstate(over="ignore", invalid="ignore"):
        return _Gram(linearised(layout, line, rows)[0].gram(rows.weights()))


def pilot_fit(layout: Layout, line: Linear, gram: Floats, pilot: Block, tau: float) -> Start:
    """`line` is 0, and the pilot's weights stand for the table."""
    weight, used = pilot.weights(), used_parameters(line)
    level = Responses.of(pilot).quantile(tau)
    line = replace(line, intercept=level * line.has_intercept)
    features, residual = linearised(layout, line, pilot)
    wide = _typical(residual, 0.0) or abs(level) or 1.0
    programme = Programme(features, residual, weight, tau, used, 0 * gram[0], HOLD * gram / wide)
    line = line.moved(programme.minimum(wide, _SOLVED * wide).change)
    residual = linearised(layout, line, pilot)[1]
    least = rounding(line) + _SOLVED * wide
    scale = _typical(residual, 1e3 * least) or 1e3 * least
    # Far responses would make the mean loss, and so the resolution, coarse for all the others.
    losses = np.minimum(Quantile(tau).loss(residual), 10 * scale)
    resolution = max(_RESOLUTION * float(np.average(losses, weights=weight)), least)
    root = used_root(gram, used)
    axes, sparsity = few_axes(root), SPARSITY * scale
    error = sparsity * np.sqrt(tau * (1 - tau) * float(weight @ weight) / weight.sum())
    spread = Spread(tau, axes, error * axes)
    return Start(line, Quantile(tau, level, resolution), spread, scale, root)


def _typical(residual: Floats, least: float) -> float:
    """The median size of those that are not ties."""
    sizes = np.abs(residual)
    return float(np.median(sizes[sizes > least])) if sizes.max() > least else 0.0
