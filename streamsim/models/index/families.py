"""What a single index needs of a family beyond its sweeps."""

from dataclasses import replace

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.linear.separation import runaway_rows
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.models.rank import independent_columns
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block

_DIFFERENCE = 1e-3
_LEAST_INFORMATION = 0.01  # of the mean


def deviances(family: Family, rows: Block, value: Floats) -> Floats:
    """Each row's, for these values before the offset."""
    predictor = rows.with_offset(value)
    return np.asarray(family.deviance(family.encode(rows.y), predictor, family.mean(predictor)))


def informations(family: Family, rows: Block, value: Floats) -> Floats:
    """Likewise."""
    predictor = rows.with_offset(value)
    return np.asarray(
        family.derivatives(family.encode(rows.y), predictor, family.mean(predictor))[2]
    )


def mean_and_slopes(family: Family, predictor: Floats) -> tuple[Floats, Floats, Floats]:
    """And its first two derivatives, which a family does not declare."""
    if family.has_even_noise:
        return predictor, np.ones_like(predictor), np.zeros_like(predictor)
    down, here, up = (family.mean(predictor + way * _DIFFERENCE) for way in (-1, 0, 1))
    return here, (up - down) / (2 * _DIFFERENCE), (up + down - 2 * here) / _DIFFERENCE**2


def working_rows(fit: Fit, rows: Block) -> Block:
    """Whose least squares is a step of Fisher's scoring. No one surprise outweighs the rest."""
    score, _, information = fit.derivatives(rows)
    least = _LEAST_INFORMATION * np.average(information * np.ones(len(rows)), weights=rows.weight)
    information = np.maximum(information, least + 1e-100)
    return replace(rows, y=score / information, offset=None, weight=rows.weights() * information)


def separation(solution: Solution[SingleIndex], rows: Block, schema: Schema) -> str | None:
    """By what no penalty holds: a straight link, and the terms beside it."""
    fit, totals, index = solution.fit, solution.totals, solution.fit.predictor
    if fit.family.has_even_noise:
        return None
    runaway = runaway_rows(solution, rows)[0]  # type: ignore[arg-type]
    runaway |= totals.parts_classes and fit.family.event_name(None) is not None
    if not runaway.any():
        return None
    beside = len(index.normal) + np.flatnonzero((index.kept & ~schema.is_smooth)[index.outside])
    others, is_held = rows[~runaway], np.zeros(1 + len(beside), bool)
    if len(others):
        u = np.arcsinh(index.index(others.x))
        others = replace(others, x=np.column_stack([u, others.x[:, beside]]), weight=None)
        is_held = independent_columns(others, Moments.of(others))
    cause = "some responses are predicted exactly, so no finite fit is best"
    if not is_held[0]:
        return f"perfect separation by the index: {cause}. Leave out the column that tells them"
    owners = [term.name for term in schema.terms for _ in range(term.width)]
    names = ", ".join(dict.fromkeys(f'"{owners[j]}"' for j in beside[~is_held[1:]]))
    advice = "Leave out those rows with --where, or move it into index()"
    return f"perfect separation by {names}: {cause}. {advice}" if names else None
