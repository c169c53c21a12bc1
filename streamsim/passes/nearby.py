"""A quantile's pass: keep the rows that the fit may yet cross, and sum those on each side."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.families.quantile import Quantile
from streamsim.models.linear.predictor import Linear
from streamsim.models.quantile.features import linearised
from streamsim.models.quantile.spread import Spread
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import add, parts
from streamsim.numerics.short_rows import Layout
from streamsim.passes.loop import Reducer
from streamsim.passes.nearby_kernels import (
    ABOVE,
    BELOW,
    BROAD,
    BROAD_KEY,
    CURVATURE,
    NEAR,
    NEAR_KEY,
    NOISE,
    Terms,
    weigh_rows,
    weigh_sandwich,
)
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample, block_from
from streamsim.sampling.top import Top

# Of the rows that are kept, those drawn wherever they lie. They catch a fit that was far off.
_BROAD_SHARE = 0.25
_AMPLE = 2
# Ties are parted alike in every pass and for every seed, so all aim at one optimum.
_TIES = stream_key("ties")


class Tallies(NamedTuple):
    """Weighted sums over the table."""

    weight: float
    loss: float
    below: float
    on: float
    flat_loss: float
    flat_below: float
    """These two are about the family's `level`."""
    sides: Floats
    """Σ w·a above the fit, and below."""
    hessian: Any = 0.0
    middle: Any = 0.0


@dataclass
class Nearby(Reducer):
    """Two priority samples with the same random numbers: of rows near the fit, and of all."""

    layout: Layout
    line: Linear
    family: Quantile
    spread: Spread
    key: np.uint64
    size: int
    focus: float
    """In standard errors. Rows that are nearer than this all score about alike."""
    sums_sandwich: bool
    cutoffs: tuple[float, ...] = (0.0, 0.0)
    """They rise as spans merge, which spares later ones hopeless rows."""

    def __post_init__(self) -> None:
        broad = int(_BROAD_SHARE * self.size)
        self.tops = list(map(Top, (self.size - broad, broad), self.cutoffs, strict=True))
        self.tallies: Any = None

    def expecting(self, like: Sample) -> Self:
        """With cutoffs that ample rows pass, or the first spans would each keep a whole sample."""
        pieces = parts(len(like), like.rows.x.shape[1] + 16)
        scores = np.hstack([self._weighed(like.rows[part], False)[1] for part in pieces])
        pairs = zip(scores[NEAR : BROAD + 1], self.tops, strict=True)
        return replace(
            self, cutoffs=tuple(_cutoff(s, like.weight, _AMPLE * t.size) for s, t in pairs)
        )

    def absorb(self, block: Block) -> int:
        rows = block.complete()
        residual, out, tallies = self._weighed(rows, self.sums_sandwich)
        self.tallies = add(self.tallies, tallies)
        kept = rows.arrays() | {"residual": residual, "scores": out[NEAR : BROAD + 1].T}
        for top, key in zip(self.tops, (out[NEAR_KEY], out[BROAD_KEY]), strict=True):
            top.add(key, kept)
        return len(rows)

    def _weighed(self, rows: Block, with_sandwich: bool) -> tuple[Floats, Floats, Tallies]:
        """The residuals with their ties parted, the kernel's `out`, and the sums."""
        family, spread, weight = self.family, self.spread, rows.weights()
        features, residual = linearised(self.layout, self.line, rows)
        lengths = [features.squared_lengths(a) for a in (spread.leverage_axes, spread.error_axes)]
        terms = Terms(self.key, _TIES, family.tau, family.resolution, self.focus, spread.widening)
        from_level = rows.y - (family.level if rows.offset is None else family.level + rows.offset)
        sums, out = np.zeros(6), np.empty((BELOW + 1, len(rows)))
        weigh_rows(residual, from_level, weight, rows.row, *lengths, terms, sums, out)
        totals: list[Any] = [
            *sums.tolist(),
            np.array([features.total(out[side]) for side in (ABOVE, BELOW)]),
        ]
        if with_sandwich:
            weigh_sandwich(residual, weight, *lengths, terms, out)
            totals += [features.gram(out[CURVATURE]), features.gram(out[NOISE])]
        return residual, out, Tallies(*totals)

    def merge(self, later: Self) -> None:
        self.cutoffs = tuple(
            top.cutoff for top in map(Top.merge, self.tops, later.tops, strict=True)
        )
        self.tallies = add(self.tallies, later.tallies)

    def drawn(self) -> tuple[Sample, Floats]:
        """The rows with their residuals, whose ties are parted. Empties the reducer."""
        near, broad = (top.pop_rows() for top in self.tops)
        is_new = ~np.isin(broad["row"], near["row"], assume_unique=True)
        both = {name: np.concatenate([near[name], broad[name][is_new]]) for name in near}
        scores, cutoffs = both["scores"], [max(top.cutoff, 1e-300) for top in self.tops]
        chance = (np.minimum(scores, cutoffs) / cutoffs).max(axis=1)
        return Sample.included_with(block_from(both), chance), both["residual"]


def _cutoff(score: Floats, stands_for: Floats, rows: int) -> float:
    """The c at which Σ stands_for·min(1, score/c) is `rows`; 0 if they stand for fewer."""
    order = np.argsort(score)
    mass = np.append(0.0, np.cumsum((stands_for * score)[order]))
    room = rows - stands_for.sum() + np.append(0.0, np.cumsum(stands_for[order]))
    return float((mass[room > 0] / room[room > 0]).min())
