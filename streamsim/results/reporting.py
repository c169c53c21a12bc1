"""From a conclusion on standardised columns to a result in the user's terms."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamsim import __version__
from streamsim.design.classes import class_values
from streamsim.fitting.conclusion import Conclusion
from streamsim.fitting.evidence import Evidence
from streamsim.interface.options import Method, Selection
from streamsim.models.fit import Fit
from streamsim.numerics.arrays import Floats
from streamsim.results.confusion import Confusion
from streamsim.results.empty_cells import empty_cells
from streamsim.results.estimates import Fitted, plain
from streamsim.results.result import Result
from streamsim.sampling.sample import Sample

_PLOTTED_POINTS = 1000


def report(found: Conclusion, selection: Selection) -> Result:
    fit, totals, evidence = found.solution.fit, found.solution.totals, found.evidence
    model, tally, provenance = found.model, evidence.tally, evidence.provenance
    predictor, method, columns = fit.predictor, model.method, model.columns
    values = predictor.coefficients().values
    full, subsampling = found.coefficient_variances()
    covariance, own, wider = np.add(*found.covariance()), {}, None
    if method.parts.solver == "single-index":
        from streamsim.results.index_report import index_fields, widening

        own = index_fields(fit, covariance, evidence.sample, model.schema)
        wider = widening(predictor, covariance)
    se = np.sqrt(full + subsampling + (0.0 if wider is None else wider))
    unfitted = np.where(predictor.kept, 0.0, np.nan)
    left_out = provenance.left_out | {
        columns[j]: _why_left_out(j, evidence) for j in np.flatnonzero(~predictor.kept).tolist()
    }
    rows, weight = tally.used, totals.weight if model.schema.is_weighted else tally.used
    if provenance.estimator == "unweighted":  # its totals are those of the labelled rows alone
        rows = totals.rows
        weight = evidence.sample.weighted().weights().sum() if model.schema.is_weighted else weight
    pearson = totals.pearson / totals.weight * weight / tally.used
    shape, root = (*predictor.shape, len(columns)), found.solution.step.whitener
    count = math.prod(shape)
    finished, covariance = predictor.finished(covariance, totals.dispersion * root.T @ root)
    smooths: list[dict[str, Any]] = []
    if model.schema.has_smooths:
        from streamsim.results.curves import with_curves

        covariance, se, smooths = with_curves(found.solution, covariance, se, model.schema)
    stored, draws = (
        replace(fit, predictor=finished),
        provenance.sample_rows or evidence.sample.draws,
    )
    is_whole = provenance.exact or provenance.sample_rows == tally.used
    distinct = draws if is_whole else provenance.distinct_rows or len(evidence.sample)
    result = Result(
        **vars(replace(provenance, left_out=left_out, sample_rows=draws, distinct_rows=distinct)),
        **own,
        **fit.family.reported(),
        model=method.model,
        response=model.schema.response or "y",
        rows=int(tally.used),
        total_weight=float(weight),
        rows_dropped=int(tally.dropped),
        rows_filtered=int(tally.filtered),
        missing={name: int(count) for name, count in tally.missing.most_common()},
        columns=columns,
        coef=values[:count].reshape(shape) + 0.0,
        se=se[:count].reshape(shape) + unfitted,
        se_subsampling=np.sqrt(subsampling[:count]).reshape(shape) + unfitted,
        intercept=_intercept(values[count:], predictor.shape),
        intercept_se=_intercept(se[count : len(values)], predictor.shape),
        classes=[*class_values(model.schema)] if model.schema.classes else None,
        lambda_=method.lambda_ or float(fit.penalty.strength),
        knots=predictor.knots,
        smooths=smooths,
        event=fit.family.event_name(model.schema.response_levels),
        deviance=float(totals.deviance / totals.weight * weight),
        dispersion=float(pearson * rows / max(rows - len(root), 1)),
        quality=found.quality,
        distance=found.distance,
        seed=method.seed or 0,
        converged=found.verdict.problem is None,
        problem=found.verdict.problem,
        options=plain(_given(selection) | _given(method)),
        version=__version__,
        fitted=Fitted(
            stored,
            covariance,
            model.schema,
            _points(stored, evidence.sample),
            wider,
            empty_cells(found),
        ),
    )
    if method.selects_columns:
        from streamsim.results.selection import as_selected

        return as_selected(result, found)
    return result


def _intercept(values: Floats, shape: tuple[int, ...]) -> Floats | float | None:
    if not len(values):
        return None
    return values if shape else float(values[0])


def _why_left_out(column: int, evidence: Evidence) -> str:
    if not evidence.table.scaling.varies[column]:
        return "constant"
    is_measured = evidence.provenance.exact or evidence.checked
    is_unseen = not is_measured and np.ptp(evidence.sample.rows.x[:, column]) == 0
    return "constant in the sample" if is_unseen else "a combination of earlier columns"


def _given(options: Selection | Method) -> dict[str, Any]:
    return {
        name.rstrip("_"): value
        for name, value in asdict(options).items()
        if value not in (None, ())
    }


def _points(fit: Fit, sample: Sample) -> Floats:
    """Rows picked in proportion to their weights, so that they look like the table."""
    if fit.predictor.shape:
        return np.column_stack(Confusion.of(fit, sample.weighted()))
    edges = np.cumsum(sample.weight)
    marks = (np.arange(_PLOTTED_POINTS) + 0.5) / _PLOTTED_POINTS * edges[-1]
    rows = sample.rows[np.flatnonzero(np.bincount(np.searchsorted(edges, marks)))]
    at = fit.linearise(rows)
    index, rest = fit.predictor.reported_index(rows.x, at.predictor)
    residual = fit.family.residuals(at.y, at.mean, at.score, at.information)
    shown = at.y - rest
    if np.any(rest) and not fit.family.has_even_noise:
        from streamsim.results.index_report import carried_to_link

        shown = carried_to_link(fit.family, at, rest)
    points = np.column_stack([index, shown, at.mean, residual])
    return points[np.argsort(index)]
