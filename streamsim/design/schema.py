"""How a table's columns become a model's columns. Stored with every model."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Term:
    """One predictor of the table: a number, or a category with its levels sorted by label."""

    name: str
    levels: tuple[str, ...] | None = None
    reference: str | None = None
    """The level that has no column. None while a stream may still bring a more frequent one."""
    linear: bool = False
    """Whether it stays outside a single-index model's index. Such terms come last."""

    @property
    def columns(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels if level != self.reference]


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

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Schema":
        """The inverse of `asdict`, once JSON has turned tuples into lists."""

        def tupled(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}

        terms = [Term(**tupled(term)) for term in state["terms"]]
        return Schema(**tupled(state | {"terms": terms}))

    @property
    def linear_columns(self) -> int:
        return sum(len(term.columns) for term in self.terms if term.linear)
