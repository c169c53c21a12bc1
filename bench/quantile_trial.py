"""Messy tables' quantiles, against an exact solver. Writes the docs' table of them.

To look into a failure: `table = quantile_table(17)`, and `ROUTES["sampled"](table)`.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import streamsim

from .messy_tables import MessyTable, messy_table
from .quantile_reference import exact_change, pinball
from .reference_fit import Undecided
from .trial import ROUTES, Judge
from .trial_runner import Runner

TABLES = 200
LIMIT, EXACT_EXCESS = 3, 1e-6  # in standard errors, and as a share of the loss
TAUS = (0.5, 0.95, 0.5, 0.1, 0.75, 0.995, 0.01)
USED_ROUTES = ("sampled", "exact")


class Outcome(NamedTuple):
    number: int
    route: str
    problem: str | None
    miss: float = 0.0
    """The farthest coefficient from the exact one, in its standard errors."""
    excess: float = 0.0
    """Of the loss, as a share."""

    @property
    def is_wrong(self) -> bool:
        is_inexact = self.route == "exact" and self.excess > EXACT_EXCESS
        return self.problem is None and (is_inexact or not self.miss <= LIMIT)


def quantile_table(number: int) -> MessyTable:
    """Some responses are mostly one value, or have few. Half the tables get the default sizes."""
    table, random = messy_table(number, "linear"), np.random.default_rng([number, 1])
    y, messes = table.frame["y"], table.messes
    if (chance := random.random()) < 0.15:
        table.frame["y"] = (y - y.quantile(random.choice([0.3, 0.7, 0.98]))).clip(lower=0)
        messes += ("mostly zeros",)
    elif chance < 0.3:
        table.frame["y"] = np.ceil(y.rank(pct=True) * random.choice([2, 5, 20]))
        messes += ("few values",)
    options = table.options | {"model": "quantile", "tau": TAUS[number % len(TAUS)]}
    if number % 2:
        options |= {"pilot": None, "size": None}
    return table._replace(options=options, messes=messes)


def judged(table: MessyTable, result: streamsim.Result) -> tuple[float, float]:
    """An outcome's `miss` and `excess`. A column that was wrongly left out misses by any amount."""
    judge, rows = (
        Judge(table._replace(options=table.options | {"model": "linear"})),
        table.frame.dropna(),
    )
    kept = np.isfinite(result.se)
    names = tuple(np.array(result.columns)[kept].tolist())
    if len(judge._basis(names)) > len(names):
        return np.inf, 0.0
    residual = rows["y"].to_numpy() - result.predict(rows)
    weights, tau = np.asarray(rows.get("weights", np.ones(len(rows)))), table.options["tau"]
    change, gain = exact_change(judge.matrix(names), residual, weights, tau)
    miss = np.abs(change) / np.append(result.intercept_se, result.se[kept])
    return float(miss.max()), gain / pinball(residual, weights, tau)


def try_table(number: int) -> list[Outcome]:
    table, outcomes = quantile_table(number), []
    for route in USED_ROUTES:
        try:
            with threadpool_limits(1):
                result = ROUTES[route](table)
                outcomes.append(Outcome(number, route, result.problem, *judged(table, result)))
        except (streamsim.StreamsimError, Undecided) as error:
            outcomes.append(Outcome(number, route, f"{type(error).__name__}: {error}"))
    return outcomes


def _summary(route: str, outcomes: list[Outcome]) -> list[object]:
    own = [one for one in outcomes if one.route == route]
    wrong, failed = sum(one.is_wrong for one in own), sum(bool(one.problem) for one in own)
    excess = max((one.excess for one in own if not one.problem), default=0.0)
    return [route, len(own), wrong, failed, f"{excess:.0e}"]


def main() -> None:
    runner, outcomes = Runner(__doc__, TABLES, USED_ROUTES), []
    for found in runner.run(try_table):
        outcomes += found
        for one in found:
            if one.problem or one.is_wrong or runner.shows_all:
                table = quantile_table(one.number)
                how = f"{one.miss:.3g} se, loss {one.excess:.1e}, tau {table.options['tau']}"
                print(*one[:2], how, one.problem, f"[{', '.join(table.messes)}]", flush=True)
    header = ["route", "tables", "wrong and confident", "not converged", "largest excess loss"]
    runner.report("quantile-trial", header, [_summary(route, outcomes) for route in runner.routes])


if __name__ == "__main__":
    main()
