"""How a multinomial fit classifies its table, as the sample has it."""

from typing import Any, NamedTuple

import numpy as np

from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block
from streamsim.numerics.rowmatrix import sum_over_parts

BINS = 10


class Confusion(NamedTuple):
    """Groups of rows with the same two classes, whose likeliest is about as likely."""

    observed: Floats
    likeliest: Floats
    probability: Floats
    share: Floats
    """Of the table's weight."""

    @staticmethod
    def of(fit: Any, rows: Block) -> Confusion:
        count = len(fit.predictor.intercept) + 1
        shape = count, count, BINS

        def of_part(part: slice) -> Floats:
            chances, weight = fit.odds(rows[part])[1].chances, rows[part].weights()
            best = chances.max(axis=0)
            cell = rows.y[part].astype(int), chances.argmax(axis=0), (best * BINS).astype(int)
            at = np.ravel_multi_index(cell, shape, "clip")
            return np.stack([np.bincount(at, w, BINS * count**2) for w in (weight, weight * best)])

        weight, likely = sum_over_parts(of_part, len(rows), rows.x.shape[1] + 4 * count)
        seen = np.flatnonzero(weight)
        observed, likeliest, _ = 1.0 * np.array(np.unravel_index(seen, shape))
        return Confusion(
            observed, likeliest, likely[seen] / weight[seen], weight[seen] / weight.sum()
        )

    @property
    def accuracy(self) -> float:
        return float(self.share[self.observed == self.likeliest].sum())
