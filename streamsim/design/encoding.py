"""From a table's columns to a Block, copying as little as the layout allows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided

from streamsim.design.roles import Roles
from streamsim.design.schema import Schema
from streamsim.design.smooths import Smooth
from streamsim.design.terms import Category, Entry, Factor, Number, Term
from streamsim.interface.errors import DataError
from streamsim.numerics.arrays import Bools, Floats, Ints
from streamsim.numerics.block import Block
from streamsim.tables.columns.expressions import Computed
from streamsim.tables.columns.reading import Reading, needs_of
from streamsim.tables.columns.table import Column

_FLOAT = np.dtype(np.float64)
# Turning a matrix pays if one column in so many is read singly, and for more than so many rows.
_FEW, _SHORT = 12, 1000


@dataclass
class _Stretch:
    """Evenly spaced columns of a matrix, or fields of a record, so that one view holds them."""

    first: Column
    width: int = 1
    step: int = 1
    """In columns, or in a record's bytes."""

    def extend(self, column: Column) -> bool:
        """Take the column in if it continues the stretch."""
        (holder, start), (other, at) = _place(self.first), _place(column)
        gap = at - (start + self.step * (self.width - 1))
        if holder != other or gap < 1 or (self.width > 1 and gap != self.step):
            return False
        self.width, self.step = self.width + 1, gap
        return True

    def view(self, reading: Reading) -> np.ndarray:
        held, start = self.first.within(reading.stored(self.first.store)), self.first.index
        if start is None:
            return as_strided(held, (len(held), self.width), (held.strides[0], self.step))
        return held[:, start : start + self.step * self.width : self.step]


def _place(column: Column) -> tuple[object, int]:
    """What the columns of one stretch share, and where this one lies in it."""
    if column.slot:
        return (column.store, column.slot[0].str), column.slot[1]
    return (column.store, column.fields), column.index or 0


def _fill(x: Floats, first: int, width: int, entries: list[Entry]) -> None:
    if len(entries) < width:
        x[:, first : first + width] = 0
    for column, value in entries:
        if isinstance(column, int) or width == 1:
            x[:, first + (column if isinstance(column, int) else 0)] = value
        elif len(x):
            down, across = (stride // x.itemsize for stride in x.strides)
            start = first * across
            places = column * across + np.arange(start, start + len(x) * down, down)
            x.ravel("K")[places] = value
            if (gaps := np.isnan(value)).any():
                x[gaps, first : first + width] = np.nan


class Encoder:
    def __init__(self, roles: Roles, schema: Schema) -> None:
        self._roles, self._schema = roles, schema
        self._stretches: list[tuple[int, _Stretch]] = []
        self._singles: list[tuple[int, Term]] = []
        """Both lists begin each entry with its first column in a block's `x`."""
        at, stretch = 0, None
        column_of = {f.key: c for f, c in zip(schema.factors, roles.factors, strict=True)}
        for term in schema.terms:
            column = column_of[term.factors[0].key]
            is_placed = column.index is not None or column.slot
            if not is_placed or column.decode or not term.is_plain or schema.missing:
                self._singles.append((at, term))
                stretch = None
            elif stretch is None or not stretch.extend(column):
                stretch = _Stretch(column)
                self._stretches.append((at, stretch))
            at += term.width
        self._width = at
        read = {factor.key: factor for _, term in self._singles for factor in term.factors}
        self._read = [(factor, column_of[key]) for key, factor in read.items()]
        singly, every = (needs_of(c for _, c in self._read), needs_of(roles.factors))
        self._turned = [
            s for s, own in singly.items() if own and len(every[s] or ()) <= _FEW * len(own)
        ]
        self._without_columns = [
            (f, column_of[f.key]) for term in schema.terms if not term.width for f in term.factors
        ]

    @property
    def scratch(self) -> int:
        """About how many numbers a row takes on its way into a block."""
        turned = len(self._roles.modelled) * bool(self._turned)
        bands = (term.cells.shape[1] for _, term in self._singles if isinstance(term, Smooth))
        return turned + len(self._read) + 4 * bool(self._read) + 5 * max(bands, default=0)

    def encode(self, reading: Reading, row: Ints, short: bool = False) -> Block:
        for store in self._turned if reading.count > _SHORT else ():
            reading.turn(store)
        passing = reading.passing(self._roles.conditions)
        y, filtered = self._y(reading), 0
        if passing is not None:
            y, filtered = np.where(passing, y, np.nan), len(row) - int(np.count_nonzero(passing))
        if not self._width:  # no level has come yet, so x has no column to mark the gaps in
            y = np.where(np.any(list(self.unusable(reading).values()), axis=0), np.nan, y)
        weight = self._weight(reading, row, passing)
        if (trials := self._weight(reading, row, passing, "trials")) is not None:
            y = self._shares(y, reading, row) if "y" in self._roles.single else y
            weight = trials if weight is None else weight * trials
        x = self._short_x(reading) if short else self._x(reading)
        return Block(row, x, y, self._offset(reading), weight, filtered)

    def unusable(self, reading: Reading) -> dict[str, Bools]:
        """The rows that each column makes unusable, and those that each transform does."""
        schema, unusable = self._schema, dict[str, Bools]()
        pairs: list[tuple[Factor, Column]] = [
            *zip(schema.factors, self._roles.factors, strict=True)
        ]
        for role, column in self._roles.single.items():
            name = getattr(schema, "response" if role == "y" else role) or column.name
            levels = schema.response_levels if role == "y" else None
            pairs.append((Number(name) if levels is None else Category(name, levels), column))
            if role in ("exposure", "weights", "trials"):
                unusable[name] = reading.cells(column).values <= 0
        for factor, column in pairs:
            rows = factor.unusable(reading.cells(column))
            inputs = column.inputs if isinstance(column, Computed) else {}
            gaps = {name: rows & reading.cells(one).is_missing() for name, one in inputs.items()}
            own = factor.name if inputs else factor.inputs[0]
            gaps[own] = rows & ~np.any([*gaps.values(), np.zeros_like(rows)], axis=0)
            unusable |= {name: gap | unusable.get(name, False) for name, gap in gaps.items()}
        return unusable

    def _x(self, reading: Reading) -> Floats:
        views = [(at, stretch.view(reading)) for at, stretch in self._stretches]
        by_rows = False
        for _, view in views:
            if (
                len(views) == 1
                and not self._singles
                and view.dtype == _FLOAT
                and view.flags.aligned
            ):
                return view
            # Copying is fastest in the order that most of the columns lie in.
            by_rows |= 2 * view.shape[1] > self._width and view.strides[0] > abs(view.strides[1])
        shape = (reading.count, self._width)
        x = reading.workspace.buffer("x", shape, _FLOAT, "C" if by_rows else "F")
        for at, view in views:
            x[:, at : at + view.shape[1]] = view
        with np.errstate(invalid="ignore", over="ignore"):
            for at, term, entries in self._entries(reading):
                _fill(x, at, term.width, entries)
        self._mark_other_gaps(reading, x)
        return x

    def _short_x(self, reading: Reading) -> Floats:
        """As the schema's `Layout` has it."""
        layout = self._schema.layout
        x = reading.workspace.buffer("x", (reading.count, layout.size), _FLOAT, "F")
        values, group = x[:, len(layout.coded) :], 0
        dense = values[:, layout.starts[-1] :]
        for at, stretch in self._stretches:
            dense[:, layout.dense.searchsorted(at) :][:, : stretch.width] = stretch.view(reading)
        with np.errstate(invalid="ignore", over="ignore"):
            for at, term, entries in self._entries(reading):
                if term.is_coded:
                    x[:, group], own = entries[0].column, values[:, layout.starts[group] :]
                    group += 1
                else:
                    own = dense[:, layout.dense.searchsorted(at) :]
                for j, entry in enumerate(entries):
                    own[:, j] = entry.value
        self._mark_other_gaps(reading, values)
        return x

    def _entries(self, reading: Reading) -> Iterator[tuple[int, Term, list[Entry]]]:
        values = {factor.key: factor.read(reading.cells(column)) for factor, column in self._read}
        return ((at, term, term.entries(values)) for at, term in self._singles if term.width)

    def _mark_other_gaps(self, reading: Reading, x: Floats) -> None:
        """Of the terms that have no column to mark theirs in."""
        for factor, column in self._without_columns:
            x[factor.unusable(reading.cells(column))] = np.nan

    def _y(self, reading: Reading) -> Floats:
        column = self._roles.single.get("y")
        if column is None:
            return np.zeros(reading.count)
        cells = reading.cells(column)
        if self._schema.response_levels is not None:
            position = cells.positions_in(self._schema.response_levels)
            return np.where(position < 0, np.nan, position)
        if cells.missing is None:
            return np.require(cells.values, _FLOAT, ("C", "A"))
        return cells.numbers()

    def _numbers(self, reading: Reading, role: str) -> Floats | None:
        column = self._roles.single.get(role)
        return reading.cells(column).numbers() if column else None

    def _offset(self, reading: Reading) -> Floats | None:
        offset, exposure = self._numbers(reading, "offset"), self._numbers(reading, "exposure")
        if exposure is None:
            return offset
        logarithm: Floats = np.log(np.where(exposure > 0, exposure, np.nan))
        return logarithm if offset is None else offset + logarithm

    def _shares(self, successes: Floats, reading: Reading, row: Ints) -> Floats:
        trials = reading.cells(self._roles.single["trials"]).numbers()
        is_share = np.abs(np.nan_to_num(successes) % 1 - 0.5) < 0.5 - 1e-6
        is_odd = ((successes < 0) | (successes > trials) | is_share) & np.isfinite(
            successes + trials
        )
        for at in np.flatnonzero(is_odd)[:1]:
            name = self._roles.single["trials"].name
            raise DataError(
                f"row {row[at]} has {successes[at]:g} successes in {trials[at]:g} trials "
                f'(column "{name}")'
                + ". For shares, give the trials as --weights"
                * bool(is_share[at])
            )
        return successes / np.where((trials > 0) & (trials < np.inf), trials, np.nan)

    def _weight(
        self, reading: Reading, row: Ints, passing: Bools | None, role: str = "weights"
    ) -> Floats | None:
        weight = self._numbers(reading, role)
        if weight is None:
            return None
        negative = weight < 0 if passing is None else (weight < 0) & passing
        if negative.any():
            at = negative.argmax()
            noun = "weight" if role == "weights" else "number of trials"
            raise DataError(
                f"column {self._roles.single[role].name} holds a negative {noun}, "
                f"{weight[at]:g}, in row {row[at]}"
            )
        weight[weight <= 0] = np.nan
        return weight
