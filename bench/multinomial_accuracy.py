"""Multinomial fits: their distance from the exact fit, and how often their intervals cover."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

import streamsim

from .multinomial import simulated, true_lines
from .pages import publish, table

_OPTIONS: dict[str, Any] = {"model": "multinomial", "threads": 1}
_OF_FLIGHTS = "log(distance) + dep_delay + arr_delay + hour + month"


def distance(fit: streamsim.Result, exact: streamsim.Result) -> float:
    """The mean squared gap, along the axes of the exact fit's covariance."""
    kept = np.isfinite(se := exact.se.ravel())
    gap = ((fit.coef - exact.coef).ravel() / se)[kept]
    correlation = (exact.covariance / se / se[:, None])[np.ix_(kept, kept)]
    return float(gap @ np.linalg.solve(correlation, gap) / len(gap))


def _tables(folder: Path) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """A stored table's classes are the fifths of its response, and the top 1% if it counts."""
    for classes, columns, rows in ((5, 12, 2_000_000), (3, 40, 500_000), (20, 5, 500_000)):
        x, y = simulated(true_lines(classes, columns), rows, 0)
        yield "simulated", x, {"y": y}
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            x, y = file["X"][()], file["y"][()]
        edges = np.unique(
            np.quantile(y, [0.2, 0.4, 0.6, 0.8, 0.99][: 5 - bool((y % 1).any() or y.min())])
        )
        if len(y) > 100_000:  # a smaller one is fitted whole
            yield path.stem, x, {"y": np.searchsorted(edges, y)}
    if (path := folder / "flights.csv.zip").exists():
        flights = pd.read_csv(path)
        yield "flights' origin", flights, {"formula": f"origin ~ {_OF_FLIGHTS}"}
        yield "flights' carrier", flights, {"formula": f"carrier ~ {_OF_FLIGHTS}"}


def distances(folder: Path, seeds: int) -> str:
    lines = []
    for name, data, options in _tables(folder):
        exact = streamsim.fit(data, exact=True, seed=0, **_OPTIONS, **options)
        line = [name, f"{exact.rows:,} × {len(exact.columns)}", len(exact.classes or ())]
        if exact.converged:
            fits = [streamsim.fit(data, seed=1 + s, **_OPTIONS, **options) for s in range(seeds)]
            worst = max(distance(fit, exact) if fit.converged else np.inf for fit in fits)
            se = max(np.nanmax(np.abs(fit.se / exact.se - 1)) for fit in fits)
            line += [f"{worst:.1g}", f"{se:.1%}", max(fit.checks for fit in fits)]
        lines.append(
            line
            if exact.converged
            else [
                *line,
                "separated" * ("separation" in (exact.problem or "")) or exact.problem,
                "",
                "",
            ]
        )
        print(lines[-1], flush=True)
    return table(["table", "size", "classes", "worst distance", "worst se", "checks"], lines)


def coverage(repeats: int) -> str:
    """Of the true slopes, on tables of 30,000 rows and samples of 3,000."""
    lines, hits = true_lines(4, 5), dict[str, list[Any]]()
    for seed in range(repeats):
        x, y = simulated(lines, 30_000, seed)
        options = _OPTIONS | {"reference": "y=0", "pilot": 1500, "size": 3000, "seed": seed}
        fits = {
            "default": streamsim.fit(x, y, **options),
            "`--quick`": streamsim.fit(x, y, quick=True, **options),
            "stream": streamsim.StreamSampler(**options).update(x, y).result(),
            "labels": streamsim.fit(x, labels=y.take, **options),
        }
        for route, fit in fits.items():
            hits.setdefault(route, []).append(np.abs(fit.coef - lines[1:, :-1]) < 1.96 * fit.se)
    return table(
        ["route", "95% intervals cover"], [[k, f"{np.mean(v):.1%}"] for k, v in hits.items()]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the real tables")
    parser.add_argument("--seeds", type=int, default=3, help="for each distance")
    parser.add_argument("--repeats", type=int, default=200, help="for the coverage")
    given = parser.parse_args()
    if given.seeds:
        publish("classes-distance", distances(given.folder, given.seeds))
    if given.repeats:
        publish("classes-coverage", coverage(given.repeats))


if __name__ == "__main__":
    main()
