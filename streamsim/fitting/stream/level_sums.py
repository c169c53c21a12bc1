"""A few sums for each level of a stream's categories, where its sample has too few rows to tell."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.stream.recoding import pick_columns, recode_response
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block


class LevelSums(NamedTuple):
    """For each column of an unsettled schema, which has one for every level; 0 for other terms."""

    rows: Floats
    responses: Floats
    squares: Floats
    """Of the rows' pulls under their pilots."""

    @staticmethod
    def none(schema: Schema) -> LevelSums:
        return LevelSums(*np.zeros((3, schema.layout.width)))

    @staticmethod
    def of(schema: Schema, rows: Block, squares: Floats) -> LevelSums:
        sums = LevelSums.none(schema)
        for columns, cell in _levels(schema, rows):
            for total, each in zip(sums, (None, rows.y, squares), strict=True):
                total[columns] = np.bincount(cell, each, len(columns))
        return sums

    def recoded(self, old: Schema, new: Schema) -> LevelSums:
        is_flipped = recode_response(np.zeros(1), old, new).any()
        own = self._replace(responses=self.rows - self.responses) if is_flipped else self
        return LevelSums(*pick_columns(np.stack(own), old.columns, new.columns))

    @property
    def means(self) -> Floats:
        return self.responses / np.where(self.rows > 0, self.rows, np.nan)

    def raked(self, schema: Schema, rows: Block, weight: Floats, squares: Floats) -> Floats:
        """The weights, scaled for each category in turn to give its levels their true squares."""
        for columns, cell in _levels(schema, rows):
            own, true = np.bincount(cell, weight * squares, len(columns)), self.squares[columns]
            ratio = np.divide(true, own, out=np.ones(len(own)), where=own > 0)
            weight = weight * np.where(squares > 0, ratio[cell], 1.0)
        return weight


def _levels(schema: Schema, rows: Block) -> Iterator[tuple[Ints, Ints]]:
    """For each term of categories alone: its columns, and which of them each short row has."""
    terms = (term for term in schema.terms if term.is_coded and term.width)
    for term, group, cell in zip(terms, schema.layout.coded, rows.x.T, strict=False):
        if all(factor.levels for factor in term.factors):
            yield group[:, 0], cell.astype(np.intp)
