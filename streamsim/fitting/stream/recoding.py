"""Moving rows between schemas, as a stream's categories gain levels and its polynomials move."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.design.terms import Factor, Polynomial
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import parts

# By which a change of polynomials may multiply rounding errors.
_MOST_GAIN = 1e10


def pick_columns(values: np.ndarray, old: list[str], new: list[str]) -> np.ndarray:
    """The last axis by name; a level that `old` lacks is in none of its rows."""
    return _pick(values, _positions(old, new))


def _positions(old: list[str], new: list[str]) -> Ints:
    position = {name: j for j, name in enumerate(old)}
    return np.array([position.get(name, -1) for name in new], np.int64)


def _pick(values: np.ndarray, positions: Ints) -> np.ndarray:
    if not values.shape[-1]:  # a lone category that has had no level yet
        return np.zeros((*values.shape[:-1], len(positions)), values.dtype)
    picked = np.take(values, positions, axis=-1)
    picked[..., positions < 0] = 0.0
    return picked


class Recoding:
    """A linear map of the last axis, from the columns of an unsettled schema to another's."""

    def __init__(self, old: Schema, new: Schema) -> None:
        bases = {f.key: f for f in old.factors if isinstance(f, Polynomial)}
        # The new schema's levels with the old one's polynomials, which then are changed in turn.
        between = new.with_factors(lambda factor: bases.get(factor.key, factor))
        self._positions = _positions(old.columns, between.columns)
        self._terms = list(zip(between.terms, new.terms, strict=True)) if bases else []
        self._between = between

    def __call__(self, x: Floats) -> Floats:
        x = _pick(x, self._positions)
        if not self._terms:
            return x
        pieces = self._between.split(x.reshape(math.prod(x.shape[:-1]), x.shape[-1]))
        for at, (old, new) in enumerate(self._terms):
            cube = pieces[at].reshape(len(pieces[at]), *(f.width for f in old.factors[::-1]))
            for axis, pair in enumerate(zip(old.factors, new.factors, strict=True)):
                if (change := _change(*pair)) is not None:
                    cube = np.moveaxis(np.moveaxis(cube, -1 - axis, -1) @ change, -1, -1 - axis)
            pieces[at] = cube.reshape(*x.shape[:-1], new.width)
        return np.concatenate(pieces, axis=-1)

    @property
    def keeps_digits(self) -> bool:
        """It does not on the way back to a polynomial of a far narrower range."""
        pairs = (pair for a, b in self._terms for pair in zip(a.factors, b.factors, strict=True))
        changes = (_change(*pair) for pair in pairs)
        return all(change is None or np.abs(change).max() < _MOST_GAIN for change in changes)


def _change(old: Factor, new: Factor) -> Floats | None:
    if not (isinstance(old, Polynomial) and isinstance(new, Polynomial)):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        return new.recurrence.in_terms_of(old.recurrence)[:, int(not new.full) :]


def recode(
    block: Block, old: Schema, new: Schema, was_short: bool = False, is_short: bool = False
) -> Block:
    x = block.x
    if old.terms != new.terms or was_short != is_short:
        x = row_recoding(old, new, was_short, is_short)(x)
    return replace(block, x=x, y=recode_response(block.y, old, new))


def row_recoding(
    old: Schema, new: Schema, was_short: bool, is_short: bool
) -> Callable[[Floats], Floats]:
    recoding = Recoding(old, new)

    def of_part(x: Floats) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):  # in rows that are not complete
            x = recoding(old.layout.spread(x) if was_short else x)
        return new.layout.shortened(x) if is_short else x

    def in_parts(x: Floats) -> Floats:
        return np.concatenate([of_part(x[part]) for part in parts(len(x), new.layout.width + 1)])

    return in_parts if is_short else of_part


def recode_response(y: Floats, old: Schema, new: Schema) -> Floats:
    """A text response is the position of its label. To an old fit, a new class is its first."""
    before, after = old.response_levels, new.response_levels
    if not (before and after) or before == after[: len(before)]:
        return y
    if not new.classes:
        return 1 - y if before[0] != after[0] else y
    moved = np.append(np.maximum(_positions([*after], [*before]), 0), np.nan)
    return moved[np.nan_to_num(y, nan=-1).astype(int)]


def recode_moments(moments: Moments, old: Schema, new: Schema) -> Moments:
    recoding = Recoding(old, new)

    def with_response(values: Floats) -> Floats:
        return np.concatenate([recoding(values[..., :-1]), values[..., -1:]], axis=-1)

    cross = with_response(with_response(moments.cross).T)
    return replace(moments, mean=with_response(moments.mean), cross=cross)
