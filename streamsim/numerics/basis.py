"""The cubic B-splines of a smooth, and the axes along which its roughness is a sum of squares."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamsim.numerics import kernels
from streamsim.numerics.arrays import Bools, Floats, Ints

# A piece over so many times the median's length holds few rows, so it is made as stiff as one of
# that length. Otherwise the sharp bends that suit the dense part would let a long tail swing.
_LONG = 4
# ∫f″² alone would have 1/√12. This adds ∫f‴², which damps the ripples that further knots allow, so
# that a generous k costs a gentle curve no precision.
_RISE = 3.0


@dataclass(frozen=True)
class Basis:
    """Level beyond the end knots, or, if it is cyclic, repeating from the last to the first."""

    knots: tuple[float, ...]
    is_cyclic: bool = False
    fences: tuple[float, ...] = ()
    """At most one on each side of the knots. Values beyond it have a 0/1 column to themselves."""

    @property
    def is_fenced(self) -> Bools:
        """For each column, whether it is such a one."""
        below = [True for fence in self.fences if fence < self.knots[0]]
        above = [True] * (len(self.fences) - len(below))
        return np.array(below + [False] * (self.size - len(self.fences)) + above)

    @property
    def size(self) -> int:
        return len(self.knots) + (-1 if self.is_cyclic else 2) + len(self.fences)

    def __call__(self, x: Floats) -> tuple[Ints, Floats]:
        """The first of each x's four B-splines, and their values: NaN unless x is finite."""
        x, low, high = np.ascontiguousarray(x, float), self.knots[0], self.knots[-1]
        if self.is_cyclic:
            with np.errstate(invalid="ignore"):
                x = x - np.floor((x - low) / (high - low)) * (high - low)
        first, values = np.empty(len(x), np.int64), np.empty((4, len(x)))
        kernels.spline_values(x, np.array(self.knots, float), self._pieces, first, values)
        for fence in self.fences:
            is_below = fence < low
            first += is_below
            far = np.flatnonzero(x < fence if is_below else x > fence)
            first[far] = 0 if is_below else self.size - 4
            values[:, far] *= 0.0  # an infinite x stays NaN
            values[0 if is_below else 3, far] += 1.0
        return first, values

    def full(self, x: Floats) -> Floats:
        """[x, B-spline]."""
        (first, values), full = self(x), np.zeros((len(x), self.size))
        full[np.arange(len(x)), (first + np.arange(4)[:, None]) % self.size] = values
        return full

    @cached_property
    def _pieces(self) -> Floats:
        """[piece, B-spline, power], in the share of the piece that lies below x."""
        knots, count = np.array(self.knots, float) - self.knots[0], len(self.knots) - 1
        at = np.arange(-3, count + 4)
        turns, within = np.divmod(at, count)
        outer = turns * knots[-1] + knots[within] if self.is_cyclic else knots[at.clip(0, count)]
        near = outer[np.arange(count)[:, None] + np.arange(8)]
        near = ((near - knots[:-1, None]) / np.diff(knots)[:, None])[:, :, None]
        cubics = np.tile([1.0, 0, 0, 0], (count, 1, 1))
        for degree in (1, 2, 3):  # Cox and de Boor's recursion
            low, high = near[:, 4 - degree : 4], near[:, 4 : 4 + degree]
            rising = (np.roll(cubics, 1, axis=2) - low * cubics) / (high - low)
            none = np.zeros((count, 1, 4))
            cubics = np.hstack([cubics - rising, none]) + np.hstack([none, rising])
        return cubics

    @cached_property
    def roughness(self) -> tuple[Floats, Floats]:
        """Orthonormal columns of coefficients, and each one's roughness for knots from 0 to 1."""
        count = len(self.knots) - 1
        width = np.diff(self.knots)[:, None] / (self.knots[-1] - self.knots[0])
        # f″ is linear on a piece: ∫f″² = width·(its middle)² + width·(its rise)²/12.
        rise = 6 * self._pieces[:, :, 3]
        own = np.stack([2 * self._pieces[:, :, 2] + rise / 2, _RISE * rise]) / width**1.5
        own *= np.maximum(width / np.median(width) / _LONG, 1) ** 1.5
        root, piece = np.zeros((2, count, self.size)), np.arange(count)[:, None]
        root[:, piece, (piece + np.arange(4) + self.is_fenced[0]) % self.size] = own
        _, values, axes = np.linalg.svd(root.reshape(-1, self.size))
        bent = self.size - len(self.fences) - (1 if self.is_cyclic else 2)
        return axes.T, np.append(np.square(values[:bent]), np.zeros(self.size - bent))
