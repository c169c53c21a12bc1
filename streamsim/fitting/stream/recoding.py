"""Moving rows between schemas, as a stream's categories gain levels."""

from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block


def pick_columns(values: np.ndarray, old: list[str], new: list[str]) -> np.ndarray:
    """The last axis by name; a level that `old` lacks is in none of its rows."""
    return pick(values, column_positions(old, new))


def column_positions(old: list[str], new: list[str]) -> Ints:
    position = {name: j for j, name in enumerate(old)}
    return np.array([position.get(name, -1) for name in new], np.int64)


def pick(values: np.ndarray, positions: Ints) -> np.ndarray:
    if not values.shape[-1]:  # a lone category that has had no level yet
        return np.zeros((*values.shape[:-1], len(positions)), values.dtype)
    picked = np.take(values, positions, axis=-1)
    picked[..., positions < 0] = 0.0
    return picked


def recode(block: Block, old: Schema, new: Schema) -> Block:
    x = block.x if old.terms == new.terms else pick_columns(block.x, old.columns, new.columns)
    return replace(block, x=x, y=recode_response(block.y, old, new))


def recode_response(y: Floats, old: Schema, new: Schema) -> Floats:
    """A text response is the position of its label, among at most two."""
    before, after = old.response_levels, new.response_levels
    return 1 - y if before and after and before[0] != after[0] else y


def recode_moments(moments: Moments, old: Schema, new: Schema) -> Moments:
    names = [*old.columns, "\0response"], [*new.columns, "\0response"]
    cross = pick_columns(pick_columns(moments.cross, *names).T, *names)
    return replace(moments, mean=pick_columns(moments.mean, *names), cross=cross)
