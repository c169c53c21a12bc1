"""Fitting a family's own shape and the predictor in turn.

Their scores are uncorrelated if the model's mean is right, so a turn or two settle both, and the
coefficients' standard errors owe nothing to the shape's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block

if TYPE_CHECKING:
    from streamsim.models.model import Model

MOST_TURNS = 30
UNSETTLED = "the dispersion and the coefficients did not settle together"
# Squared standard errors that a shape may be left from its optimum: a guide's, and a reported one.
_ROUGH, _FINE = 0.25, 0.0025
_EXACT = 1e-17


def shape_slack(rows: int, is_exact: bool) -> float:
    """For each unit of weight, in a fit that stands for so many rows."""
    return _EXACT if is_exact else _FINE / rows


def dense_values(fit: Fit, rows: Block) -> Floats:
    """The linear predictor, with the offset."""
    with np.errstate(invalid="ignore", over="ignore"):
        return rows.with_offset(fit.predictor(rows.x))


def in_turn[SomeModel: Model](
    model: SomeModel,
    solve: Callable[[SomeModel, Fit | None], Solution],
    rows: Block,
    start: Fit | None,
    table_rows: int | None = None,
    values: Callable[[Fit, Block], Floats] = dense_values,
) -> Solution:
    """`solve` fits these rows with the model's shape. Without a table it is for a guide."""
    if model.shaped or not model.family.has_shape or rows.y.min() == rows.y.max():
        return solve(model, start)
    slack = shape_slack(table_rows, len(rows) >= table_rows) if table_rows else _ROUGH / len(rows)
    if start and type(start.family) is model.family:
        model = replace(model, shaped=start.family)
    for _ in range(MOST_TURNS):
        solution = solve(model, start)
        fit = solution.fit
        family, has_moved = fit.family.reshaped_for(rows, values(fit, rows), slack)
        start, model = replace(fit, family=family), replace(model, shaped=family)
        if solution.problem or not has_moved:
            return replace(solution, fit=fit if has_moved else start)
    return replace(solution, problem=UNSETTLED) if table_rows else solution
