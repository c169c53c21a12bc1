"""What is reported of each smooth: its degrees of freedom, a test, and its values."""

import math
from functools import reduce
from typing import Any

import numpy as np

from streamsim.design.schema import Schema
from streamsim.design.smooths import Curve
from streamsim.interface.errors import DataError, StreamsimError, suggestion
from streamsim.models.linear.roughness import Roughness
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats

GRID = 200, 40
"""Points along a curve, and along each side of a surface."""


def with_curves(
    point: Solution, covariance: Floats, se: Floats, schema: Schema
) -> tuple[Floats, Floats, list[dict[str, Any]]]:
    """The covariance and standard errors with the bias of smoothing, and each curve's figures."""
    line, penalty = point.fit.predictor, point.fit.penalty
    if isinstance(penalty, Roughness):  # a single index's have it already
        covariance = covariance + penalty.bias(line, point.step.whitener, point.totals.weight)
        to_user = line.coefficients().jacobian
        se = np.sqrt(np.maximum(((to_user @ covariance) * to_user).sum(axis=1), 0))
    return covariance, se, _figures(point, penalty, covariance, schema)


def _figures(
    point: Solution, penalty: Any, covariance: Floats, schema: Schema
) -> list[dict[str, Any]]:
    """The test is Wald's, along as many of the curve's least certain axes as it has freedom."""
    root, hessian = point.step.whitener, point.totals.hessian
    found, influence = [], root.T @ (root @ hessian)
    for (name, _, own), curve in zip(schema.curves, penalty.curves, strict=True):
        freedom = max(float(np.trace(influence[own, own])), 0.0)
        tested = 2 * freedom - float(np.sum(influence[own] * influence[:, own].T))
        values, axes = np.linalg.eigh(hessian[own, own])
        to_rows = np.sqrt(np.maximum(values, 0))[:, None] * axes.T
        variances, axes = np.linalg.eigh(to_rows @ covariance[own, own] @ to_rows.T)
        largest = np.flatnonzero(variances > 0)[-max(math.ceil(tested - 0.05), 1) :]
        along = to_rows @ point.fit.predictor.slopes[own] @ axes[:, largest]
        statistic = float(np.sum(np.square(along) / variances[largest]))
        found.append(
            {"name": name, "edf": freedom, "lambda": list(curve.strengths), "chi2": statistic}
            | {"df": len(largest), "p_value": chi_squared_tail(statistic, len(largest))}
        )
    return found


def chi_squared_tail(statistic: float, freedom: int) -> float:
    if not (half := statistic / 2) > 0:
        return 1.0
    powers = np.arange(freedom % 2 / 2, freedom / 2).tolist()
    terms = (math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return min(freedom % 2 * math.erfc(math.sqrt(half)) + sum(terms), 1.0)


def curve_named(schema: Schema, typed: str) -> Curve:
    """As the summary has it or as the formula does, with or without blanks."""
    names = [curve.name for curve in schema.curves]
    for curve in schema.curves:
        level = curve.name.removeprefix(curve.term.name)
        spellings = curve.name, curve.term.splines[0].name.removesuffix(".1") + level
        if typed.replace(" ", "") in (one.replace(" ", "") for one in spellings):
            return curve
    hint = suggestion(typed, names) or (f" It has {', '.join(names[:10])}" if names else "")
    raise StreamsimError(f'the model has no smooth "{typed}".{hint}')


def curve_rows(curve: Curve, at: Any) -> tuple[Floats, Floats]:
    """The points, by default a grid between the end knots, and the curve's columns there."""
    splines = curve.term.splines
    if at is None:
        sides = (np.linspace(s.knots[0], s.knots[-1], GRID[len(splines) - 1]) for s in splines)
        at = np.column_stack([side.ravel() for side in np.meshgrid(*sides)])
    try:
        points = np.array(at, float)
    except TypeError, ValueError:
        raise DataError(f"{curve.name} is evaluated at numbers") from None
    if len(splines) > 1 and points.shape[-1:] != (len(splines),):
        raise DataError(f"{curve.name} is evaluated at rows of {len(splines)} numbers")
    points = points.reshape(-1, len(splines))
    each = [spline.basis.full(x) for spline, x in zip(splines, points.T, strict=True)]
    rows = reduce(lambda a, b: np.hstack([a * column[:, None] for column in b.T]), each)
    return points[:, 0] if len(splines) == 1 else points, rows
