"""The figures of a fit, which its summary, plots, predictions and stored form are made of."""

import math
from dataclasses import dataclass, field, fields
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamsim.design.schema import Schema
from streamsim.interface.errors import StreamsimError
from streamsim.interface.options import LEVEL
from streamsim.models.fit import Fit
from streamsim.numerics.arrays import Floats
from streamsim.numerics.rowmatrix import RowMatrix


def normal_quantile(level: float) -> float:
    if not 0 < level < 1:
        raise StreamsimError(f"a confidence level lies between 0 and 1, not {level}")
    return NormalDist().inv_cdf((1 + level) / 2)


class Curve(NamedTuple):
    index: Floats  # type: ignore[assignment]
    value: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Fitted:
    """What predictions and plots need beyond the reported figures."""

    fit: Fit
    covariance: Floats
    """Of the fit's parameters."""
    schema: Schema
    points: Floats
    """Rows of index, response less any linear terms, fitted value and residual, for plots.

    With classes, rows of a `Confusion`.
    """
    widening: Floats | None = None
    """What the coefficients' variances have beyond that."""
    empty_cells: Floats | None = None
    """Lines in (z, 1). A row at which one is not 0 has no estimate."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Estimates:
    """The fields are those of `streamsim fit --json`; see docs/python.md."""

    model: str
    source: str
    response: str
    rows: int
    total_weight: float
    rows_dropped: int
    rows_filtered: int
    rows_unlabelled: int = 0
    missing: dict[str, int]
    columns: list[str]
    left_out: dict[str, str]
    unmatched: list[str]
    coef: Floats
    se: Floats
    se_subsampling: Floats
    intercept: Any
    """A float or None; with `classes`, it and `coef` have an entry for each but the first."""
    intercept_se: Any
    classes: list[Any] | None = None
    effects: Floats | None = None
    effects_se: Floats | None = None
    second_index: dict[str, Any] | None = None
    is_binary: bool = False
    lambda_: float
    l1_ratio: float = 0.0
    path: dict[str, Floats] | None = None
    knots: int | None
    smooths: list[dict[str, Any]] = field(default_factory=list)
    event: float | str | None
    deviance: float
    dispersion: float
    alpha: float | None = None
    alpha_se: float | None = None
    quality: dict[str, float] | None = None
    pilot_rows: int = 0
    sample_rows: int
    distinct_rows: int
    wanted_sample_rows: int | None = None
    rounds: int = 0
    checks: int = 0
    exact: bool = False
    distance: float
    estimator: str | None = None
    hausman_p: float | None = None
    seed: int
    converged: bool
    problem: str | None
    seconds: dict[str, float]
    options: dict[str, Any]
    version: str
    fitted: Fitted
    inputs: tuple[Any, ...] = field(default=())
    """The files that were read, which no output may replace."""

    def __getattr__(self, name: str) -> Any:
        if name == "lambda":  # the JSON's name is a keyword in Python
            return self.lambda_
        raise AttributeError(f"a result has no attribute {name!r}")

    def to_dict(self) -> dict[str, Any]:
        """The JSON object: lists for arrays, and None for NaN."""
        reported = (f.name for f in fields(self) if f.name not in ("fitted", "inputs"))
        return {name.rstrip("_"): plain(getattr(self, name)) for name in reported}

    def check_has_errors(self) -> None:
        if self.l1_ratio:
            raise StreamsimError(
                "a lasso has no standard errors or intervals, as choosing the columns makes them "
                "invalid. Fit its columns to other rows without the penalty"
            )

    @property
    def covariance(self) -> Floats:
        """Of `coef`, row by row: the full fit's own and the subsampling's, together."""
        self.check_has_errors()
        jacobian = self.fitted.fit.predictor.coefficients().jacobian[: self.coef.size]
        wider = 0.0 if self.fitted.widening is None else np.diag(self.fitted.widening)
        return jacobian @ self.fitted.covariance @ jacobian.T + wider

    def conf_int(self, level: float = LEVEL) -> Floats:
        """A row of lower and upper limit for each coefficient."""
        self.check_has_errors()
        return self.coef[..., None] + normal_quantile(level) * self.se[..., None] * [-1, 1]

    def link(self, index: ArrayLike | None = None, level: float = LEVEL) -> Curve:
        """The link m at values of coefᵀx, with its pointwise band. Default: between its knots."""
        predictor = self.fitted.fit.predictor
        curve = predictor.curve(None if index is None else np.array(index, float).ravel())
        if curve is None:
            raise StreamsimError(f"a {self.model} model has no fitted link; sim has")
        at, jacobian = curve
        value = jacobian.times(predictor.parameters)
        margin = normal_quantile(level) * standard_errors(jacobian, self.fitted.covariance)
        return Curve(at, value, value - margin, value + margin)

    def smooth(self, name: str, at: ArrayLike | None = None, level: float = LEVEL) -> Curve:
        """A smooth's part of the linear predictor, with its pointwise band.

        `at` has values of its variable, or rows of te's two. Default: a grid between its knots.
        """
        from streamsim.results.curves import curve_named, curve_rows

        curve = curve_named(self.fitted.schema, name)
        (points, rows), own = curve_rows(curve, at), curve.columns
        jacobian = RowMatrix((rows / self.fitted.fit.predictor.scaling.scale[own]).T)
        se = standard_errors(jacobian, self.fitted.covariance[own, own])
        value, margin = rows @ self.coef[own], normal_quantile(level) * se
        margin[rows[:, curve.is_unplanned].any(axis=1)] = np.inf
        return Curve(points, value, value - margin, value + margin)


def standard_errors(jacobian: RowMatrix, covariance: Floats) -> Floats:
    full = jacobian.full()
    return np.sqrt(np.maximum(np.einsum("ji,ji->i", covariance @ full, full), 0))


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
