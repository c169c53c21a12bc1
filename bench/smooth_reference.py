"""A model with plain smooths, fitted in memory with SciPy's B-splines at a result's knots and λ."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.special import expit

import streamsim
from streamsim.numerics.arrays import Floats

_TIED = 3e-6


class Comparison(NamedTuple):
    distance: float
    """The squared gap between the two linear predictors, over the reference's sampling variance."""
    freedom: float
    """Of the whole model."""


def _columns_and_root(knots: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The B-splines less the first, which the intercept spans, and the documented roughness."""
    splines = BSpline(np.pad(knots, 3, "edge"), np.eye(len(knots) + 2)[:, 1:], 3)
    span, width = np.ptp(knots), np.diff(knots)[:, None]
    middle = knots[:-1] + width[:, 0] / 2
    weight = width * span**3 * np.maximum(width / np.median(width) / 4, 1) ** 3
    root = np.sqrt(weight) * np.stack([splines(middle, 2), 3 * width * splines(middle, 3)])
    return splines(x.clip(knots[0], knots[-1])), np.vstack(root)


def _beside_the_slopes(result: streamsim.Result, rows: pd.DataFrame, others: Floats) -> Floats:
    """A basis of as many of the other columns as were kept, less what the curves' slopes span."""

    def axes(x: Floats) -> Floats:
        x = x - x[0]  # so that a constant is exactly 0
        x = x - x.mean(axis=0)
        return np.linalg.svd(x / np.where(x.any(axis=0), x.std(axis=0), 1), full_matrices=False)[0]

    splines = [curve.term.splines[0] for curve in result.fitted.schema.curves]
    slopes = axes(np.array([rows[s.variable].clip(s.knots[0], s.knots[-1]) for s in splines]).T)
    kept = axes(others)[:, : np.isfinite(result.se[~result.fitted.schema.is_smooth]).sum()]
    left, values, _ = np.linalg.svd(kept - slopes @ (slopes.T @ kept), full_matrices=False)
    return left[:, values > _TIED] * np.sqrt(len(rows))


def compare(result: streamsim.Result, rows: pd.DataFrame, others: Floats) -> Comparison:
    """`rows` are complete, with y and any weights and exposure. `others` are the other columns."""
    weight, y = np.asarray(rows.get("weights", np.ones(len(rows)))), rows.y.to_numpy()
    offset = np.log(np.asarray(rows.get("exposure", np.ones(len(rows)))))
    columns = [np.column_stack([np.ones(len(y)), _beside_the_slopes(result, rows, others)])]
    roots = [np.zeros((0, columns[0].shape[1]))]
    for curve, figures in zip(result.fitted.schema.curves, result.smooths, strict=True):
        (spline,) = curve.term.splines
        values = rows[spline.variable].to_numpy(float)
        own, root = _columns_and_root(np.array(spline.knots), values)
        columns.append(own)
        roots.append(np.sqrt(figures["lambda"][0] * weight.sum()) * root)
        for fence in spline.fences:  # far values share a level
            columns.append(np.c_[values < fence if fence < spline.knots[0] else values > fence])
            roots.append(np.zeros((0, 1)))
    x, root = np.hstack(columns), block_diag(*roots)
    ours = eta = result.predict_columns(rows, index=True)["index"]
    for _ in range(50):  # the objective is convex, so where it starts is of no account
        mean = {"linear": eta, "logistic": expit(eta)}.get(result.model, np.exp(eta.clip(max=300)))
        score = y / mean - 1 if result.model == "gamma" else y - mean
        slope = {"linear": 1.0, "logistic": mean * (1 - mean), "poisson": mean}.get(
            result.model, score + 1
        )
        size = np.sqrt(weight * np.maximum(slope, 1e-30))
        left, values, _ = np.linalg.svd(np.vstack([x * size[:, None], root]), full_matrices=False)
        left = left[: len(y), values > 1e-13 * values[0]]
        working = size * (eta - offset) + weight * score / size
        step = left @ (left.T @ working) / size + offset - eta
        eta = eta + step / (1 if result.model == "linear" else max(np.abs(step).max() / 2, 1))
        variance = np.square(weight * score / size) @ np.square(left @ _gram_root(left)).sum(axis=1)
        if np.square(size * step).sum() < 1e-6 * variance:
            break
    return Comparison(np.square(size * (ours - eta)).sum() / variance, np.square(left).sum())


def _gram_root(left: Floats) -> Floats:
    values, axes = np.linalg.eigh(left.T @ left)
    return np.asarray(axes * np.sqrt(np.maximum(values, 0)))
