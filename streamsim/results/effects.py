"""A single index's average marginal effects, which do not depend on how the index is scaled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.families.family import Family
from streamsim.models.index.columns import two_values
from streamsim.models.index.families import mean_and_slopes
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.spline import Spline
from streamsim.numerics.arrays import Floats, Ints
from streamsim.sampling.sample import Sample

_GRADIENT_ROWS = 5_000


class Effects(NamedTuple):
    values: Floats
    gradients: Floats
    """In the parameters."""
    variances: Floats
    """From averaging over these rows rather than others."""


class _Rows:
    def __init__(self, index: SingleIndex, family: Family, sample: Sample) -> None:
        rows, self.family = sample.rows, family
        self.index, self.sample, self.u = index, sample, index.index(rows.x)
        self.weight = sample.weighted().weights()
        self.some = slice(None, None, len(sample) // _GRADIENT_ROWS + 1)
        self.share = self.weight[self.some] / self.weight[self.some].sum()
        self.z = index.scaling.apply(rows.x[self.some])
        self.rest = np.zeros(len(rows))  # of the linear predictor, where it matters to an effect
        if not family.has_even_noise:
            self.rest += index.linear_part(rows.x) + (0.0 if rows.offset is None else rows.offset)
        self.usual_rest = float(self.weight @ self.rest / self.weight.sum())

    def response(self, u: Floats, rest: Floats | float) -> tuple[Floats, Floats, Floats]:
        """Its mean, and two derivatives of that in the linear predictor."""
        return mean_and_slopes(self.family, self.index.spline(u)[0] + rest)

    def mean(self, values: Floats, at_sites: Floats) -> tuple[float, float]:
        """And its variance. The table's own mean is known of the spline through `at_sites`."""
        index, sample, total = self.index, self.sample, self.weight.sum()
        known, rest, knots = 0.0, values, index.spline.knots
        if index.finish:
            if not self.family.has_even_noise:  # where no row lies, a mean may soar
                at_sites = np.clip(at_sites, values.min(), values.max())
            near = Spline(knots, knots.from_values @ at_sites)
            known = float(index.finish.mass @ near.coefficients / index.finish.mass.sum())
            rest = values - near(self.u)[0]
        unknown, own = self.weight @ rest / total, sample.rows.weights() / total
        mean = float(known + unknown)
        variance = sample.weight @ np.square(own * (values - mean))
        return mean, float(variance + sample.noise @ np.square(own * (rest - unknown)))

    def slope(self, u: Floats, order: int = 1) -> Floats:
        """Of the link by which the index was fitted, as its covariance assumes."""
        return (self.index.steering or self.index.spline)(u, order)[order]

    def gradient(self, z: Floats, u: Floats, factor: Floats) -> Floats:
        """The mean over `some` rows of a factor times the linear predictor's."""
        index, share = self.index, self.share * factor
        slopes = z[index.inside] @ (share * self.slope(u)), z[index.outside] @ share
        return np.concatenate([*slopes, index.spline.knots.design(u).total(share)])

    def mean_slope(self, is_inside: bool) -> tuple[float, Floats, float]:
        """Of the response in the index or in a linear term; its gradient, and its variance."""
        index, some, link = self.index, self.some, self.index.spline
        sites, u, (_, first, second) = (
            link.knots.sites,
            self.u[some].copy(),
            self.response(self.u, self.rest),
        )
        at_sites = self.response(sites, self.usual_rest)[1]
        if not is_inside:
            mean, variance = self.mean(first, at_sites)
            return mean, self.gradient(self.z, u, second[some]), variance
        slope, share = link(self.u, 1)[1], self.share * first[some]
        mean, variance = self.mean(first * slope, at_sites * link(sites, 1)[1])
        gradient = self.gradient(self.z, u, (second * slope)[some])
        gradient[index.inside] += self.z[index.inside] @ (share * self.slope(u, 2))
        gradient[len(self.z) :] += link.knots.design(u, True).total(share)
        return mean, gradient, variance

    def mean_changes(
        self, group: Ints, low: Floats, high: Floats
    ) -> Iterator[tuple[float, Floats, float]]:
        """For each of the columns, if it alone of them went from low to high in every row."""
        index, some, sites = self.index, self.some, self.index.spline.knots.sites
        beta, way = index.slopes / index.scaling.scale, float(group[0] < len(index.normal))
        base = (self.sample.rows.x[:, group] - low[group]) @ beta[group]
        u, rest, z = self.u - way * base, self.rest - (1 - way) * base, self.z.copy()
        z[group] = ((low - index.scaling.centre) / index.scaling.scale)[group, None]
        before, slope, _ = self.response(u, rest)
        start = self.gradient(z, u[some].copy(), slope[some])
        for j in group:
            span, lowest = high[j] - low[j], z[j, 0]
            inward, outward = beta[j] * span * np.array([way, 1 - way])
            after, slope, _ = self.response(u + inward, rest + outward)
            at_sites = self.response(sites + inward, self.usual_rest + outward)[0]
            change, variance = self.mean(
                after - before, at_sites - self.response(sites, self.usual_rest)[0]
            )
            z[j] = lowest + span / index.scaling.scale[j]
            gradient, z[j] = self.gradient(z, u[some] + inward, slope[some]) - start, lowest
            yield change / span, gradient / span, variance / span**2


def average_effects(index: SingleIndex, family: Family, sample: Sample, schema: Schema) -> Effects:
    """The mean slope; but for a level, or a column of two values, the mean change for each unit."""
    rows, count, scale = _Rows(index, family, sample), len(index.slopes), index.scaling.scale
    values, gradients = index.slopes / scale, np.eye(count, len(index.parameters)) / scale[:, None]
    # Under least squares, a linear term's effect is its coefficient.
    bent = len(index.normal) if family.has_even_noise else int((~schema.is_smooth).sum())
    variances = np.zeros(count)
    for own in (index.inside, index.outside)[: 1 + (bent > len(index.normal))]:
        beta, (slope, gradient, variance) = values[own].copy(), rows.mean_slope(own == index.inside)
        values[own], variances[own] = beta * slope, beta**2 * variance
        gradients[own] = gradients[own] * slope + np.outer(beta, gradient)

    low, high = np.pad(two_values(sample.rows.x[:, :bent]), ((0, 0), (0, count - bent)))
    for group in filter(len, _groups(schema, high > low)):
        for j, change in zip(group, rows.mean_changes(group, low, high), strict=True):
            values[j], gradients[j], variances[j] = change
    return Effects(values, gradients, variances)


def _groups(schema: Schema, has_two_values: np.ndarray) -> Iterator[Ints]:
    """Columns that change together: a category's, or one alone."""
    stop = 0
    for term in schema.terms:
        start, stop = stop, stop + term.width
        own = start + np.flatnonzero(has_two_values[start:stop])
        is_category = all(factor.levels is not None for factor in term.factors)
        yield from [own] if is_category else own[:, None]
