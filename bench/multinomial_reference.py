"""A plain in-memory multinomial fit, by Newton steps on a QR. Shares no code with ours.

`y` holds each row's class as a number, and class 0 is the reference.
"""

import numpy as np
from scipy.special import softmax

from streamsim.numerics.arrays import Floats, Ints

from .reference_fit import (
    Reference,
    Undecided,
    _inverse_factor,
    _standardised,
    _step_length,
    is_bounded,
)


def _across(contrasts: Floats, z: Floats) -> Floats:
    """Each row's contrast of the classes times its z, less the reference's part."""
    return (contrasts[:, 1:, None] * z[:, None]).reshape(len(z), -1)


def has_finite_classes(x: Floats, y: Ints, count: int) -> bool:
    z, unit = _standardised(x)[0], np.eye(count)
    margins = np.vstack([_across(unit[y] - unit[(y + k) % count], z) for k in range(1, count)])
    return len(np.unique(y)) == count and is_bounded(margins, np.ones(len(margins)))


def _against(chances: Floats, unit: Floats) -> Floats:
    """unit − chances, where 1 − p is the sum of the other chances."""
    others = chances * (1 - unit)
    return unit * others.sum(axis=1, keepdims=True) - others


def reference_classes(x: Floats, y: Ints, count: int, weights: Floats) -> Reference:
    """A row for each class but the reference. The errors allow for each row's leverage matrix."""
    (z, back), unit = _standardised(x), np.eye(count)
    coef, eta, moved = np.zeros((count - 1) * z.shape[1]), np.zeros((len(y), count)), np.inf

    def rising(length: float) -> bool:
        score = _against(softmax(eta + length * move, axis=1), unit[y])
        return weights @ (score * move).sum(axis=1) > 0

    for _ in range(200):
        chances, factor = softmax(eta, axis=1), np.zeros((0, len(coef)))
        for k in range(count):
            rows = (
                _across(_against(chances, unit[k]), z) * np.sqrt(weights * chances[:, k])[:, None]
            )
            factor = np.linalg.qr(np.r_[factor, rows], "r")
        root, score = _inverse_factor(factor), _against(chances, unit[y])
        step = root @ (root.T @ (weights @ _across(score, z)))
        move = np.c_[np.zeros(len(y)), z @ step.reshape(count - 1, -1).T]
        before, moved = moved, np.max(np.abs(move) / (1 + np.abs(eta)))
        if moved < 1e-6 or before <= moved < 1e-4:
            break
        length = 1.0 if np.abs(move).max() < 0.5 else _step_length(rising)
        coef, eta = coef + length * step, eta + length * move
    else:
        raise Undecided(f"rows still move by {moved:.1g}")

    # With a·aᵀ summing to a row's variance V, the fit absorbs V·G·V = Σ (aᵀ·G·b) a·bᵀ.
    white = [
        _across(_against(chances, unit[k]), z) @ root * np.sqrt(weights * chances[:, k])[:, None]
        for k in range(count)
    ]
    pulls = _across(score, z) @ root * weights[:, None]
    meat = pulls.T @ pulls
    for a in white:
        meat += a.T @ sum(b * (weights * (a * b).sum(axis=1))[:, None] for b in white)
    to_user = np.kron(np.eye(count - 1), back)
    events = np.repeat((weights @ (chances * (1 - chances)))[1:] / weights.mean(), z.shape[1])
    lost = np.linalg.solve(root, root / np.sqrt(np.maximum(events, 1))[:, None]).T
    meat += weights.mean() * lost @ lost.T
    se = np.sqrt((((to_user @ root) @ meat) * (to_user @ root)).sum(axis=1))
    return Reference(
        (to_user @ (coef + step)).reshape(count - 1, -1), se.reshape(count - 1, -1), eta
    )
