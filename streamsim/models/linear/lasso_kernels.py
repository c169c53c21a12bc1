"""Coordinate descent on a quadratic with an L1 penalty."""

from streamsim.compiled.kernel import kernel
from streamsim.compiled.signature import Matrix, Vector


@kernel
def sweep_coordinates(
    hessian: Matrix, curvatures: Vector, thresholds: Vector, slopes: Vector, pull: Vector
) -> int:
    """Moves each slope in turn to its optimum, and returns how many changed their sign or zero.

    `pull` is minus the quadratic's gradient, and is kept so. `curvatures` bound its diagonal.
    """
    changed = 0
    for j in range(len(slopes)):
        old = slopes[j]
        aim = pull[j] + curvatures[j] * old
        new = (max(aim - thresholds[j], 0.0) + min(aim + thresholds[j], 0.0)) / curvatures[j]
        if new != old:
            slopes[j] = new
            changed += new * old <= 0
            row, move = hessian[j], new - old
            for k in range(len(slopes)):
                pull[k] -= move * row[k]
    return changed
