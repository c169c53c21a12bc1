"""A fitted single-index model: y = m(βᵀx) + γᵀz + ε."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from streamsim.models.fit import Coefficients, Fit
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix, band_cross


@dataclass(frozen=True)
class IndexFit(Fit):
    """The index has unit variance, so knots keep their meaning as β moves over that sphere."""

    kind: ClassVar[str] = "single-index"
    own_leverage: ClassVar[float] = 1.0
    covariance: Floats
    """Of the index's standardised columns, which come first."""
    spline: Spline
    basis: str
    tension: float = 0.0
    """A penalty on the link's slope, used only where it would otherwise swing out between rows."""
    rivals: tuple["IndexFit", ...] = ()
    """Other local minima that fitted nearly as well."""

    @property
    def inside(self) -> slice:
        return slice(len(self.covariance))

    @property
    def outside(self) -> slice:
        return slice(len(self.covariance), len(self.slopes))

    @property
    def parameters(self) -> Floats:
        return np.concatenate([self.slopes, self.spline.coefficients])

    def with_slopes(self, slopes: Floats) -> Self:
        slopes = slopes * self.kept
        beta = slopes[self.inside]
        beta /= np.sqrt(beta @ self.covariance @ beta)
        return replace(self, slopes=slopes)

    def moved(self, step: Floats) -> Self:
        slopes, coefficients = np.split(self.parameters + step, [len(self.slopes)])
        return replace(self.with_slopes(slopes), spline=Spline(self.spline.knots, coefficients))

    def mirrored(self) -> Self:
        """The same model with the index's sign reversed."""
        slopes = self.slopes.copy()
        slopes[self.inside] *= -1
        return replace(self, slopes=slopes + 0.0, spline=self.spline.mirrored())

    def directions(self, columns: Bools) -> Floats:
        """The sphere's tangent space at β, which needs no pivot, and the linear terms."""
        axes = np.eye(len(self.parameters), len(columns))
        inside, outside = columns[self.inside], columns[self.outside]
        normal = (self.covariance @ self.slopes[self.inside])[inside]
        tangent = np.linalg.qr(normal[:, None], mode="complete").Q[:, 1:]
        return np.hstack(
            [axes[:, self.inside][:, inside] @ tangent, axes[:, self.outside][:, outside]]
        )

    def nuisance(self) -> Floats:
        return np.eye(len(self.parameters))[:, len(self.slopes) :]

    def penalty_root(self) -> Floats:
        root = self.spline.knots.penalty_root(self.basis, self.penalty, self.tension)
        return np.hstack([np.zeros((len(root), len(self.slopes))), root])

    def index(self, x: Floats) -> Floats:
        return self.scaling.project(x, self.slopes, self.inside)

    def linear_part(self, x: Floats) -> Floats | float:
        if len(self.covariance) == len(self.slopes):
            return 0.0
        return self.scaling.project(x, self.slopes, self.outside)

    def predictor(self, x: Floats) -> Floats:
        return self.spline(self.index(x))[0] + self.linear_part(x)

    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        z = self.scaling.apply(x)
        u = self.slopes[self.inside] @ z[self.inside]
        value, slope = self.spline(u, derivatives=1)
        z[self.inside] *= slope
        return RowMatrix(z, self.spline.knots.basis(u)), value + self.linear_part(x)

    def curvature(self, x: Floats, weighted_residual: Floats) -> Floats:
        inside, spline = self.inside, slice(len(self.slopes), None)
        z = self.scaling.apply(x)[inside]
        u = self.slopes[inside] @ z
        _, slope, bend = self.spline(u, derivatives=2)
        weighted = z * weighted_residual
        curvature = np.zeros((len(self.parameters),) * 2)
        sphere = (weighted_residual * slope) @ u * self.covariance
        curvature[inside, inside] = sphere - (weighted * bend) @ z.T
        curvature[inside, spline] = -band_cross(self.spline.knots.basis(u, slopes=True), weighted)
        curvature[spline, inside] = curvature[inside, spline].T
        return curvature

    def control_features(self, rows: Block) -> RowMatrix:
        """The jacobian and the residual, with z, y, u² and u³ for rows beyond the knots."""
        columns = len(self.slopes)
        features = self.scaling.apply(rows.x, spare=len(self.covariance) + 4)
        z = features[self.inside]
        u = self.slopes[self.inside] @ z
        value, slope = self.spline(u, derivatives=1)
        y = rows.y if rows.offset is None else rows.y - rows.offset
        np.multiply(z, slope, out=features[columns:-4])
        features[-4], features[-3], features[-2], features[-1] = y - value, y, u * u, u * u * u
        return RowMatrix(features, self.spline.knots.basis(u))

    @property
    def index_unit(self) -> float:
        """The standard deviation of the reported index, whose coefficients have unit length."""
        return float(1 / np.linalg.norm((self.slopes / self.scaling.scale)[self.inside]))

    def reported_index(self, u: Floats) -> Floats:
        """coefᵀx, from the standardised index."""
        centre = (self.slopes * self.scaling.centre / self.scaling.scale)[self.inside].sum()
        return (u + centre) * self.index_unit

    def coefficients(self) -> Coefficients:
        values = self.slopes / self.scaling.scale
        values[self.inside] *= self.index_unit
        beta = values[self.inside]
        jacobian = np.eye(len(values), len(self.parameters))
        jacobian[self.inside, self.inside] -= np.outer(beta, beta)
        jacobian[self.inside] *= self.index_unit
        jacobian[:, : len(values)] /= self.scaling.scale
        return Coefficients(values, jacobian)

    def link(self) -> dict[str, Any]:
        knots = self.spline.knots
        return {
            "index_columns": len(self.covariance),
            "edges": knots.edges,
            "lookup": knots.lookup,
            "cells_per_unit": knots.cells_per_unit,
            "origins": knots.origins,
            "cubics": self.spline.cubics,
        }

    def gradient_total(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        knots = self.spline.knots
        return dense[:-1], np.einsum("pbd,pd->b", knots.spread(knots.pieces), piece_moments)

    def state(self) -> dict[str, Any]:
        return {
            "index_covariance": self.covariance,
            "knots": self.spline.knots.at,
            "spline_coefficients": self.spline.coefficients,
            "basis": self.basis,
            "tension": self.tension,
        }

    @classmethod
    def from_state(cls, shared: dict[str, Any], own: dict[str, Any]) -> Self:
        knots = Knots(np.array(own["knots"], float))
        coefficients = np.array(own["spline_coefficients"], float).reshape(knots.size)
        covariance = np.array(own["index_covariance"], float)
        if not (np.diff(knots.at) > 0).all() or len(knots.at) < 2:
            raise ValueError("the knots do not increase")
        if covariance.shape != (min(len(covariance), len(shared["slopes"])),) * 2:
            raise ValueError("index_covariance has the wrong shape")
        spline = Spline(knots, coefficients)
        return cls(
            **shared,
            covariance=covariance,
            spline=spline,
            basis=own["basis"],
            tension=own["tension"],
        )
