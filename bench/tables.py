"""The tables that the accuracy benchmarks fit, in memory."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

import streamsim
from streamsim.api.simulation import DEFAULT_COLUMNS, DESIGNS, Design, blocks, counts
from streamsim.numerics.arrays import Floats, Ints
from streamsim.system.limits import core_count

REGRESSIONS = ("electric", "flights", "sgemm", "diamonds", "news", "supercon_part")
GLMS = {"skin": "logistic", "adult": "logistic", "fremtpl2": "poisson"}


def _heavy_tailed(random: np.random.Generator, rows: int, columns: int) -> Floats:
    x = DESIGNS["ridge"].predictors(random, rows, columns)
    return x / np.sqrt(random.chisquare(3, (rows, 1)) / 3)


def _unequal(design: Design) -> Design:
    """With noise that grows with the index."""
    return design._replace(
        response=lambda random, u: design.response(random, u) + u * random.standard_normal(len(u))
    )


def _claims(random: np.random.Generator, log_mean: Floats) -> Floats:
    """A Poisson number of exponential amounts: power 1.5 and dispersion 8, so most are 0."""
    root = np.exp(log_mean / 2)
    return random.gamma(random.poisson(root / 4), 4 * root)


def _spread(random: np.random.Generator, log_mean: Floats) -> Floats:
    return counts(random, log_mean + np.log(random.gamma(2, 0.5, len(log_mean))))


ALL_DESIGNS = DESIGNS | {
    "t3": Design("ridge", _heavy_tailed, lambda random, u: u + random.standard_t(3, len(u)), None),
    "t3 predictors": Design(
        "ridge", _heavy_tailed, lambda random, u: u + random.standard_normal(len(u)), None
    ),
    "square": DESIGNS["d1"]._replace(
        response=lambda random, u: u * u + random.standard_normal(len(u))
    ),
    "gamma": DESIGNS["poisson"]._replace(
        model="gamma", response=lambda random, u: np.exp(u) * random.gamma(2, 0.5, len(u))
    ),
    "tweedie": DESIGNS["poisson"]._replace(model="tweedie", response=_claims),
    "negative binomial": DESIGNS["poisson"]._replace(model="negative-binomial", response=_spread),
    "probit": DESIGNS["logistic"]._replace(
        model="probit", response=lambda random, u: 1.0 * (random.standard_normal(len(u)) < u)
    ),
    "proportions": DESIGNS["logistic"]._replace(
        response=lambda random, u: random.binomial(10, 1 / (1 + np.exp(-u))) / 10
    ),
    "0.1% events": DESIGNS["logistic"]._replace(intercept=-8.2),
    "0.01% events": DESIGNS["logistic"]._replace(intercept=-10.5),
    "ridge, unequal variances": _unequal(DESIGNS["ridge"]),
    "d4, unequal variances": _unequal(DESIGNS["d4"]),
    "poisson, overdispersed": DESIGNS["poisson"]._replace(response=_spread),
}


class Table(NamedTuple):
    x: Floats
    y: Floats
    offset: Floats | None = None

    def fit(self, **options: Any) -> streamsim.Result:
        options.setdefault("threads", 1)
        return streamsim.fit(self.x, self.y, offset=self.offset, **options)

    def take(self, rows: Ints | slice) -> Table:
        return Table(self.x[rows], self.y[rows], None if self.offset is None else self.offset[rows])

    def sorted(self) -> Table:
        return self.take(np.argsort(self.y, kind="stable"))


def simulated(design: str, rows: int, seed: int = 0, columns: int = DEFAULT_COLUMNS) -> Table:
    x, y, done = np.empty((rows, columns)), np.empty(rows), 0
    for more_x, more_y in blocks(ALL_DESIGNS[design], rows, seed, columns):
        x[done : done + len(more_y)], y[done : done + len(more_y)] = more_x, more_y
        done += len(more_y)
    return Table(x, y)


@contextlib.contextmanager
def simulated_file(folder: Path, design: str, rows: int, columns: int = 12) -> Iterator[Path]:
    path = folder / "table.h5"
    streamsim.simulate(path, design, rows, seed=7, columns=columns)
    os.sync()  # or the disk would still be writing during the first run
    yield path
    path.unlink()


def real(folder: Path, name: str) -> Table:
    with h5py.File(folder / f"{name}.h5") as file:
        x, y = file["X"][()], file["y"][()].astype(float)
        has_offset = file["X"].attrs["columns"][0] == "log_Exposure"
    return Table(x[:, 1:], y, x[:, 0].copy()) if has_offset else Table(x, y)


def on_all_cores[Item](work: Callable[[Item], Any], items: Iterable[Item]) -> list[Any]:
    with ProcessPoolExecutor(core_count()) as pool:
        return list(pool.map(work, items))


def run_sections(description: str | None, sections: dict[str, Callable[[Path], None]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of real tables")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    for name in arguments.only:
        sections[name](arguments.data)
