"""A fit's sums over rows."""

import math
from typing import NamedTuple

from streamsim.numerics.arrays import Floats


class Totals(NamedTuple):
    """Weighted, and before any penalty. They add up across blocks."""

    rows: int
    weight: float
    deviance: float
    squares: float
    """Σ w·e²."""
    rounding: float
    """Σ w·v·predictor², against which rounding error in a step's gain is judged."""
    information: float
    pearson: float
    gradient: Floats
    """Of minus half the deviance."""
    hessian: Floats
    """The part that cannot be negative: all of it for a linear predictor and a convex loss."""
    bend: Floats | float = 0.0
    """The rest; the predictor's share only where it was asked for."""

    @property
    def parts_classes(self) -> bool:
        """One ordinary row on the wrong side of even odds would add more than this deviance."""
        return bool(self.deviance < 2 * math.log(2) * self.weight / self.rows)

    @property
    def dispersion(self) -> float:
        """φ: the mean squared score over the mean information."""
        return self.squares / max(self.information, 1e-100)
