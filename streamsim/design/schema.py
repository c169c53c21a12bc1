"""How a table's columns become a model's columns. Stored with every model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from streamsim.design.smooths import Curve, Smooth, Spline
from streamsim.design.terms import Category, Factor, Number, Polynomial, Product, Term
from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.short_rows import Layout
from streamsim.tables.columns.expressions import Expression, from_json, names_in

_OF_FORMULAS = ("formula", "intercept", "response_expression", "offset_expression")
KINDS: dict[str, Any] = {
    term.kind: term for term in (Number, Category, Polynomial, Spline, Product, Smooth)
}


@dataclass(frozen=True)
class Schema:
    terms: tuple[Term, ...]
    response: str | None = None
    response_levels: tuple[str, ...] | None = None
    """The labels of a text response; a block's `y` holds positions in this."""
    offset: str | None = None
    exposure: str | None = None
    weights: str | None = None
    missing: tuple[str, ...] = ()
    """Values that stand for "missing" in any column."""
    formula: str | None = None
    """As it was typed. The other fields say what it meant."""
    intercept: bool = True
    response_expression: Expression = None
    offset_expression: Expression = None
    classes: str | None = None
    """For a multinomial model: whether they are "text", or may be "numbers"."""
    trials: str | None = None
    """With them, a block's `y` is the share of successes, and its weight is multiplied by them."""

    @property
    def is_weighted(self) -> bool:
        return bool(self.weights or self.trials)

    @cached_property
    def factors(self) -> list[Factor]:
        """Each once, in the order that they first come."""
        return list({f.key: f for term in self.terms for f in term.factors}.values())

    @property
    def names(self) -> list[str]:
        """Of the table's columns that the terms read."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.inputs))

    @property
    def inputs(self) -> list[str]:
        """Of all the table's columns that the model reads."""
        y = names_in(self.response_expression) or [self.response or ""]
        offset = names_in(self.offset_expression) or [self.offset or ""]
        names = [*self.names, *y, *offset, self.exposure, self.weights, self.trials]
        return list(dict.fromkeys(filter(None, names)))

    def with_factors(self, change: Callable[[Factor], Factor]) -> Schema:
        return replace(self, terms=tuple(term.with_factors(change) for term in self.terms))

    @property
    def columns(self) -> list[str]:
        """The names of a block's `x` columns."""
        return [column for term in self.terms for column in term.columns]

    @property
    def lines(self) -> int:
        """How many coefficients each column has."""
        return max(len(self.response_levels or ()) - 1, 1)

    @property
    def width(self) -> int:
        """The coefficients, less one intercept: with one line, the columns."""
        return self.lines * (len(self.columns) + 1) - 1

    @property
    def linear_columns(self) -> int:
        return sum(term.width for term in self.terms if term.linear)

    @cached_property
    def layout(self) -> Layout:
        """Of short rows."""
        coded, dense, at = [], list[int](), 0
        for term in self.terms:
            if not term.is_coded:
                dense += range(at, at + term.width)
            elif term.width:
                coded.append(at + term.cells)
            at += term.width
        return Layout(at, tuple(coded), np.array(dense, np.int64))

    @cached_property
    def is_smooth(self) -> Bools:
        """For each column. Those that are come last."""
        kinds = np.array([isinstance(term, Smooth) for term in self.terms], bool)
        return np.repeat(kinds, [term.width for term in self.terms])

    @cached_property
    def curves(self) -> list[Curve]:
        starts = accumulate((term.width for term in self.terms), initial=0)
        pairs = zip(self.terms, starts, strict=False)
        return [c for term, at in pairs if isinstance(term, Smooth) for c in term.curves(at)]

    @property
    def has_smooths(self) -> bool:
        return any(isinstance(term, Smooth) for term in self.terms)

    def check_names(self) -> None:
        for name, count in Counter(self.columns).items():
            if count > 1:
                owners = " and ".join(term.name for term in self.terms if name in term.columns)
                raise DataError(f'columns {owners} both give a predictor "{name}". Rename one')

    def split(self, x: Floats) -> list[Floats]:
        """Each term's columns."""
        return np.split(x, np.cumsum([term.width for term in self.terms])[:-1], axis=1)

    def state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in self.__dataclass_fields__}
        own = {name: v for name, v in own.items() if v or name not in ("classes", "trials")}
        own["terms"] = [term.state() for term in self.terms]
        return {name: v for name, v in own.items() if self.formula or name not in _OF_FORMULAS}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Schema:
        own: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in state.items()}
        own |= {name: from_json(v) for name, v in own.items() if name.endswith("_expression")}
        return Schema(**own | {"terms": tuple(map(_term_from_state, own["terms"]))})


def _term_from_state(state: dict[str, Any]) -> Any:
    own: Any = {name: tuple(v) if isinstance(v, list) else v for name, v in state.items()}
    if "expression" in own:
        own["expression"] = from_json(own["expression"])
    if "parts" in own:
        own["parts"] = tuple(map(_term_from_state, own["parts"]))
    by_levels = Number if own["levels"] is None else Category  # version 1 has no kind
    return KINDS[own.pop("kind", by_levels.kind)](**own)
