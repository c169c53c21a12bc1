"""A plain in-memory fit, by Newton steps on a QR of the weighted rows. Shares no code with ours."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq, linprog
from scipy.special import digamma, erfcx, expit

from streamsim.numerics.arrays import Floats

ROUNDING = 200 * np.finfo(float).eps


class Undecided(Exception):
    """The reference cannot vouch for an answer."""


class Slopes(NamedTuple):
    """Of each row's log-likelihood in its linear predictor, and the variance of the first."""

    score: Floats
    curvature: Floats
    variance: Floats


class Family(NamedTuple):
    slopes: Callable[..., Slopes]
    # The side (±1) to which a row's predictor can run for ever at no loss, or 0.
    open_side: Callable[[Floats], Floats] = np.zeros_like
    # The best constant predictor, roughly, given y and the offset.
    start: Callable[[Floats, Floats], float] = lambda y, offset: 0.0
    quadratic: bool = False


def _exp(eta: Floats) -> Floats:
    return np.exp(np.minimum(eta, 300))  # only a line search's trials get so far


def _normal(y: Floats, eta: Floats) -> Slopes:
    return Slopes(y - eta, np.ones_like(y), np.ones_like(y))


def _logistic(y: Floats, eta: Floats) -> Slopes:
    event, other = expit(eta), expit(-eta)
    return Slopes(y * other - (1 - y) * event, event * other, event * other)


def _probit(y: Floats, eta: Floats) -> Slopes:
    up, down = (np.sqrt(2 / np.pi) / erfcx(-side * eta / np.sqrt(2)) for side in (1, -1))
    # Far out, these products have lost their digits, but are known to be 1.
    bends = (np.where(t < -1e4, 1.0, ratio * (ratio + t)) for ratio, t in ((up, eta), (down, -eta)))
    return Slopes(y * up - (1 - y) * down, y * next(bends) + (1 - y) * next(bends), up * down)


def _tweedie(y: Floats, eta: Floats, shape: float) -> Slopes:
    seen, expected = y * _exp((1 - shape) * eta), _exp((2 - shape) * eta)
    return Slopes(seen - expected, (shape - 1) * seen + (2 - shape) * expected, expected)


def _negative_binomial(y: Floats, eta: Floats, shape: float) -> Slopes:
    mean = _exp(eta)
    spread = 1 + shape * mean
    return Slopes((y - mean) / spread, mean / spread * (1 + shape * y) / spread, mean / spread)


def _poisson(y: Floats, eta: Floats) -> Slopes:
    mean = _exp(eta)
    return Slopes(y - mean, mean, mean)


def _gamma(y: Floats, eta: Floats) -> Slopes:
    ratio = y * _exp(-eta)
    return Slopes(ratio - 1, ratio, np.ones_like(y))


def _log_rate(y: Floats, offset: Floats) -> float:
    return float(np.log(y.sum() / np.exp(offset).sum()))


def _at_an_end(y: Floats) -> Floats:
    return 1.0 * (y == 1) - (y == 0)


def _at_zero(y: Floats) -> Floats:
    return -1.0 * (y == 0)


FAMILIES = {
    "linear": Family(_normal, quadratic=True),
    "ridge": Family(_normal, quadratic=True),
    "logistic": Family(_logistic, _at_an_end),
    "probit": Family(_probit, _at_an_end),
    "poisson": Family(_poisson, _at_zero, _log_rate),
    "negative-binomial": Family(_negative_binomial, _at_zero, _log_rate),
    "tweedie": Family(_tweedie, _at_zero, _log_rate),
    "gamma": Family(_gamma, start=_log_rate),
}


class Reference(NamedTuple):
    """The intercept comes first."""

    coef: Floats
    se: Floats
    predictor: Floats


def _standardised(x: Floats) -> tuple[Floats, Floats]:
    """[1, x] centred and scaled in a way that far rows cannot move, and the map back to x's units.

    Medians also keep the zeros of a rare level's column.
    """
    z, back = np.ones((len(x), x.shape[1] + 1), order="F"), np.eye(x.shape[1] + 1)
    for j, column in enumerate(x.T, 1):
        centre = np.median(column[:: 1 + len(x) // 1000])
        gaps = np.abs(column[column != centre] - centre)
        scale = np.median(gaps[:: 1 + len(gaps) // 1000]) if len(gaps) else 1.0
        z[:, j] = (column - centre) / scale
        back[0, j], back[j, j] = -centre / scale, 1 / scale
    return z, back


def _inverse_factor(rows: Floats) -> Floats:
    return solve_triangular(np.linalg.qr(rows, "r"), np.eye(rows.shape[1]))


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))


def independent_columns(x: Floats) -> list[int]:
    """Those that differ from every combination of earlier ones by more than their rounding."""
    z, back = _standardised(x)
    shrink = 1 / _lengths(z)  # or one far row would hide what the others tell apart
    stored = _lengths((x * shrink[:, None]).T) * np.diag(back)[1:]
    sizes = np.r_[0, stored] + _lengths((z * shrink[:, None]).T)
    factor, kept = np.linalg.qr(z * shrink[:, None], "r"), [0]
    for j in range(1, z.shape[1]):
        r = np.linalg.qr(factor[:, [*kept, j]], "r")
        combination = solve_triangular(r[:-1, :-1], r[:-1, -1])
        if abs(r[-1, -1]) > ROUNDING * (sizes[j] + np.abs(combination) @ sizes[kept]):
            kept.append(j)
    return [j - 1 for j in kept[1:]]


def has_finite_fit(model: str, x: Floats, y: Floats) -> bool:
    """Whether every direction moves some row to a side where it loses. x must have full rank.

    A linear programme looks for one that does not, and takes in rows as they contradict it.
    """
    side = FAMILIES[model].open_side(y)
    return not side.any() or is_bounded(_standardised(x)[0], side)


def is_bounded(z: Floats, side: Floats) -> bool:
    for _ in range(2):  # neither step changes the answer, and they give the tolerances a meaning
        z /= _lengths(z)[:, None]
        z = z @ _inverse_factor(z)
    z /= _lengths(z)[:, None]
    gain, limits = side @ z, np.empty((0, z.shape[1]))
    for _ in range(200):
        # Without slack, rounding can close the single ray along which a level escapes.
        best = linprog(-gain, -limits, np.full(len(limits), 1e-7), bounds=(-1, 1))
        if not best.success:
            break
        if np.abs(best.x).max() < 0.5:  # such a direction would run on to the bounds
            return True
        move = z @ best.x
        wanted = np.where(side == 0, -np.sign(move), side)
        worst = np.argsort(wanted * move)[: 20 + 2 * z.shape[1]]
        if (wanted * move).min() > -1e-6:
            return False
        limits = np.r_[limits, wanted[worst, None] * z[worst]]
    raise Undecided("the linear programme found no answer")


def _step_length(rising: Callable[[float], bool]) -> float:
    """Just short of a concave function's top. Signs of slopes survive rounding; values do not."""
    low = 1.0
    while low < 1e3 and rising(2 * low):
        low *= 2
    while low > 1e-300 and not rising(low):
        low /= 2
    for finer in (2**0.5, 2**0.25, 2**0.125):
        low *= finer if rising(low * finer) else 1
    return low


def _likeliest_alpha(y: Floats, mean: Floats, weights: Floats) -> float:
    """The largest α at which the negative binomial's likelihood has a peak."""

    def slope(log_alpha: float) -> float:
        theta = np.exp(-log_alpha)
        own = digamma(y + theta) - digamma(theta) - np.log1p(mean / theta)
        return float(weights @ (own + (mean - y) / (theta + mean)))

    low = next((at for at in range(18, -14, -2) if slope(at) < 0), None)
    if low == 18:
        raise Undecided("the dispersion has no bound")
    return 0.0 if low is None else float(np.exp(brentq(slope, low, low + 2)))


def _with_alpha(x: Floats, y: Floats, weights: Floats, offset: Floats, penalty: float) -> Reference:
    alpha = 1.0
    for _ in range(50):
        fit = reference_fit("negative-binomial", x, y, weights, offset, penalty, alpha)
        before, alpha = alpha, _likeliest_alpha(y, _exp(fit.predictor), weights)
        if abs(alpha - before) <= 1e-4 * alpha:
            return fit
    raise Undecided("the dispersion still moves")


def reference_fit(
    model: str,
    x: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    penalty: float = 0.0,
    shape: float | None = None,
    trials: Floats | None = None,
) -> Reference:
    """Minimises mean deviance + penalty·‖standardised slopes‖², which must have one minimum.

    `shape` is Tweedie's power, or a fixed α. With `trials`, y is the share of successes.
    """
    if model == "negative-binomial" and shape is None:
        return _with_alpha(x, y, weights, offset, penalty)
    family, (z, back) = FAMILIES[model], _standardised(x)
    if shape is not None:
        family = family._replace(slopes=partial(family.slopes, shape=shape))
    trials = np.ones(len(y)) if trials is None else trials
    weights = weights * trials
    rows, width = z.shape
    spread = np.average((z - np.average(z, 0, weights)) ** 2, 0, weights)
    ridge = penalty * weights.sum() * np.r_[0, spread[1:]]
    coef = np.r_[family.start(y, offset), np.zeros(width - 1)]
    eta, moved = offset + coef[0], np.inf

    def rising(length: float) -> bool:
        score = family.slopes(y, eta + length * move).score
        return (weights * score) @ move > (ridge * (coef + length * step)) @ step

    for iteration in range(500):
        score, curvature, variance = family.slopes(y, eta)
        if iteration == 0 or not family.quadratic:
            weighted = z * np.sqrt(weights * curvature)[:, None]
            root = _inverse_factor(np.r_[weighted, np.diag(np.sqrt(ridge))])
        step = root @ (root.T @ ((weights * score) @ z - ridge * coef))
        move = z @ step
        before, moved = moved, np.max(np.abs(move) / (1 + np.abs(eta)))
        at_rest = moved < 1e-8 or before <= moved < 1e-4  # or only rounding moves them
        if (iteration == 3) if family.quadratic else at_rest:
            break
        length = 1.0 if family.quadratic or np.abs(move).max() < 0.5 else _step_length(rising)
        # Adding moves keeps the cancellation in z @ coef from shaking the rows at every step.
        coef, eta = coef + length * step, eta + length * move
    else:
        raise Undecided(f"rows still move by {moved:.1g}")

    white = z @ root
    leverage = weights * curvature * _lengths(white) ** 2
    dispersion = (weights @ score**2) / (weights @ (variance / trials)) * rows / (rows - width)
    meat = weights**2 * (score**2 + leverage * dispersion * variance / trials)
    unit = dispersion * np.mean(weights / trials) * (not family.quadratic)
    lost_event = unit * min(unit / (weights @ variance), 1) * _lengths(back @ root) ** 2
    se = np.sqrt(meat @ (white @ (back @ root).T) ** 2 + lost_event)
    return Reference(back @ (coef + step), se, eta + move)
