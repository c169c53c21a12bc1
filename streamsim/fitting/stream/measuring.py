"""What a stream learns of one block, under its pilot if it has one yet."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamsim.fitting.stream.quadratics import Quadratics
from streamsim.fitting.stream.recoding import recode
from streamsim.fitting.stream.stretches import Stretch
from streamsim.models.model import Model
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import parts
from streamsim.passes.scoring import Scorer
from streamsim.passes.short_matrix import plain_moments
from streamsim.system.threads import map_in_order

SQUARE = "square"
"""The sample's column for a row's squared pull under its pilot."""


class Measured(NamedTuple):
    scanned: Floats
    """The scores, then the leverages."""
    moments: list[Moments]
    products: list[Floats]
    """For the stretch."""
    more: dict[str, Floats]
    """Further columns for the sample."""


def measure_dense(model: Model, pilot: tuple[Scorer, Stretch] | None, block: Block) -> Measured:
    """The scores and the sums are worked out side by side."""

    def moments() -> list[Moments]:
        return model.fold_moments(block) if model.moments_suffice else []

    if pilot is None:
        return Measured(np.empty(0), moments(), [], {})
    scorer, stretch = pilot
    rows = recode(block, model.schema, stretch.schema)
    tasks: list[Callable[[], Any]] = [
        lambda: scorer.scan(replace(rows, weight=None), leverage=True)[0],
        moments,
    ]
    if not model.moments_suffice:
        pieces = parts(len(rows), rows.x.shape[1] + 4)
        tasks += [partial(stretch.cross_products, rows[part]) for part in pieces]
    scanned, folds, *products = map_in_order(operator.call, tasks)
    return Measured(scanned, folds, products, {})


def measure_short(model: Model, scorer: Scorer | None, block: Block) -> Measured:
    found = scorer.short.measure(replace(block, weight=None)) if scorer else None
    own, moments, layout = Quadratics.none(block), [], model.schema.layout
    if model.family.has_even_noise:
        own = Quadratics.of_squares(block)
        moments = model.fold_moments(block, partial(plain_moments, layout))
    elif scorer and found:
        own = Quadratics.of(scorer.fit.family, block, found)
        moments = [own.moments(layout, block)]
    pull = np.where(own.curvature > 0, block.weights() * (found.score if found else 0.0), 0.0)
    more = own.columns() | {SQUARE: np.square(pull)}
    return Measured(found.scores if found else np.empty(0), moments, [], more)
