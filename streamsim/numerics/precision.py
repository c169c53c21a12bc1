"""Single precision, which doubles BLAS's speed, for the products of a wide sample's rows.

It serves Hessians and variances, never a gradient, so it does not move a fit's optimum.
"""

from collections.abc import Callable

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.kernels import NARROW

Precision = type[np.floating]

# Of a matrix with a unit diagonal. Its inverse then keeps three digits at the very least.
_LEAST_EIGENVALUE = 1e-3
_LEAST_SQUARE = 1e-12


def suits_singles(gram: Floats) -> bool:
    """Whether this matrix is wide, within float32's range, and well conditioned."""
    diagonal = np.diagonal(gram)
    if len(gram) <= NARROW or not np.isfinite(gram).all() or diagonal.min() < _LEAST_SQUARE:
        return False
    try:
        np.linalg.cholesky(gram - _LEAST_EIGENVALUE * np.diag(diagonal))
    except np.linalg.LinAlgError:
        return False
    return True


def in_least_precision[Outcome](
    compute: Callable[[Precision], Outcome], gram: Callable[[Outcome], Floats], is_hopeful: bool
) -> Outcome:
    """In single precision, unless the outcome's Gram matrix shows that it needs double."""
    if is_hopeful:
        with np.errstate(all="ignore"):
            outcome = compute(np.float32)
        if suits_singles(gram(outcome)):
            return outcome
    return compute(np.float64)
