"""Solving with the positive definite matrices that fits produce, however their rows are scaled."""

import contextlib

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Floats

# Tried in turn on the unit-diagonal matrix. Data that leave a direction undetermined need one.
_RIDGES = (0.0, 1e-13, 1e-10, 1e-7, 1e-4)
_SMALL = 64


class NotDefinite(DataError):
    pass


def inverse_root(matrix: Floats, ridges: tuple[float, ...] = _RIDGES) -> Floats:
    """R such that RᵀR is the inverse. Raises NotDefinite if no ridge makes `matrix` so."""
    diagonal = np.diagonal(matrix)
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unit = matrix * scale * scale[:, None]
    if not len(unit):
        return unit
    for ridge in ridges:
        with contextlib.suppress(np.linalg.LinAlgError):
            upper = np.linalg.cholesky(unit + ridge * np.eye(len(unit)), upper=True)
            if np.diagonal(upper).min() > 1e-7:
                return _inverse(upper).T * scale
    raise NotDefinite("the fit broke down in rounding error; are some values codes for missing?")


def _inverse(upper: np.ndarray) -> np.ndarray:
    """Of a triangle, by halves, which takes a quarter of the work of a general inverse."""
    if len(upper) <= _SMALL:
        return np.linalg.inv(upper)  # it needs no pivoting, so its inverse stays triangular
    half, inverse = len(upper) // 2, np.zeros_like(upper)
    first = inverse[:half, :half] = _inverse(upper[:half, :half])
    last = inverse[half:, half:] = _inverse(upper[half:, half:])
    inverse[:half, half:] = -(first @ upper[:half, half:]) @ last
    return inverse


def solve(matrix: Floats, right: Floats) -> Floats:
    root = inverse_root(matrix)
    return root.T @ (root @ right)
