"""What only a single index reports."""

from typing import Any

import numpy as np

from streamsim.design.schema import Schema
from streamsim.models.families.family import Family
from streamsim.models.fit import Fit, Linearised
from streamsim.models.index.columns import two_values
from streamsim.models.index.families import mean_and_slopes
from streamsim.models.index.predictor import SingleIndex
from streamsim.models.index.second import second_directions
from streamsim.numerics.arrays import Floats
from streamsim.results.effects import average_effects
from streamsim.sampling.sample import Sample

_REACH = 3  # standard errors
_MOST_NAMED, _LEAST_IMPORTANCE = 6, 0.15


def index_fields(
    fit: Fit[SingleIndex], covariance: Floats, sample: Sample, schema: Schema
) -> dict[str, Any]:
    index, family = fit.predictor, fit.family
    values, gradients, variances = average_effects(index, family, sample, schema)
    variances += np.maximum(((gradients @ covariance) * gradients).sum(axis=1), 0)
    for rival in index.rivals:
        variances += np.square((average_effects(rival, family, sample, schema).values - values) / 2)
    values[schema.is_smooth] = variances[schema.is_smooth] = np.nan
    share, p_value, importance = second_directions(
        fit, sample.weighted(), index.kept & ~schema.is_smooth
    )
    named = [
        j for j in np.argsort(-importance) if importance[j] > _LEAST_IMPORTANCE * importance.max()
    ]
    columns = [schema.columns[j] for j in named[:_MOST_NAMED]]
    return {
        "effects": values + 0.0,
        "effects_se": np.where(index.kept, np.sqrt(variances), np.nan),
        "second_index": {"share": share, "p_value": p_value, "columns": columns},
        "is_binary": family.has_even_noise and bool(np.ptp(two_values(sample.rows.y[:, None])) > 0),
    }


def carried_to_link(family: Family, at: Linearised, rest: Floats | float) -> Floats:
    """The responses with the same working residuals, were the `rest` of their predictors 0."""
    mean, slope, _ = mean_and_slopes(family, at.predictor - rest)
    own = np.maximum(mean_and_slopes(family, at.predictor)[1], 1e-100)
    return mean + (at.y - at.mean) * slope / own


def widening(index: SingleIndex, covariance: Floats) -> Floats:
    """What each coefficient's variance has beyond the delta method's.

    A loose coefficient may truly take more of the unit length from the others, or less. And the
    95% intervals are to reach each rival.
    """
    (values, _), inside = index.coefficients(), index.inside
    to_user, beta = index.index_unit / index.scaling.scale[inside], values[inside]
    variances, axes = np.linalg.eigh(covariance[inside, inside])
    root = to_user[:, None] * axes * np.sqrt(np.maximum(variances, 0))
    shorter = _shortest(beta, root)
    length = np.linalg.norm(shorter)
    here, there = _across(beta, root), _across(shorter / length, root / length)
    square = np.sqrt(np.trace(here) ** 2 + 2 * np.square(here).sum())
    if_shorter = np.square(shorter / length - beta)
    if_shorter = np.maximum(if_shorter / _REACH**2, np.minimum(np.diagonal(there), 1 / _REACH**2))
    own = np.square(beta * square / (1 + square) / 2) + np.maximum(
        if_shorter - np.diagonal(here), 0
    )
    return np.pad(own, (0, len(values) - len(beta))) + index.rival_variances()


def _across(unit: Floats, root: Floats) -> Floats:
    root = root - np.outer(unit, unit @ root)
    return root @ root.T


def _shortest(beta: Floats, root: Floats) -> Floats:
    """Of the vectors that the rows leave plausible, given a root of the covariance.

    Columns' units can differ by more digits than the covariance itself would keep.
    """
    order = np.argsort(-np.linalg.norm(root, axis=1))  # so that the small ones keep their digits
    axes, errors, _ = np.linalg.svd(root[order])
    variances, along = np.square(errors), beta[order] @ axes
    resistance = variances[0] * np.logspace(-40, 8, 481)[:, None] + 1e-100
    given, left = variances / (variances + resistance), resistance / (variances + resistance)
    distance = (given * np.square(along) / (variances + resistance) - given).sum(axis=1)
    is_plausible = np.append(distance[:-1] <= _REACH**2, True)
    return (axes @ (left[is_plausible.argmax()] * along))[np.argsort(order)]
