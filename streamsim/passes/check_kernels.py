"""The check pass's kernel: a fit's gradient, its deviance and two diagonals, with no norms."""

from streamsim.compiled.kernel import Kernel, kernel
from streamsim.compiled.primitives import DOUBLES, get, put
from streamsim.compiled.routine import step
from streamsim.compiled.signature import Matrix, StridedMatrix, Vector
from streamsim.numerics.kernels import TILE
from streamsim.passes.tile_kernels import (
    INDEX_PULL,
    INFORMATION,
    PULL,
    SCORE,
    SLOPE,
    SPARE,
    UNIT,
    VALUE,
    WEIGHT,
    Link,
    Scratch,
    U,
    add_cubics,
    add_piece_moments,
    derivatives,
    deviance,
    for_every_family,
    load_tile,
    mean,
)

# The rows of `Scratch.work` that the scan uses for other things.
_CURVATURE, _E, _LOSS = UNIT, INDEX_PULL, SPARE


@step
def _sum_column(scratch: Scratch, j: int, is_inside: bool) -> None:
    """Adds to the gradient, and to the diagonals of the Hessian and of the sandwich's middle."""
    z, work, sums = scratch.z, scratch.work, scratch.sums
    gradient, hessian, middle = get(sums, j, 0), get(sums, j, DOUBLES), get(sums, j, 2 * DOUBLES)
    for i in range(0, TILE, DOUBLES):
        value = get(z, j, i) * get(work, SLOPE, i) if is_inside else get(z, j, i)
        pull = value * get(work, PULL, i)
        gradient += pull
        hessian += value * value * get(work, _CURVATURE, i)
        middle += pull * pull
    put(sums, j, 0, gradient)
    put(sums, j, DOUBLES, hessian)
    put(sums, j, 2 * DOUBLES, middle)


@kernel
def measure(
    x: StridedMatrix,
    y: Vector,
    offset: Vector,
    weight: Vector,
    link: Link,
    scratch: Scratch,
    totals: Vector,
    sums: Matrix,
    piece_moments: Matrix,
) -> int:
    """Returns the number of complete rows; the others add to no sum.

    `totals` gets the numbers of `Totals`, from `weight` to `pearson`, and `sums` those of
    `_sum_column`.
    """
    columns, inside, work = x.shape[1], link.index_columns, scratch.work
    value, response, own_weight, pull = work[VALUE], work[SCORE], work[WEIGHT], work[PULL]
    curvature, information, score, loss = work[_CURVATURE], work[INFORMATION], work[_E], work[_LOSS]
    scratch.z[columns], scratch.sums[:] = 1.0, 0.0

    complete = 0
    for start in range(0, len(x), TILE):
        complete += load_tile(x, y, offset, weight, link, scratch, start, False)
        if inside:
            add_cubics(link, work[U], scratch.piece, value, work[SLOPE])
        for i in range(TILE):
            mu = mean(link, value[i])
            loss[i] = deviance(link, response[i], value[i], mu)
            score[i], curvature[i], information[i] = derivatives(link, response[i], value[i], mu)
        total = losses = squares = rounding = informations = pearson = 0.0
        for i in range(TILE):
            w = own_weight[i]
            e, v = (score[i], information[i]) if w else (0.0, 0.0)
            pull[i], curvature[i] = w * e, w * curvature[i] if w else 0.0
            total += w
            losses += w * loss[i] if w else 0.0
            squares += w * e * e
            rounding += w * (v * value[i]) ** 2
            informations += w * v
            pearson += w * e * e / max(v, 1e-100)
        for at, amount in enumerate((total, losses, squares, rounding, informations, pearson)):
            totals[at] += amount
        if inside:
            add_piece_moments(scratch, piece_moments)
        for j in range(columns + 1):
            _sum_column(scratch, j, j < inside)

    for j in range(columns + 1):
        for lane in range(3 * DOUBLES):
            sums[lane // DOUBLES, j] += scratch.sums[j, lane]
    return complete


def variants() -> list[Kernel]:
    return for_every_family(measure)
