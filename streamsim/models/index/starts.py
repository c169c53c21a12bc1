"""Directions from which to search for a single index."""

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import inverse_root
from streamsim.numerics.rowmatrix import parts


def ranks(y: Floats) -> Floats:
    """Between 0 and 1; equal values share one."""
    _, position, count = np.unique(y, return_inverse=True, return_counts=True)
    return (np.cumsum(count) - count / 2)[position] / len(y)


class Starts:
    """From standardised index columns z, which run down, and a response. z is overwritten."""

    def __init__(self, z: Floats, y: Floats, weight: Floats, covariance: Floats) -> None:
        self._root = inverse_root(covariance)
        self._share = weight / weight.sum()
        self._white, self._parts = z[: len(self._root)], parts(len(y), len(z))
        z -= (z @ self._share)[:, None]
        for part in self._parts:
            self._white[:, part] = self._root @ z[:, part]
        self._y, self._rank = y, ranks(y)
        self._rank -= self._rank @ self._share

    def least_squares(self) -> list[Floats]:
        """On the ranks of y, which withstand a heavy tail, and on y itself."""
        slopes = (self._white @ (self._share * values) for values in (self._rank, self._y))
        return [self._root.T @ start for start in slopes if start.any()]

    def principal(self) -> list[Floats]:
        """Principal Hessian directions find a symmetric link, whose least squares slope is zero."""
        white, share, rank = self._white, self._share, self._rank
        residual = rank - white @ (share * rank) @ white
        # Dividing by the norm keeps a few far rows from deciding the Hessian.
        norms = np.concatenate([np.square(white[:, part]).sum(axis=0) for part in self._parts])
        tamed = share * residual / (len(white) + norms)
        tamed -= tamed.sum() * share
        hessian = sum((white[:, at] * tamed[at]) @ white[:, at].T for at in self._parts)
        values, axes = np.linalg.eigh(hessian)
        return list(axes.T[np.argsort(-np.abs(values))[:2]] @ self._root)

    def scattered(self, around: Floats, count: int) -> list[Floats]:
        """Fixed pseudo-random directions, some near `around` and some anywhere."""
        noise = np.random.default_rng(0).standard_normal((count, len(around)))
        pull = np.resize([0.0, 0.7, 1.5], count)[:, None]
        return list(noise / np.sqrt(len(around)) @ self._root + pull * around)
