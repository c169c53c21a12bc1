"""Directions from which to search for a single index."""

from dataclasses import replace

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.index.columns import tamed
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.rare import rare_levels
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import inverse_root
from streamsim.numerics.rowmatrix import cross_products

_RIDGE = 1e-10


def ranks(y: Floats) -> Floats:
    """Between 0 and 1; equal values share one."""
    _, position, count = np.unique(y, return_inverse=True, return_counts=True)
    return (np.cumsum(count) - count / 2)[position] / len(y)


class Whitened:
    """Some of the columns, made uncorrelated over the usual rows."""

    def __init__(self, index: SingleIndex, rows: Block, columns: np.ndarray) -> None:
        weight = tamed(rows, index.scaling).weights()
        self.share = weight / weight.sum()
        z = index.scaling.apply(rows.x)[columns]
        z -= (z @ self.share)[:, None]
        covariance = cross_products(z, self.share)
        # A column that does not vary in these rows gets no slope from them.
        spare = np.where(np.diagonal(covariance) > _RIDGE**2, _RIDGE * np.diagonal(covariance), 1.0)
        self.root = inverse_root(covariance + np.diag(spare))
        self.rows = self.root @ z

    def slopes(self, y: Floats) -> Floats:
        """Least squares."""
        return self.rows @ (self.share * (y - self.share @ y))

    def principal(self, y: Floats, count: int) -> Floats:
        """Principal Hessian directions find a symmetric link, whose least squares slope is zero."""
        residual = y - self.share @ y - self.slopes(y) @ self.rows
        # Dividing by the norm keeps a few far rows from deciding the Hessian.
        pull = self.share * residual / (len(self.rows) + np.square(self.rows).sum(axis=0))
        values, axes = np.linalg.eigh((self.rows * (pull - pull.sum() * self.share)) @ self.rows.T)
        return axes.T[np.argsort(-np.abs(values))[:count]]


class Starts:
    """From a blank index, whose linear terms have their slopes."""

    def __init__(self, blank: SingleIndex, rows: Block, family: Family) -> None:
        self._blank, self._used = blank, np.flatnonzero(blank.kept[blank.inside])
        # A rare level starts where the others are: its few rows would send it anywhere.
        common = np.setdiff1d(self._used, [j for j, *_ in rare_levels(rows, blank.inside)])
        self._used = common if len(common) else self._used
        self._white = Whitened(blank, rows, self._used)
        flat = rows.with_offset(blank(rows.x))
        self._y = family.derivatives(family.encode(rows.y), flat, family.mean(flat))[0]
        # The scores of equal responses differ by their offsets alone, which ranks would magnify.
        is_tied = not family.has_even_noise and np.mean(rows.y == np.median(rows.y)) > 0.5
        self._tamed = np.arcsinh(self._y / (self._y.std() or 1.0)) if is_tied else ranks(self._y)

    def first(self) -> list[tuple[SingleIndex, bool]]:
        """Each with whether it is least squares: on y, or on its ranks, which tame a heavy tail."""
        white, rank = self._white, self._tamed
        directions = [white.slopes(rank), white.slopes(self._y), *white.principal(rank, 2)]
        return [(self._along(one), at < 2) for at, one in enumerate(directions) if one.any()]

    def shaken(
        self, index: SingleIndex, size: float, random: np.random.Generator
    ) -> list[SingleIndex]:
        """With noise of this standard deviation added to the index, and taken from it."""
        noise = self._along(random.standard_normal(len(self._used))).slopes
        noise[index.outside] = 0.0
        return [replace(index, slopes=index.slopes + way * noise) for way in (size, -size)]

    def _along(self, direction: Floats) -> SingleIndex:
        slopes = self._blank.slopes.copy()
        slopes[self._blank.inside] = 0.0
        slopes[self._used] = direction / np.linalg.norm(direction) @ self._white.root
        return replace(self._blank, slopes=slopes)
