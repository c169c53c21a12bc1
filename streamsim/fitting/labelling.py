"""Choosing rows to label, and fitting the labels that come back."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.design.parts import check_stores
from streamsim.files.labels import COLUMNS, LabelSheet, read_label_sheet, sheet_columns
from streamsim.files.writers import write_label_sheet
from streamsim.fitting.conclusion import Conclusion
from streamsim.fitting.evidence import Provenance, gather
from streamsim.fitting.pilot import uniform_sample
from streamsim.fitting.response_free import combine, conclude_labelled, draw_response_free
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.models.model import Model
from streamsim.numerics.arrays import Floats, Ints
from streamsim.passes.job import Job
from streamsim.passes.sums import Variation
from streamsim.sampling.sample import Sample
from streamsim.tables.columns.cells import parse_number
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.table import Table
from streamsim.tables.columns.workspace import Workspace
from streamsim.tables.inputs import vector_column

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
        values = _labels_in(y(self.row) if callable(y) else y)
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


def set_kept_aside(tables: Sequence[tuple[str, Table]], labels: Sequence[Any]) -> None:
    """A column that `select` kept, such as an ID, is no default predictor later either."""
    kept = {name.casefold() for item in labels if isinstance(item, Picks) for name in item.kept}
    for path in (item for item in labels if not isinstance(item, Picks) and os.path.isfile(item)):
        kept |= set(sheet_columns(path)) - set(COLUMNS)
    for _, table in tables:
        for column in table.columns:
            if kept & {
                (name := column.name.strip().casefold()),
                f"{name}_",
                f"'{name}",
            }:  # as escaped
                column.note = column.note or "kept by select; name it in -x to use it"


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


def fit_labels(job: Job, model: Model, labels: Sequence[Any]) -> Conclusion:
    known = read_labels(job, model, labels)
    sample, varies = (
        _enough(known, model),
        job.run("pilot", Variation.of(len(model.columns))).varies,
    )
    provenance = Provenance.of(
        job,
        pilot_rows=len(known.lists[0]),
        rows_unlabelled=known.unlabelled,
        rounds=len(known.lists) - 1,
    )
    sheets = tuple(Path(item) for item in labels if not isinstance(item, Picks))
    model = replace(model, schema=replace(model.schema, response="y", response_levels=known.levels))
    with job.timed("fit"):
        evidence = gather(model, sample, job.tally, provenance, varies=varies)
        return conclude_labelled(model, evidence.noting(inputs=provenance.inputs + sheets))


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
            rows = job.local.read(sheet.row[order])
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
        if levels is None or not model.family.takes_text:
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
    count, needed = sum(map(len, known.lists)), model.least_rows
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
    label = [None if v == "" or v != v else v for v in _labels_in(item.y).tolist()]
    return LabelSheet(name, item.row, item.probability, label, np.arange(1, len(item) + 1))


def _labels_in(values: Any) -> np.ndarray:
    """Floats with NaN for no label, or text with "" for none."""
    with naming("the labels"), Workspace() as workspace:
        column = vector_column("y", values)
        check_stores([column], range(column.store.rows), (), workspace)
        if column.kind in ("time", "unreadable"):
            raise DataError("they are neither numbers nor text")
        cells = Reading(workspace, needs_of([column]), slice(0, column.store.rows)).cells(column)
        if cells.labels is None:
            return cells.numbers()
        numbers = [parse_number(label) for label in cells.labels]
        if column.kind == "category" and None not in numbers:
            return np.array([*numbers, np.nan])[cells.values]
        return cells.own_type()
