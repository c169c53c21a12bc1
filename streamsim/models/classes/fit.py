"""A multinomial fit, as the core sees it: a logistic fit to the log-odds of each row's own class.

The score, 1 − p, times the jacobian of those log-odds is the row's gradient, so calibration and
the variances need nothing new. The log-odds are not linear, so the Hessian has more to it.
"""

from dataclasses import dataclass

import numpy as np

from streamsim.models.classes.pairs import pair_roots, pair_sum
from streamsim.models.classes.predictor import Lines, Odds
from streamsim.models.fit import Fit, Linearised
from streamsim.models.totals import Totals
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.precision import Precision
from streamsim.numerics.rowmatrix import cross_products, sum_over_parts


@dataclass(frozen=True)
class ClassFit(Fit[Lines]):
    def odds(self, rows: Block) -> tuple[Floats, Odds]:
        """With the rows' features."""
        z = self.predictor.features(rows.x)
        return z, Odds.of(self.predictor.values(z), rows.y)

    def linearise(self, rows: Block) -> Linearised:
        """The information only stands for the noise that a row's leverage hides.

        p(1 − p) is that of one direction in many, so a larger squared score takes its place.
        """
        z, odds = self.odds(rows)
        jacobian, (log, chance, miss, *_) = self.predictor.jacobian_at(z, odds), odds
        noise = miss * np.maximum(chance, miss)
        return Linearised(jacobian, log, chance, np.ones(len(rows)), miss, chance * miss, noise)

    def deviance(self, rows: Block) -> float:
        return float(rows.weights() @ self.odds(rows)[1].deviance)

    def derivatives(self, rows: Block) -> tuple[Floats, Floats, Floats]:
        odds = self.odds(rows)[1]
        return odds.miss, odds.chance * odds.miss, odds.chance * odds.miss

    def gradient_factors(self, rows: Block) -> tuple[Floats, Floats]:
        z, odds = self.odds(rows)
        return odds.contrast * odds.miss, z

    def information(self, summed: Floats, totals: Totals, whitener: Floats) -> Floats:
        return whitener @ totals.hessian @ whitener.T

    def events(self, totals: Totals) -> Floats | float:
        if self.predictor.mixing is not None:
            return totals.information
        width = len(self.predictor.kept) + 1
        return np.repeat(totals.hessian.diagonal()[width - 1 :: width], width)

    def totals(self, rows: Block, bent: bool = False, precision: Precision = np.float64) -> Totals:
        width = rows.x.shape[1] + len(self.predictor.intercept) + 8
        return sum_over_parts(lambda part: self._totals(rows[part], precision), len(rows), width)

    def totals_at(self, at: Linearised, rows: Block, bent: bool, precision: Precision) -> Totals:
        return self._totals(rows, precision)

    def _totals(self, rows: Block, precision: Precision) -> Totals:
        """The squares and the information are over all classes, so their ratio is about 1."""
        (z, odds), weight = self.odds(rows), rows.weights()
        chances, miss, pull = odds.chances, odds.miss, weight * odds.miss
        others = np.einsum("ki,ki->i", odds.shares, odds.shares)
        return Totals(
            rows=len(rows),
            weight=weight.sum(),
            deviance=float(weight @ odds.deviance),
            squares=float(pull @ (miss * (1 + others))),
            rounding=float(pull @ (odds.chance * np.square(odds.rival))),
            information=float(pull @ (1 + odds.chance - miss * others)),
            pearson=float(pull @ (1 / odds.chance)) / (len(chances) - 1),
            gradient=self.predictor.mixed(((odds.contrast * pull) @ z.T).ravel()),
            hessian=self._hessian(z, chances, weight, precision),
        )

    def _hessian(self, z: Floats, chances: Floats, weight: Floats, precision: Precision) -> Floats:
        if self.predictor.mixing is None:
            return pair_sum(z, chances, weight, precision)
        roots = pair_roots(
            z, lambda one, other: weight * chances[one] * chances[other], len(chances)
        )
        return np.asarray(sum(cross_products(self.predictor.mixed(root.T)) for root in roots))
