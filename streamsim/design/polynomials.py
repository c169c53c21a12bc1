"""Polynomials that are orthogonal over a column, from a summary of it that merges."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamsim.numerics.arrays import Floats

# What is left of a column with too few values is rounding: of its spread, and of its mean.
_NOTHING_LEFT, _ROUNDING = 1e-9, 1e-14
_FEW_POINTS, _CACHED = 100, 2**15


class Recurrence(NamedTuple):
    """p₀ = 1 / norms[0], and norms[j+1]·pⱼ₊₁ = (x − centres[j])·pⱼ − norms[j]·pⱼ₋₁ with p₋₁ = 0."""

    centres: Sequence[float]
    norms: Sequence[float]

    def values(self, x: np.ndarray) -> list[Any]:
        """From p₀, which is one number."""
        found: list[Any] = [0.0, 1 / self.norms[0]]
        for centre, norm, next_norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            value = np.subtract(x, centre, dtype=float)
            value *= found[-1]
            value -= norm * found[-2]
            value *= 1 / next_norm
            found.append(value)
        return found[1:]

    def in_terms_of(self, other: Recurrence) -> Floats:
        """A column for each of our polynomials, of the weights of the other's in it."""
        size = len(self.norms)
        beside = np.diag(other.norms[1:], 1) + np.diag(other.norms[1:], -1)
        found = [np.zeros(size), np.eye(size)[0] * other.norms[0] / self.norms[0]]
        for centre, norm, next_norm in zip(self.centres, self.norms, self.norms[1:], strict=False):
            times_x = beside + np.diag(np.array([*other.centres, centre]) - centre)
            found.append((times_x @ found[-1] - norm * found[-2]) / next_norm)
        return np.column_stack(found[1:])


class Quadrature(NamedTuple):
    """Gauss's: k + 1 weighted points with a column's count and its first 2k + 1 moments."""

    points: Sequence[float] = ()
    weights: Sequence[float] = ()

    @staticmethod
    def of(x: Floats, degree: int, weights: Floats | None = None) -> Quadrature:
        """It has fewer points only if x has fewer values."""
        if not len(x):
            return Quadrature()
        if len(x) > _CACHED:
            pieces = (
                Quadrature.of(x[at : at + _CACHED], degree) for at in range(0, len(x), _CACHED)
            )
            x, weights = map(np.concatenate, zip(*pieces, strict=True))
        centres, norms = _lanczos(x, weights, degree)
        shifted = np.diag(np.array(centres) - centres[0]) + np.diag(norms[1:], -1)
        points, vectors = np.linalg.eigh(shifted)
        return Quadrature((points + centres[0]).tolist(), ((norms[0] * vectors[0]) ** 2).tolist())

    def merged(self, other: Quadrature, degree: int) -> Quadrature:
        points, weights = (np.array([*a, *b]) for a, b in zip(self, other, strict=True))
        return Quadrature.of(points, degree, weights)

    def orthonormal(self) -> Recurrence:
        centres, norms = _lanczos(
            np.array(self.points), np.array(self.weights), len(self.points) - 1
        )
        return Recurrence(tuple(centres[: len(norms) - 1]), tuple(norms))


def _lanczos(x: Floats, weights: Floats | None, degree: int) -> tuple[list[float], list[float]]:
    total = len(x) if weights is None else weights.sum()
    mean = float(np.average(x, weights=weights))
    x, centres, norms = x - mean, [], [float(np.sqrt(total))]
    basis = [np.full(len(x), 1 / norms[0]) if weights is None else np.sqrt(weights / total)]
    for j in range(degree + 1):
        left = x * basis[j]
        centres.append(mean + (along := _dot(left, basis[j])))
        if j == degree:
            break
        left -= along * basis[j]
        if j:
            left -= norms[j] * basis[j - 1]
        for earlier in basis if len(x) < _FEW_POINTS else ():  # rounding would bring them back
            left -= _dot(left, earlier) * earlier
        norm = math.sqrt(_dot(left, left))
        if not norm > (_NOTHING_LEFT * norms[1] if j else 0) + _ROUNDING * abs(mean):
            break
        norms.append(norm)
        basis.append(np.multiply(left, 1 / norm, out=left))
    return centres, norms


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would start threads
