"""Messy tables with a true single index, sampled and streamed. Writes the docs' table of them.

To look into a failure: `ROUTES["stream"](index_table(17, "logistic"))`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import streamsim
from streamsim.numerics.arrays import Floats

from .messy_tables import MessyTable, messy_table
from .trial import ROUTES
from .trial_runner import Runner

TABLES = 200
LIMIT = 5  # standard errors
USUAL_ROUTES = ("sampled", "stream")
MODELS = ("sim", "logistic", "poisson", "gamma")
_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "straight link": lambda u: u,
    "plateaus": lambda u: 2 * np.tanh(u),
    "cliff": lambda u: -4 * np.logaddexp(0, -3 * u),
    "symmetric link": lambda u: np.minimum(u * u, 4),
    "bump": lambda u: -u * u,
    "wiggle": lambda u: u + 0.5 * np.sin(3 * u),
}


class Outcome(NamedTuple):
    number: int
    model: str
    route: str
    problem: str | None
    miss: float = 0.0
    """The farthest coefficient from the truth, in its standard errors."""
    nulls: tuple[bool, ...] = ()
    """For each column with no part in the index, whether its effect is significant at 5%."""

    @property
    def is_wrong(self) -> bool:
        return self.problem is None and not self.miss <= LIMIT


def index_table(number: int, model: str) -> MessyTable:
    """A family's table has the columns and the index of sim's, and a response of its own."""
    table = messy_table(number, "sim")
    if model == "sim":
        return table
    random, frame = np.random.default_rng([number, MODELS.index(model)]), table.frame.copy()
    u, link = np.nan_to_num(frame["index"].to_numpy()), str(random.choice(list(_LINKS)))
    eta = np.clip(_LINKS[link](u / np.clip(u, -8, 8).std()), -30, 30 if model == "logistic" else 5)
    options, messes = table.options | {"model": model}, [link]
    is_rare, is_spread = random.random(2) < 0.3
    if model == "logistic":
        latent, share = eta + random.logistic(size=len(u)), 300 / len(u) if is_rare else 0.3
        y = 1.0 * (latent > np.quantile(latent, 1 - share))
    elif model == "poisson":
        frame["exposure"], options["exposure"] = random.uniform(0.1, 2, len(u)), "exposure"
        mean = np.exp(eta) * frame["exposure"].to_numpy() * random.gamma(1, 1, len(u)) ** is_spread
        y = 1.0 * random.poisson(mean * (300 / mean.sum() if is_rare else random.choice([1, 100])))
    else:
        y = np.exp(np.maximum(eta, -8)) * random.gamma(0.5 if is_spread else 5, 1, len(u))
    messes += ["rare events"] * int(is_rare and model != "gamma")
    messes += ["overdispersion"] * int(is_spread and model != "logistic")
    frame["y"] = y
    if "sorted rows" in table.messes:
        frame = frame.sort_values("y", kind="stable").reset_index(drop=True)
    options["formula"] = f"y ~ index({', '.join(options.pop('x'))})"
    del options["y"]
    of_columns = [mess for mess in table.messes if not mess.endswith((" y", "link", *_LINKS))]
    return MessyTable(number, frame, options, (*of_columns, *messes))


def true_slopes(table: MessyTable, columns: list[str]) -> tuple[Floats, Floats]:
    """Of the true index on these columns, at unit length; and which are 0."""
    rows = table.frame.dropna()
    dummies = pd.get_dummies(rows, prefix_sep="[").rename(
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


def try_table(
    number: int, routes: Iterable[str] = USUAL_ROUTES, model: str = "sim"
) -> list[Outcome]:
    table, outcomes = index_table(number, model), []
    for route in routes:
        try:
            with threadpool_limits(1):
                result = ROUTES[route](table)
        except streamsim.StreamsimError as error:
            outcomes.append(Outcome(number, model, route, f"error: {error}"))
            continue
        kept = np.isfinite(result.se)
        truth, is_null = true_slopes(table, np.array(result.columns)[kept].tolist())
        coef, se = result.coef[kept], result.se[kept] + 1e-9 * np.abs(truth)
        miss = min(np.abs((coef - sign * truth) / se).max() for sign in (1, -1))
        z = (result.effects[kept] / result.effects_se[kept])[is_null]
        outcomes.append(
            Outcome(number, model, route, result.problem, miss, tuple(np.abs(z) > 1.96))
        )
    return outcomes


def _summary(model: str, route: str, outcomes: list[Outcome]) -> list[object]:
    own = [one for one in outcomes if (one.model, one.route) == (model, route)]
    nulls = [each for one in own if one.problem is None for each in one.nulls]
    wrong, failed = sum(one.is_wrong for one in own), sum(bool(one.problem) for one in own)
    return [model, route, len(own), wrong, failed, f"{np.mean(nulls or [0]):.1%}"]


def main() -> None:
    """The other families take a quarter of the tables each."""
    runner, outcomes = Runner(__doc__, TABLES, ROUTES, USUAL_ROUTES), []
    numbers = runner.numbers
    for model in MODELS:
        runner.numbers = (
            numbers if model == "sim" or runner.shows_all else numbers[: len(numbers) // 4]
        )
        for found in runner.run(partial(try_table, routes=runner.routes, model=model)):
            outcomes += found
            for one in found:
                if one.problem or one.is_wrong or runner.shows_all:
                    messes = ", ".join(index_table(one.number, model).messes)
                    how = f"{one.miss:.3g} se {one.problem} [{messes}]"
                    print(one.number, model, one.route, how, flush=True)
    header = ["model", "route", "tables", "wrong and confident", "not converged"]
    lines = [_summary(model, route, outcomes) for model in MODELS for route in runner.routes]
    runner.report("index-trial", [*header, "null columns significant"], lines)


if __name__ == "__main__":
    main()
