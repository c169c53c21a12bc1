"""What is checked and counted in a batch before a sampler changes."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from streamsim.design.schema import Schema
from streamsim.fitting.stream.state import KEPT
from streamsim.interface.errors import DataError
from streamsim.models.model import check_squares
from streamsim.numerics.arrays import Floats
from streamsim.numerics.block import Block


def check_kinds(rows: Mapping[str, np.ndarray], earlier: Mapping[str, np.ndarray]) -> None:
    """Kept columns are stored in the type that they first had, so a later one must fit it."""
    for name in rows.keys() ^ earlier.keys() if earlier else ():
        raise DataError(f"only some batches have {name.removeprefix(KEPT)}")
    for name, column in earlier.items():
        if not np.can_cast(rows[name].dtype, column.dtype, "same_kind"):
            change = f"was {column.dtype} and is now {rows[name].dtype}"
            raise DataError(f'"{name.removeprefix(KEPT)}" {change}')


def check_magnitude(x: Floats, y: Floats) -> None:
    """Now, since the rows may be fitted only several batches later."""
    flat = x.ravel("K")
    if not np.vdot(flat, flat) + np.vdot(y, y) < 1e100:  # also if a value is missing
        values = np.abs(np.append(flat, y))
        check_squares(np.square(np.minimum(values[np.isfinite(values)].max(initial=0), 1e150)))


def missing_counts(block: Block, schema: Schema) -> Counter[str]:
    """Of the predictors; a response is also NaN where a condition left the row out."""
    counts = (~np.isfinite(block.x)).sum(axis=0).tolist()
    by_column = dict(zip(schema.columns, counts, strict=True))
    return +Counter(
        {term.name: by_column[term.columns[0]] for term in schema.terms if term.columns}
    )
