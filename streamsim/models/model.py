"""What the pipeline asks of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from streamsim.interface.errors import DataError
from streamsim.interface.options import Method
from streamsim.models.fit import Fit
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.kernels import NARROW
from streamsim.numerics.precision import Precision, cheaply

# Squared standard errors that a fit may stop short of its optimum.
PILOT_SLACK = 0.05
FINAL_SLACK = 1e-4
TOO_LARGE = "some values are too large to fit. If one stands for missing, give --missing"


def check_squares(sums: Floats) -> None:
    """Sums of squares, which the fits go on to multiply."""
    if not np.max(sums) < 1e140:
        raise DataError(TOO_LARGE)


@dataclass(frozen=True)
class Population:
    """The table that weighted rows stand for."""

    rows: int
    scaling: Scaling


@dataclass(frozen=True)
class Model(ABC):
    method: Method
    columns: list[str]
    linear_columns: int = 0
    responses: tuple[float, ...] = ()
    """Values of the response that are known to occur, though some rows may lack them."""

    spare_rows: ClassVar[int] = 2
    """Rows needed beyond one for each column."""

    tolerable_distance: ClassVar[float] = 0.4
    """A round that adds more than this share to the variance is run again from its own fit."""
    most_news: ClassVar[float] = 1.0
    """The most that a stream favours a block far from its pilot. In a GLM, rare levels make such
    blocks, and favouring them starves the rest."""
    exact_slack: ClassVar[float] = 1e-6
    constant_response: ClassVar[str] = "the response is constant"

    takes_text: ClassVar[bool] = False

    def check_sizes(self) -> None:
        least = len(self.columns) + self.spare_rows
        for name, size in (("pilot", self.method.pilot), ("size", self.method.size)):
            if size is not None and size < least:
                raise DataError(f"--{name} {size} is too small: the predictors need {least} rows")

    def having_seen(self, y: Floats) -> Self:
        """Refuses responses that the model cannot take; notes those that later ones must match."""
        return self

    @abstractmethod
    def guide(self, rows: Block, previous: Fit | None = None) -> Solution[Fit]:
        """A finite fit that is good enough to score rows by."""

    @abstractmethod
    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution[Fit]:
        """The weighted fit that is reported."""

    def moments(self, rows: Block) -> Moments:
        """Of the complete rows."""
        moments = Moments.of(rows)
        if not np.isfinite(moments.cross).all():
            moments = Moments.of(rows[rows.is_complete()])
        check_squares(moments.cross.diagonal())
        return moments

    def rough_moments(self, rows: Block) -> Moments:
        """Good enough to standardise by, and to tell which columns are independent."""

        def compute(precision: Precision) -> Moments:
            return self.moments(rows) if precision is np.float64 else Moments.of(rows, precision)

        return cheaply(compute, lambda moments: moments.cross, rows.x.shape[1] > NARROW)
