"""Messy tables with classes through every route, against a plain in-memory fit.

To look into a failure:

    table = class_table(17)
    print(ClassJudge(table).compare(ROUTES["sampled"](table)))
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

import streamsim

from .messy_tables import MessyTable, messy_table
from .multinomial_reference import has_finite_classes, reference_classes
from .trial import (
    ROUTES,
    Judge,
    Verdict,
    judged,
    run_trial,
)
from .trial_runner import Runner

TABLES = 60


def class_table(number: int) -> MessyTable:
    """A single index's table. The classes depend on that index, and on the ranks of two columns."""
    table, random = messy_table(number, "sim"), np.random.default_rng([1, number])
    frame, messes = table.frame, [one for one in table.messes if not one.endswith(" y")]

    def has(mess: str, chance: float) -> bool:
        messes.extend([mess] * (found := bool(random.random() < chance)))
        return found

    count = int(random.integers(3, 4 if {"many columns", "many levels"} & {*messes} else 7))
    ranks = 3 * frame[["x0", "x1"]].rank(pct=True).fillna(0.5) - 1.5
    causes = np.c_[frame["index"].fillna(0) / frame["index"].std(), ranks]
    utility = causes @ random.normal(0, 0.6, (3, count)) + random.normal(0, 0.7, count)
    utility *= random.choice([5, 30]) if has("steep slopes", 0.15) else 1
    utility += random.gumbel(size=utility.shape)
    y = utility.argmax(axis=1)
    if has("rare class", 0.3):
        lead = utility[:, -1] - utility[:, :-1].max(axis=1)
        y = utility[:, :-1].argmax(axis=1)
        y[np.argsort(-lead)[: random.choice([8, 40, 300])]] = count - 1
    y = np.unique(y, return_inverse=True)[1]
    if random.random() < 0.85:
        _avoid_separation(frame, y, random)
    frame["y"] = np.where(frame["y"].isna(), np.nan, y)
    if "sorted rows" in messes and has("sorted by class", 0.5):
        frame = frame.sort_values("y", kind="stable", ignore_index=True)
    options = table.options | {"model": "multinomial"}
    options |= {"reference": f"y={y.max()}"} if has("last class as reference", 0.2) else {}
    options |= {size: options[size] * count // 3 for size in ("pilot", "size") if size in options}
    return MessyTable(number, frame.drop(columns="index"), options, tuple(messes))


def _avoid_separation(frame: pd.DataFrame, y: np.ndarray, random: np.random.Generator) -> None:
    """Gives each level a row of every class, or merges it if it has too few."""
    count = y.max() + 1
    for name in frame.columns.intersection(["g", "h", "flag"]):
        sizes = frame[name].value_counts()
        frame.loc[frame[name].isin(sizes.index[sizes < count]), name] = sizes.index[0]
        for level in sizes.index[sizes >= count]:
            rows = np.flatnonzero(frame[name] == level)
            if len(np.unique(y[rows])) < count:
                y[random.choice(rows, count, replace=False)] = range(count)


class ClassJudge(Judge):
    """Judges each class's line as the core trial judges a fit."""

    def __init__(self, table: MessyTable) -> None:
        super().__init__(table._replace(options=table.options | {"model": "linear"}))
        self._count, self._line = int(table.frame["y"].max()) + 1, 0
        self._codes, self._order = self._y.astype(np.int64), tuple(range(self._count))
        self.finite = has_finite_classes(self.matrix(self._basis(())), self._codes, self._count)

    def reference(self, names: tuple[str, ...], penalty: float = 0.0) -> pd.DataFrame:
        if (key := (names, self._order[0])) not in self._fits:
            y = np.argsort(self._order)[self._codes]
            self._fits[key] = reference_classes(self.matrix(names), y, self._count, self._weights)
        coef, se = (values[self._line] for values in self._fits[key][:2])
        return pd.DataFrame({"coef": coef, "se": se}, ["intercept", *names])

    def compare(self, result: streamsim.Result) -> pd.DataFrame:
        self._order, frames = tuple(result.classes or ()), []
        for line, name in enumerate(self._order[1:]):
            self._line = line
            own = {n: getattr(result, n)[line] for n in ("coef", "se", "intercept", "intercept_se")}
            frames.append(super().compare(replace(result, **own)).add_suffix(f" of {name}", axis=0))
        return pd.concat(frames)


def try_table(number: int, routes: Iterable[str] = tuple(ROUTES)) -> list[Verdict]:
    return judged(class_table(number), ClassJudge, routes)


def main() -> None:
    run_trial(Runner(__doc__, TABLES, ROUTES), "classes-trial", try_table)


if __name__ == "__main__":
    main()
