"""Choosing rows to label, and fitting the labels that come back."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.files.labels import LabelSheet, read_label_sheet
from streamsim.files.writers import write_label_sheet
from streamsim.fitting.estimate import Estimate
from streamsim.fitting.pilot import uniform_sample
from streamsim.fitting.response_free import combine, draw_response_free, estimate_labelled
from streamsim.interface.errors import DataError, StreamsimError
from streamsim.models.model import Model
from streamsim.numerics.arrays import Floats, Ints
from streamsim.passes.job import Job
from streamsim.passes.passes import ReservoirPass
from streamsim.sampling.sample import Sample

Measure = Callable[[Ints], Any]
"""Given row numbers, returns their labels."""


@dataclass(frozen=True, eq=False)
class Picks:
    """Rows to label. Fill in `y`, or use `labelled`, and pass it back as `labels=`."""

    row: Ints
    probability: Floats
    y: np.ndarray
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    seed: int | None = None
    inputs: tuple[Path, ...] = ()

    def __len__(self) -> int:
        return len(self.row)

    def labelled(self, y: Any) -> "Picks":
        """With these labels, or those that a function of the row numbers gives. NaN is no label."""
        values = np.asarray(y(self.row) if callable(y) else y).ravel()
        if len(values) != len(self):
            raise StreamsimError(f"{len(values):,} labels were given for {len(self):,} rows")
        return replace(self, y=values)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """A CSV with an empty y column."""
        write_label_sheet(path, self.row, self.probability, self.kept, self.inputs, force)


@dataclass(frozen=True)
class Labelled:
    lists: list[Sample]
    asked: Ints
    levels: tuple[str, ...] | None
    """Of labels that are text."""

    @property
    def unlabelled(self) -> int:
        return len(self.asked) - sum(map(len, self.lists))


def pick_rows(job: Job, model: Model, labels: Sequence[Any], size: int) -> Picks:
    """Uniformly at first; given labels, where more of them would help the model most."""
    if labels:
        known = read_labels(job, model, labels)
        sample, _ = draw_response_free(job, model, _enough(known, model), known.asked, size)
    else:
        sample = uniform_sample(job, size)
    if len(sample) < size:
        raise DataError(
            f"{size:,} rows were asked for, but only {len(sample):,} complete ones are left"
        )
    row = sample.rows.row
    return Picks(
        row,
        1 / sample.weight,
        np.full(size, np.nan),
        job.source.kept(row),
        job.seed,
        job.source.paths,
    )


def fit_labels(job: Job, model: Model, labels: Sequence[Any]) -> tuple[Estimate, Labelled]:
    known = read_labels(job, model, labels)
    tally = job.run(ReservoirPass(np.uint64(0), 0)).tally
    with job.timed("fit"):
        found = estimate_labelled(model, _enough(known, model), tally)
    facts = {
        "pilot_rows": len(known.lists[0]),
        "rows_unlabelled": known.unlabelled,
        "rounds": len(known.lists) - 1,
    }
    return replace(found, facts=found.facts | facts), known


def read_labels(job: Job, model: Model, labels: Sequence[Any]) -> Labelled:
    sheets = [_sheet(item, number, job.rows) for number, item in enumerate(labels, 1)]
    sheets.sort(
        key=lambda sheet: np.ptp(sheet.probability) > 0 if len(sheet.row) else True
    )  # the pilot first
    text = {
        label.casefold(): label for s in sheets[::-1] for label in s.label if isinstance(label, str)
    }
    numbers = any(isinstance(label, float) for sheet in sheets for label in sheet.label)
    levels = tuple(text[key] for key in sorted(text)) if text and not numbers else None
    given: dict[int, tuple[float, str]] = {}
    lists = []
    for sheet in sheets:
        y = np.full(len(sheet.row), np.nan)
        for i in np.argsort(sheet.line):
            row, label, place = (
                int(sheet.row[i]),
                sheet.label[i],
                f"{sheet.name}, line {sheet.line[i]}",
            )
            if label is None:
                continue
            value, model = _value(label, levels, model, place)
            if given.setdefault(row, (value, place))[0] != value:
                raise StreamsimError(f"{place}: row {row} has a different label in {given[row][1]}")
            y[i] = value if given[row][1] is place else np.nan  # a repeated row counts once
        order = np.argsort(sheet.row)
        order = order[np.isfinite(y[order])]
        if len(order):
            rows = job.source.read(sheet.row[order])
            usable = rows.is_complete()
            # Blanks are taken to be left at random, so the labelled rows stand in for them.
            probability = sheet.probability[order][usable] * len(order) / len(y)
            lists.append(Sample.included_with(replace(rows, y=y[order])[usable], probability))
    asked = np.unique(np.concatenate([sheet.row for sheet in sheets]))
    return Labelled([one for one in lists if len(one)], asked, levels)


def _value(
    label: str | float, levels: tuple[str, ...] | None, model: Model, place: str
) -> tuple[float, Model]:
    if isinstance(label, str):
        if levels is None or not model.takes_text:
            raise StreamsimError(f'{place}: the label "{label}" is not a number')
        value = float([level.casefold() for level in levels].index(label.casefold()))
    else:
        value = label
    try:
        if not np.isfinite(value):
            raise DataError(f"the label {value} is not finite")
        return value, model.having_seen(np.array([value]))
    except DataError as error:
        cause = (
            f"a logistic response has two values, but this has {', '.join(levels)}"
            if levels
            else error
        )
        raise StreamsimError(f"{place}: {cause}") from None


def _enough(known: Labelled, model: Model) -> Sample:
    count, needed = sum(map(len, known.lists)), len(model.columns) + model.spare_rows
    if count < needed:
        raise DataError(
            f"too few labels: {count} of the {len(known.asked):,} listed rows have one, and "
            f"{len(model.columns)} predictors need {needed}. Fill in the y column"
        )
    return combine(known.lists)


def _sheet(item: Any, number: int, rows: range) -> LabelSheet:
    if not isinstance(item, Picks):
        return read_label_sheet(item, rows)
    name = f"list {number} of the labels"
    for row in item.row[(item.row < rows.start) | (item.row >= rows.stop)][:1]:
        raise StreamsimError(f"{name}: row {row} is outside the table")
    label = [
        v if v is None or isinstance(v, str) else None if v != v else float(v)
        for v in item.y.tolist()
    ]
    return LabelSheet(name, item.row, item.probability, label, np.arange(1, len(item) + 1))
