"""One reading of some rows at an index, from which follows the fit of any link on its knots."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from streamsim.compiled.primitives import DOUBLES
from streamsim.models.families.family import Family
from streamsim.models.families.gaussian import Gaussian
from streamsim.models.index import kernels
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.standard import NORMAL_GROWTH, Spread
from streamsim.models.spline import Knots, Spline, differentiate
from streamsim.numerics.arrays import Floats, Ints, aligned_zeros
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW, TILE
from streamsim.numerics.rowmatrix import CrossProducts, add, cross_products, parts
from streamsim.system.threads import map_in_order

_VALUES_PER_ROW = 12  # so that a sample has a part for each of a few threads
# The features that follow the columns.
ONE, RESIDUAL, SQUARE = -3, -2, -1
_PRODUCTS = np.add.outer(np.arange(4), np.arange(4))


class Hints(NamedTuple):
    """What a sweep needs from a point nearby."""

    detail: Spline | None = None
    """What the most detailed link adds to the index's own."""
    pressure: float | None = None
    """For Newton's Hessian, if that is wanted: how hard the penalty presses for a wider index."""
    loosest: float = 0.0
    """The most detailed link's λ."""
    tails: Floats | None = None
    """That point's `Sweep.noise`."""


NO_HINTS, SQUARES = Hints(), Gaussian()


class Sweep(NamedTuple):
    """It adds up across blocks. Residuals e are those of the index's own link.

    Under a family, w includes the curvature, and e is the score over that.
    """

    rows: int
    noise: Floats
    """Σ w·r² and Σ (w·r²)², for the residuals r of a more detailed link; or of its deviances."""
    pieces: Floats
    """[piece, power, feature], as the kernel has them, for the features z, 1, e and w·e²."""
    hessian: Floats
    """Gauss-Newton's, in the slopes."""
    curving: Floats | float
    """What Newton's has beyond that, if that was asked for."""
    mass: Floats
    """[piece, power], of the rows' own weights."""
    losses: Floats
    """Under a family: the deviance, the squared scores, the information and Pearson's χ²."""

    @property
    def weight(self) -> float:
        return float(self.mass[:, 0].sum(axis=0))

    def total(self, feature: int | slice, pulled: bool = False) -> Any:
        """Σ w·feature, or Σ w·e·feature."""
        return self.pieces[:, pulled * kernels.PLAIN_POWERS, feature].sum(axis=0)

    def means(self, index: SingleIndex) -> tuple[Ints, Floats]:
        """The pieces that hold rows, and the mean of what the link has to explain in each."""
        filled = np.flatnonzero(self.pieces[:, 0, ONE] > 0)
        fitted = (index.spline.cubics * self.pieces[:, :4, ONE]).sum(axis=1)
        if not len(self.losses):  # a score over a curvature is no mean residual
            fitted += self.pieces[:, 0, RESIDUAL]
        return filled, fitted[filled] / self.pieces[filled, 0, ONE]

    def along(self, knots: Knots, feature: int | slice) -> Floats:
        """Σ w·B·feature, for the B-splines B."""
        return np.tensordot(knots.wide, self.pieces[:, :4, feature], 2)

    def gram(self, knots: Knots, feature: int) -> Floats:
        """Σ w·feature·BBᵀ."""
        products = self.pieces[:, _PRODUCTS, feature]
        halves = (knots.wide.swapaxes(0, 1) @ products).swapaxes(0, 1)
        return halves.reshape(knots.size, -1) @ knots.wide.reshape(knots.size, -1).T

    def cross(self, index: SingleIndex) -> Floats:
        """Σ w·B·Jᵀ, with J the derivative in the slopes, for any link on these knots."""
        slope, knots = differentiate((index.steering or index.spline).cubics), index.spline.knots
        inside = sum(
            slope[:, k, None, None] * self.pieces[:, k : k + 4, index.inside] for k in range(3)
        )
        return np.hstack([np.tensordot(knots.wide, inside, 2), self.along(knots, index.outside)])

    def bend(self, index: SingleIndex) -> Floats:
        """Σ w·e·B′·zᵀ, which is 0 for the linear terms."""
        pulled = self.pieces[:, kernels.PLAIN_POWERS :, :ONE].copy()
        pulled[:, :, index.outside] = 0.0
        return np.tensordot(differentiate(index.spline.knots.wide)[:, :, :3], pulled, 2)


class Reading(NamedTuple):
    """All that the kernel makes of some rows."""

    rows: int
    low: float
    high: float
    """The least and the greatest index."""
    spread: Spread
    sweep: Any

    def merge(self, later: Reading) -> Reading:
        span = min(self.low, later.low), max(self.high, later.high)
        sums = add(self.spread, later.spread), add(self.sweep, later.sweep)
        return Reading(self.rows + later.rows, *span, *sums)


class Reader:
    """Without hints it makes no sweep."""

    def __init__(self, index: SingleIndex, hints: Hints | None, family: Family = SQUARES) -> None:
        self._index, self._hints, knots = index, hints, index.spline.knots
        cubics = np.zeros((len(knots.origins) * (hints is not None), 3, 4))
        if hints is not None:
            cubics[:, 0] = index.spline.cubics
            cubics[:, 1] = hints.detail.on(knots).cubics if hints.detail else 0.0
            cubics[:, 2] = (index.steering or index.spline).cubics
        self._family = SQUARES if hints is None else family
        self._is_bent = hints is not None and hints.pressure is not None
        columns = index.scaling.centre, 1 / index.scaling.scale, index.slopes, len(index.normal)
        grid = knots.edges, knots.lookup, knots.cells_per_unit, knots.origins
        pressure = (hints and hints.pressure) or 0.0
        self._plain = kernels.Index(
            *columns, *grid, cubics, pressure / NORMAL_GROWTH, family.constants
        )

    def read(self, rows: Block) -> Reading:
        is_wide = rows.x.shape[1] > NARROW
        pieces = parts(len(rows), rows.x.shape[1] if is_wide else _VALUES_PER_ROW)
        return reduce(Reading.merge, map_in_order(lambda at: self._part(rows[at], is_wide), pieces))

    def _part(self, rows: Block, is_wide: bool) -> Reading:
        index, count, sweeps = self._index, rows.x.shape[1], self._hints is not None
        rows = rows.complete() if is_wide and sweeps else rows
        width = count + 3 + -(count + 3) % DOUBLES
        hessian, curving = (
            CrossProducts.of(size * (sweeps and not is_wide))
            for size in (count, len(index.normal) * self._is_bent)
        )
        tiles = kernels.Tiles(
            aligned_zeros((width, TILE)),
            aligned_zeros((TILE, width)),
            aligned_zeros((kernels.WORK_ROWS, TILE)),
            np.zeros(TILE, np.int64),
            hessian.tile[:-1],
            aligned_zeros(hessian.tile.shape),
        )
        sums = kernels.Sums(
            np.zeros(10),
            aligned_zeros((count + 2, 2 * DOUBLES)),
            aligned_zeros((len(self._plain.cubics) * kernels.POWERS, width)),
            hessian.lanes,
            curving.lanes,
            np.empty((3 * (sweeps and is_wide), len(rows))),
            np.zeros((len(self._plain.cubics), 4)),
        )
        used = kernels.sweep_for(type(self._family))(*rows.for_kernels(), self._plain, tiles, sums)

        first, second, low, high = sums.totals[:4].tolist()
        lanes = sums.spread.reshape(-1, 2, DOUBLES).sum(axis=2).T
        slopes = lanes[:, :count] * index.scaling.scale + lanes[:, [count]] * index.scaling.centre
        spread = Spread(
            np.array([lanes[0, -1], first, second / 2]), lanes[:, count], slopes[:, index.inside]
        )
        if not sweeps:
            return Reading(used, low, high, spread, None)
        matrices = (
            self._by_blas(rows, *sums.factors) if is_wide else (hessian.matrix(), curving.matrix())
        )
        pieces = sums.pieces.reshape(-1, kernels.POWERS, width)[:, :, : count + 3]
        bend = np.pad(matrices[1], (0, count - len(matrices[1]))) if self._is_bent else 0.0
        own = sums.mass, sums.totals[6:]
        if self._family.has_even_noise:
            own = pieces[:, :4, ONE], np.empty(0)
        sweep = Sweep(used, sums.totals[4:6], pieces, matrices[0], bend, *own)
        return Reading(used, low, high, spread, sweep)

    def _by_blas(
        self, rows: Block, slope: Floats, bend: Floats, weight: Floats
    ) -> tuple[Floats, Floats]:
        z = self._index.scaling.apply(rows.x)
        inside = z[self._index.inside]
        curving = (inside * bend) @ inside.T if self._is_bent else np.empty(0)
        inside *= slope
        return cross_products(z, rows.weight if self._family.has_even_noise else weight), curving
