"""The penalty of an additive model: each curve's roughness, beside a ridge on the other columns."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.reml import Quadratic, best_strengths
from streamsim.models.penalty import Penalty, Step
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.basis import Basis
from streamsim.numerics.linear_algebra import inverse_root

# Of a curve's information. It is small, since a tie may hold only in a sample.
_TIE_BREAK = 1e-6
# λ times a typical axis's roughness, and times the least, over the information.
_LEAST_STIFFNESS, _MOST_STIFFNESS = 1e-18, 1e7
# Of a curve's information. It holds the B-splines that no row reaches, however small λ is.
_LEAST_RIDGE = 1e-12


@lru_cache(64)
def _axes(bases: tuple[Basis, ...]) -> tuple[Floats, Floats]:
    """Orthonormal columns of coefficients, and their roughness in each variable."""
    axes, values = zip(*(basis.roughness for basis in bases), strict=True)
    grids = np.meshgrid(*values[::-1], indexing="ij")[::-1]
    return reduce(np.kron, axes[::-1]), np.array([grid.ravel() for grid in grids])


@dataclass(frozen=True)
class CurvePenalty:
    first: int
    bases: tuple[Basis, ...]
    means: Floats
    """Of its columns. Adding a constant changes no fit, so a penalty holds its mean at 0."""
    information: float
    """Of a typical coefficient, for each unit of the rows' weight."""
    strengths: tuple[float, ...] = ()
    """λ for each variable."""
    tied: tuple[int, ...] = ()
    """Of its `straight` parts, those that earlier terms span, as s(x) does one of te(x, z)."""

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.means))

    @cached_property
    def axes(self) -> Floats:
        return _axes(self.bases)[0]

    @cached_property
    def roughness(self) -> Floats:
        return _axes(self.bases)[1]

    @property
    def jumps(self) -> Floats:
        """Rows that give the steps from its ends to the levels of far values."""
        found = []
        for at, basis in enumerate(self.bases):
            each: list[Any] = [np.eye(other.size) for other in self.bases]
            each[at] = np.diff(each[at], axis=0)[np.diff(basis.is_fenced)]
            found.append(reduce(np.kron, each[::-1]))
        return np.vstack(found)

    @property
    def straight(self) -> Floats:
        """Orthonormal columns of coefficients that have no roughness or jump, and a mean of 0."""
        axes = self.axes[:, ~self.roughness.any(axis=0)]
        mean = self.means / (np.linalg.norm(self.means) or 1.0)
        _, sizes, turn = np.linalg.svd(np.vstack([mean, self.jumps]) @ axes)
        return np.asarray(axes @ turn[np.count_nonzero(sizes > 1e-4) :].T)

    @property
    def stiffness(self) -> Floats:
        """Along each axis."""
        return np.array(self.strengths or self.ranges[:, 1]) @ self.roughness

    @property
    def ranges(self) -> Floats:
        """For each λ: its least, one to start from, and its greatest."""
        bent = [np.sort(row[row > 0]) for row in self.roughness]
        typical = np.array([[row[len(row) // 2]] * 2 + [row[0]] for row in bent])
        return self.information * np.array([_LEAST_STIFFNESS, 0.1, _MOST_STIFFNESS]) / typical

    def fixed_root(self, ridge: float) -> Floats:
        """On the axes: what does not depend on λ."""
        loose = np.vstack([self.straight.T[list(self.tied)], self.jumps]) @ self.axes
        mean = self.means @ self.axes / (np.linalg.norm(self.means) or 1.0)
        rows = np.sqrt(self.information) * np.vstack([np.sqrt(_TIE_BREAK) * loose, mean])
        # It spares the constant, which is the centring's to settle.
        deviations = self.axes - self.axes.mean(axis=0) * self.means.any()
        return np.vstack([rows, np.sqrt(ridge + _LEAST_RIDGE * self.information) * deviations])

    def state(self) -> dict[str, Any]:
        own = {"first": self.first, "means": self.means, "information": self.information}
        bases = [[list(basis.knots), basis.is_cyclic, *basis.fences] for basis in self.bases]
        return own | {"bases": bases, "strengths": list(self.strengths), "tied": list(self.tied)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> CurvePenalty:
        bases = tuple(
            Basis(tuple(knots), cyclic, tuple(far)) for knots, cyclic, *far in state["bases"]
        )
        means, strengths = np.array(state["means"], float), tuple(state["strengths"])
        tied = tuple(state["tied"])
        return CurvePenalty(state["first"], bases, means, state["information"], strengths, tied)


class _Turned(NamedTuple):
    """A point on the curves' axes, with all of the penalty but the roughness."""

    hessian: Floats
    gradient: Floats
    parameters: Floats
    used: Ints


@dataclass(frozen=True)
class Roughness(Penalty):
    """`strength` is the ridge's."""

    curves: tuple[CurvePenalty, ...] = ()
    noise: float = 0.0
    """The dispersion, per unit of weight, for which the curves' λ were chosen."""

    def root(self, predictor: Linear) -> Floats:
        ridge = self._ridge(predictor)
        plain = np.zeros((np.count_nonzero(ridge), len(ridge)))
        plain[np.arange(len(plain)), np.flatnonzero(ridge)] = np.sqrt(self.strength)
        fixed = [curve.fixed_root(self.strength) for curve in self.curves]
        return np.vstack([plain, self._spread(predictor, fixed), self.rough_root(predictor)])

    def step(self, predictor: Any, totals: Totals) -> Step:
        """On the axes, where no λ is too large for the Hessian's digits."""
        hessian, gradient, parameters, used = self._turned(predictor, totals)
        stiffness = np.zeros(len(gradient))
        for curve in self.curves:
            stiffness[curve.columns] = totals.weight * curve.stiffness
        hessian[np.diag_indices(len(gradient))] += stiffness
        whitener = np.zeros((len(used), len(gradient)))
        whitener[:, used] = inverse_root(hessian[np.ix_(used, used)])
        white = whitener @ (gradient - stiffness * parameters)
        for curve in self.curves:
            turn = predictor.scaling.scale[curve.columns, None] * curve.axes
            whitener[:, curve.columns] = whitener[:, curve.columns] @ turn.T
        return Step(whitener, white)

    def tuned(self, predictor: Linear, totals: Totals, rows: int, noise: float | None) -> Self:
        """By REML, on the quadratic that these totals give. Without a `noise`, that is fitted too.

        The search starts afresh, so that the outcome depends on nothing but the totals.
        """
        if not self.curves:
            return self
        hessian, gradient, parameters, used = self._turned(predictor, totals)
        roughness = np.zeros((sum(len(c.bases) for c in self.curves), len(gradient)))
        ends = np.cumsum([len(curve.bases) for curve in self.curves])
        for curve, own in zip(self.curves, np.split(roughness, ends[:-1]), strict=True):
            own[:, curve.columns] = totals.weight * curve.roughness
        deviance = totals.deviance, 1e-15 * totals.deviance + 1e-28 * totals.rounding
        fit = Quadratic(hessian[np.ix_(used, used)], gradient[used], parameters[used], *deviance)
        ranges = np.vstack([curve.ranges for curve in self.curves])
        strengths, noise = best_strengths(fit, roughness[:, used], ranges, rows, noise)
        pairs = zip(self.curves, np.split(strengths, ends[:-1]), strict=True)
        curves = tuple(replace(curve, strengths=tuple(own.tolist())) for curve, own in pairs)
        return replace(self, curves=curves, noise=noise)

    def bias(self, predictor: Linear, whitener: Floats, weight: float) -> Floats:
        """The covariance of what smoothing removes, if curves are as rough as their λ expect."""
        pull = self.rough_root(predictor) @ whitener.T @ whitener
        return self.noise * weight * pull.T @ pull

    def state(self) -> dict[str, Any]:
        return super().state() | {"curves": [curve.state() for curve in self.curves]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        curves = tuple(map(CurvePenalty.from_state, state["curves"]))
        return cls(float(state["penalty"]), curves, state["noise"])

    def _ridge(self, predictor: Linear) -> Floats:
        ridge = np.append(np.full(len(predictor.slopes), self.strength), 0.0)
        for curve in self.curves:
            ridge[curve.columns] = 0.0
        return ridge

    def rough_root(self, predictor: Linear) -> Floats:
        return self._spread(predictor, [np.diag(np.sqrt(c.stiffness)) for c in self.curves])

    def _spread(self, predictor: Linear, roots: list[Floats]) -> Floats:
        """From each curve's axes to all the parameters."""
        wide, at = np.zeros((sum(map(len, roots)), len(predictor.slopes) + 1)), 0
        for curve, root in zip(self.curves, roots, strict=True):
            own = root @ curve.axes.T / predictor.scaling.scale[curve.columns]
            wide[at : (at := at + len(root)), curve.columns] = own
        return wide

    def _turned(self, predictor: Linear, totals: Totals) -> _Turned:
        parameters, ridge = predictor.parameters.copy(), totals.weight * self._ridge(predictor)
        hessian, gradient = totals.hessian + np.diag(ridge), totals.gradient - ridge * parameters
        for curve in self.curves:
            own, scale = curve.columns, predictor.scaling.scale[curve.columns]
            turn, root = scale[:, None] * curve.axes, curve.fixed_root(self.strength)
            hessian[own] = turn.T @ hessian[own]
            hessian[:, own] = hessian[:, own] @ turn
            hessian[own, own] += totals.weight * root.T @ root
            parameters[own] = (parameters[own] / scale) @ curve.axes
            gradient[own] = gradient[own] @ turn - totals.weight * root @ parameters[own] @ root
        used = np.flatnonzero(np.append(predictor.kept, True))
        return _Turned(hessian, gradient, parameters, used)
