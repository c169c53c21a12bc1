"""What a lasso reports: its path, and no standard errors."""

from dataclasses import replace

import numpy as np

from streamsim.fitting.conclusion import Conclusion
from streamsim.models.linear.elastic_net import ElasticNet
from streamsim.models.linear.lasso import tilted_measure
from streamsim.results.result import Result


def as_selected(result: Result, found: Conclusion) -> Result:
    point, evidence, model = found.solution, found.evidence, found.model
    if model.follows_path:
        measure = tilted_measure(evidence.sample.weighted(), point)
        point = model.with_path(point, evidence.table, measure)
    line, penalty, totals = point.fit.predictor, point.fit.penalty, point.totals
    assert isinstance(penalty, ElasticNet)
    path, to_table = penalty.path, result.total_weight / totals.weight
    freedom = penalty.move(line, totals).freedom + line.has_intercept
    unknown = np.full(len(result.coef), np.nan)
    return replace(
        result,
        se=unknown,
        se_subsampling=unknown,
        intercept_se=None,
        l1_ratio=penalty.l1_ratio,
        path=path and path | {"deviance": path["deviance"] * to_table},
        dispersion=float(totals.pearson * to_table / max(result.rows - freedom, 1)),
        fitted=replace(result.fitted, covariance=np.empty(0)),
    )
