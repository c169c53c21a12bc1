"""What a route asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from streamsim.design.schema import Schema
from streamsim.interface.errors import DataError
from streamsim.interface.options import Method
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.moments import Moments, Scaling
from streamsim.models.newton import Solution, descend
from streamsim.models.penalty import Penalty
from streamsim.models.predictor import Predictor
from streamsim.models.rank import clear_columns
from streamsim.models.shape import in_turn
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block

# Squared standard errors that a fit may stop short of its optimum.
PILOT_SLACK = 0.05
FINAL_SLACK = 1e-4
# A penalty that still moves after so many steps only swings between values that fit alike.
MOST_TUNINGS = 15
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
    moments: list[Moments] | None = None
    """Its own, for each fold, where they are known and suffice: then the fit is exact."""


@dataclass(frozen=True)
class Model(ABC):
    """Finds the fit of one kind of predictor, with its penalty, in weighted rows."""

    method: Method
    schema: Schema
    family: type[Family]
    classes: tuple[float, ...] = ()
    """Values of the response that are known to occur, though some rows may lack them."""
    shaped: Family | None = None
    """The family itself, while its shape is held fixed."""

    predictor: ClassVar[type[Predictor]]
    penalty: ClassVar[type[Penalty]]
    fit_type: ClassVar[type[Fit]] = Fit
    moments_suffice: ClassVar[bool] = False
    spare_rows: ClassVar[int] = 2
    exact_slack: ClassVar[float] = 1e-6

    @cached_property
    def columns(self) -> list[str]:
        return self.schema.columns

    @property
    def least_rows(self) -> int:
        return len(self.columns) + self.spare_rows

    @property
    def follows_path(self) -> bool:
        """Whether λ jumps among separate values, so that only the table's Hessian can settle it."""
        return False

    def having_seen(self, y: Floats) -> Self:
        classes = self.family.classes(self.classes, y)
        return self if classes == self.classes else replace(self, classes=classes)

    def family_for(self, y: Floats) -> Family:
        found = self.shaped or self.family.of(np.append(y, self.classes))
        return found.given(self.method, self.schema)

    def guide(self, rows: Block, previous: Fit | None = None) -> Solution:
        """A finite fit that is good enough to score rows by."""
        return in_turn(self, lambda model, near: model._guide(rows, near), rows, previous)

    def fit(self, rows: Block, table: Population, start: Fit | None = None) -> Solution:
        """The weighted fit that is reported."""
        return in_turn(self, lambda m, near: m._fit(rows, table, near), rows, start, table.rows)

    @abstractmethod
    def _guide(self, rows: Block, previous: Fit | None) -> Solution:
        """These two take any shape of the family as given."""

    @abstractmethod
    def _fit(self, rows: Block, table: Population, start: Fit | None) -> Solution: ...

    def trusts(self, folds: list[Moments], rows: Block) -> bool:
        """Whether a table's moments settle its fit. `rows` are some of the table's, or none."""
        return False

    def penalised(self, strength: float, moments: Moments, information: float) -> Penalty:
        """The penalty to start from, for rows with these moments and this mean information."""
        return self.penalty(strength)

    def fitted_columns(self, moments: Moments, some_rows: Floats) -> Bools | None:
        """Of a table with these moments. None if they leave the rank in doubt."""
        kept = clear_columns(moments, ~self.schema.is_smooth, some_rows)
        return None if kept is None else kept | self.schema.is_smooth

    def optimum(
        self,
        start: Fit,
        evaluate: Callable[[Fit, bool], Solution],
        tolerance: float,
        rows: int | None = None,
    ) -> Solution:
        """With any smooths tuned for so many rows: by default, those that are evaluated."""
        return descend(start, evaluate, tolerance)

    def check_slack(self, point: Solution) -> float:
        """The share of the usual distance that checks may leave. At 0 they give way to sums."""
        return 1.0

    def retuned(self, point: Solution, table: Population) -> Solution:
        """With the penalty that these totals, which are the table's own, call for."""
        return point

    def with_path(
        self, point: Solution, table: Population, measure: Callable[[Fit, bool], Solution]
    ) -> Solution:
        """A last point, whose penalty also holds the fits at any other λ that are reported."""
        return point

    def tilted_fit(self, rows: Block, point: Solution) -> Solution:
        """The optimum of these rows' objective, tilted to have the gradient of a table's point."""
        return point.after_step()  # as long as the curvature is the same everywhere

    def fold_moments(
        self, rows: Block, of: Callable[[Block], Moments] | None = None
    ) -> list[Moments]:
        """One for each fold of a cross-validation, into which rows are dealt in turn."""
        folds, of = self.method.folds, of or self.moments
        if folds is None:
            return [of(rows)]
        return [of(rows[rows.row % folds == fold]) for fold in range(folds)]

    def moments(self, rows: Block) -> Moments:
        """Of the complete rows."""
        moments = Moments.of(rows)
        if not np.isfinite(moments.cross).all():
            moments = Moments.of(rows[rows.is_complete()])
        check_squares(moments.cross.diagonal())
        return moments
