"""Counting the labels of categories, and settling a schema's levels from the counts."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from streamsim.design.roles import Roles
from streamsim.design.schema import Schema, Term
from streamsim.interface.errors import DataError, suggestion
from streamsim.tables.columns.cells import label_of, parse_number
from streamsim.tables.columns.limits import MAX_LEVELS, MAX_MODEL_COLUMNS
from streamsim.tables.columns.lookup import Lookup
from streamsim.tables.columns.reading import Reading
from streamsim.tables.columns.table import Column, listing

LabelCounts = dict[str, Counter[str]]
"""How often each label occurs, by column name."""


def labelled_columns(roles: Roles, schema: Schema) -> list[Column]:
    """The model's columns that are read as labels."""
    pairs = zip(roles.terms, schema.terms, strict=True)
    columns = [column for column, term in pairs if term.levels is not None]
    if "y" in roles.single and schema.response_levels is not None:
        columns.append(roles.single["y"])
    return columns


def count_labels(reading: Reading, column: Column, roles: Roles) -> Counter[str]:
    """Among the rows that meet the conditions, in order of first appearance."""
    codes, labels = reading.cells(column).labelled()
    passing = reading.passing(roles.conditions)
    codes = codes[codes >= 0 if passing is None else (codes >= 0) & passing]
    counts: Counter[str] = Counter({labels[codes[0]]: 0} if len(codes) else {})
    tally = np.bincount(codes)
    for code in np.flatnonzero(tally).tolist():
        counts[labels[code]] += int(tally[code])
    return counts


def check_level_count(name: str, levels: Collection[str], is_response: bool) -> None:
    if is_response and len(levels) > 2:
        shown = ", ".join(sorted(levels)[:3])
        raise DataError(
            f"column {name} is not numeric, and as a response it may have two values, "
            f"but it has more: {shown}"
        )
    if len(levels) > MAX_LEVELS:
        raise DataError(
            f"column {name} has more than {MAX_LEVELS:,} levels, the limit for a category. "
            "Leave it out, or group its levels"
        )


def check_width(schema: Schema) -> None:
    width = len(schema.columns)
    if width > MAX_MODEL_COLUMNS:
        widest = max(schema.terms, key=lambda term: len(term.columns))
        raise DataError(
            f"dummy coding gives {width:,} columns, more than the limit of {MAX_MODEL_COLUMNS:,}; "
            f"column {widest.name} alone gives {len(widest.columns):,}"
        )


def parse_references(texts: Iterable[str], lookup: Lookup, schema: Schema) -> dict[str, str]:
    """The reference levels that the user asked for, by column name."""
    references = {}
    for text in texts:
        typed, equals, level = text.partition("=")
        if not equals:
            raise DataError(f'reference must be COLUMN=LEVEL, not "{text}"')
        name = lookup.one(typed).name
        if not any(term.name == name and term.levels is not None for term in schema.terms):
            raise DataError(f"column {name} has no reference level: it is no categorical predictor")
        references[name] = level
    return references


def with_levels(schema: Schema, counts: LabelCounts, references: Mapping[str, str]) -> Schema:
    for name, found in counts.items():
        if not found:
            raise DataError(f"column {name} has no values in the rows that are used")

    def settled(term: Term) -> Term:
        if term.levels is None:
            return term
        levels = tuple(sorted(counts[term.name]))
        if term.name in references:
            reference = _named_level(term.name, references[term.name], levels)
        else:
            reference = max(levels, key=counts[term.name].__getitem__)
        return replace(term, levels=levels, reference=reference)

    schema = replace(schema, terms=tuple(map(settled, schema.terms)))
    if schema.response and schema.response_levels is not None:
        schema = replace(schema, response_levels=tuple(sorted(counts[schema.response])))
    if not schema.columns:
        raise DataError(f"there are no predictors: {schema.terms[0].name} has only one level")
    check_width(schema)
    return schema


def _named_level(name: str, typed: str, levels: tuple[str, ...]) -> str:
    number = parse_number(typed)
    for spelling in (typed, typed.strip(), typed if number is None else label_of(number)):
        if spelling in levels:
            return spelling
    hint = suggestion(typed, levels) or f" Its levels are {listing(levels)}"
    raise DataError(f'column {name} has no level "{typed}".{hint}')
