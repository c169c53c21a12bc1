"""Whether some class can be ruled out for ever more rows at no cost, and by what."""

import shlex

import numpy as np

from streamsim.design.schema import Schema
from streamsim.design.terms import Category
from streamsim.models.classes.pairs import PairWeights, pair_factor
from streamsim.models.classes.predictor import Lines, Odds
from streamsim.models.linear.separation import CAUSE, MOST_NAMED, by_columns, condition
from streamsim.models.newton import Solution
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block

# Newton's method takes 1 a step off the logarithm of a probability that has nothing to hold it.
_FADING = 0.35
# By then, the classes that fade have less than a ten-thousandth of a row's weight between them.
_FADED = 1e-4
# Of a direction's length over all rows. One row in a million leaves 1e-3, and rounding 1e-9.
_FREE = 1e-6


def class_separation(
    solution: Solution[Lines], rows: Block, schema: Schema
) -> tuple[str | None, Floats]:
    """And how far the next step moves each class's line, against that of the row's own."""
    lines, labels = solution.fit.predictor, schema.response_levels or ()
    values = lines.values(z := lines.features(rows.x))
    odds, move = Odds.of(values, rows.y), solution.stepped(1.0).predictor.values(z) - values
    move -= (move * odds.is_own).sum(axis=0)
    for absent in np.flatnonzero(~odds.is_own.any(axis=1))[:1]:
        rest = Category(schema.response or "y", expression=schema.response_expression)
        where = shlex.quote(condition(rest, labels[absent]))
        return f'class "{labels[absent]}" has no complete rows. Give --where {where}', move
    if solution.fit.penalty.strength or move.min() > -_FADING:
        return None, move
    weight = rows.weights() / rows.weights().mean()
    is_held = (move > -_FADING) & (odds.chances * np.maximum(weight, 1) > _FADED)
    if not _leaves_freedom(lines, rows, odds.is_own, is_held):
        return None, move
    if problem := _by_cells(rows, odds.is_own, schema):
        return problem, move
    step = np.abs(lines.slope_jacobian() @ solution.step.change).reshape(len(labels), -1)
    problem = by_columns(step.max(axis=0), len(rows), schema)
    return f'class "{labels[step.max(axis=1).argmax()]}" has {problem}', move


def _leaves_freedom(lines: Lines, rows: Block, is_own: Bools, is_held: Bools) -> bool:
    """Whether some direction moves no row's own class against any class that it is held to."""
    z = _evened(rows.x[:, lines.kept], lines.has_intercept)

    def among(rivals: Bools) -> PairWeights:
        return lambda a, b: 1.0 * ((is_own[a] & rivals[b]) | (is_own[b] & rivals[a]))

    every, held = (pair_factor(z, among(rivals), len(is_own)) for rivals in (~is_own, is_held))
    return bool(np.linalg.svd(np.linalg.solve(every.T, held.T), compute_uv=False).min() < _FREE)


def _evened(x: Floats, has_intercept: bool) -> Floats:
    """Features in which no far row outweighs the others. No rank changes."""
    z = np.ones((x.shape[1] + has_intercept, len(x)))
    for feature, column in zip(z, x.T, strict=False):
        feature[:] = column - has_intercept * np.median(column)
        feature /= np.median(np.abs(feature[feature != 0]))
    return z / np.maximum(np.linalg.norm(z, axis=0), 1.0)


def _by_cells(rows: Block, is_own: Bools, schema: Schema) -> str | None:
    labels, cells, conditions = schema.response_levels or (), [], []
    for term, x in zip(schema.terms, schema.split(rows.x), strict=True):
        for level, is_member in term.members(x):
            absent = [f'"{labels[k]}"' for k in np.flatnonzero(~is_own[:, is_member].any(axis=1))]
            if 0 < len(absent) < len(labels):
                some = " or ".join(absent) if len(absent) <= 3 else f"{len(absent)} of the classes"
                cells.append(f'"{term.name}[{level}]" has no row of {some}')
                conditions.append(f"--where {shlex.quote(condition(term, level))}")
    if not cells:
        return None
    named, advice = ", ".join(cells[:MOST_NAMED]), f"Give {' '.join(conditions)}, or"
    if len(cells) > MOST_NAMED:
        named += f", and {len(cells) - MOST_NAMED:,} more levels lack a class"
        advice = "Group such levels or classes, or give"
    return f"perfect separation, as {named}: {CAUSE}. {advice} a penalty with --lambda"
