"""How far a fit is from the full-data fit: 1 is as far as that fit is from the truth."""

import numpy as np

import streamsim
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block

from .tables import Table

_METRIC_ROWS = 2_100_000


class Yardstick:
    """(b − b_full)ᵀH(b − b_full) over that form's expectation under the full fit's sandwich."""

    def __init__(self, exact: streamsim.Result, table: Table) -> None:
        self._exact, fit = exact, exact.fitted.fit
        # H's size cancels, so a large table's evenly spaced rows give it well enough.
        some = table.take(np.arange(0, len(table.y), len(table.y) // _METRIC_ROWS + 1))
        root = Solution(fit, fit.totals(Block(np.arange(len(some.y)), *some))).step.whitener
        to_reported = fit.predictor.coefficients().jacobian
        if exact.intercept is not None:  # on standardised columns, as `of` has it
            scaling = fit.predictor.scaling
            slopes, intercept = to_reported[:-1], to_reported[-1]
            to_reported = np.vstack(
                [slopes * scaling.scale[:, None], intercept + scaling.centre @ slopes]
            )
        inverse = to_reported @ root.T @ root @ to_reported.T
        scale = np.sqrt(np.where(inverse.diagonal() > 0, inverse.diagonal(), 1.0))
        units = np.outer(scale, scale)
        self._metric = np.linalg.pinv(inverse / units, 1e-12, hermitian=True) / units
        self._expected = np.trace(
            self._metric @ to_reported @ exact.fitted.covariance @ to_reported.T
        )

    def __call__(self, result: streamsim.Result) -> float:
        return self.of(result.coef, result.intercept)

    def of(self, coef: Floats, intercept: float | None) -> float:
        exact, scaling = self._exact, self._exact.fitted.fit.predictor.scaling
        if exact.intercept is None or intercept is None:
            gap = coef / np.linalg.norm(coef) * np.sign(coef @ exact.coef) - exact.coef
        else:
            slopes = coef - exact.coef
            gap = np.append(
                slopes * scaling.scale, intercept - exact.intercept + slopes @ scaling.centre
            )
        return float(gap @ self._metric @ gap / self._expected)
