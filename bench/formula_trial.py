"""The messy-table trial with a formula for each table, judged on columns that pandas computes."""

import argparse
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import streamsim

from .messy_tables import MessyTable, messy_table
from .reference_fit import Undecided
from .smooth_reference import compare
from .trial import CHECKED, CHECKED_LIMIT, ROUTES, UNCHECKED_LIMIT, Judge, Verdict

Columns = dict[str, pd.Series]
_SMOOTH_DISTANCE = 0.02
_TRANSFORMS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "log1p(abs({}))": lambda x: np.log1p(x.abs()),
    "log({})": lambda x: np.log(x.where(x > 0)),
    "sqrt(abs({}))": lambda x: np.sqrt(x.abs()),
    "clip({}, -1, 1)": lambda x: x.clip(-1, 1),
    "I({} > 0.5)": lambda x: (x > 0.5).astype(float).where(x.notna()),
    "I({}^2)": lambda x: x**2,
}


def _summed(table: MessyTable) -> streamsim.Result:
    """Without sizes, which would ask for a sample."""
    return streamsim.fit(table.frame, **table.options | {"pilot": None, "size": None})


_SMOOTH_ROUTES = ROUTES | {"summed": _summed}


def _polynomial(x: pd.Series, degree: int) -> Columns:
    known = x.dropna()
    q, r = np.linalg.qr(np.vander(known - known.median(), degree + 1, increasing=True))
    q *= np.sign(np.diag(r))
    names = {f"poly({x.name}, {degree})[{j}]": j for j in range(1, degree + 1)}
    return {name: pd.Series(q[:, j], known.index) for name, j in names.items()}


def with_formula(table: MessyTable) -> tuple[MessyTable, MessyTable]:
    """The table with a formula, and the same model with its columns written out."""
    random, frame, options = np.random.default_rng([1, table.number]), table.frame, table.options
    terms: dict[str, Columns] = {}
    for name in options["x"]:
        x, choice = frame[name], random.random() if name in ("x0", "x1", "x2") else 1
        if choice < 0.25 and x.nunique() > 3:
            degree = int(random.integers(2, 4))
            terms[f"poly({name}, {degree})"] = _polynomial(x, degree)
        elif choice < 0.7:
            form = random.choice(list(_TRANSFORMS))
            if (values := _TRANSFORMS[form](x)).notna().mean() > 0.3:
                terms[form.format(name)] = {form.format(name): values}
        else:
            terms[name] = {name: x}
    first, second = [*terms, None][:2]
    if "g" in terms and first != "g" and random.random() < 0.5:
        levels = frame.g.value_counts().sort_index()
        others = levels.drop(levels.idxmax()).index
        pairs = product(terms[first].items(), others)
        terms[f"g:{first}"] = {f"g[{g}]:{n}": x * (frame.g == g) for (n, x), g in pairs}
    elif second and not {first, second} & {"g", "h"}:
        pairs = product(terms[second].items(), terms[first].items())
        terms[f"{first}:{second}"] = {f"{a}:{b}": x * z for (b, z), (a, x) in pairs}
    columns = {name: x for term in terms.values() for name, x in term.items()}
    roles = frame[[role for role in ("y", "weights", "exposure") if role in frame]]
    plain = table._replace(frame=roles.assign(**columns), options=options | {"x": list(columns)})
    asked = {"x": None, "formula": f"y ~ {' + '.join(terms)}"}
    if "exposure" in options and random.random() < 0.5:
        asked |= {"formula": f"{asked['formula']} + offset(log(exposure))", "exposure": None}
    return table._replace(options=options | asked), plain


def try_formula(number: int) -> list[Verdict]:
    (table, plain), verdicts = with_formula(messy_table(number)), []
    with threadpool_limits(1):
        try:
            judge = Judge(plain)
            for route, fit in ROUTES.items():
                try:
                    result = fit(table)
                except Exception as error:
                    found = "error", f"{type(error).__name__}: {error}"
                else:
                    limit = CHECKED_LIMIT if route in CHECKED else UNCHECKED_LIMIT
                    found = judge.outcome(result, limit)[:2]
                verdicts.append((route, *found, judge.finite))
        except (Undecided, np.linalg.LinAlgError) as error:
            verdicts.append(("reference", "undecided", str(error)))
    return [Verdict(number, table.model, table.messes, *verdict) for verdict in verdicts]


def try_smooths(number: int) -> list[Verdict]:
    """With smooths of up to two columns. Samplers that merge need their knots' range."""
    table, verdicts = messy_table(number), []
    rows, names = table.frame.dropna(), table.options["x"]
    smooth = [name for name in ("x0", "x1") if name in names and rows[name].nunique() > 3]
    model, others = table.model.replace("ridge", "linear"), [n for n in names if n not in smooth]
    columns = pd.get_dummies(rows[others]).to_numpy(float) if others else np.empty((len(rows), 0))
    with threadpool_limits(1):
        for route, fit in _SMOOTH_ROUTES.items() if smooth else ():
            ranges = [f", range={rows[name].quantile([0.01, 0.99]).tolist()}" for name in smooth]
            terms = [
                f"s({n}, k=10{r * (route == 'merged')})"
                for n, r in zip(smooth, ranges, strict=True)
            ]
            asked = {"x": None, "formula": f"y ~ {' + '.join(terms + others)}", "model": model}
            try:
                result = fit(table._replace(options=table.options | asked))
            except Exception as error:
                verdicts.append((route, "error", f"{type(error).__name__}: {error}"))
                continue
            if not result.converged:
                verdicts.append((route, "unconverged", result.problem or ""))
                continue
            try:
                distance = compare(result, rows, columns).distance
            except np.linalg.LinAlgError as error:
                verdicts.append((route, "undecided", str(error)))
                continue
            limit = _SMOOTH_DISTANCE + (route not in (*CHECKED, "summed")) * UNCHECKED_LIMIT * (
                1 + result.distance
            )
            verdicts.append(
                (route, "right" if distance <= limit else "wrong", f"at {distance:.2g}")
            )
    return [Verdict(number, model, table.messes, *verdict) for verdict in verdicts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=200)
    parser.add_argument("--smooths", action="store_true", help="in place of the transforms")
    given, verdicts = parser.parse_args(), []
    for number in range(given.count):
        verdicts += (found := (try_smooths if given.smooths else try_formula)(number))
        for verdict in filter(lambda one: one.failed, found):
            print(verdict, flush=True)
    outcomes = pd.DataFrame(verdicts)
    print(pd.crosstab(outcomes.route, outcomes.outcome))


if __name__ == "__main__":
    main()
