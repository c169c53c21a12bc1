"""From an estimate on standardised columns to a result in the user's terms."""

from dataclasses import asdict
from typing import Any

import numpy as np

from streamsim import __version__
from streamsim.design.schema import Schema
from streamsim.fitting.estimate import Estimate
from streamsim.interface.options import Method, Selection
from streamsim.models.ends import with_steady_ends
from streamsim.models.families import Binomial
from streamsim.models.fit import Fit
from streamsim.models.index_fit import IndexFit
from streamsim.numerics.arrays import Floats
from streamsim.results.result import Fitted, Result, plain
from streamsim.sampling.sample import Sample

_PLOTTED_POINTS = 1000


def report(
    estimate: Estimate, schema: Schema, selection: Selection, method: Method, **facts: Any
) -> Result:
    """`facts` are the fields that only the caller knows: the source's name, and the times."""
    fit, terms, evidence = estimate.solution.fit, estimate.solution.terms, estimate.evidence
    columns, tally = schema.columns, evidence.tally
    values = fit.coefficients().values
    full, subsampling = estimate.coefficient_variances()
    se = np.sqrt(full + subsampling)
    unfitted = np.where(fit.kept, 0.0, np.nan)
    left_out = facts.pop("left_out", {}) | {
        columns[j]: "a combination of earlier columns" if fit.scaling.varies[j] else "constant"
        for j in np.flatnonzero(~fit.kept)
    }
    rows = terms.rows if estimate.facts.get("estimator") == "unweighted" else tally.used
    has_intercept = len(values) > len(columns)
    defaults: dict[str, Any] = {
        "sample_rows": evidence.sample.draws,
        "distinct_rows": len(evidence.sample),
    }
    stored, covariance = fit, sum(estimate.covariance(), np.zeros(()))
    if isinstance(fit, IndexFit):
        root = estimate.solution.whitener
        stored, covariance = with_steady_ends(fit, covariance, terms.dispersion * root.T @ root)
    return Result(
        model=method.model,
        response=schema.response or "y",
        rows=int(tally.used),
        rows_dropped=int(tally.dropped),
        rows_filtered=int(tally.filtered),
        missing={name: int(count) for name, count in tally.missing.most_common()},
        columns=columns,
        left_out=left_out,
        coef=values[: len(columns)] + 0.0,
        se=se[: len(columns)] + unfitted,
        se_subsampling=np.sqrt(subsampling[: len(columns)]) + unfitted,
        intercept=float(values[-1]) if has_intercept else None,
        intercept_se=float(se[-1]) if has_intercept else None,
        lambda_=method.lambda_ or float(fit.penalty),
        knots=len(fit.spline.knots.at) - 2 if isinstance(fit, IndexFit) else None,
        event=_event(fit, schema),
        deviance=float(terms.deviance / terms.weight * tally.used),
        dispersion=float(
            terms.pearson / terms.weight * rows / max(rows - len(estimate.variance.full), 1)
        ),
        distance=estimate.distance,
        seed=method.seed or 0,
        converged=estimate.solution.problem is None,
        problem=estimate.solution.problem,
        options=plain(_given(selection) | _given(method)),
        version=__version__,
        fitted=Fitted(stored, covariance, schema, _points(stored, evidence.sample)),
        **defaults | estimate.facts | facts,
    )


def _given(options: Selection | Method) -> dict[str, Any]:
    return {
        name.rstrip("_"): value
        for name, value in asdict(options).items()
        if value not in (None, ())
    }


def _event(fit: Fit, schema: Schema) -> float | str | None:
    if not isinstance(fit.family, Binomial):
        return None
    event = fit.family.event
    return schema.response_levels[int(event)] if schema.response_levels else event


def _points(fit: Fit, sample: Sample) -> Floats:
    """Rows picked in proportion to their weights, so that they look like the table."""
    edges = np.cumsum(sample.weight)
    marks = (np.arange(_PLOTTED_POINTS) + 0.5) / _PLOTTED_POINTS * edges[-1]
    rows = sample.rows[np.unique(np.searchsorted(edges, marks))]
    at = fit.linearise(rows)
    index, shown = at.predictor, at.mean + at.residual
    if isinstance(fit, IndexFit):
        index = fit.reported_index(fit.index(rows.x))
        at_zero = fit.linear_part(np.zeros((1, len(fit.slopes))))
        shown = fit.spline(fit.index(rows.x))[0] + at_zero + at.residual
    points = np.column_stack(
        [index, shown, at.mean, at.residual / np.sqrt(np.maximum(at.variance, 1e-12))]
    )
    return points[np.argsort(index)]
