"""What a pass makes of each row's residual from a quantile."""

import math
from typing import NamedTuple

from streamsim.compiled.kernel import kernel
from streamsim.compiled.signature import Matrix, Vector
from streamsim.models.quantile.kernels import bandwidth, density, squared_score

# The rows of the kernels' `out`.
NEAR, BROAD, ABOVE, BELOW, CURVATURE, NOISE = range(6)
# In standard errors of the fit. A row further off is unlikely to be crossed.
_REACH = 3.0


class Terms(NamedTuple):
    tau: float
    resolution: float
    focus: float
    widening: float
    sparsity: float


@kernel
def weigh_rows(
    residual: Vector,
    from_level: Vector,
    weight: Vector,
    dice: Vector,
    leverage: Vector,
    error: Vector,
    terms: Terms,
    sums: Vector,
    out: Matrix,
) -> None:
    """Parts the ties in `residual`, and turns two squared lengths into `leverage` and `error`.

    `dice` has 1/U for each row, and `sums` gets the numbers of `Tallies`.
    """
    tau, resolution = terms.tau, terms.resolution
    total = loss = below = on = flat_loss = flat_below = 0.0
    for i in range(len(residual)):
        r, w, flat = residual[i], weight[i], from_level[i]
        total += w
        loss += w * r * (tau - (r < 0))
        below += w * (r < -resolution)
        on += w * (abs(r) <= resolution)
        flat_loss += w * flat * (tau - (flat < 0))
        flat_below += w * (flat < 0)
    for at, amount in enumerate((total, loss, below, on, flat_loss, flat_below)):
        sums[at] += amount
    for i in range(len(residual)):
        residual[i] += resolution * (1 / dice[i] - 0.5) / 4
    for i in range(len(residual)):
        leverage[i] *= weight[i]
        error[i] = math.sqrt(error[i])
    near, broad, above, under = out[NEAR], out[BROAD], out[ABOVE], out[BELOW]
    for i in range(len(residual)):
        away = abs(residual[i]) / (error[i] + 1e-150)
        near[i] = math.sqrt(leverage[i]) / ((away + terms.focus) * (away + _REACH))
    for i in range(len(residual)):
        broad[i] = leverage[i] * (1 - tau if residual[i] < 0 else tau)
    for i in range(len(residual)):
        under[i] = weight[i] * (residual[i] < 0)
        above[i] = weight[i] - under[i]


@kernel
def weigh_sandwich(
    residual: Vector, weight: Vector, leverage: Vector, error: Vector, terms: Terms, out: Matrix
) -> None:
    curvature, noise = out[CURVATURE], out[NOISE]
    for i in range(len(residual)):
        curvature[i] = bandwidth(error[i], leverage[i], terms.widening)
    for i in range(len(residual)):
        curvature[i] = weight[i] * density(residual[i], curvature[i], leverage[i], terms.sparsity)
    for i in range(len(residual)):
        noise[i] = weight[i] ** 2 * squared_score(residual[i], error[i], terms.tau)
