"""What a predictor offers to the solver, the scores, the standard errors and the reports."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.moments import Scaling
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix


class Coefficients(NamedTuple):
    """In the user's units: the columns', then the intercept if there is one."""

    values: Floats
    jacobian: Floats
    """Their derivatives in the parameters."""


@dataclass(frozen=True)
class Predictor(ABC):
    """From a row to its mean on the link's scale, before any offset.

    Its parameters are on standardised columns: the slopes, then its own.
    """

    kind: ClassVar[str]
    is_flexible: ClassVar[bool] = False
    """Whether it has a curve, which can bend to single rows and is a guess beyond them."""

    scaling: Scaling
    slopes: Floats
    kept: Bools
    """The columns that were fitted; the others' slopes are 0."""

    @abstractmethod
    def __call__(self, x: Floats) -> Floats: ...

    @abstractmethod
    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        """The derivatives in the parameters, and the values."""

    @property
    @abstractmethod
    def parameters(self) -> Floats: ...

    @abstractmethod
    def moved(self, step: Floats) -> Self:
        """With `step` added to the parameters."""

    @abstractmethod
    def directions(self, columns: Bools) -> Floats:
        """A basis of the ways in which the reported coefficients of `columns` can move."""

    @property
    def is_plain(self) -> bool:
        """Whether its jacobian is the standardised columns and a constant."""
        return False

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a column's slopes: nothing, unless there is a line for each class."""
        return self.slopes.shape[1:]

    def slope_jacobian(self) -> Floats:
        """The slopes' derivatives in the parameters."""
        return np.eye(len(self.slopes), len(self.parameters))

    def nuisance(self) -> Floats:
        """A basis of the ways in which the other parameters can move."""
        return np.zeros((len(self.parameters), 0))

    def free(self) -> Floats:
        return np.hstack([self.nuisance(), self.directions(self.kept)])

    @abstractmethod
    def control_features(self, rows: Block, family: Family) -> RowMatrix:
        """Features in which a nearby fit's score and jacobian are nearly linear."""

    @abstractmethod
    def scan_fields(self) -> dict[str, Any]:
        """The fields of the scan kernel's `Link` that differ from their defaults."""

    @abstractmethod
    def scan_axes(self, axes: Floats, unit: float) -> tuple[Floats, Floats]:
        """Axes in the parameters as the scan kernel's `Metric.rotation` and `Metric.shifts`."""

    @abstractmethod
    def scan_gradient(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        """The gradient's dense and band parts, from the scan kernel's sums."""

    @abstractmethod
    def coefficients(self) -> Coefficients: ...

    @abstractmethod
    def index(self, x: Floats) -> Floats:
        """The standardised combination of the columns that the mean depends on."""

    def reported_index(self, x: Floats, value: Floats) -> tuple[Floats, Floats | float]:
        """The index as users see it, and the part of the rows' `value` that it does not give."""
        return value, 0.0

    def curve(self, index: Floats | None) -> tuple[Floats, RowMatrix] | None:
        """Reported indices (by default a grid), and the jacobian of the curve there."""
        return None

    def finished(self, covariance: Floats, plain: Floats) -> tuple[Predictor, Floats]:
        """As it is stored, with its covariance. `plain` is the covariance under equal noise."""
        return self, covariance

    def rival_variances(self) -> Floats | float:
        """What the coefficients' intervals need, to reach other fits that are as good."""
        return 0.0

    @property
    def knots(self) -> int | None:
        return None

    def state(self) -> dict[str, Any]:
        return {"kind": self.kind, **vars(self.scaling), "slopes": self.slopes, "kept": self.kept}

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...


def shared_fields(state: dict[str, Any]) -> tuple[Scaling, Floats, Bools]:
    scaling = Scaling.from_state(state)
    slopes, kept = np.array(state["slopes"], float), np.array(state["kept"], bool)
    return scaling, slopes.reshape(scaling.centre.shape), kept.reshape(scaling.centre.shape)
