"""What a stream's blocks leave behind: two samples, the stretches, and sums."""

import secrets
import zlib
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.stream.level_sums import LevelSums
from streamsim.fitting.stream.measuring import SQUARE, Measured, measure_dense, measure_short
from streamsim.fitting.stream.quadratics import Quadratics
from streamsim.fitting.stream.recoding import (
    pick_columns,
    recode,
    recode_moments,
    recode_response,
    row_recoding,
)
from streamsim.fitting.stream.short_pilots import short_guide, short_scorer
from streamsim.fitting.stream.stretches import Stretch, implied_quadratics
from streamsim.models.fit import Fit
from streamsim.models.model import Model
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.memory import stretch_bytes
from streamsim.passes.scan_kernels import Metric
from streamsim.passes.scoring import Scorer, reaching, scoring_metric
from streamsim.passes.stream_plan import StreamPlan
from streamsim.passes.sums import Variation, merged_folds
from streamsim.sampling.randomness import priorities, stream_key
from streamsim.sampling.sample import Sample, block_from, priority_sample
from streamsim.sampling.top import Top

KEPT = "kept/"
_DRIFT = 1.4
_FLOOR = 0.1
_CONSTANT = 1e-13  # of a column's mean square: less variance than this is rounding
# Rows are also scored as if they had no weights: light ones may be all that a level has.
_UNWEIGHTED = 0.25
_MOST_DRIFT_REFITS = 40
# The most that a block far from a curve's pilot is favoured. Without a curve, rare levels make such
# blocks, and favouring them starves the rest, unless those have quadratics.
_REACH = 10  # usual scores, for each standard deviation of the index
_MOST_NOVELTY = 30.0


@dataclass(frozen=True)
class Scoring:
    """The current stretch's scorer, and how things stood when it began."""

    stretch: int
    scorer: Scorer
    schema: Schema
    responses: int
    rows: int
    least_score: float
    """The lowest mean score of any of its blocks."""


@dataclass
class StreamState:
    schema: Schema
    sample: Top
    reservoir: Top
    variation: Variation
    salt: int
    """Stirred by every block, so samplers with one seed but different rows are independent."""
    origins: list[int] = field(default_factory=lambda: [secrets.randbits(63)])
    """What a copy would share: a random tag and the salt after the first block, of this sampler
    and of each that was merged in."""
    used: int = 0
    weight: float = 0.0
    """Of the rows used."""
    stretches: list[Stretch] = field(default_factory=list)
    scoring: Scoring | None = None
    drift_refits: int = 0
    moments: list[Moments] = field(default_factory=list)
    """Of least squares, for each fold; or of short rows' quadratics."""
    is_short: bool = False
    """Whether its rows are. Its stretches then keep no sums."""
    levels: LevelSums | None = None
    """Of short rows."""

    @property
    def varies(self) -> Bools:
        """For each column, as far as is known without the sample."""
        if not (self.is_short and self.moments):
            return self.variation.varies
        every = reduce(Moments.merge, self.moments)
        is_spread = np.diagonal(every.cross) > _CONSTANT * every.weight * np.square(every.mean)
        return self.variation.varies | is_spread[:-1]

    def twin(self) -> StreamState:
        """A copy that may be changed."""
        twin = replace(self, sample=self.sample.twin(), reservoir=self.reservoir.twin())
        twin.stretches, twin.variation = list(self.stretches), replace(self.variation)
        return twin

    def absorb(
        self,
        model: Model,
        block: Block,
        kept: dict[str, np.ndarray],
        prior: tuple[Fit, Schema] | None,
    ) -> None:
        """One block of complete rows."""
        digest = zlib.crc32(
            np.concatenate([block.x[::61].ravel(), block.y[::7], block.y[-7:]]).data
        )
        self.salt = int(stream_key(self.salt, digest, len(block)))
        self.origins = self.origins if self.used else [*self.origins, self.salt]
        self.weight += len(block) if block.weight is None else float(block.weight.sum())
        if self.used + len(block) < len(model.columns) + model.least_rows:  # too few for a pilot
            score, member = np.ones(len(block)), -1
            measured = self._measure(model, None, block)
        else:
            measured = self._measure_or_refit(model, block, prior)
            assert self.scoring
            mean_weight = self.weight / (self.used + len(block))
            score = _scores(measured.scanned, block, model, mean_weight, self.is_short)
            member = self.scoring.stretch
        self.moments = merged_folds(self.moments, measured.moments)
        if measured.products:
            self.stretches[member] = self.stretches[member].plus(block, measured.products)

        more = {"score": score, "stretch": np.broadcast_to(member, len(block)), **measured.more}
        more |= {KEPT + name: column for name, column in kept.items()}
        self.sample.add(
            priorities(stream_key(self.salt, "sample"), block.row, score), block.arrays() | more
        )
        self.reservoir.add(
            priorities(stream_key(self.salt, "reservoir"), block.row), block.arrays()
        )
        self.used += len(block)
        if self.is_short:  # whose moments tell what varies
            self.levels = add(self.levels, LevelSums.of(self.schema, block, more[SQUARE]))
        else:
            self.variation.watch(block.x)

    def _measure_or_refit(
        self, model: Model, block: Block, prior: tuple[Fit, Schema] | None
    ) -> Measured:
        """Under the current pilot, unless the rows have doubled, changed kind or drifted."""
        now = self.scoring
        same_kind = now and (now.schema, now.responses) == (self.schema, len(model.classes))
        if now and same_kind and self.used < 2 * now.rows:
            measured = self._measure(model, now, block)
            mean_score = float(measured.scanned[0].mean())
            drifted = mean_score > _DRIFT * now.least_score
            if not drifted or prior or self.drift_refits >= _MOST_DRIFT_REFITS:
                self.scoring = replace(now, least_score=min(now.least_score, mean_score))
                return measured
            self.drift_refits += 1
        now = self._new_stretch(model, block, prior)
        measured = self._measure(model, now, block)
        self.scoring = replace(now, least_score=float(measured.scanned[0].mean()))
        return measured

    def _measure(self, model: Model, now: Scoring | None, block: Block) -> Measured:
        if self.is_short:
            return measure_short(model, now.scorer if now else None, block)
        return measure_dense(
            model, (now.scorer, self.stretches[now.stretch]) if now else None, block
        )

    def _new_stretch(self, model: Model, block: Block, prior: tuple[Fit, Schema] | None) -> Scoring:
        """The block joins the pilot whole, so that the pilot has seen what has just changed."""
        scorer, schema = (self._short_pilot if self.is_short else self._pilot)(model, block, prior)
        self.stretches.append(Stretch(scorer.fit, schema))
        number, rows = len(self.stretches) - 1, self.used + len(block)
        return Scoring(number, scorer, self.schema, len(model.classes), rows, 0.0)

    def _short_pilot(
        self, model: Model, block: Block, prior: tuple[Fit, Schema] | None
    ) -> tuple[Scorer, Schema]:
        samples, own = [Sample.certain(block)], Quadratics.none(block)
        if self.used:
            samples.append(priority_sample(self.sample))
            own = Quadratics(*np.hstack([own, Quadratics.kept_in(self.sample)]))
        table = reduce(Moments.merge, self.moments, Moments.of_no_rows(len(model.columns)))
        last = self.scoring and self.stretches[self.scoring.stretch]
        earlier = prior or ((last.guide, last.schema) if last else None)
        rows, count = Sample.concatenate(samples).weighted(), self.used + len(block)
        guide = short_guide(model, rows, own, table, count, earlier, bool(prior))
        return short_scorer(guide, self.schema), self.schema

    def _pilot(
        self, model: Model, block: Block, prior: tuple[Fit, Schema] | None
    ) -> tuple[Scorer, Schema]:
        samples = [priority_sample(self.reservoir)] if self.used else []
        pilot = Sample.concatenate([*samples, Sample.certain(block)]).weighted()
        del samples
        if prior:
            fit, schema = prior
            guide = Solution(fit, fit.totals(recode(pilot, self.schema, schema)))
        else:
            last = self.scoring and self.stretches[self.scoring.stretch]
            schema = self.schema
            guide = model.guide(pilot, last.guide if last and last.schema == schema else None)
        # The pilot bends to a row with high leverage, whose small residual then says nothing.
        bent = guide.totals.dispersion / len(pilot)
        metric: Metric = scoring_metric(guide, "d-optimal")._replace(a=1.0, c=bent)
        if model.predictor.is_flexible and not prior:
            # A far row on a plateau tells nothing of the index, but the link must pass it.
            usual = np.sqrt(guide.totals.dispersion * len(model.columns))
            metric = reaching(metric, guide.fit, pilot, _REACH * usual)
        return Scorer(guide.fit, metric), schema

    def keep_stretches_within(self, limit: int) -> None:
        """The shortest go, but never the current one. Their rows then stay uncalibrated.

        Those without cross-products are of no further use.
        """
        sizes = [np.ndim(s.gram) and stretch_bytes(s.schema.width) for s in self.stretches]
        current = self.scoring.stretch if self.scoring else None
        if len(sizes) < 2 or (sum(sizes) <= limit and all(sizes)):
            return
        order = sorted(range(len(sizes)), key=lambda n: (n != current, -self.stretches[n].weight))
        totals = np.cumsum([sizes[n] for n in order])
        fitting = (n for n, total in zip(order, totals, strict=True) if sizes[n] and total <= limit)
        kept = sorted({*fitting, *order[: current is not None]})
        numbers = np.full(len(sizes) + 1, -1)  # the last is for the rows that have none
        numbers[kept] = range(len(kept))
        self.sample.relabel("stretch", numbers)
        self.stretches = [self.stretches[n] for n in kept]
        self.scoring = self.scoring and replace(self.scoring, stretch=int(numbers[current]))

    def conform(
        self, schema: Schema, plan: StreamPlan, first_row: int = 0, first_stretch: int = 0
    ) -> None:
        """Recode to a schema with more levels, shrink to the plan, and renumber."""
        recoding = row_recoding(self.schema, schema, self.is_short, plan.is_short)
        becomes_short, stretches = plan.is_short > self.is_short, self.stretches
        is_squares = bool(self.moments)
        if plan.is_short != self.is_short:
            self.is_short, self.scoring, self.stretches = plan.is_short, None, []

        def change(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            if "stretch" in columns and becomes_short:
                rows = block_from(columns)
                own = implied_quadratics(stretches, columns["stretch"], rows, self.schema)
                own = Quadratics.of_squares(rows) if is_squares else own
                columns |= own.columns() | {SQUARE: 0 * rows.y}
            columns["x"] = recoding(columns["x"])
            columns["y"] = recode_response(columns["y"], self.schema, schema)
            columns["row"] += first_row
            if "stretch" in columns:
                member = columns["stretch"]
                columns["stretch"] = np.where(
                    (member >= 0) & bool(self.stretches), member + first_stretch, -1
                )
            return columns

        self.sample = self.sample.remade(plan.size, change)
        self.reservoir = self.reservoir.remade(plan.pilot, change)
        self.moments = [recode_moments(fold, self.schema, schema) for fold in self.moments]
        self.variation = Variation(
            pick_columns(self.variation.bounds, self.schema.columns, schema.columns)
        )
        self.levels = self.levels and self.levels.recoded(self.schema, schema)
        if becomes_short and self.used:
            for stretch in filter(Stretch.implies_quadratics, stretches):
                more = recode_moments(stretch.moments(), stretch.schema, schema)
                self.moments = merged_folds(self.moments, [more])
            rows = block_from(self.sample.rows())
            self.levels = LevelSums.of(schema, rows, 0 * rows.y)
        self.schema = schema

    def merge(self, other: StreamState, first_row: int, plan: StreamPlan) -> None:
        """`other`'s rows are numbered on from `first_row`. Our schema must have all its levels."""
        other = other.twin()
        other.conform(self.schema, plan, first_row, len(self.stretches))
        self.sample.merge(other.sample)
        self.reservoir.merge(other.reservoir)
        self.salt = int(stream_key(self.salt, other.salt))
        self.origins = self.origins + other.origins
        self.used += other.used
        self.weight += other.weight
        self.variation.merge(other.variation)
        self.levels = add(self.levels, other.levels)
        self.stretches += other.stretches
        self.moments = merged_folds(self.moments, other.moments)


def _scores(
    scanned: Floats, block: Block, model: Model, mean_weight: float, is_short: bool
) -> Floats:
    """Influence plus distance from the centre, each over the block's mean."""
    np.sqrt(scanned[1], out=scanned[1])
    if not np.isfinite(means := scanned.mean(axis=1)).all():  # the kernel's singles overflowed
        means = np.fmin(scanned, np.finfo(np.float32).max, out=scanned).mean(axis=1)
    # Under the pilot, a row's distance is about √p. A block far beyond that is novel.
    most = _MOST_NOVELTY if model.predictor.is_flexible or is_short else 1.0
    novelty = min(max(means[1] / np.sqrt(len(model.columns) + 1), 1), most)

    def over(means: Floats) -> Floats:
        return novelty / np.where(means > 0, means, 1.0) @ scanned + _FLOOR * novelty

    if block.weight is None:
        return over(means)
    weighted = over(scanned @ block.weight / block.weight.sum())
    return weighted * (block.weight / mean_weight) + _UNWEIGHTED * over(means)
