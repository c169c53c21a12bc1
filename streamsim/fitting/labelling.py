"""Choosing rows to label, and fitting the labels that come back."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from streamsim.design.parts import check_stores
from streamsim.files.cells import as_text
from streamsim.files.labels import COLUMNS, Label, LabelSheet, read_label_sheet, sheet_columns
from streamsim.files.writers import write_label_sheet
from streamsim.fitting.conclusion import Conclusion
from streamsim.fitting.evidence import Provenance, gather
from streamsim.fitting.pilot import uniform_sample
from streamsim.fitting.response_free import combine, conclude_labelled, draw_response_free
from streamsim.fitting.sheet_checks import check_kept, check_weights, kept_columns
from streamsim.interface.errors import DataError, StreamsimError, naming
from streamsim.models.model import Model
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Bools, Floats, Ints
from streamsim.passes.job import Job
from streamsim.passes.sums import FoldMoments, Variation
from streamsim.sampling.sample import Sample
from streamsim.tables.columns.cells import label_of, parse_number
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

    def labelled(self, y: Any) -> Picks:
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
    weights: list[tuple[str, Floats]]
    """Each list's name, and 1/probability of its complete rows, labelled or not."""

    def applied_to(self, model: Model) -> Model:
        schema = replace(model.schema, response="y", response_levels=self.levels)
        return replace(model, schema=schema)

    def check_drawn_from(self, complete: int) -> None:
        for name, weight in self.weights:
            check_weights(name, weight, complete, len(self.asked) - len(weight))

    @property
    def unlabelled(self) -> int:
        return len(self.asked) - sum(map(len, self.lists))


def set_kept_aside(tables: Sequence[tuple[str, Table]], labels: Sequence[Any]) -> None:
    """A column that `select` kept, such as an ID, must agree, and is no default predictor."""
    for number, item in enumerate(labels, 1):
        if isinstance(item, Picks):
            has_kept = bool(item.kept)
        else:
            has_kept = os.path.isfile(item) and len(sheet_columns(item)) > len(COLUMNS)
        if not has_kept:
            continue
        sheet = _sheet(item, number, range(sys.maxsize))
        check_kept(sheet.name, sheet.row, sheet.kept, tables)
        for (_, table), heading in product(tables, sheet.kept):
            for column in kept_columns(table, heading):
                column.note = column.note or "kept by select; name it in -x to use it"


def pick_rows(job: Job, model: Model, labels: Sequence[Any], size: int) -> Picks:
    """Uniformly at first; given labels, where more of them would help the model most."""
    if labels:
        known = read_labels(job, model, labels)
        model = known.applied_to(model)
        sample, _ = draw_response_free(job, model, _enough(known, model), known.asked, size)
        known.check_drawn_from(job.tally.used)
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
    sample, varies = _enough(known, model), _varying_columns(job, model)
    known.check_drawn_from(job.tally.used)
    provenance = Provenance.of(
        job,
        pilot_rows=len(known.lists[0]),
        rows_unlabelled=known.unlabelled,
        rounds=len(known.lists) - 1,
    )
    sheets = tuple(Path(item) for item in labels if not isinstance(item, Picks))
    model = known.applied_to(model)
    with job.timed("fit"):
        evidence = gather(model, sample, job.tally, provenance, varies=varies)
        return conclude_labelled(model, evidence.noting(inputs=provenance.inputs + sheets))


def _varying_columns(job: Job, model: Model) -> Bools:
    if not job.layout:
        return job.run("pilot", Variation.of(len(model.columns))).varies
    from streamsim.passes.short_matrix import plain_moments

    folds = job.run("pilot", FoldMoments(model, partial(plain_moments, job.layout))).folds
    return reduce(Moments.merge, folds).scaling().varies


def read_labels(job: Job, model: Model, labels: Sequence[Any]) -> Labelled:
    sheets = [_sheet(item, number, job.rows) for number, item in enumerate(labels, 1)]
    sheets = [s._replace(label=_without(s.label, model.schema.missing)) for s in sheets]
    sheets.sort(
        key=lambda sheet: np.ptp(sheet.probability) > 0 if len(sheet.row) else True
    )  # the pilot first
    if model.schema.classes:
        for sheet in (s for s in sheets if {np.inf, -np.inf} & {*s.label}):
            raise StreamsimError(f"{sheet.name}: a label is not finite")
        spelled = ([None if v is None else label_of(v) for v in s.label] for s in sheets)
        sheets = [s._replace(label=[*own]) for s, own in zip(sheets, spelled, strict=True)]
    text = {
        label.casefold(): label for s in sheets[::-1] for label in s.label if isinstance(label, str)
    }
    numbers = any(isinstance(label, float) for sheet in sheets for label in sheet.label)
    levels = tuple(text[key] for key in sorted(text)) if text and not numbers else None
    if levels and model.schema.classes:  # the reference comes first
        counts = Counter(text[v.casefold()] for s in sheets for v in s.label if isinstance(v, str))
        census = replace(
            job.source.census, schema=replace(model.schema, response="y", response_levels=())
        )
        levels = census.counted({"y": counts}, {}).classes()
    given: dict[int, tuple[float, str]] = {}
    lists, weights = [], []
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
        rows, has_label = job.local.read(sheet.row), np.isfinite(y)
        complete = rows.is_complete()
        weights.append((sheet.name, 1 / sheet.probability[complete]))
        if (usable := complete & has_label).any():
            # Blanks are taken to be left at random, so the labelled rows stand in for them.
            probability = sheet.probability[usable] * has_label.sum() / len(y)
            lists.append(Sample.included_with(replace(rows, y=y)[usable], probability))
    asked = np.unique(np.concatenate([sheet.row for sheet in sheets]))
    return Labelled(lists, asked, levels, weights)


def _without(labels: list[Label], sentinels: Sequence[str]) -> list[Label]:
    """Labels are alike in any case, and may have been float32."""
    numbers = [number for number in map(parse_number, sentinels) if number is not None]
    with np.errstate(over="ignore"):
        gone = {*numbers, *np.array(numbers, np.float32).tolist()}
    gone |= {word.strip().casefold() for word in sentinels}
    return [None if (v.casefold() if isinstance(v, str) else v) in gone else v for v in labels]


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
    order, kept = np.argsort(item.row), {}
    label = [None if v == "" or v != v else v for v in _labels_in(item.y)[order].tolist()]
    for heading, values in item.kept.items():
        heading = heading.strip().casefold()
        kept[heading + "_" * (heading in COLUMNS)] = as_text(values[order])
    return LabelSheet(name, item.row[order], item.probability[order], label, order + 1, kept)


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
