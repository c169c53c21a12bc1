"""The negative binomial's log-likelihood as a function of its dispersion α."""

from streamsim.compiled.kernel import kernel
from streamsim.compiled.primitives import exp, log
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Vector

# From here on, the asymptotic series of the digamma function has 11 digits.
_LARGE = 8


@step
def _digamma_less_log(x: float) -> tuple[float, float]:
    """ψ(x) − log x, and its derivative. Unlike ψ's, their differences keep their digits."""
    product, slope, bend = 1.0, 0.0, 0.0
    is_small = x < _LARGE
    near = x if is_small else 1.0
    for k in range(_LARGE):  # the recurrence's fractions, over one denominator
        factor = near + k
        product, slope, bend = product * factor, slope * factor + product, bend * factor + 2 * slope
    first = slope / product
    r = 1 / (x + _LARGE if is_small else x)
    t = r * r
    value = -r / 2 - t * (1 / 12 - t * (1 / 120 - t * (1 / 252 - t * (1 / 240 - t / 132))))
    change = t * (1 / 2 + r * (1 / 6 - t * (1 / 30 - t * (1 / 42 - t * (1 / 30 - t * 5 / 66)))))
    if is_small:
        value -= first + log(near * r)
        change += first * first - bend / product + r - 1 / near
    return value, change


@step
def _log_less_gap(ratio: float, u: float) -> float:
    """log(1 + u) − u, where the ratio is 1 + u."""
    tail = 1 / 5 - u * (1 / 6 - u * (1 / 7 - u * (1 / 8 - u / 9)))
    series = -u * u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * tail)))
    return series if abs(u) < 0.01 else log(ratio) - u


@kernel
def sum_dispersion(
    ys: Vector, predictors: Vector, weights: Vector, alpha: float, sums: Vector
) -> int:
    """`sums` gets the numbers of `ShapeSums` that follow the count of complete rows."""
    theta = 1 / alpha if alpha else 1.0
    at_zero, slope_at_zero = _digamma_less_log(theta)
    rows, weight, scores, curvatures, informations, squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
    for i in range(len(ys)):
        is_complete = abs(ys[i] + predictors[i] + weights[i]) < 1e300
        y, w = (ys[i], weights[i]) if is_complete else (0.0, 0.0)
        mean = exp(predictors[i] if is_complete else 0.0)
        gap, (at_y, slope_at_y) = y - mean, _digamma_less_log(theta + y)
        u = gap / (theta + mean)
        by_theta = at_y - at_zero + _log_less_gap((theta + y) / (theta + mean), u)
        bend = slope_at_y - slope_at_zero + u * u / (theta + y)
        score, curvature = -(theta**2) * by_theta, -(theta**3) * (theta * bend + 2 * by_theta)
        if not alpha:  # the limits of both
            score, curvature = (
                (gap * gap - y) / 2,
                gap * gap * (mean + gap / 3) - y * (y / 2 - 1 / 6),
            )
        rows += is_complete
        weight += w
        scores += w * score
        curvatures += w * curvature
        informations += w * (mean / (1 + alpha * mean)) ** 2 / 2
        squares += (w * score) ** 2
    for at, amount in enumerate((weight, scores, curvatures, informations, squares)):
        sums[at] = amount
    return rows
