"""What a lasso reports: its path, and no standard errors."""

import time
from dataclasses import replace

import numpy as np

from streamsim.fitting.conclusion import Conclusion
from streamsim.models.linear.elastic_net import penalty_of
from streamsim.models.linear.lasso import tilted_measure
from streamsim.models.newton import Solution
from streamsim.results.result import Result


def as_selected(result: Result, found: Conclusion) -> Result:
    start = time.perf_counter()
    point = _with_path(found) if found.model.follows_path else found.solution
    line, penalty, totals = point.fit.predictor, penalty_of(point.fit), point.totals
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
        seconds=result.seconds | {"path": time.perf_counter() - start} if path else result.seconds,
        fitted=replace(result.fitted, covariance=np.empty(0)),
    )


def _with_path(found: Conclusion) -> Solution:
    """The sample tells how the objective bends, far from the fit that the table has checked."""
    point, evidence, table = found.solution, found.evidence, found.evidence.table
    if not evidence.checked:
        table = replace(table, rows=penalty_of(point.fit).rows or table.rows)
    return found.model.with_path(point, table, tilted_measure(evidence.sample.weighted(), point))
