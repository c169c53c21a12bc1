"""What the kernels of the passes share: a fit as plain arrays, and a tile of rows under it."""

import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from streamsim.compiled.kernel import Kernel
from streamsim.compiled.primitives import DOUBLES
from streamsim.compiled.routine import step
from streamsim.compiled.signature import IntVector, Matrix, SingleMatrix, Vector
from streamsim.models.catalogue import family_named
from streamsim.models.families.family import Family
from streamsim.models.families.gaussian import Gaussian
from streamsim.models.fit import Fit
from streamsim.models.kernels import add_products, load_rows, locate
from streamsim.numerics.arrays import Floats, Ints, aligned_zeros
from streamsim.numerics.kernels import TILE

# Warm-up compiles other families' kernels only when asked, so that it does not grow with them.
_WARMED = ("gaussian", "binomial", "poisson", "gamma")
_FAMILY_STEPS = ("is_valid", "counted", "mean", "deviance", "derivatives")
# A kernel is compiled for each family, with its steps under these names.
is_valid, counted, mean, deviance, derivatives = (getattr(Gaussian, n) for n in _FAMILY_STEPS)


class Link(NamedTuple):
    """A fit as plain arrays. Its first `index_columns` columns go through piecewise cubics."""

    centre: Vector
    factor: Vector
    slopes: Vector
    constants: Vector
    """The family's: this record stands in for it in its steps."""
    intercept: float = 0.0
    index_columns: int = 0
    edges: Vector = np.zeros(0)
    lookup: IntVector = np.zeros(0, np.int64)
    cells_per_unit: float = 0.0
    origins: Vector = np.zeros(0)
    cubics: Matrix = np.zeros((0, 4))

    @staticmethod
    def of(fit: Fit) -> Link:
        predictor, scaling = fit.predictor, fit.predictor.scaling
        shared = scaling.centre, 1 / scaling.scale, predictor.slopes, fit.family.constants
        return contiguous(Link(*shared, **predictor.scan_fields()))


def contiguous(fields: Any) -> Any:
    return fields._make(np.array(f, order="C") if isinstance(f, np.ndarray) else f for f in fields)


_own = threading.local()
# The rows of `Scratch.work`.
U, VALUE, SLOPE, INFORMATION, SCORE, WEIGHT, PULL, INDEX_PULL, UNIT, SPARE = range(10)


class Scratch(NamedTuple):
    """A tile's rows run across each of these, but for `sums`, which has lanes."""

    z: Matrix
    work: Matrix
    sums: Matrix
    piece: IntVector
    features: SingleMatrix
    rotated: SingleMatrix

    @staticmethod
    def of(columns: int, axes: int = 0) -> Scratch:
        """This thread's, kept from block to block."""
        if getattr(_own, "shape", None) != (columns, axes):
            _own.shape, _own.scratch = (columns, axes), Scratch._new(columns, axes)
        scratch: Scratch = _own.scratch
        return scratch

    @staticmethod
    def _new(columns: int, axes: int) -> Scratch:
        return Scratch(
            aligned_zeros((columns + 1, TILE)),
            aligned_zeros((SPARE + 1, TILE)),
            aligned_zeros((columns + 1, 3 * DOUBLES)),
            np.zeros(TILE, np.int64),
            aligned_zeros((columns + 1, TILE), np.float32),
            aligned_zeros((axes + 2, TILE), np.float32),
        )


@step
def add_cubics(link: Link, u: Floats, piece: Ints, value: Floats, slope: Floats) -> None:
    """Also turns u into its distance from its piece's origin."""
    edges, lookup, origins, cubics = link.edges, link.lookup, link.origins, link.cubics
    grid_start, per_unit = origins[0], link.cells_per_unit
    for i in range(TILE):
        piece[i] = locate(u[i], edges, lookup, grid_start, per_unit)
        at = np.uint64(piece[i])
        t = u[i] - origins[at]
        c1, c2, c3 = cubics[at, 1], cubics[at, 2], cubics[at, 3]
        value[i] += cubics[at, 0] + t * (c1 + t * (c2 + t * c3))
        slope[i] = c1 + t * (2 * c2 + 3 * t * c3)
        u[i] = t


@step
def load_tile(
    x: Floats,
    y: Floats,
    offset: Floats,
    weight: Floats,
    link: Link,
    scratch: Scratch,
    start: int,
    is_blind: bool,
) -> int:
    """Fills z, u, the linear value, y and the weight; all 0 for a row that is not complete."""
    columns, inside, count = x.shape[1], link.index_columns, min(TILE, len(x) - start)
    z, work = scratch.z, scratch.work
    u, value, e, own_weight = work[U], work[VALUE], work[SCORE], work[WEIGHT]
    load_rows(x, start, count, link.centre, link.factor, z, 0)
    for i in range(TILE):
        work[U, i], work[VALUE, i] = 0.0, link.intercept
        work[WEIGHT, i], work[SCORE, i] = 1.0, np.nan
    for i in range(count):
        response = y[np.uint64(start + i)]
        is_usable = (abs(response) < np.inf) & (is_blind | is_valid(link, response))
        e[i] = counted(link, response) if is_usable else np.nan
    for i in range(count if len(offset) else 0):
        value[i] += offset[np.uint64(start + i)]
    for i in range(count if len(weight) else 0):
        own_weight[i] = weight[np.uint64(start + i)]
    add_products(link.slopes, z, 0, inside, work, U)
    add_products(link.slopes, z, inside, columns, work, VALUE)

    # A NaN or an infinity in any column reaches u or the value, even through a slope of 0.
    spoiled = 0
    for i in range(TILE):
        spoiled += not abs(u[i] + value[i] + e[i] + own_weight[i]) < np.inf
    for i in range(TILE if spoiled else 0):
        if not abs(u[i] + value[i] + e[i] + own_weight[i]) < np.inf:
            u[i], value[i], e[i], own_weight[i] = 0.0, 0.0, 0.0, 0.0
            z[:columns, i] = 0.0
    return TILE - spoiled


@step
def add_piece_moments(scratch: Scratch, piece_moments: Floats) -> None:
    for i in range(TILE):
        at, t, term = np.uint64(scratch.piece[i]), scratch.work[U, i], scratch.work[PULL, i]
        piece_moments[at, 0] += term
        piece_moments[at, 1] += term * t
        piece_moments[at, 2] += term * t * t
        piece_moments[at, 3] += term * t * t * t


@cache
def for_family(template: Kernel, family: type[Family]) -> Kernel:
    called = template.routine.called_names()
    return template.specialised(**{n: getattr(family, n) for n in _FAMILY_STEPS if n in called})


def for_every_family(template: Kernel) -> list[Kernel]:
    return [for_family(template, family_named(name)) for name in _WARMED]
