"""Messy tables with a true single index, sampled and streamed. Writes the docs' table of them.

To look into a failure: `ROUTES["stream"](messy_table(17, "sim"))`.
"""

import argparse
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import streamsim
from streamsim.numerics.arrays import Floats
from streamsim.system.limits import core_count

from . import pages
from .messy_tables import MessyTable, messy_table
from .trial import ROUTES

TABLES = 200
LIMIT = 5  # standard errors
USUAL_ROUTES = ("sampled", "stream")


class Outcome(NamedTuple):
    number: int
    route: str
    problem: str | None
    miss: float = 0.0
    """The farthest coefficient from the truth, in its standard errors."""
    nulls: tuple[bool, ...] = ()
    """For each column with no part in the index, whether its effect is significant at 5%."""

    @property
    def is_wrong(self) -> bool:
        return self.problem is None and not self.miss <= LIMIT


def true_slopes(table: MessyTable, columns: list[str]) -> tuple[Floats, Floats]:
    """Of the true index on these columns, at unit length; and which are 0."""
    rows = table.frame.dropna()
    dummies = pd.get_dummies(rows[table.options["x"]], prefix_sep="[").rename(
        columns=lambda name: name + "]" * ("[" in name)
    )
    x, u = dummies[columns].to_numpy(float), rows["index"].to_numpy()
    # Values that were spoiled in the recording are in no row's index.
    spread = np.ptp(np.quantile(x, [0.01, 0.99], axis=0), axis=0)
    is_usual = ((np.abs(x - np.median(x, axis=0)) <= 50 * spread) | (spread == 0)).all(axis=1)
    x, u = x[is_usual] - x[is_usual].mean(axis=0), u[is_usual]
    scale = np.where(x.any(axis=0), x.std(axis=0), 1.0)
    slopes = np.linalg.lstsq(x / scale, u - u.mean(), rcond=1e-13)[0]
    is_null = np.abs(slopes) < 1e-6 * u.std()
    slopes = slopes * ~is_null / scale
    return slopes / np.linalg.norm(slopes), is_null


def try_table(number: int, routes: Iterable[str] = USUAL_ROUTES) -> list[Outcome]:
    table, outcomes = messy_table(number, "sim"), []
    for route in routes:
        try:
            with threadpool_limits(1):
                result = ROUTES[route](table)
        except streamsim.StreamsimError as error:
            outcomes.append(Outcome(number, route, f"error: {error}"))
            continue
        kept = np.isfinite(result.se)
        truth, is_null = true_slopes(table, np.array(result.columns)[kept].tolist())
        coef, se = result.coef[kept], result.se[kept] + 1e-9 * np.abs(truth)
        miss = min(np.abs((coef - sign * truth) / se).max() for sign in (1, -1))
        z = (result.effects[kept] / result.effects_se[kept])[is_null]
        outcomes.append(Outcome(number, route, result.problem, miss, tuple(np.abs(z) > 1.96)))
    return outcomes


def _summary(route: str, outcomes: list[Outcome]) -> list[object]:
    own = [one for one in outcomes if one.route == route]
    nulls = [each for one in own if one.problem is None for each in one.nulls]
    wrong, failed = sum(one.is_wrong for one in own), sum(bool(one.problem) for one in own)
    return [route, len(own), wrong, failed, f"{np.mean(nulls or [0]):.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", nargs="?", type=int, default=TABLES)
    parser.add_argument("--only", nargs="+", type=int, metavar="NUMBER")
    parser.add_argument("--routes", nargs="+", choices=ROUTES, default=list(USUAL_ROUTES))
    arguments = parser.parse_args()
    numbers, outcomes = arguments.only or range(arguments.count), []
    with ProcessPoolExecutor(core_count()) as pool:
        for found in pool.map(partial(try_table, routes=arguments.routes), numbers):
            outcomes += found
            for one in found:
                if one.problem or one.is_wrong or arguments.only:
                    messes = ", ".join(messy_table(one.number, "sim").messes)
                    print(
                        one.number,
                        one.route,
                        f"{one.miss:.3g} se",
                        one.problem,
                        f"[{messes}]",
                        flush=True,
                    )
    header = ["route", "tables", "wrong and confident", "not converged", "null columns significant"]
    text = pages.table(header, [_summary(route, outcomes) for route in arguments.routes])
    if numbers == range(TABLES) and arguments.routes == list(USUAL_ROUTES):
        pages.publish("index-trial", text)
    else:
        print(f"\n{text}")


if __name__ == "__main__":
    main()
