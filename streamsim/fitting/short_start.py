"""Where passes over short rows begin: a pilot's fit, and the table's scales and rank."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamsim.fitting.shape import short_values
from streamsim.models.fit import Fit
from streamsim.models.linear.glm import flat_level
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import best_strength
from streamsim.models.model import PILOT_SLACK, Model, Population, check_squares
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.models.rank import is_well_conditioned
from streamsim.models.shape import in_turn
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.short_rows import Layout
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.passes.short_sums import Summed, summed_in_memory
from streamsim.sampling.sample import Sample

# Of an effect on the link's scale, where the pilot has next to no rows for it.
_PRIOR_PRECISION = 0.1
_PLOTTED_ROWS = 1_000


def guide_for(model: Model, layout: Layout, rows: Block) -> Fit[Linear]:
    flat = flat_guide(model, layout, rows, len(rows))
    if flat.family.has_even_noise:  # one step is exact from anywhere
        return flat
    return fitted_guide(
        model, flat, lambda fit, _: Solution(fit, summed_in_memory(layout, rows, fit).totals), rows
    ).fit


def fitted_guide(
    model: Model, start: Fit[Linear], evaluate: Callable[[Fit, bool], Solution], rows: Block
) -> Solution[Linear]:
    if rows.y.min() == rows.y.max():  # no ridge holds the intercept, which would run away
        return evaluate(start, False)
    slack = PILOT_SLACK * max(len(model.columns) / 10, 1) / len(rows)
    values = partial(short_values, model.schema.layout)
    return in_turn(
        model,
        lambda _, near: model.optimum(near or start, evaluate, slack),
        rows,
        None,
        None,
        values,
    )


def flat_guide(model: Model, layout: Layout, rows: Block, worth: int) -> Fit[Linear]:
    """With a ridge of one row in `worth`. Coded columns are scaled by their values, so that it
    holds a rare level near 0.
    """
    values, has_intercept = layout.split(rows.x)[1], model.schema.intercept
    check_squares(np.square(np.minimum(np.abs(values).max(axis=0), 1e150)))
    centre, scale = np.zeros(layout.width), np.zeros(layout.width)
    if has_intercept:  # one of its own values, so that a constant becomes exactly 0
        some = np.sort(values[:: len(rows) // 1000 + 1, layout.starts[-1] :], axis=0)
        centre[layout.dense] = some[len(some) // 2]
    for columns, own in zip(layout.by_value, values.T, strict=True):
        size = np.sqrt(np.mean(np.square(own - centre[columns[0]])))
        scale[columns] = np.maximum(scale[columns], size or 1.0)
    every = np.ones(layout.width, bool)
    family, level, information = flat_level(model, rows)
    line = Linear(
        Scaling(centre, scale, every), 0 * scale, every, level * has_intercept, None, has_intercept
    )
    flat = Fit(family, line, model.penalty(0.0))
    gram = summed_in_memory(layout, rows, flat).second
    moments = ShortMatrix(layout, line.scaling).moments(gram, len(rows))
    ridge = max(information, _PRIOR_PRECISION) / worth
    return replace(flat, penalty=model.penalised(ridge, moments, information))


def first_point(
    model: Model, guide: Fit[Linear], first: Summed, some_rows: Floats
) -> Solution[Linear] | None:
    """The guide and its totals on the table's own scales. None if the rank is in doubt."""
    line, totals = guide.predictor, first.totals
    check_squares(np.diagonal(first.second)[:-1] * np.square(line.scaling.scale))
    moments = ShortMatrix(model.schema.layout, line.scaling).moments(first.second, totals.rows)
    kept = model.fitted_columns(moments.about(line.has_intercept), some_rows)
    if kept is None:
        return None
    scaling = replace(moments.scaling(), centre=line.scaling.centre)
    ratio = np.append(line.scaling.scale / scaling.scale, 1.0)
    hessian = totals.hessian * ratio * ratio[:, None]
    totals = totals._replace(gradient=totals.gradient * ratio, hessian=hessian)
    slopes = line.slopes / ratio[:-1]
    if (lost := slopes * ~kept).any():  # the columns that they depend on take over
        used = np.append(kept & ~model.schema.is_smooth, line.has_intercept)
        taken = np.append(-lost, 0.0)
        taken[used] += np.linalg.lstsq(hessian[np.ix_(used, used)], hessian[used, :-1] @ lost)[0]
        line, slopes = replace(line, intercept=line.intercept + taken[-1]), slopes + taken[:-1]
    line = replace(line, scaling=scaling, slopes=slopes * kept, kept=kept)
    information = totals.information / totals.weight
    penalty = model.penalised(model.method.lambda_ or 0.0, moments, information)
    return Solution(Fit(guide.family, line, penalty), totals)


def cross_validated(
    model: Model, point: Solution[Linear], table: Population, folds: list[Moments]
) -> Solution[Linear]:
    line = point.fit.predictor
    strength = best_strength([fold.about(line.has_intercept) for fold in folds], table, line.kept)
    return replace(point, fit=replace(point.fit, penalty=model.penalty(strength)))


def keeps_digits(model: Model, point: Solution[Linear]) -> bool:
    line = point.fit.predictor
    if point.fit.penalty.strength:
        return True
    used = np.append(line.kept & ~model.schema.is_smooth, line.has_intercept)
    return is_well_conditioned(point.totals.hessian[np.ix_(used, used)])


def shown_rows(layout: Layout, sample: Sample) -> Sample:
    """A few dense rows, for plots."""
    some = slice(None, None, -(-len(sample) // _PLOTTED_ROWS))
    rows = sample.rows[np.arange(len(sample))[some]]
    return Sample(
        replace(rows, x=layout.spread(rows.x)), sample.weight[some], rows.y * 0, len(rows)
    )
