"""Each class's log-odds against the reference, as a line in the columns."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.compiled.primitives import exp
from streamsim.models.classes.pairs import pair_factor
from streamsim.models.families.family import Family
from streamsim.models.linear.predictor import LEAST_CURVATURE, Linear
from streamsim.models.moments import Scaling
from streamsim.models.predictor import Coefficients
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix


class Odds(NamedTuple):
    """Of one class for each row, against all the others. Classes run down, the reference first."""

    log: Floats
    chance: Floats
    miss: Floats
    """1 − chance, with digits of its own."""
    is_own: Bools
    shares: Floats
    """Each other class's part of the miss."""
    rival: Floats
    """The highest of their lines."""

    @staticmethod
    def of(values: Floats, y: Floats | int) -> Odds:
        is_own = np.broadcast_to(np.arange(len(values))[:, None] == y, values.shape)
        rival = np.where(is_own, -np.inf, values).max(axis=0)
        shares = values - rival
        gap = np.where(is_own, shares, 0.0).sum(axis=0)
        shares = exp(shares) * ~is_own
        own, others = exp(gap), shares.sum(axis=0)
        whole = own + others
        shares /= others
        return Odds(gap - np.log(others), own / whole, others / whole, is_own, shares, rival)

    @property
    def chances(self) -> Floats:
        return np.where(self.is_own, self.chance, self.shares * self.miss)

    @property
    def contrast(self) -> Floats:
        """The derivatives of `log` in the lines."""
        return self.is_own[1:] - self.shares[1:]

    @property
    def deviance(self) -> Floats:
        return 2 * (np.maximum(-self.log, 0) + np.log1p(exp(-np.abs(self.log))))


@dataclass(frozen=True)
class Lines(Linear):
    """`slopes` has a column for each line, and the parameters are each line's in turn.

    As one number for a row, it is the log-odds of class `y`, by default the reference.
    """

    kind = "classes"
    intercept: Floats  # type: ignore[assignment]

    def __call__(self, x: Floats, y: Floats | int = 0) -> Floats:
        return Odds.of(self.values(self.features(x)), y).log

    def jacobian(self, x: Floats, y: Floats | int = 0) -> tuple[RowMatrix, Floats]:
        odds = Odds.of(self.values(z := self.features(x)), y)
        return self.jacobian_at(z, odds), odds.log

    def jacobian_at(self, z: Floats, odds: Odds) -> RowMatrix:
        return RowMatrix(self.mixed((odds.contrast[:, None] * z).reshape(len(self.unmixed), -1)))

    def features(self, x: Floats) -> Floats:
        """z and then 1, with a column for each row."""
        z = self.scaling.apply(x, spare=1)
        z[-1] = 1.0
        return z

    def values(self, z: Floats) -> Floats:
        """Of every class's line. The reference's is 0."""
        return np.vstack([np.zeros(len(z)), self.lines]) @ z

    @property
    def lines(self) -> Floats:
        return np.ascontiguousarray(np.vstack([self.slopes, self.intercept]).T)

    @property
    def unmixed(self) -> Floats:
        return self.lines.ravel()

    @property
    def used(self) -> Bools:
        return np.tile(super().used, len(self.intercept))

    @property
    def is_plain(self) -> bool:
        return False

    def slope_jacobian(self) -> Floats:
        """Of every class's slopes less their mean, so that a ridge favours no reference."""
        count, columns = len(self.intercept) + 1, len(self.kept)
        jacobian = np.kron(np.eye(count)[:, 1:] - 1 / count, np.eye(columns, columns + 1))
        return self.mixed(jacobian.T.astype(float)).T

    def conditioned(self, rows: Block, curvature: Floats) -> Self:
        """Across the lines too: a far row can fix the difference of two, and leave their sum."""
        z, weight = self.features(rows.x), rows.weights() / rows.weights().sum()
        chances, used = Odds.of(self.values(z), rows.y).chances, self.used
        least = LEAST_CURVATURE * curvature.mean() / rows.weights().sum()
        factor = pair_factor(
            z[super().used],
            lambda one, other: np.maximum(weight * chances[one] * chances[other], least),
            len(chances),
        )
        mixing = np.eye(len(used))
        mixing[np.ix_(used, used)] = np.linalg.inv(factor).T
        return replace(self, mixing=mixing)

    def moved(self, step: Floats) -> Self:
        step = (step if self.mixing is None else step @ self.mixing).reshape(-1, len(self.kept) + 1)
        return replace(
            self, slopes=self.slopes + step[:, :-1].T, intercept=self.intercept + step[:, -1]
        )

    def directions(self, columns: Bools) -> Floats:
        free = replace(self, kept=columns).used
        return np.eye(len(free))[:, free]

    def control_features(self, rows: Block, family: Family) -> RowMatrix:
        """z and 1, both again times each class's probability, then a 0/1 feature for each class."""
        odds = Odds.of(self.values(z := self.features(rows.x)), rows.y)
        by_class = (odds.chances[:, None] * z).reshape(-1, len(rows))  # these add up to z
        return RowMatrix(np.vstack([by_class, odds.is_own[1:]]))

    def scan_axes(self, axes: Floats, unit: float) -> tuple[Floats, Floats]:
        scaled, shifts = super().scan_axes(axes, 1.0)
        scaled[:, len(self.kept) :: len(self.kept) + 1] *= unit
        return scaled, shifts

    def coefficients(self) -> Coefficients:
        """Each class's slopes in turn, and then their intercepts."""
        one = Linear(self.scaling, self.slopes[:, 0], self.kept, 0.0, None, self.has_intercept)
        own, each = one.coefficients().jacobian, np.eye(len(self.intercept))
        to_user = np.vstack([np.kron(each, rows) for rows in np.split(own, [len(self.kept)])])
        return Coefficients(to_user @ self.unmixed, self.mixed(to_user.T).T)

    def rescaled(self, scaling: Scaling, kept: Bools) -> Lines:
        slopes = self.slopes * (scaling.scale / self.scaling.scale * kept)[:, None]
        intercept = self.lines @ self.features(scaling.centre[None])[:, 0]
        return Lines(scaling, slopes, kept, intercept, None, self.has_intercept)

    def state(self) -> dict[str, Any]:
        others = Linear.state(replace(self, intercept=np.float64(0)))  # type: ignore[arg-type]
        return others | {"slopes": self.slopes.T, "intercept": self.intercept}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        slopes, intercept = (np.array(state[name], float) for name in ("slopes", "intercept"))
        one = Linear.from_state(state | {"slopes": slopes[0], "intercept": 0.0})
        return cls(one.scaling, slopes.T, one.kept, intercept, one.mixing, one.has_intercept)
