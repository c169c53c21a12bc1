"""Calibration across the stretches of a stream, each of which was scored under its own pilot.

A stretch keeps the cross-products of a few features of its rows. Whatever the final fit turns out
to be, its score and its jacobian are close to linear in those features, so the total of
their product, which is close to the gradient, is known exactly.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.stream.quadratics import Quadratics
from streamsim.fitting.stream.recoding import Recoding, recode
from streamsim.models.fit import Fit
from streamsim.models.moments import Moments
from streamsim.numerics.arrays import Floats, Ints
from streamsim.numerics.block import Block
from streamsim.numerics.linear_algebra import solve
from streamsim.numerics.rowmatrix import RowMatrix, parts
from streamsim.passes.short_matrix import ShortMatrix
from streamsim.sampling.sample import Sample

# A row's auxiliaries come from regressions that did not see it. Otherwise each stretch adds a
# little bias in the same direction, and the standard errors come out too small.
_FOLDS = 5
# Mixing in the stretch's own cross-products bounds the predictions on rows that were not drawn.
# A B-spline at the link's end may have no drawn row but those that it barely reaches.
_SHRINKAGE, _SHRINKAGE_WITH_A_CURVE = 1e-3, 1e-2
_RIDGE = 1e-12


@dataclass(frozen=True)
class Stretch:
    guide: Fit
    schema: Schema
    gram: Floats | float = 0.0
    weight: float = 0.0

    def features(self, rows: Block) -> RowMatrix:
        """`rows` are coded as `schema` says."""
        return self.guide.predictor.control_features(rows, self.guide.family)

    def cross_products(self, rows: Block) -> Floats:
        return self.features(rows).gram(rows.weight)

    def plus(self, rows: Block, cross_products: list[Floats]) -> Stretch:
        weight = len(rows) if rows.weight is None else float(rows.weight.sum())
        return replace(self, gram=sum(cross_products, self.gram), weight=self.weight + weight)

    def implies_quadratics(self) -> bool:
        """An earlier result's has no column for its references, so its sums cannot be recoded."""
        return bool(np.ndim(self.gram)) and not any(f.reference for f in self.schema.factors)

    def quadratics(self, rows: Block) -> Quadratics:
        """Those that a line's features imply. They leave out the deviance at the guide."""
        features, line = self.features(rows).dense, self.guide.predictor
        return Quadratics(line(rows.x), 0 * rows.y, features[-2] - features[-1], features[-3])

    def moments(self) -> Moments:
        """Of all its rows' `quadratics`, for a stream whose rows become short."""
        line, gram = self.guide.predictor, np.atleast_2d(self.gram)
        width, scale = len(line.unmixed), line.scaling.scale
        hessian, gradient = gram[:width, width:-2], gram[:width, -2] - gram[:width, -1]
        found = ShortMatrix(self.schema.layout, line.scaling).moments(hessian, 1)
        found.mean[-1] = (hessian[-1] @ line.unmixed + gradient[-1]) / found.weight
        move = np.append(-line.slopes, found.mean[-1] - line.intercept)
        pull = gradient - hessian @ move
        found.cross[-1] = found.cross[:, -1] = np.append(
            scale * pull[:-1], -move @ (gradient + pull)
        )
        return found


def implied_quadratics(
    stretches: list[Stretch], member: Ints, rows: Block, schema: Schema
) -> Quadratics:
    """`member` is each row's stretch, and the rows are coded as `schema` says."""
    each = np.zeros((len(Quadratics._fields), len(rows)))
    for number, stretch in enumerate(stretches):
        if stretch.implies_quadratics() and (is_own := member == number).any():
            each[:, is_own] = stretch.quadratics(recode(rows[is_own], schema, stretch.schema))
    return Quadratics(*each)


def stretch_auxiliaries(
    sample: Sample, member: Ints, stretches: list[Stretch], seen: Block, schema: Schema, fit: Fit
) -> tuple[Floats, Floats]:
    """The auxiliaries of the sample's rows, and their totals.

    `member` is each row's stretch. `seen` is the rows again, coded as `schema` says.
    """
    own_weight = sample.rows.weights()
    totals = np.zeros(len(fit.predictor.parameters))
    lines = math.prod(fit.predictor.shape)
    values = np.zeros((len(totals), len(sample)))
    shrinkage = _SHRINKAGE_WITH_A_CURVE if fit.predictor.is_flexible else _SHRINKAGE
    for number, stretch in enumerate(stretches):
        own = np.flatnonzero(member == number)
        if len(own) < _FOLDS or not Recoding(schema, stretch.schema).keeps_digits:
            continue  # no regression: the count alone stands for it
        width = len(np.atleast_2d(stretch.gram))
        groups = [
            (fold, own[fold::_FOLDS][part])
            for fold in range(_FOLDS)
            for part in parts(len(own[fold::_FOLDS]), 2 * width)
        ]

        def features(which: Ints, stretch: Stretch = stretch) -> Floats:
            return stretch.features(recode(seen[which], schema, stretch.schema)).full()

        grams, crosses = (
            np.zeros((_FOLDS, width, width)),
            np.zeros((_FOLDS, width, len(totals) // lines + lines)),
        )
        for fold, which in groups:
            (scores, jacobian), known = fit.gradient_factors(sample.rows[which]), features(which)
            weighted = known * (sample.noise[which] * own_weight[which] ** 2)
            grams[fold] += weighted @ known.T
            crosses[fold] += weighted @ np.vstack([jacobian, scores]).T
        prior = (
            shrinkage * (sample.noise[own] @ own_weight[own] ** 2) / stretch.weight * stretch.gram
        )
        slopes = []
        for gram, cross in zip(
            grams.sum(axis=0) - grams + prior, crosses.sum(axis=0) - crosses, strict=True
        ):
            slopes.append(solve(gram + _RIDGE * np.diag(np.diagonal(gram)), cross).T)
            totals += (slopes[-1][-lines:] @ stretch.gram @ slopes[-1][:-lines].T).ravel() / _FOLDS
        for fold, which in groups:
            # The totals average the folds, so a row that was sure to be drawn must too.
            known, chance = features(which), 1 / sample.weight[which]
            for k, fitted in enumerate(slopes):
                predicted = fitted @ known
                share = chance / _FOLDS + (1 - chance) * (k == fold)
                pulls = predicted[-lines:, None] * (own_weight[which] * share)
                values[:, which] += (pulls * predicted[:-lines]).reshape(len(totals), -1)
    return values, totals
