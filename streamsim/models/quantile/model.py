"""The model's entry in the catalogue."""

from dataclasses import dataclass

from streamsim.interface.errors import DataError
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.linear.ridge import Ridge
from streamsim.models.model import Model, Population
from streamsim.models.newton import Solution
from streamsim.numerics.block import Block

_NEEDS_PASSES = "a quantile is fitted by passes over its table, and not from a sample alone"


@dataclass(frozen=True)
class QuantileModel(Model):
    """Its route is `fitting/quantile.py`. The others lean on a curvature that it does not have."""

    predictor, penalty = Linear, Ridge

    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        raise DataError(_NEEDS_PASSES)

    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution:
        raise DataError(_NEEDS_PASSES)
