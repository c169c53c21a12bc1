"""R: matrices are stored transposed, and an integer's NA is the smallest of its type."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from streamsim.tables.columns.cells import marked_cells
from streamsim.tables.columns.table import Column
from streamsim.tables.hdf5.attributes import text


def wrote(dataset: h5py.Dataset) -> bool:
    return "rhdf5-NA.OK" in dataset.attrs or "storage.mode" in dataset.attrs


def interpret(column: Column, dataset: h5py.Dataset) -> Column:
    """R leaves no mark on a data frame, so the smallest int32 is missing whoever wrote it."""
    dtype = dataset.dtype
    for name in column.fields:
        dtype = dtype[name].base
    if column.kind != "number" or column.decode or dtype.kind != "i":
        return column
    if dtype.itemsize == 4 or text(dataset, "storage.mode") in ("logical", "integer64"):
        return replace(column, decode=partial(marked_cells, marker=np.iinfo(dtype).min))
    return column
