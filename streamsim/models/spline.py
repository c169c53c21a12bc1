"""Cubic splines that go on linearly beyond their end knots, held as piecewise cubics."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsim.models import kernels
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.rowmatrix import Band, RowMatrix

_LOOKUP_CELLS = 2048
# Bending is no cheaper beyond this index, or the link would soar on its way to a far row.
_FAR = 20
_DERIVATIVE = np.diag([1.0, 2.0, 3.0], -1)


def differentiate(cubics: Floats) -> Floats:
    """For polynomials whose coefficients, lowest power first, run along the last axis."""
    return cubics @ _DERIVATIVE


@dataclass(frozen=True)
class Knots:
    """The clamped cubic B-splines on increasing knots, the two ends included.

    Piece 0 lies below the first knot and the last piece above the last one.
    """

    at: Floats

    @property
    def size(self) -> int:
        """The number of B-splines."""
        return len(self.at) + 2

    @cached_property
    def origins(self) -> Floats:
        return np.append(self.at[0], self.at)

    @cached_property
    def edges(self) -> Floats:
        """Where each piece ends."""
        return np.append(self.at, np.inf)

    @cached_property
    def cells_per_unit(self) -> float:
        return float(_LOOKUP_CELLS / (self.at[-1] - self.at[0]))

    @cached_property
    def lookup(self) -> Ints:
        # A little early, so that rounding never names a piece beyond the right one.
        cell_starts = self.at[0] + (np.arange(_LOOKUP_CELLS + 1) - 1e-6) / self.cells_per_unit
        return np.searchsorted(self.at, cell_starts)

    @cached_property
    def first(self) -> Ints:
        """The first of each piece's four B-splines."""
        return np.clip(np.arange(len(self.at) + 1) - 1, 0, len(self.at) - 2)

    @cached_property
    def pieces(self) -> Floats:
        """[piece, B-spline, power], by the Cox-de Boor recursion on polynomials."""
        inner = len(self.at) - 1
        padded = self.at[np.clip(np.arange(-3, inner + 4), 0, inner)]
        left = self.at[:-1, None, None]
        cubics = np.tile([1.0, 0, 0, 0], (inner, 1, 1))
        for degree in (1, 2, 3):
            start = np.arange(inner)[:, None, None] + np.arange(4 - degree, 4)[:, None]
            low, high = padded[start], padded[start + degree]
            rising = (np.roll(cubics, 1, axis=2) + (left - low) * cubics) / (high - low)
            raised = np.zeros((inner, degree + 1, 4))
            raised[:, :-1] = cubics - rising
            raised[:, 1:] += rising
            cubics = raised
        ends = np.zeros((2, 4, 4))
        first_slope, last_slope = 3 / np.diff(self.at)[[0, -1]]
        ends[0, :2, :2] = [[1, -first_slope], [0, first_slope]]
        ends[1, 2:, :2] = [[0, -last_slope], [1, last_slope]]
        return np.concatenate([ends[:1], cubics, ends[1:]])

    def evaluate(self, u: Floats, cubics: Floats) -> tuple[Ints, Floats]:
        """Each u's piece, and the values there of `cubics`, which is [piece, function, power]."""
        piece, values = np.empty(len(u), np.int64), np.empty((cubics.shape[1], len(u)))
        grid = (self.edges, self.lookup, self.cells_per_unit, self.origins)
        kernels.evaluate_cubics(u, *grid, np.ascontiguousarray(cubics), piece, values)
        return piece, values

    def basis(self, u: Floats, slopes: bool = False) -> Band:
        piece, values = self.evaluate(u, differentiate(self.pieces) if slopes else self.pieces)
        return Band(self.first[piece], values, self.size)

    def design(self, u: Floats, slopes: bool = False) -> RowMatrix:
        """`basis`, with no dense features beside it."""
        return RowMatrix(np.empty((0, len(u))), self.basis(u, slopes))

    def grid(self, steps: int) -> Floats:
        """The knots, and points that cut each piece between them into equal steps."""
        count = len(self.at)
        return np.interp(np.arange(steps * (count - 1) + 1) / steps, np.arange(count), self.at)

    def spread(self, per_piece: Floats) -> Floats:
        """From [piece, its four B-splines, ...] to [piece, all B-splines, ...]."""
        wide = np.zeros((len(per_piece), self.size, *per_piece.shape[2:]))
        wide[np.arange(len(per_piece))[:, None], self.first[:, None] + np.arange(4)] = per_piece
        return wide

    @cached_property
    def wide(self) -> Floats:
        """[B-spline, piece, power]."""
        return np.ascontiguousarray(self.spread(self.pieces).swapaxes(0, 1))

    @cached_property
    def sites(self) -> Floats:
        """Greville's: a spline is determined by its values there."""
        padded = np.pad(self.at, 2, "edge")
        return (padded[:-2] + padded[1:-1] + padded[2:]) / 3

    @cached_property
    def from_values(self) -> Floats:
        """From values at the sites to coefficients."""
        return np.linalg.inv(self.design(self.sites).full().T)

    def roughness(self, basis: str) -> Floats:
        """D such that ‖D·coefficients‖² is the basis's penalty.

        Truncated powers span the same splines, and their knot coefficients are the jumps of the
        cubic term. So both bases are fitted as B-splines, which are far better conditioned.
        """
        inner = self.wide.swapaxes(0, 1)[1:-1]
        if basis == "truncated":
            return np.diff(inner[:, :, 3], axis=0)
        # m'' is linear on a piece: ∫m''² = width·(its middle)² + width·(its rise)²/12.
        width = np.diff(self.at)[:, None]
        rise = 6 * inner[:, :, 3] * width
        middle = 2 * inner[:, :, 2] + rise / 2
        nearest = np.maximum(self.at[:-1], -self.at[1:])[:, None]
        width = width * np.maximum(nearest / _FAR, 1) ** 3
        return np.vstack([np.sqrt(width) * middle, np.sqrt(width / 12) * rise])


@dataclass(frozen=True)
class Spline:
    knots: Knots
    coefficients: Floats

    @cached_property
    def cubics(self) -> Floats:
        """[piece, power]."""
        own = self.coefficients[self.knots.first[:, None] + np.arange(4)]
        # Differences from the first, whose B-splines sum to one, keep the slopes' digits.
        cubics = np.einsum("pb,pbd->pd", own - own[:, :1], self.knots.pieces)
        cubics[:, 0] += own[:, 0]
        return cubics

    @cached_property
    def derivatives(self) -> Floats:
        """[piece, order, power], up to the second."""
        slopes = differentiate(self.cubics)
        return np.stack([self.cubics, slopes, differentiate(slopes)], axis=1)

    def __call__(self, u: Floats, derivatives: int = 0) -> Floats:
        """A row of values, then one for each derivative."""
        return self.knots.evaluate(u, self.derivatives[:, : derivatives + 1])[1]

    def on(self, knots: Knots, shift: float = 0.0, scale: float = 1.0) -> Spline:
        """u ↦ m(shift + scale·u), interpolated on other knots."""
        if knots is self.knots and (shift, scale) == (0, 1):
            return self
        level = self.coefficients[len(self.coefficients) // 2]
        values = Spline(self.knots, self.coefficients - level)(shift + scale * knots.sites)[0]
        return Spline(knots, level + knots.from_values @ values)

    def mirrored(self) -> Spline:
        """u ↦ m(−u)."""
        return Spline(Knots(-self.knots.at[::-1]), self.coefficients[::-1].copy())
