"""A slope for each column, and an intercept."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.moments import Scaling
from streamsim.models.predictor import Coefficients, Predictor, shared_fields
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix


@dataclass(frozen=True)
class Linear(Predictor):
    kind = "glm"
    intercept: float

    def __call__(self, x: Floats) -> Floats:
        return self.index(x) + self.intercept

    def index(self, x: Floats) -> Floats:
        return self.scaling.project(x, self.slopes)

    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        z = self.scaling.apply(x, spare=1)
        z[-1] = 1.0
        return RowMatrix(z), self.parameters @ z

    @property
    def parameters(self) -> Floats:
        return np.append(self.slopes, self.intercept)

    def moved(self, step: Floats) -> Self:
        return replace(self, slopes=self.slopes + step[:-1], intercept=self.intercept + step[-1])

    def directions(self, columns: Bools) -> Floats:
        return np.eye(len(columns) + 1)[:, np.append(columns, True)]

    def control_features(self, rows: Block, family: Family) -> RowMatrix:
        """z and 1, both again times the curvature, then the score's two terms (often y and μ)."""
        width = len(self.parameters)
        features = self.scaling.apply(rows.x, spare=width + 3)
        features[width - 1] = 1.0
        predictor = self.parameters @ features[:width]
        predictor = predictor if rows.offset is None else predictor + rows.offset
        mean = family.mean(predictor)
        score, curvature, _ = family.derivatives(rows.y, predictor, mean)
        np.multiply(features[:width], curvature, out=features[width:-2])
        np.negative(family.derivatives(0.0, predictor, mean)[0], out=features[-1])
        np.add(score, features[-1], out=features[-2])
        return RowMatrix(features)

    def scan_fields(self) -> dict[str, Any]:
        return {"intercept": float(self.intercept)}

    def scan_axes(self, axes: Floats) -> tuple[Floats, Floats]:
        return axes[:, 0], np.zeros((0, 0, 4))

    def scan_gradient(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        return dense, np.empty(0)

    def coefficients(self) -> Coefficients:
        to_user = np.diag(np.append(1 / self.scaling.scale, 1.0))
        to_user[-1, :-1] = -self.scaling.centre / self.scaling.scale
        return Coefficients(to_user @ self.parameters, to_user)

    def rescaled(self, scaling: Scaling, kept: Bools) -> "Linear":
        """The same predictor on another standardisation, less the columns that are not kept."""
        slopes = self.slopes / self.scaling.scale * scaling.scale * kept
        return Linear(scaling, slopes, kept, self(scaling.centre[None])[0])

    def state(self) -> dict[str, Any]:
        return super().state() | {"intercept": float(self.intercept)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(*shared_fields(state), float(state["intercept"]))
