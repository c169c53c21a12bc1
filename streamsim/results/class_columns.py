"""What a multinomial model predicts of a block's rows."""

from typing import Any

import numpy as np

from streamsim.design.classes import class_column
from streamsim.models.classes.predictor import Odds
from streamsim.models.families.family import Errors
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import parts
from streamsim.results.estimates import Fitted, normal_quantile, standard_errors


def class_columns(
    fitted: Fitted, x: Floats, values: Floats, index: bool, level: float | None
) -> dict[str, np.ndarray]:
    """`values` are those of the classes' lines, and NaN for a row that has no prediction."""
    labels, known = fitted.schema.response_levels or (), np.isfinite(values[0])
    chances = np.exp(values - values.max(axis=0))
    chances /= chances.sum(axis=0)
    likeliest = np.where(known, values.argmax(axis=0), np.nan)
    by_class = {"probability": chances} | ({"index": values[1:]} if index else {})
    if level is not None:
        by_class |= zip(("lower", "upper"), _limits(fitted, x, known, level), strict=True)
    return {"prediction": class_column(fitted.schema, likeliest)} | {
        f"{name}[{label}]": column
        for name, columns in by_class.items()
        for label, column in zip(labels[-len(columns) :], columns, strict=True)
    }


def _limits(fitted: Fitted, x: Floats, known: Bools, level: float) -> Floats:
    """From those of each class's log-odds against all the others."""
    lines: Any = fitted.fit.predictor
    limits = np.full((2, fitted.schema.lines + 1, len(x)), np.nan)
    rows, ways = np.flatnonzero(known), normal_quantile(level) * np.array([[-1], [1]])
    for part in parts(len(rows), len(fitted.covariance)) if len(rows) else ():
        for k in range(limits.shape[1]):
            jacobian, odds = lines.jacobian(x[rows[part]], k)
            margins = ways * standard_errors(jacobian, fitted.covariance)
            limits[:, k, rows[part]] = fitted.fit.family.mean(odds + margins)
    return limits


def class_errors(rows: Block, values: Floats) -> Errors:
    known = np.isfinite(rows.y + values[0] + rows.weights())
    y, weight, values = rows.y[known], rows.weights()[known], values[:, known]
    deviance, hits = weight @ Odds.of(values, y).deviance, weight @ (values.argmax(axis=0) == y)
    return Errors(len(y), weight.sum(), deviance, hits=hits)
