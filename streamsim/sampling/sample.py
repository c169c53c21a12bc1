"""Drawn rows with the weights that make them stand for the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.sampling.top import Top


@dataclass(frozen=True)
class Sample:
    rows: Block
    weight: Floats
    """How many of the table's rows each stands for: 1/q, until calibration tilts it."""
    noise: Floats
    """w²(1 − q). The draw gives Σ w·a the variance Σ noise·a²."""
    draws: int
    """Rows asked for, counting repeats."""

    def __len__(self) -> int:
        return len(self.rows)

    def weighted(self) -> Block:
        """The rows as a model fits them, with any weights of the table's own multiplied in."""
        own = self.rows.weight
        return replace(self.rows, weight=self.weight if own is None else self.weight * own)

    @staticmethod
    def included_with(rows: Block, probability: Floats, draws: int | None = None) -> Sample:
        """Distinct rows, from their inclusion probabilities q."""
        weight = 1 / probability
        return Sample(rows, weight, weight * np.maximum(weight - 1, 0), draws or len(rows))

    @staticmethod
    def certain(rows: Block) -> Sample:
        return Sample.included_with(rows, np.ones(len(rows)))

    @staticmethod
    def concatenate(samples: Sequence[Sample]) -> Sample:
        return Sample(
            Block.concatenate([sample.rows for sample in samples]),
            np.concatenate([sample.weight for sample in samples]),
            np.concatenate([sample.noise for sample in samples]),
            sum(sample.draws for sample in samples),
        )


class GrowingSample:
    """Filled in place: joining the pieces at the end would hold every row twice."""

    def __init__(self) -> None:
        self.draws = self._count = 0
        self._arrays: dict[str, np.ndarray] = {}

    def append(self, more: Sample, most: int) -> None:
        """There will be at `most` so many rows. Room costs no memory until it is filled."""
        start, self._count = self._count, self._count + len(more)
        for name, values in (more.rows.arrays() | {"w": more.weight, "noise": more.noise}).items():
            held = self._arrays.get(name, values[:0])
            if len(held) < self._count or not start:
                self._arrays[name] = np.empty((most, *values.shape[1:]), values.dtype)
                self._arrays[name][:start] = held[:start]
            self._arrays[name][start : self._count] = values
        self.draws += more.draws

    def sample(self) -> Sample:
        filled = self._filled()
        return Sample(block_from(filled), filled["w"], filled["noise"], self.draws)

    def _filled(self) -> dict[str, np.ndarray]:
        return {name: values[: self._count] for name, values in self._arrays.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_arrays": self._filled()}


def block_from(columns: Mapping[str, np.ndarray]) -> Block:
    """The block among a mapping's arrays."""
    names = [field.name for field in fields(Block) if field.name in columns]
    return Block(**{name: columns[name] for name in names})  # type: ignore[arg-type]


def priority_sample(top: Top, pop: bool = False) -> Sample:
    """Of the largest score/U, with τ the next largest, a row is in with chance min(1, score/τ)."""
    columns = top.pop_rows() if pop else top.rows()
    score = columns.get("score", np.ones(len(columns["key"])))
    return Sample.included_with(block_from(columns), score / np.maximum(score, top.cutoff))
