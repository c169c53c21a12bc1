"""From one starting index to its local minimum."""

from dataclasses import replace
from typing import NamedTuple

from streamsim.models.index_fit import IndexFit
from streamsim.models.newton import MOST_STEPS, Point, Solution, descend
from streamsim.models.smoothing import Layout, Scatter, Smoother, best_smooth
from streamsim.numerics.block import Block

SHORT_STEPS = 8
# Knots and λ are chosen again while moving β still lowers the objective by this share.
_UNSETTLED = 3e-3

IndexSolution = Solution[IndexFit]


class Effort(NamedTuple):
    layouts: list[Layout]
    table_rows: int
    slack: float
    most_steps: int = MOST_STEPS
    most_alternations: int = 10


def settle(rows: Block, fit: IndexFit, effort: Effort, penalty: float | None) -> IndexSolution:
    """Alternate between choosing the knots and λ, and moving β."""

    def evaluate(fit: IndexFit, curved: bool) -> Point[IndexFit]:
        if fit is not start:
            smoother = Smoother(scatter(fit, rows), fit.spline.knots, fit.basis)
            fit = replace(fit, spline=smoother.spline(fit.penalty, fit.tension))
        visited.append(Point(fit, fit.terms(rows, curved)))
        return visited[-1]

    tolerance, most_steps = effort.slack / effort.table_rows, effort.most_steps
    for remaining in reversed(range(effort.most_alternations)):
        smooth = best_smooth(
            scatter(fit, rows), effort.table_rows, effort.layouts, fit.basis, penalty
        )
        start = replace(fit, spline=smooth.spline, penalty=smooth.penalty, tension=smooth.tension)
        visited: list[Point[IndexFit]] = []
        # Knots that are about to be placed again are not worth a long descent.
        steps = SHORT_STEPS if remaining else most_steps
        solution = descend(start, evaluate, tolerance, most_steps=steps)
        settled = solution.objective >= (1 - _UNSETTLED) * visited[0].objective
        if settled and solution.problem and steps < most_steps:
            solution = descend(solution.fit, evaluate, tolerance, True, most_steps)
        fit = solution.fit
        if len(visited) == 1 or (
            settled and not fit.spline.swings_past(fit.spline(fit.index(rows.x))[0])
        ):
            break
    return solution


def scatter(fit: IndexFit, rows: Block) -> Scatter:
    """What is left for the link to explain, against the index."""
    y = rows.y - fit.linear_part(rows.x) - (0.0 if rows.offset is None else rows.offset)
    return Scatter(fit.index(rows.x), y, rows.weights())
