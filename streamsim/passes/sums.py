"""Reducers that keep only sums and bounds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from streamsim.models.model import Model
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add
from streamsim.passes.loop import Reducer


@dataclass
class Sum[Sums: tuple](Reducer):
    """Of a named tuple that `measure` makes of complete rows."""

    measure: Callable[[Block], Sums]
    total: Any = field(default=None, init=False)

    def absorb(self, block: Block) -> int:
        block = block.complete()
        self.total = add(self.total, self.measure(block))
        return len(block)

    def merge(self, later: Self) -> None:
        self.total = add(self.total, later.total)


@dataclass
class FoldMoments(Reducer):
    model: Model
    of: Callable[[Block], Moments] | None = None
    """For rows that are not dense."""
    folds: list[Moments] = field(default_factory=list, init=False)

    def absorb(self, block: Block) -> int:
        folds = self.model.fold_moments(block, self.of)
        self.folds = merged_folds(self.folds, folds)
        return sum(fold.rows for fold in folds)

    def merge(self, later: Self) -> None:
        self.folds = merged_folds(self.folds, later.folds)


def merged_folds(ours: list[Moments], theirs: list[Moments]) -> list[Moments]:
    return (
        list(map(Moments.merge, ours, theirs, strict=True)) if ours and theirs else ours or theirs
    )


@dataclass
class Variation(Reducer):
    """Which columns vary. One is watched only until it has shown two values."""

    bounds: Floats
    """Below and above each column's values, as far as it was watched."""

    @staticmethod
    def of(width: int) -> Variation:
        return Variation(np.outer([np.inf, -np.inf], np.ones(width)))

    @property
    def varies(self) -> Bools:
        return self.bounds[0] < self.bounds[1]

    def absorb(self, block: Block) -> int:
        block = block.complete()
        self.watch(block.x)
        return len(block)

    def watch(self, x: Floats) -> None:
        watched, found = np.flatnonzero(~self.varies), self.bounds.copy()
        if not len(watched):
            return
        found[0, watched] = x[:, watched].min(axis=0, initial=np.inf)
        found[1, watched] = x[:, watched].max(axis=0, initial=-np.inf)
        self.merge(replace(self, bounds=found))

    def merge(self, later: Self) -> None:
        both = np.stack([self.bounds, later.bounds])
        self.bounds = np.stack([both[:, 0].min(axis=0), both[:, 1].max(axis=0)])
