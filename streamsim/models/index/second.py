"""Whether one index is enough: projection pursuit in its residuals, judged on other rows."""

import math
from typing import NamedTuple

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.index.families import working_rows
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.starts import Whitened
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve

_MOST_VALUES, _LEAST_ROWS = 250_000, 10_000
_MOST_TERMS = 8
_KNOTS = Knots(np.array([-3.0, -1.5, -0.5, 0.5, 1.5, 3.0]))
_STEADYING = 1e-3  # of the weight, on the differences of a term's coefficients


class Second(NamedTuple):
    share: float
    """Of the residuals' sum of squares, that further directions explain."""
    p_value: float
    importance: Floats
    """Each column's part in those directions."""


def second_directions(fit: Fit[SingleIndex], rows: Block, used: Bools) -> Second:
    """Curves are fitted to every other row, and scored on the rest."""
    most = max(_MOST_VALUES // rows.x.shape[1], _LEAST_ROWS)
    rows = working_rows(fit, Block.concatenate([rows[:: len(rows) // most + 1]]))
    index, residual = fit.predictor, rows.y
    white, left = Whitened(index, rows, np.flatnonzero(used)), residual.copy()
    training = white.share * (np.arange(len(rows)) % 2)
    z, share = white.rows[:, 1::2].copy(), training[1::2]
    # A column's own direction: an effect that is odd, or has many bends, shows in no moment.
    columns = np.linalg.inv(white.root)
    spreads, importance = np.linalg.norm(columns, axis=1), np.zeros(len(index.kept))
    columns /= spreads[:, None]
    for _ in range(_MOST_TERMS):
        pull = left * training / white.share
        cubic = z @ (share * left[1::2] * np.tanh(np.square(z).mean(axis=0) - 1))
        directions = np.vstack(
            [columns, white.principal(pull, 2), cubic / (np.linalg.norm(cubic) or 1)]
        )
        fits = [_curve(along @ z, left[1::2], share) for along in directions]
        gains = np.array([gain for _, gain in fits])
        columns = columns[np.argsort(-gains[: len(columns)])[:_MOST_TERMS]]
        best = int(np.argmax(gains))
        if gains[best] <= 0 and importance.any():
            break
        along = directions[best]
        left -= fits[best][0](np.clip(along @ white.rows, *_KNOTS.at[[0, -1]]))[0]
        parts = np.square(along @ white.root * spreads)
        importance[used] += max(gains[best], 1e-300) * parts / (parts.sum() or 1.0)

    weight, residual, left = rows.weights()[::2], residual[::2], left[::2]
    evidence = weight * residual * (residual - left)
    p_value = math.erfc(evidence.sum() / (np.linalg.norm(evidence) * math.sqrt(2) or 1.0)) / 2
    explained = 1 - (weight @ np.square(left)) / (weight @ np.square(residual) or np.nan)
    return Second(float(np.fmax(explained, 0.0)), p_value, importance)


def _curve(v: Floats, y: Floats, weight: Floats) -> tuple[Spline, float]:
    """And its gain beyond chance."""
    design = _KNOTS.design(np.clip(v, *_KNOTS.at[[0, -1]]))
    steps = np.diff(np.eye(_KNOTS.size), axis=0)
    gram, pull = design.gram(weight) + _STEADYING * steps.T @ steps / _KNOTS.size, weight * y
    total = design.total(pull)
    solved = solve(gram, np.column_stack([total, design.gram(np.square(pull))]))
    gain = total @ solved[:, 0] - 3 * np.trace(solved[:, 1:])
    return Spline(_KNOTS, solved[:, 0].copy()), float(gain)
