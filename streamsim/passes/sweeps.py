"""The passes that check a single index."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.index.lattice import unwarp, warp
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.sweep import Hints, Reader
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.passes.loop import Reducer

_BINS, _REACH = 512, 24  # for each unit of the warped index, and how many units each way


@dataclass
class IndexReading(Reducer):
    index: SingleIndex
    hints: Hints | None
    family: Family

    def __post_init__(self) -> None:
        self.reading: Any = None
        self._reader = Reader(self.index, self.hints, self.family)

    def absorb(self, block: Block) -> int:
        self._add(reading := self._reader.read(block))
        return reading.rows

    def merge(self, later: Self) -> None:
        self._add(later.reading)

    def _add(self, more: Any) -> None:
        self.reading = self.reading.merge(more) if self.reading and more else self.reading or more


class Histogram(NamedTuple):
    """Of an index, in bins so narrow that knots at its quantiles hardly depend on them."""

    weights: Floats

    @staticmethod
    def of(index: SingleIndex, rows: Block) -> Histogram:
        t = np.clip(warp(index.index(rows.x)), -_REACH, _REACH - 1 / _BINS)
        bins = ((t + _REACH) * _BINS).astype(int)
        return Histogram(np.bincount(bins, rows.weights(), 2 * _REACH * _BINS).astype(float))

    def quantiles(self, shares: Floats) -> Floats:
        filled = np.flatnonzero(self.weights)
        below = np.cumsum(self.weights[filled]) / self.weights.sum()
        bins = filled[np.minimum(np.searchsorted(below, shares), len(filled) - 1)]
        return unwarp((bins + shares) / _BINS - _REACH)
