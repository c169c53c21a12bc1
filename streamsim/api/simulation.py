"""Simulated tables with known coefficients, among them the thesis's designs."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamsim.files.hdf5_file import NewHdf5File
from streamsim.files.kinds import Kind
from streamsim.files.outputs import check_output, output
from streamsim.interface.errors import StreamsimError, suggestion
from streamsim.interface.progress import Progress, silent
from streamsim.numerics.arrays import Floats
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.limits import core_count
from streamsim.system.threads import map_in_order, use_threads

Random = np.random.Generator

DEFAULT_COLUMNS = 12
_FORMAT = "streamsim-simulation"
_BLOCK_VALUES = 400_000
_MOST_COLUMNS = 2_000


def _normal(random: Random, rows: int, columns: int) -> Floats:
    """Σⱼₖ = 0.5^|j − k|."""
    x = random.standard_normal((columns, rows))
    for j in range(1, columns):
        x[j] = 0.5 * x[j - 1] + np.sqrt(0.75) * x[j]
    return np.ascontiguousarray(x.T)


def _mixture(random: Random, rows: int, columns: int) -> Floats:
    return _normal(random, rows, columns) * np.where(random.random((rows, 1)) < 0.2, np.sqrt(10), 1)


def _student(random: Random, rows: int, columns: int) -> Floats:
    return _normal(random, rows, columns) / np.sqrt(random.chisquare(8, (rows, 1)) / 8)


def _partly_binary(random: Random, rows: int, columns: int) -> Floats:
    x = _normal(random, rows, columns)
    x[:, :3] = (random.random((rows, 3)) < [0.4, 0.6, 0.8])[:, :columns]
    return x


def _noisy(link: Callable[[Floats], Floats], spread: float) -> Callable[[Random, Floats], Floats]:
    return lambda random, u: link(u) + spread * random.standard_normal(len(u))


def _events(random: Random, u: Floats) -> Floats:
    return (random.logistic(size=len(u)) < u).astype(float)


def counts(random: Random, u: Floats) -> Floats:
    return random.poisson(np.exp(u)).astype(float)


class Design(NamedTuple):
    model: str
    predictors: Callable[[Random, int, int], Floats]
    response: Callable[[Random, Floats], Floats]
    """Given the linear predictor."""
    length: float | None = 1.0
    """Of the coefficients; None leaves (1, .001, .001, …) as it is."""
    intercept: float = 0.0

    def coefficients(self, columns: int = DEFAULT_COLUMNS) -> Floats:
        pattern = np.resize([1.0, 0.001, 0.001], columns)
        return pattern if self.length is None else self.length * pattern / np.linalg.norm(pattern)


_steep = _noisy(lambda u: u * u * np.exp(u), 1.0)
DESIGNS = {
    "d1": Design("sim", _normal, _steep),
    "d2": Design("sim", _mixture, _steep),
    "d3": Design("sim", _student, _steep),
    "d4": Design("sim", _partly_binary, _noisy(lambda u: u * u * u + 5 * np.sin(u), 0.1)),
    "sine": Design("sim", _normal, _noisy(lambda u: np.sin(2 * u), 0.5)),
    "ridge": Design("ridge", _normal, _noisy(lambda u: u, np.sqrt(0.1)), length=None),
    "logistic": Design("logistic", _normal, _events, 1.5, -0.5),
    "poisson": Design("poisson", _normal, counts, 0.5, 0.5),
}


def blocks(
    design: Design, rows: int, seed: int, columns: int = DEFAULT_COLUMNS
) -> Iterator[tuple[Floats, Floats]]:
    """X and y, a block at a time; each block has random numbers of its own."""
    length, beta = _BLOCK_VALUES // columns, design.coefficients(columns)

    def block(start: int) -> tuple[Floats, Floats]:
        random = np.random.default_rng([seed, start])
        x = design.predictors(random, min(length, rows - start), columns)
        return x, design.response(random, x @ beta + design.intercept)

    return map_in_order(block, range(0, rows, length))


@kept_interrupts()
def simulate(
    out: str | os.PathLike[str],
    design: str = "d1",
    rows: int = 100_000,
    seed: int = 0,
    columns: int = DEFAULT_COLUMNS,
    progress: Progress = silent,
    *,
    force: bool = False,
) -> Floats:
    """Write /X and /y to an HDF5 file, and return the true coefficients, which it also holds."""
    if design not in DESIGNS:
        raise StreamsimError(
            f'there is no design "{design}".{suggestion(design, DESIGNS)} '
            f"The designs are {', '.join(DESIGNS)}"
        )
    if rows < 1 or seed < 0 or not 1 <= columns <= _MOST_COLUMNS:
        raise StreamsimError(
            f"rows must be at least 1, the seed at least 0, and columns 1 to {_MOST_COLUMNS}"
        )
    chosen, done = DESIGNS[design], 0
    check_output(out, Kind.SIMULATION, force=force)
    size = 8 * rows * (columns + 1)
    if size > shutil.disk_usage(Path(out).resolve().parent).free:
        raise StreamsimError(f"{out}: the table would take {size / 1e9:,.1f} GB, more than is free")
    with (
        output(out, Kind.SIMULATION, force=force) as draft,
        NewHdf5File(draft) as file,
        use_threads(core_count()),
    ):
        with file.changing():
            file.attrs.update(design=design, seed=seed, task=chosen.model, format=_FORMAT)
            file.attrs.update(intercept=chosen.intercept, coef=chosen.coefficients(columns))
            x_out = file.create_dataset("X", (rows, columns), "f8")
            y_out = file.create_dataset("y", (rows,), "f8")
            x_out.attrs["columns"] = [f"x{j}" for j in range(columns)]
        for x, y in blocks(chosen, rows, seed, columns):
            with file.changing():
                x_out[done : done + len(y)], y_out[done : done + len(y)] = x, y
            done += len(y)
            progress("simulate", done, rows)
    return chosen.coefficients(columns)
