"""Messy tables through every route, against a plain in-memory fit. Writes the docs' trial table.

To look into a failure:

    table = messy_table(17)  # .frame, .options, .messes
    result = ROUTES["sampled"](table)
    print(Judge(table).compare(result))
"""

import tempfile
from collections.abc import Callable, Iterable
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import streamsim
from streamsim.numerics.arrays import Floats

from .messy_tables import MessyTable, messy_table
from .reference_fit import Reference, Undecided, has_finite_fit, independent_columns, reference_fit
from .trial_runner import Runner

TABLES = 1500
CHECKED = ("whole", "sampled", "exact", "stored")
# In standard errors:
CHECKED_LIMIT, UNCHECKED_LIMIT, NEEDED_COLUMN = 1, 6, 6


def _fit(table: MessyTable, **options: Any) -> streamsim.Result:
    return streamsim.fit(table.frame, **table.options | options)


def _streamed(table: MessyTable, workers: int) -> streamsim.Result:
    samplers = [streamsim.StreamSampler(**table.options) for _ in range(workers)]
    edges = np.linspace(0, len(table.frame), workers + 1).astype(int)
    for sampler, first, last in zip(samplers, edges, edges[1:], strict=False):
        for start in range(first, last, 20_000):
            sampler.update(table.frame[start : min(start + 20_000, last)])
    return reduce(streamsim.StreamSampler.merge, samplers).result()


def _stored(table: MessyTable) -> streamsim.Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sample.h5"
        streamsim.sample(table.frame, out=path, **table.options)
        return streamsim.fit(path, threads=1)


ROUTES: dict[str, Callable[[MessyTable], streamsim.Result]] = {
    "whole": lambda table: _fit(table, size=len(table.frame)),
    "sampled": _fit,
    "quick": partial(_fit, quick=True),
    "exact": partial(_fit, exact=True),
    "stream": partial(_streamed, workers=1),
    "merged": partial(_streamed, workers=3),
    "stored": _stored,
}


class Verdict(NamedTuple):
    """`outcome` is right, wrong (and confident), unconverged, error, no fit (and none exists),
    or undecided (the reference failed)."""

    number: int
    model: str
    messes: tuple[str, ...]
    route: str
    outcome: str
    detail: str = ""
    finite: bool = False
    close_errors: tuple[bool, ...] = ()  # for each coefficient, whether its se is within 5%

    def __str__(self) -> str:
        what = f"{self.number} {self.model} {self.route}: {self.outcome.upper()}"
        return f"{what} {' '.join(self.detail.split())[:160]} [{', '.join(self.messes)}]"

    @property
    def failed(self) -> bool:
        return self.outcome not in ("right", "no fit")

    @property
    def missed_a_fit(self) -> bool:
        return self.finite and self.outcome in ("unconverged", "error")


class Judge:
    """The reference fits of one table, in whichever columns a result chose."""

    def __init__(self, table: MessyTable) -> None:
        rows, self._model = table.frame.dropna(), table.model
        self._columns: dict[str, Floats] = {}
        for name in table.options["x"]:
            if isinstance(rows[name].dtype, pd.CategoricalDtype):
                for level in rows[name].cat.categories:
                    self._columns[f"{name}[{level}]"] = (rows[name] == level).to_numpy(float)
            else:
                self._columns[name] = rows[name].to_numpy()
        ones = np.ones(len(rows))
        self._y, self._weights = rows["y"].to_numpy(), np.asarray(rows.get("weights", ones))
        self._own = {"shape": table.options.get("power")}
        if "trials" in rows:
            self._own["trials"] = rows["trials"].to_numpy()
            self._y = self._y / self._own["trials"]
        self._offset = np.log(np.asarray(rows.get("exposure", ones)))
        self._bases: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._fits: dict[tuple[tuple[str, ...], float], Reference] = {}
        self.finite = has_finite_fit(self._model, self.matrix(self._basis(())), self._y)

    def matrix(self, names: Iterable[str]) -> Floats:
        return np.array([self._columns[name] for name in names]).reshape(-1, len(self._y)).T

    def _basis(self, first: tuple[str, ...]) -> tuple[str, ...]:
        """Columns that span the table's, with a preference for `first`."""
        if first not in self._bases:
            names = [*first, *(name for name in self._columns if name not in first)]
            self._bases[first] = tuple(names[j] for j in independent_columns(self.matrix(names)))
        return self._bases[first]

    def reference(self, names: tuple[str, ...], penalty: float = 0.0) -> pd.DataFrame:
        if (names, penalty) not in self._fits:
            rows = self.matrix(names), self._y, self._weights, self._offset
            self._fits[names, penalty] = reference_fit(self._model, *rows, penalty, **self._own)
        fit = self._fits[names, penalty]
        return pd.DataFrame({"coef": fit.coef, "se": fit.se}, ["intercept", *names])

    def compare(self, result: streamsim.Result) -> pd.DataFrame:
        """Each coefficient beside the reference's, which is fitted to the columns that were kept.

        `miss` is in the result's standard errors. For a column that was left out, though the kept
        ones do not span it, `needed` is its |z| in the reference with all columns.
        """
        ours = pd.DataFrame(
            {
                "coef": np.r_[result.intercept, result.coef],
                "se": np.r_[result.intercept_se, result.se],
            },
            ["intercept", *result.columns],
        )
        ours = ours[ours.se.notna() | (ours.coef != 0) | (ours.index == "intercept")]
        kept, penalty = tuple(ours.index[1:]), result.lambda_ or 0.0
        basis = self._basis(kept)
        fitted = kept if penalty else tuple(name for name in kept if name in basis)
        both = ours.join(self.reference(fitted, penalty).add_prefix("reference_"))
        gap = (both.coef - both.reference_coef.fillna(0)).abs()
        both["miss"], both["needed"] = (gap / both.se).fillna(np.inf), 0.0
        if lost := [name for name in basis if name not in kept]:
            full = self.reference((*fitted, *lost), penalty).loc[lost]
            both = pd.concat([both, (full.coef / full.se).abs().to_frame("needed")])
        return both

    def outcome(self, result: streamsim.Result, limit: float) -> tuple[str, str, tuple[bool, ...]]:
        if not result.converged:
            return "unconverged" if self.finite else "no fit", result.problem or "", ()
        if not self.finite:
            return "wrong", "converged, but no finite fit exists", ()
        both = self.compare(result)
        close = tuple((both.se / both.reference_se - 1)[both.miss.notna()].abs() <= 0.05)
        if both.needed.max() > NEEDED_COLUMN:
            return "wrong", f"left out {both.needed.idxmax()}, |z| {both.needed.max():.3g}", close
        detail = f"{both.miss.idxmax()} is {both.miss.max():.3g} se off"
        if checks := result.checks:
            detail += f" after {checks} checks"
        return "wrong" if both.miss.max() > limit else "right", detail, close


def try_table(number: int, routes: Iterable[str] = tuple(ROUTES)) -> list[Verdict]:
    return judged(messy_table(number), Judge, routes)


def judged(table: MessyTable, judging: type[Judge], routes: Iterable[str]) -> list[Verdict]:
    verdicts, verdict = [], partial(Verdict, table.number, table.model, table.messes)
    with threadpool_limits(1):
        try:
            judge = judging(table)
            for route in routes:
                try:
                    result = ROUTES[route](table)
                except Exception as error:
                    detail = f"{type(error).__name__}: {error}"
                    verdicts.append(verdict(route, "error", detail, judge.finite))
                    continue
                limit = CHECKED_LIMIT if route in CHECKED else UNCHECKED_LIMIT
                outcome, detail, close = judge.outcome(result, limit)
                verdicts.append(verdict(route, outcome, detail, judge.finite, close))
        except (Undecided, np.linalg.LinAlgError) as error:
            verdicts.append(verdict("reference", "undecided", str(error)))
    return verdicts


def _summary(route: str, verdicts: list[Verdict]) -> list[object]:
    own = [verdict for verdict in verdicts if verdict.route == route]
    outcomes = [verdict.outcome for verdict in own]
    close = [each for verdict in own for each in verdict.close_errors]
    return [
        route,
        f"{len(own):,}",
        f"{sum(verdict.finite for verdict in own):,}",
        *map(outcomes.count, ("wrong", "unconverged", "error")),
        f"{np.mean(close):.1%}" if close and route in CHECKED else "",
    ]


def run_trial(runner: Runner, name: str, attempt: Callable[..., list[Verdict]]) -> None:
    verdicts: list[Verdict] = []
    for found in runner.run(partial(attempt, routes=runner.routes)):
        verdicts += found
        for verdict in found:
            if verdict.failed or runner.shows_all:
                print(verdict, flush=True)
    header = ["route", "tables", "with a finite fit", "wrong and confident"]
    header += ["finite, but not converged", "errors", "standard errors within 5%"]
    runner.report(name, header, [_summary(route, verdicts) for route in runner.routes])


def main() -> None:
    run_trial(Runner(__doc__, TABLES, ROUTES), "trial", try_table)


if __name__ == "__main__":
    main()
