"""The reducers of the three passes."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streamsim.numerics.arrays import Ints
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.loop import Reducer
from streamsim.passes.plan import Span
from streamsim.passes.scoring import ScanSums, Scorer
from streamsim.sampling.multinomial import DrawPlan, tile_totals
from streamsim.sampling.randomness import priorities, rows_below
from streamsim.sampling.sample import GrowingSample
from streamsim.sampling.top import Top
from streamsim.tables.columns.stores import Rows


@dataclass
class Reservoir(Reducer):
    """The complete rows with the smallest random numbers U: a uniform sample.

    With `share` below 1 it reads only the rows whose U is below that. With `common` it keeps one
    reservoir for the rows with that response, and one for the rest.
    """

    key: np.uint64
    size: int
    share: float = 1.0
    common: float | None = None
    cutoffs: tuple[float, ...] = (0.0, 0.0)
    """They rise as spans merge, which spares later ones hopeless rows."""

    def __post_init__(self) -> None:
        self.tops = [Top(self.size, cutoff) for cutoff in self.cutoffs]
        self.counts = np.zeros(2, np.int64)

    def blocks(self, span: Span) -> Iterable[Rows]:
        if self.share == 1:
            return span.blocks()
        wanted, step = rows_below(self.key, span.rows, self.share), span.block_rows
        return (wanted[at : at + step] for at in range(0, len(wanted), step))

    def absorb(self, block: Block) -> int:
        block = block.complete()
        key = priorities(self.key, block.row)
        rare = np.zeros(len(block), bool) if self.common is None else block.y != self.common
        for top, member in zip(self.tops, (~rare, rare), strict=True):
            top.add(key * member, block.arrays())
        self.counts += np.bincount(rare, minlength=2)
        return len(block)

    def merge(self, later: Self) -> None:
        self.cutoffs = tuple(
            top.cutoff for top in map(Top.merge, self.tops, later.tops, strict=True)
        )
        self.counts += later.counts


@dataclass
class Scores(Reducer):
    """Scores every row, keeping the gradient's totals and what the draw needs.

    With a `priority_key` that is the `top_size` rows of largest score/U. Without, it is a total
    for each tile and the `top_size` largest scores.
    """

    scorer: Scorer
    top_size: int
    cutoff: float
    """No smaller key is kept. It rises as spans merge."""
    tile: int = 1
    priority_key: np.uint64 | None = None
    excluded: Ints | None = None
    """Sorted rows that the priority draw must pass over."""

    def __post_init__(self) -> None:
        self.sums, self.tile_mass, self.top = (
            ScanSums(),
            array("d"),
            Top(self.top_size, self.cutoff),
        )

    def absorb(self, block: Block) -> int:
        (score,), sums = self.scorer.scan(block)
        self.sums = add(self.sums, sums)
        if self.priority_key is None:
            self.tile_mass.frombytes(tile_totals(score, self.tile).tobytes())
            self.top.add(score, {"row": block.row})
        else:
            if self.excluded is not None:
                score[block.positions_of(self.excluded)] = 0.0
            key = priorities(self.priority_key, block.row, score)
            self.top.add(key, {**block.arrays(), "score": score})
        return sums.rows

    def merge(self, later: Self) -> None:
        self.tile_mass.extend(later.tile_mass)
        self.sums, self.cutoff = add(self.sums, later.sums), self.top.merge(later.top).cutoff


@dataclass
class Draw(Reducer):
    """Reads and scores again only the tiles that were hit."""

    scorer: Scorer
    plan: DrawPlan

    def __post_init__(self) -> None:
        self.drawn = GrowingSample()

    def fresh(self, rows: range) -> Self:
        return replace(self, plan=self.plan.within(rows))

    def blocks(self, span: Span) -> Iterable[Rows]:
        return self.plan.within(span.rows).row_lists(span.block_rows, span.rows.stop)

    def absorb(self, block: Block) -> int:
        (score,), sums = self.scorer.scan(block)
        self.drawn.append(self.plan.take(block, score), self.plan.most_rows)
        return sums.rows

    def merge(self, later: Self) -> None:
        if later.drawn.draws:
            self.drawn.append(later.drawn.sample(), self.plan.draws + len(self.plan.certain))
