"""Fitting the single-index model to rows in memory."""

from dataclasses import dataclass, replace

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.models.fit import Fit
from streamsim.models.index.columns import robust_scaling, tamed, two_values
from streamsim.models.index.descent import Rules
from streamsim.models.index.landscape import Landscape
from streamsim.models.index.lattice import FINEST, warp
from streamsim.models.index.outcome import outcome, separated
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.refinement import solution_at
from streamsim.models.index.search import search, searches, tempered
from streamsim.models.index.smoothing import Roughness
from streamsim.models.index.smooths import Smooths
from streamsim.models.linear import roughness
from streamsim.models.linear.additive import Additive
from streamsim.models.linear.glm import Glm, flat_level
from streamsim.models.model import FINAL_SLACK, PILOT_SLACK, Model, Population
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.models.rank import independent_columns
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve

_EVIDENT = 5  # standard errors
_TILT = 0.1  # leverages are the same for any, as long as it hardly changes the mean
_KNOTS, _SPACING = 40, "mixed"


@dataclass(frozen=True)
class SingleIndexModel(Model):
    predictor, penalty = SingleIndex, Roughness
    spare_rows = 5

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        plain = self.moments(rows).scaling()
        if previous:  # which may know the unit of a column that is constant in these rows
            scale = np.where(plain.varies, plain.scale, previous.predictor.scaling.scale)
            plain = replace(plain, scale=scale)
        blank, rules = self._blank(rows, plain)
        landscape = Landscape(rows, rules, 2 * FINEST)
        if not self.family.has_even_noise and np.ptp(rows.y) == 0:  # the link would run away
            index = landscape.placed(blank, is_fresh=True)
            # A flat link would give no row a leverage, and so lose the rare levels.
            index = index.with_link_moved(_TILT * warp(index.spline.knots.sites))
            flat = Fit(rules.family, index, Roughness(1.0, "bspline", smooths=rules.smooths))
            return Solution(flat, flat.totals(rows))
        start = _carried_over(previous, blank) or [
            search(tempered(landscape), blank)[0].point.index
        ]
        point = landscape.minimum(start[0], PILOT_SLACK, 20)
        return solution_at(point, point.penalty)

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        inside = slice(len(self.columns) - self.schema.linear_columns)
        moments = self.moments(rows)
        if not moments.independent[inside].any():
            where = " in the sample; raise --size" * bool(table.scaling.varies[inside].any())
            raise DataError(f"no predictor of the index varies{where}")
        blank, rules = self._blank(rows, table.scaling)
        line = _fitted_line(blank, moments) if self._is_least_squares else blank
        landscape = Landscape(rows, rules._replace(rows=table.rows))
        slack = FINAL_SLACK if len(rows) == table.rows else PILOT_SLACK
        minima = searches(landscape, blank, line, _carried_over(start, blank), slack)
        # Only calibration lets a sample speak for all its table's rows.
        landscape = replace(
            landscape,
            rules=landscape.rules.tuning(table.rows if self.method.calibrate else len(rows)),
        )
        found = outcome(landscape, minima, table.scaling.scale, slack)
        if problem := separated(found.minima[0].point, rows, self.schema):
            return replace(found, problem=problem, is_stuck=True)
        for j in _missed_columns(found.fit, tamed(rows, blank.scaling)):
            problem = (
                f'"{self.columns[j]}" matters, but is too nearly a combination of earlier columns; '
                "give its difference from them instead, with I() in a --formula"
            )
            return replace(found, problem=problem, is_stuck=True, minima=[])
        return found

    def _rules(self, rows: Block) -> Rules:
        method, layout = self.method, None
        if (method.knots, method.spacing, method.basis) != (None, None, "bspline"):
            layout = _KNOTS if method.knots is None else method.knots, method.spacing or _SPACING
        spans = np.ptp(two_values(rows.x), axis=0)
        spans[len(spans) - self.schema.linear_columns :] = 0.0
        return Rules(method.basis, method.lambda_, layout, len(rows), spans)

    @property
    def _is_least_squares(self) -> bool:
        return self.family.has_even_noise and not self.schema.has_smooths

    def _blank(self, rows: Block, plain: Scaling) -> tuple[SingleIndex, Rules]:
        """A flat link, and the slopes of a line that far rows do not sway."""
        rules, scaling = self._rules(rows), robust_scaling(rows, plain, self.schema.is_smooth)
        inside = len(self.columns) - self.schema.linear_columns
        moments = Moments.of(rows := tamed(rows, scaling))
        kept = moments.independent | self.schema.is_smooth
        kept[0] |= not kept[:inside].any()  # a pilot in which nothing varies must point somewhere
        flat = Spline(Knots(np.array([0.0, 1.0])), np.zeros(4))
        blank = SingleIndex(scaling, np.zeros(len(kept)), kept, np.zeros(inside), flat)
        if self._is_least_squares:
            return _fitted_line(blank, moments), rules

        kind = Additive if self.schema.has_smooths else Glm
        straight = kind(replace(self.method, lambda_=None), self.schema, self.family, self.classes)
        line = straight.guide(rows)
        slopes = line.fit.predictor.slopes / line.fit.predictor.scaling.scale * scaling.scale * kept
        if not slopes[:inside].any():
            slopes[kept.argmax()] = 1.0
        blank = _of_unit_variance(replace(blank, slopes=slopes), moments)
        offset = rows.with_offset(blank(rows.x))
        family, level, _ = flat_level(self, replace(rows, offset=offset))
        rules = rules._replace(family=family, level=level, smooths=_smooths(line.fit, plain))
        return blank.with_link_moved(np.full(4, level)), rules


def _smooths(additive: Fit, table: Scaling) -> Smooths | None:
    """With that fit's λ, and centred on the table's rows."""
    if not isinstance(penalty := additive.penalty, roughness.Roughness):
        return None
    curves = (replace(c, means=table.centre[c.columns] * c.means.any()) for c in penalty.curves)
    return Smooths(penalty).with_penalty(replace(penalty, strength=0.0, curves=tuple(curves)))


def _fitted_line(index: SingleIndex, moments: Moments) -> SingleIndex:
    """With linear regression's slopes."""
    covariance = moments.covariance(index.scaling)
    used, slopes = np.flatnonzero(index.kept), np.zeros(len(index.kept))
    slopes[used] = solve(covariance[np.ix_(used, used)], covariance[used, -1])
    return _of_unit_variance(replace(index, slopes=slopes), moments)


def _of_unit_variance(index: SingleIndex, moments: Moments) -> SingleIndex:
    covariance, inside, slopes = (
        moments.covariance(index.scaling),
        index.inside,
        index.slopes.copy(),
    )
    slopes[inside] /= (
        np.sqrt(abs(slopes[inside] @ covariance[inside, inside] @ slopes[inside])) or 1
    )
    return replace(index, slopes=slopes)


def _missed_columns(fit: Fit, rows: Block) -> list[int]:
    """Those left out as collinear whose small difference from the others explains residuals."""
    index = fit.predictor
    if index.kept.all():
        return []
    missed = np.flatnonzero(independent_columns(rows, Moments.of(rows)) & ~index.kept)
    z, at = index.scaling.apply(rows.x, spare=1), fit.linearise(rows)
    z[-1], kept = 1.0, np.append(index.kept, True)
    rest = z[missed] - np.linalg.lstsq(z[kept].T, z[missed].T)[0].T @ z[kept]
    slope = np.where(
        (missed < len(index.normal))[:, None], index.spline(index.index(rows.x), 1)[1], 1
    )
    pulls = rest * slope * at.score * rows.weights()
    return missed[np.abs(pulls.sum(axis=1)) > _EVIDENT * np.linalg.norm(pulls, axis=1)].tolist()


def _carried_over(earlier: Fit | None, blank: SingleIndex) -> list[SingleIndex]:
    if earlier is None:
        return []
    slopes = earlier.predictor.slopes / earlier.predictor.scaling.scale * blank.scaling.scale
    slopes *= blank.kept
    return [replace(blank, slopes=slopes)] if slopes[blank.inside].any() else []
