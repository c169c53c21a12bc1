"""What is counted of a table beforehand, and the levels, references and bases that follow."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamsim.design.classes import check_classes, in_order
from streamsim.design.knots import summary_of
from streamsim.design.polynomials import Quadrature
from streamsim.design.roles import Roles
from streamsim.design.schema import Schema
from streamsim.design.smooths import Spline
from streamsim.design.terms import Category, Factor, Key, Polynomial, Term
from streamsim.interface.errors import DataError, suggestion
from streamsim.interface.options import Selection
from streamsim.numerics.arrays import Bools, Floats
from streamsim.tables.columns.cells import Cells, label_of, parse_number
from streamsim.tables.columns.limits import MAX_LEVELS, MAX_MODEL_COLUMNS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.resolving import Resolver
from streamsim.tables.columns.table import Column, Table, listing

LabelCounts = dict[str, Counter[str]]
"""How often each label occurs, by column name."""
_LEAST_SPREAD = 1e-9


@dataclass(frozen=True)
class Census:
    """What is known of a table's columns before a row is fitted. Those of its parts merge."""

    schema: Schema
    """With every level so far, and a text response's labels in the order that they came."""
    left_out: dict[str, str] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    """The reference levels that the user asked for, by column name."""
    counts: LabelCounts = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    """The label that each `where` condition means, if it has occurred."""
    unmatched: dict[str, str] = field(default_factory=dict)
    """What to say of the other conditions."""
    filters: list[list[str]] = field(default_factory=list)
    """The conditions of a stream, or of each sampler that was merged into it."""
    began_in_version_1: bool = False
    """Such a stream goes on with what `where` meant then: labels as typed, and dates in UTC."""
    quadratures: dict[str, Quadrature] = field(default_factory=dict)
    """Of each polynomial's values."""
    distinct: dict[str, Floats] = field(default_factory=dict)
    """A summary of each spline's values."""

    def counted(self, more: LabelCounts, values: dict[str, Any]) -> Census:
        """`values` has further quadratures and summaries."""
        counts = self.counts | {name: Counter(self.counts.get(name)) for name in more}
        for name, labels in more.items():
            counts[name].update(labels)
        schema, quadratures, changes = self.schema, dict(self.quadratures), dict[Key, Factor]()
        distinct = dict(self.distinct)
        for factor in schema.factors if more or values else ():
            if isinstance(factor, Category):
                if new := more.get(factor.name, {}).keys() - (levels := {*(factor.levels or ())}):
                    changes[factor.key] = factor.with_levels(levels | new)
            elif isinstance(factor, Polynomial) and factor.name in values:
                seen = quadratures.get(factor.name, Quadrature())
                seen = quadratures[factor.name] = seen.merged(values[factor.name], factor.degree)
                if seen.points and (moved := _following(factor, seen)) != factor:
                    changes[factor.key] = moved
            elif isinstance(factor, Spline) and factor.name in values:
                distinct[factor.name] = summary_of(
                    np.append(self._seen(factor), values[factor.name])
                )
        if changes:
            schema = schema.with_factors(
                lambda f: replace(changes.get(f.key, f), full=f.full, linear=f.linear)
            )
        if (known := schema.response_levels) is not None:
            every = tuple(dict.fromkeys([*known, *more.get(schema.response or "", ())]))
            schema = schema if every == known else replace(schema, response_levels=every)
        if schema is not self.schema:
            _check_sizes(schema)
            schema.check_names()
        return replace(
            self, schema=schema, counts=counts, quadratures=quadratures, distinct=distinct
        )

    def with_early_knots(self) -> Census:
        """A stream cannot wait for all its rows."""
        if all(f.knots for f in self.schema.factors if isinstance(f, Spline)):
            return self
        schema = self.schema.with_factors(
            lambda f: f.placed(self._seen(f), is_early=True) if isinstance(f, Spline) else f
        )
        return replace(self, schema=schema)

    def _seen(self, spline: Spline) -> Floats:
        return self.distinct.get(spline.name, np.empty(0))

    def merged(self, later: Census) -> Census:
        """Our schema's terms, with the levels of both."""
        for text, label in later.spellings.items():
            if self.spellings.get(text, label) != label:
                raise DataError(f'"{text}" could mean "{self.spellings[text]}" or "{label}"')
        spellings = self.spellings | later.spellings
        unmatched = {
            k: v for k, v in (later.unmatched | self.unmatched).items() if k not in spellings
        }
        left_out, references = self.left_out | later.left_out, self.references | later.references
        seen = {
            term.name: Counter(dict.fromkeys(term.levels, 0))
            for term in later.schema.factors
            if term.levels
        }
        filters = self.filters + [one for one in later.filters if one not in self.filters]
        ours = Census(
            self.schema,
            left_out,
            references,
            self.counts,
            spellings,
            unmatched,
            filters,
            self.began_in_version_1,
            self.quadratures,
            self.distinct,
        )
        return ours.counted(seen | later.counts, later.quadratures | later.distinct)

    def settled(self) -> Schema:
        """Each category against the level that was asked for, or else its most frequent."""
        schema, labels = self.schema, self.schema.response_levels
        for name, levels in [
            *((t.name, t.levels) for t in schema.factors),
            (schema.response, labels),
        ]:
            if levels == ():
                raise DataError(f"column {name} has no values in the rows that are used")
        schema = schema.with_factors(self._settled)
        schema = replace(schema, response_levels=labels and tuple(sorted(labels)))
        if labels and schema.classes:
            schema = replace(schema, response_levels=self.classes())
        if not schema.columns:
            name = next(factor.name for factor in schema.factors if not factor.width)
            raise DataError(f"there are no predictors: {name} has only one level")
        return schema

    def classes(self) -> tuple[str, ...]:
        """Of a multinomial response, with its reference first. A stream's pilot may have more."""
        name = self.schema.response or ""
        labels = tuple(sorted(+self.counts.get(name, Counter())))
        reference = self._reference(Category(name, labels))
        return in_order(replace(self.schema, response_levels=labels), reference)

    def where(self) -> tuple[str, ...]:
        """Of a stream: the conditions that all its rows met, and then those that only some did."""
        shared = [text for text in self.filters[0] if all(text in one for one in self.filters)]
        own = (" and ".join(text for text in one if text not in shared) for one in self.filters)
        parts = dict.fromkeys(text or "no condition" for text in own)
        return (*shared, f"by sampler: {'; '.join(parts)}")[: len(shared) + (len(parts) > 1)]

    def remarks(self) -> tuple[dict[str, str], list[str]]:
        return self.left_out, list(self.unmatched.values())

    def _settled(self, factor: Factor) -> Factor:
        if isinstance(factor, Spline):
            return factor.settled(self._seen(factor))
        if not isinstance(factor, Polynomial):
            return (
                factor
                if factor.levels is None
                else replace(factor, reference=self._reference(factor))
            )
        seen = self.quadratures.get(factor.name, Quadrature())
        if not seen.points:
            raise DataError(f"{factor.name} has no values in the rows that are used")
        centres, norms = seen.orthonormal()
        if len(centres) < factor.degree:
            raise DataError(
                f"{factor.name} needs {factor.degree + 1} different values, but the rows that are "
                f"used have {len(norms)}. Lower its degree"
            )
        return replace(factor, centres=tuple(centres), norms=tuple(norms), full=False)

    def _reference(self, term: Term) -> str | None:
        typed = self.references.get(term.name)
        if typed is None or term.levels is None:
            counts = self.counts.get(term.name, Counter())
            return max(term.levels or (), key=counts.__getitem__, default=None)
        level = find_label(typed, term.levels)
        if level is None:
            hint = suggestion(typed, term.levels) or f" Its levels are {listing(term.levels)}"
            raise DataError(f'column {term.name} has no level "{typed}".{hint}')
        return level

    def state(self) -> dict[str, Any]:
        return vars(self) | {"schema": self.schema.state()}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Census:
        counts = {name: Counter(labels) for name, labels in state["counts"].items()}
        quadratures = {name: Quadrature(*q) for name, q in state.get("quadratures", {}).items()}
        schema = Schema.from_state(state["schema"])
        return replace(Census(**state), schema=schema, counts=counts, quadratures=quadratures)


def _following(polynomial: Polynomial, seen: Quadrature) -> Polynomial:
    """Around the values so far, once they have left the range in which it keeps its digits."""
    mean = float(np.average(seen.points, weights=seen.weights))
    variance = np.average(np.square(np.subtract(seen.points, mean)), weights=seen.weights)
    spread = math.sqrt(variance) or _LEAST_SPREAD * (abs(mean) or 1.0)
    is_near = abs(mean - polynomial.centres[0]) <= spread and 0.5 < spread / polynomial.norms[1] < 2
    return polynomial if is_near else polynomial.around(mean, spread)


def find_label(typed: str, labels: Collection[str]) -> str | None:
    """As a column's name is found: as typed, or else in another case or padding, if only one is."""
    found = [typed] if typed in labels else labels_like(typed, labels)
    if len(found) > 1:
        raise DataError(f'"{typed}" could be any of the labels {listing(map(repr, sorted(found)))}')
    return found[0] if found else None


def labels_like(typed: str, labels: Iterable[str]) -> list[str]:
    number = parse_number(typed)
    alike = {typed.strip().casefold(), None if number is None else label_of(number)}
    return [label for label in labels if label.strip().casefold() in alike]


def labelled_columns(roles: Roles, schema: Schema) -> list[Column]:
    """The model's columns that are read as labels."""
    pairs = zip(roles.factors, schema.factors, strict=True)
    columns = [column for column, term in pairs if term.levels is not None]
    if "y" in roles.single and schema.response_levels is not None:
        columns.append(roles.single["y"])
    return columns


def count_labels(cells: Cells, passing: Bools | None, known: Sequence[str] = ()) -> Counter[str]:
    """Among the rows that meet the conditions, in order of first appearance."""
    codes, labels = cells.labelled(known)
    if passing is not None or codes.min(initial=0) < 0:
        codes = codes[codes >= 0 if passing is None else (codes >= 0) & passing]
    counts: Counter[str] = Counter({labels[codes[0]]: 0} if len(codes) else {})
    tally = np.bincount(codes)
    present = np.flatnonzero(tally)
    for code, count in zip(present.tolist(), tally[present].tolist(), strict=True):
        counts[labels[code]] = counts.get(labels[code], 0) + count
    return counts


def parse_references(selection: Selection, table: Table, schema: Schema) -> dict[str, str]:
    """Those of the option and those in the formula."""
    categories = [factor for factor in schema.factors if factor.levels is not None]
    names, references = [factor.name for factor in categories], {}
    names += [schema.response or "y"] * bool(schema.classes)
    for text in selection.reference:
        typed, equals, level = text.partition("=")
        if not equals:
            raise DataError(f'reference must be COLUMN=LEVEL, not "{text}"')
        name = typed if typed in names else Lookup(table).one(typed).name
        if name not in names:
            raise DataError(f"column {name} has no reference level: it is no categorical predictor")
        references[name] = level
    formula = selection.parsed
    for node in formula.nodes("C") if formula else ():
        if formula and node.args[1].kind != "absent":
            resolver = Resolver(formula.text, Lookup(table))
            column, level = resolver.column(node.args[0]), resolver.typed(node.args[1])
            spelled = {factor.expression: factor.name for factor in categories if factor.expression}
            name = spelled.get(getattr(column, "expression", None), column.name)
            if references.setdefault(name, level) != level:
                raise formula.text.mistake(
                    node, f'{name} has the reference "{references[name]}" too'
                )
    return references


def _settled_width(factor: Factor) -> int:
    return factor.width - (
        factor.full if factor.levels is None else bool(factor.levels) > factor.full
    )


def _check_sizes(schema: Schema) -> None:
    if len(schema.response_levels or ()) > 2 and not schema.classes:
        raise DataError(
            f"column {schema.response} is not numeric, and as a response it may have two values, "
            f"but it has more: {', '.join(sorted(schema.response_levels or ())[:3])}. "
            "For more, give --model multinomial"
        )
    for factor in schema.factors:
        if len(factor.levels or ()) > MAX_LEVELS:
            raise DataError(
                f"column {factor.name} has more than {MAX_LEVELS:,} levels, the limit for a "
                "category. Leave it out, or group its levels"
            )
    widths = {term.name: math.prod(map(_settled_width, term.factors)) for term in schema.terms}
    widest = max(widths, key=widths.__getitem__)
    if sum(widths.values()) > MAX_MODEL_COLUMNS:
        raise DataError(
            f"dummy coding gives {sum(widths.values()):,} columns, more than the limit of "
            f"{MAX_MODEL_COLUMNS:,}; column {widest} alone gives {widths[widest]:,}"
        )
    check_classes(schema, sum(widths.values()))
