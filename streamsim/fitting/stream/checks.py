"""What is checked before a batch or another sampler joins a stream."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamsim.design.schema import Schema
from streamsim.design.smooths import Spline
from streamsim.fitting.stream.state import KEPT
from streamsim.interface.errors import DataError, suggestion
from streamsim.interface.options import Method
from streamsim.models.model import check_squares
from streamsim.models.moments import Moments
from streamsim.models.rank import clear_columns
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.passes.plan import has_short_rows
from streamsim.sources.source import LocalSource
from streamsim.tables.columns.cells import time_label

_TELLING_ROWS = 4096


class Fingerprint(NamedTuple):
    rows: int
    y: float
    x: float

    @staticmethod
    def of(rows: Block, cells: int = 0) -> Fingerprint:
        """Short rows' cells depend on the levels that came before, so they are passed over."""
        return Fingerprint(len(rows), float(rows.y.sum()), float(rows.x[:, cells:].sum()))


def check_same_types(rows: Mapping[str, np.ndarray], earlier: Mapping[str, np.ndarray]) -> None:
    """Kept columns are stored in the type that they first had, so a later one must fit it."""
    for name in rows.keys() ^ earlier.keys() if earlier else ():
        raise DataError(f"only some batches have {name.removeprefix(KEPT)}")
    for name, column in earlier.items():
        if not np.can_cast(rows[name].dtype, column.dtype, "same_kind"):
            change = f"was {column.dtype} and is now {rows[name].dtype}"
            raise DataError(f'"{name.removeprefix(KEPT)}" {change}')


def is_ordinary(x: Floats, y: Floats) -> bool:
    """Whether every value is there, and far from too large."""
    flat = x.ravel("K")
    return bool(np.vdot(flat, flat) + np.vdot(y, y) < 1e100)


def count_complete(block: Block) -> int:
    """Refuses huge values now, since the rows may be fitted only several batches later."""
    if not is_ordinary(block.x, block.y):
        values = np.abs(np.append(block.x, block.y))
        check_squares(np.square(np.minimum(values[np.isfinite(values)].max(initial=0), 1e150)))
    elif block.offset is None and block.weight is None:
        return len(block)
    return len(block.complete())


def suits_short_rows(batch: LocalSource, method: Method) -> bool:
    """Their sums are cross-products, which nearly collinear numbers would leave without digits."""
    if not has_short_rows(batch.schema, method):
        return False
    rows = batch.read(slice(batch.start, min(batch.start + _TELLING_ROWS, batch.stop)), True)
    rows, count = rows.complete(), len(batch.schema.layout.dense)
    if not (0 < 2 * count < len(rows) and is_ordinary(rows.x, rows.y)):
        return True
    numbers = replace(rows, x=rows.x[:, -count:], weight=None)
    return clear_columns(Moments.of(numbers), np.ones(count, bool), numbers.x) is not None


def check_same_terms(ours: Schema, theirs: Schema) -> None:
    names = [{one.name for one in (*s.terms, *s.factors)} for s in (ours, theirs)]
    for name in sorted(names[0] ^ names[1], key=len):
        hint = suggestion(name, names[1] - {name})
        raise DataError(f'only one of them has the column "{name}".{hint}')
    if len({replace(s, terms=(), response_levels=None, formula=None) for s in (ours, theirs)}) > 1:
        raise DataError(
            "they differ in their response, intercept, offset, exposure, weights, trials or "
            "missing values"
        )
    bare = [set(s.with_factors(lambda factor: factor.bare()).terms) for s in (ours, theirs)]
    for term in bare[0] ^ bare[1]:
        raise DataError(
            f'"{term.name}" is a different kind of column in each. '
            "If it is a category that one saw no values of, give both categorical"
        )
    knots = [{f.name: f.knots for f in s.factors if isinstance(f, Spline)} for s in (ours, theirs)]
    for name in (name for name in knots[0] if knots[0][name] != knots[1][name]):
        raise DataError(
            f"each has fixed its own knots for {name}. Give the smooth a range=[low, high]"
        )
    by_name = {factor.name: factor for factor in theirs.factors if factor.levels is not None}
    for term in (factor for factor in ours.factors if factor.levels is not None):
        levels = {*(term.levels or ()), *(by_name[term.name].levels or ())}
        respelled = {level for level in term.levels or () if time_label(level) != level}
        respelled ^= {one for one in by_name[term.name].levels or () if time_label(one) != one}
        if any(time_label(level) in levels for level in respelled):
            raise DataError(f'they spell the times in "{term.name}" differently, as 0.1.0 did')
