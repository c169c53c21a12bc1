"""Predictions for the rows of any source, a block at a time."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamsim.files.kinds import Kind
from streamsim.files.writers import table_writer
from streamsim.interface.errors import naming
from streamsim.interface.options import Resources, Selection, split_arrays, split_options
from streamsim.interface.progress import Progress
from streamsim.models.families import Binomial, Gaussian
from streamsim.models.index_fit import IndexFit
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add, parts
from streamsim.passes.plan import Span, block_rows
from streamsim.results.result import Result, normal_quantile, standard_errors
from streamsim.sources.source import Source, open_source
from streamsim.system.interrupts import kept_interrupts
from streamsim.system.threads import core_count, map_in_order, use_threads


class Errors(NamedTuple):
    """Sums over the rows that have both a prediction and a response."""

    rows: int = 0
    deviance: float = 0.0
    shifted: float = 0.0
    shifted_squares: float = 0.0


@dataclass
class Outcome:
    rows: int = 0
    unpredicted: int = 0
    errors: Errors = field(default_factory=Errors)
    unseen: dict[str, Counter[str]] = field(default_factory=dict)

    def merge(self, other: "Outcome") -> None:
        self.rows += other.rows
        self.unpredicted += other.unpredicted
        self.errors = add(self.errors, other.errors)
        for column, levels in other.unseen.items():
            self.unseen.setdefault(column, Counter()).update(levels)

    def quality(self, result: Result) -> dict[str, float]:
        rows, deviance, shifted, squares = self.errors
        family = result.fitted.fit.family
        if not rows:
            return {}
        if isinstance(family, Gaussian):
            spread = squares - shifted**2 / rows
            return {
                "r_squared": 1 - deviance / spread if spread > 0 else np.nan,
                "rmse": np.sqrt(deviance / rows),
            }
        if isinstance(family, Binomial):
            return {"log_loss": deviance / rows / 2, "deviance": deviance}
        return {"mean_deviance": deviance / rows, "deviance": deviance}

    def unseen_notes(self) -> list[str]:
        return [
            f'{levels.total():,} rows have no prediction, for an unseen level of "{column}": '
            + ", ".join(f'"{level}"' for level, _ in levels.most_common(5))
            + (", …" if len(levels) > 5 else "")
            for column, levels in self.unseen.items()
            if levels
        ]


@dataclass(frozen=True)
class Predictor:
    result: Result
    source: Source
    index: bool
    level: float | None

    def blocks(self) -> Iterator[tuple[dict[str, np.ndarray], Outcome]]:
        rows = range(self.source.start, self.source.stop)
        return map_in_order(
            self._block, Span(rows, block_rows(0, len(self.result.columns))).blocks()
        )

    def _block(self, rows: slice) -> tuple[dict[str, np.ndarray], Outcome]:
        fit, block = self.result.fitted.fit, self.source.read(rows)
        with np.errstate(invalid="ignore", over="ignore"):
            predictor = fit.predictor(block.x)
            if block.offset is not None:
                predictor += block.offset
        known = np.isfinite(predictor)
        outcome = Outcome(len(block), len(block) - int(np.count_nonzero(known)))
        if outcome.unpredicted:
            predictor[~known] = np.nan
        columns: dict[str, np.ndarray] = {"prediction": fit.family.mean(predictor)}
        if self.index:
            index = (
                fit.reported_index(fit.index(block.x)) if isinstance(fit, IndexFit) else predictor
            )
            columns["index"] = np.where(known, index, np.nan)
        if self.level is not None:
            margin = np.full(len(block), np.nan)
            margin[known] = normal_quantile(self.level) * self._standard_errors(block.x[known])
            columns |= {
                "lower": fit.family.mean(predictor - margin),
                "upper": fit.family.mean(predictor + margin),
            }
        if self.source.has_response:
            outcome.errors = self._errors(block, predictor, columns["prediction"])
        if outcome.unpredicted:
            outcome.unseen = self.source.unseen_levels(rows)
        kept = {
            name + "_" * (name in columns): column
            for name, column in self.source.kept(rows).items()
        }
        return kept | columns, outcome

    def _standard_errors(self, x: Floats) -> Floats:
        fit, covariance = self.result.fitted.fit, self.result.fitted.covariance
        pieces = parts(len(x), len(covariance))
        return np.concatenate(
            [standard_errors(fit.jacobian(x[part])[0], covariance) for part in pieces]
        )

    def _errors(self, block: Block, predictor: Floats, mean: Floats) -> Errors:
        family = self.result.fitted.fit.family
        y = family.encode(block.y)
        with np.errstate(invalid="ignore"):
            if not np.isfinite(y @ mean):
                both = np.isfinite(y) & np.isfinite(mean)
                y, predictor, mean = y[both], predictor[both], mean[both]
        shifted = y - self.result.fitted.points[0, 2]  # any typical value keeps the digits
        return Errors(
            len(y), family.deviance(y, predictor, mean).sum(), shifted.sum(), shifted @ shifted
        )


@kept_interrupts()
def predict_in_memory(
    result: Result, data: Any, index: bool, level: float | None, options: dict[str, Any]
) -> dict[str, Floats]:
    arrays, options = split_arrays(options)
    selection, _, resources = split_options(options)
    if getattr(data, "shape", (1,))[:1] == (0,):
        names = ["prediction", *["index"] * index, *["lower", "upper"] * (level is not None)]
        return {name: np.empty(0) for name in names}
    if isinstance(data, list | tuple) and data and not isinstance(data[0], str | os.PathLike):
        data = np.asarray(data)
    if (
        isinstance(data, np.ndarray)
        and data.ndim == 1
        and not data.dtype.names
        and len(result.columns) > 1
    ):
        data = data[None]
    outcome, blocks = Outcome(), []
    with (
        open_source(
            data, selection, arrays=arrays, response="absent", schema=_schema(result)
        ) as source,
        naming(source.name),
        use_threads(resources.threads or core_count()),
    ):
        for columns, more in Predictor(result, source, index, level).blocks():
            blocks.append(columns)
            outcome.merge(more)
    for note in outcome.unseen_notes():
        warnings.warn(note, stacklevel=4)
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


@kept_interrupts()
def predict_to_file(
    result: Result,
    data: Any,
    out: str | os.PathLike[str],
    selection: Selection,
    resources: Resources,
    index: bool,
    level: float | None,
    progress: Progress,
    force: bool = False,
) -> Outcome:
    """One output row for each input row, in flat memory."""
    outcome = Outcome()
    with (
        open_source(data, selection, response="optional", schema=_schema(result)) as source,
        naming(source.name),
        use_threads(resources.threads or core_count()),
        table_writer(
            out,
            Kind.PREDICTION,
            source.paths + result.inputs,
            force,
            rows=source.stop - source.start,
        ) as writer,
    ):
        for columns, more in Predictor(result, source, index, level).blocks():
            writer.append(columns)
            outcome.merge(more)
            progress("predict", outcome.rows, source.stop - source.start)
        source.check_unchanged()
    return outcome


def _schema(result: Result) -> Any:
    return replace(result.fitted.schema, weights=None)
