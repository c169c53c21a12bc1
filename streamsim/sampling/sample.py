"""Drawn rows with the weights that make them stand for the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from streamsim.arrays import Floats, resized
from streamsim.block import Block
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
    def included_with(rows: Block, probability: Floats, draws: int | None = None) -> "Sample":
        """Distinct rows, from their inclusion probabilities q."""
        weight = 1 / probability
        return Sample(rows, weight, weight * np.maximum(weight - 1, 0), draws or len(rows))

    @staticmethod
    def concatenate(samples: Sequence["Sample"]) -> "Sample":
        return Sample(
            Block.concatenate([sample.rows for sample in samples]),
            np.concatenate([sample.weight for sample in samples]),
            np.concatenate([sample.noise for sample in samples]),
            sum(sample.draws for sample in samples),
        )


class GrowingSample:
    """Grows in place: joining the pieces at the end would hold every row twice."""

    def __init__(self) -> None:
        self.draws = 0
        self._arrays: dict[str, np.ndarray] = {}

    def append(self, more: Sample) -> None:
        for name, values in (more.rows.arrays() | {"w": more.weight, "noise": more.noise}).items():
            held = self._arrays.get(name, values[:0].copy())
            held = self._arrays[name] = resized(held, len(held) + len(values))
            held[len(held) - len(values) :] = values
        self.draws += more.draws

    def sample(self) -> Sample:
        """Nothing may be appended afterwards."""
        return Sample(
            block_from(self._arrays), self._arrays["w"], self._arrays["noise"], self.draws
        )


def block_from(columns: Mapping[str, np.ndarray]) -> Block:
    """The block among a mapping's arrays."""
    names = [field.name for field in fields(Block) if field.name in columns]
    return Block(**{name: columns[name] for name in names})  # type: ignore[arg-type]


def priority_sample(top: Top, pop: bool = False) -> Sample:
    """Of the largest score/U, with τ the next largest, a row is in with chance min(1, score/τ)."""
    columns = top.pop_rows() if pop else top.rows()
    score = columns.get("score", np.ones(len(columns["key"])))
    return Sample.included_with(block_from(columns), score / np.maximum(score, top.cutoff))
