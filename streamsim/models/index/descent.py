"""From one starting index to its local minimum."""

from dataclasses import replace
from typing import NamedTuple

from streamsim.interface.options import Method
from streamsim.models.families.gaussian import Gaussian
from streamsim.models.fit import Fit
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.smoothing import Layout, Scatter, Smoother, best_smooth
from streamsim.models.newton import MOST_STEPS, Solution, descend
from streamsim.numerics.block import Block

SHORT_STEPS = 8
# Knots and λ are chosen again while moving β still lowers the objective by this share.
_UNSETTLED = 3e-3

IndexSolution = Solution[SingleIndex]


class Effort(NamedTuple):
    layouts: list[Layout]
    table_rows: int
    slack: float
    most_steps: int = MOST_STEPS
    most_alternations: int = 10


def settle(rows: Block, index: SingleIndex, effort: Effort, method: Method) -> IndexSolution:
    """Alternate between choosing the knots and λ, and moving β."""

    def evaluate(fit: Fit[SingleIndex], bent: bool) -> IndexSolution:
        if fit is not start:
            smoother = Smoother(scatter(fit.predictor, rows), smooth.spline.knots)
            spline = smoother.spline(smooth.penalty)
            fit = replace(fit, predictor=replace(fit.predictor, spline=spline))
        point = Solution(fit, fit.totals(rows, bent))
        objectives.append(point.objective)
        return point

    tolerance, most_steps = effort.slack / effort.table_rows, effort.most_steps
    for remaining in reversed(range(effort.most_alternations)):
        smooth = best_smooth(
            scatter(index, rows), effort.table_rows, effort.layouts, method.basis, method.lambda_
        )
        start = Fit(Gaussian(), replace(index, spline=smooth.spline), smooth.penalty)
        objectives: list[float] = []
        # Knots that are about to be placed again are not worth a long descent.
        steps = SHORT_STEPS if remaining else most_steps
        solution = descend(start, evaluate, tolerance, most_steps=steps)
        settled = solution.objective >= (1 - _UNSETTLED) * objectives[0]
        if settled and solution.problem and steps < most_steps:
            solution = descend(solution.fit, evaluate, tolerance, True, most_steps)
        index = solution.fit.predictor
        if len(objectives) == 1 or (
            settled and not index.spline.swings_past(index.spline(index.index(rows.x))[0])
        ):
            break
    return solution


def scatter(index: SingleIndex, rows: Block) -> Scatter:
    """What is left for the link to explain, against the index."""
    y = rows.y - index.linear_part(rows.x) - (0.0 if rows.offset is None else rows.offset)
    return Scatter(index.index(rows.x), y, rows.weights())
