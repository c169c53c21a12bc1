"""Messy tables under a lasso or an elastic net, against a plain fit. Writes the docs' table.

To look into a failure: `ROUTES["sampled"](lasso_table(17))`.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import streamsim

from . import pages
from .lasso_reference import Gap, Problem, Yardstick
from .messy_tables import MessyTable, messy_table
from .reference_fit import Undecided
from .trial import CHECKED_LIMIT
from .trial import ROUTES as _ROUTES
from .trial_runner import Runner

TABLES = 200
MODELS = ("linear", "logistic", "poisson", "gamma")
# Without sizes, a table with many levels is summed, and a small one is fitted whole.
ROUTES = {
    "default": lambda table: streamsim.fit(
        table.frame, **table.options | {"pilot": None, "size": None}
    ),
    **{name: _ROUTES[name] for name in ("sampled", "exact", "stored")},
}


class Outcome(NamedTuple):
    number: int
    route: str
    problem: str | None
    gap: Gap = Gap(0.0, 0.0, [])
    strength: float = 0.0
    checks: int = 0

    @property
    def is_wrong(self) -> bool:
        return not self.problem and (
            not self.gap.worst <= CHECKED_LIMIT or bool(self.gap.mispicked)
        )


def lasso_table(number: int) -> MessyTable:
    """Half have an elastic net. A third are given a λ, up to four decades below the largest."""
    model, random = MODELS[number % len(MODELS)], np.random.default_rng([number, 1])
    table = messy_table(number, model)
    options = {"model": "lasso" if model == "linear" else model}
    options["l1_ratio"] = ratio = random.choice([1, 1, 0.5, 0.1])
    if random.random() < 1 / 3:
        problem = _problem(table, model, [name for name in table.options["x"] if len(name) > 1])
        y, weights = problem.y, problem.weights / problem.weights.sum()
        score = y / (weights @ y) - 1 if model == "gamma" else y - weights @ y
        top = np.abs(weights * score @ problem.standardised()[0]).max() / ratio
        options["lambda_"] = top * 10 ** random.uniform(-4, 0)
    return table._replace(options=table.options | options)


def _problem(table: MessyTable, model: str, columns: list[str]) -> Problem:
    rows = table.frame.dropna()
    x = pd.get_dummies(rows[table.options["x"]], prefix_sep="[").rename(
        columns=lambda name: name + "]" * ("[" in name)
    )
    ones = np.ones(len(rows))
    return Problem(
        model,
        x[columns].to_numpy(float),
        rows["y"].to_numpy(),
        np.asarray(rows.get("weights", ones)),
        np.log(np.asarray(rows.get("exposure", ones))),
    )


def try_table(number: int, routes: Iterable[str] = tuple(ROUTES)) -> list[Outcome]:
    table, model, outcomes, yardsticks = lasso_table(number), MODELS[number % len(MODELS)], [], {}
    for route in routes:
        try:
            with threadpool_limits(1):
                result = ROUTES[route](table)
                if (key := tuple(result.columns)) not in yardsticks:
                    yardsticks[key] = Yardstick(_problem(table, model, result.columns))
                found = result.intercept, result.coef, result.lambda_, result.l1_ratio
                gap = yardsticks[key].gap(*found)
            outcomes.append(Outcome(number, route, result.problem, gap, found[2], result.checks))
        except streamsim.StreamsimError as error:
            outcomes.append(Outcome(number, route, f"error: {error}"))
        except (Undecided, np.linalg.LinAlgError) as error:
            outcomes.append(Outcome(number, route, f"undecided: {error}"))
    return outcomes


def _summary(route: str, outcomes: list[Outcome]) -> list[object]:
    exact = {one.number: one.strength for one in outcomes if one.route == "exact"}
    own = [one for one in outcomes if one.route == route]
    fitted = [one for one in own if not one.problem]
    undecided = sum((one.problem or "").startswith("undecided") for one in own)
    return [
        route,
        len(own) - undecided,
        sum(one.is_wrong for one in own),
        len(own) - len(fitted) - undecided,
        pages.figure(max((one.gap.distance for one in fitted), default=0.0)),
        sum(one.strength != (exact.get(one.number) or one.strength) for one in fitted),
    ]


def main() -> None:
    runner, outcomes = Runner(__doc__, TABLES, ROUTES), []
    for found in runner.run(partial(try_table, routes=runner.routes)):
        outcomes += found
        is_odd = runner.shows_all or len({one.strength for one in found}) > 1
        if is_odd or any(one.problem or one.is_wrong or one.gap.distance > 0.02 for one in found):
            table = lasso_table(found[0].number)
            print(table.model, table.options["l1_ratio"], *table.messes, sep=", ")
            print(*found, sep="\n", flush=True)
    header = ["route", "tables", "wrong and confident", "not converged, or an error"]
    header += ["largest distance", "another λ than `--exact`"]
    runner.report("lasso-trial", header, [_summary(route, outcomes) for route in runner.routes])


if __name__ == "__main__":
    main()
