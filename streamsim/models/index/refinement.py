"""From the minimum under a stiff link to the reported fit: one step, with the table's own λ.

Detail in the link says little about the index and gives the objective false minima, so the descent
leaves it out. But a link that is too stiff biases the index. The step takes its residuals from the
detailed link and its slopes from the stiff one, which removes the bias and has a single end.
"""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.index.bounds import within_bounds
from streamsim.models.index.descent import Point
from streamsim.models.index.landscape import Landscape
from streamsim.models.index.lattice import warp
from streamsim.models.index.predictor import Finish, SingleIndex
from streamsim.models.index.smoothing import Roughness
from streamsim.models.index.sweep import ONE, RESIDUAL
from streamsim.models.newton import Solution
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import NotDefinite, inverse_root

_STEP_LENGTHS = (1.0, 0.3)
_CHANCE = 4  # rows' worth of deviance for each slope: a step of two standard errors
_SHORT = 0.1  # of the link's own variance
_LINK_SLACK = 0.05  # squared standard errors


def solution_at(point: Point, penalty: float) -> Solution[SingleIndex]:
    """With the best link for this λ, and the point's own to steer by."""
    smoother, sweep, knots = point.smoother, point.sweep, point.swept.spline.knots
    change, gram = point.link_change(penalty), sweep.gram(knots, ONE)
    index, weight = point.swept.with_link_moved(change), sweep.weight
    if penalty != point.penalty:
        index = replace(index, steering=point.index.spline)
    cross, count = sweep.cross(point.swept), len(index.slopes)
    hessian = np.block([[sweep.hessian, cross.T], [cross, gram]])
    bend = np.zeros_like(hessian)
    bend[:count, :count] = _bend(point, cross, penalty) if point.is_bent else 0.0
    slopes = point.gradient(penalty) + point.ridge * index.slopes + point.smoothing_pull
    gradient = np.append(slopes, sweep.along(knots, RESIDUAL) - gram @ change)
    deviance, link = float(smoother.deviance(penalty)), index.spline.coefficients
    sums = deviance, deviance, float(link @ gram @ link), weight, deviance
    if len(sweep.losses):
        sums = deviance, sweep.losses[1], sums[2], sweep.losses[2], sweep.losses[3]
    fit = Fit(
        point.rules.family,
        index,
        Roughness(penalty, point.rules.basis, point.ridge / weight, point.rules.smooths),
    )
    return Solution(fit, Totals(sweep.rows, weight, *sums, gradient, hessian, bend))


def _bend(point: Point, cross: Floats, penalty: float) -> Floats:
    """The stiff link's, since a detailed one's is mostly noise.

    It shrinks with the share of each direction that a link with this λ leaves to the slopes, so the
    Hessian stays definite.
    """
    along, own = point.smoother.axes.T @ cross, point.sweep.hessian + point.stiffness
    stiff, detailed = (
        point.definite(own - along.T / point.smoother.stiffness(strength) @ along)
        for strength in (point.penalty, penalty)
    )
    white = inverse_root(stiff)
    shares, axes = np.linalg.eigh(white @ detailed @ white.T)
    axes = white.T @ axes
    back = point.free @ stiff @ axes * np.sqrt(np.clip(shares, 0, 1))
    excess = axes.T @ point.definite(point.hessian) @ axes - np.eye(len(shares))
    # Cholesky reads one triangle, so a rounding's asymmetry would swamp near-collinear directions.
    return back @ (excess + excess.T) @ back.T / 2


def points_down(point: Point, scale: Floats) -> bool:
    """The index should rise with y, or, if they are uncorrelated, with its largest slope.

    `scale` holds the columns' standard deviations.
    """
    index = point.index
    mass = point.sweep.along(index.spline.knots, ONE)
    t, link = warp(index.spline.knots.sites), index.spline.coefficients
    products = mass * (t - mass @ t / mass.sum()) * (link - mass @ link / mass.sum())
    if abs(products.sum()) > 0.1 * np.abs(products).sum():
        return bool(products.sum() < 0)
    beta = (index.slopes / index.scaling.scale * scale)[index.inside]
    return bool(beta[np.argmax(np.abs(beta) > 0.8 * np.abs(beta).max())] < 0)


@dataclass(frozen=True)
class Refinement:
    anchor: Point
    penalty: float | None = None
    """The detailed link's λ, if that is not for the anchor's rows to choose."""

    @cached_property
    def penalties(self) -> tuple[float, float]:
        """The link's λ, and the least that the rows leave plausible."""
        anchor = self.anchor
        if self.penalty or anchor.rules.penalty is not None:
            return (self.penalty or anchor.penalty,) * 2
        return anchor.smoother.for_link(anchor.swept.spline.knots, anchor.penalty)

    @cached_property
    def before(self) -> Solution[SingleIndex]:
        return solution_at(self.anchor, self.penalties[0])

    def foreseen(self, rows: Block, is_drawn: Bools) -> Solution[SingleIndex] | None:
        """The step's end without another sweep, if a sample shows that its linearisation holds.

        Where it fails on rows that were taken for certain, the link makes up for that.
        """
        if not self.anchor.rules.family.has_even_noise:
            return None
        before, after, smoother = self.before, self.before.after_step(), self.anchor.smoother
        index, penalty = after.fit.predictor, self.penalties[0]
        jacobian, value = before.fit.predictor.jacobian(rows.x)
        errors = index(rows.x) - value - jacobian.times(before.step.change)
        basis = index.spline.knots.design(index.index(rows.x))
        pull = basis.total(rows.weights() * errors * ~is_drawn) @ smoother.axes
        change = -smoother.axes @ (pull / smoother.stiffness(penalty))
        left = rows.weights() @ np.square(errors + basis.times(change))
        if left > self.anchor.allowed_gain(_SHORT * float(smoother.freedom(penalty))):
            return None
        return self._completed(self.anchor, index.with_link_moved(change), after.totals)

    def measured(self, landscape: Landscape) -> Solution[SingleIndex]:
        end = self._end(landscape)
        after = solution_at(end, self.penalties[0])
        return self._completed(end, after.fit.predictor, after.totals)

    def _along(self, landscape: Landscape, length: float) -> Point:
        """A family's weights move with the link, so that is fitted again, and the Hessian too."""
        index, rules = self.before.stepped(length).predictor, self.anchor.rules.tuning(0)
        if rules.family.has_even_noise:
            return replace(landscape, rules=rules).swept(replace(index, steering=None))
        held = replace(landscape, rules=rules._replace(penalty=self.penalties[0]))
        point = held.swept(replace(index, steering=self.anchor.index.spline))
        return held.relinked(point, lambda at: at.allowed_gain(_LINK_SLACK))

    def _end(self, landscape: Landscape) -> Point:
        """Of the step, or of as much of it as does not raise the error beyond chance."""
        penalty, anchor = self.penalties[0], self.anchor
        chance = _CHANCE * anchor.smoother.noise * len(anchor.whitener) + anchor.allowed_gain(0.0)
        for length in _STEP_LENGTHS:
            with contextlib.suppress(NotDefinite):  # the step threw the rows off the knots
                point = self._along(landscape, length)
                after, before = (
                    one.smoother.objective(penalty) + one.roughness(anchor)
                    for one in (point, anchor)
                )
                if after <= before + chance:
                    return point
        return anchor if anchor.rules.family.has_even_noise else self._along(landscape, 0.0)

    def _completed(self, point: Point, index: SingleIndex, totals: Totals) -> Solution[SingleIndex]:
        """With its link in bounds, the anchor's Hessian, and what is needed to report it."""
        (penalty, loosest), anchor, before = self.penalties, self.anchor, self.before
        count = len(anchor.ridge)
        link, band = index.spline.coefficients, slice(count, None)
        root = np.sqrt(penalty * totals.weight) * index.spline.knots.roughness(anchor.rules.basis)
        gram = totals.hessian[band, band]
        change = within_bounds(point, link, gram + root.T @ root) - link
        deviance = totals.deviance + float(change @ (gram @ change - 2 * totals.gradient[band]))
        deviance = max(deviance, 0.0)
        totals = totals._replace(
            deviance=deviance,
            gradient=totals.gradient - totals.hessian[:, band] @ change,
            bend=before.totals.bend,
        )
        weighed = point
        if anchor.rules.family.has_even_noise:
            hessian, weighed = before.totals.hessian, anchor
            totals = totals._replace(squares=deviance, pearson=deviance, hessian=hessian)
        mass = np.tensordot(index.spline.knots.wide, point.sweep.mass, 2)
        caution = anchor.sweep.rows / anchor.effective_rows
        index = replace(
            index.with_link_moved(change),
            steering=anchor.index.spline,
            finish=Finish(*point.span, caution, mass),
        )
        solution = Solution(replace(before.fit, predictor=index), totals)
        return replace(solution, doubt=self._doubt(solution, weighed, loosest))

    def _doubt(self, solution: Solution, point: Point, loosest: float) -> Floats:
        """What the penalties' bias may be: were they priors, this is what they add to the noise."""
        smoother, whitener = point.smoother, solution.step.whitener
        stiffness, count = smoother.stiffness(self.penalties[0]), len(self.anchor.ridge)
        bias = np.maximum(stiffness**2 / smoother.stiffness(loosest) - smoother.data, 0)
        pulls = np.linalg.solve(smoother.axes, whitener[:, count:].T).T
        on_slopes = whitener[:, :count]
        doubt = smoother.noise * (
            pulls * bias @ pulls.T + on_slopes * self.anchor.ridge @ on_slopes.T
        )
        if smooths := self.anchor.rules.smooths:
            doubt += smooths.bias(solution.fit.predictor, on_slopes, solution.totals.weight)
        return doubt
