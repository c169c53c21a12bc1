"""A slope for each column, and an intercept."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.moments import Scaling
from streamsim.models.predictor import Coefficients, Predictor, shared_fields
from streamsim.models.rank import qr_factor, triangle
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix

LEAST_CURVATURE = 1e-20
# The scan kernel's features are singles, whose rounding a larger gain would turn into scores.
_MOST_GAIN = 1e5


@dataclass(frozen=True)
class Linear(Predictor):
    kind = "glm"
    intercept: float
    mixing: Floats | None = None
    """Where columns are nearly collinear, it turns (z, 1) into features that are not.

    The parameters, and so every Hessian and variance, are then those of these features.
    """
    has_intercept: bool = True
    """Without one, the intercept and the scaling's centres stay 0."""

    def __call__(self, x: Floats) -> Floats:
        return self.index(x) + self.intercept

    def index(self, x: Floats) -> Floats:
        return self.scaling.project(x, self.slopes)

    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        z = self.scaling.apply(x, spare=1)
        z[-1] = 1.0
        return RowMatrix(self.mixed(z)), self.unmixed @ z

    @property
    def unmixed(self) -> Floats:
        return np.append(self.slopes, self.intercept)

    @property
    def used(self) -> Bools:
        """The parameters that are fitted."""
        return np.append(self.kept, self.has_intercept)

    def mixed(self, features: Floats) -> Floats:
        """Of (z, 1), or of a gradient in them."""
        return features if self.mixing is None else self.mixing @ features

    def unmixed_gradient(self, gradient: Floats) -> Floats:
        if self.mixing is None:
            return gradient
        return np.asarray(np.linalg.solve(self.mixing, gradient))

    @property
    def is_plain(self) -> bool:
        return self.mixing is None

    def slope_jacobian(self) -> Floats:
        return super().slope_jacobian() if self.mixing is None else self.mixing.T[:-1]

    def conditioned(self, rows: Block, curvature: Floats) -> Self:
        """With features that are orthonormal under these weights, so its Hessian is nearly 1."""
        used, mixing = self.used, np.eye(len(self.kept) + 1)
        weight = np.maximum(curvature, LEAST_CURVATURE * np.abs(curvature).mean() or 1.0)
        factor = triangle(qr_factor(rows, self.scaling, weight)[:, used])
        mixing[np.ix_(used, used)] = np.linalg.inv(factor).T
        return replace(self, mixing=mixing)

    @cached_property
    def parameters(self) -> Floats:
        if self.mixing is None:
            return self.unmixed
        return np.asarray(np.linalg.solve(self.mixing.T, self.unmixed))

    def moved(self, step: Floats) -> Self:
        step = step if self.mixing is None else step @ self.mixing
        return replace(self, slopes=self.slopes + step[:-1], intercept=self.intercept + step[-1])

    def directions(self, columns: Bools) -> Floats:
        return np.eye(len(columns) + 1)[:, np.append(columns, self.has_intercept)]

    def control_features(self, rows: Block, family: Family) -> RowMatrix:
        """z and 1, both again times the curvature, then the score's two terms (often y and μ)."""
        width = len(self.parameters)
        features = self.scaling.apply(rows.x, spare=width + 3)
        features[width - 1] = 1.0
        predictor = self.unmixed @ features[:width]
        predictor = rows.with_offset(predictor)
        mean = family.mean(predictor)
        score, curvature, _ = family.derivatives(rows.y, predictor, mean)
        np.multiply(features[:width], curvature, out=features[width:-2])
        np.negative(family.derivatives(0.0, predictor, mean)[0], out=features[-1])
        np.add(score, features[-1], out=features[-2])
        return RowMatrix(features)

    def scan_fields(self) -> dict[str, Any]:
        return {"intercept": float(self.intercept)}

    def scan_axes(self, axes: Floats, unit: float) -> tuple[Floats, Floats]:
        if self.mixing is not None:
            gain = np.linalg.norm(self.mixing, axis=1, keepdims=True)
            axes = axes @ (self.mixing * np.minimum(_MOST_GAIN / gain, 1))
        return np.column_stack([axes[:, :-1], unit * axes[:, -1]]), np.zeros((0, 0, 4))

    def scan_gradient(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        return self.mixed(dense), np.empty(0)

    def coefficients(self) -> Coefficients:
        to_user = np.diag(np.append(1 / self.scaling.scale, 1.0))
        to_user[-1, :-1] = -self.scaling.centre / self.scaling.scale
        to_user = to_user if self.has_intercept else to_user[:-1]
        return Coefficients(
            to_user @ self.unmixed, to_user if self.mixing is None else to_user @ self.mixing.T
        )

    def rescaled(self, scaling: Scaling, kept: Bools) -> Linear:
        """The same predictor on another standardisation, less the columns that are not kept."""
        slopes = self.slopes / self.scaling.scale * scaling.scale * kept
        return Linear(
            scaling, slopes, kept, self(scaling.centre[None])[0], None, self.has_intercept
        )

    def state(self) -> dict[str, Any]:
        own: dict[str, Any] = {"intercept": float(self.intercept)}
        own |= {} if self.mixing is None else {"mixing": self.mixing}
        return super().state() | own | ({} if self.has_intercept else {"has_intercept": False})

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        mixing = np.array(state["mixing"], float) if "mixing" in state else None
        return cls(
            *shared_fields(state),
            float(state["intercept"]),
            mixing,
            state.get("has_intercept", True),
        )
