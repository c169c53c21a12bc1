"""How a column of NumPy values marks what is missing, and how it is spelled as text."""

from typing import Any

import numpy as np

MISSING_INTEGER = np.iinfo(np.int64).min


def as_text(values: np.ndarray) -> list[str]:
    """Each value in a spelling that reads back exactly; "" where it is missing."""
    kind = values.dtype.kind
    if kind == "M":
        cells, missing = np.datetime_as_string(values).tolist(), np.isnat(values)
    elif kind in "fiub":
        cells = list(map(repr, values.tolist()))
        missing = values.astype(np.int64) == MISSING_INTEGER if kind == "i" else np.isnan(values)
    else:
        return [value if type(value) is str else _spelled(value) for value in values.tolist()]
    for position in np.flatnonzero(missing).tolist():
        cells[position] = ""
    return cells


def _spelled(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or value != value else str(value)
