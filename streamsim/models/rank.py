"""Which columns are independent, and coordinates in which nearly collinear ones keep their digits.

Cross-products square the condition number, so wherever they leave doubt the rows' QR decides.
"""

from dataclasses import replace

import numpy as np

from streamsim.models.moments import Moments, Scaling
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.rowmatrix import parts
from streamsim.system.threads import map_in_order

# Of a matrix with a unit diagonal. Above it, half of a double's digits are left.
_LEAST_EIGENVALUE = 1e-8
# A column is a combination of earlier ones if they leave less than this many times its rounding.
_ROUNDING_MARGIN = 10.0
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-14, 3e-8
# Of a standardised column, by a solution with cross-products.
_LEFT_BY_ROUNDING = 1e-11


def is_well_conditioned(gram: Floats) -> bool:
    try:
        np.linalg.cholesky(gram - _LEAST_EIGENVALUE * np.diag(np.diagonal(gram)))
    except np.linalg.LinAlgError:
        return False
    return True


def are_clear(moments: Moments, columns: Bools) -> bool:
    """Whether cross-products are precise enough for a fit to these columns."""
    return is_well_conditioned(moments.cross[np.ix_(*2 * [np.flatnonzero(columns)])])


def clear_columns(moments: Moments, among: Bools, some_rows: Floats) -> Bools | None:
    """The independent ones, if cross-products can tell and these rows bear them out."""
    own, found = moments.of_columns(among), among.copy()
    scaling = own.scaling()
    if are_clear(own, scaling.varies):
        found[among] = scaling.varies
        return found
    found[among] = kept = own.independent
    if not are_clear(own, kept):
        return None
    # One random combination of the others stands for them all.
    covariance = own.covariance(scaling)[:-1, :-1]
    nothing = np.random.default_rng(0).uniform(1, 2, len(kept)) * (scaling.varies & ~kept)
    nothing[kept] = -solve(covariance[np.ix_(kept, kept)], covariance[kept] @ nothing)
    x = some_rows[:, among]
    left = np.abs(scaling.project(x, nothing)).max()
    # Beside a far row the others are all small, so the scale is theirs; but a level may be absent.
    is_level = np.isin(x, (0, 1)).all(axis=0)
    spread = np.where(is_level, 1.0, np.minimum(x.std(axis=0) / scaling.scale, 1.0))
    return found if left < _LEFT_BY_ROUNDING * np.linalg.norm(nothing * spread) else None


def independent_columns(rows: Block, moments: Moments, has_intercept: bool = True) -> Bools:
    """Those that are neither constant nor a combination of earlier ones, with the rows' moments."""
    moments = moments.about(has_intercept)
    scaling = moments.scaling()
    if are_clear(moments, scaling.varies):
        return scaling.varies
    # Without the weights, which change no column's dependence on others but can hide it.
    scaling = Moments.of(replace(rows, weight=None)).about(has_intercept).scaling()
    factor = qr_factor(rows, scaling, np.ones(len(rows)))
    factor = np.roll(factor, 1, axis=1)  # the constant first
    rounding = np.append(0, _rounding(rows.x) * np.hypot(1, scaling.centre / scaling.scale))
    basis, inverse = np.zeros_like(factor), np.zeros_like(factor)
    for j in np.flatnonzero(np.append(has_intercept, scaling.varies)):
        left, combination = factor[:, j], np.eye(len(factor))[j]
        for _ in range(2):  # Gram-Schmidt keeps its digits if it is done twice
            along = basis @ left
            left, combination = left - along @ basis, combination - along @ inverse
        if (size := np.linalg.norm(left)) > _ROUNDING_MARGIN * np.linalg.norm(
            combination * rounding
        ):
            basis[j], inverse[j] = left / size, combination / size
    return np.diagonal(inverse)[1:] != 0


def qr_factor(rows: Block, scaling: Scaling, weight: Floats) -> Floats:
    """A square R with RᵀR the weighted mean of aaᵀ, for a = (z, 1)."""
    width, root = rows.x.shape[1] + 1, np.sqrt(weight / weight.sum())

    def of_part(part: slice) -> Floats:
        z = scaling.apply(rows.x[part], spare=1)
        z[-1] = 1.0
        return triangle((z * root[part]).T)

    factor = np.zeros((width, width))
    for more in map_in_order(of_part, parts(len(rows), width)):
        factor = triangle(np.vstack([factor, more]))
    return factor


def triangle(matrix: Floats) -> Floats:
    """The R of its QR."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _rounding(x: Floats) -> Floats:
    """Each column's relative error: a single's, if it holds fractions that are all singles."""
    some = x[:: len(x) // 1000 + 1]
    with np.errstate(over="ignore"):
        singles, halves = (((some.astype(kind) == some).all(axis=0)) for kind in ("f4", "f2"))
    is_rounded = singles & ~halves & (some != np.rint(some)).any(axis=0)
    return np.where(is_rounded, _SINGLE_ROUNDING, _DOUBLE_ROUNDING)
