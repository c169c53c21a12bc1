"""Telling perfect separation from rows that are merely far out, and naming its cause."""

import re
import shlex
from dataclasses import replace

import numpy as np

from streamsim.compiled.primitives import LARGEST_EXPONENT
from streamsim.design.schema import Schema
from streamsim.design.terms import Term
from streamsim.models.fit import Fit
from streamsim.models.linear.predictor import Linear
from streamsim.models.moments import Moments
from streamsim.models.newton import Solution
from streamsim.models.rank import independent_columns
from streamsim.numerics.arrays import Bools, Floats
from streamsim.numerics.block import Block

MOST_NAMED = 10
CAUSE = "some responses are predicted exactly, so no finite coefficients fit best"
_ROUNDING = 1e-13
# Far enough for a loss that falls as slowly as a Tweedie zero's, whose power is near 2.
_LIMIT = 1e6
# No row's information falls further, however far out it lies.
_CLIPPED = 4 * np.exp(-LARGEST_EXPONENT)


def runaway_rows(solution: Solution[Linear], rows: Block) -> tuple[Bools, Floats]:
    """Those that further steps would predict perfectly, and how far the next step moves all."""
    family, line, stepped = solution.fit.family, solution.fit.predictor, solution.stepped(1.0)
    y, here = family.encode(rows.y), line(rows.x)
    move = stepped.predictor(rows.x) - here
    here = rows.with_offset(here)

    def at(predictor: Floats) -> tuple[Floats, Floats]:
        mean = family.mean(predictor)
        return family.deviance(y, predictor, mean), family.derivatives(y, predictor, mean)[2]

    with np.errstate(all="ignore"):
        (loss, information), limit = at(here), at(here + _LIMIT * np.sign(move))[0]
        is_fading = (at(here + 20 * move)[1] <= 1e-3 * information) & (limit <= 1e-9 * loss)
    has_faded = np.maximum(information, loss) <= max(1e-30 * np.mean(information), _CLIPPED)
    return is_fading | has_faded, move


def separation(
    line: Linear, rows: Block, runaway: Bools, step: Floats, schema: Schema
) -> str | None:
    """There is no finite fit if the other rows leave a coefficient free."""
    others = replace(rows[~runaway], weight=None)
    if (
        len(others)
        and (independent_columns(others, Moments.of(others), line.has_intercept) >= line.kept).all()
    ):
        return None
    levels, is_explained = [], np.zeros(len(rows), bool)
    for term, x in zip(schema.terms, schema.split(rows.x), strict=True):
        for level, is_member in term.members(x):
            if is_member.any() and runaway[is_member].all():
                levels.append((term, level))
                is_explained |= is_member
    if 0 < len(levels) <= MOST_NAMED and runaway[~is_explained].sum() < (~runaway).sum():
        return _by_levels(levels)
    return by_columns(np.abs(line.slope_jacobian() @ step), len(rows), schema)


def by_columns(size: Floats, rows: int, schema: Schema) -> str:
    """`size` is each slope's step."""
    largest = [j for j in np.argsort(-size)[:MOST_NAMED] if size[j] >= 0.3 * size.max()]
    names = ", ".join(f'"{schema.columns[j]}"' for j in largest)
    names += f" in these {rows} rows" * (rows < 20 * len(size))
    owners = [term for term in schema.terms for _ in range(term.width)]
    dropped = list(dict.fromkeys(owners[j].name for j in largest))
    advice = f"Give --drop {shlex.quote(','.join(dropped))}, or"
    if schema.formula or any("," in name for name in dropped):  # which --drop would split
        advice = "Leave that out, or give"
    return f"perfect separation by {names}: {CAUSE}. {advice} a penalty with --lambda"


def separated_by_levels(
    fit: Fit[Linear], schema: Schema, responses: Floats, weights: Floats
) -> tuple[Floats, str | None]:
    """From each column's Σw·y·x and Σw·x: ±1 for the levels whose coefficients run that way."""
    side = np.zeros(len(schema.columns))
    if fit.family.has_even_noise or fit.penalty.strength:
        return side, None
    mean = responses[:-1] / np.where(weights[:-1] > 0, weights[:-1], np.nan)
    for way in (-1.0, 1.0):
        limit = round(min(float(fit.family.mean(np.array(way * np.inf))), 1e30))
        side[np.abs(mean - limit) <= _ROUNDING * limit] = way
    owners = [term for term in schema.terms for _ in range(term.width)]
    side *= fit.predictor.kept & [all(f.levels for f in term.factors) for term in owners]
    columns = schema.columns
    found = [(owners[j], columns[j]) for j in np.flatnonzero(side)]
    if not found:
        return side, None
    if len(found) <= MOST_NAMED and all(term.levels for term, _ in found):
        return side, _by_levels([(term, name[len(term.name) + 1 : -1]) for term, name in found])
    names = ", ".join(f'"{name}"' for _, name in found[:MOST_NAMED])
    names += f" and {len(found) - MOST_NAMED:,} more" * (len(found) > MOST_NAMED)
    return side, (f"perfect separation by {names}: {CAUSE}. Group such levels, or give --lambda")


def _by_levels(levels: list[tuple[Term, str]]) -> str:
    names = ", ".join(f'"{term.name}[{level}]"' for term, level in levels)
    where = " ".join(f"--where {shlex.quote(condition(term, level))}" for term, level in levels)
    return f"perfect separation by {names}: {CAUSE}. Give {where}, or a penalty with --lambda"


def condition(category: Term, level: str) -> str:
    is_computed = category.factors[0].expression
    return f"{category.name if is_computed else _quoted(category.name)} != {_quoted(level)}"


def _quoted(text: str) -> str:
    """As a condition needs it."""
    quotes = [quote for quote in "\"'" if quote not in text]
    return quotes[0] + text + quotes[0] if quotes and not re.fullmatch(r"[\w.-]+", text) else text
