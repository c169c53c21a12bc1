"""Calibration across the stretches of a stream, each of which was scored under its own pilot.

A stretch keeps the cross-products of a few features of its rows. Whatever the final fit turns out
to be, its residual and its jacobian are close to linear in those features, so the total of
their product, which is close to the gradient, is known exactly.
"""

from dataclasses import dataclass

import numpy as np

from streamsim.arrays import Floats, Ints
from streamsim.block import Block
from streamsim.linear_algebra import solve
from streamsim.models.fit import Fit
from streamsim.rowmatrix import parts
from streamsim.sampling.sample import Sample
from streamsim.sources.schema import Schema
from streamsim.stream.recoding import recode

# Other stretches' rows steady a stretch's regressions where it has few of its own, as for a rare level.
_BORROWED_ROWS = 2_000
_BORROWED_SHARE = 0.01
_RIDGE = 1e-9


@dataclass
class Stretch:
    guide: Fit
    schema: Schema
    gram: Floats | float = 0.0

    def add(self, rows: Block) -> None:
        """`rows` are coded as `schema` says."""
        for part in parts(len(rows), 2 * len(self.guide.slopes) + 4):
            some = rows[part]
            self.gram = self.gram + self.guide.control_features(some).gram(some.weight)


def stretch_auxiliaries(
    sample: Sample, member: Ints, stretches: list[Stretch], seen: Block, schema: Schema, fit: Fit
) -> tuple[Floats, Floats]:
    """The auxiliaries of the sample's rows, and their totals.

    `member` is each row's stretch. `seen` is the rows again, coded as `schema` says.
    """
    own_weight = np.ones(len(sample)) if sample.rows.weight is None else sample.rows.weight
    importance = sample.noise * own_weight**2
    values, totals = np.zeros((len(fit.parameters), len(sample))), np.zeros(len(fit.parameters))
    borrowed = np.arange(0, len(sample), len(sample) // _BORROWED_ROWS + 1)
    for number, stretch in enumerate(stretches):
        own = np.flatnonzero(member == number)

        def features(which: Ints, stretch: Stretch = stretch) -> Floats:
            return stretch.guide.control_features(recode(seen[which], schema, stretch.schema)).full()

        width = len(np.atleast_2d(stretch.gram))
        mass = importance[own].sum()
        extra = max(_BORROWED_SHARE * mass, width * importance.mean())
        groups = [(own[part], 1.0) for part in parts(len(own), 2 * width) if len(own)]
        groups.append((borrowed, extra / max(importance[borrowed].sum(), 1e-100)))
        gram, cross = np.zeros((width, width)), np.zeros((width, len(totals) + 1))
        for which, share in groups:
            at, known = fit.linearise(sample.rows[which]), features(which)
            weighted = known * (share * importance[which])
            gram += weighted @ known.T
            cross += weighted @ np.vstack([at.jacobian.full(), at.residual]).T
        slopes = solve(gram + _RIDGE * np.diag(np.diagonal(gram)), cross).T
        totals += slopes[:-1] @ stretch.gram @ slopes[-1]
        for which, _ in groups[:-1]:
            predicted = slopes @ features(which)
            values[:, which] = predicted[:-1] * (predicted[-1] * own_weight[which])
    return values, totals
