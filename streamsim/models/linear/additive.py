"""A linear predictor whose last columns are those of smooths, for any family."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from streamsim.design.smooths import Smooth
from streamsim.models.fit import Fit
from streamsim.models.linear.glm import flat_level, tilt_to
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.roughness import CurvePenalty, Roughness
from streamsim.models.linear.separation import runaway_rows, separation
from streamsim.models.model import MOST_TUNINGS, PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution, descend
from streamsim.models.rank import are_clear, independent_columns
from streamsim.numerics.block import Block

_SLACK = 1e-6
_CANCELLED = 1e-12


@dataclass(frozen=True)
class Additive(Model):
    predictor, penalty = Linear, Roughness
    exact_slack = 1e-12

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        start = self._start(rows, None, previous, is_held=True)
        if rows.y.min() == rows.y.max():  # no penalty holds the intercept, which would run away
            return Solution(start, start.totals(rows))
        slack = PILOT_SLACK * max(len(self.columns) / 10, 1) / len(rows)
        return self.optimum(start, lambda fit, _: Solution(fit, fit.totals(rows)), slack)

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        """Only calibration lets a sample speak for all its table's rows."""
        count = table.rows if self.method.calibrate else len(rows)
        start = self._start(rows, table.scaling, start)
        solution = self.optimum(
            start, lambda fit, _: Solution(fit, fit.totals(rows)), _SLACK / table.rows, count
        )
        if problem := self._separation(solution, rows):
            return replace(solution, problem=problem, is_stuck=True)
        return solution

    def penalised(self, strength: float, moments: Moments, information: float) -> Roughness:
        squares, curves = np.diagonal(moments.cross) / moments.weight + moments.mean**2, []
        for _, term, own in self.schema.curves:
            size = information * (float(squares[own].mean()) or 1 / moments.rows)
            bases = tuple(spline.basis for spline in term.splines)
            curves.append(CurvePenalty(own.start, bases, moments.mean[own] * term.is_centred, size))
        return Roughness(strength, _with_ties(curves, moments))

    def optimum(
        self,
        start: Fit,
        evaluate: Callable[[Fit, bool], Solution],
        tolerance: float,
        rows: int | None = None,
    ) -> Solution:
        point = evaluate(start, False)
        for _ in range(MOST_TUNINGS):
            tuned = self._tuned(point, rows or point.totals.rows)
            if tuned.is_optimal(tolerance):
                return tuned
            point = descend(tuned.fit, evaluate, tolerance)
            if point.problem:
                break
        return point

    def retuned(self, point: Solution, table: Population) -> Solution:
        return self._tuned(point, table.rows)

    def tilted_fit(self, rows: Block, point: Solution) -> Solution:
        tilt, tolerance = tilt_to(point, rows), _SLACK / point.totals.rows
        return descend(
            point.fit, lambda fit, _: Solution(fit, tilt(fit, fit.totals(rows))), tolerance
        )

    def _tuned(self, point: Solution, rows: int) -> Solution:
        """For totals with the noise of so many rows."""
        fit, totals, noise = point.fit, point.totals, None
        assert isinstance(fit.penalty, Roughness)
        if fit.family.event_name(None) is not None and not self.schema.is_weighted:
            noise = max(1.0, totals.dispersion) * totals.weight / rows
        elif not fit.family.has_even_noise:
            noise = max(totals.dispersion, 1e-20) * totals.weight / rows
        penalty = fit.penalty.tuned(fit.predictor, totals, rows, noise)
        return replace(point, fit=replace(fit, penalty=penalty))

    def _start(
        self, rows: Block, scaling: Scaling | None, earlier: Fit | None, is_held: bool = False
    ) -> Fit[Linear]:
        """`is_held` by about one row's worth of ridge, which keeps a separated pilot finite."""
        moments, kept = self.moments(rows), self.schema.is_smooth.copy()
        scaling, plain = scaling or moments.scaling(), ~kept
        if plain.any():
            others = replace(rows, x=rows.x[:, : plain.sum()])
            kept[plain] = independent_columns(others, moments.of_columns(plain))
        family, level, information = flat_level(self, rows)
        ridge = max(self.method.lambda_ or 0.0, is_held * information / len(rows))
        moments = replace(moments, mean=np.append(scaling.centre, 0.0))  # the table's, if known
        line = Linear(scaling, np.zeros(len(kept)), kept, level)
        flat = Fit(family, line, self.penalised(ridge, moments, information))
        if earlier and earlier.family == family:
            warm = replace(flat, predictor=earlier.predictor.rescaled(scaling, kept))
            return min(flat, warm, key=lambda fit: fit.deviance(rows))
        return flat

    def _separation(self, solution: Solution[Linear], rows: Block) -> str | None:
        """By the other terms: the penalty holds the curves."""
        line, plain = solution.fit.predictor, slice(int((~self.schema.is_smooth).sum()))
        runaway, _ = runaway_rows(solution, rows)
        if solution.fit.penalty.strength or not (plain.stop and runaway.any()):
            return None
        terms = tuple(term for term in self.schema.terms if not isinstance(term, Smooth))
        return separation(
            replace(line, slopes=line.slopes[plain], kept=line.kept[plain]),
            replace(rows, x=rows.x[:, plain]),
            runaway,
            np.append(solution.step.change[plain], 0.0),
            replace(self.schema, terms=terms),
        )


def _with_ties(curves: list[CurvePenalty], moments: Moments) -> tuple[CurvePenalty, ...]:
    """The rank of what no roughness holds: the plain columns, then each curve's straight parts."""
    if not curves:
        return ()
    ends = np.cumsum([curves[0].first, *(curve.straight.shape[1] for curve in curves)])
    to_parts = np.zeros((len(moments.mean), ends[-1] + 1))
    to_parts[range(ends[0]), range(ends[0])] = 1.0
    for curve, start, stop in zip(curves, ends, ends[1:], strict=False):
        to_parts[curve.columns, start:stop] = curve.straight
    cross = to_parts.T @ moments.cross @ to_parts
    varies = np.diagonal(cross) > _CANCELLED * (np.diagonal(moments.cross) @ np.square(to_parts))
    parts = replace(moments, mean=moments.mean @ to_parts, cross=cross * np.outer(varies, varies))
    is_free = varies[:-1] if are_clear(parts, varies[:-1]) else parts.independent
    tied = (np.flatnonzero(~own).tolist() for own in np.split(is_free, ends[:-1])[1:])
    return tuple(replace(c, tied=tuple(own)) for c, own in zip(curves, tied, strict=True))
