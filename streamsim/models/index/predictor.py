"""The single index with linear terms beside it: m(βᵀx) + γᵀz."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamsim.models.families.family import Family
from streamsim.models.index.ends import Finish, finished
from streamsim.models.predictor import Coefficients, Predictor, shared_fields
from streamsim.models.spline import Knots, Spline
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import RowMatrix


@dataclass(frozen=True)
class SingleIndex(Predictor):
    """The index is standard, so knots keep their meaning as β moves."""

    kind = "single-index"
    is_flexible = True
    normal: Floats
    """How the index's scale grows with the slope of each of its columns, which come first."""
    spline: Spline
    steering: Spline | None = None
    """A stiffer link, if the index was fitted by the slopes of that."""
    finish: Finish | None = None
    rivals: tuple[SingleIndex, ...] = ()
    """Other minima that the rows cannot tell from this one."""

    @property
    def inside(self) -> slice:
        return slice(len(self.normal))

    @property
    def outside(self) -> slice:
        return slice(len(self.normal), len(self.slopes))

    @property
    def parameters(self) -> Floats:
        return np.concatenate([self.slopes, self.spline.coefficients])

    @property
    def free_slopes(self) -> int:
        return int(self.kept.sum()) - 1

    def moved(self, step: Floats) -> Self:
        slopes = self.slopes + step[: len(self.slopes)]
        return replace(self.with_link_moved(step[len(slopes) :]), slopes=slopes)

    def with_link_moved(self, change: Floats) -> Self:
        return replace(self, spline=Spline(self.spline.knots, self.spline.coefficients + change))

    def mirrored(self) -> Self:
        """The same model with the index's sign reversed."""
        slopes = self.slopes.copy()
        slopes[self.inside] *= -1
        return replace(
            self, slopes=slopes + 0.0, normal=-self.normal, spline=self.spline.mirrored()
        )

    def directions(self, columns: Bools) -> Floats:
        """Those that keep the index's scale, and the linear terms."""
        axes = np.eye(len(self.parameters), len(columns))
        inside, outside = columns[self.inside], columns[self.outside]
        normal = self.normal[inside]
        tangent = np.linalg.qr(normal[:, None], mode="complete").Q[:, 1:]
        return np.hstack(
            [axes[:, self.inside][:, inside] @ tangent, axes[:, self.outside][:, outside]]
        )

    def nuisance(self) -> Floats:
        return np.eye(len(self.parameters))[:, len(self.slopes) :]

    def index(self, x: Floats) -> Floats:
        return self.scaling.project(x, self.slopes, self.inside)

    def linear_part(self, x: Floats) -> Floats | float:
        if len(self.normal) == len(self.slopes):
            return 0.0
        return self.scaling.project(x, self.slopes, self.outside)

    def __call__(self, x: Floats) -> Floats:
        return self.spline(self.index(x))[0] + self.linear_part(x)

    def jacobian(self, x: Floats) -> tuple[RowMatrix, Floats]:
        z = self.scaling.apply(x)
        u = self.slopes[self.inside] @ z[self.inside]
        value, slope = self.spline(u, derivatives=1)
        z[self.inside] *= self.steering(u, derivatives=1)[1] if self.steering else slope
        return RowMatrix(z, self.spline.knots.basis(u)), value + self.linear_part(x)

    def control_features(self, rows: Block, family: Family) -> RowMatrix:
        """The jacobian and the residual, with z, y, u² and u³ for rows beyond the knots."""
        columns = len(self.slopes)
        features = self.scaling.apply(rows.x, spare=len(self.normal) + 4)
        z = features[self.inside]
        u = self.slopes[self.inside] @ z
        value, slope = self.spline(u, derivatives=1)
        offset = 0.0 if rows.offset is None else rows.offset
        np.multiply(z, slope, out=features[columns:-4])
        features[-2], features[-1] = u * u, u * u * u
        if family.has_even_noise:
            features[-4], features[-3] = rows.y - offset - value, rows.y - offset
        else:  # a change of the fit reaches the score through the curvature
            value = value + offset + self.slopes[self.outside] @ features[self.outside]
            features[-4], curvature, _ = family.derivatives(rows.y, value, family.mean(value))
            features[-3], moving = (
                rows.y,
                (features[self.outside.start : -4], u**0, u, features[-2:]),
            )
            features = np.vstack([features, np.vstack(moving) * curvature])
        return RowMatrix(features, self.spline.knots.basis(u))

    @property
    def index_unit(self) -> float:
        """The standard deviation of the reported index, whose coefficients have unit length."""
        return float(1 / np.linalg.norm((self.slopes / self.scaling.scale)[self.inside]))

    def _in_users_units(self, u: Floats | float) -> Any:
        """coefᵀx, from the standardised index."""
        centre = (self.slopes * self.scaling.centre / self.scaling.scale)[self.inside].sum()
        return (u + centre) * self.index_unit

    def reported_index(self, x: Floats, value: Floats) -> tuple[Floats, Floats | float]:
        u, at_zero = self.index(x), self.linear_part(np.zeros((1, len(self.slopes))))
        return self._in_users_units(u), value - self.spline(u)[0] - at_zero

    def curve(self, index: Floats | None) -> tuple[Floats, RowMatrix]:
        knots = self.spline.knots
        if index is None:
            index = self._in_users_units(np.linspace(knots.at[0], knots.at[-1], 201))
        u = (index - self._in_users_units(0.0)) / self.index_unit
        at_zero = -self.scaling.centre / self.scaling.scale  # of every linear term
        at_zero[self.inside] = 0.0
        return index, RowMatrix(np.outer(at_zero, np.ones(len(u))), knots.basis(u))

    def finished(self, covariance: Floats, plain: Floats) -> tuple[Predictor, Floats]:
        if self.finish is None:
            return self, covariance
        spline, covariance = finished(self.spline, self.finish, covariance, plain)
        return replace(self, spline=spline, steering=None, finish=None, rivals=()), covariance

    @property
    def knots(self) -> int:
        return len(self.spline.knots.at) - 2

    def coefficients(self) -> Coefficients:
        values = self.slopes / self.scaling.scale
        values[self.inside] *= self.index_unit
        beta = values[self.inside]
        jacobian = np.eye(len(values), len(self.parameters))
        jacobian[self.inside, self.inside] -= np.outer(beta, beta)
        jacobian[self.inside] *= self.index_unit
        jacobian[:, : len(values)] /= self.scaling.scale
        return Coefficients(values, jacobian)

    def rival_variances(self) -> Floats | float:
        values = self.coefficients().values
        return sum((np.square(one.coefficients().values - values) / 4 for one in self.rivals), 0.0)

    def scan_fields(self) -> dict[str, Any]:
        knots = self.spline.knots
        return {
            "index_columns": len(self.normal),
            "edges": knots.edges,
            "lookup": knots.lookup,
            "cells_per_unit": knots.cells_per_unit,
            "origins": knots.origins,
            "cubics": self.spline.cubics,
        }

    def scan_axes(self, axes: Floats, unit: float) -> tuple[Floats, Floats]:
        dense, band = np.split(axes, [len(self.slopes)], axis=1)
        pieces = self.spline.knots.spread(self.spline.knots.pieces)[: None if band.any() else 0]
        return np.pad(dense, ((0, 0), (0, 1))), np.einsum("kb,pbd->pkd", unit * band, pieces)

    def scan_gradient(self, dense: Floats, piece_moments: Floats) -> tuple[Floats, Floats]:
        knots = self.spline.knots
        return dense[:-1], np.einsum("pbd,pd->b", knots.spread(knots.pieces), piece_moments)

    def state(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "index_covariance": np.outer(self.normal, self.normal),
            "knots": self.spline.knots.at,
            "spline_coefficients": self.spline.coefficients,
        }
        if self.steering and self.finish:
            own |= {"steering": self.steering.coefficients, "finish": self.finish._asdict()}
            own |= {"rivals": [rival.state() for rival in self.rivals]}
        return super().state() | own

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        knots = Knots(np.array(state["knots"], float))
        spline = Spline(knots, np.array(state["spline_coefficients"], float).reshape(knots.size))
        covariance = np.array(state["index_covariance"], float)
        if not (np.diff(knots.at) > 0).all() or len(knots.at) < 2:
            raise ValueError("the knots do not increase")
        if covariance.shape != (min(len(covariance), len(state["slopes"])),) * 2:
            raise ValueError("index_covariance has the wrong shape")
        scaling, slopes, kept = shared_fields(state)
        index = cls(scaling, slopes, kept, covariance @ slopes[: len(covariance)], spline)
        if "steering" not in state:
            return index
        steering = Spline(knots, np.array(state["steering"], float).reshape(knots.size))
        rivals = tuple(map(cls.from_state, state["rivals"]))
        return replace(index, steering=steering, finish=Finish(**state["finish"]), rivals=rivals)
