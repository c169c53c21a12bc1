"""Which rows a fit says nothing about, because an interaction had no rows like them."""

import numpy as np

from streamsim.design.terms import Product
from streamsim.fitting.conclusion import Conclusion
from streamsim.models.linear.predictor import Linear
from streamsim.numerics.arrays import Floats
from streamsim.numerics.linear_algebra import solve

# Of a standardised column. Single precision leaves no more.
_ROUNDING = 1e-5
# Random combinations stand for all the columns. One alone might cancel in some cell.
_COMBINATIONS = 3


def empty_cells(found: Conclusion) -> Floats | None:
    """Lines in (z, 1) that are 0 at every fitted row: left-out columns, less what spans them."""
    schema, line = found.model.schema, found.solution.fit.predictor
    if line.kept.all():
        return None
    is_product = np.array([isinstance(term, Product) for term in schema.terms], bool)
    lost = np.flatnonzero(np.repeat(is_product, [t.width for t in schema.terms]) & ~line.kept)
    if not len(lost):
        return None
    if isinstance(line, Linear) and not line.shape:
        gram, mixing = found.solution.totals.hessian, line.mixing
    else:
        z = line.scaling.apply(found.evidence.sample.rows.x, spare=1)
        z[-1] = 1.0
        gram, mixing = z @ z.T, None
    used = np.flatnonzero(np.append(line.kept & ~schema.is_smooth, schema.intercept))
    lines = np.zeros((_COMBINATIONS, len(gram)))
    lines[:, lost] = np.random.default_rng(0).uniform(1, 2, (_COMBINATIONS, len(lost)))
    lines[:, used] = -solve(gram[np.ix_(used, used)], gram[used] @ lines.T).T
    lines = lines if mixing is None else lines @ mixing
    return np.where(np.abs(lines) > _ROUNDING, lines, 0.0)
