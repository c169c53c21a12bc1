"""The passes over a table. Each turns a span of rows into a small state, and merges two states."""

from array import array
from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.models.model import TOO_LARGE
from streamsim.models.scoring import ScanSums, Scorer
from streamsim.numerics.arrays import Ints
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.plan import Span
from streamsim.sampling.multinomial import DrawPlan, tile_totals
from streamsim.sampling.randomness import priorities, rows_below
from streamsim.sampling.sample import GrowingSample
from streamsim.sampling.top import Top
from streamsim.sources.source import Source

State = TypeVar("State")


class Pass(Protocol[State]):
    stage: ClassVar[str]

    def run(self, source: Source, span: Span) -> State: ...

    def merge(self, earlier: State, later: State) -> State:
        """May change and return `earlier`."""


class Tally(NamedTuple):
    """What became of the rows that were read."""

    used: int = 0
    dropped: int = 0
    filtered: int = 0
    missing: Counter[str] = Counter()  # noqa: RUF012
    """Missing values by column."""

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Tally":
        return Tally(**state)._replace(missing=Counter(state["missing"]))


def tally(source: Source, rows: slice, block: Block, used: int) -> Tally:
    """May read `rows` again, so `block` is not valid afterwards."""
    dropped = len(block) - block.filtered - used
    missing = Counter(source.missing_counts(rows) if dropped else ())
    if missing.total() < dropped:  # the others overflowed
        raise DataError(TOO_LARGE)
    return Tally(used, dropped, block.filtered, missing)


class Reservoirs(NamedTuple):
    tops: list[Top]
    counts: Ints
    tally: Tally


@dataclass
class ReservoirPass:
    """The complete rows with the smallest random numbers U: a uniform sample.

    With `share` below 1 it reads only the rows whose U is below that. With `common` it keeps one
    reservoir for the rows with that response, and one for the rest.
    """

    stage: ClassVar[str] = "pilot"
    key: np.uint64
    size: int
    share: float = 1.0
    common: float | None = None
    _cutoffs: list[float] = field(default_factory=lambda: [0.0, 0.0])

    def run(self, source: Source, span: Span) -> Reservoirs:
        tops = [Top(self.size, cutoff) for cutoff in self._cutoffs]
        counts, total = np.zeros(2, np.int64), Tally()
        if self.share < 1:
            wanted = rows_below(self.key, span.rows, self.share)
            for start in range(0, len(wanted), span.block_rows):
                counts += self._offer(source.read(wanted[start : start + span.block_rows]), tops)
            return Reservoirs(tops, counts, total)
        for rows in span.blocks():
            block = source.read(rows)
            offered = self._offer(block, tops)
            counts += offered
            total = add(total, tally(source, rows, block, sum(offered)))
        return Reservoirs(tops, counts, total)

    def _offer(self, block: Block, tops: list[Top]) -> tuple[int, int]:
        block = block.complete()
        key = priorities(self.key, block.row)
        rare = np.zeros(len(block), bool) if self.common is None else block.y != self.common
        for top, member in zip(tops, (~rare, rare), strict=True):
            top.add(key * member, block.arrays())
        return len(block) - int(rare.sum()), int(rare.sum())

    def merge(self, earlier: Reservoirs, later: Reservoirs) -> Reservoirs:
        tops = list(map(Top.merge, earlier.tops, later.tops))
        self._cutoffs = [top.cutoff for top in tops]  # spares later spans hopeless candidates
        return Reservoirs(tops, earlier.counts + later.counts, add(earlier.tally, later.tally))


class Scores(NamedTuple):
    sums: ScanSums
    tally: Tally
    tile_mass: "array[float]"
    top: Top


@dataclass
class ScorePass:
    """Scores every row, keeping the gradient's totals and what the draw needs.

    With a `priority_key` that is the `top_size` rows of largest score/U. Without, it is a total
    for each tile and the `top_size` largest scores.
    """

    stage: ClassVar[str] = "score"
    scorer: Scorer
    top_size: int
    tile: int
    priority_key: np.uint64 | None = None
    excluded: Ints | None = None
    """Sorted rows that the priority draw must pass over."""
    cutoff: float = 0.0
    """No smaller key is kept. It rises as spans merge, which spares later ones hopeless rows."""

    def run(self, source: Source, span: Span) -> Scores:
        top, tile_mass, parts = Top(self.top_size, self.cutoff), array("d"), []
        for rows in span.blocks():
            block = source.read(rows)
            (score,), sums = self.scorer.scan(block)
            if self.priority_key is None:
                tile_mass.frombytes(tile_totals(score, self.tile).tobytes())
                top.add(score, {"row": block.row})
            else:
                if self.excluded is not None:
                    low, high = np.searchsorted(self.excluded, [rows.start, rows.stop])
                    score[self.excluded[low:high] - rows.start] = 0.0
                key = priorities(self.priority_key, block.row, score)
                top.add(key, {**block.arrays(), "score": score})
            parts.append((sums, tally(source, rows, block, sums.rows)))
        sums, total = (reduce(add, column) for column in zip(*parts, strict=True))
        return Scores(sums, total, tile_mass, top)

    def merge(self, earlier: Scores, later: Scores) -> Scores:
        earlier.tile_mass.extend(later.tile_mass)
        self.cutoff = earlier.top.merge(later.top).cutoff
        return earlier._replace(
            sums=add(earlier.sums, later.sums), tally=add(earlier.tally, later.tally)
        )


@dataclass
class DrawPass:
    """Reads and scores again only the tiles that were hit."""

    stage: ClassVar[str] = "draw"
    scorer: Scorer
    plan: DrawPlan

    def run(self, source: Source, span: Span) -> GrowingSample:
        hit, at_once = self.plan.tiles_in(span.rows), max(span.block_rows // self.plan.tile, 1)
        drawn, most = GrowingSample(), self.plan.most_rows(slice(hit.start, hit.stop))
        for first in hit[::at_once]:
            tiles = slice(first, min(first + at_once, hit.stop))
            block = source.read(self.plan.rows_of(tiles, span.rows.stop))
            drawn.append(self.plan.take(tiles, block, self.scorer.scan(block)[0][0]), most)
        return drawn

    def merge(self, earlier: GrowingSample, later: GrowingSample) -> GrowingSample:
        if later.draws:
            earlier.append(later.sample(), self.plan.draws + len(self.plan.certain))
        return earlier
