"""A quantile regression's exact optimum, by HiGHS. Shares no code with ours."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import linprog

from streamsim.numerics.arrays import Floats

from .reference_fit import Undecided, _standardised

_OPTIONS = {
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "presolve": False,
    "time_limit": 60,
}
# The simplex method stalls among this many tied rows.
_MOST_FOR_SIMPLEX = 10_000


def pinball(residual: Floats, weights: Floats, tau: float) -> float:
    return float(weights @ (residual * (tau - (residual < 0))))


def exact_change(x: Floats, residual: Floats, weights: Floats, tau: float) -> tuple[Floats, float]:
    """From any fit's residuals: what the optimum adds to its intercept and slopes, and the gain.

    The dual programme leaves free only the rows nearest the fit, and more until the others' signs
    prove right. So the start decides how long this takes, but not the loss at which it ends.
    """
    z, back = _standardised(x)
    inverse = solve_triangular(np.linalg.qr(z * weights[:, None], "r"), np.eye(z.shape[1]))
    white, sizes = z @ inverse, np.abs(residual)
    unit = np.median(sizes[sizes > 1e-6 * np.quantile(sizes, 0.999)]) if sizes.any() else 1.0
    rows, score = white * weights[:, None], tau - (residual < 0)
    order = np.argsort(sizes / np.linalg.norm(white, axis=1))
    for count in 500 * 3 ** np.arange(12):
        free, fixed = order[: count + 10 * z.shape[1]], order[count + 10 * z.shape[1] :]
        costs = np.clip(-(weights * residual)[free] / (unit * weights.mean()), -1e12, 1e12)
        costs[sizes[free] < 1e-9 * unit] = 0.0
        wanted = -score[fixed] @ rows[fixed]
        method = "highs-ipm" if len(free) > _MOST_FOR_SIMPLEX else "highs"
        bounds = tau - 1, tau
        best = linprog(costs, None, None, rows[free].T, wanted, bounds, method, options=_OPTIONS)
        if best.success:
            change = -best.eqlin.marginals * unit * weights.mean()
            move = white @ change
            crossing = np.abs(residual - move) * ((residual < move) != (residual < 0))
            if crossing[fixed].max(initial=0) <= 1e-8 * unit:
                return back @ inverse @ change, float(weights @ (score * move - crossing))
        if not len(fixed):
            break
    raise Undecided(best.message)
