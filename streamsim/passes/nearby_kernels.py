"""What a pass makes of each row's residual from a quantile."""

import math
from typing import NamedTuple

import numpy as np

from streamsim.compiled.kernel import kernel
from streamsim.compiled.signature import IntVector, Matrix, Vector
from streamsim.models.quantile.kernels import bandwidths, density, squared_score
from streamsim.sampling.kernels import _uniform

# The rows of the kernels' `out`.
NEAR, BROAD, NEAR_KEY, BROAD_KEY, ABOVE, BELOW = range(6)
# Once the sides are summed, the sandwich takes their place.
CURVATURE, NOISE = ABOVE, BELOW
# In standard errors of the fit. A row further off is unlikely to be crossed.
_REACH = 3.0


class Terms(NamedTuple):
    key: np.uint64
    tie_key: np.uint64
    tau: float
    resolution: float
    focus: float
    widening: float


@kernel
def weigh_rows(
    residual: Vector,
    from_level: Vector,
    weight: Vector,
    row: IntVector,
    leverage: Vector,
    error: Vector,
    terms: Terms,
    sums: Vector,
    out: Matrix,
) -> None:
    """Parts the ties in `residual`, and turns two squared lengths into `leverage` and `error`.

    `sums` gets the numbers of `Tallies`.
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
        residual[i] += resolution * (_uniform(terms.tie_key, row[i]) - 0.5) / 4
    for i in range(len(residual)):
        leverage[i] *= weight[i]
        error[i] = math.sqrt(error[i])
    near, broad, above, under = out[NEAR], out[BROAD], out[ABOVE], out[BELOW]
    for i in range(len(residual)):
        away, unit = abs(residual[i]), error[i] + 1e-150
        spread = (away + terms.focus * unit) * (away + _REACH * unit)
        near[i] = math.sqrt(leverage[i]) * unit * unit / spread
    for i in range(len(residual)):
        broad[i] = leverage[i] * (1 - tau if residual[i] < 0 else tau)
    near_key, broad_key = out[NEAR_KEY], out[BROAD_KEY]
    for i in range(len(residual)):
        luck = 1 / _uniform(terms.key, row[i])
        near_key[i], broad_key[i] = near[i] * luck, broad[i] * luck
    for i in range(len(residual)):
        under[i] = weight[i] * (residual[i] < 0)
        above[i] = weight[i] - under[i]


@kernel
def weigh_sandwich(
    residual: Vector, weight: Vector, leverage: Vector, error: Vector, terms: Terms, out: Matrix
) -> None:
    curvature, noise = out[CURVATURE], out[NOISE]
    for i in range(len(residual)):
        curvature[i] = bandwidths(leverage[i], terms.widening)
    for i in range(len(residual)):
        own = density(residual[i], error[i], leverage[i], curvature[i], terms.tau)
        curvature[i] = weight[i] * own
    for i in range(len(residual)):
        noise[i] = weight[i] ** 2 * squared_score(residual[i], error[i], leverage[i], terms.tau)
