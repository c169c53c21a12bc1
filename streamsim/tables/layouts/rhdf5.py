"""R: matrices are stored transposed, and an integer's NA is the smallest of its type."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np

from streamsim.tables.columns.cells import marked_cells, text_cells, truth_cells
from streamsim.tables.columns.table import Column
from streamsim.tables.hdf5.attributes import text


def wrote(dataset: h5py.Dataset) -> bool:
    return "rhdf5-NA.OK" in dataset.attrs or "storage.mode" in dataset.attrs


def interpret(column: Column, dataset: h5py.Dataset) -> Column:
    """R often leaves no mark, so the smallest int32 or int64 is missing whoever wrote it."""
    dtype = dataset.dtype
    for name in column.fields:
        dtype = dtype[name].base
    if column.kind == "text" and "as.na" in dataset.attrs:
        return replace(column, decode=partial(text_cells, absent="NA"))
    if column.kind != "number" or column.decode or dtype.kind != "i":
        return column
    marker = np.iinfo(dtype).min
    if text(dataset, "storage.mode") == "logical":
        return replace(column, decode=partial(truth_cells, missing=marker))
    if dtype.itemsize < 4:
        return column
    return replace(column, decode=partial(marked_cells, marker=marker))
