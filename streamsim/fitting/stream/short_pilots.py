"""The pilots of a stream of short rows. With the quadratics, they know nearly all that has come."""

import contextlib
from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.short_start import fitted_guide, flat_guide
from streamsim.fitting.stream.quadratics import Quadratics, corrected
from streamsim.fitting.stream.recoding import Recoding
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.model import Model
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite
from streamsim.passes.scan_kernels import Metric
from streamsim.passes.scoring import Scorer
from streamsim.passes.short_kernels import AXES
from streamsim.passes.short_sums import summed_in_memory


def short_guide(
    model: Model,
    rows: Block,
    own: Quadratics,
    table: Moments,
    count: int,
    earlier: tuple[Fit, Schema] | None,
    is_fixed: bool,
) -> Solution[Linear]:
    """For weighted rows that stand for `count`. It starts from any `earlier` fit, or keeps that."""
    layout = model.schema.layout

    def plain(fit: Fit[Linear], bent: bool = False) -> Solution[Linear]:
        return Solution(fit, summed_in_memory(layout, rows, fit).totals)

    start = flat = flat_guide(model, layout, rows, count)
    if earlier:
        start = replace(flat, predictor=_carried_over(*earlier, flat.predictor, model.schema))
        if is_fixed:
            return plain(replace(start, family=earlier[0].family))
        start = min(start, flat, key=lambda fit: plain(fit).totals.deviance)
    with contextlib.suppress(NotDefinite):
        evaluate = corrected(layout, start.predictor, rows, own, table, count)
        if not (found := fitted_guide(model, start, evaluate, rows)).problem:
            return found
    return fitted_guide(model, flat_guide(model, layout, rows, len(rows)), plain, rows)


def short_scorer(guide: Solution[Linear], schema: Schema) -> Scorer:
    """By a row's influence and its leverage, which both take one norm."""
    root, totals = guide.step.whitener, guide.totals
    axes = np.random.default_rng(0).standard_normal((AXES, len(root))) @ root
    even = np.full(AXES, 1 / AXES, np.float32)
    # So that a usual row's norm is about the number of columns, in any unit of the response.
    rotation = (axes * np.sqrt(totals.information)).astype(np.float32)
    bent = totals.dispersion / totals.rows * totals.weight / max(totals.information, 1e-100)
    return Scorer(guide.fit, Metric(rotation, even, even, a=1.0, c=bent), layout=schema.layout)


def _carried_over(fit: Fit[Linear], old: Schema, flat: Linear, new: Schema) -> Linear:
    """The same line, in the columns and on the scales of `flat`."""
    line, recoding, scaling = fit.predictor, Recoding(new, old), flat.scaling
    slopes = recoding(np.diag(scaling.scale)) @ (line.slopes / line.scaling.scale)
    return replace(flat, slopes=slopes, intercept=line(recoding(scaling.centre[None]))[0])
