"""The check pass: what a fit's rows add up to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.fit import Fit
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import CrossProducts, add
from streamsim.passes import check_kernels
from streamsim.passes.check_kernels import Noise
from streamsim.passes.loop import Reducer
from streamsim.passes.tile_kernels import Link, Scratch, for_family
from streamsim.sampling.sample import Sample


class Measures(NamedTuple):
    """They add up across blocks."""

    rows: int = 0
    scalars: Any = 0.0
    columns: Any = 0.0

    @property
    def curvatures(self) -> Floats:
        """The Hessian's diagonal, for each standardised column and then the constant, by line."""
        return self.columns[1]

    @property
    def squares(self) -> Floats:
        """That of the sandwich's middle."""
        return self.columns[2]

    def totals(self, fit: Fit, hessian: Floats, bend: Floats | float = 0.0) -> Totals:
        gradient = np.concatenate(fit.predictor.scan_gradient(self.columns[0], np.zeros((0, 4))))
        return Totals(self.rows, *self.scalars.tolist(), gradient, hessian, bend)  # type: ignore[call-arg]


@dataclass
class Check(Reducer):
    fit: Fit

    def __post_init__(self) -> None:
        self.measures = Measures()

    def absorb(self, block: Block) -> int:
        more = (self._measure_classes if self.fit.predictor.shape else self._measure)(block)
        self.measures = add(self.measures, more)
        return more.rows

    def _measure_classes(self, block: Block) -> Measures:
        from streamsim.passes import classes

        return Measures(*classes.measure(self.fit.predictor, block))

    @cached_property
    def _link(self) -> Link:
        return Link.of(self.fit)

    def _measure(self, block: Block) -> Measures:
        width, link = block.x.shape[1], self._link
        sums = np.zeros(6), np.zeros((3, width + 1))
        measure = for_family(check_kernels.measure, type(self.fit.family))
        return Measures(measure(*block.for_kernels(), link, Scratch.of(width), *sums), *sums)

    def merge(self, later: Self) -> None:
        self.measures = add(self.measures, later.measures)


def narrow_sums(fit: Fit, rows: Block, whitener: Floats, noise: Noise) -> tuple[Totals, Floats]:
    """A plain line's totals and its whitened sandwich, without leaving the cache."""
    width = rows.x.shape[1] + 1
    sums, matrices = (np.zeros(6), np.zeros((3, width))), (width, len(whitener))
    hessian, sandwich = map(CrossProducts.of, matrices)
    given = *rows.for_kernels(), Link.of(fit), Scratch.of(width - 1)
    count = for_family(check_kernels.measure_matrices, type(fit.family))(
        *given, *sums, np.ascontiguousarray(whitener), noise, *hessian[1:], *sandwich[1:]
    )
    return Measures(count, *sums).totals(fit, hessian.matrix()), sandwich.matrix()


def sample_measures(fit: Fit, sample: Sample) -> Measures:
    """What the sample expects of the table's."""
    weighted, own = sample.weighted(), sample.rows.weights()
    first, second = Check(fit), Check(fit)
    first.absorb(weighted)
    # A row's squared pull counts once for each row that it stands for, not that number squared.
    second.absorb(replace(weighted, weight=own * np.sqrt(sample.weight)))
    first.measures.squares[:] = second.measures.squares
    return first.measures
