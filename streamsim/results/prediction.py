"""Predictions for the rows of any source, a block at a time."""

import contextlib
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamsim.files.kinds import Kind
from streamsim.files.writers import table_writer
from streamsim.interface.errors import StreamsimError, naming
from streamsim.interface.notices import warn_of
from streamsim.interface.options import Method, Resources, Selection, split_arrays, split_options
from streamsim.models.classes.predictor import Lines
from streamsim.models.families.family import Errors
from streamsim.models.linear.predictor import Linear
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add, parts
from streamsim.passes.job import Setting
from streamsim.passes.plan import Span, plan_prediction
from streamsim.results.class_columns import class_columns, class_errors
from streamsim.results.estimates import Estimates, normal_quantile, standard_errors
from streamsim.results.short_line import ShortLine
from streamsim.sources.batches import as_one_row, is_flat
from streamsim.sources.source import LocalSource, open_source
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.threads import map_in_order, use_threads

_FINDS_ROWS = {
    "y",
    "x",
    "drop",
    "offset",
    "exposure",
    "keep",
    "table",
    "rows_axis",
    "rows",
    "missing",
}
_FITTING_ONLY = dict.fromkeys((vars(Method()) | vars(Selection())).keys() - _FINDS_ROWS)
# In standard deviations of a column: more than rounding, and far less than a level's 0 or 1.
_OFF_THE_ROWS = 0.01


@dataclass
class Outcome:
    rows: int = 0
    unpredicted: int = 0
    in_empty_cells: int = 0
    errors: Errors = field(default_factory=Errors)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)

    def merge(self, other: Outcome) -> None:
        self.rows += other.rows
        self.unpredicted += other.unpredicted
        self.in_empty_cells += other.in_empty_cells
        self.errors = add(self.errors, other.errors)
        for column, levels in other.unseen.items():
            self.unseen.setdefault(column, Counter()).update(levels)

    def quality(self, result: Estimates) -> dict[str, float]:
        return result.fitted.fit.family.quality(self.errors) if self.errors.rows else {}

    def unseen_notes(self) -> list[str]:
        empty = (
            f"{self.in_empty_cells:,} rows have no prediction, for an unseen combination in an "
            "interaction"
        )
        return [empty] * bool(self.in_empty_cells) + [
            f'{levels.total():,} rows have no prediction, for an unseen level of "{column}": '
            + ", ".join(f'"{level}"' for level, _ in levels.most_common(5))
            + (", …" if len(levels) > 5 else "")
            for column, levels in self.unseen.items()
            if levels
        ]


@dataclass(frozen=True)
class Prediction:
    result: Estimates
    source: LocalSource
    index: bool
    level: float | None
    offset: float = 0.0
    """For every row, beside any that the source has."""

    def __post_init__(self) -> None:
        if self.level is not None:
            self.result.check_has_errors()

    @contextlib.contextmanager
    def blocks(
        self, resources: Resources, setting: Setting
    ) -> Iterator[Iterator[tuple[dict[str, np.ndarray], Outcome]]]:
        source, budget = self.source, setting.budget(resources)
        has_interval, is_short = self.level is not None, self._short is not None
        threads, length = plan_prediction(source, resources, budget, has_interval, is_short)
        with use_threads(threads):
            yield map_in_order(self._block, Span(range(source.start, source.stop), length).blocks())

    @cached_property
    def _short(self) -> ShortLine | None:
        fitted, layout = self.result.fitted, self.source.schema.layout
        line = fitted.fit.predictor
        if isinstance(line, Linear) and line.is_plain and layout.is_faster:
            return ShortLine(layout, line, fitted.covariance)
        return None

    @cached_property
    def _unplanned(self) -> Floats:
        """A line in (z, 1), if one is needed, that is 0 but beyond a stream's knots."""
        fitted = self.result.fitted
        scaling = fitted.fit.predictor.scaling
        slopes = np.zeros(len(scaling.scale))
        for curve in fitted.schema.curves:
            slopes[curve.columns] = curve.is_unplanned / _OFF_THE_ROWS
        line = np.append(slopes * scaling.scale, slopes @ scaling.centre)
        return line[None][: int(slopes.any())]

    def _block(self, rows: slice) -> tuple[dict[str, np.ndarray], Outcome]:
        fitted, block = self.result.fitted, self.source.read(rows, self._short is not None)
        with np.errstate(invalid="ignore", over="ignore"):
            values = self._values(block)
        known = np.asarray(np.isfinite(np.atleast_2d(values)).all(axis=0))
        outcome = Outcome(len(block))
        if fitted.empty_cells is not None:
            is_empty = known & self._is_off(fitted.empty_cells, block.x)
            outcome.in_empty_cells, known = int(is_empty.sum()), known & ~is_empty
        outcome.unpredicted = len(block) - int(np.count_nonzero(known))
        if outcome.unpredicted:
            values[..., ~known] = np.nan
            outcome.unseen = self.source.unseen_levels(rows)
        if self.result.classes:
            columns = class_columns(fitted, block.x, values, self.index, self.level)
        else:
            columns = self._columns(block.x, values, known)
        if self.source.has_response:
            outcome.errors = self._errors(block, values, columns["prediction"])
        kept = {
            name + "_" * (name in columns): column
            for name, column in self.source.kept(rows).items()
        }
        return kept | columns, outcome

    def _values(self, block: Block) -> Floats:
        """On the link's scale. With classes, there is a row of them for each."""
        predictor = self.result.fitted.fit.predictor
        if isinstance(predictor, Lines):
            return predictor.values(predictor.features(block.x))
        values = (self._short or predictor)(block.x)
        for offset in (block.offset, self.offset or None):
            if offset is not None:
                values += offset
        return values

    def _columns(self, x: Floats, predictor: Floats, known: Bools) -> dict[str, np.ndarray]:
        fit = self.result.fitted.fit
        columns: dict[str, np.ndarray] = {"prediction": fit.family.mean(predictor)}
        if self.index:
            columns["index"] = np.where(
                known, fit.predictor.reported_index(x, predictor)[0], np.nan
            )
        if self.level is not None:
            margin = np.full(len(x), np.nan)
            margin[known] = normal_quantile(self.level) * self._standard_errors(x, known)
            margin[self._is_off(self._unplanned, x)] = np.inf
            columns |= {
                "lower": fit.family.mean(predictor - margin),
                "upper": fit.family.mean(predictor + margin),
            }
        return columns

    def _is_off(self, lines: Floats, x: Floats) -> Bools:
        """Where any of these lines in (z, 1) is not 0."""
        own, is_off = self.result.fitted.fit.predictor, np.zeros(len(x), bool)
        for line in (Linear(own.scaling, one[:-1], own.kept, one[-1]) for one in lines):
            with np.errstate(invalid="ignore", over="ignore"):
                values = (replace(self._short, line=line) if self._short else line)(x)
            is_off |= np.abs(values) > _OFF_THE_ROWS
        return is_off

    def _standard_errors(self, x: Floats, known: Bools) -> Floats:
        if self._short:
            return self._short.standard_errors(x[known])
        fit, covariance = self.result.fitted.fit, self.result.fitted.covariance
        rows = np.flatnonzero(known)
        pieces = (x[rows[part]] for part in parts(len(rows), len(covariance)))
        return np.concatenate(
            [standard_errors(fit.predictor.jacobian(piece)[0], covariance) for piece in pieces]
        )

    def _errors(self, block: Block, predictor: Floats, mean: Floats) -> Errors:
        if self.result.classes:
            return class_errors(block, predictor)
        family = self.result.fitted.fit.family
        y = family.encode(block.y)
        weight, offset = block.weight, 0.0 if block.offset is None else block.offset
        with np.errstate(invalid="ignore"):
            if not np.isfinite(y @ mean + (0.0 if weight is None else weight.sum())):
                known = np.isfinite(y) & np.isfinite(mean) & np.isfinite(block.weights())
                offset = offset if block.offset is None else block.offset[known]
                y, predictor, mean, weight = (
                    y[known],
                    predictor[known],
                    mean[known],
                    block.weights()[known],
                )
        shifted = y - self.result.fitted.points[0, 2]  # any typical value keeps the digits
        deviance = family.deviance(y, predictor, mean)
        own = family.own_errors(y, mean, offset, np.ones(len(y)) if weight is None else weight)
        if weight is None:
            sums = float(len(y)), deviance.sum(), shifted.sum(), shifted @ shifted
        else:
            sums = weight.sum(), weight @ deviance, weight @ shifted, weight @ shifted**2
        return Errors(len(y), *sums, own=own)


@kept_interrupts()
def predict_in_memory(
    result: Estimates, data: Any, index: bool, level: float | None, options: dict[str, Any]
) -> dict[str, Floats]:
    schema, constant = result.fitted.schema, 0.0
    if options.get("exposure") is not None and not result.fitted.fit.family.takes_exposure:
        raise StreamsimError(f"a {result.model} model takes no exposure")
    if options.get("offset") is not None and result.classes:
        raise StreamsimError(f"a {result.model} model takes no offset")
    for role in ("offset", "exposure"):
        value: Any = options.get(role)
        if isinstance(value, int | float) or getattr(value, "ndim", None) == 0:
            if not (math.isfinite(value) and (value > 0 or role == "offset")):
                raise StreamsimError(f"{role} cannot be {value}")
            constant += float(value) if role == "offset" else math.log(value)
            unset: dict[str, Any] = {role: None}
            schema, options = replace(schema, **unset), options | unset
    arrays, options = split_arrays(options)
    selection, _, resources = split_options(options, "predict", **_FITTING_ONLY)
    if getattr(data, "shape", (1,))[:1] == (0,):
        if result.classes:
            nothing = np.empty((0, len(result.columns))), np.empty((len(result.classes), 0))
            return class_columns(result.fitted, *nothing, index, level)
        names = ["prediction", *["index"] * index, *["lower", "upper"] * (level is not None)]
        return {name: np.empty(0) for name in names}
    if is_flat(data) and len(schema.names) > 1:
        data = as_one_row(data)
    outcome, blocks = Outcome(), []
    with (
        open_source(data, selection, arrays=arrays, response="absent", schema=schema) as source,
        naming(source.name),
        Prediction(result, source, index, level, constant).blocks(resources, Setting()) as found,
    ):
        for columns, more in found:
            blocks.append(columns)
            outcome.merge(more)
    warn_of(outcome.unseen_notes())
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@kept_interrupts()
def predict_to_file(
    result: Estimates,
    data: Any,
    out: str | os.PathLike[str],
    selection: Selection,
    resources: Resources,
    index: bool,
    level: float | None,
    setting: Setting,
    force: bool = False,
) -> Outcome:
    """One output row for each input row, in flat memory."""
    outcome = Outcome()
    with (
        open_source(data, selection, response="optional", schema=result.fitted.schema) as source,
        naming(source.name),
        Prediction(result, source, index, level).blocks(resources, setting) as found,
        table_writer(
            out,
            Kind.PREDICTION,
            source.paths + result.inputs,
            force,
            rows=source.stop - source.start,
        ) as writer,
    ):
        for columns, more in found:
            writer.append(columns)
            outcome.merge(more)
            setting.progress("predict", outcome.rows, source.stop - source.start)
        source.check_unchanged()
    return outcome
