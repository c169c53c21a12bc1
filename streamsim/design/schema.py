"""How a table's columns become a model's columns. Stored with every model."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from streamsim.design.terms import KINDS, Category, Number, Term
from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Floats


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

    @property
    def names(self) -> list[str]:
        """Of the table's columns that the terms read."""
        return [term.name for term in self.terms]

    @property
    def columns(self) -> list[str]:
        """The names of a block's `x` columns."""
        return [column for term in self.terms for column in term.columns]

    @property
    def linear_columns(self) -> int:
        return sum(len(term.columns) for term in self.terms if term.linear)

    def check_names(self) -> None:
        for name, count in Counter(self.columns).items():
            if count > 1:
                owners = " and ".join(term.name for term in self.terms if name in term.columns)
                raise DataError(f'columns {owners} both give a predictor "{name}". Rename one')

    def split(self, x: Floats) -> list[Floats]:
        """Each term's columns."""
        return np.split(x, np.cumsum([len(term.columns) for term in self.terms])[:-1], axis=1)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"terms": [{"kind": t.kind, **asdict(t)} for t in self.terms]}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Schema":
        def tupled(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}

        def term(fields: dict[str, Any]) -> Term:
            by_levels = Number if fields["levels"] is None else Category  # version 1 has no kind
            return KINDS[fields.pop("kind", by_levels.kind)](**fields)

        return Schema(**tupled(state | {"terms": [term(tupled(one)) for one in state["terms"]]}))
