"""What every fitted model offers to the solver, the scorer and the standard errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamsim.models.families import Family
from streamsim.models.moments import Scaling
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import RowMatrix, sum_over_parts


class Linearised(NamedTuple):
    """A fit at some rows. A row's gradient is residual × jacobian."""

    jacobian: RowMatrix
    predictor: Floats
    """The mean on the link's scale; `jacobian` is its derivative in the parameters."""
    mean: Floats
    y: Floats
    """As the family counts it."""
    residual: Floats
    variance: Floats


class Terms(NamedTuple):
    """Weighted sums over rows, before any penalty. They add up across blocks."""

    rows: int
    weight: float
    deviance: float
    squares: float
    """Σ w·e²."""
    rounding: float
    """Σ w·y², against which rounding error in the residuals is judged."""
    variance: float
    pearson: float
    gradient: Floats
    """Of minus half the deviance."""
    hessian: Floats
    """Its Gauss-Newton part, which is all of it for a GLM."""
    curvature: Floats | float
    """The rest, where it was asked for."""

    @property
    def dispersion(self) -> float:
        """φ: the mean squared residual over the mean variance function."""
        return self.squares / max(self.variance, 1e-100)


class Coefficients(NamedTuple):
    """In the user's units: the columns', then the intercept if the model has one."""

    values: Floats
    jacobian: Floats
    """Their derivatives in the fit's parameters."""


@dataclass(frozen=True)
class Fit(ABC):
    """Parameters on standardised predictors: the slopes, then the model's own."""

    kind: ClassVar[str]
    own_leverage: ClassVar[float]
    """1 if standard errors correct for a row's pull on the full fit (HC3), 0 if not (HC0)."""

    family: Family
    scaling: Scaling
    slopes: Floats
    kept: Bools
    """The columns that were fitted; the others' slopes are 0."""
    penalty: float

    @property
    @abstractmethod
    def parameters(self) -> Floats: ...

    @abstractmethod
    def moved(self, step: Floats) -> Self:
        """With `step` added to the parameters."""

    @abstractmethod
    def directions(self, columns: Bools) -> Floats:
        """A basis of the ways in which the reported coefficients of `columns` can move."""

    def nuisance(self) -> Floats:
        """A basis of the ways in which the other parameters can move."""
        return np.zeros((len(self.parameters), 0))

    def free(self) -> Floats:
        return np.hstack([self.nuisance(), self.directions(self.kept)])

    @abstractmethod
    def penalty_root(self) -> Floats:
        """D such that the fit minimises mean deviance + ‖D·parameters‖²."""

    @abstractmethod
    def predictor(self, x: Floats) -> Floats:
        """The mean on the link's scale, before any offset."""

    @abstractmethod
    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        """The derivatives of `predictor` in the parameters, and its values."""

    def curvature(self, x: Floats, weighted_residual: Floats) -> Floats | float:
        """−Σ w·e·(second derivatives of the predictor)."""
        return 0.0

    @abstractmethod
    def control_features(self, rows: Block) -> RowMatrix:
        """Features in which another fit's residual and jacobian are nearly linear."""

    @abstractmethod
    def coefficients(self) -> Coefficients: ...

    @abstractmethod
    def link(self) -> dict[str, Any]:
        """The fields of the scan kernel's `Link` that differ from their defaults."""

    @abstractmethod
    def gradient_total(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        """The gradient's dense and band parts, from the scan kernel's sums."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The model's own stored fields."""

    def linearise(self, rows: Block) -> Linearised:
        jacobian, predictor = self.jacobian(rows.x)
        if rows.offset is not None:
            predictor += rows.offset
        mean, y = self.family.mean(predictor), self.family.encode(rows.y)
        return Linearised(jacobian, predictor, mean, y, y - mean, self.family.variance(mean))

    def deviance(self, rows: Block) -> float:
        predictor = self.predictor(rows.x) + (0.0 if rows.offset is None else rows.offset)
        each = self.family.deviance(
            self.family.encode(rows.y), predictor, self.family.mean(predictor)
        )
        return float(each.sum() if rows.weight is None else rows.weight @ each)

    def terms(self, rows: Block, curved: bool = False, precision: Precision = np.float64) -> Terms:
        def of_part(part: slice) -> Terms:
            return self._terms(rows[part], curved, precision)

        return sum_over_parts(of_part, len(rows), len(self.slopes) + 8)

    def _terms(self, rows: Block, curved: bool, precision: Precision) -> Terms:
        at, weight = self.linearise(rows), rows.weights()
        weighted_residual = weight * at.residual
        return Terms(
            rows=len(rows),
            weight=weight.sum(),
            deviance=float(weight @ self.family.deviance(at.y, at.predictor, at.mean)),
            squares=float(weighted_residual @ at.residual),
            rounding=float((weight * at.y) @ at.y),
            variance=float(weight @ at.variance),
            pearson=float(weighted_residual @ (at.residual / np.maximum(at.variance, 1e-100))),
            gradient=at.jacobian.total(weighted_residual),
            hessian=at.jacobian.gram(weight * at.variance, precision),
            curvature=self.curvature(rows.x, weighted_residual) if curved else 0.0,
        )
