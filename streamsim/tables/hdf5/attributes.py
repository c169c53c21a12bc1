"""Attributes as plain Python values. One that cannot be read counts as absent."""

from typing import Any

import h5py
import numpy as np

from streamsim.tables.columns.cells import label_of
from streamsim.tables.hdf5.files import H5PY_ERRORS


def attribute(node: h5py.HLObject, name: str) -> Any:
    try:
        value = node.attrs.get(name)
    except H5PY_ERRORS:
        return None
    return None if isinstance(value, h5py.Empty) else value


def texts(node: h5py.HLObject, name: str) -> list[str]:
    value = attribute(node, name)
    return [] if value is None else [_clean(label_of(item)) for item in np.ravel(value).tolist()]


def text(node: h5py.HLObject, name: str) -> str:
    return next(iter(texts(node, name)), "")


def numbers(node: h5py.HLObject, name: str) -> np.ndarray:
    """Empty if the attribute is absent or not numeric."""
    values = np.ravel(attribute(node, name))
    return values if values.dtype.kind in "fiu" else np.empty(0)


def _clean(name: str) -> str:
    """h5py keeps bytes that are not UTF-8 as surrogates, which no output could hold."""
    return label_of(name.encode(errors="surrogateescape"))
