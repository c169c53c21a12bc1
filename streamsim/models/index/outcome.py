"""From the minima that the searches found to one solution, and what the others say about it."""

from dataclasses import dataclass, field, replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.index.descent import Point
from streamsim.models.index.families import informations, separation
from streamsim.models.index.landscape import Landscape
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.rare import ambiguities
from streamsim.models.index.refinement import Refinement, points_down, solution_at
from streamsim.models.index.search import Minimum, correlation, is_worse
from streamsim.models.newton import MOST_STEPS, Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block

# Predictions that are less alike than this tell different stories, which no interval joins.
_ALIKE = 0.9
# A descent that stalls within a tenth of a standard error has arrived.
_ARRIVED = 0.01
# A link for fewer effective rows is nearly straight, and one step may not remove its bias.
_FEW_ROWS = 100


@dataclass(frozen=True)
class Outcome(Solution[SingleIndex]):
    """With what a check goes on from."""

    minima: list[Minimum] = field(default_factory=list)


def outcome(landscape: Landscape, minima: list[Minimum], scale: Floats, slack: float) -> Outcome:
    best, *rivals = minima
    index = best.point.index
    anchor = landscape.minimum(
        index.mirrored() if points_down(best.point, scale) else index, slack, MOST_STEPS
    )
    solution = Refinement(anchor).measured(landscape)
    return judged(
        solution,
        [replace(best, point=anchor), *rivals],
        landscape.rows,
        anchor.is_within(max(slack, _ARRIVED)),
    )


def judged(solution: Solution, minima: list[Minimum], rows: Block, has_settled: bool) -> Outcome:
    """The solution belongs to the first minimum. `rows` stand for those of the minima."""
    best, *rivals = minima
    problem, index = None, solution.fit.predictor
    tied = [
        rival.point.index
        for rival in rivals
        if not is_worse(rival.point, best.point, rows, len(rows) / best.point.sweep.rows)
    ]
    if not has_settled:
        problem = "the index did not settle"
    elif best.wins < 2:
        problem = "the error has many local minima, and no two searches agreed on the best"
    elif not all(_predicts_alike(rival, best.point, rows) for rival in tied):
        problem = "two quite different indices fit about equally well"
    if best.tempered and best.point.effective_rows < _FEW_ROWS:
        tied.append(best.tempered)
    tied = [
        rival if index.normal @ rival.slopes[index.inside] > 0 else rival.mirrored()
        for rival in tied
    ]
    fit = replace(solution.fit, predictor=replace(index, rivals=tuple(tied)))
    doubt = _with_ambiguities(solution, best.point, rows)
    return Outcome(fit, solution.totals, problem, bool(problem), doubt, minima)


def _predicts_alike(rival: SingleIndex, best: Point, rows: Block) -> bool:
    """Log odds of −20 and of −2,000 tell the same story, so rows count by their information."""
    values = rival(rows.x), best.index(rows.x)
    least = np.minimum(*(informations(best.rules.family, rows, one) for one in values))
    return correlation(*values, rows.weights() * least + 1e-100) >= _ALIKE


def separated(point: Point, rows: Block, schema: Schema) -> str | None:
    """Whether the point's step, on these rows, is one of a run that has no end."""
    if point.rules.family.has_even_noise:
        return None
    return separation(solution_at(point, point.penalty), rows, schema)


def _with_ambiguities(solution: Solution, point: Point, rows: Block) -> Floats | float:
    """The solution's doubt, and what rare levels and far values add to it."""
    index = solution.fit.predictor
    doubt, to_slopes = solution.doubt, solution.step.whitener[:, : len(index.slopes)]
    to_slopes = to_slopes[len(to_slopes) - index.free_slopes :]
    for j, change in ambiguities(point, rows):
        known = np.square(to_slopes[:, j]).sum() * point.dispersion
        if change[j] ** 2 > 2 * known:  # well beyond its standard error
            inside = index.inside  # the same direction of the index, at its standard scale
            change[inside] -= index.slopes[inside] * (index.normal @ change[inside])
            white = np.linalg.lstsq(to_slopes.T, change)[0]
            doubt = doubt + np.outer(*2 * [np.pad(white, (index.spline.knots.size, 0))])
    return doubt
