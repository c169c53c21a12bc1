"""The multinomial draw with replacement, by sequential binomial splitting: tiles, then rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block
from streamsim.sampling import kernels
from streamsim.sampling.randomness import stream_key
from streamsim.sampling.sample import Sample

_MOST_TILES = 2**21
_GROUP_TILES = 2**14
_LEAST_TILE_ROWS = 4


def tile_rows(table_rows: int) -> int:
    """A tile is a run of rows whose scores are kept as one total. Its size depends on n alone."""
    return max(_LEAST_TILE_ROWS, 1 << (max(table_rows - 1, 0) // _MOST_TILES).bit_length())


def _by_tile(score: Floats, tile: int) -> Floats:
    """A row of scores for each tile; the table's last tile is filled up with zeros."""
    spare = -len(score) % tile
    return (np.append(score, np.zeros(spare)) if spare else score).reshape(-1, tile)


def tile_totals(score: Floats, tile: int) -> Floats:
    totals = np.empty(-(-len(score) // tile))
    kernels.total_tiles(score, tile, totals)
    return totals


def split(key: np.uint64, mass: Floats, first: Ints, draws: Ints) -> Ints:
    counts = np.zeros(mass.shape, np.int64)
    kernels.split_draws(key, mass, first, draws, np.empty(mass.shape[1]), counts)
    return counts


def count_certain(descending: Floats, total: float, size: int) -> int:
    """How many of the largest scores are expected at least once, after the larger have left."""
    mass_left = max(total - descending.sum(), 0.0) + np.cumsum(descending[::-1])[::-1]
    expected_once = descending * (size - np.arange(len(descending))) >= mass_left
    return int(np.append(expected_once, False).argmin())


@dataclass(frozen=True)
class DrawPlan:
    """The tiles that pass three must read, and what to take from them."""

    key: np.uint64
    tile: int
    tile_start: Ints
    tile_draws: Ints
    tile_chance: Floats
    certain: Ints
    """Take-all rows, sorted. They are kept with weight 1 and are out of the draw."""
    draws: int
    mass: float
    """The total score of the rows that are drawn from."""
    distinct: bool
    """Weigh by inclusion probability, or as Hansen and Hurwitz do, by count / (r·π)."""

    def within(self, rows: range) -> DrawPlan:
        tiles = slice(*np.searchsorted(self.tile_start, [rows.start, rows.stop]))
        own = {name: value[tiles] for name, value in vars(self).items() if name.startswith("tile_")}
        return replace(self, **own)

    @property
    def most_rows(self) -> int:
        """A bound on the rows that these tiles give."""
        return min(int(self.tile_draws.sum()) + len(self.certain), self.tile * len(self.tile_draws))

    def row_lists(self, most: int, stop: int) -> Iterator[Ints]:
        """The tiles' rows below `stop`, at `most` so many at a time."""
        step = max(most // self.tile, 1)
        for at in range(0, len(self.tile_start), step):
            rows = (self.tile_start[at : at + step, None] + np.arange(self.tile)).ravel()
            yield rows[: np.searchsorted(rows, stop)]

    def take(self, block: Block, score: Floats) -> Sample:
        """Split the draws of the block's tiles among their rows."""
        tiles = slice(*np.searchsorted(self.tile_start, [block.row[0], block.row[-1] + 1]))
        certain = block.positions_of(self.certain)
        score[certain] = 0.0
        mass = _by_tile(score, self.tile)
        counts = split(self.key, mass, self.tile_start[tiles], self.tile_draws[tiles]).ravel()
        counts[certain] = 1
        taken = np.flatnonzero(counts > 0)
        count, tile, is_drawn = counts[taken], taken // self.tile, score[taken] > 0
        total = np.where(is_drawn, tile_totals(score, self.tile)[tile], 1.0)
        chance = self.tile_chance[tiles][tile] * score[taken] / total
        if not self.distinct:
            each = 1 / (self.draws * chance)
            return Sample(block[taken], count * each, count * each**2, int(count.sum()))
        with np.errstate(divide="ignore"):
            probability = -np.expm1(self.draws * np.log1p(-np.minimum(chance, 1.0)))
        probability[~is_drawn] = 1.0
        return Sample.included_with(block[taken], probability, int(count.sum()))


def plan_draw(
    purpose: tuple[int | str, ...],
    span: range,
    tile_mass: Floats,
    largest: dict[str, np.ndarray] | None,
    size: int,
) -> DrawPlan:
    """Set the take-all rows aside, from the `largest` scores, and split the rest among tiles.

    Without `largest` it is the plain draw. `tile_mass` is overwritten.
    """
    tile = tile_rows(len(span))
    certain = np.empty(0, np.int64)
    if largest is not None:
        order = np.argsort(-largest["key"], kind="stable")
        order = order[: count_certain(largest["key"][order], tile_mass.sum(), size)]
        certain = largest["row"][order]
        tiles = (certain - span.start) // tile
        before = tile_mass[tiles]
        np.subtract.at(tile_mass, tiles, largest["key"][order])
        tile_mass[tiles[tile_mass[tiles] < 1e-13 * before]] = 0.0  # only rounding is left
    draws = size - len(certain)
    hit, counts = _split_among_tiles(purpose, tile_mass, draws)
    needed = np.sort(np.append(hit, (certain - span.start) // tile))
    needed = needed[np.diff(needed, prepend=-1) > 0]
    tile_draws = np.zeros(len(needed), np.int64)
    tile_draws[np.searchsorted(needed, hit)] = counts
    return DrawPlan(
        key=stream_key(*purpose, "rows"),
        tile=tile,
        tile_start=span.start + needed * tile,
        tile_draws=tile_draws,
        tile_chance=tile_mass[needed] / max(tile_mass.sum(), np.finfo(float).tiny),
        certain=np.sort(certain),
        draws=draws,
        mass=float(tile_mass.sum()),
        distinct=largest is not None,
    )


def _split_among_tiles(
    purpose: tuple[int | str, ...], mass: Floats, draws: int
) -> tuple[Ints, Ints]:
    """The tiles that are hit, and how often. Going by groups spares a count for every tile."""
    starts = np.arange(0, len(mass), _GROUP_TILES)
    group_mass = np.add.reduceat(mass, starts)[None]
    shares = split(stream_key(*purpose, "groups"), group_mass, starts[:1], np.array([draws]))
    key, hit, counts = stream_key(*purpose, "tiles"), [], []
    for start, share in zip(starts[:, None], shares.T.copy(), strict=True):
        count = split(key, mass[None, start[0] : start[0] + _GROUP_TILES], start, share)[0]
        own = np.flatnonzero(count > 0)
        hit.append(start + own)
        counts.append(count[own])
    return np.concatenate(hit), np.concatenate(counts)
