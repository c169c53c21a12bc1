"""A single index's average marginal effects, which do not depend on how the index is scaled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.index.columns import two_values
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
    def __init__(self, index: SingleIndex, sample: Sample) -> None:
        self.index, self.sample, self.u = index, sample, index.index(sample.rows.x)
        self.weight = sample.weighted().weights()
        self.some = slice(None, None, len(sample) // _GRADIENT_ROWS + 1)
        self.share = self.weight[self.some] / self.weight[self.some].sum()
        self.z = index.scaling.apply(sample.rows.x[self.some])

    def mean(self, values: Floats, at_sites: Floats) -> tuple[float, float]:
        """And its variance. The table's own mean is known of the spline through `at_sites`."""
        index, sample, total = self.index, self.sample, self.weight.sum()
        known, rest, knots = 0.0, values, index.spline.knots
        if index.finish:
            near = Spline(knots, knots.from_values @ at_sites)
            known = index.finish.mass @ near.coefficients / index.finish.mass.sum()
            rest = values - near(self.u)[0]
        unknown, own = self.weight @ rest / total, sample.rows.weights() / total
        mean = float(known + unknown)
        variance = sample.weight @ np.square(own * (values - mean))
        return mean, float(variance + sample.noise @ np.square(own * (rest - unknown)))

    def slope(self, u: Floats, order: int = 1) -> Floats:
        """Of the link by which the index was fitted, as its covariance assumes."""
        return (self.index.steering or self.index.spline)(u, order)[order]


def average_effects(index: SingleIndex, sample: Sample, schema: Schema) -> Effects:
    """The mean slope; but for a level, or a column of two values, the mean change for each unit."""
    rows, link, count = _Rows(index, sample), index.spline, len(index.slopes)
    inside, knots, scale = index.inside, link.knots, index.scaling.scale
    slope, variance = rows.mean(link(rows.u, 1)[1], link(knots.sites, 1)[1])
    u = rows.u[rows.some].copy()
    gradient = np.append(
        rows.z @ (rows.share * rows.slope(u, 2)), knots.design(u, True).total(rows.share)
    )
    gradient[index.outside] = 0.0

    values, gradients = index.slopes / scale, np.eye(count, len(gradient)) / scale[:, None]
    variances, beta = np.zeros(count), values[inside].copy()
    values[inside], variances[inside] = beta * slope, beta**2 * variance
    gradients[inside] = gradients[inside] * slope + np.outer(beta, gradient)

    low, high = two_values(sample.rows.x[:, inside])
    for group in _groups(schema, high > low):
        base = rows.u - (sample.rows.x[:, group] - low[group]) @ beta[group]
        before = link(base)[0]
        for j in group:
            span, shift = high[j] - low[j], beta[j] * (high[j] - low[j])
            at_sites = link(knots.sites + shift)[0] - link(knots.sites)[0]
            change, variance = rows.mean(link(base + shift)[0] - before, at_sites)
            values[j], variances[j] = change / span, variance / span**2
            start, end = base[rows.some].copy(), base[rows.some] + shift
            rise = rows.share * (rows.slope(end) - rows.slope(start))
            gradient[inside] = rows.z[inside] @ rise
            gradient[group] = rise.sum() * (low[group] - index.scaling.centre[group]) / scale[group]
            gradient[j] += span / scale[j] * (rows.share @ rows.slope(end))
            gradient[count:] = knots.design(end).total(rows.share) - knots.design(start).total(
                rows.share
            )
            gradients[j] = gradient / span
    return Effects(values, gradients, variances)


def _groups(schema: Schema, has_two_values: np.ndarray) -> Iterator[Ints]:
    """Columns that change together: a category's, or one alone."""
    stop = 0
    for term in schema.terms:
        start, stop = stop, stop + term.width
        own = start + np.flatnonzero(has_two_values[start:stop])
        is_category = all(factor.levels is not None for factor in term.factors)
        yield from [own] if is_category else own[:, None]
