"""Moving rows between schemas, as a stream's categories gain levels."""

from collections import Counter
from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema, Term
from streamsim.interface.errors import DataError, suggestion
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block


def _pick(values: Floats, old: list[str], new: list[str]) -> Floats:
    """The last axis by name; a level that `old` lacks is in none of its rows."""
    position = {name: j for j, name in enumerate(old)}
    picked = np.take(values, [position.get(name, 0) for name in new], axis=-1)
    picked[..., [name not in position for name in new]] = 0.0
    return picked


def recode(block: Block, old: Schema, new: Schema) -> Block:
    x = block.x if old.terms == new.terms else _pick(block.x, old.columns, new.columns)
    return replace(block, x=x, y=recode_response(block.y, old, new))


def recode_response(y: Floats, old: Schema, new: Schema) -> Floats:
    """A text response is the position of its label, among at most two."""
    before, after = old.response_levels, new.response_levels
    return 1 - y if before and after and before[0] != after[0] else y


def recode_moments(moments: Moments, old: Schema, new: Schema) -> Moments:
    names = [*old.columns, "\0response"], [*new.columns, "\0response"]
    cross = _pick(_pick(moments.cross, *names).T, *names)
    return replace(moments, mean=_pick(moments.mean, *names), cross=cross)


def union(ours: Schema, theirs: Schema) -> Schema:
    """Our terms, with every level that either has seen."""
    by_name = {term.name: term for term in theirs.terms}
    for name in by_name.keys() ^ {term.name for term in ours.terms}:
        raise DataError(
            f'only one of them has the column "{name}".{suggestion(name, by_name.keys() - {name})}'
        )
    if replace(ours, terms=(), response_levels=None) != replace(
        theirs, terms=(), response_levels=None
    ):
        raise DataError(
            "they differ in their response, offset, exposure, weights or missing values"
        )
    terms = []
    for term in ours.terms:
        other = by_name[term.name]
        if (term.levels is None, term.linear) != (other.levels is None, other.linear):
            raise DataError(f'"{term.name}" is a different kind of column in each')
        levels = (
            term.levels and tuple(sorted({*term.levels, *(other.levels or ())}))
        ) or other.levels
        terms.append(replace(term, levels=levels))
    labels = tuple(dict.fromkeys((ours.response_levels or ()) + (theirs.response_levels or ())))
    if len(labels) > 2:
        raise DataError(f"together their responses have more than two values: {', '.join(labels)}")
    return replace(ours, terms=tuple(terms), response_levels=labels or None)


def without_references(schema: Schema) -> Schema:
    return replace(schema, terms=tuple(replace(term, reference=None) for term in schema.terms))


def with_references(schema: Schema, counts: Counter[str], chosen: tuple[str, ...]) -> Schema:
    """As `fit` would code the rows so far: against the chosen or the most frequent level."""
    wanted = dict(choice.partition("=")[::2] for choice in chosen)

    def settled(term: Term) -> Term:
        if not term.levels:
            return term
        frequent = term.levels[int(np.argmax([counts[column] for column in term.columns]))]
        reference = wanted.get(term.name, frequent)
        if reference not in term.levels:
            raise DataError(
                f'"{term.name}" has had no level "{reference}".{suggestion(reference, term.levels)}'
            )
        return replace(term, reference=reference)

    labels = schema.response_levels and tuple(sorted(schema.response_levels))
    return replace(schema, terms=tuple(map(settled, schema.terms)), response_levels=labels)
